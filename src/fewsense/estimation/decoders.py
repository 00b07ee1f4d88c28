"""The decoders of one layout, side by side."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewsense.arrays import Mask, Matrix, Vector
from fewsense.estimation.dynamics import Dynamics
from fewsense.estimation.faults import Screen
from fewsense.estimation.kalman import Kalman, Memory
from fewsense.estimation.linear import Estimator
from fewsense.estimation.nonlinear import Nonlinear
from fewsense.estimation.opinion import Opinion
from fewsense.priors import Prior
from fewsense.priors.localised import Localised
from fewsense.records import stored


@stored("decoders")
@dataclass(frozen=True, eq=False)
class Decoders:
    """Kriging, localised or not, and whichever learned decoders go with it."""

    linear: Estimator
    nonlinear: Nonlinear | None = None
    dynamics: Dynamics | None = None

    @cached_property
    def plain(self) -> Estimator:
        """Kriging without localisation, which the learned decoders correct."""
        prior = self.linear.prior
        if not isinstance(prior.residual, Localised):
            return self.linear
        return replace(self.linear, prior=Prior.kriging(prior.basis))

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.linear.system.covariance, self.linear.sensors.width)

    def centred(self, rows: Matrix) -> Matrix:
        """Return readings less their mean, with NaN also in the rows that no sensor takes."""
        return np.where(self.linear.sensors.taken, rows - self.linear.expected, np.nan)

    def curved(self, centred: Matrix, nonlinear: Nonlinear, ridges: list[float]) -> list[Opinion]:
        """Return a nonlinear decoder's opinions; it has none where a reading is missing."""
        missing = np.isnan(centred)
        opinions = nonlinear.at_ridges(np.where(missing, 0.0, centred), ridges)
        for opinion in opinions:
            opinion.strangeness[(missing & self.linear.sensors.taken).any(axis=1)] = np.inf
        return opinions

    def timed(
        self, centred: Matrix, linked: Mask, kriged: Matrix, memory: Memory | None, smooth: bool
    ) -> Opinion:
        """Return what neighbouring times add to plain kriging's coefficients."""
        found = self._kalman(centred, linked, memory, smooth)
        return replace(found, correction=found.correction - kriged)

    def unknown(self, present: Mask) -> float:
        """Return the variance of the missing readings given the others, each over its prior one."""
        variances: Vector = np.diagonal(self.linear.system.covariance)[~present]
        return float(np.diagonal(self.linear.missing_covariance(present)) @ (1 / variances))

    @cached_property
    def _kalman(self) -> Kalman:
        if self.dynamics is None:
            raise TypeError("these decoders have no dynamics")
        return Kalman(self.dynamics, self.plain.system)
