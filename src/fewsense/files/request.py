"""What the caller said about the files, and how readers answer."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewsense.errors import FewsenseError, listed

VARIABLES = "variables= (--var)"
SAMPLE_DIM = "sample_dim= (--sample-dim)"


@dataclass(frozen=True)
class Request:
    """The options of one read, and the notes that it gathers for the user."""

    variables: tuple[str, ...] = ()
    sample_dim: str | None = None
    dims: tuple[str, ...] = ()
    location: str | None = None
    day_first: bool | None = None
    calendar: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    stations: Path | None = None
    missing: tuple[float, ...] = ()
    root: Path | None = None
    notes: list[str] = field(default_factory=list)

    def note(self, sentence: str) -> None:
        """Tell the user something, once however many files it holds for."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def label(self, path: Path) -> str:
        """Return the name of a file's sample: with its folders below `root` where names repeat."""
        return (
            path.stem
            if self.root is None
            else path.absolute().relative_to(self.root).with_suffix("").as_posix()
        )

    def choose(self, names: Iterable[object], path: Path | str) -> list[str]:
        """Return the names asked for, or all. A vector's name stands for its components."""
        known = [str(name) for name in names]
        chosen = []
        for wanted in self.variables:
            found = [name for name in known if name in (wanted, f"{wanted}_field")][:1]
            found = found or components(wanted, known)
            if not found:
                raise FewsenseError(
                    f"{path} has no variable {wanted!r}. Give {VARIABLES} one of "
                    f"{listed(known, 20)}."
                )
            chosen += found
        return list(dict.fromkeys(chosen)) or known


def component_names(name: str, count: int) -> list[str]:
    """Return the variables that an array of `count` components is split into."""
    if count == 1:
        return [name]
    return [f"{name}_{'xyz'[index] if count <= 3 else index}" for index in range(count)]


def components(vector: str, names: Iterable[str]) -> list[str]:
    """Return those of the names that are components of a vector or tensor."""
    endings = {"x", "y", "z", *map(str, range(9))}
    return [name for name in names if name[:-1] == f"{vector}_" and name[-1] in endings]


def without_markers(values: NDArray[Any], request: Request) -> NDArray[Any]:
    """Turn the numbers that solvers and loggers write for "no value" into NaN."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if max(-low, high) >= 1e30:
        request.note("Values of 1e30 and beyond, such as 1.797e308, are taken as gaps.")
        values = np.where(np.abs(values) >= 1e30, np.nan, values)
    for marker in (-9999.0, *request.missing):
        if low <= marker <= high and (found := values == marker).any():
            request.note(f"The value {marker:g} is taken as a gap.")
            values = np.where(found, np.nan, values)
    return values


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises about a damaged or foreign file into our error."""
    try:
        yield
    except (FewsenseError, MemoryError):
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        cause = os.strerror(error.errno) if error.errno else str(error).rstrip(".")
        raise FewsenseError(f"Could not read {path}: {cause}. Check the path.") from error
    except Exception as error:  # parsers raise a dozen unrelated types, and document few
        cause = str(getattr(error, "strerror", None) or error).strip() or type(error).__name__
        raise FewsenseError(
            f"Could not read {path} as {kind}: {cause.splitlines()[0].rstrip('.')}. Check that "
            "the file is complete and that its suffix matches its format."
        ) from error
