"""Names for the array types, and the checks that turn users' input into them."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewsense.errors import FewsenseError

Array = NDArray[Any]
Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)


def numbers(values: Any, name: str) -> Array:
    """Return real numbers as float64, with masked entries as NaN."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"their type is {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise FewsenseError(f"{name} must be an array of real numbers: {error}.") from error


def non_negative(values: Any, name: str) -> Array:
    """Return finite numbers that are zero or more."""
    array = numbers(values, name)
    good = np.isfinite(array) & (array >= 0)
    if not good.all():
        raise FewsenseError(f"{name} must be finite and not negative, but got {array[~good][0]}.")
    return array


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """Return a count of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise FewsenseError(
            f"{name} must be a whole number of at least {least}, but got {value!r}."
        )
    return int(value)
