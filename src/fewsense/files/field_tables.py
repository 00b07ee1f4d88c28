"""Fields in tables: which kind a table is, and fields written as one."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from fewsense.errors import FewsenseError, listed
from fewsense.files import comsol, stations, tecplot
from fewsense.files.columns import Roles, roles, snapshot
from fewsense.files.dates import is_date
from fewsense.files.layout import NO_VALUE, NUMBER, Layout
from fewsense.files.points import Snapshot, gather
from fewsense.files.request import SAMPLE_DIM, Request
from fewsense.files.series import in_time_order, on_one_grid, read_each
from fewsense.files.sheets import Sheet, parse
from fewsense.files.tables import write_table
from fewsense.files.text import read_text
from fewsense.progress import track


def read(paths: list[Path], request: Request) -> xr.Dataset:
    """Read tables that are a snapshot each, or that hold many."""
    first = _read_one(paths[0], request)

    def like_first(path: Path) -> list[Snapshot] | xr.Dataset:
        found = first if path == paths[0] else _read_one(path, request)
        if type(found) is not type(first):
            raise FewsenseError(
                f"Of {paths[0]} and {path}, one is a snapshot and the other a table of many. "
                "Narrow the pattern to one kind."
            )
        return found

    if isinstance(first, list):
        files: Iterator = map(like_first, track(paths, "Reading files", len(paths)))
        return gather(chain.from_iterable(files), request)
    fields = read_each(paths, request, like_first)  # type: ignore[arg-type]
    return stations.locate(in_time_order(fields, request), request)


def _read_one(path: Path, request: Request) -> list[Snapshot] | xr.Dataset:
    content = read_text(path, request)
    for dialect in (comsol, tecplot):
        if dialect.recognises(content):
            return dialect.snapshots(content, path, request)
    sheet = parse(content, path, request)
    if all(NUMBER.fullmatch(cell) or cell in NO_VALUE for cell in sheet.header):
        return _matrix(content, sheet)
    columns = roles(sheet)
    located = columns.positions or columns.station is not None or columns.point is not None
    if request.sample_dim in ("1", "columns") or (located and _has_sample_headers(sheet, columns)):
        if not located and not sheet.is_numeric(0):
            columns = replace(columns, station=0, others=[c for c in columns.others if c])
        return stations.transposed(sheet, columns)
    if columns.positions and not any(_varies(sheet, column) for column in columns.sample):
        return [snapshot(sheet, columns)]
    if columns.sample and _is_long(sheet, columns):
        return stations.long(sheet, columns)
    if not columns.positions and (columns.sample or request.sample_dim in ("0", "rows")):
        return stations.wide(sheet, columns)
    if columns.positions:  # no two rows share a time or a place, so the time is a quantity
        request.note(f"{sheet.header[columns.sample[0]]!r} is taken as a field, not as the sample.")
        others = sorted(columns.others + columns.sample)
        return [snapshot(sheet, replace(columns, sample=[], others=others))]
    raise FewsenseError(
        f"It is not clear what the samples of {path} are: none of its columns "
        f"({listed(sheet.header)}) is a time or a coordinate. Give {SAMPLE_DIM} 'rows', 'columns' "
        "or the column that labels them, or name the coordinates x, y and z."
    )


def _varies(sheet: Sheet, column: int) -> bool:
    cells = sheet.body[column]
    return bool(cells.iloc[-1] != cells.iloc[0] or (cells != cells.iloc[0]).any())


def _is_long(sheet: Sheet, columns: Roles) -> bool:
    """Say whether the rows of a table that labels its samples are of different points."""
    keys = [column for column in (columns.station, columns.point) if column is not None][:1]
    if not columns.positions and not any(_varies(sheet, key) for key in keys):
        return False  # a logger may repeat its own name on every row
    shared = (columns.sample, keys or list(columns.positions.values()))
    # The first rows usually settle it.
    parts = (sheet.body.iloc[:1000], sheet.body)
    return any(part.duplicated(group).any() for part in parts for group in shared)


def _has_sample_headers(sheet: Sheet, columns: Roles) -> bool:
    headers = [sheet.header[column] for column in columns.others]
    return len(headers) > 1 and all(
        re.fullmatch(r"\d[-\d.,/: TeE+]*", cell) or is_date(cell) for cell in headers
    )


def _matrix(content: bytes, sheet: Sheet) -> xr.Dataset:
    """Return a table of nothing but numbers as one field."""
    request, width = sheet.request, len(sheet.header)
    if request.sample_dim not in ("0", "rows", "1", "columns"):
        raise FewsenseError(
            f"{sheet.path} has no header, so its {width} columns could be points, samples or "
            f"coordinates. Add a line of names, or give {SAMPLE_DIM} 'rows' or 'columns'."
        )
    layout = Layout(sheet.separator, sheet.header_line - 2, [f"#{c + 1}" for c in range(width)])
    sheet = parse(content, sheet.path, request, layout=layout)
    read_matrix = stations.wide if request.sample_dim in ("0", "rows") else stations.transposed
    fields = read_matrix(sheet, Roles({}, [], None, None, list(range(width))))
    return fields.drop_vars(list(fields.coords))


def write(fields: xr.Dataset, path: Path) -> None:
    """Write a row for each sample and point that has a value."""
    names, dims = on_one_grid(fields)
    kept = fields.drop_dims(set(fields.dims) - set(dims))
    kept = kept.drop_vars([n for n, c in kept.coords.items() if not c.ndim or n == "cell_weights"])
    if "point" not in kept.variables and "point" not in dims:  # the flat index, as in the sites
        shape = [kept.sizes[dim] for dim in dims[1:]]
        kept.coords["point"] = (dims[1:], np.arange(np.prod(shape)).reshape(shape))
    frame = kept.to_dataframe(dim_order=dims).dropna(subset=names, how="all").reset_index()
    frame = frame[[*(name for name in frame if name not in kept.data_vars), *kept.data_vars]]
    units = {name: kept[name].attrs.get("units") for name in frame}
    headers = pd.Index([f"{name} [{unit}]" if unit else name for name, unit in units.items()])
    write_table(frame.set_axis(headers, axis=1), path, index=False)
