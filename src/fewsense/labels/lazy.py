"""Stored arrays that are only read once their values are needed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from fewsense.arrays import Array
from fewsense.snapshots.blocks import floating, plain
from fewsense.snapshots.scheduler import is_dask
from fewsense.snapshots.tiling import stored_chunks, widest

# Takes a slice with a positive step for each axis.
Reader = Callable[[tuple[slice, ...]], Array]


def lazy_variable(
    dims: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype, read: Reader, chunks: Any
) -> xr.Variable:
    """Return a variable that can be sliced without reading. `chunks` are best read whole."""
    encoding = {} if chunks is None else {"preferred_chunks": dict(zip(dims, chunks, strict=True))}
    data = indexing.LazilyIndexedArray(_Stored(shape, dtype, read))
    return xr.Variable(dims, data, encoding=encoding)


def deferred(values: Any) -> Any:
    """Return a Zarr, HDF5 or NetCDF array, which reads when sliced, as one that does not."""
    if isinstance(values, np.ndarray | np.generic | xr.Variable) or is_dask(values):
        return values
    if values.dtype.kind not in "fiu" or not all(values.shape):
        return np.asarray(values)
    chunks = stored_chunks(values)
    return lazy_variable(
        [f"axis{axis}" for axis in range(values.ndim)],
        values.shape,
        # A masked entry becomes NaN. Floats keep their type, which tells what is only rounding.
        values.dtype if values.dtype.kind == "f" else floating(values),
        lambda box: plain(values[box]),
        chunks and [widest(ranges) for ranges in chunks],
    )


class _Stored(BackendArray):
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, read: Reader) -> None:
        self.shape, self.dtype, self.read = shape, dtype, read

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._outer)

    def _outer(self, key: tuple[Any, ...]) -> Array:
        """Read the bounds of the key, but chosen samples one at a time: they may be far apart."""
        if np.ndim(key[0]):
            return np.stack([self._outer((int(sample), *key[1:])) for sample in key[0]])
        box = [
            k if isinstance(k, slice) else slice(int(np.min(k)), int(np.max(k)) + 1) for k in key
        ]
        values = self.read(tuple(box))
        for axis in reversed(range(len(key))):
            if not isinstance(key[axis], slice):
                values = values.take(key[axis] - box[axis].start, axis)
        return np.asarray(values, self.dtype)
