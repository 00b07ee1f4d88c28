"""How a model did on test fields: overall, at each point and in each sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fewsense.arrays import Array, Matrix, Vector
from fewsense.assessment.metrics import simulated_readings
from fewsense.errors import FewsenseError
from fewsense.estimation.estimate import Estimate
from fewsense.model import Model
from fewsense.progress import track
from fewsense.snapshots import Snapshots, batches
from fewsense.space import Space


def noisy_readings(model: Model, truth: Snapshots, seed: int) -> Array:
    """Return the readings from which `Model.evaluate` rebuilds the fields with this seed."""
    estimator = model.estimator
    return simulated_readings(estimator, estimator.sensors, truth, np.random.default_rng(seed))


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
        is_training: whether these fields have the training mean, and so must be the examples.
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
        by_sample, counts, means = _means(model, truth, estimate)
        squares, variances, anomalies, distances = means
        distance = np.nansum(space.weights * distances)
        # The training mean includes filled gaps, so only the fullest entries can repeat it.
        fullest = space.weights * (counts == counts.max())
        with np.errstate(divide="ignore", invalid="ignore"):
            by_sample = np.sqrt(by_sample / distance)
        return cls(
            truth,
            estimate,
            scores,
            overall_error(space, scores.rmse, scores.mean_field_rmse),
            samples.index(),
            by_sample,
            np.sqrt(squares),
            None if estimate.flat_std is None else np.sqrt(variances),
            bool(np.nansum(fullest * anomalies**2) < 1e-8 * np.nansum(fullest * distances)),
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


def _means(model: Model, truth: Snapshots, estimate: Estimate) -> tuple[Vector, Vector, Matrix]:
    """Return each sample's squared error, and at each entry the count of values and four means.

    They are those of the squared error, the variance, the anomaly and its square.
    """
    space, mean = model.estimator.sensors.space, model.mean
    by_sample, sums = np.empty(truth.samples), np.zeros((4, space.size))
    counts = np.zeros(space.size)
    slabs = batches(truth.samples, space.size)
    for span in track(slabs, "Mapping the errors"):
        true = truth.rows(span)
        squares = np.square(estimate.flat_field(span) - true)
        known = ~np.isnan(squares)
        variances = 0 * true if estimate.flat_std is None else np.square(estimate.flat_std(span))
        for total, each in zip(
            sums, (squares, variances, true - mean, (true - mean) ** 2), strict=True
        ):
            total += each.sum(axis=0, where=known)
        counts += known.sum(axis=0)
        share = known @ space.weights / space.weights.sum()
        by_sample[span] = np.nan_to_num(squares) @ space.weights / np.where(share, share, np.nan)
    return by_sample, counts, sums / np.where(counts, counts, np.nan)
