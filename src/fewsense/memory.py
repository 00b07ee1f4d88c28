"""A quick refusal of work that cannot fit in memory."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec

from fewsense.errors import FewsenseError

# Smaller arrays are not worth the import that finds the limit.
UNCHECKED_BYTES = 2**30


@cache
def limit() -> int:
    """Return the bytes of memory here. Dask's figure also heeds a container's limit."""
    if find_spec("distributed"):
        return int(import_module("distributed.system").memory_limit())
    return int(import_module("psutil").virtual_memory().total)


def fits(values: int) -> bool:
    """Return whether the memory holds so many float64 values."""
    return 8 * values <= UNCHECKED_BYTES or 8 * values <= limit()


def require(values: int, what: str, remedy: str) -> None:
    """Refuse `what` if so many float64 values are more than the memory holds."""
    if not fits(values):
        raise FewsenseError(
            f"{what} would need {amount(8 * values)} of memory, and there is {amount(limit())}. "
            f"{remedy}"
        )


def amount(size: int) -> str:
    """Return a number of bytes as it appears in a message."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
