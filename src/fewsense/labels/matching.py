"""Later data is put in the order of the training data, or refused; never taken by position."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fewsense.arrays import Array
from fewsense.errors import FewsenseError
from fewsense.labels.geometry import MESH, Coordinate, compass, positions


def storage(array: xr.DataArray) -> Any:
    """Return an array's values in a form that slices without loading more than it must."""
    # xarray has no public way to ask whether a file's variable has been loaded.
    return array.data if array.chunks or array.variable._in_memory else array.variable


def matched(
    array: xr.DataArray, coords: dict[str, Coordinate], sizes: dict[str, int], what: str
) -> xr.DataArray:
    """Return the array on the model's points, reordered where its labels call for it."""
    sizes = {dim: size for dim, size in sizes.items() if dim in array.dims}
    for dim, size in sizes.items():
        for name in _labels_along(dim, coords, array):
            array = _reordered(array, name, coords[name], what)
        if array.sizes[dim] != size:
            raise FewsenseError(
                f"The {what} have {array.sizes[dim]} entries along {dim!r}, but the model has "
                f"{size}. Put them on the training data's points."
            )
    if not any(name.startswith(MESH) for name in coords):  # a mesh may move
        for name, coord in positions(coords, sizes).items():
            if name in array.coords and name in coords and name not in sizes:
                theirs = array[name].transpose(*coord.dims).values
                if not same_labels(theirs, coord.values):
                    raise _elsewhere(what, name)
    return array


def _labels_along(dim: str, coords: dict[str, Coordinate], array: xr.DataArray) -> list[str]:
    """Return the coordinates, of both sides, that identify the entries of a dimension."""
    return [
        name
        for name, coord in coords.items()
        if coord.dims == (dim,) and name in array.coords and array[name].dims == (dim,)
        and (name == dim or (coord.values.dtype.kind == "U" and pd.Index(coord.values).is_unique))
    ]  # fmt: skip


def _reordered(array: xr.DataArray, name: str, coord: Coordinate, what: str) -> xr.DataArray:
    theirs, ours = array[name].values, coord.values
    if same_labels(theirs, ours):
        return array
    if compass(name, coord.attrs) == "lon":
        theirs, ours = theirs % 360, ours % 360
    index = pd.Index(theirs)
    if not index.is_unique:
        raise _elsewhere(what, name)
    if ours.dtype.kind == theirs.dtype.kind == "f":
        ascending = np.argsort(theirs)
        order = ascending[index[ascending].get_indexer(pd.Index(ours), method="nearest")]
    else:
        order = index.get_indexer(pd.Index(ours))
    if (order < 0).any() or not same_labels(theirs[order], ours):
        raise _elsewhere(what, name)
    return array.isel({coord.dims[0]: order})


def same_labels(theirs: Array, ours: Array) -> bool:
    """Return whether two coordinates agree, but for rounding."""
    if theirs.shape != ours.shape:
        return False
    if ours.dtype.kind in "fiu" and theirs.dtype.kind in "fiu":
        # One side may have been through float32 or a text file.
        known = np.nan_to_num(ours).astype(float)
        extent = np.ptp(known) or np.inf
        slack = min(1e-6 * np.abs(known).max(initial=0), 0.1 * extent / ours.size)
        # Far from the origin, as on a map in metres, float32's last digit may span whole cells.
        slack += np.minimum(1.2e-7 * np.abs(known), 1e-5 * extent)
        return (
            np.allclose(theirs, ours, rtol=0, atol=slack, equal_nan=True)
            or np.array_equal(theirs, ours.astype(np.float32), equal_nan=True)
            or np.array_equal(ours, theirs.astype(np.float32), equal_nan=True)
        )
    return bool((theirs == ours).all())


def _elsewhere(what: str, name: str) -> FewsenseError:
    return FewsenseError(
        f"The {what} are on other points than the model: their {name!r} differs from the training "
        "data's. Select or interpolate them on the same points."
    )
