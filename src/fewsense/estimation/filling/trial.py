"""Observed values hidden in the shape of the gaps, so that a method can be measured."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewsense.arrays import Mask, Matrix, Vector
from fewsense.estimation.filling.neighbours import Neighbours
from fewsense.parallel import spans

# Hiding makes the task harder, so large data give up a smaller share of their values.
MOST_HIDDEN, LEAST_HIDDEN = 0.12, 0.02
ENOUGH_HIDDEN, PLENTY_HIDDEN = 3000, 20_000


@dataclass(frozen=True, eq=False)
class Trial:
    """Scaled (samples, entries) values in time order, each row and column partly observed."""

    values: Matrix
    missing: Mask
    hidden: Mask
    neighbours: Neighbours

    @cached_property
    def unseen(self) -> Mask:
        return self.missing | self.hidden

    @cached_property
    def truth(self) -> Vector:
        return self.values[self.hidden]

    @cached_property
    def start(self) -> Matrix:
        """The values, with the point's level plus the snapshot's in place of each unseen one."""
        seen, components = ~self.unseen, self.neighbours.components
        known, weights = np.where(seen, self.values, 0.0), seen.astype(float)
        members = (components[:, None] == np.unique(components)).astype(float)
        sums, counts = known @ members, weights @ members
        totals, numbers, shifts = known.sum(axis=0), weights.sum(axis=0), np.zeros_like(sums)
        for _ in range(6):
            levels = (totals - ((weights.T @ shifts) * members).sum(axis=1)) / numbers
            shifts = (sums - weights @ (levels[:, None] * members)) / (counts + 1)
        return np.where(seen, self.values, levels + shifts @ members.T)

    @cached_property
    def liveliness(self) -> list[tuple[Vector, Vector]]:
        """The size of the seen anomalies, then of their roughness: by entry, and by sample."""
        seen, links = ~self.unseen, self.neighbours.links
        anomalies = (self.start - self.start.mean(axis=0)) * seen
        roughness = (anomalies - anomalies @ links / np.maximum(seen @ links, 1)) * seen
        sizes = []
        for squares in (anomalies**2, roughness**2):
            # A little of the overall level steadies a mean of few values.
            level = squares.sum() / seen.sum() or 1.0
            by_entry, by_sample = ((squares.sum(k) + level / 2) / seen.sum(k) for k in (0, 1))
            sizes.append((np.sqrt(by_entry), np.sqrt(by_sample)))
        return sizes

    def revealed(self, filled: Matrix) -> Matrix:
        """Return filled values with the hidden ones put back."""
        return np.where(self.hidden, self.values, filled)


@dataclass(frozen=True, eq=False)
class Attempt:
    """A method's guesses at the hidden values, and its way to fill the gaps once they are back."""

    label: str
    guesses: Vector
    finish: Callable[[], Matrix]


def hidden_values(missing: Mask, random: np.random.Generator) -> Mask:
    """Return observed values that lie under the gaps of other times.

    Shifting the gaps in time keeps the shapes of clouds and the lengths of outages.
    """
    samples, size = missing.shape
    observed = int(np.count_nonzero(~missing))
    most = np.clip(PLENTY_HIDDEN, LEAST_HIDDEN * observed, MOST_HIDDEN * observed)
    most = max(most, min(observed / 2, 40))
    wanted, hidden = min(ENOUGH_HIDDEN, most / 2), np.zeros_like(missing)
    spare = ~missing & ((~missing).sum(axis=0) > 1)
    for attempt in range(24):
        gaps = np.roll(missing, random.integers(samples // 4, samples - samples // 4) or 1, axis=0)
        # Gaps that are rare, or always in one place, must also be moved in space.
        hidden |= np.roll(gaps, random.integers(size) if attempt else 0, axis=1) & spare
        if np.count_nonzero(hidden) >= wanted:
            break
    if (count := np.count_nonzero(hidden)) > most:
        for rows in spans(samples, max(samples // 16, 1)):
            patch = np.arange(size) < size * most / count
            hidden[rows] &= np.roll(patch, random.integers(size))
    if (lacking := int(min(wanted, 300)) - int(np.count_nonzero(hidden))) >= 0 and spare.any():
        hidden.flat[random.choice(np.flatnonzero(spare), lacking + 1)] = True
    # Every point and every snapshot keeps at least one value.
    for table, gaps in ((hidden, missing), (hidden.T, missing.T)):
        emptied = np.flatnonzero((gaps | table).all(axis=1))
        table[emptied, np.argmax(table[emptied] * random.random(table[emptied].shape), 1)] = False
    return hidden
