"""Cross-validation inside the training data, on coefficients and a small sample of the field."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fewsense.arrays import Array, Indices, Mask, Matrix, Vector
from fewsense.bases import Basis
from fewsense.bases.pod import masked_examples, pod_modes, pod_spectrum
from fewsense.bases.survey import survey
from fewsense.errors import FewsenseError
from fewsense.estimation.regime import unexplained
from fewsense.placement.targets import TARGETS, sampled_field
from fewsense.records import unchecked
from fewsense.sensors.sensors import Sensors, selection
from fewsense.snapshots import Snapshots
from fewsense.space import Space

FOLDS = 5
# Samples without times are dealt out in this many blocks: long enough to break up a series whose
# times were not given, short enough that a sorted sweep is not judged by extrapolation alone.
UNTIMED_BLOCKS = 15
MOST_HELD_OUT = 200


def fold_numbers(coefficients: Matrix, timed: bool, groups: Array | None) -> Indices:
    """Return each sample's fold: whole groups, or contiguous blocks.

    Without times, a copy of a snapshot stays with it, or it would be tested on itself.
    """
    if groups is not None:
        numbers = _numbered(groups)
        if not numbers.any():
            raise FewsenseError("groups names a single run, so none can be held out. Leave it out.")
        return numbers % FOLDS
    leading = coefficients[:, :8]
    numbers = (
        np.arange(len(leading)) if timed else _numbered((leading / leading.std()).round(6) + 0)
    )
    count = numbers.max() + 1
    return numbers * min(FOLDS if timed else UNTIMED_BLOCKS, count) // count % FOLDS


def _numbered(labels: Array) -> Indices:
    """Return a number for each distinct label, in the order of their first appearance."""
    _, first, numbers = np.unique(labels, return_index=True, return_inverse=True, axis=0)
    return np.argsort(np.argsort(first))[numbers.ravel()]


@dataclass(frozen=True, eq=False)
class Fold:
    """Some samples held out, and the POD of the others' coefficients.

    Attributes:
        linked: whether each training sample follows the training sample before it.
    """

    train: Indices
    held: Indices
    rotation: Basis
    coefficients: Matrix
    linked: Mask


@dataclass(frozen=True, eq=False)
class Training:
    """The snapshots, their basis and their coefficients.

    Attributes:
        order: the snapshots in the order of time, which is that of everything else here.
        linked: whether each sample follows the one before it, at the usual time step.
        numbers: each sample's fold.
    """

    snapshots: Snapshots
    order: Indices
    basis: Basis
    coefficients: Matrix
    linked: Mask
    numbers: Indices
    centred: bool
    seed: int

    @cached_property
    def folds(self) -> list[Fold]:
        """The folds whose training part varies; very few snapshots may leave none."""
        folds = [self._fold(self.numbers == number) for number in np.unique(self.numbers)]
        return [fold for fold in folds if fold is not None]

    @cached_property
    def targets(self) -> Sensors:
        """The weighted point values on which errors are measured."""
        return sampled_field(self.basis.space, self.basis.field_variance, TARGETS, self.seed)

    @cached_property
    def unexplained(self) -> Vector:
        return unexplained(self.basis)

    def _fold(self, held: Mask) -> Fold | None:
        train, modes = np.flatnonzero(~held), len(self.basis)
        examples, space = masked_examples(
            self.coefficients[train], Space(np.arange(modes, dtype=float))
        )
        try:
            surveyed = survey(examples, space, self.centred)
            rotation = pod_modes(surveyed, space, pod_spectrum(surveyed, space, 1, further=modes))
        except FewsenseError:
            return None
        linked = self.linked[train] & (np.diff(train, prepend=-2) == 1)
        samples = np.flatnonzero(held)
        if len(samples) > MOST_HELD_OUT:  # four stretches, so that time can still be judged
            starts = np.linspace(0, len(samples) - MOST_HELD_OUT // 4, 4).astype(int)
            samples = samples[np.unique(starts[:, None] + np.arange(MOST_HELD_OUT // 4))]
        return Fold(train, samples, rotation, rotation.project(self.coefficients[train]), linked)


class Sketch:
    """A small field that holds only the targets and some sensors' readings.

    Attributes:
        sensors: those sensors, as they read the small field.
        values: every snapshot, as a small field.
        weights: each entry's share of the squared error; zero outside the targets.
    """

    def __init__(self, training: Training, sensors: Sensors) -> None:
        self.training, targets, full = training, training.targets, training.basis
        space = full.space
        if sensors.entries is not None:
            entries, rows = np.unique(
                np.r_[targets.matrix.indices, sensors.entries], return_inverse=True
            )
            matrix, positions = (
                selection(entries, space.size),
                space.points[entries // space.components],
            )
        else:
            matrix = sparse.vstack(
                [selection(targets.matrix.indices, space.size), sensors.matrix], "csr"
            )
            positions = np.vstack(
                [targets.positions, np.repeat(sensors.positions, sensors.width, 0)]
            )
            rows = np.arange(len(positions))
        self.weights = np.zeros(len(positions))
        self.weights[rows[: len(targets)]] = targets.matrix.data**2
        self.space = Space(space.embed(positions), self.weights)
        reader = Sensors(space, matrix, positions)
        self.values = np.nan_to_num(reader.read(training.snapshots))[training.order]
        self._unexplained = matrix.power(2) @ training.unexplained
        self.basis = self._basis(full, reader.apply(full.modes), reader.apply(full.mean[None])[0])
        reads = selection(rows[len(targets) :], len(positions), sensors.taken.astype(float))
        reads.eliminate_zeros()
        self.sensors = Sensors(self.space, reads, space.embed(sensors.positions), sensors.width)

    @cached_property
    def bases(self) -> list[Basis]:
        """For each fold, the basis that its training samples alone would have given."""
        whole = self.basis
        rotations = [fold.rotation for fold in self.training.folds]
        return [
            self._basis(r, r.modes @ whole.modes, whole.mean + r.mean @ whole.modes)
            for r in rotations
        ]

    def _basis(self, like: Basis, modes: Matrix, mean: Vector) -> Basis:
        variance = like.variances @ np.square(modes) + self._unexplained
        return unchecked(
            like,
            space=self.space,
            modes=modes,
            mean=mean,
            field_variance=variance,
            missed=self._unexplained,
        )

    @cached_property
    def extent(self) -> float:
        """The root mean square distance between two of the points."""
        return float(np.sqrt(2 * self.space.points.var(axis=0).sum())) or 1.0

    def squares(self, errors: Matrix) -> Vector:
        """Return the squared norm of each row of errors, as the whole field would have it."""
        return np.square(errors) @ self.weights
