"""What a space is made from, checked and given its defaults."""

from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Mask, Matrix, Vector, non_negative, numbers
from fewsense.errors import FewsenseError


def coordinates(values: Any, name: str) -> Matrix:
    """Return finite coordinates as (count, dimensions); a flat list lies along a line."""
    points = numbers(values, name)
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or not points.size:
        raise FewsenseError(f"{name} must have shape (count, dimensions), but got {points.shape}.")
    if not np.isfinite(points).all():
        raise FewsenseError(
            f"Row {np.argmin(np.isfinite(points).all(axis=1)) + 1} of {name.lower()} has a NaN or "
            "infinite coordinate. Drop or correct it."
        )
    return points


def check_axes(dimensions: int, names: Any, units: Any, geographic: Any) -> None:
    """Refuse names, units or a longitude and latitude that do not fit the coordinates."""
    if len(names) != dimensions or len(units) != dimensions:
        raise FewsenseError(f"Give a name and a unit for each of the {dimensions} coordinates.")
    if (
        geographic is not None
        and not len(geographic) == len({*geographic} & {*range(dimensions)}) == 2
    ):
        raise FewsenseError(
            f"geographic is the longitude's and the latitude's place among the {dimensions} "
            f"coordinates, such as (0, 1), but got {geographic!r}."
        )


def default_names(dimensions: int) -> tuple[str, ...]:
    """Return x, y and z, or x0, x1, … for more than three coordinates."""
    return tuple("xyz"[:dimensions] if dimensions <= 3 else (f"x{k}" for k in range(dimensions)))


def checked_flags(values: Any, count: int, width: int, name: str, default: bool) -> Mask:
    """Return (count, width) booleans from one for each point, or for each of its components."""
    flags = np.full(count, default) if values is None else np.asarray(values)
    if flags.dtype != bool or flags.shape[:1] != (count,) or flags[0].size not in (1, width):
        raise FewsenseError(f"{name} must hold one boolean for each of the {count} points.")
    return np.broadcast_to(flags.reshape(count, -1), (count, width))


def checked_scales(scales: Any, components: int) -> Vector:
    """Return a weight for each component; by default all are one."""
    values = np.ones(components) if scales is None else non_negative(scales, "scales")
    if values.shape != (components,) or not values.any():
        raise FewsenseError(f"Give {components} component weights, at least one above zero.")
    return values


def checked_inner(inner: Any, count: int) -> Any:
    """Return None, a weight for each point, or a symmetric sparse matrix."""
    if inner is None:
        return None
    if not sparse.issparse(inner) and np.shape(inner) != (count, count):
        weights = non_negative(inner, "weights").ravel()
        if len(weights) != count or not weights.any():
            raise FewsenseError(
                f"Give one weight for each of the {count} points, not all zero; got {len(weights)}."
            )
        return weights
    matrix = sparse.csr_array(inner, dtype=np.float64)
    if matrix.shape != (count, count):
        raise FewsenseError(
            f"The inner-product matrix is {matrix.shape}, but there are {count} points. Give it a "
            "row and a column for each point; it is applied to each component."
        )
    if (
        not np.isfinite(matrix.data).all()
        or abs(matrix - matrix.T).max() > 1e-10 * abs(matrix).max()
    ):
        raise FewsenseError(
            "The inner-product matrix is not symmetric positive definite: it differs from its "
            "transpose or is not finite. Assemble it without Dirichlet rows and name those nodes "
            "with fixed=."
        )
    return matrix
