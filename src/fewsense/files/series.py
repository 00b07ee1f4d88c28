"""Fields from many files as one series."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import xarray as xr

from fewsense.errors import FewsenseError, listed
from fewsense.files.cf import holds_dates
from fewsense.files.headers import names_time
from fewsense.files.request import VARIABLES, Request
from fewsense.labels.matching import same_labels
from fewsense.progress import track


def sample_dim(fields: xr.Dataset) -> str:
    """Return the dimension that counts the samples: the first of every field."""
    if not fields.data_vars:
        raise FewsenseError("The dataset holds no field. Pass one with a data variable.")
    return str(max(fields.data_vars.values(), key=lambda variable: variable.ndim).dims[0])


def on_one_grid(fields: xr.Dataset) -> tuple[list[str], list[str]]:
    """Return the fields, as opposed to flags of whole samples, and the dimensions they share."""
    sample = sample_dim(fields)
    dims = next(v.dims for v in sorted(fields.data_vars.values(), key=lambda v: -v.ndim))
    names = [str(name) for name, v in fields.data_vars.items() if set(v.dims) == set(dims)]
    others = [n for n, v in fields.data_vars.items() if n not in names and v.dtype.kind == "f"]
    if others := [name for name in others if fields[name].dims != (sample,)]:
        raise FewsenseError(
            f"This format holds one grid, and {listed(others)} are on another than "
            f"{listed(names)}. Write NetCDF, or one file for each grid."
        )
    return names, [str(dim) for dim in dims]


def read_each(
    paths: list[Path], request: Request, read_one: Callable[[Path], xr.Dataset]
) -> xr.Dataset:
    """Read every file and join them along the samples, in time order where times are known."""
    if len(paths) == 1:
        return read_one(paths[0])
    parts = [read_one(path) for path in track(paths, "Reading files", len(paths))]
    held = [frozenset(part.data_vars) for part in parts]
    groups = {names: [i for i, own in enumerate(held) if own == names] for names in held}
    if sum(map(len, groups)) > len(frozenset().union(*groups)):
        other = next(index for index, names in enumerate(held) if names != held[0])
        raise FewsenseError(
            f"{paths[0]} holds {listed(parts[0].data_vars)} but {paths[other]} holds "
            f"{listed(parts[other].data_vars)}. Name those they share with {VARIABLES}."
        )
    series = [
        _join([parts[i] for i in group], [paths[i] for i in group], request)
        for group in groups.values()
    ]
    names = sorted(str(name) for group in groups for name in group)
    try:  # archives often keep each variable in files of its own
        return xr.merge(series, join="exact", compat="equals", combine_attrs="override")
    except ValueError as error:
        raise FewsenseError(
            f"The files hold different variables ({listed(names)}) "
            "for different samples or points. Narrow the pattern to one set of variables."
        ) from error


def _join(parts: list[xr.Dataset], paths: list[Path], request: Request) -> xr.Dataset:
    sample = sample_dim(parts[0])
    parts = [_in_station_order(part, parts[0]) for part in parts]
    for part, path in zip(parts[1:], paths[1:], strict=True):
        if difference := _difference(parts[0], part, sample):
            raise FewsenseError(
                f"{path} and {paths[0]} differ in {difference}. All files must hold the same "
                "quantities on the same points; convert them or narrow the pattern."
            )
    shared = set.intersection(*(set(part.coords) for part in parts))
    parts = [part.drop_vars(set(part.coords) - shared) for part in parts]
    joined = xr.concat(
        parts, sample, data_vars="all", coords="minimal", compat="override", join="override"
    )
    return in_time_order(joined, request)


def _in_station_order(part: xr.Dataset, first: xr.Dataset) -> xr.Dataset:
    if not all("station" in fields.coords and "point" in fields.dims for fields in (part, first)):
        return part
    rows = {name: row for row, name in enumerate(part["station"].to_numpy())}
    names = first["station"].to_numpy()
    if len(rows) < part.sizes["point"] or set(rows) != set(names):
        return part
    return part.isel(point=[rows[name] for name in names])


def in_time_order(fields: xr.Dataset, request: Request) -> xr.Dataset:
    """Sort the samples by time, unless times repeat, as they do over several runs."""
    sample = sample_dim(fields)
    if sample not in fields.indexes or not (names_time(sample) or holds_dates(fields[sample])):
        return fields
    times = fields.indexes[sample]
    if not times.is_unique:
        request.note("Some times occur more than once, so the samples stay in the files' order.")
        return _with_runs(fields, sample, request)
    return fields if times.is_monotonic_increasing else fields.sortby(sample)


def _with_runs(fields: xr.Dataset, sample: str, request: Request) -> xr.Dataset:
    """Number the runs, where the clock starts again."""
    times = fields[sample].to_numpy()
    runs = np.cumsum(np.append(False, times[1:] < times[:-1]))
    if "run" in fields.variables or "run" in fields.dims or not runs[-1]:
        return fields
    request.note(
        f"The time starts again {runs[-1]} time(s). If these are separate runs, fit with "
        'groups="run" (--groups run).'
    )
    return fields.assign_coords(run=(sample, runs))


def _difference(first: xr.Dataset, other: xr.Dataset, sample: str) -> str | None:
    for name, variable in first.data_vars.items():
        theirs = other[name]
        if variable.dims != theirs.dims or variable.shape[1:] != theirs.shape[1:]:
            return f"the shape of {name!r}: {dict(theirs.sizes)} and {dict(variable.sizes)}"
        units = theirs.attrs.get("units"), variable.attrs.get("units")
        if units[0] != units[1]:
            return f"the units of {name!r}: {units[0]!r} and {units[1]!r}"
    clocks = [
        (part[sample].dt.calendar if holds_dates(part[sample]) else part[sample].attrs.get("units"))
        for part in (other, first)
    ]
    if clocks[0] != clocks[1]:
        return f"the calendar or units of {sample!r}: {clocks[0]!r} and {clocks[1]!r}"
    for name, coordinate in first.coords.items():
        spatial = coordinate.ndim and sample not in coordinate.dims
        if spatial and not (name in other.coords and _same(coordinate, other[name])):
            return f"the coordinate {name!r}"
    return None


def _same(first: xr.DataArray, other: xr.DataArray) -> bool:
    ours, theirs = first.to_numpy(), other.to_numpy()
    if ours.dtype.kind != "f" or ours.shape != theirs.shape:
        return np.array_equal(ours, theirs)
    # One file may hold in single precision what another holds in double.
    close = np.allclose(ours, theirs, rtol=2e-7, atol=0, equal_nan=True)
    return close and same_labels(theirs, ours)  # which is the stricter far from the origin
