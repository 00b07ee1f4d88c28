"""The error that the library raises about its input."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class FewsenseError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


def listed(names: Iterable[object], limit: int = 8) -> str:
    """Return names as they appear in a message, cut short after `limit`."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more


def unknown(what: str, name: object, accepted: Iterable[object]) -> FewsenseError:
    """Return the error for a name that is not among the accepted ones."""
    return FewsenseError(f"Unknown {what} {name!r}. Use one of {listed(accepted, 20)}.")


def optional(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise FewsenseError(
            f"This needs {module}, which could not be imported ({error}). Install fewsense's "
            f"{extra!r} extra: pip install '.[{extra}]' in its source folder."
        ) from error
