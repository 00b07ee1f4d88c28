"""The options that say where sensors may go, and the text of a region."""

import operator
import re
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Group, Parameter

from fewsense.cli.console import tell
from fewsense.cli.options import Names, array_file
from fewsense.errors import FewsenseError

if TYPE_CHECKING:
    from fewsense.placement.regions import Region
    from fewsense.placement.rules import Constraint

_EXAMPLES = {
    "box": "box:x=0..1,y=2..3",
    "ball": "ball:x=0,y=2,radius=0.5",
    "cylinder": "cylinder:x=0..0,y=0..0,z=0..1,radius=0.5",
}


@Parameter(name="*", group=Group("Constraints", sort_key=5))
@dataclass(kw_only=True)
class ConstraintOptions:
    """Where sensors may go.

    Parameters
    ----------
    forbid
        A region without sensors: box:x=0..1,y=2..3 or ball:lat=50,lon=0,radius=300km or a file
        such as coast.geojson or mask.nc. Put not: before it for the outside. May be repeated.
    allow
        Place sensors only in this region. Repeat it for several.
    candidates
        A table of the only positions that can take a sensor.
    spacing
        The least distance between sensors, such as 0.3 or "500 km".
    quota
        How many sensors a region holds: 2@REGION, 2..@REGION, ..3@REGION or 2..3@REGION. May be
        repeated.
    budget
        The most that the new sensors may cost together.
    costs
        What a sensor costs: a number, a file such as cost.nc, or a table of positions with a column
        named cost.
    """

    forbid: Names = field(default_factory=list)
    allow: Names = field(default_factory=list)
    candidates: Path | None = None
    spacing: str | None = None
    quota: Names = field(default_factory=list)
    budget: float | None = None
    costs: str | None = None

    def constraints(self, decimal: str | None = None) -> list["Constraint"]:
        """Return the constraints, with their files read. `decimal` is the mark in their tables."""
        from fewsense.placement.constraints import Allow, Budget, Forbid, Spacing

        found: list[Constraint] = [Forbid(parse_region(text)) for text in self.forbid]
        if self.allow:
            found.append(Allow(reduce(operator.or_, map(parse_region, self.allow))))
        if self.candidates is not None:
            found.append(Allow(_places(self.candidates, decimal)))
        if self.spacing is not None:
            found.append(Spacing(self.spacing))
        if self.budget is not None and self.costs is not None:
            found.append(Budget(_costs(self.costs, decimal), self.budget))
        elif self.budget is not None or self.costs is not None:
            raise FewsenseError("--budget and --costs go together. Give both.")
        return found + [_quota(text) for text in self.quota]

    def inputs(self) -> list[Path]:
        """Return every file that will be read."""
        regions = [*self.forbid, *self.allow, *(text.partition("@")[2] for text in self.quota)]
        paths = [path for text in regions for path in region_inputs(text)]
        if self.costs is not None and not _is_number(self.costs):
            paths.append(array_file(self.costs)[0])
        return paths + ([self.candidates] if self.candidates else [])


def parse_region(text: str) -> "Region":
    """Return the region that a shape or a file's name stands for."""
    from fewsense.files.regions import read_region

    kind, _, rest = text.partition(":")
    if kind == "not":
        return ~parse_region(rest)
    if kind not in _EXAMPLES:
        path, variable = array_file(text)
        if not path.exists():
            raise FewsenseError(
                f"{text!r} is neither a file nor a shape such as {' or '.join(_EXAMPLES.values())}."
            )
        return read_region(path, variable)
    try:
        return _shape(kind, rest)
    except FewsenseError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise FewsenseError(f"Cannot read {text!r}. Write it like {_EXAMPLES[kind]}.") from error


def region_inputs(text: str) -> list[Path]:
    """Return the file that a region's text names, if any."""
    kind, _, rest = text.partition(":")
    if kind == "not":
        return region_inputs(rest)
    return [] if kind in _EXAMPLES else [array_file(text)[0]]


def _shape(kind: str, text: str) -> "Region":
    from fewsense.placement.shapes import Ball, Box, Cylinder

    pairs = [item.split("=") for item in text.split(",")]
    given = {name.strip(): value.strip() for name, value in pairs}
    if len(given) < len(pairs) or "..." in text:
        raise ValueError("a coordinate is repeated, or a range is ambiguous")
    radius = "" if kind == "box" else given.pop("radius")
    if kind == "ball":
        return Ball({name: float(value) for name, value in given.items()}, radius)
    ranges = {name: value.split("..") for name, value in given.items()}
    first = {name: float(low or "-inf") for name, (low, _) in ranges.items()}
    last = {name: float(high or "inf") for name, (_, high) in ranges.items()}
    return Box(first, last) if kind == "box" else Cylinder(first, last, radius)


def _quota(text: str) -> "Constraint":
    from fewsense.placement.constraints import Quota

    found = re.fullmatch(r"(\d*)(\.\.)?(\d*)@(.+)", text)
    if not found or not (found[1] or found[3]):
        raise FewsenseError(
            f"Cannot read --quota {text!r}. Write 2@REGION for exactly two, 2..@REGION for at "
            "least two, or ..2@REGION for at most two."
        )
    low, high = (int(digits) if digits else None for digits in (found[1], found[3]))
    region = parse_region(found[4])
    return Quota(region, low, high) if found[2] else Quota(region, exactly=low)


def _places(path: Path, decimal: str | None) -> Any:
    from fewsense.files.places import read_places
    from fewsense.files.request import Request

    request = Request(decimal=decimal)
    places = read_places(path, request)
    tell(request.notes)
    return places


def _costs(text: str, decimal: str | None) -> Any:
    from fewsense.files.places import TABLES
    from fewsense.files.regions import read_array

    if _is_number(text):
        return float(text)
    path, variable = array_file(text)
    return _places(path, decimal) if path.suffix.lower() in TABLES else read_array(path, variable)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text))
