"""A table as people and programs write it, from text or a workbook, with its line numbers."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fewsense.errors import FewsenseError, listed
from fewsense.files.headers import names_sample
from fewsense.files.layout import (
    GROUPED_OR_NOT,
    NO_VALUE,
    NUMBER,
    Layout,
    decimal_mark,
    find_layout,
    split,
    unguard,
)
from fewsense.files.request import Request, reading, without_markers

Known = Callable[[list[str]], int]
_HEADER_LINES = 200
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Read as numbers, the labels 007 and 1.10 would change.
_LABELS = re.compile(
    r"(?i)(station|site|sensor|probe|stn|location|sample|case|label|name)([ _]?(id|name|code))?|id"
)
# From 3.1 pandas parses the last digit right by itself, and warns about the option.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT = {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip"}
_DECIMAL = 'decimal="," or "." (--decimal)'


@dataclass(frozen=True)
class Sheet:
    """`body` has a column for each header, by position, and the line numbers as its index."""

    path: Path
    header: list[str]
    header_line: int
    body: pd.DataFrame
    separator: str
    decimal: str | None
    request: Request

    def error(self, line: object, cause: str) -> FewsenseError:
        """Return the error about one line."""
        return FewsenseError(f"{self.path}, line {line}: {cause}")

    def distinct(self, column: int) -> tuple[NDArray[np.intp], list[str]]:
        """Return each row's index into a column's different texts, and these; "" is empty."""
        codes, cells = pd.factorize(self.body[column], use_na_sentinel=False)
        words = ["" if pd.isna(cell) else unguard(str(cell).strip()) for cell in cells.tolist()]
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
        word = re.sub(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))", "", word.replace("−", "-"))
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


def read_text(path: Path, request: Request, known: Known | None = None) -> bytes:
    """Return a text file, or a worksheet as tab-separated text, in UTF-8."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _worksheet(path, request, known).encode()
    with reading(path, "a table"):
        content = path.read_bytes()
    if not content.isascii():
        matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=9)
        # Its own ranking takes a short table in UTF-8 for cp1252.
        content = str(
            min(matches, key=lambda m: _ENCODINGS.index(m.encoding), default="\0")
        ).encode()
    if b"\0" in content[:4096]:
        raise FewsenseError(f"{path} is not text. Save it as CSV in UTF-8, or as xlsx.")
    return content


def _worksheet(path: Path, request: Request, known: Known | None) -> str:
    import openpyxl

    texts = {}
    with reading(path, "an xlsx workbook"), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            if request.sheet in (None, sheet.title):
                sheet.reset_dimensions()  # some programs state a wrong size
                text = io.StringIO()
                csv.writer(text, delimiter="\t").writerows(
                    [cell.replace("\n", " ") if isinstance(cell, str) else cell for cell in row]
                    for row in sheet.iter_rows(values_only=True)
                )
                texts[sheet.title] = text.getvalue()
    tables = [text for text in texts.values() if text.strip()]
    if known and len(tables) > 1:
        heads = [first_lines(text.encode()) for text in tables]
        scores = [known(find_layout(head, known).header) for head in heads]
        tables = [text for text, score in zip(tables, scores, strict=True) if score == max(scores)]
    if len(tables) > 1 or not texts:
        raise FewsenseError(
            f"{path} has the worksheets {listed(book.sheetnames)}. Name one with sheet= (--sheet)."
        )
    return "".join(tables)


def first_lines(content: bytes) -> list[str]:
    """Return the lines in which to look for the header: up to a dozen into the numbers."""
    lines: list[str] = []
    run = 0
    for line in islice(io.TextIOWrapper(io.BytesIO(content), encoding="utf-8"), _HEADER_LINES):
        lines.append(line.rstrip("\n"))
        numeric = 2 * len(re.findall(r"\d", line[:200])) > len("".join(line[:200].split()))
        run = run + 1 if numeric else 0
        if run == 12:
            break
    return lines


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
        rows = [split(line, layout.separator) for line in lines[layout.line + 1 :]]
        decimal = request.decimal or decimal_mark(cell for row in rows for cell in row[:50])
        body = _body(content, layout, rows, decimal)
    body.index += lines_before
    sheet = Sheet(
        path,
        layout.header,
        layout.line + 1 + lines_before,
        body,
        layout.separator,
        decimal,
        request,
    )
    width = len(layout.header)
    sheet = _without_remarks(sheet)
    for column in range(width, body.shape[1]):
        beyond = sheet.body[column].dropna()
        if len(beyond := beyond[beyond.astype(str).str.strip() != ""]):
            raise sheet.error(
                beyond.index[0],
                f"the row has more cells than the {width} in the header on line "
                f"{sheet.header_line}. Name every column, and quote cells that hold the separator.",
            )
    if sheet.body.empty:
        raise FewsenseError(f"{path} has no rows of numbers below its header. Export it again.")
    return sheet


def _body(
    content: bytes, layout: Layout, rows: list[list[str]], decimal: str | None
) -> pd.DataFrame:
    width = max([len(layout.header), *map(len, rows)])
    start = re.match(rb"(?:[^\r\n]*(?:\r\n?|\n|$)){%d}" % (layout.line + 1), content)
    while True:
        stream = io.BytesIO(content)
        stream.seek(start.end() if start else 0)
        try:
            body = pd.read_csv(
                stream,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                names=range(width),
                dtype={
                    i: object for i, name in enumerate(layout.header) if _LABELS.fullmatch(name)
                },
                decimal="," if decimal == "," and layout.separator != "," else ".",
                na_values=NO_VALUE,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                **_EXACT,
            )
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
    for row, cells in zip(np.flatnonzero(doubtful), body[doubtful].to_numpy(), strict=True):
        words = [word for cell in cells if pd.notna(cell) and (word := str(cell).strip())]
        empty[row] = not words
        remark[row] = bool(words) and _is_remark(words, sheet.header)
    return replace(sheet, body=body[~empty]).without(remark[~empty], "rows without numbers")


def _is_remark(words: list[str], header: list[str]) -> bool:
    if words[0].startswith(("# ", "% ", "//")) or words == [name for name in header if name]:
        return True
    if len(words) == 1 and any(map(names_sample, header[:1])):
        return False  # a labelled sample without readings
    return not any(re.match(r"[-+−.,']?\d|[A-Z][a-z]{2,8} \d", word) for word in words)
