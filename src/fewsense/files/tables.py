"""Tables out: CSV and xlsx, at full precision, with text that stays text."""

from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fewsense.errors import FewsenseError, unknown
from fewsense.files.atomic import PathLike, replacing
from fewsense.files.layout import guard

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
_XLSX_ROWS, _XLSX_COLUMNS = 1_048_575, 16_384


def write_table(frame: pd.DataFrame, path: PathLike, *, index: bool = True) -> None:
    """Write a frame as CSV or xlsx, by the suffix; its index becomes the first column."""
    target = Path(path)
    suffix = target.suffix.lower()
    if suffix != ".xlsx" and suffix not in _SEPARATORS:
        raise unknown("suffix for a table:", suffix, [*_SEPARATORS, ".xlsx"])
    if index:
        dated = len(frame) and hasattr(frame.index[0], "year")
        if frame.index.names == [None]:
            frame = frame.rename_axis("time" if dated else "sample")
        frame = frame.reset_index(allow_duplicates=True)
    with replacing(target) as scratch:
        if suffix == ".xlsx":
            _write_xlsx(frame, scratch)
        else:
            _guarded(frame).to_csv(scratch, sep=_SEPARATORS[suffix], index=False)


def _guarded(frame: pd.DataFrame) -> pd.DataFrame:
    def cells(column: pd.Series) -> pd.Series:
        if column.dtype == np.float32:  # its own short digits would read back as another double
            return column.astype(np.float64)
        if column.dtype.kind != "O":
            return column
        return column.map(lambda cell: guard(cell) if isinstance(cell, str) else cell)

    guarded = pd.DataFrame({i: cells(column) for i, (_, column) in enumerate(frame.items())})
    return guarded.set_axis([guard(str(name)) for name in frame.columns], axis=1)


def _write_xlsx(frame: pd.DataFrame, path: Path) -> None:
    import openpyxl

    if len(frame) > _XLSX_ROWS or frame.shape[1] > _XLSX_COLUMNS:
        raise FewsenseError(
            f"A worksheet holds {_XLSX_ROWS:,} rows of {_XLSX_COLUMNS:,} columns, and this table "
            f"has {len(frame):,} of {frame.shape[1]:,}. Write it as CSV."
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append([_cell(sheet, str(name)) for name in frame.columns])
    for row in frame.itertuples(index=False, name=None):
        sheet.append([_cell(sheet, value) for value in row])
    book.save(path)


def _cell(sheet: Any, value: Any) -> Any:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if pd.isna(value):
        return None
    if isinstance(value, int | np.integer | np.bool_):
        return value
    # Excel's dates have no zone, start in 1900 and blur fractions of a second.
    if (
        isinstance(value, datetime)
        and value.year > 1900
        and not (value.tzinfo or value.microsecond)
    ):
        return value
    number = isinstance(value, float | np.floating) and np.isfinite(value)
    text = repr(float(value)) if number else ILLEGAL_CHARACTERS_RE.sub(" ", str(value))
    cell = WriteOnlyCell(sheet, text)
    # Left to itself, openpyxl keeps 16 of a double's 17 digits and takes =... for a formula.
    cell.data_type = "n" if number else "s"
    return cell
