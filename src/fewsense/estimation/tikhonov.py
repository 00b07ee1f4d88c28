"""Tikhonov's λ by cross-validation: over example fields, or over the readings themselves."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fewsense.arrays import EPSILON, Matrix, Vector
from fewsense.bases import Basis
from fewsense.bases.pod import masked_examples
from fewsense.bases.statistics import consecutive_folds
from fewsense.bases.survey import centred
from fewsense.errors import FewsenseError
from fewsense.estimation.estimate import patterns, reading_rows
from fewsense.estimation.linear import Estimator
from fewsense.priors import Prior
from fewsense.progress import track
from fewsense.sensors import Sensors
from fewsense.snapshots import Snapshots

# The values tried, as shares of the largest squared singular value of Θ.
SHARES = np.logspace(-14, 2, 129)


def tikhonov_from_examples(
    basis: Basis,
    sensors: Sensors,
    snapshots: Any,
    noise: Any = 0.0,
    *,
    learn: Callable[[Snapshots], Basis] | None = None,
    folds: int = 5,
) -> float:
    """Return the λ for `Prior.gappy` that rebuilds the snapshots best from noisy readings.

    Args:
        learn: makes a basis like `basis` from some of the snapshots. Each of `folds` consecutive
            blocks is then rebuilt with a basis learned from the others. Leave it out if the basis
            never saw these snapshots; otherwise λ comes out too small.
    """
    examples, _ = masked_examples(snapshots, basis.space)
    ridges = _ridges(_plain(basis, sensors, noise))
    if learn is None:
        return _best(ridges, _field_errors(_plain(basis, sensors, noise), examples, ridges))
    samples, errors = np.arange(examples.samples), np.zeros(len(ridges))
    blocks = consecutive_folds(examples.samples, folds)
    for block in track(blocks, "Choosing the Tikhonov parameter", len(blocks)):
        training, held_out = examples.only(np.delete(samples, block)), examples.only(block)
        errors += _field_errors(_plain(learn(training), sensors, noise), held_out, ridges)
    return _best(ridges, errors)


def tikhonov_from_readings(
    basis: Basis, sensors: Sensors, readings: Any, noise: Any = 0.0
) -> float:
    """Return the λ under which each reading is best predicted by its sample's other readings.

    It needs no example fields, but a good many more readings than the field has strong modes.
    """
    estimator = _plain(basis, sensors, noise)
    rows, _ = reading_rows(sensors, readings)
    ridges, errors = _ridges(estimator), np.zeros(len(SHARES))
    known = ~np.isnan(rows) & sensors.taken
    if known.sum(axis=1).max(initial=0) < 2:
        raise FewsenseError("Cross-validation needs a sample with two readings. Give λ yourself.")
    for present, samples in patterns(known):
        system = estimator.system.only(present)
        white = system.whiten((rows[samples] - estimator.expected)[:, present])
        _, values, right = np.linalg.svd(system.whiten(system.observed), full_matrices=False)
        along = white @ right.T
        # What no mode reaches is exactly nothing when the modes outnumber the readings.
        spare = float(len(values) < present.sum())
        outside, unreached = spare * (white - along @ right), spare * (1 - (right**2).sum(axis=0))
        for index, ridge in enumerate(ridges):
            left = ridge / (values**2 + ridge)
            leverage = np.maximum(unreached, 0.0) + left @ right**2
            errors[index] += np.square((outside + (along * left) @ right) / leverage).sum()
    return _best(ridges, errors)


def _plain(basis: Basis, sensors: Sensors, noise: Any) -> Estimator:
    return Estimator(Prior.gappy(basis), sensors, noise)


def _ridges(estimator: Estimator) -> Vector:
    largest = np.linalg.norm(estimator.system.whiten(estimator.system.observed), 2)
    if not largest:
        raise FewsenseError("These sensors see none of the modes. Move them.")
    return SHARES * largest**2


def _best(ridges: Vector, errors: Vector) -> float:
    if not np.isfinite(errors).all():
        raise FewsenseError("The snapshots have gaps or infinite values. Fill or mask them first.")
    return float(ridges[np.argmin(errors)])


def _field_errors(estimator: Estimator, examples: Snapshots, ridges: Vector) -> Vector:
    """Return the expected squared error under each λ, less a constant, in one pass.

    Every λ combines the same fields, one for each singular vector, with its own filter factors.
    """
    system, basis, sensors = estimator.system, estimator.prior.basis, estimator.sensors
    left, values, right = np.linalg.svd(system.whiten(system.observed), full_matrices=False)
    fields = basis.combine(left.T)
    duals = basis.space.apply(fields)
    scatter = examples.samples * (right * (estimator.noise.ravel() ** 2 / system.noise)) @ right.T
    batch = partial(_readings_and_products, basis, sensors, duals)
    _, found = examples.sweep_samples(batch, len(right.T) + len(duals), label="Rebuilding")
    readings, products = np.split(found, [len(right.T)], axis=1)
    along = system.whiten(readings) @ right.T
    scatter += along.T @ along
    agreement = np.einsum("ij,ij->j", along, products)
    filters = values / (values**2 + ridges[:, None]) * (values > EPSILON * values[0])
    power = np.einsum("ij,ij->i", filters @ (scatter * (fields @ duals.T)), filters)
    return power - 2 * filters @ agreement


def _readings_and_products(
    basis: Basis, sensors: Sensors, duals: Matrix, _: slice, rows: Matrix
) -> tuple[float, Matrix]:
    rows = centred(rows, basis.mean, basis.space.valid.ravel())
    return 0.0, np.hstack([sensors.apply(rows), rows @ duals.T])
