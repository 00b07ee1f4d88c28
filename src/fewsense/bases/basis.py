"""Modes that span the fields of interest."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fewsense.arrays import Indices, Matrix, Vector, non_negative
from fewsense.errors import FewsenseError
from fewsense.parallel import for_blocks
from fewsense.records import stored, unchecked
from fewsense.sensors import Sensors
from fewsense.space import Space

# The most values, 1 GiB of them, that are formed from functions that need no storage.
MOST_VALUES = 2**27


@stored("basis")
@dataclass(frozen=True, eq=False)
class Basis:
    """Fields of the form mean + a @ modes, with `modes` as (n, points × components).

    Attributes:
        mean: the flat mean field; zero if left out.
        variances: the variance of each coefficient, where known.
        field_variance: the variance of the examples about `mean` at each entry, where known.
        novelty: for each mode, the variance that an example left out of the fit would have had
            along it, beyond what the others span. It stands for what few examples have not shown.
        missed: the variance at each entry of what the modes left out of the examples, where
            measured. Only for POD does it follow from the variances above.
        orthonormal: whether the modes are known to be orthonormal in the space's inner product.
    """

    space: Space
    modes: Matrix
    _: KW_ONLY
    mean: Any = None
    variances: Any = None
    field_variance: Any = None
    novelty: Any = None
    missed: Any = None
    orthonormal: bool = False

    def __post_init__(self) -> None:
        modes = self._checked_modes()
        mean = (
            np.zeros(self.space.size) if self.mean is None else self._fields(self.mean, "mean")[0]
        )
        object.__setattr__(self, "modes", modes)
        object.__setattr__(self, "mean", mean)
        if not len(modes):
            raise FewsenseError("A basis needs at least one mode.")
        if self.variances is not None:
            object.__setattr__(self, "variances", non_negative(self.variances, "variances"))
            if self.variances.shape != (len(modes),):
                raise FewsenseError(f"Give one variance for each of the {len(modes)} modes.")

    def _checked_modes(self) -> Any:
        return self._fields(self.modes, "modes")

    def _fields(self, values: Any, name: str) -> Matrix:
        fields = self.space.flat(values, name)
        if not self.space.valid.all():
            fields = np.where(self.space.valid.ravel(), fields, 0.0)
        if not np.isfinite(fields).all():
            raise FewsenseError(
                f"The {name} of a basis must be finite. Mask points with Space(valid=...)."
            )
        return fields

    def __len__(self) -> int:
        return len(self.modes)

    def observe(self, sensors: Sensors) -> Matrix:
        """Return Bᵀ, the (n, rows) readings of every mode."""
        return sensors.apply(self.modes)

    def at(self, entries: Indices) -> Matrix:
        """Return the (n, entries) values of the modes at some entries of the flat field."""
        return self.modes.take(entries, axis=1)

    def combine(self, coefficients: Matrix) -> Matrix:
        """Return the flat fields a @ modes, without the mean."""
        return coefficients @ self.modes

    def fields(self, coefficients: Matrix) -> Matrix:
        """Return the flat fields with the mean, and NaN at masked points."""
        offset = np.where(self.space.valid.ravel(), self.mean, np.nan)
        if not isinstance(self.modes, np.ndarray) or len(self) > len(coefficients) // 4:
            fields = self.combine(coefficients)
            fields += offset
            return fields
        # With few modes, copying them costs less than a second pass over the fields.
        return np.c_[coefficients, np.ones(len(coefficients))] @ np.vstack([self.modes, offset])

    def correlate(self, rows: Matrix) -> Matrix:
        """Return the plain dot product of each flat row with each mode: `combine` transposed."""
        return rows @ self.modes.T

    def project(self, fields: Any) -> Matrix:
        """Return the coefficients of each field's best approximation in the space's norm."""
        moments = self.correlate(self.space.apply(self.space.flat(fields) - self.mean))
        return moments if self.orthonormal else moments @ self.whitener.T @ self.whitener

    def leading(self, count: int) -> "Basis":
        """Return the basis of the first modes."""
        return self if count >= len(self) else self.only(slice(count))

    def only(self, kept: Indices | slice) -> "Basis":
        """Return the basis of some of the modes, in the order given."""
        cut = {name: getattr(self, name) for name in ("modes", "variances", "novelty")}
        some = unchecked(self, **{k: v[kept] for k, v in cut.items() if v is not None})
        if self.missed is None or self.variances is None:
            return some
        dropped = self.variances.copy()
        dropped[kept] = 0.0
        return unchecked(some, missed=self.missed + self.spread(dropped))

    def orthonormalised(self) -> "Basis":
        """Return an orthonormal basis of the same span; dependent modes are dropped."""
        basis = self
        # The second round removes the error that squaring the condition number left in the first.
        for _ in range(0 if self.orthonormal else 2):
            basis = unchecked(basis, modes=basis.combine(basis.whitener))
        if basis is self:
            return self
        return unchecked(basis, variances=None, novelty=None, orthonormal=True)

    @cached_property
    def gram(self) -> Matrix:
        """The inner products of the modes."""
        if self.orthonormal:
            return np.eye(len(self))
        return self.space.apply(self.modes) @ self.modes.T

    @cached_property
    def whitener(self) -> Matrix:
        """T such that T @ modes is orthonormal."""
        return whitener(self.gram)

    def spread(self, variances: Vector) -> Vector:
        """Return the variance at each entry, given independent coefficients."""
        spread = np.empty(self.space.size)

        def block(span: slice) -> None:
            spread[span] = variances @ np.square(self.modes[:, span])

        for_blocks(block, len(spread), len(self))
        return spread

    def squares(self, weights: Vector) -> Vector:
        """Return each mode's sum of squares, given a weight for each entry."""
        return np.einsum("kj,kj,j->k", self.modes, self.modes, weights)

    @cached_property
    def remainder(self) -> Vector | None:
        """The variance at each entry that the modes will leave out of a new field, where known."""
        if self.field_variance is None or self.variances is None:
            return None
        if self.missed is not None:
            return self.missed + (0.0 if self.novelty is None else self.spread(self.novelty))
        explained = self.variances - (0.0 if self.novelty is None else self.novelty)
        return np.maximum(self.field_variance - self.spread(explained), 0.0)


def whitener(covariance: Matrix) -> Matrix:
    """Return W with W C Wᵀ = I, and one row fewer for each dependent direction of C."""
    sizes = np.sqrt(np.abs(np.diagonal(covariance)))
    sizes[sizes == 0] = 1.0
    values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
    kept = values > 1e-13 * values.max(initial=1.0)
    return (vectors[:, kept] / np.sqrt(values[kept])).T / sizes
