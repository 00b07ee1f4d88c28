"""Progress of long work: silent unless a caller, such as the command line, listens."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Listener = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def track(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """Return the items, counted off under `label` if somebody listens."""
    listener = _listener.get()
    return items if listener is None else listener(items, label, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Pass every tracked loop through `listener(items, label, total)`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
