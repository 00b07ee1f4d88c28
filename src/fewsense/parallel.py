"""Work on many points, cut into blocks that stay in cache and shared among threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from threading import current_thread
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_VALUES = 2**18


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Return threads that stay, as starting them costs milliseconds. A fork needs its own."""
    return ThreadPoolExecutor(threads, thread_name_prefix=__name__)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Return a context for many small products, which BLAS threads only slow down."""
    return _blas().limit(limits=1)


def spans(length: int, step: int) -> list[slice]:
    """Return consecutive slices of at most `step` that cover `length`."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def blocks(columns: int, rows: int) -> list[slice]:
    """Return column ranges of a matrix that fit in cache, yet keep BLAS efficient."""
    return spans(columns, max(BLOCK_VALUES // max(rows, 1), 1024))


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield the results in order, using as many threads as BLAS was given.

    Threads over whole blocks also share out NumPy's single-threaded steps between the products.
    """
    threads = max((library.num_threads for library in _blas().lib_controllers), default=1)
    if len(items) < 2 or threads < 2 or current_thread().name.startswith(__name__):
        yield from map(function, items)
        return
    with one_blas_thread():
        yield from _pool(threads, os.getpid()).map(function, items)


def for_blocks(function: Callable[[slice], object], columns: int, rows: int) -> None:
    """Call `function` on every block of columns, for its effect."""
    pieces = blocks(columns, rows)

    def run(group: slice) -> None:
        for piece in pieces[group]:
            function(piece)

    for _ in in_threads(run, spans(len(pieces), max(len(pieces) // 16, 4))):
        pass
