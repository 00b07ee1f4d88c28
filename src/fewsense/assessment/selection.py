"""Each ingredient's settings, chosen by their held-out error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewsense.arrays import Matrix, Vector
from fewsense.assessment.trials import Choice, Trial, climbed, loss_of
from fewsense.estimation.decoders import Decoders
from fewsense.estimation.dynamics import learn_dynamics
from fewsense.estimation.linear import Estimator
from fewsense.estimation.nonlinear import Nonlinear, learn_nonlinear
from fewsense.estimation.opinion import Opinion
from fewsense.parallel import in_threads
from fewsense.priors.localised import Localisation

# Localisation spares the modes before one of these, and reaches this share of the domain.
GLOBAL_MODES = (0, 2, 6, 18, 54)
REACHES = (0.03, 0.1, 0.3, 1.0, 3.0)
KERNEL_POWERS = (0.0, 0.5, 1.0)
KERNEL_LENGTHS = (0.1, 0.3, 0.8, 2.0, 5.0)
RIDGES = (1e-9, 1e-7, 1e-5, 1e-3, 1e-2, 0.1, 1.0)
STATE_SIZES = (4, 16, 56)
FEWEST_STEPS = 12


def choose_localisation(trials: Sequence[Trial]) -> Choice[Localisation]:
    """Return the held-out losses of the localisations that a hill climb meets."""
    sketch = trials[0].sketch
    variances = sketch.basis.variances
    ranks = [rank for rank in GLOBAL_MODES if rank < len(variances)]
    losses = {}

    def loss(cell: tuple[int, ...]) -> float:
        option = Localisation(float(variances[ranks[cell[0]]]), REACHES[cell[1]] * sketch.extent)
        losses[option] = np.array(list(in_threads(lambda trial: trial.loss(option), trials)))
        return float(losses[option].sum())

    climbed(loss, (min(2, len(ranks) - 1), 2), (len(ranks), len(REACHES)))
    return Choice(losses)


@dataclass(frozen=True)
class Kernel:
    """The settings of the nonlinear decoder."""

    power: float
    length: float
    ridge: float = 1.0

    def learn(
        self, plain: Estimator, readings: Matrix, coefficients: Matrix, seed: int
    ) -> Nonlinear:
        """Return the decoder for some clean training readings and their coefficients."""
        centred = np.where(plain.sensors.taken, readings - plain.expected, 0.0)
        noise = plain.noise * plain.sensors.taken.reshape(plain.noise.shape)
        gain = plain.system.gain
        found = learn_nonlinear(centred, coefficients, gain, noise, self.power, self.length, seed)
        return replace(found, ridge=self.ridge)


def choose_kernel(
    trials: Sequence[Trial], only: Kernel | None = None
) -> tuple[Choice[Kernel], list[Opinion]]:
    """Return the held-out losses of the kernels tried, and the best one's opinions by fold.

    With `only`, just that kernel's ridges are tried.
    """
    losses: dict[Kernel, Vector] = {}
    opinions: dict[Kernel, list[Opinion]] = {}
    linear = sum(loss_of(np.square(trial.missed).sum(axis=1)) for trial in trials)

    def loss(cell: tuple[int, ...]) -> float:
        kernel = Kernel(KERNEL_POWERS[cell[1]], KERNEL_LENGTHS[cell[0]])
        by_fold = list(in_threads(lambda trial: _curved(trial, kernel), trials))
        options = [replace(kernel, ridge=ridge) for ridge in RIDGES]
        for option, found in zip(options, zip(*by_fold, strict=True), strict=True):
            losses[option], opinions[option] = _losses(trials, found), list(found)
        return min(float(losses[option].sum()) for option in options)

    first = (
        (2, 1)
        if only is None
        else (KERNEL_LENGTHS.index(only.length), KERNEL_POWERS.index(only.power))
    )
    found = loss(first)
    # Where the first kernel finds no curvature at all, others do not find much.
    if only is None and found < 0.985 * linear:
        sizes = (len(KERNEL_LENGTHS), len(KERNEL_POWERS))
        climbed(lambda cell: found if cell == first else loss(cell), first, sizes)
    choice = Choice(losses)
    return choice, opinions[choice.best]


def _curved(trial: Trial, kernel: Kernel) -> list[Opinion]:
    sketch, decoders = trial.sketch, Decoders(trial.plain)
    clean = trial.sensors.apply(sketch.values)[trial.fold.train]
    nonlinear = kernel.learn(trial.plain, clean, trial.fold.coefficients, sketch.training.seed)
    return decoders.curved(decoders.centred(trial.readings), nonlinear, list(RIDGES))


def has_steps(trials: Sequence[Trial]) -> bool:
    """Return whether every fold has enough consecutive samples to learn from, and some to test."""
    learnable = all(trial.fold.linked.sum() >= FEWEST_STEPS for trial in trials)
    return learnable and sum(int(trial.linked.sum()) for trial in trials) >= FEWEST_STEPS


def choose_state(trials: Sequence[Trial]) -> tuple[Choice[int], list[Opinion], list[Opinion]]:
    """Return the losses by size of the state, and the best one's smoothed and filtered opinions."""
    most = min(min(int(t.fold.linked.sum()) // 2, len(t.basis)) for t in trials)
    smoothed = {
        size: [_timed(trial, size, smooth=True) for trial in trials]
        for size in sorted({min(size, most) for size in STATE_SIZES})
    }
    choice = Choice({size: _losses(trials, found) for size, found in smoothed.items()})
    return choice, smoothed[choice.best], [_timed(t, choice.best, smooth=False) for t in trials]


def _timed(trial: Trial, size: int, smooth: bool) -> Opinion:
    dynamics = learn_dynamics(trial.fold.coefficients, trial.fold.linked, size)
    decoders = Decoders(trial.plain, dynamics=dynamics)
    return decoders.timed(
        decoders.centred(trial.readings), trial.linked, trial.kriged, None, smooth
    )


def _losses(trials: Sequence[Trial], opinions: Sequence[Opinion]) -> Vector:
    """Return each fold's loss in its own coefficients."""
    pairs = zip(trials, opinions, strict=True)
    return np.array([loss_of(np.square(t.missed - o.correction).sum(axis=1)) for t, o in pairs])
