"""From a dataset as the CF conventions allow it to fields with the samples first."""

import re
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import xarray as xr

from fewsense.errors import FewsenseError, listed
from fewsense.files.headers import names_sample, names_time, position
from fewsense.files.request import SAMPLE_DIM, VARIABLES, Request

LARGE_BYTES = 2**28


def decode(raw: xr.Dataset, request: Request) -> xr.Dataset:
    """Apply fill values, packing and calendars, lazily."""
    times = {}
    for name, variable in raw.variables.items():
        if request.missing and name in raw.data_vars and variable.dtype.kind in "fiu":
            _declare_missing(variable, request.missing)
        units = str(variable.attrs.get("units", ""))
        if re.search(r"since\s+0+-", units):  # of the real calendars, only ISO's has a year 0
            calendar = variable.attrs.get("calendar", "standard").lower()
            if calendar in ("standard", "gregorian"):
                variable.attrs["calendar"] = "proleptic_gregorian"
        times[str(name)] = " since " in units and _decodable(str(name), variable, request)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about cftime dates and attributes that name nothing
        return xr.decode_cf(raw, decode_times=times, decode_coords="all", decode_timedelta=False)


def _declare_missing(variable: xr.Variable, markers: tuple[float, ...]) -> None:
    if variable.dtype.kind != "f":  # cast to a byte, -9999 would become the real value -15
        held = np.iinfo(variable.dtype)
        markers = tuple(m for m in markers if held.min <= m <= held.max and m == int(m))
    if markers:
        declared = np.append(variable.attrs.get("missing_value", []), markers)
        variable.attrs["missing_value"] = declared.astype(variable.dtype)


def _decodable(name: str, variable: xr.Variable, request: Request) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            xr.coders.CFDatetimeCoder().decode(variable)
    except (ValueError, OverflowError):
        request.note(f"{name!r} stays a number: {variable.attrs['units']!r} fixes no dates.")
        return False
    return True


def holds_dates(variable: xr.Variable | xr.DataArray) -> bool:
    """Say whether the values are dates, in any calendar."""
    if variable.dtype.kind == "O" and variable.size:
        return hasattr(variable[(0,) * variable.ndim].values.item(), "calendar")
    return bool(variable.dtype.kind == "M")


def as_fields(dataset: xr.Dataset, path: Path, request: Request, alone: bool) -> xr.Dataset:
    """Return the fields of one file. A file that is one snapshot gets an axis of length 1."""
    dataset = _promote_coordinates(dataset)
    if request.variables:
        unasked = set(dataset.data_vars) - set(request.choose(dataset.data_vars, path))
        dataset = dataset.drop_vars(unasked)
    sample = _sample_dim(dataset, path, request, alone)
    names = _field_names(dataset, sample, path, request)
    measures = {dataset[name].encoding.get("cell_measures", "") for name in names}
    mesh = {name: c.variable for name, c in dataset.coords.items() if str(name).startswith("mesh_")}
    fields = dataset[names].assign_coords(mesh)
    if sample is None:
        fields, sample = _one_snapshot(fields, request.label(path))
    elif any(fields[name].dims[0] != sample for name in names):
        fields = _chunked(fields).transpose(sample, ...)
    fields = _with_cell_weights(fields, measures)
    return _with_points(_tidy_coordinates(fields, sample, request), sample)


def _chunked(dataset: xr.Dataset) -> xr.Dataset:
    """Return large data in Dask's chunks, if it is installed, and other data in memory."""
    if dataset.chunks:
        return dataset
    large = dataset.nbytes > LARGE_BYTES and find_spec("dask")
    return dataset.chunk("auto") if large else dataset.compute()


def _geographic(variable: xr.Variable | xr.DataArray) -> str | None:
    named = variable.attrs.get("standard_name")
    return position(named) if named in ("latitude", "longitude") else None


def _promote_coordinates(dataset: xr.Dataset) -> xr.Dataset:
    return dataset.set_coords(
        [
            name
            for name, variable in dataset.data_vars.items()
            if _geographic(variable)
            or position(name) in ("lon", "lat")
            or (variable.ndim == 1 and (position(name) or names_time(name) or name == "station"))
            or (variable.ndim <= 1 and holds_dates(variable))
            or {"cf_role", "grid_mapping_name"} & set(variable.attrs)
            or name == "cell_weights"
        ]
    )


def _sample_dim(dataset: xr.Dataset, path: Path, request: Request, alone: bool) -> str | None:
    shaped = [variable for variable in dataset.data_vars.values() if variable.dtype.kind in "fiu"]
    dims = list(dict.fromkeys(str(dim) for variable in shaped for dim in variable.dims))
    sizes = ", ".join(f"{dim} ({dataset.sizes[dim]})" for dim in dims)
    if request.sample_dim is not None:
        if request.sample_dim not in dims:
            raise FewsenseError(
                f"{path} has no dimension {request.sample_dim!r}. Give {SAMPLE_DIM} one of {sizes}."
            )
        return request.sample_dim
    dated = [c.dims for c in dataset.coords.values() if c.ndim == 1 and holds_dates(c)]
    found = [
        dim
        for dim in dims
        if names_time(dim)
        or names_sample(dim)
        or (dim,) in dated
        or dataset[dim].attrs.get("axis") == "T"
    ] or [dim for dim in dims if dim in dataset.encoding.get("unlimited_dims", ())]
    found = [dim for dim in found if dataset.sizes[dim] > 1] or found[:1]
    if len(found) == 1:
        return found[0]
    spatial = all(position(dim) or dim == "point" for dim in dims)
    if not found and (spatial or not alone):
        return None
    raise FewsenseError(
        f"It is not clear which dimension of {path} counts the samples: it has {sizes}. "
        f"Name it with {SAMPLE_DIM}."
    )


def _field_names(
    dataset: xr.Dataset, sample: str | None, path: Path, request: Request
) -> list[str]:
    names: list[str] = []
    skipped: list[str] = []
    for name in request.choose(dataset.data_vars, path):
        variable = dataset[name]
        spans = (
            variable.ndim > 0 if sample is None else sample in variable.dims and variable.ndim > 1
        )
        flags = "flag_meanings" in variable.attrs and not request.variables
        is_field = spans and variable.dtype.kind in "fiu" and not flags
        (names if is_field else skipped).append(name)
    if not names or (skipped and request.variables):
        raise FewsenseError(
            f"{path} holds no field{' in ' + listed(skipped) if skipped else ''}: a field has real "
            f"numbers over the samples and at least one more dimension. Check {VARIABLES} and "
            f"{SAMPLE_DIM}."
        )
    if skipped:
        request.note(f"Skipped {listed(skipped)}: flags, text, or not over samples and points.")
    return names


def _one_snapshot(fields: xr.Dataset, label: str) -> tuple[xr.Dataset, str]:
    for name, coordinate in fields.coords.items():
        if coordinate.ndim == 0 and str(name).casefold() in ("time", "t", "valid_time"):
            return fields.expand_dims(str(name)), str(name)
    return fields.expand_dims(sample=[label]), "sample"


def _with_cell_weights(fields: xr.Dataset, measures: set[str]) -> xr.Dataset:
    named = dict(re.findall(r"(area|volume):\s*(\S+)", " ".join(sorted(measures))))
    name = named.get("volume", named.get("area"))
    if name not in fields.coords or "cell_weights" in fields.coords:
        return fields
    return fields.rename_vars({name: "cell_weights"})


def _tidy_coordinates(fields: xr.Dataset, sample: str, request: Request) -> xr.Dataset:
    bounds = {
        c.encoding.get(key) for c in fields.coords.values() for key in ("bounds", "climatology")
    }
    fields = fields.drop_vars(bounds & set(fields.coords)).copy()
    for name, coordinate in list(fields.coords.items()):
        if sample in coordinate.dims and coordinate.ndim > 1:
            fields.coords[name] = coordinate.variable.isel({sample: 0})
            request.note(f"{name!r} is given for each sample; the first sample's values are used.")
        elif coordinate.dims == (sample,) and sample not in fields.coords:
            if holds_dates(coordinate) or names_time(name):
                fields = fields.drop_vars([name]).assign_coords({sample: coordinate.variable})
        elif coordinate.ndim == 0 and (holds_dates(coordinate) or "forecast" in str(name)):
            fields = fields.drop_vars([name])  # true of this file, not of fields rebuilt later
    for variable in fields.variables.values():
        for key in ("bounds", "climatology", "cell_measures", "coordinates"):
            variable.encoding.pop(key, None)
    return fields


def _with_points(fields: xr.Dataset, sample: str) -> xr.Dataset:
    """Give stations and unstructured nodes the dimension "point" and the usual names."""
    spatial = {dim for variable in fields.data_vars.values() for dim in variable.dims} - {sample}
    if len(spatial) != 1:
        return fields
    (dim,) = spatial
    along = {name: c for name, c in fields.coords.items() if c.dims == (dim,) and name != dim}
    axes = {axis: name for name, c in along.items() if (axis := _geographic(c) or position(name))}
    if not axes or position(dim):
        return fields
    labels = [name for name, c in along.items() if "cf_role" in c.attrs or name == "station"]
    labels += [dim] if dim in fields.coords and dim != "point" else []
    labels += [name for name, c in along.items() if c.dtype.kind in "SUO" and "name" in str(name)]
    stations = fields[labels[0]].to_numpy().astype(np.str_) if labels else None
    fields = fields.drop_vars([*labels[:1], dim], errors="ignore")
    renames = {name: axis for axis, name in axes.items() if axis not in fields.variables}
    fields = fields.rename(renames | ({} if dim == "point" else {dim: "point"}))
    return fields if stations is None else fields.assign_coords(station=("point", stations))
