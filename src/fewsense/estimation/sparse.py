"""l1 recovery: the field that fits the readings with few of very many modes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fewsense.arrays import Indices, Mask, Matrix, Vector, non_negative, whole_number
from fewsense.bases import Basis
from fewsense.errors import FewsenseError, unknown
from fewsense.estimation.estimate import Estimate, patterns, reading_rows
from fewsense.estimation.greedy import matching_pursuit, thresholded_least_squares
from fewsense.estimation.lasso import Design, Stored, lasso
from fewsense.estimation.linear import Estimator
from fewsense.parallel import spans
from fewsense.priors import Prior
from fewsense.progress import track
from fewsense.records import stored
from fewsense.sensors import Sensors

# Each method, and the one setting that it takes.
METHODS = {
    "auto": "penalty",
    "basis-pursuit": None,
    "lasso": "penalty",
    "omp": "sparsity",
    "stlsq": "threshold",
}
# Past this many readings of modes, a transform is applied afresh and they are not stored.
STORED_VALUES = 2**23
# An exact reading among noisy ones counts as this many times more precise than the best of them.
MOST_WEIGHT = 1e3


@stored("l1")
@dataclass(frozen=True)
class L1:
    """How sparse coefficients are found. A setting that is left out follows from the readings.

    Attributes:
        method: "basis-pursuit", "lasso", "omp" (orthogonal matching pursuit) or "stlsq"
            (sequential thresholded least squares). "auto" is basis pursuit if there is neither
            noise nor a penalty, and LASSO otherwise.
        penalty: λ in ‖y − Θa‖² + λ‖a‖₁, where the least noisy reading has weight one.
        sparsity: how many modes "omp" takes; by default, enough to fit down to the noise.
        threshold: "stlsq" drops smaller coefficients; by default, a tenth of the largest.
    """

    method: str = "auto"
    penalty: float | None = None
    sparsity: int | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown("l1 method", self.method, METHODS)
        for name in ("penalty", "sparsity", "threshold"):
            value = getattr(self, name)
            if value is None:
                continue
            if name != METHODS[self.method]:
                owner = [method for method, setting in METHODS.items() if setting == name][-1]
                raise FewsenseError(
                    f"The l1 method {self.method!r} takes no {name}. Leave it out, or use "
                    f"method={owner!r}."
                )
            if np.ndim(value):
                raise FewsenseError(f"{name} must be one number, but got {value!r}.")
            whole = name == "sparsity"
            value = whole_number(value, name) if whole else float(non_negative(value, name))
            object.__setattr__(self, name, value)

    def estimator(self, basis: Basis, sensors: Sensors, noise: Any = 0.0) -> "SparseEstimator":
        """Return the estimator for these sensors. The field less the basis's mean is sparse."""
        return SparseEstimator(Prior(basis), sensors, noise, self)


@stored("sparse-estimator")
@dataclass(frozen=True, eq=False)
class SparseEstimator:
    """Solves for each sample from the readings that it has. It gives no standard deviation."""

    prior: Prior
    sensors: Sensors
    noise: Any
    settings: L1

    def __post_init__(self) -> None:
        object.__setattr__(self, "noise", self._linear.noise)

    def __call__(self, readings: Any, times: Vector | None = None) -> Estimate:
        """Rebuild ([samples,] sites[, width]) readings, in which NaN is a missing one."""
        rows, single = reading_rows(self.sensors, readings)
        basis = self.prior.basis
        white = (rows - self._linear.expected) * self._weights
        step = int(np.clip(2**21 // len(basis), 1, 512))
        jobs = [
            (present, samples[span])
            for present, samples in patterns(~np.isnan(rows) & self.sensors.taken)
            for span in spans(len(samples), step)
            if present.any()
        ]
        found = np.zeros((len(rows), len(basis)))
        for present, samples in track(jobs, "Finding sparse coefficients", len(jobs)):
            found[samples] = self._solve(white[np.ix_(samples, present)], present)
        return Estimate(self.sensors, single, found, lambda samples: basis.fields(found[samples]))

    def penalty(self, present: Mask | None = None) -> float:
        """Return λ for all rows of readings, or for some; zero is basis pursuit.

        From noise σ it is 2σ√(2 ln n) times the modes' usual length at the sensors: about the
        least at which noise alone brings in none of the n modes.
        """
        if self.settings.penalty is not None:
            return self.settings.penalty
        if self.settings.method == "basis-pursuit" or not self._deviation:
            return 0.0
        present = self.sensors.taken if present is None else present
        design = self._design(present)
        if isinstance(design, Stored):
            squares = np.square(design.observed).sum(axis=1)
        else:  # random signs measure the same, on average over so many modes
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (4, int(present.sum())))
            squares = np.square(design.correlate(signs))
        return float(2 * self._deviation * np.sqrt(2 * np.log(len(design)) * squares.mean()))

    def _solve(self, white: Matrix, present: Mask) -> Matrix:
        settings = self.settings
        if settings.method == "omp":
            observed = self._observed[:, present]
            return matching_pursuit(observed, white, settings.sparsity, self._deviation)
        if settings.method == "stlsq":
            return thresholded_least_squares(self._observed[:, present], white, settings.threshold)
        return lasso(self._design(present), white, self.penalty(present))

    def _design(self, present: Mask) -> Design:
        basis = self.prior.basis
        if isinstance(basis.modes, np.ndarray) or len(basis) * len(present) <= STORED_VALUES:
            return Stored(np.ascontiguousarray(self._observed[:, present]))
        return Implicit(basis, self.sensors, self._weights, present)

    @cached_property
    def _linear(self) -> Estimator:
        """Least squares on one mode, for the checks, the mean and the weights that it shares."""
        return Estimator(Prior(self.prior.basis.leading(1)), self.sensors, self.noise)

    @cached_property
    def _weights(self) -> Vector:
        return np.minimum(self._linear.system.noise**-0.5, MOST_WEIGHT)

    @cached_property
    def _deviation(self) -> float:
        """The noise of a reading once it is weighted."""
        return float(self.noise[self.noise > 0].min()) if self.noise.any() else 0.0

    @cached_property
    def _observed(self) -> Matrix:
        return self.prior.basis.observe(self.sensors) * self._weights


@dataclass(frozen=True, eq=False)
class Implicit:
    """The weighted readings of a basis's modes, worked out whenever they are needed."""

    basis: Basis
    sensors: Sensors
    weights: Vector
    present: Mask

    def __len__(self) -> int:
        return len(self.basis)

    def correlate(self, residuals: Matrix) -> Matrix:
        rows = np.flatnonzero(self.present)
        return self.basis.correlate((residuals * self.weights[rows]) @ self.sensors.matrix[rows])

    def some(self, modes: Indices) -> Matrix:
        return (self.basis.only(modes).observe(self.sensors) * self.weights)[:, self.present]


@dataclass(frozen=True)
class Recovery:
    """A row of the paper's Table 1.

    Attributes:
        norm: "l1" or "l2".
        dimension: the least and the most coefficients that can be recovered.
    """

    case: int
    norm: str
    dimension: tuple[int, int]


def choose_recovery(readings: int, sparsity: int, modes: int) -> Recovery:
    """Return whether l1 or l2 suits P readings of a field that needs K of N_b modes."""
    for name, value in {"readings": readings, "sparsity": sparsity, "modes": modes}.items():
        whole_number(value, name)
    if sparsity > modes:
        raise FewsenseError(f"A field cannot need {sparsity} of {modes} modes. Use more modes.")
    if readings >= modes:
        return Recovery(1 if sparsity == modes else 5, "l2", (sparsity, modes))
    if readings < sparsity:
        return Recovery(2 if sparsity == modes else 3, "l1", (readings, readings))
    return Recovery(4, "l1", (sparsity, readings))
