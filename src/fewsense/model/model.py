"""The model that users hold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fewsense.arrays import Array, Indices, Mask, Vector
from fewsense.errors import FewsenseError
from fewsense.estimation.blend import Blend
from fewsense.estimation.estimate import Rebuilder
from fewsense.estimation.kalman import Memory
from fewsense.estimation.linear import Estimator
from fewsense.labels import Layout, Samples
from fewsense.labels.readings import Channels
from fewsense.model.evaluation import evaluation
from fewsense.model.result import Result
from fewsense.model.stream import Stream
from fewsense.model.summary import as_html, as_text
from fewsense.model.validation import Validation
from fewsense.placement.place import Placement
from fewsense.records import stored
from fewsense.sensors import Sensors


@stored("model")
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Where the sensors go, and how to rebuild the field from them. `fit` makes one.

    Attributes:
        mean: the flat mean of the training fields, against which errors are measured.
        names: each sensor's name.
        points: the flat index of the point at or nearest to each sensor.
        kinds: each sensor's kind, where there are kinds.
        modes: how many leading modes β is for.
        chance: random layouts of as many sensors, to compare with.
        forbidden: the points at which no sensor was allowed, if there were any.
        quantities: a row for each quantity that the placement aimed at.
        settings: the options of `fit` that were not at their defaults, as text.
        fingerprints: of the examples, to know them again among test fields.
        notes: what the fit chose or assumed, in plain words.
    """

    layout: Layout
    estimator: Rebuilder
    mean: Vector
    names: tuple[str, ...]
    points: Indices
    kinds: tuple[str, ...]
    modes: int
    validation: Validation | None
    chance: tuple[Sensors, ...]
    forbidden: Mask | None
    quantities: Sensors | None
    quantity_names: tuple[str, ...]
    settings: dict[str, str]
    fingerprints: Array
    notes: tuple[str, ...]

    @property
    def sites(self) -> pd.DataFrame:
        """The sensors in rank order: name, point and coordinates."""
        sensors = self.estimator.sensors
        table = {"name": list(self.names), "point": self.points}
        for name, values in zip(sensors.space.names, sensors.positions.T, strict=True):
            if name == "point" and (values == self.points).all():  # points were only counted off
                continue
            table[f"{name}_coordinate" if name in table else name] = values
        return pd.DataFrame(table | ({"kind": list(self.kinds)} if self.kinds else {}))

    @property
    def expected_error(self) -> float | None:
        """The error to expect on new data, over the distance from the mean field; if validated."""
        return None if self.validation is None else self.validation.error

    @property
    def curve(self) -> pd.DataFrame:
        """The held-out error of kriging alone, against the number of greedily placed sensors."""
        validation = self._validated("curve")
        return pd.DataFrame({"sensors": validation.counts, "error": validation.errors})

    @cached_property
    def losses(self) -> pd.DataFrame:
        """For each sensor, the error of kriging without it, and that over the error with all."""
        validation, linear = self._validated("losses"), self.linear
        sites = np.repeat(np.arange(len(self.names)), linear.sensors.width)
        weights = linear.sensors.space.weights / validation.spread
        added = [weights @ linear.variance_added(sites != site) for site in range(len(self.names))]
        errors = np.sqrt(validation.linear_error**2 + np.array(added))
        factors = errors / validation.linear_error
        return pd.DataFrame({"name": list(self.names), "error_without": errors, "factor": factors})

    @cached_property
    def placement(self) -> Placement:
        """The layout with its `beta`, `history` and `stability`, for the first `modes` modes."""
        basis = self.estimator.prior.basis.leading(self.modes)
        return Placement(self.points, self.estimator.sensors, basis)

    @property
    def linear(self) -> Any:
        """The estimator without its learned decoders and its fault checks."""
        return self.estimator.linear if isinstance(self.estimator, Blend) else self.estimator

    def matrices(self) -> dict[str, Array]:
        """Return the linear decoder for a controller: flat field = offset + readings @ decoder."""
        if not isinstance(self.linear, Estimator):
            raise FewsenseError(
                "l1 recovery is not linear. Fit with another estimator to export it."
            )
        taken = self.linear.sensors.taken
        decoder = self.linear.decoder[taken]
        return {
            "decoder": decoder,
            "offset": self.linear.offset - self.linear.expected[taken] @ decoder,
            "readings": np.array(self.channels.columns),
            "components": np.array(self.layout.components),
            "points": self.linear.sensors.space.points,
        }

    def _validated(self, what: str) -> Validation:
        if self.validation is None:
            raise FewsenseError(
                f"{what} needs a cross-validated model. Fit with the default estimator or with "
                '"kriging", on three snapshots or more.'
            )
        return self.validation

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
        examples, samples = self.layout.examples(fields, self.channels.unread)
        return self.channels.wrap(self.estimator.sensors.read(examples), samples)

    def reconstruct(self, readings: Any, times: Any = None, *, causal: bool = False) -> Result:
        """Rebuild the fields from readings, in which NaN is a missing one.

        Bare arrays are in the order of `sites`; labelled ones are matched by name. Samples
        one training time step apart help one another; if `causal`, only earlier ones do.
        """
        return self.rebuilt(readings, times, Memory() if causal else None)

    def stream(self) -> Stream:
        """Return a causal estimator for live use, to be fed one sample at a time."""
        return Stream(self)

    def rebuilt(self, readings: Any, times: Any, memory: Memory | None) -> Result:
        """Rebuild the fields; with a memory, causally and after the samples that it has seen."""
        values, samples = self.channels.ordered(readings)
        single = np.ndim(values) == len(self.estimator.sensors.shape)
        count = 1 if single or np.ndim(values) == 0 else len(values)
        clock, estimator = samples.clock(times, count), self.estimator
        if isinstance(estimator, Blend):
            estimate = estimator(values, clock, memory)
        else:
            estimate = estimator(values, clock)
        samples = Samples(samples.dim, samples.coords, estimate.single)
        return Result(estimate, self.channels, samples, self.quantity_names, self.quantities)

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
        return evaluation(self, truth, samples.clock(times, truth.samples), noisy, seed)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)
