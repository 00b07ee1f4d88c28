"""Snapshots of any size, filled a patch of points at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fewsense import memory
from fewsense.arrays import Array, Indices, Mask, Matrix, Vector
from fewsense.errors import FewsenseError
from fewsense.estimation.filling.fill import Filling, fill_table
from fewsense.estimation.filling.neighbours import Places
from fewsense.estimation.filling.overview import Guide, Overview
from fewsense.sensors.sensors import site_rows
from fewsense.snapshots import Snapshots, tiling
from fewsense.snapshots.patches import Patch, rewritten
from fewsense.space import Space

# A patch has at most this many values, if that leaves it so many points.
PATCH_VALUES, LEAST_POINTS = 2**22, 1000
# It sees this share of its width beyond each edge.
MARGIN = 1 / 12
# Filling holds at least this many arrays as large as a patch.
COPIES = 10
# How many snapshots are mixed into the error of a filled value.
MIXED = 200

Fill = Callable[[Matrix, Places, Guide | None], Filling]
# Takes a patch's filling, and returns the arrays to keep of it.
Finish = Callable[[Filling], list[Matrix]]


@dataclass(frozen=True)
class Remark:
    """What was done in one patch."""

    gaps: int
    notes: tuple[str, ...]


def filled(
    snapshots: Snapshots, space: Space, times: Vector | None, method: str, seed: int
) -> tuple[Snapshots, Snapshots, tuple[str, ...]]:
    """Return the snapshots without gaps, their standard deviations, and what was done."""
    (values, std), notes = _patchwork(snapshots, space, times, method, seed, _both, 2)
    return values, std, notes


def drawn(
    snapshots: Snapshots, space: Space, times: Vector | None, seed: int
) -> tuple[Snapshots, tuple[str, ...]]:
    """Return the snapshots with a likely draw in each gap, and what was done."""
    (values,), notes = _patchwork(snapshots, space, times, "auto", seed, partial(_draw, seed), 1)
    return values, notes


def anomalies(snapshots: Snapshots) -> Snapshots:
    """Return each value less its point's mean, and zero in the gaps: the crudest fill."""
    runs = tiling.even(snapshots.points, _patch_size(snapshots))
    patches = [Patch(np.r_[run]) for run in runs]
    _, (found,) = rewritten(snapshots, _anomalies, patches, [runs], 1, "Filling in the mean")
    return found


def require_memory(snapshots: Snapshots) -> None:
    """Refuse snapshots of which not even a patch can be filled."""
    memory.require(
        COPIES * snapshots.samples * snapshots.components * _patch_size(snapshots),
        f"Filling the gaps in {snapshots.samples:,} snapshots",
        "Fill shorter stretches of time, or mask the points that have gaps.",
    )


def _anomalies(values: Matrix) -> tuple[None, Array]:
    masked = np.ma.masked_array(values, np.isnan(values))
    return None, np.ma.filled(masked - masked.mean(axis=0), 0.0)[None]


def _both(found: Filling) -> list[Matrix]:
    return [found.values, found.std]


def _draw(seed: int, found: Filling) -> list[Matrix]:
    """Filled values alone would make the field look too predictable, so each gets an error.

    That is of its own size, and as smooth as the snapshots: the same random mixture of them in
    every patch.
    """
    shapes = (found.values - found.values.mean(axis=0))[:: len(found.values) // MIXED + 1]
    shapes /= np.linalg.norm(shapes, axis=0) + 1e-300
    mixing = np.random.default_rng(seed).standard_normal((len(found.values), len(shapes)))
    return [found.values + found.std * (mixing @ shapes)]


def _patchwork(
    snapshots: Snapshots,
    space: Space,
    times: Vector | None,
    method: str,
    seed: int,
    finish: Finish,
    copies: int,
) -> tuple[list[Snapshots], tuple[str, ...]]:
    fill = partial(
        fill_table, order=_time_order(times, snapshots.samples), method=method, seed=seed
    )
    shape = space.shape or (len(space.points),)
    grid = tiling.cubes(shape, _patch_size(snapshots))
    boxes = tiling.boxes(grid)
    overview = _overview(snapshots, space, fill, seed) if len(boxes) > 1 else None
    patches = []
    for box in boxes:
        points, inside = _with_margin(box, shape)
        patches.append(Patch(points, (Places.of(space, points), inside)))
    work = partial(_fill_patch, fill, finish, overview)
    remarks, results = rewritten(snapshots, work, patches, grid, copies, "Filling the gaps")
    return results, _notes(remarks, snapshots.samples * int(space.valid.sum()))


def _patch_size(snapshots: Snapshots) -> int:
    most = max(PATCH_VALUES // (snapshots.samples * snapshots.components), LEAST_POINTS)
    return min(most, snapshots.points)


def _time_order(times: Vector | None, samples: int) -> Indices:
    if times is None:
        return np.arange(samples)
    if np.shape(times) != (samples,) or not np.isfinite(times).all():
        raise FewsenseError(f"Give one finite time for each of the {samples} samples.")
    return np.argsort(times, kind="stable")


def _overview(snapshots: Snapshots, space: Space, fill: Fill, seed: int) -> Overview:
    """Return the overview from a patch's worth of points, drawn from the whole field."""
    used = np.flatnonzero(space.valid.any(axis=1))
    points = np.sort(np.random.default_rng(seed).permutation(used)[: _patch_size(snapshots)])
    places = replace(Places.of(space, points), gridded=False)
    found = fill(snapshots.at(site_rows(points, space.components)), places, None)
    return Overview.of(places.positions, found.values, found.std)


def _with_margin(box: tiling.Box, shape: tuple[int, ...]) -> tuple[Indices, Mask]:
    """Return the points in and around a box, and which are in it."""
    lines, inside = [], np.ones((), bool)
    for span, length in zip(box, shape, strict=True):
        margin = int(np.ceil(MARGIN * (span.stop - span.start)))
        lines.append(np.arange(max(span.start - margin, 0), min(span.stop + margin, length)))
        inside = inside[..., None] & (span.start <= lines[-1]) & (lines[-1] < span.stop)
    return np.ravel_multi_index(np.ix_(*lines), shape).ravel(), inside.ravel()


def _fill_patch(
    fill: Fill,
    finish: Finish,
    overview: Overview | None,
    values: Matrix,
    places: Places,
    inside: Mask,
) -> tuple[Remark, Array]:
    # Cut out only now: for points in no order, each guide is nearly the whole overview.
    guide = None if overview is None else overview.near(places.positions)
    found = fill(values, places, guide)
    kept = np.repeat(inside, values.shape[1] // len(inside))
    gaps = np.count_nonzero(np.isnan(values) & ~np.isnan(found.values) & kept)
    return Remark(int(gaps), found.notes), np.compress(kept, finish(found), axis=-1)


def _notes(remarks: list[Remark], values: int) -> tuple[str, ...]:
    if not (gaps := sum(remark.gaps for remark in remarks)):
        return ("There were no gaps to fill.",)
    summary = f"Filled {gaps:,} gaps, {gaps / values:.1%} of the values."
    notes = max(remarks, key=lambda remark: remark.gaps).notes
    if len(remarks) > 1:
        notes = (f"Of {len(remarks):,} patches, this is about the one with most gaps.", *notes)
    return (summary, *notes)
