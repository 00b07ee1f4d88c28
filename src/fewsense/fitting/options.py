"""The settings of one fit, and the small objects that users configure it with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fewsense.arrays import non_negative, whole_number
from fewsense.bases import Basis
from fewsense.errors import FewsenseError, unknown
from fewsense.estimation.sparse import L1

# The estimators that cross-validation tunes and calibrates.
VALIDATED = ("auto", "kriging", "localised", "nonlinear", "temporal")
ESTIMATORS = (*VALIDATED, "gappy", "l1", "pbdw")
GAUSSIAN_PLACEMENTS = ("variance", "d-optimal")


@dataclass(frozen=True)
class Gappy:
    """Least squares on the modes, with Tikhonov's λ: a number, or "cv" to cross-validate it."""

    tikhonov: float | str = 0.0

    def __post_init__(self) -> None:
        if self.tikhonov != "cv":
            non_negative(self.tikhonov, 'tikhonov, unless it is "cv",')


@dataclass(frozen=True)
class Averages:
    """Candidates that read a local mean: see `Sensors.averages`. Several radii are scanned."""

    radius: float | Sequence[float]
    kernel: Any = "hat"
    centres: Any = None


@dataclass(frozen=True)
class Kind:
    """A kind of sensor: which variables it reads, how noisy it is, and what one costs."""

    name: str
    variables: str | Sequence[str]
    noise: Any = None
    cost: float = 1.0


@dataclass(frozen=True, eq=False)
class Options:
    """The arguments of `fit`, which documents them."""

    sensors: int | None
    target_error: float | None
    until_beta: float | None
    noise: Any
    points: Any
    times: Any
    groups: Any
    weights: Any
    variable_weights: Any
    inner: Any
    cells: Any
    basis: Any
    modes: int | float | None
    centre: bool | None
    candidates: Any
    kinds: Sequence[Kind]
    placement: Any
    refine: bool | None
    estimator: Any
    constraints: Any
    installed: Any
    drop: int
    aim: Any
    seed: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "installed", _listed_sensors(self.installed))
        object.__setattr__(
            self, "constraints", () if self.constraints is None else self.constraints
        )
        kinds = [self.kinds] if isinstance(self.kinds, Kind) else self.kinds or ()
        object.__setattr__(self, "kinds", tuple(kinds))
        if not all(isinstance(kind, Kind) for kind in self.kinds):
            raise FewsenseError("kinds is a list of fs.Kind(name, variables, noise, cost).")
        if isinstance(self.placement, type):
            raise FewsenseError(f"Call the placement to configure it: {self.placement.__name__}().")
        if not isinstance(self.estimator, Gappy | L1) and self.estimator not in ESTIMATORS:
            raise unknown("estimator", self.estimator, ESTIMATORS)
        if self.sensors is not None:
            whole_number(self.sensors, "sensors")
        whole_number(self.drop, "drop", 0)
        whole_number(self.seed, "seed", 0)
        if self.target_error is not None:
            if not 0 < float(non_negative(self.target_error, "target_error")) < 1:
                raise FewsenseError("target_error is a share between 0 and 1, such as 0.05.")
            if self.method not in VALIDATED or self.until_beta is not None or self.drop:
                raise FewsenseError(
                    "target_error needs an estimator whose error is cross-validated, such as the "
                    "default, and cannot be combined with until_beta or drop."
                )
        if self.aim is not None and self.criterion != "variance":
            raise FewsenseError('Only the placement "variance" can be aimed. Leave placement out.')

    @property
    def method(self) -> str:
        """The estimator's name."""
        return {Gappy: "gappy", L1: "l1"}.get(type(self.estimator), self.estimator)

    @property
    def criterion(self) -> Any:
        """The placement asked for, or the one that serves the estimator."""
        if self.placement is not None:
            return self.placement
        return "beta" if self.method == "pbdw" or self.until_beta is not None else "variance"

    @property
    def centred(self) -> bool:
        """Whether the mean is removed. A signal that is sparse in cosines is not, less a mean."""
        if self.centre is not None:
            return self.centre
        if isinstance(self.basis, Basis):
            return self.method != "l1" or bool(self.basis.mean.any())
        return self.method != "l1" or self.basis not in ("fourier", "cosine", "wavelet", "rbf")


def _listed_sensors(installed: Any) -> Any:
    """Return installed sensors as a table or an array with one entry for each, or None."""
    if isinstance(installed, Mapping | pd.DataFrame):
        installed = pd.DataFrame(installed)
    elif installed is not None:
        try:
            installed = np.atleast_1d(
                sorted(installed) if isinstance(installed, set) else installed
            )
        except ValueError as error:
            raise FewsenseError("Give every installed sensor the same coordinates.") from error
        installed = np.flatnonzero(installed) if installed.dtype == bool else installed
    return installed if installed is not None and len(installed) else None
