"""Which samples follow one another at the training data's time step."""

from dataclasses import dataclass

import numpy as np

from fewsense.arrays import Indices, Mask, Vector
from fewsense.records import stored

# Calendar months differ from their mean by up to this share.
WIDEST_JITTER = 0.11


@stored("cadence")
@dataclass(frozen=True)
class Cadence:
    """A time step, and by what share it may differ: no more than it did in training."""

    step: float
    tolerance: float

    @classmethod
    def of(cls, times: Vector) -> "Cadence | None":
        """Return the usual step, if there is one. Times that start again are several runs."""
        in_order = np.mean(np.diff(times) > 0) >= 0.75 if len(times) > 1 else True
        steps = np.diff(times if in_order else np.sort(times))
        steps = np.sort(steps[steps > 0])
        if not len(steps):
            return None
        step = float(steps[len(steps) // 2])
        jitter = np.abs(steps / step - 1)
        return cls(step, float(jitter[jitter <= WIDEST_JITTER].max()) + 0.01)

    def order(self, times: Vector) -> Indices:
        """Return the order, given or sorted, in which more samples follow one another."""
        given, ascending = np.arange(len(times)), np.argsort(times, kind="stable")
        return max(given, ascending, key=lambda order: int(self.linked(times[order]).sum()))

    def linked(self, times: Vector, before: float = np.nan) -> Mask:
        """Return whether each sample comes one step after the one before it."""
        return np.abs(np.diff(times, prepend=before) / self.step - 1) <= self.tolerance
