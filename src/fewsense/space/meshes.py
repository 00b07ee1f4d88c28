"""Meshes of lines, triangles or tetrahedra, flat or curved, with piecewise linear fields."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations
from math import factorial, prod
from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Array, Indices, Mask, Matrix, Vector
from fewsense.errors import FewsenseError
from fewsense.space.grids import SLACK

# A position on a curved surface may be this share of a cell's size away from the flat cell.
BULGE = 0.1


@dataclass(frozen=True, eq=False)
class Mesh:
    """Simplices on `nodes`, in whose coordinates distance is Euclidean.

    Attributes:
        spherical: whether the cells stand for a sphere around the origin.
    """

    nodes: Matrix
    cells: Indices
    spherical: bool = False

    @classmethod
    def of(cls, nodes: Matrix, cells: Any, spherical: bool = False) -> "Mesh":
        """Return the mesh of the cells that are not flat."""
        cells = np.asarray(cells)
        corners = range(2, min(nodes.shape[1], 3) + 2)
        if cells.ndim != 2 or cells.dtype.kind not in "iu" or cells.shape[1] not in corners:
            raise FewsenseError(
                f"cells must be integers of shape (cells, corners), with 2 to {corners[-1]} "
                f"corners, but got {cells.dtype} of shape {cells.shape}. Put a cell in each row, "
                "and split other kinds of cell into lines, triangles or tetrahedra."
            )
        if not cells.size or cells.min() < 0 or cells.max() >= len(nodes):
            raise FewsenseError(f"cells must hold point indices from 0 to {len(nodes) - 1}.")
        edges = _flattened(nodes, cells)
        heights = np.abs(np.einsum("cii->ci", edges)).min(axis=1)
        solid = heights > 1e-10 * np.abs(edges).max(axis=(1, 2))
        if not solid.any():
            raise FewsenseError(
                "Every cell is flat. Four corners make a tetrahedron: split quadrilaterals into "
                "triangles."
            )
        return cls(nodes, cells[solid].astype(np.intp), spherical and cells.shape[1] == 3)

    @property
    def dimensions(self) -> int:
        return self.cells.shape[1] - 1

    @cached_property
    def curved(self) -> bool:
        """Whether the cells have fewer dimensions than the coordinates that vary."""
        varying = int(np.count_nonzero(np.ptp(self.nodes, axis=0)))
        return not self.spherical and self.dimensions < varying

    @cached_property
    def volumes(self) -> Vector:
        """The row sums of the mass matrix. A node in no cell counts as the smallest."""
        sizes = np.abs(np.einsum("cii->ci", _flattened(self.nodes, self.cells)).prod(axis=1))
        shares = np.repeat(sizes / factorial(self.dimensions + 1), self.dimensions + 1)
        volumes = np.bincount(self.cells.ravel(), shares, len(self.nodes))
        return np.where(volumes > 0, volumes, volumes[volumes > 0].min())

    @property
    def boundary(self) -> Mask:
        """For each node, whether it is on a face that only one cell has."""
        cells = np.sort(self.cells, axis=1)
        sides = combinations(range(self.dimensions + 1), self.dimensions)
        faces = np.concatenate([cells[:, side] for side in sides])
        faces = faces[np.lexsort(faces.T)]
        differs = np.concatenate([[True], np.diff(faces, axis=0).any(axis=1), [True]])
        outer = faces[differs[1:] & differs[:-1]]
        return np.bincount(outer.ravel(), minlength=len(self.nodes)) > 0

    def stiffness(self, active: Mask) -> sparse.csr_array:
        """Return the matrix of ∫∇u·∇v over the cells whose corners are all active."""
        import skfem
        from skfem.models.poisson import laplace

        cells, count = self.cells[active[self.cells].all(axis=1)], len(self.nodes)
        if not len(cells):
            return sparse.csr_array((count, count))
        # scikit-fem takes no surfaces, so each cell is laid flat by itself and joined up after.
        corners = np.pad(_flattened(self.nodes, cells), ((0, 0), (0, 0), (1, 0)))
        kind = (skfem.MeshLine1, skfem.MeshTri1, skfem.MeshTet1)[self.dimensions - 1]
        apart = kind(
            np.ascontiguousarray(corners.transpose(1, 0, 2).reshape(self.dimensions, -1)),
            np.ascontiguousarray(np.arange(cells.size).reshape(cells.shape).T),
        )
        local = laplace.assemble(skfem.Basis(apart, apart.elem(), intorder=1)).tocoo()
        joined = (local.data, (cells.ravel()[local.row], cells.ravel()[local.col]))
        return sparse.csr_array(joined, shape=(count, count))

    def interpolation(self, positions: Matrix) -> tuple[Indices, Matrix]:
        """Return the corners around each position and their barycentric weights; NaN outside."""
        cells, asked = self._nearby(positions)
        shares, gaps = self._barycentric(cells, positions[asked])
        close = np.flatnonzero(gaps <= (BULGE if self.curved else SLACK) * self._balls[1][cells])
        close = close[np.argsort(gaps[close], kind="stable")]
        inside, first = np.unique(asked[close], return_index=True)
        corners = np.zeros((len(positions), self.dimensions + 1), np.intp)
        weights = np.full(corners.shape, np.nan)
        corners[inside], weights[inside] = self.cells[cells[close[first]]], shares[close[first]]
        return corners, weights

    def _nearby(self, positions: Matrix) -> tuple[Indices, Indices]:
        """Return the pairs of a cell and a position in both the ball and the box around it."""
        from scipy.spatial import KDTree

        centres, radii = self._balls
        tree, flat = KDTree(positions), not (self.curved or self.spherical)
        margins = radii * (SLACK if flat else 3 * BULGE)
        reach = radii + margins
        near = np.flatnonzero(tree.query_ball_point(centres, reach, return_length=True))
        found = tree.query_ball_point(centres[near], reach[near])
        owners = np.repeat(np.arange(len(near)), [len(each) for each in found])
        asked = np.concatenate([np.empty(0, np.intp), *found])
        for nodes, values in zip(self.nodes.T, positions.T, strict=True):
            corners = nodes[self.cells[near]]
            low, high = corners.min(axis=1) - margins[near], corners.max(axis=1) + margins[near]
            boxed = (low[owners] <= values[asked]) & (values[asked] <= high[owners])
            owners, asked = owners[boxed], asked[boxed]
        return near[owners], asked

    def _barycentric(self, cells: Indices, positions: Matrix) -> tuple[Matrix, Vector]:
        """Return the weights of a point of each cell close to its position, and how close."""
        corners = self.nodes[self.cells[cells]]
        edges = corners[:, 1:] - corners[:, :1]
        if self.spherical:
            normals = np.cross(edges[:, 0], edges[:, 1])
            heights = [np.einsum("ci,ci->c", normals, each) for each in (corners[:, 0], positions)]
            positions = positions * np.abs(heights[0] / heights[1])[:, None]
        frames, triangles = np.linalg.qr(edges.transpose(0, 2, 1))
        along = np.einsum("cij,ci->cj", frames, positions - corners[:, 0])
        shares = np.linalg.solve(triangles, along[..., None])[..., 0]
        shares = np.maximum(np.column_stack([1 - shares.sum(axis=1), shares]), 0.0)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares, np.linalg.norm(np.einsum("ck,cki->ci", shares, corners) - positions, axis=1)

    @cached_property
    def _balls(self) -> tuple[Matrix, Vector]:
        """The centre and the radius of a ball around each cell."""
        corners = self.nodes[self.cells]
        centres = corners.mean(axis=1)
        return centres, np.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)


def _flattened(nodes: Matrix, cells: Indices) -> Array:
    """Return each cell's edges from its first corner, as columns in a frame of its own."""
    edges = nodes[cells[:, 1:]] - nodes[cells[:, :1]]
    return np.asarray(np.linalg.qr(edges.transpose(0, 2, 1), mode="r"))


def grid_cells(shape: tuple[int, ...]) -> Indices:
    """Return the simplices of a grid: each box is cut along every path of its main diagonal."""
    strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    origins = np.arange(prod(shape)).reshape(shape)[(slice(-1),) * len(shape)].reshape(-1, 1)
    return np.concatenate([origins + np.cumsum([0, *path]) for path in permutations(strides)])


def delaunay_cells(nodes: Matrix, spherical: bool) -> Indices | None:
    """Return simplices that fill the convex hull of scattered nodes, or None if there are none."""
    from scipy.spatial import ConvexHull, Delaunay, QhullError

    varying = nodes[:, np.ptp(nodes, axis=0) > 0]
    if varying.shape[1] == 1:
        order = np.argsort(varying[:, 0])
        return np.column_stack([order[:-1], order[1:]])
    try:
        if spherical:  # the hull of points on a sphere is their Delaunay triangulation
            faces = ConvexHull(np.vstack([nodes, np.zeros(3)])).simplices
            return faces[(faces < len(nodes)).all(axis=1)]
        return Delaunay(varying - varying[0]).simplices if varying.shape[1] in (2, 3) else None
    except QhullError:
        return None


def linked_cells(cells: Indices, matrix: sparse.csr_array) -> Indices:
    """Return the cells that bridge no hole: their corners are near in the matrix's graph.

    Stiffness matrices have zeros across right angles, so a path may take a step a dimension.
    """
    steps = matrix != 0
    reach = steps
    for _ in range(cells.shape[1] - 2):
        reach = reach @ steps
    reach.sort_indices()
    pairs = combinations(range(cells.shape[1]), 2)
    linked = cells[np.all([reach[cells[:, i], cells[:, j]] for i, j in pairs], axis=0)]
    # A matrix that leaves many points alone, such as a diagonal one, does not describe a mesh.
    return linked if len(np.unique(linked)) > 0.9 * matrix.shape[0] else cells
