"""COMSOL's spreadsheet export: % comments, coordinates, then a column an expression and step."""

import re
from pathlib import Path

from fewsense.errors import FewsenseError
from fewsense.files.columns import read_positions, read_values
from fewsense.files.headers import position
from fewsense.files.layout import NUMBER, Layout, split
from fewsense.files.points import Snapshot
from fewsense.files.request import Request
from fewsense.files.sheets import parse
from fewsense.files.text import first_lines

_SETTING = r"[^\s=,;]+=[^\s,;]+"
_COLUMN = re.compile(rf"\S+(?: \([^@]*?\))?(?: @ (?:\d+: )?{_SETTING}(?:[,;] {_SETTING})*)?")


def recognises(content: bytes) -> bool:
    """Say whether the text starts as COMSOL's does."""
    return bool(re.search(rb"(?m)^\"?% *Dimension\b", content[:4096].replace(b"\r", b"\n")))


def snapshots(content: bytes, path: Path, request: Request) -> list[Snapshot]:
    """Return a snapshot for each time or set of parameters."""
    lines = [line.lstrip('"') if line.startswith('"%') else line for line in first_lines(content)]
    facts = dict(
        re.findall(r"(?m)^% *([A-Z][a-z ]+)[:,;\t][\s,;\"]*([^\s,;\"]+)", "\n".join(lines))
    )
    layout = _layout(lines, path)
    headers = [header.partition("@") for header in layout.header]
    names = [name.strip() for name, _, _ in headers]
    sheet = parse(content, path, request, layout=Layout(layout.separator, layout.line, names))
    if facts.get("Nodes", "").isdigit() and int(facts["Nodes"]) != len(sheet.body):
        raise FewsenseError(
            f"{path} announces {facts['Nodes']} nodes but has {len(sheet.body)} rows. It is cut "
            "short or not in the spreadsheet format. Export it again."
        )
    count = int(facts["Dimension"]) if facts.get("Dimension", "").isdigit() else 0
    axes = {position(name) or "xyz"[column]: column for column, name in enumerate(names[:count])}
    positions, _ = read_positions(sheet, axes)
    lengths = dict.fromkeys(axes, facts.get("Length unit", ""))
    steps: dict[str, list[int]] = {}
    for column in range(count, len(names)):
        steps.setdefault(headers[column][2].strip(), []).append(column)
    found = []
    for step, columns in steps.items():
        values, units = read_values(sheet, columns)
        timed = re.fullmatch(r"(?:\d+: )?t=([-+]?\d+\.?\d*(?:[eE][-+]?\d+)?)(?: \w+)?", step)
        time = float(timed[1]) if timed else None
        found.append(
            Snapshot(
                str(path), step or request.label(path), positions, values, lengths | units, time
            )
        )
    return found


def _layout(lines: list[str], path: Path) -> Layout:
    line = max(index for index, text in enumerate(lines) if text.startswith("%"))
    row = next((text for text in lines[line + 1 :] if text.strip()), "")
    heading = lines[line][1:].strip()
    for separator in ";\t, ":
        cells = [cell for cell in split(row, separator) if cell]
        if len(cells) < 2 or not NUMBER.fullmatch(cells[0]):
            continue
        # Names as long as the column is wide are only one blank apart.
        spaced = [re.split(r"\s{2,}|\t", heading), _COLUMN.findall(heading)]
        for header in [[cell for cell in split(heading, separator) if cell], *spaced]:
            if len(header) == len(cells):
                return Layout(separator, line, header)
    raise FewsenseError(
        f"{path}, line {line + 1}: the column names do not match the row below. Export COMSOL's "
        "data in the spreadsheet format, with its header."
    )
