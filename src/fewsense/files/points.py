"""Snapshots on scattered points, gathered into fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from fewsense.errors import FewsenseError, listed
from fewsense.files.headers import POSITIONS
from fewsense.files.request import VARIABLES, Request
from fewsense.files.series import in_time_order

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Snapshot:
    """One sample. `units` covers values and positions; `shape` is a grid's, slowest axis first."""

    source: str
    label: str
    positions: Columns
    values: Columns
    units: Mapping[str, str] = field(default_factory=dict)
    time: Any = None
    shape: tuple[int, ...] = ()
    stations: NDArray[Any] | None = None


def field_name(name: str, request: Request) -> str:
    """Return a name for the field that no coordinate has."""
    if name not in (*POSITIONS, "time", "sample", "point", "station", "cell_weights"):
        return name
    request.note(f"The variable {name!r} is called '{name}_field', as {name!r} is a coordinate.")
    return f"{name}_field"


def attributes(units: Mapping[str, str], name: str) -> dict[str, str]:
    """Return the attributes of one variable or coordinate."""
    return {"units": units[name]} if units.get(name) else {}


def point_coordinates(positions: Columns, units: Mapping[str, str]) -> dict[str, Any]:
    """Return coordinates along "point", without the zeros that pad a plane or a line to 3-D."""
    axes = [axis for axis in POSITIONS if axis in positions]
    while len(axes) > 1 and axes[-1] in "yz" and not positions[axes[-1]].any():
        axes.pop()
    return {axis: ("point", positions[axis], attributes(units, axis)) for axis in axes}


def gather(snapshots: Iterable[Snapshot], request: Request, *, by_node: bool = False) -> xr.Dataset:
    """Stack snapshots on the first one's points, matched by coordinates or else `by_node`."""
    stream = iter(snapshots)
    first = next(stream)
    rows = {name: [values] for name, values in first.values.items()}
    labels, times = [first.label], [first.time]
    for snapshot in stream:
        order = slice(None) if by_node else _row_order(first, snapshot, request)
        _check_variables(first, snapshot, request)
        rows = {name: held for name, held in rows.items() if name in snapshot.values}
        for name, held in rows.items():
            held.append(snapshot.values[name][order])
        labels.append(snapshot.label)
        times.append(snapshot.time)
    if not rows:
        raise FewsenseError(
            f"No variable of {first.source} is in every snapshot. Export the same ones each time."
        )
    timed = all(time is not None for time in times)
    sample = "time" if timed else "sample"
    coordinates = point_coordinates(first.positions, first.units)
    coordinates[sample] = (sample, times if timed else labels, attributes(first.units, sample))
    if first.stations is not None:
        coordinates["station"] = ("point", first.stations)
    variables = {
        name: ((sample, "point"), np.stack(rows.pop(name)), attributes(first.units, name))
        for name in list(rows)
    }
    return in_time_order(_as_grid(xr.Dataset(variables, coordinates), first.shape), request)


def _check_variables(first: Snapshot, other: Snapshot, request: Request) -> None:
    if unshared := sorted(set(first.values) ^ set(other.values)):
        request.note(f"Skipped {listed(unshared)}, which only some snapshots hold.")
    for name in [*first.values, *first.positions]:
        ours, theirs = first.units.get(name, ""), other.units.get(name, "")
        if ours != theirs and name not in unshared:
            raise FewsenseError(
                f"{name!r} is in {ours!r} in {first.source} but in {theirs!r} in {other.source}. "
                f"Export both in the same units, or choose other fields with {VARIABLES}."
            )


def _row_order(first: Snapshot, other: Snapshot, request: Request) -> slice | NDArray[np.intp]:
    """Return the rows of `other` at the points of `first`."""
    if set(first.positions) == set(other.positions):
        if all(np.array_equal(first.positions[a], other.positions[a]) for a in first.positions):
            return slice(None)
        ours, theirs = (np.array([s.positions[a] for a in first.positions]) for s in (first, other))
        order = _matching(ours, theirs, request) if ours.shape == theirs.shape else None
        if order is not None:
            return order
    sizes = [len(next(iter(snapshot.positions.values()))) for snapshot in (other, first)]
    raise FewsenseError(
        f"{other.source} has other points than {first.source} ({sizes[0]:,} and {sizes[1]:,} rows; "
        "the coordinates do not match in any order). Export every snapshot on the same points. "
        "If the mesh moves, export VTK, whose nodes are matched by their connectivity."
    )


def _matching(
    ours: NDArray[np.float64], theirs: NDArray[np.float64], request: Request
) -> slice | NDArray[np.intp] | None:
    from scipy.spatial import KDTree

    ranks = np.lexsort(ours)
    order = np.empty_like(ranks)
    order[ranks] = np.lexsort(theirs)
    if not np.array_equal(ours, theirs[:, order]):  # perhaps printed with other digits
        tolerance = 1e-4 * np.ptp(ours, axis=1).max()
        distances, order = KDTree(theirs.T).query(ours.T)
        if distances.max() > tolerance:
            return None
        request.note(f"Coordinates that differ by less than {tolerance:.2g} count as the same.")
        if np.array_equal(theirs[:, order], theirs):
            return slice(None)
        if len(np.unique(order)) < len(order):
            return None
    request.note("Rows in another order were matched to the first file's by their coordinates.")
    if not np.diff(ours[:, ranks]).any(axis=0).all():
        request.note("Rows that share their coordinates were matched in the order they appear.")
    return order


def _as_grid(fields: xr.Dataset, shape: tuple[int, ...]) -> xr.Dataset:
    """Fold the points into a grid of that shape, if its lines run along the axes."""
    shape = tuple(size for size in shape if size > 1)
    if len(shape) < 2 or np.prod(shape) != fields.sizes["point"]:
        return fields
    coordinates: dict[Any, Any] = {}
    dims = {}
    for axis in (axis for axis in POSITIONS if axis in fields.coords):
        values = fields[axis].to_numpy().reshape(shape)
        varying = [index for index in range(len(shape)) if np.diff(values, axis=index).any()]
        if len(varying) > 1 or (varying and varying[0] in dims):
            return fields
        dims.update(dict.fromkeys(varying, axis))
        line = values[tuple(slice(None) if index in varying else 0 for index in range(len(shape)))]
        coordinates[axis] = ((axis,) if varying else (), line, fields[axis].attrs)
    if len(dims) < len(shape):
        return fields
    names = [dims[index] for index in range(len(shape))]
    variables = {
        name: ((v.dims[0], *names), v.to_numpy().reshape(-1, *shape), v.attrs)
        for name, v in fields.data_vars.items()
    }
    return xr.Dataset(variables, coordinates | dict(fields.drop_dims("point").coords))
