"""Tables with a row for each place: candidates, costs, installed sensors and stations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from fewsense.errors import FewsenseError
from fewsense.files.columns import read_positions, roles
from fewsense.files.headers import position, split_unit
from fewsense.files.request import Request
from fewsense.files.sheets import Sheet, read_sheet
from fewsense.placement.distances import in_units

TABLES = (".csv", ".tsv", ".txt", ".xls", ".xlsx")


def read_place_sheet(path: Path, request: Request) -> Sheet:
    """Read the table; of a workbook, the worksheet that has coordinates."""
    if path.suffix.lower() in (".geojson", ".json"):
        raise FewsenseError(
            f"{path} is no table. Give places as CSV or xlsx, with a column for each coordinate."
        )

    def coordinates(cells: list[str]) -> int:
        return sum(bool(position(split_unit(cell)[0])) for cell in cells)

    return read_sheet(path, request, coordinates)


def read_places(path: Path, request: Request) -> dict[str, xr.DataArray]:
    """Return a table's columns of numbers, with coordinates also under their usual names."""
    return _numbers(read_place_sheet(path, request))


def read_network(path: Path, request: Request, coordinates: Mapping[Any, Any]) -> pd.DataFrame:
    """Return each sensor's place, in the units of the fields' `coordinates`, its name and kind."""
    sheet = read_place_sheet(path, request)
    units = {name: values.attrs.get("units", "") for name, values in coordinates.items()}
    network = {
        name: in_units(column, units.get(name, "")) for name, column in _numbers(sheet).items()
    }
    headers = {header.casefold(): column for column, header in enumerate(sheet.header)}
    texts = {"name": headers.get("name", roles(sheet).station), "kind": headers.get("kind")}
    for name, column in texts.items():
        if column is not None:
            network[name] = sheet.text(column).to_numpy()
    return pd.DataFrame(network)


def _numbers(sheet: Sheet) -> dict[str, xr.DataArray]:
    found = {}
    for column, (name, unit) in enumerate(map(split_unit, sheet.header)):
        if name.casefold() == "cost":
            found["cost"] = xr.DataArray(sheet.numbers(column))
        elif sheet.is_numeric(column):  # a coordinate may have any name, such as depth or r
            try:
                found[name] = xr.DataArray(sheet.numbers(column), attrs={"units": unit})
            except FewsenseError:
                sheet.request.note(
                    f"Skipped the column {name!r} of {sheet.path.name}, which is not all numbers."
                )
    positions, units = read_positions(sheet, roles(sheet).positions)
    for axis, values in positions.items():
        found[axis] = xr.DataArray(values, attrs={"units": units[axis]})
    if not found:
        raise FewsenseError(f"{sheet.path} has no column of numbers. Give one for each coordinate.")
    return found
