"""Tecplot's ASCII format, which PIV programs write too."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fewsense.arrays import Matrix
from fewsense.errors import FewsenseError
from fewsense.files.columns import roles, snapshot
from fewsense.files.layout import Layout
from fewsense.files.points import Snapshot
from fewsense.files.request import Request
from fewsense.files.sheets import Sheet, parse

_FIRST_ROW = re.compile(rb"[\r\n][ \t]*(?=[-+.\d])")
_QUOTED = r'"[^"]*"'


def recognises(content: bytes) -> bool:
    """Say whether the text starts as Tecplot's does."""
    return bool(re.search(rb"(?i)\bVARIABLES\s*=", content[:4096]))


def snapshots(content: bytes, path: Path, request: Request) -> list[Snapshot]:
    """Return a snapshot for each zone, or one for all where the zones are parts of a domain."""
    zones: list[Snapshot] = []
    header: list[str] = []
    start = lines = 0
    while row := _FIRST_ROW.search(content, start):
        heading = content[start : row.end()].decode()
        header = header or _variables(heading, path)
        lines += heading.count("\n")
        start = _next_zone(content, row.end())
        rows = content[row.end() : start]
        zones.append(_zone(rows, heading, header, lines, path, request))
        lines += rows.count(b"\n") if start < len(content) else 0
    if not zones:
        raise FewsenseError(f"{path} has no rows of numbers below its header. Export it again.")
    first = zones[0]
    if len(zones) == 1:
        return zones
    if len({zone.time for zone in zones}) > 1 or all(
        np.array_equal(zone.positions[axis], values)
        for zone in zones
        for axis, values in first.positions.items()
    ):
        return [
            replace(zone, source=f"zone {count} of {path}", label=f"{zone.label}:{count}")
            for count, zone in enumerate(zones, 1)
        ]
    request.note("Zones on different points are taken as parts of one snapshot.")
    positions = {a: np.concatenate([zone.positions[a] for zone in zones]) for a in first.positions}
    values = {name: np.concatenate([zone.values[name] for zone in zones]) for name in first.values}
    return [replace(first, positions=positions, values=values, shape=())]


def _next_zone(content: bytes, start: int) -> int:
    # No number holds a z, and looking for one byte is many times faster than a pattern.
    found = [at for letter in (b"Z", b"z") if (at := content.find(letter, start)) >= 0]
    if not found:
        return len(content)
    zone = re.compile(rb"(?im)^[ \t]*ZONE\b").search(content, max(start, min(found) - 80))
    return zone.start() if zone else len(content)


def _variables(heading: str, path: Path) -> list[str]:
    listing = re.search(
        rf"(?is)\bVARIABLES\s*=((?:{_QUOTED}|[^\"])*?)(?:\b(?:ZONE|DATASETAUXDATA)\b|$)", heading
    )
    if not listing:
        raise FewsenseError(f"{path} has numbers before its VARIABLES line. Move that line up.")
    names = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^\s,;"]+)', listing[1])]
    # Insight writes "U m/s" for U in m/s.
    return [re.sub(r"^(\w) (\w{1,2}|pixels?|\S+/\S+)$", r"\1 (\2)", n.strip()) for n in names]


def _zone(
    rows: bytes, heading: str, header: list[str], lines: int, path: Path, request: Request
) -> Snapshot:
    unquoted = re.sub(_QUOTED, '""', heading).upper()
    settings = dict(re.findall(r"(\w+)\s*=\s*([^\s,;]+)", unquoted.rpartition("ZONE ")[2]))
    if "VARSHARELIST" in settings or "PASSIVEVARLIST" in settings or "CELLCENTERED" in unquoted:
        raise FewsenseError(
            f"{path} has cell-centred variables, or ones that its zones share or leave out. Export "
            "every variable at the nodes of every zone."
        )
    nodes = settings.get("N", settings.get("NODES", ""))
    shape = tuple(int(settings[key]) for key in "KJI" if settings.get(key, "").isdigit())
    count = int(nodes) if nodes.isdigit() else math.prod(shape) if shape else None
    if "BLOCK" in settings.get("F", "") + settings.get("DATAPACKING", ""):
        table = _blocks(rows, len(header), count, nodes.isdigit(), path)
        body = pd.DataFrame(table, index=np.full(len(table), lines + 1))
        sheet = Sheet(path, header, lines, body, " ", ".", request)
    else:
        if nodes.isdigit():  # the elements follow the nodes
            rows = b"\n".join(rows.split(b"\n", int(nodes))[: int(nodes)])
        sheet = _point_sheet(rows, header, count, lines, path, request)
    time = re.fullmatch(r"[-+]?\d*\.?\d*(E[-+]?\d+)?", settings.get("SOLUTIONTIME", "none"))
    return snapshot(sheet, roles(sheet), float(time[0]) if time else None, shape)


def _point_sheet(
    rows: bytes, header: list[str], count: int | None, lines: int, path: Path, request: Request
) -> Sheet:
    """Read a zone that has a row for each point."""
    first_row = re.match(rb"[^\r\n]*", rows)[0]  # type: ignore[index]
    commas = first_row.count(b",") >= len(header) - 1 and b"\t" not in first_row
    separator = ";" if b";" in first_row else "," if commas else " "
    sheet = parse(rows, path, request, layout=Layout(separator, -1, header), lines_before=lines)
    if count not in (None, len(sheet.body)):
        raise FewsenseError(
            f"{path} announces {count:,} points but has {len(sheet.body):,} rows. It is cut "
            "short, or not in point format with one row a point. Export it again."
        )
    return sheet


def _blocks(rows: bytes, variables: int, count: int | None, meshed: bool, path: Path) -> Matrix:
    """Return a row for each point of a zone that lists one variable after the other."""
    words = rows.replace(b",", b" ").upper().replace(b"D", b"E").split()  # Fortran writes 1D+03
    needed = variables * (count or 0)
    try:
        numbers = np.array(words[:needed], dtype=float)
    except ValueError as error:
        raise FewsenseError(
            f"{path} has more than plain numbers in a block ({error}). Export it in point format."
        ) from error
    if not needed or len(words) < needed or (len(words) > needed and not meshed):
        raise FewsenseError(
            f"A zone of {path} announces {count or 0:,} points of {variables} variables but has "
            f"{len(words):,} numbers. Export it again."
        )
    return numbers.reshape(variables, -1).T
