"""Fields, sites and matrices out, in the format that the suffix names."""

import json
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from fewsense.errors import FewsenseError, listed, unknown
from fewsense.files.atomic import PathLike, replacing
from fewsense.files.headers import position
from fewsense.files.tables import write_table

if TYPE_CHECKING:
    from fewsense.labels.batched import Batched

_TABLES = (".csv", ".tsv", ".xlsx")
# The module and its function, imported only when the format is asked for.
_FIELD_WRITERS = {
    **dict.fromkeys((".nc", ".nc4", ".cdf"), ("netcdf", "write")),
    ".zarr": ("netcdf", "write_zarr"),
    **dict.fromkeys((".pvd", ".vtu", ".vtk"), ("vtk_output", "write")),
    ".mat": ("matlab", "write"),
    **dict.fromkeys(_TABLES, ("field_tables", "write")),
}


def field_suffix(path: Path) -> str:
    """Return the path's suffix, or refuse one that names no format for fields."""
    suffix = path.suffix.lower()
    if suffix not in _FIELD_WRITERS:
        raise unknown("suffix for fields:", suffix, _FIELD_WRITERS)
    return suffix


def write_fields(dataset: "xr.Dataset | Batched", path: PathLike) -> None:
    """Write fields as NetCDF, Zarr, a VTK series (.pvd), MATLAB or a long table.

    The result of `reconstruct` or `fill` goes to NetCDF or Zarr a batch at a time.
    """
    target = Path(path)
    module, function = _FIELD_WRITERS[field_suffix(target)]
    write = getattr(import_module(f"fewsense.files.{module}"), function)
    if isinstance(dataset, xr.Dataset):
        write(dataset, target)
    elif module == "netcdf":
        write(dataset.outline(), target, dataset.batches())
    else:
        write(dataset.to_dataset(), target)


def write_sites(
    frame: pd.DataFrame, path: PathLike, *, globe: Sequence[str] = (), dims: Sequence[str] = ()
) -> None:
    """Write one row a site as a table, GeoJSON or VTK points.

    `globe` names the columns of longitude and latitude, where their own names do not tell.
    `dims` are the field's dimensions, so that VTK points lie on the grid that `write_fields` makes.
    """
    target = Path(path)
    suffix = target.suffix.lower()
    if suffix in _TABLES:
        write_table(frame, target, index=False)
    elif suffix in (".geojson", ".json"):
        _write_geojson(frame, target, globe)
    elif suffix in (".vtp", ".vtu", ".vtk"):
        import_module("fewsense.files.vtk_output").write_sites(frame, target, dims)
    else:
        raise unknown("suffix for sites:", suffix, [*_TABLES, ".geojson", ".vtp", ".vtu", ".vtk"])


def _write_geojson(frame: pd.DataFrame, path: Path, globe: Sequence[str]) -> None:
    columns = {position(name): name for name in frame.columns}
    columns |= dict(zip(("lon", "lat"), globe, strict=False))
    if "lon" not in columns or "lat" not in columns:
        raise FewsenseError(
            f"GeoJSON needs columns lon and lat, and the sites have {listed(frame.columns)}. "
            "Write them as CSV or VTK."
        )
    places = frame[[columns["lon"], columns["lat"]]].to_numpy(dtype=float, copy=True)
    places[:, 0] -= 360 * np.round(places[:, 0] / 360)  # GeoJSON's longitudes end at ±180
    rows = json.loads(frame.to_json(orient="records", double_precision=15, date_format="iso"))
    features = [
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": place}, "properties": row}
        for place, row in zip(places.tolist(), rows, strict=True)
    ]
    with replacing(path) as scratch:
        scratch.write_text(
            json.dumps({"type": "FeatureCollection", "features": features}, indent=1)
        )


def write_matrices(arrays: Mapping[str, np.ndarray], path: PathLike) -> None:
    """Write named arrays as .npz, .mat, .json (nested lists, null for NaN) or a C header (.h)."""
    target = Path(path)
    suffix = target.suffix.lower()
    if suffix not in (".npz", ".mat", ".json", ".h"):
        raise unknown("suffix for matrices:", suffix, [".npz", ".mat", ".json", ".h"])
    plain = {name: np.asarray(array) for name, array in arrays.items()}
    plain = {name: a.astype(str) if a.dtype.kind == "O" else a for name, a in plain.items()}
    if suffix == ".mat":
        import_module("fewsense.files.matlab").write_arrays(plain, target)
        return
    with replacing(target) as scratch, scratch.open("wb") as file:
        if suffix == ".npz":
            np.savez(file, **plain)  # type: ignore[arg-type]
        elif suffix == ".json":
            file.write(json.dumps({name: _lists(array) for name, array in plain.items()}).encode())
        else:
            file.write(import_module("fewsense.files.c_header").header(plain).encode())


def _lists(array: np.ndarray) -> object:
    if array.dtype.kind != "f":
        return array.tolist()
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()
