"""Errors on fields whose truth is known."""

from dataclasses import dataclass

import numpy as np

from fewsense.arrays import Vector
from fewsense.estimation.estimate import Rebuilder
from fewsense.parallel import spans
from fewsense.progress import track
from fewsense.snapshots import SLAB_VALUES, Snapshots

INTERVAL = 1.96


@dataclass(frozen=True, eq=False)
class Scores:
    """One number for each component, weighted by cell size.

    Attributes:
        rmse: the root mean square error.
        spread: the same for the mean field, which needs no sensors.
        coverage: the share of values within 1.96 standard deviations; NaN if there are none.
    """

    rmse: Vector
    spread: Vector
    coverage: Vector

    @property
    def error(self) -> Vector:
        """The error as a share of the distance from the mean field."""
        return _ratio(self.rmse, self.spread)


def scores(
    estimator: Rebuilder,
    truth: Snapshots,
    times: Vector | None,
    random: np.random.Generator | None,
    intervals: bool = True,
) -> Scores:
    """Read the fields, add the sensors' noise if there is a generator, rebuild and compare."""
    sensors, basis = estimator.sensors, estimator.prior.basis
    readings = sensors.read(truth)
    if random is not None:
        readings += estimator.noise.reshape(sensors.shape) * random.standard_normal(readings.shape)
    estimate, space = estimator(readings, times), sensors.space
    cells = space.scaled(np.ones(space.components)).weights
    # Values that never vary, such as those on a wall, would pass for well-covered ones.
    varying = True if basis.field_variance is None else basis.field_variance > 0
    sums = np.zeros((5, space.size))
    for span in track(spans(truth.samples, max(SLAB_VALUES // 4 // space.size, 1)), "Comparing"):
        true = truth.rows(span)
        errors = np.abs(estimate.flat_field(span) - true)
        known = ~np.isnan(errors)
        sums[0] += known.sum(axis=0)
        sums[1] += np.sum(np.square(errors), axis=0, where=known)
        sums[2] += np.sum(np.square(true - basis.mean), axis=0, where=known)
        if intervals and estimate.flat_std is not None:
            sums[3] += known.sum(axis=0) * varying
            sums[4] += (errors <= INTERVAL * estimate.flat_std(span)).sum(axis=0) * varying
    count, error, spread, tried, inside = (sums * cells).reshape(5, -1, space.components).sum(1)
    return Scores(
        np.sqrt(_ratio(error, count)), np.sqrt(_ratio(spread, count)), _ratio(inside, tried)
    )


def _ratio(top: Vector, bottom: Vector) -> Vector:
    return np.divide(top, bottom, np.full(len(top), np.nan), where=bottom > 0)
