"""One stored array, read in this process with bounded memory and without repeated decoding."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from threading import RLock
from typing import Any

import numpy as np

from fewsense.arrays import Array, Indices, Matrix
from fewsense.parallel import spans
from fewsense.progress import track
from fewsense.snapshots import mapped, tiling
from fewsense.snapshots.blocks import flat, floating, plain
from fewsense.snapshots.scheduler import client_for, fetched, is_dask, persisted
from fewsense.snapshots.tiling import Box, Grid

# A lazy array up to this size is read once and kept.
LOADED_BYTES = 2**28
# The NetCDF library is not safe in threads; Zarr and Dask have threads of their own.
_READING = RLock()


class Source:
    """An array, samples first. A copy takes its place once its chunks stand in the way."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._band: tuple[slice, Array] = slice(0, 0), np.empty(0)

    @property
    def array(self) -> Any:
        array = self._array
        small = prod(array.shape) * array.dtype.itemsize <= LOADED_BYTES
        if small and not isinstance(array, np.ndarray) and client_for(array) is None:
            self._array = _read(array, (slice(None),))
        return self._array

    @property
    def in_memory(self) -> bool:
        return isinstance(self.array, np.ndarray) and mapped.owner(self.array) is None

    def only(self, samples: slice | Indices) -> Any:
        """Return the array of some samples, in rising order, without reading from a file."""
        if isinstance(samples, slice) or self.in_memory or is_dask(self.array):
            return self.array[samples]
        return _Chosen(self.array, samples)

    @cached_property
    def regrouped(self) -> Any:
        """A Dask array whose chunks suit slabs. If its own do not, the workers keep a copy."""
        array, shape = self.array, self.array.shape
        if tiling.slabs(shape, self._chunks) is not None:
            return array
        grid: Any = tiling.slabs(shape)
        (copy,) = persisted(client_for(array), [array.rechunk(tiling.lengths(grid))])
        return copy

    def read(self, box: Box) -> Array:
        """Return a piece as (samples, points), in its stored type."""
        return flat(_read(self.array, box))

    def slabs(self) -> list[tuple[slice, Box]]:
        """Return pieces with every sample, and their points."""
        grid = tiling.slabs(self.array.shape, self._chunks)
        if grid is None:
            self._copy_to_disk()
            return self.slabs()
        return [(tiling.points_of(box, self.array.shape), box) for box in tiling.boxes(grid)]

    def prepare(self, patches: Sequence[Indices]) -> None:
        """Take a copy if these sets of points would decode a chunk more than twice on average."""
        if (chunks := self._chunks) is None:
            return
        reads = sum(1 for points in patches for _ in tiling.holders(chunks, points))
        if reads > 2 * prod(map(len, chunks[1:])):
            self._copy_to_disk()

    def first(self) -> Array:
        """Return the first snapshot, flat."""
        shape = self.array.shape
        if self._chunks is None or client_for(self.array) is not None:
            return self.read((slice(0, 1),))[0]
        if len(self._chunks[0]) == 1 and tiling.slabs(shape, self._chunks) is None:
            self._copy_to_disk()  # this read decodes everything, and so would the next
            return self.first()
        values = np.empty((1, *shape[1:]))
        for box in tiling.boxes([[slice(0, 1)], *tiling.tiles(shape, self._chunks)[1:]]):
            values[box] = _read(self.array, box)
        return values.ravel()

    def rows(self, samples: slice) -> Array:
        """Return whole snapshots. Consecutive calls decode each chunk once."""
        chunks, (length, *grid) = self._chunks, self.array.shape
        start, stop, step = samples.indices(length)
        if chunks is None or step != 1 or stop - start in (0, length):
            return self.read((samples,))
        if tiling.widest(chunks[0]) > max(4 * tiling.SLAB_VALUES // prod(grid), 1):
            self._copy_to_disk()
            return self.rows(samples)
        held, values = self._band
        if not held.start <= start < held.stop:
            begin = next(each.start for each in chunks[0] if each.stop > start)
            held = slice(begin, next(each.stop for each in chunks[0] if each.stop >= stop))
            self._band = held, values = held, self.read((held,))
        part = values[start - held.start : stop - held.start]
        return part if stop <= held.stop else np.vstack([part, self.rows(slice(held.stop, stop))])

    @property
    def by_points(self) -> Any:
        """The Dask array to pick points from: the workers' copy, once a pass has made it."""
        return vars(self).get("regrouped", self.array)

    def columns(self, points: Indices) -> Matrix:
        """Return every sample at some points, from only the chunks that hold them."""
        array = self.array
        if self.in_memory:
            index: Any = (slice(None), *np.unravel_index(points, array.shape[1:]))
            return array[index]
        grid = tiling.tiles(array.shape, self._chunks)
        if isinstance(array, np.ndarray):
            grid = _windows(array)
        values = np.empty((array.shape[0], len(points)))
        pieces = tiling.boxes(grid[1:])
        for number, which, places in track(list(tiling.holders(grid, points)), "Reading points"):
            bounds = [
                slice(whole.start + int(place.min()), whole.start + int(place.max()) + 1)
                for whole, place in zip(pieces[number], places, strict=True)
            ]
            inside = (slice(None), *(place - place.min() for place in places))
            for samples in grid[0]:
                box = (samples, *bounds)
                piece = array[box] if isinstance(array, np.ndarray) else _read(array, box)
                values[samples, which] = piece[inside]
                mapped.release(piece)
        return values

    @property
    def _chunks(self) -> Grid | None:
        return tiling.stored_chunks(self.array)

    def _copy_to_disk(self) -> None:
        array = self.array
        pieces = tiling.boxes(tiling.tiles(array.shape, self._chunks))
        copy = None
        for box in track(pieces, "Copying the snapshots to a temporary file"):
            values = _read(array, box)
            if copy is None:  # a packed variable shows its true type only when read
                copy = mapped.scratch(array.shape, floating(values))
            mapped.write(copy[box], values)
        self._array = copy


class _Chosen:
    """Some samples of a stored array, in rising order.

    NumPy would copy them all at once, and a file's reader would decode a chunk for each.
    """

    def __init__(self, array: Any, samples: Indices) -> None:
        self._array, self._samples = array, samples
        self.shape, self.dtype = (len(samples), *array.shape[1:]), array.dtype
        # For each sample, the number of the chunk that holds it.
        self._holders, self.chunks = samples, None
        if (stored := tiling.stored_chunks(array)) is not None:
            self._holders = np.searchsorted([each.stop for each in stored[0]], samples, "right")
            counts = np.unique(self._holders, return_counts=True)[1]
            self.chunks = (tuple(counts.tolist()), *tiling.lengths(stored[1:]))

    def __getitem__(self, key: slice | Box) -> Any:
        if isinstance(key, slice):
            return _Chosen(self._array, self._samples[key])
        samples, holders, space = self._samples[key[0]], self._holders[key[0]], key[1:]
        # One read takes the samples in between too, unless they fill a chunk or too much memory.
        points = np.broadcast_to(0, self.shape[1:])[space].size
        stretches = (samples - samples[0]) // max(4 * tiling.SLAB_VALUES // points, 1)
        apart = (np.diff(holders) > 1) | (np.diff(stretches) > 0)
        return np.concatenate(
            [
                _read(self._array, (slice(run[0], run[-1] + 1), *space))[run - run[0]]
                for run in np.split(samples, np.flatnonzero(apart) + 1)
            ]
        )


def _windows(array: Array) -> Grid:
    """Return pieces of a memory map that are each one short stretch of its file."""
    return [
        spans(length, max(mapped.WINDOW_BYTES // max(abs(stride), 1), 1))
        for length, stride in zip(array.shape, array.strides, strict=True)
    ]


def _read(array: Any, box: Box) -> Array:
    if isinstance(array, np.ndarray):
        values = array[box]
    else:
        with _READING:
            piece = array[box]
            values = plain(fetched(piece) if is_dask(piece) else piece)
    return values if mapped.owner(values) is None else mapped.copied(values)
