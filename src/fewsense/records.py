"""The dataclasses that a model file may hold. Nothing else is ever built from a file."""

from collections.abc import Callable
from typing import TypeVar

Record = TypeVar("Record", bound=type)

RECORDS: dict[str, type] = {}


def stored(tag: str) -> Callable[[Record], Record]:
    """Let a dataclass into model files under `tag`.

    Its fields become part of the file format (docs/model-file.md): changing them needs a new
    format version and a migration.
    """

    def register(record: Record) -> Record:
        RECORDS[tag] = record
        return record

    return register
