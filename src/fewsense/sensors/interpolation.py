"""Point values anywhere in the domain, as sparse functionals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Mask, Matrix, numbers
from fewsense.errors import FewsenseError
from fewsense.space import Space, coordinates
from fewsense.space.meshes import Mesh

# Smaller weights are rounding: without them, a position at a node reads that node alone.
NEGLIGIBLE = 1e-9
# A position needs this much weight on points with values, or it is inside the mask.
LEAST_VALID = 1e-3


def positions_in(space: Space, values: Any, name: str) -> Matrix:
    """Return (count, dimensions) coordinates; a flat list is one position, except on a line."""
    values, dimensions = numbers(values, name), space.points.shape[1]
    positions = coordinates(
        np.atleast_2d(values) if dimensions > 1 else np.atleast_1d(values), name
    )
    if positions.shape[1] != dimensions:
        raise FewsenseError(
            f"{name} have shape {values.shape}, but each needs {dimensions} coordinate(s): "
            f"{', '.join(space.names)}. Put one position in each row."
        )
    check_latitudes(space, positions)
    return positions


def check_latitudes(space: Space, positions: Matrix) -> None:
    """Refuse a latitude past the poles, which is what a swapped pair often gives."""
    if space.geographic is not None:
        sizes = np.abs(positions[:, space.geographic[1]])
        if (np.isfinite(sizes) & (sizes > 90)).any():
            raise FewsenseError(
                "There is a latitude beyond 90°. Give the coordinates in the order "
                f"{', '.join(space.names)}."
            )


def interpolation(space: Space, positions: Matrix) -> sparse.csr_array:
    """Return (positions, points) weights, with an empty row for a position outside the domain."""
    from scipy.spatial import KDTree

    geometry, embedded = space.geometry, space.embed(positions)
    corners, weights = np.zeros((len(positions), 1), np.intp), np.full((len(positions), 1), np.nan)
    if geometry is not None:
        corners, weights = geometry.interpolation(
            embedded if isinstance(geometry, Mesh) else positions
        )
    lost = np.flatnonzero(np.isnan(weights).any(axis=1))
    weights = np.where(weights > NEGLIGIBLE, weights, 0.0)
    if len(lost) and (geometry is None or isinstance(geometry, Mesh)):  # a point in no cell
        nodes = space.embed(space.points)
        gaps, corners[lost, 0] = KDTree(nodes).query(embedded[lost])
        weights[lost, 0] = gaps <= NEGLIGIBLE * np.abs(nodes).max()
    rows, kept = np.nonzero(weights)
    parts = (weights[rows, kept], (rows, corners[rows, kept]))
    return sparse.csr_array(parts, shape=(len(positions), len(space.points)))


def point_values(space: Space, positions: Matrix) -> sparse.csr_array:
    """Return a functional for each position and component, which reads no masked point."""
    weights = interpolation(space, positions)
    refuse_outside(space, positions, weights.sum(axis=1) == 0)
    seen = weights @ space.valid.astype(float) >= LEAST_VALID
    if not seen.any(axis=1).all():
        raise FewsenseError(
            f"{_described(space, positions, ~seen.any(axis=1))} is among masked points, where the "
            "field has no value. Move it or drop it."
        )
    return means(space, weights, seen)


def means(space: Space, weights: sparse.csr_array, taken: Mask) -> sparse.csr_array:
    """Return, for each (site, component) that is taken, the weighted mean of its valid points."""
    width = space.components
    entries = sparse.kron(weights, sparse.eye_array(width), format="csr") if width > 1 else weights
    valid = space.valid.ravel()
    totals = np.repeat(entries @ valid.astype(float), np.diff(entries.indptr))
    kept = np.repeat(taken.ravel(), np.diff(entries.indptr)) & valid[entries.indices] & (totals > 0)
    values = np.divide(entries.data, totals, np.zeros(len(totals)), where=kept)
    matrix = sparse.csr_array((values, entries.indices, entries.indptr), entries.shape, copy=True)
    matrix.eliminate_zeros()
    return matrix


def refuse_outside(space: Space, positions: Matrix, outside: Mask) -> None:
    """Raise the error for the first position that is outside the domain, if any is."""
    if outside.any():
        ends = zip(space.points.min(axis=0), space.points.max(axis=0), strict=True)
        spans = _named(space, [f"{low:g} to {high:g}" for low, high in ends])
        raise FewsenseError(
            f"{_described(space, positions, outside)} is outside the domain or in a hole of it. "
            f"The points span {spans}. Check the order and the unit of the coordinates."
        )


def _described(space: Space, positions: Matrix, marked: Mask) -> str:
    return f"The position {_named(space, [f'{value:g}' for value in positions[marked][0]])}"


def _named(space: Space, values: Sequence[str]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in zip(space.names, values, strict=True))
