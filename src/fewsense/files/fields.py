"""Example fields from the files that people have."""

import glob
import os
import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

import xarray as xr

from fewsense.errors import FewsenseError, listed
from fewsense.files.atomic import PathLike
from fewsense.files.request import Request

Source = PathLike | Iterable[PathLike]

# Each module has read(paths, request) and is imported only when its format is met.
_FORMATS = {
    "netcdf": ".nc .nc4 .cdf .netcdf .zarr",
    "numpy_files": ".npy .npz",
    "matlab": ".mat",
    "hdf5": ".h5 .hdf5 .hdf .he5",
    "field_tables": ".csv .tsv .txt .dat .vec .tec .xls .xlsx .xlsm",
    "vtk": ".vtk .vtu .vtp .vts .vtr .vti .pvtu .vtm .vtkhdf .pvd .series .xdmf .xmf .foam",
}
_READERS = {suffix: name for name, suffixes in _FORMATS.items() for suffix in suffixes.split()}


def open_fields(
    source: Source,
    *,
    variables: str | Iterable[str] | None = None,
    sample_dim: str | int | None = None,
    dims: Iterable[str] = (),
    location: str | None = None,
    stations: PathLike | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    missing: Iterable[float] = (),
) -> xr.Dataset:
    """Open a file, a folder, a glob or a list of them as fields, samples first.

    `variables` picks fields; a vector's name picks its components. `sample_dim` is the name, or
    in a bare array the number, of the axis that counts the samples; `dims` names all axes of
    such an array. `location` is "point" or "cell" on a mesh that has both. `missing` lists stored
    numbers that mark gaps. For tables, `stations` is a table of station names and coordinates,
    `day_first` settles 01/02/2024, `decimal` settles 1,234, and `sheet` names a worksheet.

    `attrs["notes"]` of the result says, one sentence a line, what was skipped or assumed.
    """
    paths = input_paths(source)
    readers = {_reader(path) for path in paths}
    if len(readers) > 1:
        raise FewsenseError(
            f"The files are of different formats ({listed(sorted({p.suffix for p in paths}))}). "
            "Narrow the pattern to one format."
        )
    repeated = len({path.stem for path in paths}) < len(paths)
    request = Request(
        root=Path(os.path.commonpath([path.absolute() for path in paths])) if repeated else None,
        variables=(variables,) if isinstance(variables, str) else tuple(variables or ()),
        sample_dim=None if sample_dim is None else str(sample_dim),
        dims=tuple(dims.split(",") if isinstance(dims, str) else dims),
        location=location,
        stations=None if stations is None else Path(stations),
        day_first=day_first,
        decimal=decimal,
        sheet=sheet,
        missing=tuple(missing),
    )
    fields: xr.Dataset = import_module(f"fewsense.files.{readers.pop()}").read(paths, request)
    fields.attrs["notes"] = "\n".join(request.notes)
    return fields


def input_paths(source: Source) -> list[Path]:
    """Return the files meant, each once, in natural order: step2 comes before step10."""
    items = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not items:
        raise FewsenseError("No files were given. Name a file, a folder or a pattern.")
    paths = list(dict.fromkeys(path for item in items for path in _expand(Path(item).expanduser())))
    # 0.5 follows 0.25 as a time, but ParaView's data0.9 and data0.10 count steps.
    fractions = [(re.findall(r"\d\.(\d+)", path.name) or [""])[-1] for path in paths]
    counted = len({len(digits) for digits in fractions if digits}) > 1 and any(
        len(digits) > 1 and digits.endswith("0") for digits in fractions
    )
    number = re.compile(r"(\d+)" if counted else r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)")

    def key(path: Path) -> list[object]:
        parts = number.split(str(path.with_suffix("") if path.suffix in _READERS else path))
        return [float(part) if index % 2 else part.casefold() for index, part in enumerate(parts)]

    return sorted(paths, key=key)


def _expand(path: Path) -> list[Path]:
    if not path.exists():
        # Path.glob takes no absolute patterns.
        matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not matches:
            raise FewsenseError(f"No file matches {path}. Check the name and the working folder.")
        return [found for match in matches for found in _expand(Path(match))]
    if not path.is_dir() or _reader_or_none(path):
        return [path]
    inside = [
        entry
        for entry in sorted(path.iterdir())
        if _reader_or_none(entry) and not entry.name.startswith((".", "~$"))
    ]
    indexes = [entry for entry in inside if entry.suffix in (".pvd", ".series", ".xdmf", ".xmf")]
    if not inside:
        raise FewsenseError(f"The folder {path} holds no file of a known format. Name the files.")
    return indexes or inside


def _reader_or_none(path: Path) -> str | None:
    if not path.is_dir():
        return _READERS.get(path.suffix.lower())
    if path.suffix == ".zarr" or (path / "zarr.json").exists() or (path / ".zgroup").exists():
        return "netcdf"
    return "vtk" if (path / "system" / "controlDict").exists() else None


def _reader(path: Path) -> str:
    reader = _reader_or_none(path)
    if reader is None:
        raise FewsenseError(
            f"The suffix of {path} names no format that holds fields. Use one of "
            f"{' '.join(_READERS)}."
        )
    return reader
