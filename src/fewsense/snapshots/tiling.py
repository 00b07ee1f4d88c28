"""How an array, samples first, is cut into pieces that respect the chunks it is stored in."""

from collections.abc import Iterator
from itertools import pairwise, product
from math import ceil, prod
from typing import Any

import numpy as np

from fewsense.arrays import Indices
from fewsense.parallel import spans

# The ranges along each axis; every combination of them is one piece.
Grid = list[list[slice]]
Box = tuple[slice, ...]

SLAB_VALUES = 2**24


def stored_chunks(array: Any) -> Grid | None:
    """Return the pieces that can only be read whole; None if any range can be read."""
    chunks = getattr(array, "chunks", None)
    if preferred := getattr(array, "encoding", {}).get("preferred_chunks"):  # xarray
        renamed = (size for dim, size in preferred.items() if dim not in array.dims)
        chunks = [preferred.get(dim) or next(renamed, n) for dim, n in array.sizes.items()]
    elif hasattr(array, "chunking") and isinstance(array.chunking(), list):  # netCDF4
        chunks = array.chunking()
    if chunks is None:
        return None
    return [_ranges(sizes, length) for sizes, length in zip(chunks, array.shape, strict=True)]


def _ranges(sizes: int | tuple[int, ...], length: int) -> list[slice]:
    if isinstance(sizes, tuple) and sum(sizes) == length:
        edges = np.unique(np.cumsum([0, *sizes])).tolist()
        return [slice(*pair) for pair in pairwise(edges)]
    return spans(length, int(np.max(sizes)))


def widest(ranges: list[slice]) -> int:
    """Return the length of the longest range."""
    return max((each.stop - each.start for each in ranges), default=1)


def lengths(grid: Grid) -> tuple[tuple[int, ...], ...]:
    """Return the length of each range, as Dask states chunks."""
    return tuple(tuple(each.stop - each.start for each in ranges) for ranges in grid)


def merged(ranges: list[slice], most: int) -> list[slice]:
    """Return neighbouring ranges joined, as far as they stay within a length."""
    joined = ranges[:1]
    for each in ranges[1:]:
        if each.stop - joined[-1].start <= most:
            joined[-1] = slice(joined[-1].start, each.stop)
        else:
            joined.append(each)
    return joined


def slabs(shape: tuple[int, ...], chunks: Grid | None = None) -> Grid | None:
    """Return pieces with every sample at consecutive points; None if they would split chunks."""
    samples = max(shape[0], 1)
    # Eight pieces keep the threads busy; a fixed number keeps sums equal on every machine.
    wanted = min(SLAB_VALUES, max(prod(shape) // 8, 2**18))
    most = max(4 * SLAB_VALUES // samples, 1)
    grid = _runs(shape[1:], max(wanted // samples, min(512, most)))
    if chunks is not None:
        axis = next((a for a, ranges in enumerate(grid) if widest(ranges) > 1), len(grid) - 1)
        axis = next((a for a in range(axis) if widest(chunks[a + 1]) > 1), axis)
        grid[axis:] = [merged(chunks[axis + 1], widest(grid[axis]))]
        grid += [[slice(0, length)] for length in shape[axis + 2 :]]
        if prod(map(widest, grid)) > most:
            return None
    return [[slice(0, shape[0])], *grid]


def tiles(shape: tuple[int, ...], chunks: Grid | None) -> Grid:
    """Return pieces of whole chunks, joined first along the samples, that are worth one read."""
    grid = list(chunks or [spans(shape[0], 1), *_runs(shape[1:], 2**14)])
    for axis in (0, *range(len(grid) - 1, 0, -1)):
        others = prod(map(widest, grid)) // widest(grid[axis])
        grid[axis] = merged(grid[axis], SLAB_VALUES // (16 if axis else 2) // others)
    return grid


def even(length: int, most: int) -> list[slice]:
    """Return the fewest ranges of at most some length, as equal as can be."""
    edges = np.linspace(0, length, ceil(length / most) + 1).astype(int).tolist()
    return [slice(*ends) for ends in pairwise(edges)]


def cubes(shape: tuple[int, ...], points: int) -> Grid:
    """Return pieces of a grid with at most so many points, as compact as can be."""
    grid: Grid = [[] for _ in shape]
    for done, axis in enumerate(np.argsort(shape)):
        side = int((points + 0.5) ** (1 / (len(shape) - done)))  # the cube root of 1000 is 9.99…
        grid[axis] = even(shape[axis], max(side, 1))
        points //= widest(grid[axis])
    return grid


def _runs(shape: tuple[int, ...], points: int) -> Grid:
    """Return pieces of at most so many points, consecutive in C order."""
    return [
        spans(length, max(points // max(prod(shape[axis + 1 :]), 1), 1))
        for axis, length in enumerate(shape)
    ]


def boxes(grid: Grid) -> list[Box]:
    """Return every piece, in C order."""
    return list(product(*grid))


def points_of(box: Box, shape: tuple[int, ...]) -> slice:
    """Return the flat points of a slab."""
    start = int(np.ravel_multi_index([each.start for each in box[1:]], shape[1:]))
    return slice(start, start + prod(each.stop - each.start for each in box[1:]))


def holders(grid: Grid, points: Indices) -> Iterator[tuple[int, Indices, list[Indices]]]:
    """Yield each spatial piece that holds some of the points: its number, which, and where."""
    places = list(np.unravel_index(points, [ranges[-1].stop for ranges in grid[1:]]))
    numbers = np.zeros(len(points), np.intp)
    for axis, ranges in enumerate(grid[1:]):
        starts = np.array([each.start for each in ranges])
        along = np.searchsorted(starts, places[axis], side="right") - 1
        numbers, places[axis] = numbers * len(ranges) + along, places[axis] - starts[along]
    order = np.argsort(numbers, kind="stable")
    for which in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        yield int(numbers[which[0]]), which, [place[which] for place in places]
