"""Errors on fields whose truth is known."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fewsense import memory
from fewsense.arrays import Array, Mask, Matrix, Vector
from fewsense.errors import FewsenseError
from fewsense.estimation.estimate import Estimate, Rebuilder
from fewsense.sensors import Sensors
from fewsense.sensors.sensors import read_rows
from fewsense.snapshots import Snapshots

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
    estimator: Rebuilder, truth: Snapshots, mean: Vector, random: np.random.Generator
) -> Scores:
    """Return the errors, without coverage, of fields rebuilt from their noisy readings."""
    estimate = estimator(*simulated_readings(estimator, [estimator.sensors], truth, random))
    return _compared([replace(estimate, flat_std=None)], estimator, truth, mean)[0]


def scores_beside(
    estimator: Rebuilder,
    linear: Any,
    layouts: Sequence[Sensors],
    truth: Snapshots,
    mean: Vector,
    times: Vector | None,
    random: np.random.Generator | None,
) -> tuple[Scores, list[Vector]]:
    """Return the scores with coverage, and the errors of `linear` with each of some other layouts.

    Those are infinite where a layout cannot see every mode. All share two passes over the fields,
    if their decoders fit in memory together.
    """
    every, space = [estimator.sensors, *layouts], estimator.sensors.space
    own, *others = simulated_readings(estimator, every, truth, random)
    waiting = {-1: estimator(own, times)}
    together = memory.fits(8 * sum(each.matrix.shape[0] for each in every) * space.size)
    found: dict[int, Scores] = {}
    for number, (sensors, readings) in enumerate(zip(layouts, others, strict=True)):
        if waiting and not together:
            found |= zip(
                waiting, _compared([*waiting.values()], estimator, truth, mean), strict=True
            )
            waiting = {}
        with suppress(FewsenseError):
            waiting[number] = replace(replace(linear, sensors=sensors)(readings), flat_std=None)
    found |= zip(waiting, _compared([*waiting.values()], estimator, truth, mean), strict=True)
    blind = np.full(space.components, np.inf)
    return found[-1], [found[n].error if n in found else blind for n in range(len(layouts))]


def simulated_readings(
    estimator: Rebuilder,
    layouts: Sequence[Sensors],
    truth: Snapshots,
    random: np.random.Generator | None,
) -> list[Array]:
    """Return what layouts like the estimator's read, with its noise if there is a generator."""
    rows = read_rows(sparse.vstack([each.matrix for each in layouts], "csr"), truth)
    parts = np.split(rows, len(layouts), axis=1)
    if random is not None:
        parts = [p + estimator.noise.ravel() * random.standard_normal(p.shape) for p in parts]
    return [each.shaped(part) for each, part in zip(layouts, parts, strict=True)]


def _compared(
    estimates: list[Estimate], estimator: Rebuilder, truth: Snapshots, mean: Vector
) -> list[Scores]:
    """Score some estimates in one pass over the truth."""
    if not estimates:
        return []
    basis, space = estimator.prior.basis, estimator.sensors.space
    cells = space.scaled(np.ones(space.components)).weights.reshape(space.valid.shape)
    # Values that never vary, such as those on a wall, would pass for well-covered ones.
    varying = True if basis.field_variance is None else basis.field_variance > 0
    batch = partial(_sums, estimates, mean, cells, space.valid.ravel(), varying)
    sums, _ = truth.sweep_samples(batch, label="Comparing")
    return [
        Scores(np.sqrt(_ratio(error, count)), np.sqrt(_ratio(spread, count)), _ratio(inside, tried))
        for count, error, spread, tried, inside in sums
    ]


def _sums(
    estimates: list[Estimate],
    mean: Vector,
    cells: Matrix,
    valid: Mask,
    varying: Mask | bool,
    samples: slice,
    true: Matrix,
) -> tuple[Array, None]:
    """Return, for each estimate and component, the five weighted sums that make its scores."""
    unknown = np.isnan(true) | ~valid
    counts, distances = len(true) - unknown.sum(axis=0), _squares(true - mean, unknown)
    if np.isinf(distances).any():
        raise FewsenseError(
            "The fields hold infinite values, or ones too large to be data. Set them to NaN."
        )
    sums = np.zeros((len(estimates), 5, cells.size))
    for own, estimate in zip(sums, estimates, strict=True):
        errors = estimate.flat_field(samples) - true
        if estimate.flat_std is not None:
            inside = np.abs(errors) <= INTERVAL * estimate.flat_std(samples)
            own[3:] = counts * varying, inside.sum(axis=0) * varying
        own[:3] = counts, _squares(errors, unknown), distances
    return np.einsum("ekpc,pc->ekc", sums.reshape(-1, 5, *cells.shape), cells), None


def _squares(values: Matrix, unknown: Mask) -> Vector:
    """Return the sum of the known squares at each entry. The others are set to zero in place."""
    np.copyto(values, 0.0, where=unknown)
    return np.einsum("ij,ij->j", values, values)


def _ratio(top: Vector, bottom: Vector) -> Vector:
    return np.divide(top, bottom, np.full(len(top), np.nan), where=bottom > 0)
