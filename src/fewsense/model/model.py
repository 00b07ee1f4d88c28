"""The model that users hold."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fewsense.arrays import Indices, Vector
from fewsense.assessment.metrics import scores
from fewsense.errors import FewsenseError
from fewsense.estimation.estimate import Rebuilder
from fewsense.labels import Layout, Samples
from fewsense.labels.readings import Channels
from fewsense.labels.times import seconds
from fewsense.model.result import Result
from fewsense.records import stored
from fewsense.sensors import Sensors
from fewsense.snapshots import Snapshots


@stored("model")
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Where the sensors go, and how to rebuild the field from them. `fit` makes one.

    Attributes:
        names: each sensor's name.
        points: the flat index of the point at or nearest to each sensor.
        chance: random layouts of as many sensors, to compare with.
        notes: what the fit chose or assumed, in plain words.
    """

    layout: Layout
    estimator: Rebuilder
    names: tuple[str, ...]
    points: Indices
    chance: tuple[Sensors, ...]
    notes: tuple[str, ...]

    @property
    def sites(self) -> pd.DataFrame:
        """The sensors in rank order: name, point and coordinates."""
        sensors = self.estimator.sensors
        table = {"name": list(self.names), "point": self.points}
        for name, values in zip(sensors.space.names, sensors.positions.T, strict=True):
            table[f"{name}_coordinate" if name in table else name] = values
        return pd.DataFrame(table)

    @property
    def noise(self) -> Any:
        """The standard deviation of each reading, as (sensors[, components])."""
        return self.estimator.noise.reshape(self.estimator.sensors.shape)

    @cached_property
    def channels(self) -> Channels:
        """The names of the readings."""
        return Channels(self.layout, self.names, self.estimator.sensors.taken)

    def measure(self, fields: Any) -> Any:
        """Return what the sensors read in the fields: (samples, sensors[, components])."""
        examples, samples = self.layout.examples(fields)
        return self.channels.wrap(self.estimator.sensors.read(examples), samples)

    def reconstruct(self, readings: Any, times: Any = None) -> Result:
        """Rebuild the fields from readings, in which NaN is a missing one.

        Bare arrays are in the order of `sites`; labelled ones are matched by name.
        """
        values, samples = self.channels.ordered(readings)
        single = np.ndim(values) == len(self.estimator.sensors.shape)
        count = 1 if single or np.ndim(values) == 0 else len(values)
        estimate = self.estimator(values, _times(times, samples, count))
        return Result(
            estimate, self.channels, Samples(samples.dim, samples.coords, estimate.single)
        )

    def evaluate(
        self, fields: Any, times: Any = None, *, noisy: bool = True, seed: int = 0
    ) -> pd.DataFrame:
        """Score the model on fields that it was not fitted on, with a row for each variable.

        The readings get the model's noise unless `noisy` is false. Columns:

        - `error`: the root mean square error over the distance from the training mean;
        - `random_error`: the same for the median of some random layouts;
        - `rmse` and `mean_field_rmse`: those two distances, in the variable's units;
        - `coverage`: the share of values inside the 95% interval.
        """
        truth, samples = self.layout.examples(fields)
        if not truth.samples:
            raise FewsenseError("There are no fields to evaluate on. Check their selection.")
        clock = _times(times, samples, truth.samples)
        random = np.random.default_rng(seed) if noisy else None
        own = scores(self.estimator, truth, clock, random)
        others = [self._by_chance(sensors, truth, random) for sensors in self.chance]
        table = {
            "error": own.error,
            "random_error": np.median(others, axis=0),
            "rmse": own.rmse,
            "mean_field_rmse": own.spread,
            "coverage": own.coverage,
        }
        return pd.DataFrame(table, index=pd.Index(self.layout.components, name="variable"))

    def _by_chance(self, sensors: Sensors, truth: Snapshots, random: Any) -> Vector:
        linear: Any = getattr(self.estimator, "linear", self.estimator)
        try:
            estimator = replace(linear, sensors=sensors)
            return scores(estimator, truth, None, random, intervals=False).error
        except FewsenseError:  # this layout cannot see every mode
            return np.full(len(self.layout.components), np.inf)

    def __repr__(self) -> str:
        return "\n".join([f"fewsense model with {len(self.names)} sensors", *self.notes])


def _times(times: Any, samples: Samples, count: int) -> Vector | None:
    return samples.times() if times is None else seconds(times, count)
