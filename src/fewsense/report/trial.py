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
from fewsense.model.evaluation import evaluation, examples_among
from fewsense.snapshots import Snapshots
from fewsense.space import Space


def noisy_readings(model: Model, truth: Snapshots, seed: int) -> Array:
    """Return the readings from which `Model.evaluate` rebuilds the fields with this seed."""
    estimator = model.estimator
    return simulated_readings(estimator, [estimator.sensors], truth, np.random.default_rng(seed))[0]


def snapshot(fields: Snapshots, sample: int) -> Vector:
    """Return one flat field. It is cut out first, so that a cluster sends no others with it."""
    return fields.only(slice(sample, sample + 1)).rows()[0]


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
        left_out: how many more fields were given, which the model was fitted on.
        is_training: whether it was fitted on all; then none is left out.
    """

    truth: Snapshots
    estimate: Estimate
    scores: pd.DataFrame
    error: float
    labels: pd.Index | None
    by_sample: Vector
    by_entry: Vector
    promised: Vector | None
    left_out: int
    is_training: bool

    @classmethod
    def of(cls, model: Model, fields: Any, times: Any = None, seed: int = 0) -> "Trial":
        """Read the new fields among these with the model's noise, rebuild them and compare."""
        truth, samples = model.layout.examples(fields)
        clock, labels = samples.clock(times, truth.samples), samples.index()
        seen = examples_among(model, truth)
        if left_out := 0 if seen.all() else int(seen.sum()):
            truth, clock = (
                truth.only(np.flatnonzero(~seen)),
                None if clock is None else clock[~seen],
            )
            labels = (pd.RangeIndex(len(seen), name="sample") if labels is None else labels)[~seen]
        scores, space = evaluation(model, truth, clock, True, seed), model.estimator.sensors.space
        if scores.rmse.isna().all():
            raise FewsenseError("The test fields are NaN at all the model's points. Give others.")
        estimate = model.reconstruct(noisy_readings(model, truth, seed), clock).estimate
        batch = partial(_sums, estimate, model.mean)
        sums, by_sample = truth.sweep_samples(batch, 1, label="Mapping the errors")
        counts, squares, variances, distances = sums
        with np.errstate(divide="ignore", invalid="ignore"):
            by_sample = np.sqrt(by_sample[:, 0] / np.nansum(space.weights * distances / counts))
            by_entry, promised = np.sqrt(squares / counts), np.sqrt(variances / counts)
        return cls(
            truth,
            estimate,
            scores,
            overall_error(space, scores.rmse, scores.mean_field_rmse),
            labels,
            by_sample,
            by_entry,
            None if estimate.flat_std is None else promised,
            left_out,
            bool(seen.all()),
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
    """Return four sums over a batch at each entry, and each sample's squared error.

    They are the count of values, and the sums of the squared error, the variance and the
    squared anomaly.
    """
    weights = estimate.sensors.space.weights
    squares, anomalies = np.square(estimate.flat_field(samples) - true), true - mean
    known = ~np.isnan(squares)
    variances = 0 * true if estimate.flat_std is None else np.square(estimate.flat_std(samples))
    terms = (known, squares, variances, np.square(anomalies))
    share = known @ weights / weights.sum()
    by_sample = np.nan_to_num(squares) @ weights / np.where(share, share, np.nan)
    return np.array([each.sum(axis=0, where=known) for each in terms]), by_sample[:, None]
