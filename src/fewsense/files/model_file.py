"""The model file: a ZIP archive of one JSON document and plain arrays. See docs/model-file.md."""

import json
import pkgutil
import zipfile
from dataclasses import fields
from importlib import import_module
from math import prod
from typing import IO, Any

import numpy as np
from scipy import sparse

from fewsense.errors import FewsenseError
from fewsense.files.atomic import PathLike, replacing
from fewsense.model import Model
from fewsense.records import RECORDS, assembled, contents

FORMAT, VERSION = "fewsense-model", 1
INDEX = "model.json"
LARGEST_BYTES = 16 * 2**30
LARGEST_INDEX_BYTES = 64 * 2**20


def save(model: Model, path: PathLike) -> None:
    """Write a model to one file, which appears whole or not at all."""
    if not isinstance(model, Model):
        raise FewsenseError(f"save takes a model and then a path, but got {type(model).__name__}.")
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        writer = _Writer(archive)
        root = writer.encode(model)
        index = {"format": FORMAT, "version": VERSION, "model": root, "records": writer.records}
        archive.writestr(zipfile.ZipInfo(INDEX), json.dumps(index))


def load(path: PathLike, *, largest_bytes: int = LARGEST_BYTES) -> Model:
    """Read a model that `save` wrote. One that unpacks past `largest_bytes` is refused."""
    try:
        with zipfile.ZipFile(path) as archive:
            index = _index(archive, path, largest_bytes)
            model = _Reader(archive, index["records"]).decode(index["model"])
    except FewsenseError:
        raise
    except OSError as error:
        raise FewsenseError(f"Could not read {path}: {error.strerror}. Check its name.") from error
    except (
        zipfile.BadZipFile,
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        RuntimeError,
    ) as error:
        raise _foreign(path, error) from error
    if not isinstance(model, Model):
        raise _foreign(path, "it holds no model")
    return model


def _foreign(path: PathLike, cause: object) -> FewsenseError:
    return FewsenseError(
        f"{path} is not a fewsense model file, or is truncated or damaged ({cause}). Copy it "
        "again, or make a new one with fit."
    )


def _index(archive: zipfile.ZipFile, path: PathLike, largest_bytes: int) -> dict[str, Any]:
    if INDEX not in archive.namelist() or archive.getinfo(INDEX).file_size > LARGEST_INDEX_BYTES:
        raise _foreign(path, f"it has no usable {INDEX}")
    size = sum(member.file_size for member in archive.infolist())
    if size > largest_bytes:
        raise FewsenseError(
            f"{path} would unpack to {size:,} bytes, past the limit of {largest_bytes:,}. If you "
            "trust it and have the memory, raise the limit: fs.load(path, largest_bytes=...)."
        )
    index: dict[str, Any] = json.loads(archive.read(INDEX))
    if index["format"] != FORMAT:
        raise _foreign(path, "its format is another")
    if index["version"] > VERSION:
        raise FewsenseError(
            f"{path} has format version {index['version']}, from a newer fewsense; this one reads "
            f"up to version {VERSION}. Upgrade fewsense."
        )
    return index


class _Writer:
    """Turns values into JSON. Arrays and records that are used twice are written once."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.records: list[dict[str, Any]] = []
        self.seen: dict[int, tuple[Any, Any]] = {}
        self.tags = {kind: tag for tag, kind in RECORDS.items()}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, tuple | list):
            return [self.encode(item) for item in value]
        if isinstance(value, dict):
            return {"map": {key: self.encode(item) for key, item in value.items()}}
        if id(value) not in self.seen:
            self.seen[id(value)] = value, self._large(value)
        return self.seen[id(value)][1]

    def _large(self, value: Any) -> dict[str, Any]:
        if sparse.issparse(value):
            rows = sparse.csr_array(value)
            return {"sparse": self.encode([rows.data, rows.indices, rows.indptr, rows.shape])}
        if isinstance(value, np.ndarray):
            name = f"arrays/{len(self.archive.filelist)}.npy"
            with self.archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, version=(1, 0), allow_pickle=False)
            return {"array": name}
        if type(value) not in self.tags:
            raise FewsenseError(
                f"A {type(value).__name__} cannot go into a model file. Fit with fewsense's own "
                "bases and estimators to save the model."
            )
        encoded = {name: self.encode(item) for name, item in contents(value).items()}
        self.records.append({"type": self.tags[type(value)], "fields": encoded})
        return {"record": len(self.records) - 1}


class _Reader:
    """Rebuilds the records in order: each refers only to earlier ones."""

    def __init__(self, archive: zipfile.ZipFile, records: list[dict[str, Any]]) -> None:
        self.archive = archive
        self.arrays: dict[str, Any] = {}
        self.records: list[Any] = []
        for record in records:
            kind = RECORDS.get(record["type"]) or record_types()[record["type"]]
            values = {
                field.name: self.decode(record["fields"][field.name]) for field in fields(kind)
            }
            self.records.append(assembled(kind, **values))

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return tuple(self.decode(item) for item in value)
            case {"map": dict(items)}:
                return {key: self.decode(item) for key, item in items.items()}
            case {"record": int(number)}:
                return self.records[number]
            case {"sparse": parts}:
                *arrays, shape = self.decode(parts)
                matrix = sparse.csr_array(tuple(arrays), shape=shape)
                matrix.check_format()
                return matrix
            case {"array": str(name)}:
                if name not in self.arrays:
                    with self.archive.open(name) as member:
                        self.arrays[name] = _array(member, self.archive.getinfo(name).file_size)
                return self.arrays[name]
        return value


def _array(member: IO[bytes], size: int) -> Any:
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    if prod(shape) * dtype.itemsize != size - member.tell():
        raise ValueError("an array has another size than its header says")
    member.seek(0)
    return np.lib.format.read_array(member, allow_pickle=False)


def record_types() -> dict[str, type]:
    """Return every stored type by tag. Modules register theirs when they are first imported."""
    for package in ("priors", "bases", "estimation"):
        folder = import_module(f"fewsense.{package}")
        for module in pkgutil.walk_packages(folder.__path__, f"{folder.__name__}."):
            import_module(module.name)
    return RECORDS
