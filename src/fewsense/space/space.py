"""The points of a field, its components, and the inner product that measures it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Mask, Matrix, Vector, non_negative, numbers, whole_number
from fewsense.errors import FewsenseError, unknown
from fewsense.records import assembled as unvalidated
from fewsense.records import stored
from fewsense.space.checks import (
    check_axes,
    checked_flags,
    checked_inner,
    checked_scales,
    coordinates,
    default_names,
)
from fewsense.space.factors import factorised, root_times
from fewsense.space.geometry import embedded, given_geometry, scattered_geometry
from fewsense.space.grids import Grid
from fewsense.space.meshes import Mesh
from fewsense.space.norms import NORMS, assembled


@stored("space")
@dataclass(frozen=True, eq=False)
class Space:
    """Fields on `points`, flattened point by point with the components last.

    The inner product is Σ_c scales[c] · u_cᵀ G v_c, where G is `inner`: the identity, a weight
    for each point, or a sparse symmetric positive definite matrix.

    Attributes:
        valid: (points, components), false where the field has no value.
        fixed: for each point, whether every field of the space is zero there, as in H¹₀.
        shape: the grid that the points fill in C order, if they do.
        cells: the corners of each line, triangle or tetrahedron, if the points are a mesh.
        names: a name for each coordinate.
        units: the unit of each coordinate, or "" where it is not known.
        geographic: which two coordinates are longitude and latitude in degrees, if any are.
        norm: the name of the norm, which is stated with every β.
        length: the length in the H¹ norm, if that is the norm.
    """

    points: Matrix
    inner: Any = None
    _: KW_ONLY
    components: int = 1
    scales: Any = None
    valid: Any = None
    fixed: Any = None
    shape: tuple[int, ...] | None = None
    cells: Any = None
    names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    geographic: tuple[int, int] | None = None
    norm: str = ""
    length: float | None = None

    def __post_init__(self) -> None:
        points = coordinates(self.points, "points")
        count, components = len(points), whole_number(self.components, "components")
        checked = {
            "points": points,
            "inner": checked_inner(self.inner, count),
            "scales": checked_scales(self.scales, components),
            "valid": checked_flags(self.valid, count, components, "valid", True),
            "fixed": checked_flags(self.fixed, count, 1, "fixed", False)[:, 0],
            "names": self.names or default_names(points.shape[1]),
            "units": self.units or ("",) * points.shape[1],
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        check_axes(points.shape[1], self.names, self.units, self.geographic)
        if self.shape is not None and prod(self.shape) != count:
            raise FewsenseError(f"A grid of shape {self.shape} does not have {count} points.")
        if self.norm in ("", "Euclidean", "weighted L²", "given matrix"):
            given = "given matrix" if self.coupled else "weighted L²"
            object.__setattr__(self, "norm", "Euclidean" if self.inner is None else given)
        if self.coupled:
            self._factors  # noqa: B018  # only a factorisation proves that it is definite

    @classmethod
    def grid(
        cls, axes: Sequence[Any], inner: str = "l2", *, length: float | None = None, **details: Any
    ) -> "Space":
        """Return the space on the product of some axes; `valid=` may have the grid's shape."""
        lines = [numbers(axis, "axes") for axis in axes]
        if not lines or any(line.ndim != 1 for line in lines):
            raise FewsenseError("Give a list with the coordinates along each axis, such as [x, y].")
        shape = tuple(len(line) for line in lines)
        points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(lines))
        if np.shape(details.get("valid", ()))[: len(shape)] == shape:
            details["valid"] = np.reshape(details["valid"], (len(points), -1))
        return cls(points, shape=shape, **details).with_inner(inner, length)

    @classmethod
    def mesh(
        cls,
        points: Any,
        cells: Any,
        inner: str = "l2",
        *,
        length: float | None = None,
        **details: Any,
    ) -> "Space":
        """Return the space of piecewise linear fields on lines, triangles or tetrahedra."""
        return cls(points, cells=np.asarray(cells), **details).with_inner(inner, length)

    def with_inner(self, inner: str, length: float | None = None) -> "Space":
        """Return these points with the inner product "euclidean", "l2", "h1" or "h1_0".

        H¹ is ∫uv + length² ∫∇u·∇v and links nothing across a mask. `length` is by default the
        longest side of the domain, so that β does not depend on the coordinates' unit. H¹₀ is
        ∫∇u·∇v, for fields that are zero on the boundary and at masked points.
        """
        if not isinstance(inner, str) or inner not in NORMS:
            raise unknown("inner product", inner, NORMS)
        if inner == "euclidean":
            return replace(self, inner=None, fixed=None, norm="", length=None)
        if self._given_geometry is None:
            raise FewsenseError(
                f"The {NORMS[inner]} norm needs a grid or a mesh, and these points are neither. "
                "Give cells, or the inner product's own weights or matrix."
            )
        if length is None:
            length = np.ptp(self.embed(self.points), axis=0).max()
        if np.ndim(length):
            raise FewsenseError(f"The H¹ norm takes one length for all axes, but got {length!r}.")
        valid, length = self.valid.any(axis=1), float(non_negative(length, "length"))
        matrix, fixed = assembled(inner, self._given_geometry, valid, length)
        space = replace(
            self,
            inner=matrix,
            fixed=fixed,
            norm=NORMS[inner],
            length=length if inner == "h1" else None,
        )
        space.__dict__["_given_geometry"] = self._given_geometry
        return space

    def masked(self, valid: Mask) -> "Space":
        """Return this space with another mask; H¹ is assembled anew so as not to link across it."""
        if self.length is None:
            return replace(self, valid=valid)
        return replace(self, inner=None, valid=valid).with_inner("h1", self.length)

    @cached_property
    def geometry(self) -> Grid | Mesh | None:
        """What lies between the points: their grid or mesh, or else their Delaunay cells."""
        return self._given_geometry or scattered_geometry(self.points, self.geographic, self.inner)

    @cached_property
    def volumes(self) -> Vector:
        """The length, area or volume that each point stands for in an integral."""
        if self._given_geometry is None and self.inner is not None and not self.coupled:
            return self.inner
        return np.ones(len(self.points)) if self.geometry is None else self.geometry.volumes

    @cached_property
    def _given_geometry(self) -> Grid | Mesh | None:
        return given_geometry(self.points, self.cells, self.shape, self.geographic)

    @property
    def size(self) -> int:
        """The length of a flat field."""
        return len(self.points) * self.components

    @property
    def coupled(self) -> bool:
        """Whether the inner product is a matrix, and not a weight for each point."""
        return bool(sparse.issparse(self.inner))

    @cached_property
    def weights(self) -> Vector:
        """A weight for each entry of a flat field; all points count alike under a matrix."""
        cells = 1.0 if self.inner is None or self.coupled else self.inner[:, None]
        return (self.valid * (cells * self.scales)).ravel()

    def scaled(self, scales: Vector) -> "Space":
        """Return this space with other component weights, keeping its factorisation."""
        space = unvalidated(Space, **vars(self))
        object.__setattr__(space, "scales", checked_scales(scales, self.components))
        space.__dict__.pop("weights", None)
        return space

    def flat(self, fields: Any, name: str = "fields") -> Matrix:
        """Return one field or several as (samples, size)."""
        values = numbers(fields, name)
        if self.is_one_field(values.shape):
            return values.reshape(1, self.size)
        if self.is_one_field(values.shape[1:]):
            return values.reshape(len(values), self.size)
        raise FewsenseError(
            f"{name} have shape {values.shape}, but the space has {len(self.points)} points and "
            f"{self.components} component(s). Put samples first, then points, then components."
        )

    def is_one_field(self, shape: tuple[int, ...]) -> bool:
        """Return whether an array of this shape is a single field."""
        tail = (self.components,) if self.components > 1 else ()
        return shape in {(self.size,), (len(self.points), *tail), (*(self.shape or (-1,)), *tail)}

    def apply(self, fields: Matrix) -> Matrix:
        """Return G u for each row u, so that ⟨u, v⟩ is a plain dot product with v."""
        fields = np.where(self.valid.ravel(), fields, 0.0)
        if not self.coupled:
            return fields * self.weights
        return self._by_component([self.inner.dot] * self.components, fields, self.scales)

    def solve(self, functionals: Matrix) -> Matrix:
        """Return the Riesz representer G⁻¹ℓ of each row ℓ."""
        free = (self.valid & ~self.fixed[:, None]).ravel()
        if not self.scales.all() or not (self.coupled or self.weights[free].all()):
            raise FewsenseError("Representers need positive weights. Mask what has weight zero.")
        if not self.coupled:
            return np.divide(functionals, self.weights, np.zeros(functionals.shape), where=free)
        solvers = [factor.solve for factor in self._factors]
        return self._by_component(solvers, functionals * free, 1 / self.scales)

    def random_fields(self, count: int, random: np.random.Generator) -> Matrix:
        """Return flat fields with covariance G⁻¹: the variance of a reading is its squared norm."""
        white = random.choice([-1.0, 1.0], (count, self.size))
        if not self.coupled:
            return self.solve(white * np.sqrt(self.weights))
        roots = [partial(root_times, factor) for factor in self._factors]
        return self.solve(self._by_component(roots, white, np.sqrt(self.scales)))

    def norms(self, fields: Any) -> Vector:
        """Return the norm of each field."""
        rows = np.where(self.valid.ravel(), self.flat(fields), 0.0)
        return np.sqrt(np.einsum("ij,ij->i", rows, self.apply(rows)))

    def embed(self, positions: Matrix) -> Matrix:
        """Return coordinates in which distance is Euclidean: on the globe, chords in km."""
        return embedded(positions, self.geographic)

    def _by_component(self, operators: list[Any], fields: Matrix, factors: Vector) -> Matrix:
        parts = fields.reshape(-1, len(self.points), self.components)
        result = np.empty(parts.shape)
        for component, (operator, factor) in enumerate(zip(operators, factors, strict=True)):
            np.multiply(operator(parts[..., component].T).T, factor, out=result[..., component])
        return result.reshape(fields.shape)

    @cached_property
    def _factors(self) -> list[Any]:
        """The sparse factors of G for each component; those with the same mask share them."""
        masks = [valid & ~self.fixed for valid in self.valid.T]
        distinct = {mask.tobytes(): mask for mask in masks}
        factors = {key: factorised(self.inner, mask) for key, mask in distinct.items()}
        return [factors[mask.tobytes()] for mask in masks]
