"""NetCDF files and Zarr stores, through xarray."""

import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from fewsense.errors import FewsenseError, listed, optional
from fewsense.files import cf
from fewsense.files.atomic import replacing, replacing_folder
from fewsense.files.request import Request, reading
from fewsense.files.series import read_each, sample_dim
from fewsense.progress import track

_SOURCE = "fewsense"
_STALE = ("bounds", "grid_mapping", "cell_measures", "ancillary_variables", "actual_range")
_DEGREES = {
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
}


def read(paths: list[Path], request: Request) -> xr.Dataset:
    """Open the files lazily. Joining several loads them, unless they are large and Dask is here."""
    datasets = {}
    for path in paths if len(paths) == 1 else track(paths, "Opening files", len(paths)):
        with reading(path, "Zarr" if path.is_dir() else "NetCDF"):
            datasets[path] = cf.decode(_open(path), request)
    large = sum(dataset.nbytes for dataset in datasets.values()) > cf.LARGE_BYTES
    held = dict.fromkeys(name for dataset in datasets.values() for name in dataset.data_vars)
    wanted = request.choose(held, paths[0]) if request.variables else []
    if without := [p for p in paths if wanted and not set(wanted) & set(datasets[p].data_vars)]:
        request.note(f"Skipped {listed(p.name for p in without)}, which hold no {listed(wanted)}.")

    def read_one(path: Path) -> xr.Dataset:
        dataset = datasets[path]
        own = replace(request, variables=tuple(name for name in wanted if name in dataset))
        chunked = len(paths) > 1 and large and find_spec("dask")
        return cf.as_fields(dataset.chunk() if chunked else dataset, path, own, len(paths) == 1)

    def close() -> None:
        for dataset in datasets.values():
            dataset.close()

    fields = read_each([path for path in paths if path not in without], request, read_one)
    fields = fields.drop_vars(wanted).assign({name: fields[name].variable for name in wanted})
    fields.set_close(close)
    return fields


def _open(path: Path) -> xr.Dataset:
    if path.is_dir():
        optional("zarr", "dask")
        store = xr.open_dataset(path, engine="zarr", decode_cf=False, consolidated=False)
        return store[sorted(map(str, store.variables))]  # a store lists them in chance order
    raw = xr.open_dataset(path, engine="netcdf4", decode_cf=False)
    with path.open("rb") as file:  # the classic format reads zeros beyond its end
        if file.read(3) == b"CDF" and path.stat().st_size < raw.nbytes:
            raise FewsenseError(f"{path} is cut short. Copy or download it again.")
    for variable in raw.data_vars.values():
        # What was never written holds the library's fill value, which xarray takes for data.
        if variable.dtype.kind == "f" and not {"_FillValue", "missing_value"} & set(variable.attrs):
            fill = netCDF4.default_fillvals[variable.dtype.str[1:]]
            variable.attrs["_FillValue"] = variable.dtype.type(fill)
    return raw


def write(fields: xr.Dataset, path: Path) -> None:
    """Write CF NetCDF; Dask arrays go chunk by chunk."""
    prepared = _conventional(fields)
    with replacing(path) as scratch:
        try:
            prepared.to_netcdf(scratch, engine="netcdf4")
        except RuntimeError as error:  # how the library reports a full disk or an illegal name
            raise OSError(str(error)) from error


def write_zarr(fields: xr.Dataset, path: Path) -> None:
    """Write a Zarr store; Dask arrays go chunk by chunk."""
    optional("zarr", "dask")
    prepared = _conventional(fields)
    for variable in prepared.variables.values():
        if variable.chunks:  # Zarr wants chunks of one size
            variable.data = variable.data.rechunk(tuple(map(max, variable.chunks)))
    with replacing_folder(path, _is_our_store) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*Zarr (V3|format 3) specification")
        prepared.to_zarr(scratch, mode="w", consolidated=False)


def _is_our_store(path: Path) -> bool:
    if not (path / "zarr.json").is_file():
        return False
    with reading(path, "Zarr"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the very files that are looked for here
        store = _open(path)
    members = {"zarr.json", *store.variables}
    return store.attrs.get("source") == _SOURCE and all(p.name in members for p in path.iterdir())


def _storable(attributes: dict[Any, Any]) -> dict[Any, Any]:
    """Drop what described the input only; write as text what the formats have no type for."""
    return {
        key: value if np.asarray(value).dtype.kind in "fiuSU" else str(value)
        for key, value in attributes.items()
        if key not in _STALE and not key.startswith("valid_") and value is not None
    }


def _conventional(fields: xr.Dataset) -> xr.Dataset:
    """Return a shallow copy with CF's attributes and without the input's packing."""
    sample = sample_dim(fields)
    fields = fields.drop_encoding()
    fields = fields.rename({n: str(n).replace("/", "_") for n in fields.variables if "/" in str(n)})
    fields.attrs = _storable(fields.attrs)
    fields.attrs |= {"Conventions": "CF-1.11", "source": _SOURCE}
    mappings = [name for name, c in fields.coords.items() if "grid_mapping_name" in c.attrs]
    for name, variable in fields.variables.items():
        variable.attrs = _storable(variable.attrs)
        if name in fields.dims:
            variable.encoding["_FillValue"] = None
        if name in _DEGREES:
            variable.attrs = _DEGREES[str(name)] | variable.attrs
        if f"{name}_std" in fields:
            variable.attrs["ancillary_variables"] = f"{name}_std"
        if len(mappings) == 1 and sample in variable.dims and variable.ndim > 1:
            variable.encoding["grid_mapping"] = mappings[0]
    return fields
