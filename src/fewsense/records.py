"""The dataclasses that a model file may hold. Nothing else is ever built from a file."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

Record = TypeVar("Record")
RecordType = TypeVar("RecordType", bound=type)

RECORDS: dict[str, type] = {}


def stored(tag: str) -> Callable[[RecordType], RecordType]:
    """Let a dataclass into model files under `tag`.

    Its fields become part of the file format (docs/model-file.md): changing them needs a new
    format version and a migration.
    """

    def register(record: RecordType) -> RecordType:
        RECORDS[tag] = record
        # Copies and process pools get the fields alone: caches hold factors that cannot travel.
        record.__getstate__ = contents  # type: ignore[assignment, method-assign]
        return record

    return register


def contents(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields by name."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def assembled(kind: type[Record], /, **values: Any) -> Record:
    """Return a dataclass from all its fields, known to be right, without its costly checks."""
    record = object.__new__(kind)
    record.__dict__.update(values)
    return record


def unchecked(record: Record, /, **changes: Any) -> Record:
    """Return a copy with some fields changed, without the dataclass's costly checks."""
    return assembled(type(record), **(contents(record) | changes))
