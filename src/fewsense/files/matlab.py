"""MATLAB's .mat: versions 5 to 7 through SciPy, 7.3 as HDF5."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import xarray as xr

from fewsense.errors import FewsenseError, listed
from fewsense.files import bare, hdf5
from fewsense.files.atomic import replacing
from fewsense.files.cf import holds_dates
from fewsense.files.request import Request, reading
from fewsense.files.series import on_one_grid

_LARGEST_BYTES = 2**31


def read(paths: list[Path], request: Request) -> xr.Dataset:
    """Read the files. Axes count as in MATLAB, and a struct's fields are called struct.field."""
    return bare.read(paths, request, _contents)


def _contents(path: Path) -> bare.Contents:
    with reading(path, "a MATLAB file"):
        if scipy.io.matlab.matfile_version(path)[0] == 2:
            return hdf5.contents(path, matlab=True)
        arrays = dict(_flattened(scipy.io.loadmat(path), ""))
    units = {
        name.removeprefix("units."): {"units": str(arrays.pop(name)[0])}
        for name in list(arrays)
        if name.startswith("units.") and arrays[name].dtype.kind == "U" and arrays[name].size
    }
    return bare.Contents(arrays, units)


def _flattened(variables: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if not isinstance(value, np.ndarray) or name.startswith("__"):
            continue
        if value.dtype.names and value.size == 1:
            members = {member: value[member].item() for member in value.dtype.names}
            yield from _flattened(members, f"{prefix}{name}.")
        elif value.dtype.kind == "O" and all(np.asarray(v).dtype.kind == "U" for v in value.flat):
            yield prefix + name, np.array(["".join(text) for text in value.flat], dtype=str)
        else:
            yield prefix + name, value


def write(fields: xr.Dataset, path: Path) -> None:
    """Write each field, samples first, with its coordinates, `dims` and a struct of `units`."""
    names, dims = on_one_grid(fields)
    arrays: dict[str, Any] = {"dims": ",".join(map(_identifier, dims))}
    units = {}
    for name, variable in fields.variables.items():
        if variable.ndim and set(variable.dims) <= set(dims):
            _check_size(str(name), variable.nbytes)
            values = (variable.transpose(*dims) if name in names else variable).to_numpy()
            arrays[str(name)] = values.astype(str) if holds_dates(variable) else values
            if variable.attrs.get("units"):
                units[_identifier(str(name))] = str(variable.attrs["units"])
    write_arrays(arrays | ({"units": units} if units else {}), path)


def write_arrays(arrays: Mapping[str, Any], path: Path) -> None:
    """Write arrays under names that MATLAB accepts; lists of text become cell arrays."""
    variables = {}
    for name, value in arrays.items():
        if isinstance(value, np.ndarray):
            _check_size(name, value.nbytes)
            value = value.astype(object) if value.dtype.kind == "U" and value.ndim else value
        variables[_identifier(name)] = value
    if len(variables) < len(arrays):
        raise FewsenseError(f"Two of {listed(arrays)} are one name to MATLAB. Rename one.")
    with replacing(path) as scratch:
        scipy.io.savemat(scratch, variables, oned_as="column", long_field_names=True)


def _check_size(name: str, size: int) -> None:
    if size >= _LARGEST_BYTES:
        raise FewsenseError(f"{name!r} is beyond the 2 GB of a MATLAB variable. Write NetCDF.")


def _identifier(name: str) -> str:
    return re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", name, flags=re.ASCII))[:63]
