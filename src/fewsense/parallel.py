"""Work on many points, cut into blocks that stay in cache and shared among threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_VALUES = 2**18


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> AbstractContextManager[Any]:
    """Return a context for many small products, which BLAS threads only slow down."""
    return _blas().limit(limits=1)


def spans(length: int, step: int) -> list[slice]:
    """Return consecutive slices of at most `step` that cover `length`."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def blocks(columns: int, rows: int) -> list[slice]:
    """Return column ranges of a matrix that fit in cache, yet keep BLAS efficient."""
    return spans(columns, max(BLOCK_VALUES // max(rows, 1), 512))


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield the results in order, using as many threads as BLAS was given.

    Threads over whole blocks also share out NumPy's single-threaded steps between the products.
    """
    threads = max((library.num_threads for library in _blas().lib_controllers), default=1)
    if len(items) < 2 or threads < 2:
        yield from map(function, items)
        return
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items)


def for_blocks(function: Callable[[slice], object], columns: int, rows: int) -> None:
    """Call `function` on every block of columns, for its effect."""
    pieces = blocks(columns, rows)

    def run(group: slice) -> None:
        for piece in pieces[group]:
            function(piece)

    for _ in in_threads(run, spans(len(pieces), max(len(pieces) // 16, 4))):
        pass
