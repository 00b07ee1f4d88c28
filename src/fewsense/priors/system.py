"""The whitened system: from centred readings to coefficients, without normal equations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewsense.arrays import EPSILON, Array, Mask, Matrix, Vector
from fewsense.bases.basis import whitener
from fewsense.priors.prior import Prior
from fewsense.sensors import Sensors

# Readings of a proper prior are never taken as more exact than this share of the signal.
NOISE_FLOOR = 1e-8


@dataclass(frozen=True, eq=False)
class System:
    """Readings y = Ba + Lr + e of a prior, where C = L R Lᵀ + Σ is the covariance of Lr + e.

    Attributes:
        observed: Bᵀ, as (modes, rows).
        residual: L R Lᵀ, or None where R is zero.
        noise: the diagonal of Σ.
    """

    prior: Prior
    observed: Matrix
    residual: Matrix | None
    noise: Vector

    @classmethod
    def of(cls, prior: Prior, sensors: Sensors, noise: Matrix) -> "System":
        """Return the system of a layout, given (sites, width) standard deviations."""
        observed = prior.basis.observe(sensors)
        residual = None if prior.residual is None else prior.residual.between(sensors, sensors)
        variances = np.square(noise)
        if prior.statistical:
            signal = (prior.variances @ np.square(observed)).reshape(noise.shape)
            variances = floored(variances, signal, NOISE_FLOOR)
        elif residual is None:
            variances = _relative(variances, sensors)
        return cls(prior, observed, residual, variances.ravel())

    def only(self, rows: Mask) -> "System":
        """Return the system of some of the readings."""
        residual = None if self.residual is None else self.residual[np.ix_(rows, rows)]
        return System(self.prior, self.observed[:, rows], residual, self.noise[rows])

    @property
    def scatter(self) -> Matrix:
        """C."""
        return np.diag(self.noise) + (0.0 if self.residual is None else self.residual)

    @property
    def covariance(self) -> Matrix:
        """The covariance of the readings under a proper prior."""
        return (self.observed.T * self.prior.variances) @ self.observed + self.scatter

    @cached_property
    def _whitener(self) -> Array:
        """W with W C Wᵀ = I; only its diagonal where the readings are independent."""
        if self.residual is None:
            return 1 / np.sqrt(self.noise)
        diagonal = np.diagonal(self.residual)
        independent = np.count_nonzero(self.residual) == np.count_nonzero(diagonal)
        if independent and (diagonal + self.noise).all():
            return 1 / np.sqrt(diagonal + self.noise)
        return whitener(self.scatter)

    def whiten(self, readings: Matrix) -> Matrix:
        """Return rows of readings with C taken out."""
        white = self._whitener
        return readings * white if white.ndim == 1 else readings @ white.T

    def _whiten_transposed(self, rows: Matrix) -> Matrix:
        white = self._whitener
        return rows * white if white.ndim == 1 else rows @ white

    @cached_property
    def gain(self) -> Matrix:
        """The (rows, modes) map from centred readings to coefficients.

        Where a flat prior leaves some coefficients open, they are the likeliest under the mode
        variances, or the smallest if there are none.
        """
        white, variances = self.whiten(self.observed), self.prior.variances
        if variances is not None:
            inverse, _ = _inverse(white, variances, damping=1.0)
        else:
            inverse, rank = _inverse(white, np.ones(len(white)), damping=0.0)
            if rank < len(white) and self.prior.basis.variances is not None:
                inverse, _ = _inverse(white, self.prior.basis.variances, damping=0.0)
        return self._whiten_transposed(inverse).T

    @cached_property
    def rank(self) -> int:
        """How many independent combinations of the modes the readings see."""
        white = self.whiten(self.observed)
        return int(np.linalg.matrix_rank(white)) if white.size else 0

    def misfit(self, readings: Matrix, coefficients: Matrix) -> Matrix:
        """Return C⁻¹(y − Ba) for each sample: the weights of the rows of L R in the estimate."""
        return self._whiten_transposed(self.whiten(readings - coefficients @ self.observed))


def floored(noise: Matrix, signal: Matrix, share: float) -> Matrix:
    """Return (sites, width) noise variances no smaller than a share of each component's signal."""
    largest = signal.max(axis=0, initial=0.0)
    return np.maximum(noise, share**2 * np.where(largest > 0, largest, 1.0))


def _relative(variances: Matrix, sensors: Sensors) -> Matrix:
    """Return variances that only weigh readings against one another: the best weighs one."""
    if not variances.any():
        scales = sensors.space.scales
        by_component = sensors.width == len(scales) and scales.all()
        variances = variances + (1 / scales if by_component else 1.0)
    least = variances[variances > 0].min()
    return np.maximum(variances / least, NOISE_FLOOR**2 / (1.0 if variances.all() else 1e-4))


def _inverse(white: Matrix, variances: Vector, damping: float) -> tuple[Matrix, int]:
    """Return Λ A (AᵀΛA + damping)⁺ for A = `white`, and the rank of A."""
    roots = np.sqrt(variances)[:, None]
    left, values, right = np.linalg.svd(roots * white, full_matrices=False)
    kept = values > EPSILON * max(white.shape) * values.max(initial=0.0)
    filters = values[kept] / (values[kept] ** 2 + damping)
    return (roots * left[:, kept] * filters) @ right[kept], int(kept.sum())
