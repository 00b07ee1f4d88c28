"""NetCDF files and Zarr stores, through xarray."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from fewsense.errors import FewsenseError, listed, optional
from fewsense.files import cf
from fewsense.files.atomic import replacing, replacing_folder
from fewsense.files.lazy_series import joined_lazily, open_for_each_read
from fewsense.files.request import Request, reading
from fewsense.files.series import read_each, sample_dim
from fewsense.files.valid_range import apply_valid_ranges
from fewsense.progress import track
from fewsense.snapshots import SLAB_VALUES, active_client

# Ranges of samples, each with its fields.
Batches = Iterable[tuple[slice, xr.Dataset]]

_SOURCE = "fewsense"
_STALE = ("bounds", "grid_mapping", "cell_measures", "ancillary_variables", "actual_range")
_DEGREES = {
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
}


def read(paths: list[Path], request: Request) -> xr.Dataset:
    """Open the files lazily. Joining several loads them, unless they are large or for a cluster."""
    datasets, large = _decoded(paths, request)
    held = dict.fromkeys(name for dataset in datasets.values() for name in dataset.data_vars)
    wanted = request.choose(held, paths[0]) if request.variables else []
    if without := [p for p in paths if wanted and not set(wanted) & set(datasets[p].data_vars)]:
        request.note(f"Skipped {listed(p.name for p in without)}, which hold no {listed(wanted)}.")
    apply_valid_ranges(datasets.values(), wanted or list(map(str, held)), request)

    chunked = active_client() or (large and find_spec("dask"))

    def read_one(path: Path, unneeded: Iterable[str] = ()) -> xr.Dataset:
        dataset = datasets[path].drop_vars(unneeded)
        own = replace(request, variables=tuple(name for name in wanted if name in dataset))
        dataset = _in_chunks(dataset) if chunked else dataset
        return cf.as_fields(dataset, path, own, len(paths) == 1)

    def close() -> None:
        for dataset in datasets.values():
            dataset.close()

    join = joined_lazily if large and not chunked else read_each
    fields = join([path for path in paths if path not in without], request, read_one)
    fields = fields.drop_vars(wanted).assign({name: fields[name].variable for name in wanted})
    fields.set_close(close)
    return fields


def _decoded(paths: list[Path], request: Request) -> tuple[dict[Path, xr.Dataset], bool]:
    """Return each file's contents, and whether they make a large series."""
    datasets = {}
    for path in paths if len(paths) == 1 else track(paths, "Opening files", len(paths)):
        with reading(path, "Zarr" if path.is_dir() else "NetCDF"):
            datasets[path] = _open(path)
    large = len(paths) > 1 and sum(raw.nbytes for raw in datasets.values()) > cf.LARGE_BYTES
    for path, raw in datasets.items():
        with reading(path, "Zarr" if path.is_dir() else "NetCDF"):
            if large and path.is_file():
                open_for_each_read(raw, path)
            datasets[path] = cf.decode(raw, request)
    return datasets, large


def _in_chunks(dataset: xr.Dataset) -> xr.Dataset:
    """Return the fields as Dask arrays whose chunks are whole chunks of the file."""
    normalize, chunked = optional("dask.array.core", "dask").normalize_chunks, dataset.copy()
    for name, variable in dataset.data_vars.items():
        if variable.dtype.kind in "fiu" and variable.ndim and variable.size:
            stored = variable.encoding.get("preferred_chunks", {})
            previous = tuple(stored.get(dim, size) for dim, size in variable.sizes.items())
            # An unchunked file is cut across its points only, which spares every pass a shuffle.
            asked = (
                "auto" if stored or variable.ndim == 1 else (-1, *["auto"] * (variable.ndim - 1))
            )
            chunks = normalize(
                asked, variable.shape, 4 * SLAB_VALUES, variable.dtype, previous if stored else None
            )
            sizes = {
                dim: own if not stored else max(max(own) // least, 1) * least
                for dim, own, least in zip(variable.dims, chunks, previous, strict=True)
            }
            chunked[name] = variable.variable.chunk(sizes)
    return chunked


def _open(path: Path) -> xr.Dataset:
    if path.is_dir():
        optional("zarr", "dask")
        store = xr.open_dataset(
            path, engine="zarr", decode_cf=False, consolidated=False, cache=False
        )
        return store[sorted(map(str, store.variables))]  # a store lists them in chance order
    raw = xr.open_dataset(path, engine="netcdf4", decode_cf=False, cache=False)
    with path.open("rb") as file:  # the classic format reads zeros beyond its end
        if file.read(3) == b"CDF" and path.stat().st_size < raw.nbytes:
            raise FewsenseError(f"{path} is cut short. Copy or download it again.")
    if not raw.data_vars:
        _refuse_groups(path)
    for variable in raw.data_vars.values():
        # What was never written holds the library's fill value, which xarray takes for data.
        if variable.dtype.kind == "f" and not {"_FillValue", "missing_value"} & set(variable.attrs):
            fill = netCDF4.default_fillvals[variable.dtype.str[1:]]
            variable.attrs["_FillValue"] = variable.dtype.type(fill)
    return raw


def _refuse_groups(path: Path) -> None:
    with netCDF4.Dataset(path) as file:
        groups = list(file.groups)
    if groups:
        raise FewsenseError(
            f"{path} keeps its variables in groups ({listed(groups)}), which are not read. Open "
            "one with xarray.open_dataset(path, group=...), and fit that or save it to a new file."
        )


def write(fields: xr.Dataset, path: Path, batches: Batches | None = None) -> None:
    """Write CF NetCDF. Dask arrays go chunk by chunk; `batches` take the place of the fields."""
    prepared = _conventional(fields)
    names = [] if batches is None else _field_names(prepared)
    with replacing(path) as scratch:
        try:
            prepared.drop_vars(names).to_netcdf(scratch, engine="netcdf4")
            if batches is not None:
                with netCDF4.Dataset(scratch, "a") as file:
                    _fill(_declared(file, prepared[names]), batches)
        except RuntimeError as error:  # how the library reports a full disk or an illegal name
            raise OSError(str(error)) from error


def write_zarr(fields: xr.Dataset, path: Path, batches: Batches | None = None) -> None:
    """Write a Zarr store. Dask arrays go chunk by chunk; `batches` take the place of the fields."""
    zarr, prepared = optional("zarr", "dask"), _conventional(fields)
    if batches is not None:
        batches = iter(batches)
        first = list(islice(batches, 1))
        length, batches = first[0][0].stop if first else 1, chain(first, batches)
        for name in _field_names(prepared):  # a batch fills whole chunks
            variable = prepared.variables[name]
            chunks = (length, *["auto"] * (variable.ndim - 1))
            variable.data = optional("dask.array", "dask").empty(variable.shape, chunks=chunks)
    for variable in prepared.variables.values():
        if variable.chunks:  # Zarr wants chunks of one size
            variable.data = variable.data.rechunk(tuple(map(max, variable.chunks)))
    with replacing_folder(path, _is_our_store) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*Zarr (V3|format 3) specification")
        prepared.to_zarr(scratch, mode="w", consolidated=False, compute=batches is None)  # type: ignore[call-overload]
        if batches is not None:
            _fill(zarr.open_group(scratch, mode="r+"), batches)


def _field_names(fields: xr.Dataset) -> list[str]:
    return [str(name) for name, variable in fields.data_vars.items() if variable.ndim > 1]


def _declared(file: netCDF4.Dataset, fields: xr.Dataset) -> Mapping[str, Any]:
    """Add the fields to a file that has their coordinates, without values yet."""
    file.set_fill_off()  # or every value would be written twice
    unclaimed = getattr(file, "coordinates", "").split()
    for name, field in fields.data_vars.items():
        for dim in set(field.dims) - set(file.dimensions):
            file.createDimension(str(dim), field.sizes[dim])
        variable = file.createVariable(
            str(name), "f8", tuple(map(str, field.dims)), fill_value=np.nan
        )
        mapping = field.encoding.get("grid_mapping")
        labels = [
            str(c) for c in field.coords if c not in (*field.dims, mapping) and " " not in str(c)
        ]
        links = {"coordinates": " ".join(labels), "grid_mapping": mapping}
        variable.setncatts(field.attrs | {key: value for key, value in links.items() if value})
        unclaimed = [other for other in unclaimed if other not in (*labels, mapping)]
    file.setncattr("coordinates", " ".join(unclaimed))
    if not unclaimed:
        file.delncattr("coordinates")
    return file.variables


def _fill(targets: Mapping[str, Any], batches: Batches) -> None:
    for samples, fields in batches:
        for name, field in fields.data_vars.items():
            targets[_legal(name)][samples] = field.values


def _legal(name: object) -> str:
    return str(name).replace("/", "_")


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
    fields = fields.rename({n: _legal(n) for n in fields.variables if "/" in str(n)})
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
