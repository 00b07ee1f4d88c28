"""The text of a table, from a text file or a worksheet."""

import csv
import io
import re
from itertools import islice
from pathlib import Path

import charset_normalizer

from fewsense.errors import FewsenseError, listed
from fewsense.files.layout import Known, find_layout
from fewsense.files.request import Request, reading

WORKBOOKS = (".xlsx", ".xlsm")
_HEADER_LINES = 200
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read_text(path: Path, request: Request, known: Known | None = None) -> bytes:
    """Return a text file, or a worksheet as tab-separated text, in UTF-8."""
    if path.suffix.lower() in WORKBOOKS:
        return _worksheet(path, request, known).encode()
    with reading(path, "a table"):
        content = path.read_bytes()
    if content.startswith(_OLD_EXCEL):  # many a logger's .xls is text, so the suffix does not tell
        raise FewsenseError(
            f"{path} is in Excel's old binary format (.xls), or has a password. Save it as xlsx or "
            "CSV, without one."
        )
    if not content.isascii():
        matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=9)
        # Its own ranking takes a short table in UTF-8 for cp1252.
        content = (
            str(min(matches, key=lambda m: _ENCODINGS.index(m.encoding), default="\0"))
            .replace("\u00a0", " ")
            .encode()
        )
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
                    [" ".join(cell.split()) if isinstance(cell, str) else cell for cell in row]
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
