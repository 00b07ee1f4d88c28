"""Passes for work that needs each point's neighbours: over patches of points that may overlap."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsense import memory
from fewsense.arrays import Indices
from fewsense.parallel import in_threads
from fewsense.progress import track
from fewsense.snapshots import cluster, mapped, scheduler, tiling
from fewsense.snapshots.blocks import floating, separated
from fewsense.snapshots.snapshots import Snapshots
from fewsense.snapshots.tiling import Grid

# Takes a patch's (samples, points × components) values in float64, and then its arguments. What it
# holds itself is shared by all patches, and is sent to each worker once.
Work = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Patch:
    """Some points, and the arguments that the work needs for them alone."""

    points: Indices
    arguments: tuple[Any, ...] = ()


def summed(snapshots: Snapshots, work: Work, patches: Sequence[Patch], label: str) -> Any:
    """Return the sum of the patches' results."""
    if client := scheduler.client_for(*snapshots.parts):
        return scheduler.total(client, _on_workers(snapshots, work, patches), label)
    return sum(_here(snapshots, work, patches, label), 0.0)


def rewritten(
    snapshots: Snapshots, work: Work, patches: Sequence[Patch], grid: Grid, copies: int, label: str
) -> tuple[list[Any], list[Snapshots]]:
    """Return each patch's remark, and new snapshots that are put together from the patches.

    There is a patch for each box of `grid`, which covers the points. The work returns a remark and
    (copies, samples, the box's points × components) values. The new snapshots are kept like the
    old ones: in memory if they fit, in a temporary file, or on the workers.
    """
    dtype = np.result_type(*map(floating, snapshots.parts))
    shape = (copies, snapshots.components, snapshots.samples)
    if client := scheduler.client_for(*snapshots.parts):
        results = _on_workers(snapshots, work, patches)
        remarks, values = cluster.stored(client, results, shape, grid, dtype, label)
    else:
        # The old snapshots stay in memory beside the new ones.
        size = (copies + 1) * snapshots.samples * snapshots.size * dtype.itemsize
        kept_here = snapshots.in_memory and memory.fits(size // 8)
        allocate: Any = np.empty if kept_here else mapped.scratch
        remarks, values = [], allocate((*shape, *(ranges[-1].stop for ranges in grid)), dtype)
        results = _here(snapshots, work, patches, label)
        for (remark, rows), box in zip(results, tiling.boxes(grid), strict=True):
            place = values[(..., *box)]
            mapped.write(place, separated(rows, place.shape, dtype))
            remarks.append(remark)
    return remarks, [Snapshots.of(list(copy)) for copy in values]


def _here(snapshots: Snapshots, work: Work, patches: Sequence[Patch], label: str) -> Iterator[Any]:
    def run(patch: Patch) -> Any:
        return work(snapshots.patch(patch.points), *patch.arguments)

    snapshots.prepare([patch.points for patch in patches])
    return iter(track(in_threads(run, patches), label, len(patches)))


def _on_workers(snapshots: Snapshots, work: Work, patches: Sequence[Patch]) -> Any:
    return cluster.on_patches(
        snapshots.regrouped, work, [(each.points, each.arguments) for each in patches]
    )
