"""Regions, and values over the points, from files."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fewsense.errors import FewsenseError, listed, unknown
from fewsense.placement.polygons import Polygon
from fewsense.placement.regions import PointMask, Region

_ARRAYS = (".nc", ".nc4", ".cdf", ".npy")
_GEOJSON = (".geojson", ".json")


def read_region(path: Path, variable: str | None = None) -> Region:
    """Return the polygons of a GeoJSON file, or the mask of zeros and ones in an array file."""
    if path.suffix.lower() in _ARRAYS:
        return PointMask(read_array(path, variable))
    if path.suffix.lower() not in _GEOJSON:
        raise unknown("suffix for a region:", path.suffix, [*_GEOJSON, *_ARRAYS])
    try:
        return Polygon(json.loads(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise FewsenseError(f"{path} cannot be read as GeoJSON polygons: {error}") from error


def read_array(path: Path, variable: str | None = None) -> Any:
    """Return the array of a .npy file, or one variable of a NetCDF file."""
    if path.suffix.lower() not in _ARRAYS:
        raise unknown("suffix for values over the points:", path.suffix, _ARRAYS)
    try:
        if path.suffix.lower() == ".npy":
            return np.load(path, allow_pickle=False)
        with xr.open_dataset(
            path, engine="netcdf4", decode_coords="all", decode_times=False
        ) as dataset:
            names = [str(name) for name, array in dataset.items() if array.ndim]
            if variable in names or (variable is None and len(names) == 1):
                return dataset[variable or names[0]].load()
    except (ValueError, EOFError) as error:
        raise FewsenseError(f"{path} cannot be read: {error}. Write it again.") from error
    raise FewsenseError(f"{path} holds {listed(names)}. Name one of them, as in {path}:NAME.")
