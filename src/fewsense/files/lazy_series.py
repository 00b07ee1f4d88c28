"""A large series of NetCDF files as one array that stays on disk."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import xarray as xr

from fewsense.arrays import Array, Indices
from fewsense.errors import FewsenseError
from fewsense.files.request import Request, reading
from fewsense.files.series import read_each
from fewsense.labels.lazy import lazy_variable
from fewsense.snapshots import SLAB_VALUES
from fewsense.snapshots.tiling import stored_chunks, widest

# Returns the fields of one file, without some of its variables.
ReadOne = Callable[[Path, Iterable[str]], xr.Dataset]
# The NetCDF library is not safe in threads, and xarray guards only its reads.
_OPEN = Lock()


@dataclass(frozen=True)
class _Form:
    """What the first file says about one field."""

    path: Path
    dims: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    stations: Array | None


def open_for_each_read(raw: xr.Dataset, path: Path) -> None:
    """Make a file's fields hold it open only while they are read.

    The NetCDF library caches chunks in every open file, which adds up to gigabytes in a series.
    """
    for name, field in list(raw.data_vars.items()):
        if field.ndim and field.dtype.kind in "fiu":
            read = partial(_read_and_close, path.absolute(), str(name))
            lazy = lazy_variable(field.dims, field.shape, field.dtype, read, None)
            lazy.attrs, lazy.encoding = field.attrs, field.encoding
            raw[name] = lazy
        else:
            field.variable.load()
    raw.close()


def _read_and_close(path: Path, name: str, box: tuple[slice, ...]) -> Array:
    with (
        _OPEN,
        reading(path, "NetCDF"),
        xr.open_dataset(path, engine="netcdf4", decode_cf=False) as raw,
    ):
        return raw.variables[name][box].values


def joined_lazily(paths: list[Path], request: Request, read_one: ReadOne) -> xr.Dataset:
    """Return what `read_each` would, with fields that are read when used, without Dask.

    Each field is joined and sorted as a stand-in that holds the file and row of each sample.
    """
    forms: dict[Any, _Form] = {}
    held: dict[Path, set[str]] = {}
    positions = {path: position for position, path in enumerate(paths)}

    def stand_ins(path: Path) -> xr.Dataset:
        fields, places = read_one(path, ()), {}
        held[path] = set(map(str, fields.data_vars))
        for name, field in fields.data_vars.items():
            forms[name] = _agreed(forms.get(name), _form(path, field), name)
            numbers = positions[path] + len(paths) * np.arange(len(field))
            places[name] = xr.Variable(field.dims[0], numbers, field.attrs)
        return fields.drop_vars(list(places)).assign(places)

    def read(name: str, numbers: Indices, box: tuple[slice, ...]) -> Array:
        rows, files = np.divmod(numbers[box[0]], len(paths))
        pieces = [np.empty(forms[name].shape, forms[name].dtype)[None][(slice(0), *box[1:])]]
        for file, run in groupby(zip(files, rows, strict=True), lambda place: place[0]):
            field = read_one(paths[file], held[paths[file]] - {name}).variables[name]
            taken = [row for _, row in run]
            piece = field[(slice(min(taken), max(taken) + 1), *box[1:])].values
            pieces.append(piece[np.subtract(taken, min(taken))])
        return np.concatenate(pieces)

    joined = read_each(paths, request, stand_ins)
    for name, stand_in in list(joined.data_vars.items()):
        form, reader = forms[name], partial(read, str(name), stand_in.values)
        shape = (len(stand_in), *form.shape)
        joined[name] = lazy_variable(form.dims, shape, form.dtype, reader, form.chunks)
        joined[name].attrs = stand_in.attrs
    return joined


def _form(path: Path, field: xr.DataArray) -> _Form:
    stored = stored_chunks(field.variable)
    chunks = (1, *field.shape[1:])  # so that no pass opens every file for each of its slabs
    if stored is not None and widest(stored[0]) * field[0].size > 4 * SLAB_VALUES:
        chunks = tuple(map(widest, stored))
    elif stored is not None:
        chunks = (widest(stored[0]), *field.shape[1:])
    stations = field["station"].values if "station" in field.coords else None
    return _Form(path, field.dims, field.shape[1:], field.dtype, chunks, stations)


def _agreed(first: _Form | None, other: _Form, name: object) -> _Form:
    if first is None:
        return other
    if (first.dims, first.shape) != (other.dims, other.shape):
        raise FewsenseError(
            f"{other.path} and {first.path} differ in the shape of {name!r}. All files must hold "
            "the same quantities on the same points; convert them or narrow the pattern."
        )
    if not np.array_equal(first.stations, other.stations):  # type: ignore[arg-type]
        raise FewsenseError(
            f"{other.path} and {first.path} differ in their stations or in their order. To match "
            "the stations of so large a series by name, install fewsense's 'dask' extra."
        )
    return replace(first, dtype=np.result_type(first.dtype, other.dtype))
