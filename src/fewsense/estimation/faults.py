"""Readings that the other sensors contradict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from fewsense.arrays import Mask, Matrix, Vector
from fewsense.bases.basis import whitener
from fewsense.estimation.estimate import patterns

# At most this share of a sample's sensors is left out; beyond it, the sample itself is strange.
MOST_FAULTY = 0.25
# How often a sample that is merely loud all over may pass for one with a faulty sensor.
FALSE_ALARMS = 0.005


@dataclass(frozen=True, eq=False)
class Screen:
    """Compares each reading with what the others predict for it.

    Attributes:
        covariance: of the readings, noise included.
        width: readings for each site.
    """

    covariance: Matrix
    width: int

    def misfits(self, centred: Matrix) -> tuple[Matrix, Vector]:
        """Return leave-one-out residuals in standard deviations, and the mean square misfit.

        NaN is a missing reading, whose residual is zero.
        """
        residuals, overall = np.zeros(centred.shape), np.zeros(len(centred))
        for present, samples in patterns(~np.isnan(centred)):
            if present.any():
                white = self._white if present.all() else self._whitener(present)
                whitened = centred[np.ix_(samples, present)] @ white.T
                residuals[np.ix_(samples, present)] = whitened @ (
                    white / np.linalg.norm(white, axis=0)
                )
                overall[samples] = np.mean(np.square(whitened), axis=1)
        return residuals, overall

    def suspects(self, centred: Matrix, residuals: Matrix, sizes: Vector, limit: float) -> Mask:
        """Return (samples, sites) flags for the sites without which the others agree.

        `sizes` is the usual size of each residual, and `limit` how many of those make a fault.
        """
        sites = centred.shape[1] // self.width
        flags = np.zeros((len(centred), sites), bool)
        open_ = np.flatnonzero((np.abs(residuals) > limit * sizes).any(axis=1))
        trial, residuals = centred[open_], residuals[open_]
        left_out, least = np.zeros((len(open_), sites), bool), np.full(len(open_), np.inf)
        for _ in range(max(int(MOST_FAULTY * sites), 1)):
            if not len(open_):
                break
            # The plain residual names the site whose loss explains the most.
            worst = np.square(residuals).reshape(-1, sites, self.width).sum(axis=2).argmax(axis=1)
            rows = np.arange(len(open_))
            scaled = np.abs(residuals / sizes).reshape(-1, sites, self.width)
            least = np.minimum(least, scaled[rows, worst].max(axis=1))
            left_out[rows, worst] = True
            trial.reshape(-1, sites, self.width)[rows, worst] = np.nan
            residuals, _ = self.misfits(trial)
            scaled, others = np.abs(residuals / sizes), (~np.isnan(trial)).sum(axis=1)
            typical = np.sqrt(np.square(scaled).sum(axis=1) / np.maximum(others, 1))
            agree = scaled.max(axis=1) <= limit
            # The others tell how loud the sample is, the more surely the more they are.
            contrast = stdtrit(np.maximum(others, 1), 1 - FALSE_ALARMS / (2 * centred.shape[1]))
            faulty = agree & (others > 0) & (least > np.maximum(limit, contrast * typical))
            flags[open_[faulty]] = left_out[faulty]
            open_, trial, residuals = open_[~agree], trial[~agree], residuals[~agree]
            left_out, least = left_out[~agree], least[~agree]
        return flags

    def _whitener(self, present: Mask) -> Matrix:
        return whitener(self.covariance[np.ix_(present, present)])

    @cached_property
    def _white(self) -> Matrix:
        return whitener(self.covariance)
