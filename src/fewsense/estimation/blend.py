"""The default estimator: screen the readings, blend the decoders, and calibrate the error bars."""

import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.estimation.cadence import Cadence
from fewsense.estimation.decoders import Decoders
from fewsense.estimation.estimate import Estimate, patterns, reading_rows
from fewsense.estimation.kalman import Memory
from fewsense.estimation.linear import Estimator
from fewsense.estimation.opinion import FILTERED, NONLINEAR, SMOOTHED, Opinion
from fewsense.estimation.regime import LINEAR, Regime, unexplained
from fewsense.parallel import BLOCK_VALUES, for_blocks, one_blas_thread, spans
from fewsense.priors import Prior
from fewsense.records import stored
from fewsense.sensors import Sensors

# A series of this many samples gets a warning if its misfit is this many times the usual one.
MANY, LOUD = 20, 3.0


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=5)


@dataclass(frozen=True, eq=False)
class _Verdict:
    """For each sample: the regime used, its variance factor, and what was missing."""

    regime: Indices
    factor: Vector
    present: Mask
    unknown: Vector | None


@stored("blend")
@dataclass(frozen=True, eq=False)
class Blend:
    """Rebuilds each sample in the regime with the least expected error among those that apply.

    Attributes:
        regimes: the first is kriging alone, which always applies.
        limits: by decoder, the strangeness past which a sample is unlike the training data.
        usual_misfit: the mean strangeness of held-out samples to kriging.
        residual_sizes: the held-out size of each reading's leave-one-out residual.
        fault_limit: how many of those sizes make a fault.
    """

    decoders: Decoders
    cadence: Cadence | None
    regimes: tuple[Regime, ...]
    limits: dict[str, float]
    usual_misfit: float
    residual_sizes: Vector
    fault_limit: float

    @property
    def linear(self) -> Estimator:
        return self.decoders.linear

    @property
    def prior(self) -> Prior:
        return self.linear.prior

    @property
    def sensors(self) -> Sensors:
        return self.linear.sensors

    @property
    def noise(self) -> Matrix:
        return self.linear.noise

    def __call__(
        self, readings: Any, times: Vector | None = None, memory: Memory | None = None
    ) -> Estimate:
        """Rebuild readings. With a `memory` only earlier samples are used, and it moves on."""
        rows, single = reading_rows(self.sensors, readings)
        rows, suspect, misfit = self._screened(rows, together=memory is None)
        filled, kriged = self.linear.complete(rows)
        if self.decoders.plain is not self.linear:
            kriged = self.decoders.plain.complete(rows)[1]
        opinions = {LINEAR: Opinion(kriged, misfit)} | self._opinions(rows, kriged, times, memory)
        if len(misfit) >= MANY and np.median(misfit) > LOUD * self.usual_misfit:
            _warn(
                "Most of these readings fit the model far worse than its held-out snapshots did. "
                "Check their units, their noise and the sensors' order, or fit again on newer data."
            )
        unfamiliar = misfit > self.limits[LINEAR]
        if NONLINEAR in opinions:
            strangeness = opinions[NONLINEAR].strangeness
            unfamiliar |= np.isfinite(strangeness) & (strangeness > self.limits[NONLINEAR])
        verdict = self._verdict(opinions, ~(np.isnan(rows) & self.sensors.taken))
        share, added = self._mixed(verdict.regime, opinions)
        return Estimate(
            self.sensors,
            single,
            share[:, None] * kriged + added,
            partial(self._fields, share[:, None] * filled, added),
            partial(self._std, verdict, None),
            suspect,
            unfamiliar,
            partial(self._std, verdict, samples=slice(None)),
        )

    def _screened(self, rows: Matrix, together: bool) -> tuple[Matrix, Mask, Vector]:
        """Return the readings without the faulty ones, which those were, and the misfit left."""
        screen, centred = self.decoders.screen, self.decoders.centred(rows)
        residuals, misfit = screen.misfits(centred)
        suspect = screen.suspects(centred, residuals, self.residual_sizes, self.fault_limit)
        if together:
            suspect = screen.lasting(centred, suspect, self.residual_sizes, self.fault_limit)
        if suspect.any():
            rows = np.where(np.repeat(suspect, self.sensors.width, axis=1), np.nan, rows)
            changed = suspect.any(axis=1)
            misfit[changed] = screen.misfits(self.decoders.centred(rows[changed]))[1]
        return rows, suspect, misfit

    def _opinions(
        self, rows: Matrix, kriged: Matrix, times: Vector | None, memory: Memory | None
    ) -> dict[str, Opinion]:
        decoders, centred, opinions = self.decoders, self.decoders.centred(rows), {}
        if (nonlinear := decoders.nonlinear) is not None:
            opinions[NONLINEAR] = decoders.curved(centred, nonlinear, [nonlinear.ridge])[0]
        if memory is not None and times is None:
            memory.time = np.nan
        if decoders.dynamics is None or self.cadence is None or times is None or not len(times):
            return opinions
        order = self.cadence.order(times) if memory is None else np.arange(len(times))
        linked = self.cadence.linked(times[order], np.nan if memory is None else memory.time)
        if memory is not None:
            memory.time = float(times[-1])
        if memory is not None or linked.any():
            with one_blas_thread():
                timed = decoders.timed(
                    centred[order], linked, kriged[order], memory, memory is None
                )
            opinions[SMOOTHED if memory is None else FILTERED] = timed[np.argsort(order)]
        elif len(times) >= MANY:
            _warn(
                f"No two samples are one training step ({self.cadence.step:g}, in seconds for "
                "dates) apart, so each is rebuilt alone. Check the times and their unit."
            )
        return opinions

    def _verdict(self, opinions: dict[str, Opinion], present: Mask) -> _Verdict:
        misfit = opinions[LINEAR].strangeness
        # Past the limit nothing was validated, and errors are taken to grow with the readings.
        beyond = 1 + np.maximum(misfit - self.limits[LINEAR], 0.0) / self.usual_misfit
        factors = np.full((len(self.regimes), len(misfit)), np.inf)
        for index, regime in enumerate(self.regimes):
            applies = regime.applies(opinions, self.limits)
            if applies.any():
                factors[index, applies] = (regime.factors(opinions) * beyond)[applies]
        expected = factors * np.array([[regime.typical] for regime in self.regimes])
        # Kriging alone is the last resort: a decoder that was kept has earned its place.
        expected[0] = np.finfo(float).max
        regime = np.argmin(expected, axis=0)
        unknown = next((o.unknown for o in opinions.values() if o.unknown is not None), None)
        return _Verdict(regime, factors[regime, np.arange(len(misfit))], present, unknown)

    def _mixed(self, regimes: Indices, opinions: dict[str, Opinion]) -> tuple[Vector, Matrix]:
        """Return each sample's share of the linear decoder, and the coefficients added to it."""
        kriged = opinions[LINEAR].correction
        share, added = np.ones(len(kriged)), np.zeros(kriged.shape)
        for index in np.unique(regimes):
            samples = regimes == index
            for name, weight in self.regimes[index].weights.items():
                if name == LINEAR:
                    share[samples], weight = weight, 1 - weight
                correction = opinions[name].correction[samples]
                added[samples, : correction.shape[1]] += weight * correction
        return share, added

    def _fields(self, readings: Matrix, added: Matrix, samples: slice) -> Matrix:
        readings, added = readings[samples], added[samples]
        ones = np.ones((len(readings), 1))
        if not added.any():
            return np.hstack([readings, ones]) @ self.linear.affine
        return np.hstack([readings, ones, added]) @ self._lift

    @cached_property
    def _lift(self) -> Matrix:
        return np.vstack([self.linear.affine, self.prior.basis.modes])

    def _std(self, verdict: _Verdict, of: Sensors | None, samples: slice) -> Matrix:
        """Return the standard deviation of the fields, or of some functionals of them."""
        regimes, factor = verdict.regime[samples], verdict.factor[samples]
        size = self.sensors.space.size if of is None else of.matrix.shape[0]
        std = np.empty((len(regimes), size))
        for present, group in patterns(verdict.present[samples]):
            added = None if present.all() else self.linear.variance_added(present, of)
            for index in np.unique(regimes[group]):
                rows, regime = group[regimes[group] == index], self.regimes[index]
                variance = (
                    self._variance(int(index)) if of is None else self._variance_of(regime, of)
                )
                if added is None:
                    roots = np.sqrt(variance)
                    for span in spans(len(rows), max(BLOCK_VALUES // size, 1)):
                        std[rows[span]] = np.outer(np.sqrt(factor[rows[span]]), roots)
                    continue
                lost = np.full(len(rows), max(self.regimes[0].analytic, 1.0))
                timed = regime.weights.get(SMOOTHED, regime.weights.get(FILTERED))
                if timed is not None and verdict.unknown is not None:
                    left = np.minimum(
                        verdict.unknown[samples][rows] / self.decoders.unknown(present), 1
                    )
                    lost *= left + (1 - timed) ** 2 * (1 - left)
                else:
                    lost *= np.maximum(factor[rows], 1.0)
                std[rows] = np.sqrt(np.outer(factor[rows], variance) + np.outer(lost, added))
        return std

    def _variance(self, index: int) -> Vector:
        if index not in self._variances:
            regime, basis = self.regimes[index], self.prior.basis
            variance = regime.empirical * self._unexplained + 0 * self.linear.offset
            if regime.analytic:
                variance += regime.analytic * self.linear.variance

            def block(span: slice) -> None:
                errors = regime.errors @ basis.modes[:, span]
                variance[span] += regime.empirical * np.einsum("ij,ij->j", errors, errors)

            for_blocks(block, len(variance), len(basis))
            self._variances[index] = variance
        return self._variances[index]

    def _variance_of(self, regime: Regime, functionals: Sensors) -> Vector:
        """Return the variance of wide functionals, which only the held-out errors can tell."""
        basis = self.prior.basis
        in_modes = np.square(regime.errors @ basis.observe(functionals)).sum(axis=0)
        return regime.quantities * (in_modes + functionals.matrix.power(2) @ self._unexplained)

    @cached_property
    def _unexplained(self) -> Vector:
        return unexplained(self.prior.basis)

    @cached_property
    def _variances(self) -> dict[int, Vector]:
        return {}
