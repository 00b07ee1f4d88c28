"""The linear estimate of any prior: kriging, gappy POD, Tikhonov and PBDW."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse

from fewsense.arrays import Mask, Matrix, Vector
from fewsense.errors import FewsenseError
from fewsense.estimation.estimate import Estimate, patterns, reading_rows
from fewsense.parallel import for_blocks
from fewsense.priors import Prior
from fewsense.priors.residuals import StatisticalResidual
from fewsense.priors.system import System
from fewsense.records import stored
from fewsense.sensors import Sensors


@stored("estimator")
@dataclass(frozen=True, eq=False)
class Estimator:
    """u = mean + Φa + R Lᵀ C⁻¹ (y − Ba), factorised once and applied to any number of samples.

    A missing reading is replaced by what the others predict for it. That gives exactly the
    estimate from the others alone, so one decoder serves every sample.

    Attributes:
        noise: a reading's standard deviation: one number, or one a site or component.
    """

    prior: Prior
    sensors: Sensors
    noise: Any = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "noise", np.array(self.sensors.noise_levels(self.noise)))
        if self.sensors.space.size != self.prior.basis.space.size:
            raise FewsenseError("The sensors and the basis are in different spaces. Use one Space.")
        if not self.sensors.usable.all():
            raise FewsenseError(
                f"Sensor {np.argmin(self.sensors.usable)} reads a masked point or none. Drop it."
            )
        if self._is_unstable(self.system):
            raise FewsenseError(
                f"These sensors see only {self.system.rank} of the {len(self.prior.basis)} modes, "
                "so β = 0 and the PBDW estimate is not unique. Use at most "
                f"{self.system.rank} modes, or more sensors."
            )

    def __call__(self, readings: Any, times: Vector | None = None) -> Estimate:
        """Rebuild ([samples,] sites[, width]) readings, in which NaN is a missing one."""
        rows, single = reading_rows(self.sensors, readings)
        centred, coefficients = self.complete(rows)
        latent = coefficients if self._by_coefficients else centred
        missing = np.isnan(rows)
        return Estimate(
            self.sensors,
            single,
            coefficients,
            lambda samples: self._fields(latent[samples], coefficients[samples]),
            (lambda samples: self._std(missing[samples])) if self.prior.statistical else None,
        )

    @cached_property
    def system(self) -> System:
        return System.of(self.prior, self.sensors, self.noise)

    @cached_property
    def expected(self) -> Vector:
        """The readings of the mean field."""
        return self.sensors.apply(self.prior.basis.mean[None])[0]

    @cached_property
    def offset(self) -> Vector:
        """The mean field, NaN where masked."""
        return np.where(self.sensors.space.valid.ravel(), self.prior.basis.mean, np.nan)

    @cached_property
    def decoder(self) -> Matrix:
        """D, such that the flat field is offset + (readings − expected) @ D."""
        if not self._by_coefficients:
            return self.affine[:-1]
        return self.prior.basis.combine(self.system.gain)

    def _lift(self, coefficients: Matrix, misfit: Matrix) -> Matrix:
        """Return Φa + R Lᵀ w for each row."""
        fields = self.prior.basis.combine(coefficients)
        if sparse.issparse(self._lifted):
            columns = np.unique(self._lifted.indices)
            fields[:, columns] += misfit @ self._lifted[:, columns]
        elif self._lifted is not None:
            fields += misfit @ self._lifted
        return fields

    def complete(self, rows: Matrix) -> tuple[Matrix, Matrix]:
        """Return the centred readings with the missing ones predicted, and the coefficients."""
        centred = rows - self.expected
        if self._silent.size:
            centred[:, self._silent] = 0.0
        missing = np.isnan(centred)
        coefficients = centred @ self.system.gain
        if missing.any():
            gapped = np.flatnonzero(missing.any(axis=1))
            for present, group in patterns(~missing[gapped]):
                samples = gapped[group]
                known = centred[np.ix_(samples, present)]
                coefficients[samples], absent = self._predict(present, known)
                centred[np.ix_(samples, ~present)] = absent
        return centred, coefficients

    def _predict(self, present: Mask, known: Matrix) -> tuple[Matrix, Matrix]:
        """Return the coefficients and the other readings, from some centred readings."""
        system, some = self.system, self.system.only(present)
        if self._is_unstable(some):
            warnings.warn(
                "Some samples lack so many readings that β = 0 for them. They get the likeliest "
                "field that fits, for which PBDW's bound does not hold.",
                UserWarning,
                stacklevel=2,
            )
        coefficients = known @ some.gain
        absent = coefficients @ system.observed[:, ~present]
        if system.residual is not None:
            absent += some.misfit(known, coefficients) @ system.residual[np.ix_(present, ~present)]
        return coefficients, absent

    def _is_unstable(self, system: System) -> bool:
        """Return whether this is PBDW with β = 0."""
        prior = self.prior
        return (
            prior.variances is None
            and prior.residual is not None
            and system.rank < len(prior.basis)
        )

    @cached_property
    def _silent(self) -> Any:
        return np.flatnonzero(~self.sensors.taken)

    @cached_property
    def _lifted(self) -> Any:
        return None if self.prior.residual is None else self.prior.residual.lift(self.sensors)

    @cached_property
    def _by_coefficients(self) -> bool:
        """Whether a field takes less work from its coefficients than from its readings."""
        return self.prior.residual is None and len(self.prior.basis) <= len(self.expected)

    @cached_property
    def affine(self) -> Matrix:
        """The mean as one more row, so that a field takes one product and no second pass."""
        gain = self.system.gain
        if self._by_coefficients:
            return np.vstack([self.prior.basis.modes, self.offset])
        return np.vstack(
            [self._lift(gain, self.system.misfit(np.eye(len(gain)), gain)), self.offset]
        )

    def _fields(self, latent: Matrix, coefficients: Matrix) -> Matrix:
        if self.prior.residual is None and not isinstance(self.prior.basis.modes, np.ndarray):
            return self.prior.basis.fields(coefficients)  # a fast transform
        return np.concatenate([latent, np.ones((len(latent), 1))], axis=1) @ self.affine

    @cached_property
    def variance(self) -> Vector:
        """The error variance at each entry, given every reading, under a statistical prior.

        It is the variance of u − Dᵀy, which rounding errors in D change only to second order.
        """
        prior, system, decoder = self.prior, self.system, self.decoder
        variance = np.where(np.isnan(self.offset), np.nan, 0.0)
        if prior.residual is not None:
            own = cast(StatisticalResidual, prior.residual).variance
            variance += own - 2 * (self._lifted * decoder).sum(axis=0)
        scatter = system.scatter

        def block(span: slice) -> None:
            weights = decoder[:, span]
            missed = prior.basis.modes[:, span] - system.observed @ weights
            variance[span] += prior.variances @ np.square(missed)
            variance[span] += np.einsum("ij,ij->j", weights, scatter @ weights)

        for_blocks(block, len(variance), len(prior.basis))
        return np.maximum(variance, 0.0)

    def missing_covariance(self, present: Mask) -> Matrix:
        """Return the covariance of the other readings, given the present ones."""
        errors = np.eye(len(present))[:, ~present]
        errors[present] = -self._predict(present, np.eye(int(present.sum())))[1]
        through_modes = self.system.observed @ errors
        covariance = (through_modes.T * self.prior.variances) @ through_modes
        return covariance + errors.T @ self.system.scatter @ errors

    def variance_added(self, present: Mask, of: Sensors | None = None) -> Vector:
        """Return how much the variance of each entry, or functional, grows without the others."""
        rows = self.decoder[~present] if of is None else of.apply(self.decoder[~present])
        added = np.einsum("ij,ij->j", rows, self.missing_covariance(present) @ rows)
        return np.maximum(added, 0.0)

    def _std(self, missing: Mask) -> Matrix:
        std = np.empty((len(missing), len(self.variance)))
        for present, samples in patterns(~(missing & self.sensors.taken)):
            added = 0.0 if present.all() else self.variance_added(present)
            std[samples] = np.sqrt(self.variance + added)
        return std
