"""HDF5, lazily, through h5py."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fewsense.errors import optional
from fewsense.files import bare
from fewsense.files.request import Request, reading

_ATTRIBUTES = ("units", "long_name", "_FillValue", "missing_value", "scale_factor", "add_offset")


@dataclass(frozen=True)
class _Stored:
    """A dataset that opens its file for each read, so none stays locked."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    reversed: bool

    def __getitem__(self, key: Any) -> np.ndarray:
        flipped = key[::-1] if self.reversed and isinstance(key, tuple) else key
        with reading(self.path, "HDF5"), optional("h5py", "hdf5").File(self.path) as file:
            block = np.asarray(file[self.name][flipped])
        return block.T if self.reversed else block


def read(paths: list[Path], request: Request) -> xr.Dataset:
    """Read the files: as NetCDF where they name their dimensions, otherwise as bare arrays."""
    h5py = optional("h5py", "hdf5")
    with reading(paths[0], "HDF5"), h5py.File(paths[0]) as file:
        labelled = any("DIMENSION_LIST" in item.attrs for item in file.values() if item is not None)
    if labelled:
        from fewsense.files import netcdf

        return netcdf.read(paths, request)
    return bare.read(paths, request, contents)


def contents(path: Path, matlab: bool = False) -> bare.Contents:
    """List the datasets of all groups. MATLAB stores axes in reverse, and text as numbers."""
    h5py = optional("h5py", "hdf5")
    arrays: dict[str, Any] = {}
    attributes = {}

    def add(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or item.shape is None:
            return
        kind = _plain(item.attrs.get("MATLAB_class", ""))
        numeric = kind in ("double", "single") or "int" in kind
        if matlab and (name.startswith("#") or not numeric or "MATLAB_empty" in item.attrs):
            return
        key = name.replace("/", ".") if matlab else name
        if h5py.check_string_dtype(item.dtype):
            arrays[key] = np.asarray(item.asstr()[...], dtype=str)
            return
        shape = item.shape[::-1] if matlab else item.shape
        arrays[key] = _Stored(path.resolve(), name, shape, item.dtype, matlab)
        attributes[key] = {a: _plain(item.attrs[a]) for a in _ATTRIBUTES if a in item.attrs}

    with reading(path, "HDF5"), h5py.File(path) as file:
        file.visititems(add)
    return bare.Contents(arrays, attributes)


def _plain(value: Any) -> Any:
    value = np.ravel(value)[0] if np.size(value) == 1 else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value
