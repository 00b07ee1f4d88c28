"""Modes that span the fields of interest."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fewsense.arrays import Matrix, Vector, non_negative
from fewsense.errors import FewsenseError
from fewsense.parallel import for_blocks
from fewsense.records import stored, unchecked
from fewsense.sensors import Sensors
from fewsense.space import Space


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
        orthonormal: whether the modes are known to be orthonormal in the space's inner product.
    """

    space: Space
    modes: Matrix
    _: KW_ONLY
    mean: Any = None
    variances: Any = None
    field_variance: Any = None
    novelty: Any = None
    orthonormal: bool = False

    def __post_init__(self) -> None:
        modes = self._fields(self.modes, "modes")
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

    def combine(self, coefficients: Matrix) -> Matrix:
        """Return the flat fields a @ modes, without the mean."""
        return coefficients @ self.modes

    def project(self, fields: Any) -> Matrix:
        """Return the coefficients of each field's best approximation in the space's norm."""
        moments = self.space.apply(self.space.flat(fields) - self.mean) @ self.modes.T
        return moments if self.orthonormal else moments @ self.whitener.T @ self.whitener

    def leading(self, count: int) -> "Basis":
        """Return the basis of the first modes."""
        if count >= len(self):
            return self
        cut = {name: getattr(self, name) for name in ("modes", "variances", "novelty")}
        return unchecked(self, **{k: v[:count] for k, v in cut.items() if v is not None})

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

    @cached_property
    def remainder(self) -> Vector | None:
        """The variance at each entry that the modes will leave out of a new field, where known."""
        if self.field_variance is None or self.variances is None:
            return None
        explained = self.variances - (0.0 if self.novelty is None else self.novelty)
        return np.maximum(self.field_variance - self.spread(explained), 0.0)


def whitener(covariance: Matrix) -> Matrix:
    """Return W with W C Wᵀ = I, and one row fewer for each dependent direction of C."""
    sizes = np.sqrt(np.abs(np.diagonal(covariance)))
    sizes[sizes == 0] = 1.0
    values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
    kept = values > 1e-13 * values.max(initial=1.0)
    return (vectors[:, kept] / np.sqrt(values[kept])).T / sizes
