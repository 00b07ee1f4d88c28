"""Memory maps, read without their pages piling up in the process."""

import errno
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fewsense.arrays import Array
from fewsense.errors import FewsenseError
from fewsense.memory import amount
from fewsense.parallel import spans

# The stretch of a file that is touched between two releases.
WINDOW_BYTES = 2**27
# The system may map this much around a page that is touched.
_AROUND = 2**21


def owner(array: Any) -> np.memmap | None:
    """Return the map that an array is a view of, if its pages can be dropped without loss."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            # Changes to a copy-on-write map live only in its pages.
            return array if array.mode != "c" and hasattr(mmap, "MADV_DONTNEED") else None
        array = array.base
    return None


def release(view: Array) -> None:
    """Hand the pages behind a view of a memory map back to the system's file cache."""
    if (whole := owner(view)) is None or not view.size:
        return
    mapping: Any = whole.base
    origin = byte_bounds(np.frombuffer(mapping, np.uint8))[0]
    low, high = (bound - origin for bound in byte_bounds(view))
    start = max(low // _AROUND - 1, 0) * _AROUND
    mapping.madvise(mmap.MADV_DONTNEED, start, min(high + _AROUND, len(mapping)) - start)


def windows(view: Array) -> Iterator[tuple[slice, ...]]:
    """Yield indices that cover a view in the file's order, releasing each after its use."""
    axis = int(np.argmax(np.abs(view.strides) * (np.array(view.shape) > 1)))
    for span in spans(view.shape[axis], max(WINDOW_BYTES // max(abs(view.strides[axis]), 1), 1)):
        index = (*[slice(None)] * axis, span)
        yield index
        release(view[index])


def copied(view: Array) -> Array:
    """Return a view of a memory map as an ordinary array."""
    values = np.empty_like(view, subok=False)
    for index in windows(view):
        values[index] = view[index]
    return values


def write(view: Array, values: Array) -> None:
    """Put values in a view, which may be of a memory map."""
    for index in windows(view):
        view[index] = values[index]


def scratch(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Return an array in a nameless temporary file, which goes when the array does."""
    # Python would pass over a TMPDIR that it cannot write in, for a /tmp that may be memory.
    folder = os.environ.get("TMPDIR") or tempfile.gettempdir()
    size = prod(shape) * dtype.itemsize
    try:
        if size > (free := shutil.disk_usage(folder).free):
            raise OSError(f"{amount(free)} is free")
        with tempfile.TemporaryFile(dir=folder) as file:
            _reserve(file.fileno(), size)
            return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
    except OSError as error:
        raise FewsenseError(
            f"The snapshots need a temporary copy of {amount(size)} in {folder}, which could not "
            f"be made: {error.strerror or error}. Set TMPDIR to a folder with that much room. "
            "Snapshots without gaps need no copy if they are stored without chunks, as in a .npy "
            "file."
        ) from error


def _reserve(descriptor: int, size: int) -> None:
    """Claim a file's room now: a disk that fills up under a memory map kills the process."""
    if hasattr(os, "posix_fallocate"):
        try:
            os.posix_fallocate(descriptor, 0, size)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):  # not every file system can
                raise
