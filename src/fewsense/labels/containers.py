"""The containers that users hold their data in."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fewsense.errors import FewsenseError, listed
from fewsense.labels.lazy import deferred
from fewsense.labels.matching import storage


def bare(values: Any) -> Any:
    if isinstance(values, xr.Dataset):
        raise FewsenseError("This model was fitted on a bare array. Give it an array too.")
    if isinstance(values, xr.DataArray):
        return storage(values)
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.to_numpy()
    if isinstance(values, str) or hasattr(values, "__fspath__"):
        raise FewsenseError(f"{values} is a path. Open it first, with fs.open_fields.")
    try:
        return deferred(values) if hasattr(values, "dtype") else np.asarray(values)
    except ValueError as error:
        raise FewsenseError(
            "The snapshots differ in shape. Put them on the same points."
        ) from error


def fields_of(dataset: xr.Dataset) -> list[xr.DataArray]:
    bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
    arrays = [array for name, array in dataset.items() if array.ndim > 1 and name not in bounds]
    if not arrays:
        raise FewsenseError(
            "The dataset has no variable with both a sample and a spatial dimension. One snapshot "
            "is not enough: join at least two along a first dimension."
        )
    _, *spatial = max(arrays, key=lambda array: array.ndim).dims
    # A land mask or a depth has no samples.
    return [array for array in arrays if not set(array.dims) <= set(spatial)]


def frame_array(frame: pd.DataFrame | pd.Series, dim: str) -> xr.DataArray:
    if isinstance(frame, pd.Series):
        return xr.DataArray(frame.to_numpy(dtype=float), [(dim, frame.index)])
    text = [
        name for name, dtype in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)
    ]
    if text:
        raise FewsenseError(
            f"Columns {listed(text)} are not numbers. Drop them or make them the index."
        )
    single = (frame.dtypes == np.float32).all()
    values = frame.to_numpy() if single else frame.to_numpy(dtype=np.float64, na_value=np.nan)
    return xr.DataArray(values, [(frame.index.name or "sample", frame.index), (dim, frame.columns)])
