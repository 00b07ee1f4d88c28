"""u = mean + Φa + r, with a ~ N(0, Λ) and r ~ N(0, R): one model for every linear method."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fewsense.arrays import non_negative
from fewsense.bases import Basis
from fewsense.errors import FewsenseError
from fewsense.priors.residuals import Pointwise, Residual, Riesz
from fewsense.records import stored


@stored("prior")
@dataclass(frozen=True, eq=False)
class Prior:
    """A basis, the variances Λ of its coefficients (None is flat) and a residual R (None is zero).

    Attributes:
        statistical: whether Λ and R are real covariances, so that a standard deviation follows.
    """

    basis: Basis
    variances: Any = None
    residual: Residual | None = None
    _: KW_ONLY
    statistical: bool = False

    @classmethod
    def kriging(cls, basis: Basis) -> "Prior":
        """Return the covariance of the examples, with what the modes leave out at each point."""
        if basis.variances is None:
            raise FewsenseError(
                "Kriging needs the variance of each mode, and this basis has none. Learn it from "
                "snapshots, give Basis(..., variances=), or use the gappy estimator."
            )
        residual = None if basis.remainder is None else Pointwise(basis.remainder)
        return cls(basis, basis.variances, residual, statistical=True)

    @classmethod
    def gappy(cls, basis: Basis, tikhonov: float = 0.0) -> "Prior":
        """Return least squares on the modes: minimise ‖y − Ba‖² + tikhonov · ‖a‖².

        Noise levels only weigh the readings against one another.
        """
        ridge = float(non_negative(tikhonov, "tikhonov"))
        return cls(basis, np.full(len(basis), 1 / ridge) if ridge else None)

    @classmethod
    def pbdw(cls, basis: Basis, scale: float = 1.0) -> "Prior":
        """Return the field nearest to the basis, in the space's norm, that fits the readings.

        With noise σ it minimises dist(u, V_n)² / scale + ‖(y − Lu) / σ‖².
        """
        return cls(basis.orthonormalised(), None, Riesz(scale))

    def with_variances(self) -> "Prior":
        """Return a proper covariance, for placement: the mode variances stand in for a flat Λ."""
        if self.statistical:
            return self
        if self.basis.variances is not None:
            return Prior.kriging(self.basis)
        variances = np.ones(len(self.basis)) if self.variances is None else self.variances
        return Prior(self.basis, variances, statistical=True)
