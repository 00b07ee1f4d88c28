"""Where a text table's header is, and which separator and decimal mark it uses."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

NUMBER = re.compile(r"[-+−]?(?:\d[\d.,]*|[.,]\d+)(?:[eEdD][-+]?\d+)?")
NO_VALUE = ["", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "na", "#N/A", "null", "NULL"]
NO_VALUE += ["None", "-", "--", "---", "–", "—"]
# A number whose one mark could be decimal or could group thousands.
GROUPED_OR_NOT = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
Known = Callable[[list[str]], int]  # counts the expected names in a row
_SEPARATORS = (";", "\t", "|", ",", " ")


@dataclass(frozen=True)
class Layout:
    """`separator` " " stands for any run of blanks. `line` counts from 0."""

    separator: str
    line: int
    header: list[str]


def split(line: str, separator: str) -> list[str]:
    """Return the cells of one line, without quotes or padding."""
    if '"' not in line:
        cells = line.split() if separator == " " else line.split(separator)
        return [cell.strip() for cell in cells]
    if separator != " " and separator not in line:
        return [line.strip().strip('"')]
    if separator == " ":
        line = line.replace("\t", " ").strip()
    rows = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


def find_layout(lines: list[str], known: Known | None) -> Layout:
    """Find the header among the first lines: by the names it is `known` to hold, or by shape."""
    tables = {
        separator: [split(line, separator) for line in lines]
        for separator in _SEPARATORS
        if separator == ";" or any(separator in line for line in lines)
    }
    if known:
        headers = [
            Layout(separator, index, _header(row, separator))
            for separator, rows in tables.items()
            for index, row in enumerate(rows)
        ]
        # A line such as "Sensor,s01" above the table loses to the header next to the numbers.
        scores = [
            (
                known(layout.header),
                layout.separator != " ",
                _numbers_below(tables[layout.separator], layout.line),
            )
            for layout in headers
        ]
        if max(scores)[0]:
            return headers[scores.index(max(scores))]
    counts = {
        separator: sum(_numbers(row) for row in rows[-10:] if len(row) > 1)
        for separator, rows in tables.items()
        if separator != " "
    }
    separator = max(counts, key=lambda separator: counts[separator])
    if not counts[separator]:
        separator = next((s for s in ",\t " if s in tables and len(tables[s][-1]) > 1), ";")
    line = _header_line(tables[separator])
    return Layout(separator, line, _header(tables[separator][line], separator))


def _numbers(row: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in row)


def _numbers_below(rows: list[list[str]], line: int) -> bool:
    below = next((row for row in rows[line + 1 :] if any(row)), [])
    return _numbers(below) > 0


def _extent(row: list[str]) -> int:
    return next((index for index in range(len(row), 0, -1) if row[index - 1]), 0)


def _header_line(rows: list[list[str]]) -> int:
    """Return the first of the lines that are as wide as the data and hold the most words."""
    extents = Counter(_extent(row) for row in rows if _numbers(row))
    width = max(extents, key=lambda extent: extents[extent] * extent, default=1)

    def score(row: list[str]) -> tuple[int, int]:
        words = sum(cell not in NO_VALUE for cell in row[:width]) - _numbers(row[:width])
        return min(_extent(row), width), words + (row[:1] == [""])

    scores = [score(row) for row in rows]
    return scores.index(max(scores))


def _header(row: list[str], separator: str) -> list[str]:
    cells = [plain(" ".join(cell.split())) for cell in row[: _extent(row)]]
    if separator == " " and cells[:1] in (["#"], ["%"]):
        return cells[1:]
    return [re.sub(r"^[#%]( |(?=[a-z]))", "", cell) for cell in cells[:1]] + cells[1:]


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark that most of the numbers prove to be decimal, if any does."""
    votes = Counter(
        marks[-1]
        for cell in cells
        if NUMBER.fullmatch(cell) and not GROUPED_OR_NOT.fullmatch(cell)
        if (marks := re.findall("[.,]", cell)) and marks.count(marks[-1]) == 1
    )
    return votes.most_common(1)[0][0] if votes else None


def guard(text: str) -> str:
    """Keep a spreadsheet from running the text as a formula."""
    return "'" + text if re.match(r"'*[=+\-@\t\r]", text) else text


def plain(text: str) -> str:
    """Undo `guard`, and join the accents that macOS stores apart from their letters."""
    text = unicodedata.normalize("NFC", text)
    return text[1:] if re.match(r"'+[=+\-@\t\r]", text) else text
