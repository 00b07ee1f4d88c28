"""A table as people and programs write it, from text or a workbook, with its line numbers."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fewsense.errors import FewsenseError, listed
from fewsense.files.headers import QUANTITY, names_sample
from fewsense.files.layout import (
    GROUPED_OR_NOT,
    NO_VALUE,
    NUMBER,
    Known,
    Layout,
    decimal_mark,
    find_layout,
    plain,
    split,
)
from fewsense.files.request import Request, reading, without_markers
from fewsense.files.text import WORKBOOKS, first_lines, read_text

# Read as numbers, the labels 007 and 1.10 would change.
_LABELS = re.compile(
    r"(?i)(station|site|sensor|probe|stn|location|sample|case|label|name)([ _]?(id|name|code))?|id"
)
SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|average|mean):?")
_SUMMARY_ROWS = 5
# From 3.1 pandas parses the last digit right by itself, and warns about the option.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT = {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip"}
_STAMP = re.compile(r"(19|20)\d\d-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?")
_DECIMAL = 'decimal="," or "." (--decimal)'


@dataclass(frozen=True)
class Sheet:
    """`body` has a column for each header, by position, and the line numbers as its index.

    `below_header` has the cells of the next line, where loggers put the units.
    """

    path: Path
    header: list[str]
    header_line: int
    body: pd.DataFrame
    separator: str
    decimal: str | None
    request: Request
    below_header: Sequence[str] = ()

    def error(self, line: object, cause: str) -> FewsenseError:
        """Return the error about one line."""
        return FewsenseError(f"{self.path}, line {line}: {cause}")

    def distinct(self, column: int) -> tuple[NDArray[np.intp], list[str]]:
        """Return each row's index into a column's different texts, and these; "" is empty."""
        codes, cells = pd.factorize(self.body[column])
        words = [plain(str(cell).strip()) for cell in cells.tolist()]
        words += [""] * bool((codes < 0).any())  # where the code -1 of an empty cell points
        merged, different = pd.factorize(np.array(words, dtype=object))
        return merged[codes], different.tolist()

    def text(self, column: int) -> pd.Series:
        """Return a column as text, "" where it is empty."""
        codes, words = self.distinct(column)
        return pd.Series(np.array(words, dtype=object)[codes], self.body.index, dtype=object)

    def first_row(self) -> "Sheet":
        """Return the sheet cut to its first row."""
        return replace(self, body=self.body.iloc[:1])

    def is_numeric(self, column: int) -> bool:
        """Say whether a column is meant to hold numbers, though some cells may be mistyped."""
        cells = self.body[column]
        if cells.dtype.kind in "fiu":
            return True
        starts = [bool(re.match(r"\W{0,2}\d[^:/]*$", str(c))) for c in cells.dropna().iloc[:200]]
        return 2 * sum(starts) >= len(starts)

    def numbers(self, column: int) -> NDArray[np.float64]:
        """Return a column as numbers, or name the first cell that is none."""
        cells = self.body[column]
        if cells.dtype.kind in "fiu":
            return np.asarray(cells, dtype=np.float64)
        codes, words = self.distinct(column)
        mark = self.decimal or decimal_mark(words) or ("," if self.separator == ";" else None)
        values = np.empty(len(words))
        for index, word in enumerate(words):
            try:
                values[index] = self._number(word, mark)
            except ValueError as error:
                line = cells.index[np.argmax(codes == index)]
                cause = f"{word!r} in column {self.header[column]!r} {error}"
                raise self.error(line, cause) from None
        return values[codes]

    def _number(self, word: str, mark: str | None) -> float:
        if word in NO_VALUE:
            return np.nan
        word = re.sub(r"(?<=\d)[ \u202f'’](?=\d{3}(?!\d))", "", word.replace("−", "-"))
        decimal, group = (",", ".") if mark == "," else (".", ",")
        if group in word and GROUPED_OR_NOT.fullmatch(word) and not self.request.decimal:
            if self.decimal or group == ",":
                raise ValueError(f"may have decimals or thousands. Say which with {_DECIMAL}.")
        elif re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{decimal}]\d*)?", word):
            word = word.replace(group, "")
        elif group in word and NUMBER.fullmatch(word):
            raise ValueError(f"does not use the table's decimal mark {decimal!r}. Use one mark.")
        try:  # Fortran writes 1D+03; Python alone would take 1_0 for ten
            return float(re.sub("[dD]", "e", word.replace(",", ".").replace("_", "?")))
        except ValueError:
            raise ValueError("is not a number. Correct it, or leave it empty.") from None

    def values(self, column: int) -> NDArray[np.float64]:
        """Return a column of measured values, with NaN for the numbers that stand for none."""
        return without_markers(self.numbers(column), self.request)

    def without(self, rows: NDArray[np.bool_], what: str) -> "Sheet":
        """Return the sheet without some rows, and tell the user."""
        if not rows.any():
            return self
        lines = listed(self.body.index[rows], 5).replace("'", "")
        self.request.note(f"Skipped {what} in {self.path.name}: line {lines}.")
        return replace(self, body=self.body[~rows])


def read_sheet(path: Path, request: Request, known: Known | None = None) -> Sheet:
    """Read a table; `known` counts the names that a header is expected to hold."""
    return parse(read_text(path, request, known), path, request, known=known)


def parse(
    content: bytes,
    path: Path,
    request: Request,
    *,
    known: Known | None = None,
    layout: Layout | None = None,
    lines_before: int = 0,
) -> Sheet:
    """Parse the text of a table, whose layout is found unless its format fixes it."""
    if request.decimal not in (None, ".", ","):
        raise FewsenseError(f"The decimal mark cannot be {request.decimal!r}. Use {_DECIMAL}.")
    lines = first_lines(content)
    if not "".join(lines).strip():
        raise FewsenseError(f"{path} is empty. Export the table again.")
    with reading(path, "a table"):
        layout = layout or find_layout(lines, known)
        head = lines[layout.line + 1 :]
        rows = [split(line, layout.separator) for line in head]
        decimal = request.decimal or decimal_mark(cell for row in rows for cell in row[:50])
        body = _body(content, layout, head, decimal, standard=not request.calendar)
    body.index += lines_before
    sheet = Sheet(
        path,
        layout.header,
        layout.line + 1 + lines_before,
        body,
        layout.separator,
        decimal,
        request,
        rows[0] if rows else (),
    )
    sheet = _without_totals(_without_remarks(sheet))
    if sheet.body.empty:
        raise FewsenseError(f"{path} has no rows of numbers below its header. Export it again.")
    _check_long_rows(sheet)
    if layout.separator == " ":
        _check_short_rows(sheet, content, lines_before)
    elif path.suffix.lower() not in WORKBOOKS:  # whose cells cannot slip
        _note_short_rows(sheet, content, lines_before)
    return sheet


def _check_long_rows(sheet: Sheet) -> None:
    for column in range(len(sheet.header), sheet.body.shape[1]):
        beyond = sheet.body[column].dropna()
        if len(beyond := beyond[beyond.astype(str).str.strip() != ""]):
            raise sheet.error(
                beyond.index[0],
                f"the row has more cells than the {len(sheet.header)} in the header on line "
                f"{sheet.header_line}. Name every column, and quote cells that hold the separator.",
            )


def _check_short_rows(sheet: Sheet, content: bytes, lines_before: int) -> None:
    """Between blanks, an empty cell would move the rest of its row into the wrong columns."""
    width = len(sheet.header)
    doubtful = sheet.body.index[sheet.body[width - 1].isna()]
    lines = content.splitlines() if len(doubtful) else []
    for line in doubtful:
        if (count := len(lines[line - lines_before - 1].split())) < width:
            raise sheet.error(line, f"the row has {count} of {width} cells. Write NaN for a gap.")


def _note_short_rows(sheet: Sheet, content: bytes, lines_before: int) -> None:
    """Loggers leave out empty last cells, but a row may also have lost one, or been cut off."""
    if sheet.body[len(sheet.header) - 1].notna().all():
        return
    lines, separator = content.splitlines(), sheet.separator.encode()
    rows = sheet.body.index.to_numpy()
    cells = np.array([lines[row].count(separator) + 1 for row in rows - lines_before - 1])
    if len(short := rows[cells < min(np.median(cells), len(sheet.header))]):
        named = listed(short, 5).replace("'", "")
        sheet.request.note(
            f"Some rows of {sheet.path.name} are short, and are taken to lack their last cells: "
            f"line {named}. Check that they lost no other cell and were not cut off."
        )


def _body(
    content: bytes, layout: Layout, head: list[str], decimal: str | None, standard: bool
) -> pd.DataFrame:
    """Return what is below the header, whose first lines are `head`, with a row for each line."""
    rows = [split(line, layout.separator) for line in head]
    width = max([len(layout.header), *map(len, rows)])
    # Parsing plain ISO times here spares making a string of each.
    stamps = [
        column for column, cell in enumerate(rows[-1] if rows else []) if _STAMP.fullmatch(cell)
    ]
    start = re.match(rb"(?:[^\r\n]*(?:\r\n?|\n|$)){%d}" % (layout.line + 1), content)
    in_chunks = True
    while True:
        stream = io.BytesIO(content)
        stream.seek(start.end() if start else 0)
        try:
            with warnings.catch_warnings(action="error", category=pd.errors.DtypeWarning):
                body = pd.read_csv(
                    stream,
                    sep=r"\s+" if layout.separator == " " else layout.separator,
                    names=range(width),
                    dtype={i: object for i, n in enumerate(layout.header) if _LABELS.fullmatch(n)},
                    decimal="," if decimal == "," and layout.separator != "," else ".",
                    parse_dates=stamps if standard else None,
                    date_format="ISO8601",
                    na_values=NO_VALUE,
                    keep_default_na=False,
                    skip_blank_lines=False,
                    skipinitialspace=any(f"{layout.separator} " in line for line in head),
                    low_memory=in_chunks,
                    **_EXACT,
                )
        except pd.errors.DtypeWarning:  # chunks are faster, but left a column half text
            in_chunks = False
        except pd.errors.ParserError as error:
            if not (wider := re.search(r"saw (\d+)", str(error))):
                raise
            width = 2 * int(wider[1])  # the caller judges what the extra cells hold
        else:
            return body.set_axis(pd.RangeIndex(len(body)) + layout.line + 2)


def _without_remarks(sheet: Sheet) -> Sheet:
    """Drop empty rows, comments, repeated headers and other rows without any number or date."""
    body = sheet.body
    numeric = [dtype.kind in "fiu" for dtype in body.dtypes]
    doubtful = np.ones(len(body), dtype=bool)
    for column in np.flatnonzero(numeric):
        doubtful &= np.isnan(body[column].to_numpy())
        if not doubtful.any():
            return sheet
    empty, remark = doubtful.copy(), doubtful.copy()
    names = [name for name in sheet.header if name]
    for row, cells in zip(np.flatnonzero(doubtful), body[doubtful].to_numpy(), strict=True):
        words = [word for cell in cells if pd.notna(cell) and (word := str(cell).strip())]
        empty[row] = not words
        if len(words) > 1 and words != names and sorted(words) == sorted(names):
            cause = "the header comes again in another order. Split the file there."
            raise sheet.error(body.index[row], cause)
        remark[row] = bool(words) and _is_remark(words, names)
    return replace(sheet, body=body[~empty]).without(remark[~empty], "rows without numbers")


def _without_totals(sheet: Sheet) -> Sheet:
    """Drop the rows, such as "Total", that a spreadsheet puts below the data."""
    last = sheet.body.iloc[-_SUMMARY_ROWS:, : len(sheet.header)]
    worded = [column for column, dtype in enumerate(last.dtypes) if dtype.kind in "OM"]
    lines = []
    for line, cells in last[worded].iterrows():
        filled = cells.dropna()  # the first text or date names the row
        if len(filled) and SUMMARY.fullmatch(str(filled.iloc[0]).strip()):
            header = sheet.header[filled.index[0]]
            # A case, or a long table's variable, may well be called "mean".
            if not (names_sample(header) or header.casefold() in QUANTITY):
                lines.append(line)
    return sheet.without(sheet.body.index.isin(lines), "totals") if lines else sheet


def _is_remark(words: list[str], header: list[str]) -> bool:
    if words[0].startswith(("# ", "% ", "//")) or words == header:
        return True
    if len(words) == 1 and any(map(names_sample, header[:1])):
        return False  # a labelled sample without readings
    return not any(re.match(r"[-+−.,']?\d|[A-Z][a-z]{2,8} \d", word) for word in words)
