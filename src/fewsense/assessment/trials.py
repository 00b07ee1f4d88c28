"""One layout tried on one fold's held-out samples."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.assessment.folds import Fold, Sketch
from fewsense.bases import Basis
from fewsense.estimation.linear import Estimator
from fewsense.priors import Prior
from fewsense.priors.localised import Localisation
from fewsense.sensors import Sensors

Option = TypeVar("Option", bound=Hashable)

# Few samples are tried several times with fresh noise, up to about this many in all.
ENOUGH_SAMPLES, MOST_DRAWS = 300, 3


@dataclass(frozen=True, eq=False)
class Trial:
    """`sensors` read the sketch, and `basis` has not seen the fold's held-out samples."""

    sketch: Sketch
    fold: Fold
    basis: Basis
    sensors: Sensors
    noise: Matrix

    @cached_property
    def samples(self) -> Indices:
        """The held-out samples, once for each draw of the noise."""
        draws = np.clip(ENOUGH_SAMPLES // len(self.sketch.values), 1, MOST_DRAWS)
        return np.tile(self.fold.held, draws)

    @cached_property
    def linked(self) -> Mask:
        return self.sketch.training.linked[self.samples] & (np.diff(self.samples, prepend=-2) == 1)

    @cached_property
    def truth(self) -> Matrix:
        return self.sketch.values[self.samples]

    @cached_property
    def readings(self) -> Matrix:
        random = np.random.default_rng([self.sketch.training.seed, self.fold.held[0]])
        draws = random.standard_normal((self.noise.size, len(self.samples))).T
        return self.sensors.apply(self.truth) + self.noise.ravel() * draws

    @cached_property
    def plain(self) -> Estimator:
        return Estimator(Prior.kriging(self.basis), self.sensors, self.noise)

    @cached_property
    def kriged(self) -> Matrix:
        """Plain kriging's coefficients."""
        return self.plain.complete(self.readings)[1]

    @cached_property
    def missed(self) -> Matrix:
        """What plain kriging misses of the fold's own coefficients."""
        true = self.fold.rotation.project(self.sketch.training.coefficients[self.samples])
        return true - self.kriged

    def linear(self, localisation: Localisation | None) -> Estimator:
        """Return kriging with some localisation."""
        if localisation is None:
            return self.plain
        return Estimator(localisation.of(self.plain.prior), self.sensors, self.noise)

    def errors(self, estimator: Estimator) -> Matrix:
        """Return the truth less a linear estimate, on the sketch."""
        return (
            self.truth - estimator.offset - (self.readings - estimator.expected) @ estimator.decoder
        )

    def squares(self, localisation: Localisation | None) -> Vector:
        """Return the squared error of kriging in each sample."""
        return self.sketch.squares(self.errors(self.linear(localisation)))

    def loss(self, localisation: Localisation | None) -> float:
        """Return the loss of kriging."""
        return loss_of(self.squares(localisation))


def loss_of(squares: Vector) -> float:
    """Return the sum of the errors' norms. Their squares would let one freak sample decide."""
    return float(np.sqrt(squares).sum())


def trials(sketch: Sketch, layouts: Sequence[Sensors], noises: Sequence[Matrix]) -> list[Trial]:
    """Return a trial for each fold, given a layout and its noise for each."""
    each = zip(sketch.training.folds, sketch.bases, layouts, noises, strict=True)
    return [Trial(sketch, *parts) for parts in each]


@dataclass(frozen=True, eq=False)
class Choice(Generic[Option]):
    """Each fold's loss for every option that was tried."""

    losses: dict[Option, Vector]

    @property
    def best(self) -> Option:
        return min(self.losses, key=lambda option: self.losses[option].sum())

    @property
    def loss(self) -> float:
        return float(self.losses[self.best].sum())

    @property
    def regret(self) -> float:
        """The factor on the loss when each fold must use what the other folds would choose."""
        table = np.array(list(self.losses.values()))
        picks = np.argmin(table.sum(axis=1, keepdims=True) - table, axis=0)
        return max(float(table[picks, np.arange(table.shape[1])].sum()) / (self.loss or 1.0), 1.0)


def climbed(
    loss: Callable[[tuple[int, ...]], float], start: tuple[int, ...], sizes: tuple[int, ...]
) -> None:
    """Evaluate `loss` on a grid, moving from `start` for as long as a neighbour is better."""
    seen, here = {start: loss(start)}, None
    while (best := min(seen, key=seen.__getitem__)) != here:
        here = best
        for step in _neighbours(here, sizes):
            if step not in seen:
                seen[step] = loss(step)
                if seen[step] < seen[here]:
                    break


def _neighbours(cell: tuple[int, ...], sizes: tuple[int, ...]) -> Iterable[tuple[int, ...]]:
    for axis, size in enumerate(sizes):
        for value in (cell[axis] + 1, cell[axis] - 1):
            if 0 <= value < size:
                yield (*cell[:axis], value, *cell[axis + 1 :])
