"""Which axes of example fields are samples, space and components."""

from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fewsense.arrays import Array, Matrix
from fewsense.errors import FewsenseError, listed
from fewsense.labels import geometry
from fewsense.labels.containers import bare, fields_of, frame_array
from fewsense.labels.geometry import Coordinate
from fewsense.labels.layout import Layout, Samples, Variable
from fewsense.labels.times import TIME_NAMES, calendar_of, is_time
from fewsense.snapshots import Snapshots
from fewsense.space import Space, coordinates

COMPONENT_DIMS = {"component", "components", "comp", "variable", "var", "channel"}
# These describe the stored values or name variables that results do not have.
_STALE = {
    "_FillValue", "missing_value", "scale_factor", "add_offset", "valid_min", "valid_max",
    "valid_range", "actual_range", "bounds", "grid_mapping", "cell_measures", "coordinates",
    "ancillary_variables", "notes",
}  # fmt: skip


def describe(snapshots: Any, points: Any = None) -> tuple[Layout, Snapshots]:
    """Return the layout of example fields, samples first, and their values."""
    return describe_with_samples(snapshots, points)[:2]


def describe_with_samples(snapshots: Any, points: Any = None) -> tuple[Layout, Snapshots, Samples]:
    """Return those, and the labels along the sample axis."""
    if isinstance(snapshots, pd.DataFrame | xr.DataArray | xr.Dataset):
        layout = _of_labelled(snapshots, points)
    else:
        snapshots = bare(snapshots)
        layout = _of_array(snapshots.shape, points)
    examples, samples = layout.examples(snapshots)
    if not examples.samples or not examples.points:
        raise FewsenseError("The snapshots are empty. Check the selection that made them.")
    return layout, examples, samples


def _of_array(shape: tuple[int, ...], points: Any) -> Layout:
    if len(shape) < 2:
        raise FewsenseError(
            f"The snapshots have shape {shape}, which is at most one snapshot. Give at least two, "
            "as (samples, points)."
        )
    if points is None:
        names = "xyz" if len(shape) <= 4 else [f"x{axis}" for axis in range(len(shape))]
        return Layout(
            "array", "sample", dict(zip(names, shape[1:], strict=False)), (Variable(None, {}),)
        )
    count = len(points)
    if shape[1] != count or len(shape) > 3:
        hint = (
            "Transpose them"
            if shape[0] == count
            else "Reshape them, or leave points out for a grid"
        )
        raise FewsenseError(
            f"The snapshots have shape {shape}, but with {count} points they must be (samples, "
            f"{count}[, components]). {hint}."
        )
    components = tuple(map(str, range(shape[2]))) if len(shape) == 3 else None
    sizes = {"point": count}
    variables = (Variable(None, {}, components),)
    return Layout("array", "sample", sizes, variables, "component", given=_given(points, sizes))


def _of_labelled(data: pd.DataFrame | xr.DataArray | xr.Dataset, points: Any) -> Layout:
    kind = "dataset" if isinstance(data, xr.Dataset) else "dataarray"
    if isinstance(data, pd.DataFrame):
        if clocks := [name for name in data if str(name).lower() in TIME_NAMES - {"t"}]:
            raise FewsenseError(
                f"The column {clocks[0]!r} would count as a station. Use .set_index({clocks[0]!r})."
            )
        if isinstance(points, pd.DataFrame):
            points = _in_column_order(points, data.columns)
        kind, data = "frame", frame_array(data, "point")
    arrays = [data] if isinstance(data, xr.DataArray) else fields_of(data)
    sample_dim, *dims = _dims_of(arrays, None if points is None else len(points))
    component_dim = next((d for a in arrays for d in a.dims[1:] if d not in dims), None)
    sizes = {str(dim): data.sizes[dim] for dim in dims}
    variables = tuple(
        Variable(
            None if array.name is None else str(array.name),
            _kept(array.attrs),
            tuple(map(str, array[component_dim].values)) if component_dim in array.dims else None,
        )
        for array in arrays
    )
    coords = {
        str(name): Coordinate(tuple(map(str, coord.dims)), values, _kept(coord.attrs))
        for name, coord in data.coords.items()
        if sample_dim not in coord.dims and (values := _plain(coord.values)) is not None
    }
    given = None if points is None else _given(points, sizes)
    calendar = calendar_of(data[sample_dim].values)
    component = None if component_dim is None else str(component_dim)
    return Layout(kind, str(sample_dim), sizes, variables, component, coords, given, calendar)


def _in_column_order(points: pd.DataFrame, columns: pd.Index) -> pd.DataFrame:
    """Return a table of coordinates by its stations' names, or as it is if it has none."""
    for name in ("station", "name"):
        if name in points:
            return _rows_named(points.set_index(name), columns)
    named = set(map(str, columns)) <= set(map(str, points.index))
    if named or pd.api.types.is_string_dtype(points.index):
        return _rows_named(points, columns)
    return points


def _rows_named(points: pd.DataFrame, columns: pd.Index) -> pd.DataFrame:
    points, names = points.set_axis(list(map(str, points.index))), list(map(str, columns))
    if absent := [name for name in names if name not in points.index]:
        raise FewsenseError(
            f"points has no row for the station {listed(absent)}; it has {listed(points.index)}. "
            "Name its rows as the columns of the snapshots are named."
        )
    return points.loc[names]


def _dims_of(arrays: list[xr.DataArray], points: int | None) -> list[Any]:
    """Return the sample dimension, then the spatial ones."""
    found = []
    for array in arrays:
        _check_samples_first(array)
        dims = [dim for dim in array.dims[1:] if not _holds_components(array, dim, points)]
        found.append([array.dims[0], *dims])
    if any(dims[0] != found[0][0] or set(dims) != set(found[0]) for dims in found):
        shapes = "; ".join(f"{array.name} {array.dims}" for array in arrays)
        raise FewsenseError(
            f"The variables do not share their dimensions: {shapes}. Select those on one grid "
            "(dataset[[...]] or --var)."
        )
    return found[0]


def _check_samples_first(array: xr.DataArray) -> None:
    if array.ndim < 2:
        raise FewsenseError(
            f"The snapshots have only the dimensions {array.dims}. Give at least two snapshots, "
            "with samples first and then space."
        )
    first = array.dims[0]
    timed = [dim for dim in array.dims[1:] if is_time(dim, array[dim].values)]
    if timed and not is_time(first, array[first].values):
        raise FewsenseError(
            f"Samples must come first, but the dimensions are {array.dims}. Use "
            f".transpose({timed[0]!r}, ...), or stack {first!r} and {timed[0]!r} if both count "
            "samples."
        )
    if geometry.compass(str(first), array[first].attrs):
        raise FewsenseError(
            f"Samples must come first, but {first!r} is a direction on the globe. Transpose the "
            "data, or give more than one snapshot."
        )


def _holds_components(array: xr.DataArray, dim: Any, points: int | None) -> bool:
    if array.ndim < 3:
        return False
    if str(dim).lower() in COMPONENT_DIMS:
        return True
    others = prod(array.shape[1:]) // max(array.sizes[dim], 1)
    last = dim == array.dims[-1] and not COMPONENT_DIMS & {str(d).lower() for d in array.dims}
    return last and (others == points or array[dim].dtype.kind in "OU")


def _given(points: Any, sizes: dict[str, int]) -> dict[str, Coordinate]:
    values: Matrix = coordinates(points, "points")
    if len(values) != prod(sizes.values()):
        raise FewsenseError(
            f"There are {len(values)} points, but each snapshot has {prod(sizes.values())}. Give a "
            "row of coordinates for each, and put samples first."
        )
    names = points.columns if isinstance(points, pd.DataFrame) else Space(values[:1]).names
    return {
        str(name): Coordinate(tuple(sizes), column.reshape(tuple(sizes.values())), {})
        for name, column in zip(names, values.T, strict=True)
    }


def _plain(values: Array) -> Array | None:
    """Return values that a model file can hold; None for other objects."""
    if values.dtype.kind in "OT":
        return (
            np.array(values.tolist(), str) if all(isinstance(v, str) for v in values.flat) else None
        )
    return values


def _kept(attrs: dict[Any, Any]) -> dict[str, Any]:
    return {
        str(name): value
        for name, value in attrs.items()
        if name not in _STALE and isinstance(value, str | int | float | np.number)
    }
