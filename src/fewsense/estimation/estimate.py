"""What every estimator returns, and the checks on the readings that all of them take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fewsense.arrays import Array, Indices, Mask, Matrix, Vector, numbers
from fewsense.errors import FewsenseError
from fewsense.priors import Prior
from fewsense.sensors import Sensors


@dataclass(frozen=True, eq=False)
class Estimate:
    """Rebuilt fields. The large arrays are computed when they are first asked for.

    Attributes:
        single: whether the readings were one sample without a sample axis.
        flat_field: makes the (samples, size) fields of a range of samples, NaN where masked.
        flat_std: the same for the standard deviation, or None if there is no honest one.
        flat_coefficients: (samples, modes).
        flat_suspect: (samples, sites), the readings that were left out as faulty.
        flat_unfamiliar: (samples,), the samples that are unlike the training data.
        functional_std: makes the (samples, rows) standard deviation of functionals of the fields.
    """

    sensors: Sensors
    single: bool
    flat_coefficients: Matrix
    flat_field: Callable[[slice], Matrix]
    flat_std: Callable[[slice], Matrix] | None = None
    flat_suspect: Mask | None = None
    flat_unfamiliar: Mask | None = None
    functional_std: Callable[[Sensors], Matrix] | None = None

    def __len__(self) -> int:
        return len(self.flat_coefficients)

    @cached_property
    def field(self) -> Array:
        """([samples,] points[, components])."""
        return self._shaped(self.flat_field(slice(None)))

    @cached_property
    def std(self) -> Array | None:
        """The standard deviation of `field`, or None."""
        return None if self.flat_std is None else self._shaped(self.flat_std(slice(None)))

    @property
    def coefficients(self) -> Array:
        """([samples,] modes)."""
        return self._per_sample(self.flat_coefficients)

    @property
    def suspect(self) -> Mask:
        """([samples,] sites)."""
        none = np.zeros((len(self), len(self.sensors)), bool)
        return self._per_sample(none if self.flat_suspect is None else self.flat_suspect)

    @property
    def unfamiliar(self) -> Mask:
        """([samples,])."""
        none = np.zeros(len(self), bool)
        return self._per_sample(none if self.flat_unfamiliar is None else self.flat_unfamiliar)

    def _per_sample(self, values: Array) -> Array:
        return values[0] if self.single else values

    def _shaped(self, flat: Matrix) -> Array:
        space = self.sensors.space
        if space.components > 1:
            flat = flat.reshape(len(flat), len(space.points), space.components)
        return self._per_sample(flat)


class Rebuilder(Protocol):
    """What a model needs of an estimator."""

    @property
    def prior(self) -> Prior: ...

    @property
    def sensors(self) -> Sensors: ...

    @property
    def noise(self) -> Matrix: ...

    def __call__(self, readings: Any, times: Vector | None = None) -> Estimate:
        """Rebuild ([samples,] sites[, width]) readings, in which NaN is a missing one."""


def reading_rows(sensors: Sensors, readings: Any) -> tuple[Matrix, bool]:
    """Return readings as (samples, rows), and whether they came as one bare sample."""
    values, shape = numbers(readings, "Readings"), sensors.shape
    single = values.shape == shape
    if not single and values.shape[1:] != shape:
        raise FewsenseError(
            f"The readings have shape {values.shape}, but one sample of these sensors has shape "
            f"{shape}. Put samples first and sensors in the order of the sites; use NaN for a "
            "missing reading."
        )
    rows = values.reshape(-1, len(sensors) * sensors.width)
    if np.isinf(rows).any():
        sample, row = np.argwhere(np.isinf(rows))[0]
        raise FewsenseError(
            f"The reading of sensor {row // sensors.width + 1} in sample {sample} is infinite. "
            "Replace it with NaN to leave it out."
        )
    return rows, single


def patterns(present: Mask) -> Iterator[tuple[Mask, Indices]]:
    """Yield each distinct row of `present`, and the samples that have it."""
    if not len(present):
        return
    packed = np.ascontiguousarray(np.packbits(present, axis=1))
    _, kinds = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)
    order = np.argsort(kinds, kind="stable")
    for samples in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        yield present[samples[0]], samples
