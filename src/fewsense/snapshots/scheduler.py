"""Handing tasks to a `dask.distributed` cluster, and taking their results.

Arrays' graphs are never optimised. Fusing gives one key different tasks in different passes, which
corrupts a scheduler that still knows the earlier ones, as it does while it holds a fill.
"""

import sys
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import reduce
from operator import add
from typing import Any

from fewsense.errors import FewsenseError, optional
from fewsense.parallel import spans
from fewsense.progress import track

# How many terms one task adds up.
FAN_IN = 4


def active_client() -> Any:
    """Return the `dask.distributed` client that Dask would compute on, or None."""
    if "distributed" not in sys.modules:
        return None
    return getattr(optional("dask.base", "dask").get_scheduler(), "__self__", None)


def is_dask(array: Any) -> bool:
    """Return whether an array is Dask's, without importing Dask."""
    return hasattr(array, "to_delayed")


def client_for(*arrays: Any) -> Any:
    """Return the active client if all the arrays are Dask's, and else None."""
    return active_client() if all(map(is_dask, arrays)) else None


def total(client: Any, terms: Sequence[Any], label: str) -> Any:
    """Return the sum of delayed terms."""
    finished = map(optional("dask", "dask").delayed(_nothing), terms)  # for the progress bar
    *_, found = computed(client, [*finished, summed(terms)], label)
    return found


def _nothing(_: Any) -> None:
    return None


def persisted(client: Any, collections: list[Any]) -> list[Any]:
    """Start work whose results stay on the workers. What the collections share is done once."""
    with _quietly():
        return list(client.persist(collections, optimize_graph=False))


def summed(terms: Sequence[Any]) -> Any:
    """Return a delayed sum: a fixed tree, whichever worker is first or is lost."""
    delayed = optional("dask", "dask").delayed
    while len(terms) > 1:
        terms = [delayed(reduce)(add, terms[span]) for span in spans(len(terms), FAN_IN)]
    return terms[0]


def computed(client: Any, tasks: list[Any], label: str) -> Generator[Any]:
    """Yield the results in order, and let the workers forget each once it is here."""
    with _quietly():
        futures = client.compute(tasks)
    try:
        for future in track(futures, label, len(futures)):
            with _explained():
                result = future.result()
            yield result
            future.release()
    finally:
        for future in futures:
            future.release()


def fetched(array: Any) -> Any:
    """Return a Dask array's values, from the cluster if there is one."""
    if active_client() is None:
        return array.compute()
    with _explained():
        return array.compute(optimize_graph=False)


def is_lost(array: Any) -> bool:
    """Return whether an array was kept on workers for a client that has since closed."""
    if not is_dask(array):
        return False
    futures = optional("distributed", "dask").futures_of(array)
    return any(future.client.status == "closed" for future in futures)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (optional("distributed", "dask").KilledWorker, CancelledError) as error:
        raise FewsenseError(
            f"The cluster gave up on the work: {error} Check that the scheduler is up, that the "
            "workers have fewsense and the files, and that each thread has 2 GB of memory."
        ) from error


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        # Arguments go in the graph because scattered ones would be lost with their worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
