"""What is done to a piece of the snapshots, in this process or on a worker."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from fewsense.arrays import Array, Matrix
from fewsense.parallel import blocks

# Takes (samples, points) values of one component and that component's share of each per-point
# argument. Returns a term to add up over all blocks, and rows with a column for each point.
BlockFunction = Callable[..., tuple[Any, Matrix | None]]
# Takes a range of samples and their flat fields. Returns a term to add up, and a row for each.
BatchFunction = Callable[[slice, Matrix], tuple[Any, Matrix | None]]


def plain(values: Any) -> Array:
    """Return values as a NumPy array, with NaN for masked ones."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(floating(values), copy=False), np.nan)
    return np.asarray(values)


def flat(values: Array) -> Array:
    """Return (samples, points) values."""
    return values.reshape(len(values), prod(values.shape[1:]))


def floating(values: Any) -> np.dtype:
    """Return the smallest type that holds the values and NaN."""
    return np.result_type(values.dtype, np.float32)


def joined(parts: Sequence[Array]) -> Matrix:
    """Return the components' (samples, points) values as flat fields in float64."""
    if len(parts) == 1:
        return parts[0].astype(np.float64, copy=False)
    return flat(np.stack(parts, axis=-1, dtype=np.float64))


def separated(rows: Array, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Return (copies, samples, size) flat fields as (copies, components, samples, ...)."""
    copies, components, *others = shape
    return np.moveaxis(rows.reshape(copies, *others, components), -1, 1).astype(dtype, copy=False)


def apply(function: BlockFunction, values: Array, arguments: list[Array], output: Matrix) -> Any:
    """Run a block function over a slab: fill in `output`, and return the sum of the terms."""
    total: Any = 0.0
    for block in blocks(values.shape[1], len(values)):
        term, columns = function(values[:, block], *(each[..., block] for each in arguments))
        total += term
        if columns is not None:
            output[:, block] = columns
    return total
