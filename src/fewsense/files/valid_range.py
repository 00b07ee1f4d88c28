"""CF's valid_range, valid_min and valid_max, which xarray does not apply."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import xarray as xr

from fewsense.arrays import Array
from fewsense.files.headers import position
from fewsense.files.request import Request
from fewsense.labels.lazy import lazy_variable
from fewsense.snapshots.blocks import floating

_ATTRIBUTES = {"valid_range", "valid_min", "valid_max"}
_PROBED_VALUES = 100_000
_MOST_MARKERS = 10


def apply_valid_ranges(datasets: Iterable[xr.Dataset], names: list[str], request: Request) -> None:
    """Make values outside a decoded field's range gaps, once they are read.

    The first file that states a field's range decides whether the series' ranges are believed.
    """
    believed: dict[str, bool] = {}
    for dataset in datasets:
        for name in names:
            if name not in dataset or position(name) or not _has_range(dataset.variables[name]):
                continue
            variable = dataset.variables[name]
            low, high, slack = _limits(variable)
            limits = (low - slack, high + slack)
            if name not in believed:
                believed[name] = not _is_stale(variable, *limits)
                request.note(
                    f"Values of {name!r} outside its valid range, {low:g} to {high:g}, are gaps."
                    if believed[name]
                    else f"Ignored the valid range of {name!r}, {low:g} to {high:g}: most values "
                    "lie outside it."
                )
            if believed[name]:
                dataset[name] = _masked(variable, *limits)


def _has_range(variable: xr.Variable) -> bool:
    stated = [np.asarray(variable.attrs[key]) for key in _ATTRIBUTES & set(variable.attrs)]
    if not stated or not all(ends.dtype.kind in "fiu" and ends.size for ends in stated):
        return False
    numeric = variable.dtype.kind in "fiu" and "flag_meanings" not in variable.attrs
    return numeric and variable.ndim > 0 and variable.size > 0


def _limits(variable: xr.Variable) -> tuple[float, float, float]:
    """Return the range in the field's units, and how far packing can round a value past it."""
    attributes, encoding = variable.attrs, variable.encoding
    both = np.ravel(attributes.get("valid_range", [-np.inf, np.inf]))
    ends = [attributes.get("valid_min", both[0]), attributes.get("valid_max", both[-1])]
    stated = np.array([np.ravel(end)[0] for end in ends], dtype=float)
    scale, offset = float(encoding.get("scale_factor", 1)), float(encoding.get("add_offset", 0))
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    if stored.kind == "f":
        low, high = np.sort(stated * scale + offset).tolist()
        return low, high, 0.0

    # CF wants the range packed like the values, but many archives give it unpacked, as floats.
    floats = all(
        np.asarray(attributes[key]).dtype.kind == "f" for key in _ATTRIBUTES & set(attributes)
    )
    if str(encoding.get("_Unsigned")).lower() == "true":
        stored = np.dtype(f"u{stored.itemsize}")
        if not floats:
            stated[stated < 0] += 2.0 ** (8 * stored.itemsize)
    least, most = np.sort(np.array([np.iinfo(stored).min, np.iinfo(stored).max]) * scale + offset)
    unpacked = floats and stated.min() <= most and stated.max() >= least
    low, high = np.sort(stated if unpacked else stated * scale + offset).tolist()
    return low, high, abs(scale) / 2


def _is_stale(variable: xr.Variable, low: float, high: float) -> bool:
    """Say whether the range outlived a change of units: what it shuts out is no few markers."""
    count = max(1, _PROBED_VALUES * len(variable) // variable.size)
    distinct = np.unique(variable[:count].values)
    outside = np.count_nonzero((distinct < low) | (distinct > high))
    return bool(outside > max(_MOST_MARKERS, np.isfinite(distinct).sum() / 2))


def _masked(variable: xr.Variable, low: float, high: float) -> xr.Variable:
    read = partial(_read_within, variable, low, high)
    masked = lazy_variable(variable.dims, variable.shape, floating(variable), read, None)
    masked.attrs = {key: value for key, value in variable.attrs.items() if key not in _ATTRIBUTES}
    masked.encoding = variable.encoding
    return masked


def _read_within(variable: xr.Variable, low: float, high: float, box: tuple[slice, ...]) -> Array:
    values = variable[box].values
    return np.where((values < low) | (values > high), np.nan, values)
