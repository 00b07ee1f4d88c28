"""How a model did on test fields: overall, at each point and in each sample."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fewsense.arrays import Array, Matrix, Vector
from fewsense.assessment.metrics import simulated_readings
from fewsense.errors import FewsenseError
from fewsense.estimation.estimate import Estimate
from fewsense.model import Model
from fewsense.snapshots import Snapshots
from fewsense.space import Space

# Two means are the same if their squared distance is less than this share of the variance.
ROUNDING = 1e-8


def noisy_readings(model: Model, truth: Snapshots, seed: int) -> Array:
    """Return the readings from which `Model.evaluate` rebuilds the fields with this seed."""
    estimator = model.estimator
    return simulated_readings(estimator, estimator.sensors, truth, np.random.default_rng(seed))


def snapshot(fields: Snapshots, sample: int) -> Vector:
    """Return one flat field. It is cut out first, so that a cluster sends no others with it."""
    return Snapshots.of([part[sample : sample + 1] for part in fields.parts]).rows()[0]


def examples_variance(model: Model) -> Vector | None:
    """Return the examples' variance at each entry, if the model has it."""
    basis = model.estimator.prior.basis
    if basis.field_variance is None or basis.mean.any():
        return basis.field_variance
    # A basis that keeps the mean in its modes holds mean squares.
    return np.maximum(basis.field_variance - np.square(model.mean), 0.0)


def overall_error(space: Space, rmse: Any, spread: Any) -> float:
    """Return one relative error from those of the variables, weighted as in the fit."""
    weights = space.weights.reshape(-1, space.components).sum(axis=0)
    error, distance = (np.nansum(weights * np.square(each)) for each in (rmse, spread))
    return float(np.sqrt(error / distance)) if distance > 0 else np.nan


@dataclass(frozen=True, eq=False)
class Trial:
    """A model's estimates of fields whose truth is known, from noisy readings.

    Attributes:
        scores: the table of `Model.evaluate`.
        error: over all variables, to be compared with `Model.expected_error`.
        labels: each sample's label, if they have any.
        by_sample: each sample's error, over the distance of all of them from the mean field.
        by_entry: the root mean square error at each entry of the flat field.
        promised: the root mean square of the standard deviation there, if there is one.
        is_training: whether these fields cannot be told from the examples.
    """

    truth: Snapshots
    estimate: Estimate
    scores: pd.DataFrame
    error: float
    labels: pd.Index | None
    by_sample: Vector
    by_entry: Vector
    promised: Vector | None
    is_training: bool

    @classmethod
    def of(cls, model: Model, fields: Any, times: Any = None, seed: int = 0) -> "Trial":
        """Read the fields with the model's noise, rebuild them and compare."""
        scores, space = model.evaluate(fields, times, seed=seed), model.estimator.sensors.space
        if scores.rmse.isna().all():
            raise FewsenseError("The test fields are NaN at all the model's points. Give others.")
        truth, samples = model.layout.examples(fields)
        readings = noisy_readings(model, truth, seed)
        estimate = model.reconstruct(readings, samples.clock(times, truth.samples)).estimate
        batch = partial(_sums, estimate, model.mean)
        sums, by_sample = truth.sweep_samples(batch, 1, label="Mapping the errors")
        counts, squares, variances, anomalies, distances = sums
        with_values = int(np.count_nonzero(~np.isnan(by_sample)))
        with np.errstate(divide="ignore", invalid="ignore"):
            by_sample = np.sqrt(by_sample[:, 0] / np.nansum(space.weights * distances / counts))
            by_entry, promised = np.sqrt(squares / counts), np.sqrt(variances / counts)
        return cls(
            truth,
            estimate,
            scores,
            overall_error(space, scores.rmse, scores.mean_field_rmse),
            samples.index(),
            by_sample,
            by_entry,
            None if estimate.flat_std is None else promised,
            _are_the_examples(model, with_values, counts, anomalies, distances),
        )

    @property
    def typical(self) -> int:
        """The sample with the median error."""
        order = np.argsort(self.by_sample)
        return int(order[np.count_nonzero(~np.isnan(self.by_sample)) // 2])

    def name_of(self, sample: int) -> str:
        """Return what to call a sample."""
        if self.labels is None:
            return f"sample {sample}"
        return f"{self.labels.name} {self.labels[sample]}".removesuffix(" 00:00:00")


def _sums(estimate: Estimate, mean: Vector, samples: slice, true: Matrix) -> tuple[Matrix, Matrix]:
    """Return five sums over a batch at each entry, and each sample's squared error.

    They are the count of values, and the sums of the squared error, the variance, the anomaly
    and its square.
    """
    weights = estimate.sensors.space.weights
    squares, anomalies = np.square(estimate.flat_field(samples) - true), true - mean
    known = ~np.isnan(squares)
    variances = 0 * true if estimate.flat_std is None else np.square(estimate.flat_std(samples))
    terms = (known, squares, variances, anomalies, np.square(anomalies))
    share = known @ weights / weights.sum()
    by_sample = np.nan_to_num(squares) @ weights / np.where(share, share, np.nan)
    return np.array([each.sum(axis=0, where=known) for each in terms]), by_sample[:, None]


def _are_the_examples(
    model: Model, samples: int, counts: Vector, anomalies: Vector, squares: Vector
) -> bool:
    """Return whether fields with these sums of anomalies and of their squares are the examples.

    At an entry without gaps, the examples' anomalies add up to zero. Elsewhere the values that
    the fit filled in cancel the sum, and g values that do so have squares of at least sum² / g,
    which must fit into the examples' variance. Other fields can pass that, so they must also be
    as many as the examples.
    """
    weights, gaps = model.estimator.sensors.space.weights, samples - counts
    full = weights * (gaps == 0)
    if full @ squares > 0:
        return bool(full @ anomalies**2 < ROUNDING * samples * (full @ squares))
    if not any(note.startswith(f"Learned from {samples:,} snapshots") for note in model.notes):
        return False
    if (variance := examples_variance(model)) is None:
        return True
    excess = np.maximum(anomalies**2 - gaps * (samples * variance - squares), 0)
    return bool(weights @ excess < ROUNDING * samples * (weights @ squares))
