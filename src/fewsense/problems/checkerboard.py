"""−div(a∇u) = 1 on the unit square, zero on its edge, with a constant on each of 4 × 4 tiles.

On each tile a = 1 + y / 2, with y uniform in [−1, 1]. It is the two-dimensional problem of Binev,
Cohen, Mula and Nichols, "Greedy measurement selection for state estimation".
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewsense.arrays import Matrix, Vector, whole_number
from fewsense.errors import FewsenseError
from fewsense.parallel import one_blas_thread
from fewsense.progress import track
from fewsense.space import Space
from fewsense.space.meshes import Mesh, grid_cells

TILES = 4
MOST_NODES = 257


@dataclass(frozen=True, eq=False)
class Checkerboard:
    """Solutions for random conductivities.

    Attributes:
        snapshots: (samples, points), with the points of a nodes × nodes grid in C order.
        space: H¹₀ on the triangles.
        parameters: (samples, 16), the y of each tile in C order.
    """

    snapshots: Matrix
    space: Space
    parameters: Matrix


def checkerboard(samples: int = 200, nodes: int = 65, seed: int = 0) -> Checkerboard:
    """Return linear finite-element solutions on a mesh with `nodes` nodes along each side."""
    samples, nodes = whole_number(samples, "samples"), whole_number(nodes, "nodes", TILES + 1)
    if (nodes - 1) % TILES or nodes > MOST_NODES:
        raise FewsenseError(
            f"The mesh must follow the tiles and stay small, but nodes is {nodes}. Use one more "
            f"than a multiple of {TILES}, up to {MOST_NODES}, such as 65."
        )
    side = np.linspace(0, 1, nodes)
    points = Space.grid([side, side], "euclidean").points
    space = Space.mesh(points, grid_cells((nodes, nodes)), "h1_0")
    parameters = np.random.default_rng(seed).uniform(-1, 1, (samples, TILES**2))
    return Checkerboard(_solutions(space, nodes, 1 + parameters / 2), space, parameters)


def _solutions(space: Space, nodes: int, conductivities: Matrix) -> Matrix:
    """Solve with the matrix Σ a_t K_t, whose lower band is one sparse product from a."""
    from scipy.linalg import solveh_banded

    free = ~space.fixed
    bands, load = _tile_bands(space, nodes)
    solutions = np.zeros((len(conductivities), len(free)))
    with one_blas_thread():
        for sample in track(range(len(solutions)), "Solving the checkerboard", len(solutions)):
            band = (bands @ conductivities[sample]).reshape(len(load), -1).T
            solutions[sample, free] = solveh_banded(band, load, overwrite_ab=True, lower=True)
    return solutions


def _tile_bands(space: Space, nodes: int) -> tuple[sparse.csc_array, Vector]:
    """Return each tile's stiffness on the free nodes as a column in band storage, and the load."""
    mesh, free = Mesh(space.points, space.cells), np.flatnonzero(~space.fixed)
    columns = []
    for tile in np.ndindex(TILES, TILES):
        inside = np.abs(TILES * space.points - tile - 0.5).max(axis=1) < 0.5 + 1e-9
        lower = sparse.tril(mesh.stiffness(inside)[free][:, free], format="coo")
        place = lower.col.astype(np.intp) * nodes + lower.row - lower.col
        columns.append(sparse.csc_array((lower.data, (place, 0 * place)), (nodes * len(free), 1)))
    return sparse.hstack(columns, format="csc"), mesh.volumes[free]
