"""Run a flow until its vortex shedding repeats."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fewsense.arrays import Array
from fewsense.errors import FewsenseError
from fewsense.progress import track

if TYPE_CHECKING:
    from fewsense.problems.wake_solver import Flow

TOLERANCE = 1e-3
LONGEST_WAIT = 400.0
_CYCLES = 3
_PROBE_ROWS = 25


@dataclass(frozen=True)
class Cycle:
    """What the last cycles of shedding measured."""

    strouhal: float
    mean_drag: float
    cycle_mismatch: float


@dataclass(frozen=True)
class _Crossing:
    """The flow at an instant of zero lift, which comes twice a cycle."""

    time: float
    field: Array
    drag_integral: float


def settle(flow: "Flow") -> Cycle:
    """Advance the flow until the window's field matches that of each of the last three cycles.

    The mismatch is relative to the field's swing over half a cycle, so an oscillation that is still
    growing or dying does not pass for being small.
    """
    recent: deque[_Crossing] = deque(maxlen=2 * _CYCLES + 1)
    for crossing in track(_crossings(flow), "Waiting for the shedding to repeat"):
        recent.append(crossing)
        if len(recent) == recent.maxlen:
            cycle = _measure(list(recent))
            if cycle.cycle_mismatch < TOLERANCE:
                return cycle
    raise FewsenseError(
        f"The wake had not settled into periodic shedding by time {LONGEST_WAIT:g}, so there is "
        "no limit cycle to record. Use a higher resolution, or a Reynolds number nearer 100."
    )


def _crossings(flow: "Flow") -> Iterator[_Crossing]:
    sample = flow.sampler(_PROBE_ROWS)
    drag_integral, earlier_lift = 0.0, 0.0
    while flow.time < LONGEST_WAIT:
        earlier = flow.velocity
        drag, lift = flow.advance()
        drag_integral += drag * flow.step
        if earlier_lift * lift < 0:
            past = lift / (lift - earlier_lift)
            yield _Crossing(
                time=flow.time - past * flow.step,
                field=sample(past * earlier + (1 - past) * flow.velocity),
                drag_integral=drag_integral - past * drag * flow.step,
            )
        earlier_lift = lift


def _measure(crossings: list[_Crossing]) -> Cycle:
    first, last = crossings[0], crossings[-1]
    distances = [np.sqrt(np.nansum((last.field - each.field) ** 2)) for each in crossings[:-1]]
    duration = last.time - first.time
    return Cycle(
        strouhal=float(_CYCLES / duration),
        mean_drag=float((last.drag_integral - first.drag_integral) / duration),
        cycle_mismatch=float(max(distances[::2]) / (distances[-1] / 2)),
    )
