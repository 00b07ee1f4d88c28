"""The estimator for one layout: which decoders earn a place, and what error to promise."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fewsense.arrays import Matrix
from fewsense.assessment.calibration import HeldOut, Mixture, calibrated, mixture
from fewsense.assessment.folds import Sketch, Training
from fewsense.assessment.selection import Kernel, choose_kernel, choose_state, has_steps
from fewsense.assessment.trials import Choice, Trial, trials
from fewsense.estimation.blend import Blend
from fewsense.estimation.cadence import Cadence
from fewsense.estimation.decoders import Decoders
from fewsense.estimation.dynamics import learn_dynamics
from fewsense.estimation.linear import Estimator
from fewsense.estimation.opinion import FILTERED, NONLINEAR, SMOOTHED, Opinion
from fewsense.estimation.regime import LINEAR
from fewsense.priors import Prior
from fewsense.priors.localised import Localisation
from fewsense.sensors import Sensors

# An ingredient must cut the held-out error to this share to be used.
WORTHWHILE = 0.985
FEWEST_FOR_CURVATURE = 12


@dataclass(frozen=True, eq=False)
class Tuning:
    """Cross-validation of one layout.

    Attributes:
        tried: the learned decoders to consider.
        insist: whether to use them at full weight, whatever their held-out error.
        kernel: the one kernel to try for the nonlinear decoder, in place of a search.
    """

    training: Training
    sensors: Sensors
    noise: Matrix
    localisation: Localisation | None
    tried: Collection[str]
    insist: bool = False
    kernel: Kernel | None = None
    _mixtures: dict[tuple[str, ...], Mixture] = field(default_factory=dict, init=False)

    @cached_property
    def trials(self) -> list[Trial]:
        sketch, count = Sketch(self.training, self.sensors), len(self.training.folds)
        return trials(sketch, [sketch.sensors] * count, [self.noise] * count)

    @cached_property
    def curved(self) -> tuple[Choice[Kernel], list[Opinion]] | None:
        enough = min(len(fold.train) for fold in self.training.folds) >= FEWEST_FOR_CURVATURE
        if NONLINEAR not in self.tried or not enough:
            return None
        return choose_kernel(self.trials, self.kernel)

    @cached_property
    def timed(self) -> tuple[Choice[int], list[Opinion], list[Opinion]] | None:
        return (
            choose_state(self.trials) if SMOOTHED in self.tried and has_steps(self.trials) else None
        )

    @cached_property
    def held(self) -> HeldOut:
        opinions = {} if self.curved is None else {NONLINEAR: self.curved[1]}
        if self.timed is not None:
            opinions |= {SMOOTHED: self.timed[1], FILTERED: self.timed[2]}
        return HeldOut.of(self.trials, self.localisation, opinions)

    def loss(self, names: tuple[str, ...]) -> float:
        """Return the held-out loss of a mixture, with what choosing its settings cost."""
        return float(self._mixture(names).losses.sum()) * self._regret(names)

    @cached_property
    def regimes(self) -> list[tuple[str, ...]]:
        """The mixtures that beat each of their parts, kriging alone first."""
        kept: list[tuple[str, ...]] = [()]
        singles = [(name,) for name in self.held.opinions if name != LINEAR]
        for names in [*singles, (NONLINEAR, SMOOTHED), (NONLINEAR, FILTERED)]:
            if set(names) <= set(self.held.opinions):
                rival = min((part for part in kept if set(part) < set(names)), key=self.loss)
                if self.insist or self._beats(names, rival):
                    kept.append(names)
        return kept

    @property
    def best(self) -> tuple[str, ...]:
        """The regime of a whole series of healthy readings."""
        offline = [names for names in self.regimes if FILTERED not in names]
        return offline[-1] if self.insist else min(offline, key=self.loss)

    @property
    def curvature_matters(self) -> bool:
        """Whether the nonlinear decoder gains enough for the layout to be worth suiting to it."""
        return (NONLINEAR,) in self.regimes and self.loss((NONLINEAR,)) < 0.9 * self.loss(())

    @property
    def best_kernel(self) -> Kernel | None:
        return None if self.curved is None else self.curved[0].best

    @cached_property
    def spread(self) -> float:
        """The held-out mean square distance from the mean field."""
        squares = [
            t.sketch.squares(t.truth - t.sketch.values[t.fold.train].mean(axis=0))
            for t in self.trials
        ]
        return float(np.concatenate(squares).mean())

    def blend(self, cadence: Cadence | None, hindsight: float) -> Blend:
        """Return the estimator, learned again from all the samples."""
        training, held, sketch = self.training, self.held, self.held.sketch
        small = Decoders(
            Estimator(self._prior(Prior.kriging(sketch.basis)), sketch.sensors, self.noise)
        )
        used, nonlinear, dynamics = {name for names in self.regimes for name in names}, None, None
        if self.curved is not None and NONLINEAR in used:
            readings, kernel = sketch.sensors.apply(sketch.values), self.curved[0].best
            nonlinear = kernel.learn(small.plain, readings, training.coefficients, training.seed)
        if self.timed is not None and used & {SMOOTHED, FILTERED}:
            dynamics = learn_dynamics(training.coefficients, training.linked, self.timed[0].best)
        regimes = []
        for names in self.regimes:
            mixed = self._mixture(names)
            inflation = hindsight * self._regret(names) ** 2
            regimes.append(calibrated(held, mixed, small.linear.variance, inflation))
        linear = Estimator(self._prior(Prior.kriging(training.basis)), self.sensors, self.noise)
        return Blend(
            Decoders(linear, nonlinear, dynamics),
            cadence,
            tuple(regimes),
            held.limits,
            float(np.mean(held.opinions[LINEAR].strangeness)),
            *held.fault_scales(hindsight),
        )

    def _beats(self, names: tuple[str, ...], rival: tuple[str, ...]) -> bool:
        """Return whether the gain is worth having, and larger than its standard error."""
        ratios = self._mixture(names).losses / (self._mixture(rival).losses + 1e-300)
        gains = -np.log(ratios * self._regret(names) / self._regret(rival) + 1e-300)
        certain = gains.mean() > gains.std() / np.sqrt(max(len(gains) - 1, 1))
        return bool(certain and self.loss(names) < WORTHWHILE * self.loss(rival))

    def _prior(self, plain: Prior) -> Prior:
        return plain if self.localisation is None else self.localisation.of(plain)

    def _mixture(self, names: tuple[str, ...]) -> Mixture:
        if names not in self._mixtures:
            self._mixtures[names] = mixture(self.held, names, free=not self.insist)
        return self._mixtures[names]

    def _regret(self, names: tuple[str, ...]) -> float:
        """Return the factor on the loss for having chosen the settings on the same samples."""
        weights, regret = self._mixture(names).weights, 1.0
        for name in names:
            found = self.curved if name == NONLINEAR else self.timed
            regret *= 1.0 if found is None else found[0].regret ** weights[name]
        return regret
