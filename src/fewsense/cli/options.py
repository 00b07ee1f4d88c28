"""Options that several commands share."""

import csv
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from fewsense.cli.cluster import connect
from fewsense.cli.console import tell
from fewsense.errors import FewsenseError

if TYPE_CHECKING:
    import xarray as xr

READING = Group("Reading files", sort_key=9)

Output = Annotated[Path, Parameter(alias="-o")]
OptionalOutput = Annotated[Path | None, Parameter(alias="-o")]
Flag = Annotated[bool, Parameter(negative=())]
Names = Annotated[list[str], Parameter(negative=(), show_default=False)]


@Parameter(name="*", group=READING)
@dataclass(kw_only=True)
class TableOptions:
    """How to read a table.

    Parameters
    ----------
    day_first
        Whether 01/02/2024 is the first of February.
    decimal
        The decimal mark, where 1,234 could be either.
    sheet
        The worksheet of an xlsx file.
    missing
        A number that marks a missing value, such as -999. May be repeated.
    """

    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None
    decimal: str | None = None
    sheet: str | None = None
    missing: Annotated[list[float], Parameter(negative=(), show_default=False)] = field(
        default_factory=list
    )

    def table_settings(self) -> dict[str, Any]:
        """Return the keywords of the readers."""
        return {name: getattr(self, name) for name in ("day_first", "decimal", "sheet", "missing")}


@Parameter(name="*", group=READING)
@dataclass(kw_only=True)
class FieldOptions(TableOptions):
    """How to read fields.

    Parameters
    ----------
    var
        A variable to use. Repeat it, or separate names with commas.
    samples
        Use only samples START:STOP[:STEP], counted from 0 as in Python.
    sample_dim
        The name or number of the axis that counts the samples.
    dims
        The names of all axes of a bare array, separated by commas.
    location
        Whether to take a mesh's point or cell data.
    stations
        A table of station names and coordinates.
    scheduler
        The address of a Dask scheduler, whose workers then read the NetCDF or Zarr files.
    """

    var: Names = field(default_factory=list)
    samples: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    sample_dim: str | None = None
    dims: str = ""
    location: Literal["point", "cell"] | None = None
    stations: Path | None = None
    scheduler: str | None = None

    def inputs(self, files: list[str]) -> list[Path]:
        """Return every file that will be read."""
        from fewsense.files.fields import input_paths

        return input_paths(files) + ([self.stations] if self.stations else [])

    def words(self) -> list[str]:
        """Return the options that were given, other than --var, as they would be typed."""
        words = {None: [], True: ["--day-first"], False: ["--month-first"]}[self.day_first]
        fields = ("samples", "sample_dim", "dims", "location", "stations", "scheduler")
        for name in (*fields, "decimal", "sheet"):
            if value := getattr(self, name):
                words.append(f"--{name.replace('_', '-')}={value}")
        return words + [f"--missing={number}" for number in self.missing]

    def open(self, files: list[str], variables: list[str] | None = None) -> "xr.Dataset":
        """Return the fields, after telling the user what the reader assumed."""
        from fewsense.files.fields import open_fields
        from fewsense.files.series import sample_dim

        if self.scheduler:
            connect(self.scheduler)
        fields = open_fields(
            files,
            variables=split(self.var) or variables,
            sample_dim=self.sample_dim,
            dims=split([self.dims]),
            location=self.location,
            stations=self.stations,
            **self.table_settings(),
        )
        tell(fields.attrs["notes"])
        if self.scheduler and not all(variable.chunks for variable in fields.values()):
            tell("Workers read only NetCDF and Zarr, so these files are handled on this machine.")
        if self.samples is None:
            return fields
        sample = sample_dim(fields)
        chosen = fields.isel({sample: _range(self.samples)})
        if not chosen.sizes[sample]:
            raise FewsenseError(
                f"--samples {self.samples} leaves none of the {fields.sizes[sample]} samples. They "
                "count from 0, and STOP is left out."
            )
        return chosen


def split(values: list[str]) -> list[str]:
    """Return the items of a repeated or comma-separated option. Double quotes protect a comma."""
    rows = csv.reader(values, skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]


def array_file(text: str) -> tuple[Path, str | None]:
    """Return the path, and the variable in a text such as masks.nc:land."""
    found = re.fullmatch(r"(.+\.(?:nc4?|cdf)):([^/\\]+)", text)
    return (Path(found[1]), found[2]) if found else (Path(text), None)


def numbers_by_name(values: list[str], option: str) -> Any:
    """Return None, a number, a list of numbers, or a mapping from items such as T=0.1."""
    items = [item.rpartition("=") for item in split(values)]
    try:
        if any(name for name, _, _ in items):
            if not all(name for name, _, _ in items):
                raise ValueError("some have no name")
            return {name: float(number) for name, _, number in items}
        found = [float(number) for _, _, number in items]
    except ValueError as error:
        raise FewsenseError(
            f"{option} takes numbers, or NAME=NUMBER for each, but got {' '.join(values)!r}."
        ) from error
    return found[0] if len(found) == 1 else found or None


def _range(text: str) -> slice:
    try:
        parts = [int(part) if part.strip() else None for part in text.split(":")]
        if len(parts) in (2, 3) and parts[2:] != [0]:
            return slice(*parts)
    except ValueError:
        pass
    raise FewsenseError(f"--samples takes START:STOP, such as 0:40 or 40:, but got {text!r}.")
