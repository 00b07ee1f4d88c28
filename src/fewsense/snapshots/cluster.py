"""Dask arrays stay on the workers of a cluster; only sums and results come back."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from operator import call
from typing import Any

import numpy as np

from fewsense.arrays import Array, Indices, Matrix
from fewsense.errors import FewsenseError, optional
from fewsense.snapshots import tiling
from fewsense.snapshots.blocks import (
    BatchFunction,
    BlockFunction,
    apply,
    flat,
    joined,
    plain,
    separated,
)
from fewsense.snapshots.scheduler import computed, persisted, summed
from fewsense.snapshots.tiling import Grid


def sweep(
    client: Any,
    part: Any,
    function: BlockFunction,
    arguments: list[Array],
    output: Matrix,
    label: str,
) -> Any:
    """Apply a block function to slabs with every sample."""
    grid = _slabs(part)
    ranges = [tiling.points_of(box, part.shape) for box in tiling.boxes(grid)]
    jobs = [
        (piece, *(each[..., span] for each in arguments))
        for piece, span in zip(_pieces(part, grid), ranges, strict=True)
    ]
    results = _mapped_and_summed(client, partial(_slab, function, len(output)), jobs, label)
    return _collected(results, ranges, output)


def sweep_samples(
    client: Any,
    parts: Sequence[Any],
    function: BatchFunction,
    groups: list[slice],
    output: Matrix,
    label: str,
) -> Any:
    """Apply a function to batches of whole snapshots, which Dask assembles if it must."""
    grids = [[groups, *([slice(0, length)] for length in part.shape[1:])] for part in parts]
    jobs = list(zip(groups, *map(_pieces, parts, grids), strict=True))
    results = _mapped_and_summed(client, partial(_batch, function), jobs, label)
    return _collected(results, groups, output.T)


def _slab(
    function: BlockFunction, rows: int, piece: Any, *arguments: Array
) -> tuple[Any, Matrix | FewsenseError]:
    values = flat(plain(piece))
    output = np.empty((rows, values.shape[1]))
    try:
        return apply(function, values, list(arguments), output), output
    except FewsenseError as error:
        # Raised here, gaps that the fit goes on to fill would be logged as a failed task.
        return 0.0, error


def _batch(function: BatchFunction, samples: slice, *pieces: Any) -> tuple[Any, Matrix | None]:
    term, rows = function(samples, joined([flat(plain(piece)) for piece in pieces]))
    return term, None if rows is None else rows.T


def _collected(results: Generator[Any], ranges: list[slice], output: Matrix) -> Any:
    """Put each task's columns in their place, and return the sum that follows them."""
    with closing(results):  # so that an error stops the rest of the pass
        for span, part in zip(ranges, results, strict=False):
            if isinstance(part, FewsenseError):
                raise part
            if part is not None:
                output[:, span] = part
        (total,) = results
    return total


def columns(client: Any, part: Any, points: Indices) -> Matrix:
    """Return every sample at some points; each chunk gives up only those."""
    grid: Any = tiling.stored_chunks(part)
    pieces, found = _pieces(part, grid), list(tiling.holders(grid, points))
    across, targets, jobs = len(pieces) // len(grid[0]), [], []
    for number, which, places in found:
        for row, samples in enumerate(grid[0]):
            targets.append((samples, which))
            jobs.append((pieces[row * across + number], *places))
    values = np.empty((part.shape[0], len(points)))
    *picks, _ = _mapped_and_summed(client, _pick, jobs, "Reading points")
    for target, pick in zip(targets, picks, strict=True):
        values[target] = pick
    return values


def _pick(piece: Any, *places: Indices) -> tuple[float, Array]:
    return 0.0, plain(piece[(slice(None), *places)])


def on_patches(
    parts: Sequence[Any], work: Callable[..., Any], patches: Sequence[tuple[Indices, Sequence[Any]]]
) -> list[Any]:
    """Return delayed results: of the work on every sample at some points, with their arguments."""
    delayed = optional("dask", "dask").delayed
    slabs = [(grid, _pieces(part, grid)) for part in parts for grid in [_slabs(part)]]
    shared, results = delayed(work, traverse=False), []
    for points, arguments in patches:
        components = []
        for grid, pieces in slabs:
            found = list(tiling.holders(grid, points))
            picks = [delayed(_pick)(pieces[number], *places)[1] for number, _, places in found]
            order = np.argsort(np.concatenate([which for _, which, _ in found]))
            components.append(delayed(_side_by_side)(picks, order))
        own = (delayed(each, traverse=False) for each in arguments)
        results.append(delayed(call)(shared, delayed(joined)(components), *own))
    return results


def _side_by_side(picks: list[Array], order: Indices) -> Array:
    return np.hstack(picks).take(order, axis=1)


def stored(
    client: Any,
    results: Sequence[Any],
    shape: tuple[int, ...],
    grid: Grid,
    dtype: np.dtype,
    label: str,
) -> tuple[list[Any], Any]:
    """Return the remarks of delayed (remark, rows), and the rows as one array on the workers."""
    dask, array = optional("dask", "dask"), optional("dask.array", "dask")
    pieces = np.empty([len(ranges) for ranges in grid], object)
    for place, box, result in zip(
        np.ndindex(pieces.shape), tiling.boxes(grid), results, strict=True
    ):
        sizes = (*shape, *(each.stop - each.start for each in box))
        values = dask.delayed(separated)(result[1], sizes, dtype)
        pieces[place] = array.from_delayed(values, sizes, dtype)
    whole, *remarks = persisted(client, [array.block(pieces.tolist()), *(r[0] for r in results)])
    return list(computed(client, remarks, label)), whole


def _slabs(part: Any) -> Any:
    """Return the slabs of an array whose chunks allow them, as `Source.regrouped` sees to."""
    return tiling.slabs(part.shape, tiling.stored_chunks(part))


def _pieces(array: Any, grid: Grid) -> list[Any]:
    """Return the array's pieces, in C order, as Dask's delayed values."""
    # Not optimised, for the reason given in `scheduler`.
    return list(array.rechunk(tiling.lengths(grid)).to_delayed(optimize_graph=False).ravel())


def _mapped_and_summed(
    client: Any, function: Callable[..., Any], jobs: Sequence[Sequence[Any]], label: str
) -> Generator[Any]:
    """Yield the second result of `function(*job)` for each job, and last the sum of the first."""
    delayed = optional("dask", "dask").delayed
    shared = delayed(function, traverse=False, pure=False)
    terms, outputs = zip(*(delayed(call, nout=2)(shared, *job) for job in jobs), strict=True)
    return computed(client, [*outputs, summed(terms)], label)
