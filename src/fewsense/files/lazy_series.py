"""A large series of NetCDF files as one array that stays on disk, without Dask."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fewsense.arrays import Array, Indices
from fewsense.errors import FewsenseError
from fewsense.files.request import Request
from fewsense.files.series import read_each
from fewsense.labels.lazy import lazy_variable
from fewsense.snapshots import SLAB_VALUES
from fewsense.snapshots.tiling import stored_chunks, widest

# Returns the fields of one file, without some of its variables.
ReadOne = Callable[[Path, Iterable[str]], xr.Dataset]


@dataclass(frozen=True)
class _Form:
    """What the first file says about one field."""

    path: Path
    dims: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    stations: Array | None


def joined_lazily(paths: list[Path], request: Request, read_one: ReadOne) -> xr.Dataset:
    """Return what `read_each` would, with fields that are read when they are used.

    Each field is joined and sorted as a stand-in that holds the file and row of each sample.
    """
    forms: dict[Any, _Form] = {}
    held: dict[Path, set[str]] = {}
    positions = {path: position for position, path in enumerate(paths)}

    def stand_ins(path: Path) -> xr.Dataset:
        with read_one(path, ()) as fields:
            held[path], places = set(map(str, fields.data_vars)), {}
            for name, field in fields.data_vars.items():
                forms[name] = _agreed(forms.get(name), _form(path, field), name)
                numbers = positions[path] + len(paths) * np.arange(len(field))
                places[name] = xr.Variable(field.dims[0], numbers, field.attrs)
            return fields.drop_vars(list(places)).assign(places).compute()

    def read(name: str, numbers: Indices, box: tuple[slice, ...]) -> Array:
        rows, files = np.divmod(numbers[box[0]], len(paths))
        pieces = [np.empty(forms[name].shape, forms[name].dtype)[None][(slice(0), *box[1:])]]
        for file, run in groupby(zip(files, rows, strict=True), lambda place: place[0]):
            # Closing the file also frees the NetCDF library's cache of its chunks.
            with read_one(paths[file], held[paths[file]] - {name}) as fields:
                pieces.append(fields[name].variable[([row for _, row in run], *box[1:])].values)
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
