"""Sensor readings from a logger's or a spreadsheet's table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fewsense.errors import FewsenseError, listed
from fewsense.files.atomic import PathLike
from fewsense.files.dates import read_labels, time_columns
from fewsense.files.headers import names_sample, split_unit, stated_unit
from fewsense.files.layout import plain
from fewsense.files.request import Request
from fewsense.files.sheets import Sheet, read_sheet
from fewsense.labels.units import is_temperature

_CHANNELS = "channels= (--channel COLUMN=SENSOR)"


def read_readings(
    path: PathLike,
    names: Sequence[str],
    *,
    channels: Mapping[str, str] | None = None,
    day_first: bool | None = None,
    calendar: str | None = None,
    time_column: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    missing: Iterable[float] = (),
) -> pd.DataFrame:
    """Return the columns `names` of a CSV or xlsx table, indexed by its times or sample labels.

    `channels` maps a column's header, or its start, to a name. `day_first` settles 01/02/2024,
    `decimal` settles 1,234, and `missing` lists numbers that mark a missing reading. With a
    `calendar`, dates are cftime's. `attrs["notes"]` says what was skipped or assumed, and
    `attrs["units"]` holds the units that headers give.
    """
    request = Request(
        day_first=day_first, calendar=calendar, decimal=decimal, sheet=sheet, missing=tuple(missing)
    )
    headers = _headers(names, channels or {})
    folded = {_fold(header) for header in headers.values()}

    def known(cells: list[str]) -> int:
        starts = sum(bool(_starting(cells, channel)) for channel in channels or ())
        return max(starts, len(folded & {_fold(cell) for cell in cells}))

    table = read_sheet(Path(path), request, known)
    columns = _columns(table, headers, set((channels or {}).values()))
    others = [column for column in range(len(table.header)) if column not in columns]
    index_columns = _index_columns(table, others, time_column)
    others = [column for column in others if column not in index_columns]
    if ignored := [table.header[column] for column in others if table.header[column]]:
        request.note(f"Ignored the columns {listed(ignored)}.")
    values = np.array([table.values(column) for column in columns]).T
    events = _event_rows(table, values, others)
    table = table.without(events, "events without readings")
    index = _index(table, index_columns)
    frame = pd.DataFrame(
        values[~events] if events.any() else values, index, list(names), copy=False
    )
    units = {n: _unit(table, c) for n, c in zip(names, columns, strict=True)}
    frame.attrs = {
        "notes": "\n".join(request.notes),
        "units": {n: u for n, u in units.items() if u},
    }
    return frame


def _unit(table: Sheet, column: int) -> str:
    """Return the header's unit, or a temperature scale below it; other words there may be names."""
    below = "".join(table.below_header[column : column + 1]).strip("()[] ")
    return stated_unit(table.header[column]) or (below if is_temperature(below) else "")


def _headers(names: Sequence[str], channels: Mapping[str, str]) -> dict[str, str]:
    """Return the header to look for under each name."""
    headers = {name: name for name in names}
    for channel, name in channels.items():
        if name not in headers:
            raise FewsenseError(
                f"{_CHANNELS} maps {channel!r} to {name!r}, which is no sensor. The sensors are "
                f"{listed(names, 20)}."
            )
        if list(channels.values()).count(name) > 1:
            raise FewsenseError(f"{_CHANNELS} maps several columns to {name!r}. Keep one.")
        headers[name] = channel
    return headers


def _fold(header: str) -> str:
    return split_unit(plain(" ".join(header.split())))[0].casefold()


def _starting(cells: list[str], start: str) -> list[int]:
    pattern = re.compile(re.escape(start) + r"(?!\w)", re.IGNORECASE)
    return [column for column, cell in enumerate(cells) if pattern.match(cell)]


def _columns(table: Sheet, headers: dict[str, str], mapped: set[str]) -> list[int]:
    exact: dict[str, list[int]] = {}
    folded: dict[str, list[int]] = {}
    for column, cell in enumerate(table.header):
        exact.setdefault(cell, []).append(column)
        folded.setdefault(_fold(cell), []).append(column)
    found = {
        name: exact.get(header)
        or folded.get(_fold(header))
        or (_starting(table.header, header) if name in mapped else [])
        for name, header in headers.items()
    }
    if absent := [headers[name] for name, columns in found.items() if not columns]:
        raise FewsenseError(
            f"{table.path} has no column for {listed(absent)}; its columns are "
            f"{listed(table.header, 30)}. Rename them or map them with {_CHANNELS}. A sensor "
            "that gave no readings needs an empty column."
        )
    owners: dict[int, str] = {}
    for name, columns in found.items():
        if len(columns) > 1:
            raise FewsenseError(
                f"{table.path} has several columns for {headers[name]!r}: "
                f"{listed(table.header[column] for column in columns)}. Rename all but one."
            )
        if (owner := owners.setdefault(columns[0], name)) != name:
            raise FewsenseError(
                f"The column {table.header[columns[0]]!r} of {table.path} would serve both "
                f"{owner!r} and {name!r}. Give each its own with {_CHANNELS}."
            )
    return list(owners)


def _index_columns(table: Sheet, others: list[int], named: str | None) -> list[int]:
    if named is not None:
        if not (found := [c for c in _starting(table.header, named) if c in others]):
            raise FewsenseError(
                f"{table.path} has no column {named!r}. Give time_column= (--time-column) one of "
                f"{listed(table.header[column] for column in others)}."
            )
        return [min(found, key=lambda column: len(table.header[column]))]
    if (
        columns := time_columns(table, others)
        or [c for c in others if names_sample(table.header[c])][:1]
    ):
        return columns
    if 0 not in others:
        return []
    first = table.body[0]
    if first.dtype.kind in "fiu":  # unlike one more measured quantity, a parameter only rises
        labels = others == [0] and first.is_monotonic_increasing
    else:
        labels = not table.is_numeric(0)
    return [0] if labels and first.is_unique and first.notna().all() else []


def _event_rows(table: Sheet, values: np.ndarray, others: list[int]) -> np.ndarray:
    """Find rows that hold no reading but a word, such as "Logged", in another column."""
    events = np.zeros(len(values), dtype=bool)
    unread = np.isnan(values).all(axis=1)
    for column in others if unread.any() else ():
        if not table.is_numeric(column):
            worded = (table.text(column) != "").to_numpy()
            if not worded[~unread].all():  # a status that every row has marks no event
                events |= unread & worded
    return events


def _index(table: Sheet, columns: list[int]) -> pd.Index:
    if not columns:
        if table.body.index[-1] - table.body.index[0] >= len(table.body):
            table.request.note("Rows without a time or any reading are not counted as samples.")
        return pd.RangeIndex(len(table.body))
    name = split_unit(table.header[columns[0]])[0]
    labels, timed = read_labels(table, columns)
    if not timed:
        return labels.rename(name or "sample")
    if not labels.is_unique:
        table.request.note(f"The time {labels[labels.duplicated()][0]} occurs more than once.")
    if not labels.is_monotonic_increasing:
        table.request.note("The times are not in rising order; the rows keep the file's.")
    return labels.rename(name if name.isidentifier() and len(columns) == 1 else "time")
