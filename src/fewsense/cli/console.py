"""Results on standard output; notes and progress on standard error."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import AbstractContextManager
from itertools import chain
from typing import TYPE_CHECKING, Any

from fewsense.progress import listening

if TYPE_CHECKING:
    import pandas as pd

    from fewsense.model import Model

PATIENCE_SECONDS = 0.5


def progress_bars() -> AbstractContextManager[None]:
    """Return a context in which the outermost loop gets a bar once it has run for a while."""
    busy = False

    def follow(items: Iterable[Any], label: str, total: int | None) -> Iterator[Any]:
        nonlocal busy
        if busy:
            yield from items
            return
        total = len(items) if total is None and isinstance(items, Sized) else total
        busy, start, rest = True, time.monotonic(), iter(items)
        try:
            for done, item in enumerate(rest):
                if time.monotonic() - start > PATIENCE_SECONDS:
                    yield from _with_bar(chain([item], rest), label, total, done)
                    return
                yield item
        finally:
            busy = False

    return listening(follow)


def _with_bar(items: Iterable[Any], label: str, total: int | None, done: int) -> Iterator[Any]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        task = bars.add_task(label, total=total, completed=done)
        for item in items:
            yield item
            bars.advance(task)


def tell(notes: str | Iterable[str]) -> None:
    """Print what the user should know beside the result."""
    for note in notes.splitlines() if isinstance(notes, str) else notes:
        print(f"Note: {note}", file=sys.stderr)


def show_table(table: "pd.DataFrame", as_json: bool = False) -> None:
    """Print a table's columns, for people or for programs."""
    if as_json:
        show_json(records(table))
    else:
        print(table.to_string(index=False, float_format=_number, na_rep="-"))


def _number(value: float) -> str:
    # Six digits would put a map coordinate, such as 5412345.6 m, metres off.
    return f"{value:.3f}".rstrip("0").rstrip(".") if 1e3 <= abs(value) < 1e9 else f"{value:.6g}"


def show_sites(model: "Model") -> None:
    """Print the sites, and the units of their coordinates."""
    show_table(model.sites)
    space = model.estimator.sensors.space
    units = zip(space.names, space.units, strict=True)
    if stated := [f"{name} in {unit}" for name, unit in units if unit]:
        print(f"({', '.join(stated)})")


def records(table: "pd.DataFrame") -> Any:
    """Return a table as plain rows, with null for NaN."""
    return json.loads(table.to_json(orient="records", double_precision=15, date_format="iso"))


def show_json(value: Mapping[str, Any] | list[Any]) -> None:
    """Print a result for programs."""
    print(json.dumps(value, indent=1, ensure_ascii=False))
