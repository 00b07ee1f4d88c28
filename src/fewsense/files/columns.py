"""What each column of a table of fields is: a position, a label, a flag or a value."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewsense.errors import FewsenseError, listed
from fewsense.files.dates import read_times, time_columns
from fewsense.files.headers import names_sample, position, split_unit
from fewsense.files.points import Columns, Snapshot, field_name
from fewsense.files.request import SAMPLE_DIM
from fewsense.files.sheets import Sheet

_STATION = re.compile(r"(?i)(station|stn|site|sensor|probe|location)([ _]?(id|name|code))?|name")
_PROFILE = re.compile(r"(?i)depth|height|level|elevation|altitude")
_POINT = re.compile(r"(?i)id|point|(point|node|cell)[ _]?(id|number)")
_COUNTER = re.compile(
    r"(?i)#|no\.?|nr\.?|record|index|vtk(Original|Ghost).*|structured coord.*|(time ?)?step|"
)
_DEGREES = {"degrees_east": "lon", "degrees_north": "lat"}


@dataclass(frozen=True)
class Roles:
    """Columns by their number. `sample` is one column, or a date's and a clock's, or none."""

    positions: dict[str, int]
    sample: list[int]
    station: int | None
    point: int | None
    others: list[int]


def roles(sheet: Sheet) -> Roles:
    """Sort the columns by what their headers say."""
    names = [split_unit(header)[0] for header in sheet.header]
    positions: dict[str, int] = {}
    # Next to Points:0, a column x is a field.
    for column in sorted(range(len(names)), key=lambda column: -len(names[column])):
        if axis := position(names[column]) or _DEGREES.get(split_unit(sheet.header[column])[1]):
            positions.setdefault(axis, column)
    rest = [column for column in range(len(names)) if column not in positions.values()]
    station = next((column for column in rest if _STATION.fullmatch(names[column])), None)
    point = next((column for column in rest if _POINT.fullmatch(names[column])), None)
    rest = [column for column in rest if column not in (station, point)]
    sample = _sample_columns(sheet, rest, names)
    depths = [column for column in rest if _PROFILE.fullmatch(names[column])]
    if depths and sample and not positions and station is None and mostly_repeated(sheet, sample):
        positions["z"] = rest.pop(rest.index(depths[0]))
    others = [c for c in rest if c not in sample and not _COUNTER.fullmatch(names[c])]
    return Roles(positions, sample, station, point, others)


def mostly_repeated(sheet: Sheet, columns: list[int]) -> bool:
    """Say whether at least half of the rows repeat an earlier one in those columns."""
    return bool(sheet.body.duplicated(columns).mean() >= 0.5)


def _sample_columns(sheet: Sheet, rest: list[int], names: list[str]) -> list[int]:
    wanted = sheet.request.sample_dim
    if wanted in (None, "0", "1", "rows", "columns", "sample", "time") and wanted not in names:
        return time_columns(sheet, rest) or [c for c in rest if names_sample(names[c])][:1]
    if wanted not in names:
        raise FewsenseError(
            f"{sheet.path} has no column {wanted!r}. Give {SAMPLE_DIM} 'rows', 'columns' or one "
            f"of {listed(names, 20)}."
        )
    return [names.index(wanted)]


def read_positions(sheet: Sheet, columns: dict[str, int]) -> tuple[Columns, dict[str, str]]:
    """Return the coordinates of every row, and their units."""
    positions = {axis: sheet.numbers(column) for axis, column in columns.items()}
    for axis, values in positions.items():
        if not (finite := np.isfinite(values)).all():
            line = sheet.body.index[np.argmin(finite)]
            raise sheet.error(
                line, f"the row has no {axis} coordinate. Fill it in or delete the row."
            )
    return positions, {axis: split_unit(sheet.header[c])[1] for axis, c in columns.items()}


def numeric_columns(sheet: Sheet, columns: list[int]) -> list[int]:
    """Return the columns that hold numbers, and tell the user of the others."""
    numeric = {column: sheet.is_numeric(column) for column in columns}
    if text := [sheet.header[column] for column in columns if not numeric[column]]:
        sheet.request.note(f"Skipped the columns {listed(text)}, which hold text.")
    if len(text) == len(columns):
        raise FewsenseError(
            f"{sheet.path} has no column of values; its columns are {listed(sheet.header, 20)}. "
            "Export the field next to its coordinates."
        )
    return [column for column in columns if numeric[column]]


def read_values(sheet: Sheet, columns: list[int]) -> tuple[Columns, dict[str, str]]:
    """Return the requested variables among the columns, and their units."""
    request = sheet.request
    named: dict[str, int] = {}
    for column in numeric_columns(sheet, columns):
        name = field_name(split_unit(sheet.header[column])[0], request)
        if named.setdefault(name, column) != column:
            raise FewsenseError(f"{sheet.path} has two columns for {name!r}. Rename one.")
    invalid = _invalid_rows(sheet, named)
    chosen = request.choose(named, sheet.path)
    values = {name: sheet.values(named[name]) for name in chosen}
    if invalid.any():
        values = {name: np.where(invalid, np.nan, column) for name, column in values.items()}
    return values, {name: split_unit(sheet.header[named[name]])[1] for name in chosen}


def _invalid_rows(sheet: Sheet, named: dict[str, int]) -> NDArray[np.bool_]:
    """Take the flags of PIV programs and of ParaView's probes out of `named`, and apply them."""
    invalid = np.zeros(len(sheet.body), dtype=bool)
    for name in list(named):
        if name.casefold() in ("chc", "isvalid", "vtkvalidpointmask"):
            flagged, rule = sheet.numbers(named.pop(name)) <= 0, "≤ 0"
        elif name in ("flags", "mask") and {"u", "v", "flags"} <= set(sheet.header):  # OpenPIV
            flagged, rule = sheet.numbers(named.pop(name)) != 0, "≠ 0"
        else:
            continue
        if flagged.any():
            sheet.request.note(f"Rows with {name} {rule} are invalid and taken as gaps.")
        invalid |= flagged
    return invalid


def snapshot(
    sheet: Sheet, columns: Roles, time: Any = None, shape: tuple[int, ...] = ()
) -> Snapshot:
    """Return a table with one row a point as one sample."""
    if not columns.positions:
        raise FewsenseError(
            f"{sheet.path} has no coordinates; its columns are {listed(sheet.header, 20)}. "
            "Name them x, y and z."
        )
    positions, units = read_positions(sheet, columns.positions)
    values, value_units = read_values(sheet, columns.others)
    if time_columns(sheet, columns.sample):
        time = read_times(sheet.first_row(), columns.sample)[0]
        units["time"] = split_unit(sheet.header[columns.sample[0]])[1]
    stations = None if columns.station is None else sheet.text(columns.station).to_numpy(str)
    path, label = sheet.path, sheet.request.label(sheet.path)
    return Snapshot(str(path), label, positions, values, units | value_units, time, shape, stations)
