"""One table for all samples: long (a row a sample and point) or wide (a column a point)."""

import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fewsense.errors import FewsenseError, listed
from fewsense.files.columns import (
    Roles,
    mostly_repeated,
    numeric_columns,
    read_positions,
    read_values,
    roles,
)
from fewsense.files.dates import is_date, read_labels
from fewsense.files.headers import QUANTITY, split_unit, stated_unit
from fewsense.files.places import read_place_sheet
from fewsense.files.points import Columns, field_name, point_coordinates
from fewsense.files.request import Request
from fewsense.files.sheets import SUMMARY, Sheet


def long(sheet: Sheet, columns: Roles) -> xr.Dataset:
    """Return the fields of a table with one row for each sample and point."""
    sample, samples, sample_attributes = _samples(sheet, columns)
    positions, units = read_positions(sheet, columns.positions)
    rows, labels = samples.factorize()
    points, stations = _points(sheet, columns, positions)
    firsts = _first_rows(points)
    if any((values[firsts][points] != values).any() for values in positions.values()):
        sheet.request.note("Some points change their coordinates; the first row's are used.")
    coordinates = point_coordinates({axis: at[firsts] for axis, at in positions.items()}, units)
    coordinates[sample] = (sample, labels, sample_attributes)
    if stations is not None:
        coordinates["station"] = ("point", stations)
    cells = rows * len(firsts) + points
    if len(labels) * len(firsts) > max(10**7, 100 * len(cells)):
        raise FewsenseError(
            f"The {len(cells):,} rows of {sheet.path} spread over {len(labels):,} times and "
            f"{len(firsts):,} points, so hardly any share a time. Round them to common times."
        )
    fields = xr.Dataset(coords=coordinates)
    for name, (used, values, unit) in _quantities(sheet, columns).items():
        if np.bincount(cells[used]).max() > 1:
            line = sheet.body.index[used][pd.Index(cells[used]).duplicated()][0]
            raise sheet.error(line, f"a second row for the same {sample} and point. Keep one.")
        table = np.full((len(labels), len(firsts)), np.nan)
        table.ravel()[cells[used]] = values[used]
        fields[name] = ((sample, "point"), table, {"units": unit} if unit else {})
    return _without_constants(fields, sample, sheet.request)


def _first_rows(codes: np.ndarray) -> np.ndarray:
    """Return where each code first appears, given that they appear in rising order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _samples(sheet: Sheet, columns: Roles) -> tuple[str, pd.Index, dict[str, str]]:
    labels, timed = read_labels(sheet, columns.sample)
    unit = split_unit(sheet.header[columns.sample[0]])[1] if labels.dtype.kind in "fi" else ""
    return "time" if timed else "sample", labels.rename(None), {"units": unit} if unit else {}


def _points(sheet: Sheet, columns: Roles, positions: Columns) -> tuple[np.ndarray, Any]:
    """Return each row's point, counted in order of appearance, and the points' names."""
    key = columns.point if columns.station is None else columns.station
    if key is None:
        return pd.DataFrame(positions).groupby(
            list(positions), sort=False
        ).ngroup().to_numpy(), None
    codes, names = sheet.distinct(key)
    if "" in names:
        line = sheet.body.index[np.argmax(codes == names.index(""))]
        raise sheet.error(
            line, f"the row has no {sheet.header[key]}. Fill it in or delete the row."
        )
    seen: dict[object, str] = {}
    for name, row in zip(names, _first_rows(codes), strict=True):
        folded = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        twin = seen.setdefault((folded, *(values[row] for values in positions.values())), name)
        if twin != name:
            cause = f"{name!r} and {twin!r} look like one station. Spell them the same, or apart."
            raise sheet.error(sheet.body.index[row], cause)
    return codes, None if sheet.header[key] == "point" else np.array(names)


def _quantities(sheet: Sheet, columns: Roles) -> dict[str, tuple[Any, np.ndarray, str]]:
    """Return, for each variable, its rows, the column of values and the unit."""
    named = {split_unit(sheet.header[column])[0].casefold(): column for column in columns.others}
    kind = next((named[name] for name in QUANTITY if name in named), None)
    if kind is None or "value" not in named:
        values, units = read_values(sheet, columns.others)
        return {name: (slice(None), column, units[name]) for name, column in values.items()}
    codes, headers = sheet.distinct(kind)
    column = sheet.values(named["value"])
    found = {
        field_name(split_unit(header)[0], sheet.request): (
            codes == code,
            column,
            split_unit(header)[1],
        )
        for code, header in enumerate(headers)
    }
    return {name: found[name] for name in sheet.request.choose(found, sheet.path)}


def _without_constants(fields: xr.Dataset, sample: str, request: Request) -> xr.Dataset:
    """Drop what describes the stations, such as their elevation."""
    if request.variables or "station" not in fields.coords:
        return fields
    constant = [
        name
        for name, variable in fields.data_vars.items()
        if not (np.fmax.reduce(variable.values) > np.fmin.reduce(variable.values)).any()
    ]
    if not constant or len(constant) == len(fields.data_vars):
        return fields
    request.note(f"Skipped {listed(constant)}: the same at every {sample}.")
    return fields.drop_vars(constant)


def wide(sheet: Sheet, columns: Roles) -> xr.Dataset:
    """Return the fields of a table with a row a sample and columns "station" or "station:name"."""
    if columns.sample and mostly_repeated(sheet, columns.sample):
        raise FewsenseError(
            f"The rows of {sheet.path} share their times, but none of its columns "
            f"({listed(sheet.header)}) tells their points apart. Name that column station, or x."
        )
    found: dict[str, dict[str, int]] = {}
    for column in numeric_columns(sheet, columns.others):
        label = sheet.header[column]
        if SUMMARY.fullmatch(split_unit(label)[0]):
            sheet.request.note(f"Skipped the column {label!r}, which sums up the stations.")
            continue
        station, colon, name = split_unit(label)[0].rpartition(":")
        station, name = (station, field_name(name, sheet.request)) if colon else (name, "value")
        if found.setdefault(name, {}).setdefault(station, column) != column:
            raise FewsenseError(f"{sheet.path} has two columns for {label!r}. Rename one.")
    asked = sheet.request.variables
    if list(found) == ["value"] and len(asked) == 1 and asked[0] not in found["value"]:
        found = {asked[0]: found["value"]}  # the table gives its field no name
    names = sheet.request.choose(found, sheet.path)
    stations = list(dict.fromkeys(station for name in names for station in found[name]))
    fields, sample = xr.Dataset(coords={"station": ("point", stations)}), "sample"
    if columns.sample:
        sample, labels, sample_attributes = _samples(sheet, columns)
        fields.coords[sample] = (sample, labels, sample_attributes)
    gap = np.full(len(sheet.body), np.nan)
    for name in names:
        units = {stated_unit(sheet.header[column]) for column in found[name].values()} - {""}
        if len(units) > 1:
            raise FewsenseError(
                f"The columns of {sheet.path} have different units ({listed(sorted(units))}). "
                "Name them STATION:VARIABLE, or keep one quantity in the table. If they are one "
                "logger's readings and no example fields, they are for reconstruct."
            )
        values = [sheet.values(found[name][s]) if s in found[name] else gap for s in stations]
        fields[name] = (
            (sample, "point"),
            np.array(values).T,
            {"units": units.pop()} if units else {},
        )
    return fields


def transposed(sheet: Sheet, columns: Roles) -> xr.Dataset:
    """Return the field of a table with a row a point and a column a sample."""
    used = numeric_columns(sheet, columns.others)
    headers = pd.DataFrame({0: [sheet.header[c] for c in used]}, [sheet.header_line] * len(used))
    timed = all(header[:1].isdigit() or is_date(header) for header in headers[0])
    heading = replace(sheet, header=["time" if timed else "sample"], body=headers)
    sample, labels, _ = _samples(heading, replace(columns, sample=[0]))
    coordinates = point_coordinates(*read_positions(sheet, columns.positions)) | {sample: labels}
    if (key := columns.point if columns.station is None else columns.station) is not None:
        coordinates["station"] = ("point", sheet.text(key).to_numpy(str))
    name = sheet.request.variables[0] if len(sheet.request.variables) == 1 else "value"
    values = np.array([sheet.values(column) for column in used])
    return xr.Dataset({name: ((sample, "point"), values)}, coordinates)


def locate(fields: xr.Dataset, request: Request) -> xr.Dataset:
    """Give named stations the coordinates that the table of stations lists."""
    if request.stations is None or "station" not in fields.coords:
        if not {"x", "y", "z", "lon"} & set(fields.coords):
            request.note("The points have no coordinates; stations= (--stations) can give them.")
        return fields
    sheet = read_place_sheet(
        request.stations, Request(decimal=request.decimal, notes=request.notes)
    )
    columns = roles(sheet)
    key = next(c for c in (columns.station, columns.point, 0) if c is not None)
    names = pd.Index(sheet.text(key))
    if not columns.positions or not names.is_unique:
        raise FewsenseError(
            f"{sheet.path} must list each station once, with columns x, y, z or lon, lat; its "
            f"columns are {listed(sheet.header)}."
        )
    rows = names.get_indexer(fields["station"].to_numpy())
    if (rows < 0).any():
        absent = fields["station"].to_numpy()[rows < 0]
        raise FewsenseError(f"{sheet.path} does not list the stations {listed(absent)}. Add them.")
    positions, units = read_positions(replace(sheet, body=sheet.body.iloc[rows]), columns.positions)
    return fields.assign_coords(point_coordinates(positions, units))
