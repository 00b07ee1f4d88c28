"""Matching what users give by name or on a grid of their own to a space's points."""

from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Array, Indices, Mask, Matrix, Vector, numbers
from fewsense.errors import FewsenseError, listed, unknown
from fewsense.sensors import Sensors
from fewsense.space import Space
from fewsense.space.grids import SLACK

# Coordinates that went through float32 still match, at this share of their size.
ROUNDING = 2e-7


def named_axes(space: Space) -> dict[str, int]:
    """Return each coordinate's index by name, with the usual names on the globe."""
    axes = {name: axis for axis, name in enumerate(space.names)}
    if space.geographic is None:
        return axes
    lon, lat = space.geographic
    return {"lon": lon, "longitude": lon, "lat": lat, "latitude": lat} | axes


def axis_of(space: Space, name: str) -> int:
    """Return the index of the coordinate with this name."""
    axes = named_axes(space)
    if name not in axes:
        raise unknown("coordinate", name, space.names)
    return axes[name]


def is_longitude(space: Space, axis: int) -> bool:
    return space.geographic is not None and axis == space.geographic[0]


def matches(space: Space, known: Matrix, wanted: Matrix) -> tuple[Indices, Mask]:
    """Return the nearest known position to each wanted one, and whether it is the same place."""
    from scipy.spatial import KDTree

    embedded = space.embed(known)
    tree = KDTree(embedded, leafsize=64, balanced_tree=False, compact_nodes=False)
    distances, nearest = tree.query(space.embed(wanted))
    # Far from the origin, as on a map in metres, that rounding would span whole cells.
    rounding = min(2 * ROUNDING * np.abs(embedded).max(), SLACK * _spacing(space))
    return nearest, distances <= rounding


def _spacing(space: Space) -> float:
    """Return about how far apart neighbouring points are."""
    sides = np.ptp(space.embed(space.points), axis=0)
    dimensions = int(np.count_nonzero(np.ptp(space.points, axis=0)))
    return float(sides.max() / len(space.points) ** (1 / max(dimensions, 1)))


def home_points(sites: Sensors) -> Indices:
    """Return the point at each site's position, or else the nearest."""
    space, matrix = sites.space, sites.matrix
    if not matrix.nnz:
        return matches(space, space.points, sites.positions)[0]
    first = np.minimum(matrix.indptr[: -1 : sites.width], matrix.nnz - 1)
    homes = (matrix.indices[first] // space.components).astype(np.intp)
    away = (space.points.take(homes, axis=0) != sites.positions).any(axis=1)
    if away.any():
        homes[away] = matches(space, space.points, sites.positions[away])[0]
    return homes


def touching(sites: Sensors, points: Mask) -> Mask:
    """Return the sites that read any of the marked points."""
    matrix = sites.matrix
    parts = ((matrix.data != 0).astype(np.float32), matrix.indices, matrix.indptr[:: sites.width])
    reads = sparse.csr_array(parts, shape=(len(sites), matrix.shape[1]))
    return reads @ np.repeat(points, sites.space.components).astype(np.float32) > 0


def over_points(values: Any, space: Space, what: str) -> Vector:
    """Return one number for each point, from a flat or grid-shaped array or a DataArray."""
    if hasattr(values, "dims") and hasattr(values, "coords"):
        return _labelled(
            values.squeeze([d for d in values.dims if values.sizes[d] == 1]), space, what
        )
    if hasattr(values, "iloc") and not np.array_equal(values.index, np.arange(len(values))):
        raise FewsenseError(
            f"The labels of {what} cannot be matched to the points. Put it in the points' order, "
            "as in series[table.columns], and pass its .to_numpy()."
        )
    array = numbers(values, what)
    if array.shape not in ((len(space.points),), space.shape):
        grid = f" on a grid of shape {space.shape}" if space.shape else ""
        raise FewsenseError(
            f"{what} has shape {array.shape}, but there are {len(space.points)} points{grid}. "
            "Give one value for each point."
        )
    return array.ravel()


def _labelled(array: Any, space: Space, what: str) -> Vector:
    axes, values = named_axes(space), numbers(array.values, what)
    if array.dims and all(dim in axes for dim in array.dims):
        return values[tuple(_along(array, dim, space, what) for dim in array.dims)]
    located = {axes[name]: array[name] for name in array.coords if name in axes}
    if len(located) == len(space.names):
        columns = [located[k].broadcast_like(array).transpose(*array.dims) for k in sorted(located)]
        own = np.stack([numbers(column.values, what).ravel() for column in columns], axis=1)
        if np.array_equal(own, space.points):
            return values.ravel()
        if np.isfinite(own).all() and len(np.unique(own, axis=0)) == len(own):
            nearest, same = matches(space, own, space.points)
            if same.all():
                return values.ravel()[nearest]
    elif len(set(values.shape)) == values.ndim:  # no two axes could be mistaken for each other
        return over_points(values, space, what)
    raise FewsenseError(
        f"{what}, with dimensions {listed(array.dims)}, cannot be matched to the points. Give it "
        f"the coordinates {listed(space.names)} of the snapshots, and no other dimension."
    )


def _along(array: Any, dim: str, space: Space, what: str) -> Array:
    """Return each point's index along one dimension of a labelled array."""
    axis = axis_of(space, dim)
    wanted, inverse = np.unique(space.points[:, axis], return_inverse=True)
    if dim not in array.coords:
        shape = space.shape or ()
        if len(shape) == len(space.names) and shape[axis] == array.sizes[dim] == len(wanted):
            return np.unravel_index(np.arange(len(space.points)), shape)[axis]
    else:
        own = numbers(array[dim].values, f"The coordinate {dim!r} of {what}")
        slack = ROUNDING * max(np.abs(own).max(), np.abs(wanted).max())
        if is_longitude(space, axis):
            own, wanted = (own + 2 * slack) % 360, (wanted + 2 * slack) % 360
        order = np.argsort(own, kind="stable")
        found = order[np.searchsorted((own[order][1:] + own[order][:-1]) / 2, wanted)]
        if (np.abs(own[found] - wanted) <= slack).all():
            return found[inverse]
    raise FewsenseError(
        f"{what} does not have the snapshots' values of {dim!r}. Put it on their grid first, as "
        "with .reindex_like(snapshots, method='nearest')."
    )
