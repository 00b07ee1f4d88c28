"""fewsense as a scikit-learn transformer: fields to readings, and readings back to fields."""

from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from fewsense.arrays import Array, Matrix
from fewsense.assessment.metrics import scores
from fewsense.errors import FewsenseError, listed, optional
from fewsense.fitting.fit import fit
from fewsense.placement.constraints import Budget
from fewsense.report.trial import overall_error
from fewsense.snapshots import Snapshots

if not TYPE_CHECKING:
    optional("sklearn", "sklearn")

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

DEFAULT_SENSORS = 10
_FIELDS = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class SparseSensors(TransformerMixin, BaseEstimator):
    """Choose a few sensors from the rows of X, each a flat field. NaN is a mask or a gap.

    Args:
        sensors: how many. If nothing else ends the search, ten, or every point if there are fewer.
        shape: one field's shape before it was flattened: that of its grid or, with `points`,
            (points, components).
        options: any further keywords of `fewsense.fit`, which documents the other arguments.

    Attributes:
        model_: the fitted `fewsense.Model`.
        sites_: the sensors in rank order, with their names, points and coordinates.
    """

    def __init__(
        self,
        sensors: int | None = None,
        *,
        target_error: float | None = None,
        noise: Any = None,
        shape: tuple[int, ...] | None = None,
        points: Any = None,
        weights: Any = None,
        basis: Any = "pod",
        modes: int | float | None = None,
        placement: Any = None,
        refine: bool | None = None,
        estimator: Any = "auto",
        constraints: Any = (),
        installed: Any = None,
        seed: int = 0,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.sensors = sensors
        self.target_error = target_error
        self.noise = noise
        self.shape = shape
        self.points = points
        self.weights = weights
        self.basis = basis
        self.modes = modes
        self.placement = placement
        self.refine = refine
        self.estimator = estimator
        self.constraints = constraints
        self.installed = installed
        self.seed = seed
        self.options = options

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> "SparseSensors":
        """Place the sensors. `y` is ignored; `groups` names each row's run, held out whole."""
        X = validate_data(self, X, ensure_min_samples=2, **_FIELDS)
        if self.shape is not None and prod(self.shape) != X.shape[1]:
            raise FewsenseError(
                f"shape={self.shape} holds {prod(self.shape)} values, but X has {X.shape[1]} "
                "columns. Give the shape of one field."
            )
        fields = X if self.shape is None else X.reshape(len(X), *self.shape)
        self.model_ = fit(fields, **({"groups": groups} | self._settings(fields)))
        self.sites_ = self.model_.sites
        return self

    def _settings(self, fields: Array) -> dict[str, Any]:
        settings, further = self.get_params(deep=False), self.options or {}
        del settings["shape"], settings["options"]
        for name in further:
            if name in settings or name not in (fit.__kwdefaults__ or {}):
                raise FewsenseError(
                    f"options holds {name!r}. It takes only those keywords of fewsense.fit that "
                    "are not arguments of SparseSensors."
                )
        ends = (self.sensors, self.target_error, self.installed, further.get("until_beta"))
        budget = any(isinstance(each, Budget) for each in np.ravel([self.constraints]))
        if all(each is None for each in ends) and not budget:
            present: Any = ~np.isnan(fields).all(axis=0)
            if self.points is not None:
                present = present.reshape(len(present), -1).any(axis=1)
            settings["sensors"] = max(min(DEFAULT_SENSORS, int(present.sum())), 1)
        return settings | further

    def transform(self, X: Any) -> Matrix:
        """Return the readings, without noise: a column for each, in the sensors' rank order."""
        truth, sensors = self._fields(X), self.model_.estimator.sensors
        return sensors.read(truth).reshape(truth.samples, -1)[:, sensors.taken]

    def inverse_transform(self, X: Any, return_std: bool = False) -> Any:
        """Return the flat fields that the readings give, and their standard deviations if asked.

        Each row is rebuilt by itself, and NaN is a missing reading.
        """
        check_is_fitted(self)
        readings, sensors = check_array(X, **_FIELDS), self.model_.estimator.sensors
        if readings.shape[1] != sensors.taken.sum():
            raise FewsenseError(
                f"X has {readings.shape[1]} columns, but the sensors give {sensors.taken.sum()} "
                "readings. Give what transform returns."
            )
        rows = np.full((len(readings), len(sensors.taken)), np.nan)
        rows[:, sensors.taken] = readings[:, self._order(X)]
        estimate = self.model_.reconstruct(rows.reshape(len(rows), *sensors.shape)).estimate
        if not return_std:
            return estimate.flat_field(slice(None))
        if estimate.flat_std is None:
            raise FewsenseError('This estimator gives no error bars. Use "auto" or "kriging".')
        return estimate.flat_field(slice(None)), estimate.flat_std(slice(None))

    def _order(self, readings: Any) -> Any:
        """Return the columns in the sensors' order, if a table names them in another."""
        given, names = list(getattr(readings, "columns", ())), list(self.get_feature_names_out())
        if not all(isinstance(name, str) for name in given) or not given or given == names:
            return slice(None)
        for known in (names, self.model_.channels.columns):
            if set(given) == set(known):
                return [given.index(name) for name in known]
        if hasattr(self, "feature_names_in_"):
            raise FewsenseError(f"The readings must be named {listed(names)}; got {listed(given)}.")
        return slice(None)  # a pipeline may have passed its own names to get_feature_names_out

    def score(self, X: Any, y: Any = None) -> float:
        """Return 1 − error², from readings with the model's noise. The training mean scores 0."""
        truth, estimator = self._fields(X), self.model_.estimator
        found = scores(estimator, truth, self.model_.mean, np.random.default_rng(self.seed))
        return 1 - overall_error(estimator.sensors.space, found.rmse, found.spread) ** 2

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns that are read, or the sensors' if they read several."""
        check_is_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        sensors = self.model_.estimator.sensors
        rows = sensors.matrix[np.flatnonzero(sensors.taken)]
        if rows.nnz == rows.shape[0] and (rows.data == 1).all():
            return names[rows.indices]
        return np.array(self.model_.channels.columns, dtype=object)

    def _fields(self, X: Any) -> Snapshots:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_FIELDS)
        return Snapshots.split(X, len(self.model_.layout.components))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
