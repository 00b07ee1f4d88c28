"""Sample times as plain numbers."""

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from fewsense.arrays import Vector, numbers
from fewsense.errors import FewsenseError

TIME_NAMES = {"time", "times", "t", "date", "datetime", "timestamp", "valid_time"}


def is_time(name: object, values: Any) -> bool:
    """Return whether a dimension with these labels counts time."""
    values = np.asarray(values)
    dated = values.dtype.kind == "O" and values.size and hasattr(values.flat[0], "year")
    return bool(str(name).lower() in TIME_NAMES or values.dtype.kind in "mM" or dated)


def calendar_of(values: Any) -> str | None:
    """Return the calendar of cftime dates."""
    values = np.asarray(values)
    return getattr(values.flat[0], "calendar", None) if values.size else None


def seconds(times: Any, count: int) -> Vector:
    """Return one number for each sample: dates and durations in seconds, numbers as they are."""
    values = np.atleast_1d(times)
    if values.shape != (count,):
        raise FewsenseError(
            f"times has shape {values.shape}. Give one for each of {count} samples."
        )
    if calendar_of(values):
        import cftime

        return np.asarray(cftime.date2num(values, "seconds since 1970-01-01"), dtype=np.float64)
    if count and isinstance(values[0], timedelta) and values.dtype.kind == "O":
        values = pd.to_timedelta(values).to_numpy()
    if values.dtype.kind in "OU":
        try:
            values = pd.to_datetime(values, utc=True, format="ISO8601").tz_localize(None).to_numpy()
        except (TypeError, ValueError) as error:
            raise FewsenseError(
                f"times must be numbers or dates, not text such as {values[0]!r}. Convert them."
            ) from error
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]") - np.datetime64(0, "us")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    return numbers(values, "times")
