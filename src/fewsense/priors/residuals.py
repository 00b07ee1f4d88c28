"""Covariances R of the part of a field that the modes leave out."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from fewsense.arrays import Array, Matrix, Vector
from fewsense.errors import FewsenseError
from fewsense.records import stored
from fewsense.sensors import Sensors


class Residual(Protocol):
    """A covariance that is only ever seen through sensors, never formed whole."""

    def lift(self, sensors: Sensors) -> Matrix | sparse.csr_array:
        """Return L R: the covariance of each row's reading with the flat field."""

    def between(self, left: Sensors, right: Sensors) -> Matrix:
        """Return the covariance of two sets of rows. The left one should be the smaller."""

    def within(self, sensors: Sensors) -> Array:
        """Return the (sites, width, width) covariance of each site's own readings."""


class StatisticalResidual(Residual, Protocol):
    """A residual that is a real covariance."""

    @property
    def variance(self) -> Vector:
        """The diagonal of R."""


@stored("pointwise")
@dataclass(frozen=True, eq=False)
class Pointwise:
    """Independent residuals, with a variance for each entry of the flat field."""

    variance: Vector

    def lift(self, sensors: Sensors) -> sparse.csr_array:
        matrix = sensors.matrix
        parts = (matrix.data * self.variance[matrix.indices], matrix.indices, matrix.indptr)
        return sparse.csr_array(parts, shape=matrix.shape)

    def between(self, left: Sensors, right: Sensors) -> Matrix:
        if left.entries is not None and right.entries is not None:
            return (left.entries[:, None] == right.entries) * self.variance[right.entries]
        return (right.matrix @ self.lift(left).T).toarray().T

    def within(self, sensors: Sensors) -> Array:
        return sensors.paired(self.lift(sensors))


@stored("riesz")
@dataclass(frozen=True, eq=False)
class Riesz:
    """R = scale · G⁻¹, so that the rows of L R are the sensors' Riesz representers."""

    scale: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.scale, int | float | np.number) and 0 < self.scale < np.inf):
            raise FewsenseError(f"scale must be one number above zero, but got {self.scale!r}.")

    def lift(self, sensors: Sensors) -> Matrix | sparse.csr_array:
        representers = sensors.representers()
        representers *= self.scale
        return representers

    def between(self, left: Sensors, right: Sensors) -> Matrix:
        if not left.space.coupled:
            return (right.matrix @ self.lift(left).T).toarray().T
        return np.hstack([right.matrix @ self.lift(left[span]).T for span in left.batches()]).T

    def within(self, sensors: Sensors) -> Array:
        return self.scale * sensors.products
