"""Covariance localisation: few snapshots show correlations at a distance that are only chance."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial.distance import cdist

from fewsense.arrays import Array, Matrix, Vector
from fewsense.bases import Basis
from fewsense.parallel import for_blocks
from fewsense.priors.prior import Prior
from fewsense.priors.residuals import Pointwise
from fewsense.records import stored
from fewsense.sensors import Sensors


@stored("localised")
@dataclass(frozen=True, eq=False)
class Localised:
    """R = (Φ diag(variances) Φᵀ) ∘ taper(distance / length) + pointwise.

    A sensor counts as being at its position, which keeps R positive definite for any functional.
    """

    basis: Basis
    variances: Vector
    length: float
    pointwise: Pointwise

    @cached_property
    def variance(self) -> Vector:
        return self.basis.spread(self.variances) + self.pointwise.variance

    def lift(self, sensors: Sensors) -> Matrix:
        space = self.basis.space
        weights, sites = self._weighted(sensors), space.embed(sensors.positions)
        rows = np.empty((len(weights), space.size))

        def block(span: slice) -> None:
            entries = slice(span.start * space.components, span.stop * space.components)
            covariance = weights @ self.basis.modes[:, entries]
            rows[:, entries] = self._tapered(covariance, sites, space.embed(space.points[span]))

        for_blocks(block, len(space.points), len(weights) * space.components)
        own = self.pointwise.lift(sensors).tocoo()
        rows[own.row, own.col] += own.data
        return rows

    def between(self, left: Sensors, right: Sensors) -> Matrix:
        embed = self.basis.space.embed
        covariance = self._weighted(left) @ self._observed(right)
        tapered = self._tapered(covariance, embed(left.positions), embed(right.positions))
        return tapered + self.pointwise.between(left, right)

    def within(self, sensors: Sensors) -> Array:
        rows = self._weighted(sensors).reshape(len(sensors), sensors.width, -1)
        columns = self._observed(sensors).T.reshape(rows.shape).transpose(0, 2, 1)
        return rows @ columns + self.pointwise.within(sensors)

    def _observed(self, sensors: Sensors) -> Matrix:
        if sensors not in self._readings:
            self._readings[sensors] = self.basis.observe(sensors)
        return self._readings[sensors]

    @cached_property
    def _readings(self) -> WeakKeyDictionary[Sensors, Matrix]:
        """The modes' readings by sensors still in use: placement asks again at every pick."""
        return WeakKeyDictionary()

    def _weighted(self, sensors: Sensors) -> Matrix:
        return self._observed(sensors).T * self.variances

    def _tapered(self, covariance: Matrix, left: Matrix, right: Matrix) -> Matrix:
        """Multiply in place by the Matérn 3/2 correlation of the sites' distances."""
        scaled = cdist(left, right) * (-2 / self.length)
        taper = np.exp(scaled)
        taper *= 1 - scaled
        blocks = covariance.reshape(len(left), -1, len(right), covariance.shape[1] // len(right))
        blocks *= taper[:, None, :, None]
        return blocks.reshape(covariance.shape)


@dataclass(frozen=True)
class Localisation:
    """How much of a covariance fades with distance.

    Strong modes are learned well and stay global; mode k is tapered by the share
    √(threshold / (λ_k + threshold)).
    """

    threshold: float
    length: float

    def of(self, prior: Prior) -> Prior:
        """Return a kriging prior with this localisation."""
        local = prior.variances * np.sqrt(self.threshold / (prior.variances + self.threshold))
        return replace(with_local(prior, local, self.length), variances=prior.variances - local)


def with_local(prior: Prior, variances: Vector, length: float) -> Prior:
    """Return a kriging prior with further variance, whose correlations fade over `length`."""
    basis = prior.basis
    rest = np.zeros(basis.space.size) if basis.remainder is None else basis.remainder
    return replace(prior, residual=Localised(basis, variances, length, Pointwise(rest)))
