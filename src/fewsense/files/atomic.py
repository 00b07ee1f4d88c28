"""Outputs appear whole or not at all, and never replace an input."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fewsense.errors import FewsenseError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Return the path to write, or refuse one that is an input or has no folder."""
    target = Path(path)
    if not target.parent.is_dir():
        raise FewsenseError(f"The folder of {target} does not exist. Create {target.parent} first.")
    # A VTK series keeps its steps in a folder of its own name.
    folder = (target.with_suffix("") if target.suffix == ".pvd" else target).resolve()
    for source in map(Path, inputs):
        if folder in source.resolve().parents:
            raise FewsenseError(f"{folder} holds the input {source}. Name another output.")
        if target.exists() and source.exists() and target.samefile(source):
            raise FewsenseError(
                f"{target} is an input and would be overwritten. Name another output."
            )
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it into place on success."""
    target = check_output(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".fewsense-") as folder:
            scratch = Path(folder) / target.name
            yield scratch
            _move(scratch, target)
    except OSError as error:
        raise FewsenseError(
            f"Could not write {target}: {error.strerror or error}. Check the name, the permissions "
            "and the free space; an earlier file of that name is unchanged."
        ) from error


@contextmanager
def replacing_folder(path: PathLike, is_earlier_output: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield an empty scratch folder that, on success, takes the place of an earlier output."""
    target = Path(path)
    if target.exists() and not (
        target.is_dir() and (not any(target.iterdir()) or is_earlier_output(target))
    ):
        raise FewsenseError(
            f"{target} exists and holds more than an earlier output of fewsense, so it is left "
            "alone. Name another output."
        )
    with replacing(target) as scratch:
        scratch.mkdir()
        yield scratch


def _move(scratch: Path, target: Path) -> None:
    if not (scratch.is_dir() and target.is_dir()):
        scratch.replace(target)
        return
    # No system call swaps two full folders, so the earlier one steps aside first.
    earlier = target.rename(scratch.with_name(scratch.name + ".earlier"))
    try:
        scratch.rename(target)
    except BaseException:
        earlier.rename(target)
        raise
