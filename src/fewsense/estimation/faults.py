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
MOST_CONTRAST = 40.0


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
        flags = np.zeros((len(centred), centred.shape[1] // self.width), bool)
        # Two sensors that fail alike vouch for each other, and the blame falls on a neighbour. The
        # first round therefore goes by each reading's distance from its own usual range.
        for by_range in (True, False):
            doubted = (np.abs(residuals) > limit * sizes).any(axis=1) & ~flags.any(axis=1)
            if by_range:
                doubted &= (np.square(centred) > limit**2 * np.diagonal(self.covariance)).any(
                    axis=1
                )
            if doubted.any():
                flags[doubted] = self._weeded(centred[doubted], sizes, limit, by_range)
        return flags

    def _weeded(self, trial: Matrix, sizes: Vector, limit: float, by_range: bool) -> Mask:
        """Leave out the worst site of each sample until the others agree."""
        sites, residuals = trial.shape[1] // self.width, self.misfits(trial)[0]
        flags, left_out = np.zeros((2, len(trial), sites), bool)
        open_, least = np.arange(len(trial)), np.full(len(trial), np.inf)
        for _ in range(max(int(MOST_FAULTY * sites), 1)):
            if by_range:
                residuals = np.nan_to_num(trial) / np.sqrt(np.diagonal(self.covariance))
            # The plain residual names the site whose loss explains the most.
            worst = np.square(residuals).reshape(-1, sites, self.width).sum(axis=2).argmax(axis=1)
            rows, scaled = np.arange(len(open_)), np.abs(residuals / sizes)
            least = np.minimum(
                least, scaled.reshape(-1, sites, self.width)[rows, worst].max(axis=1)
            )
            left_out[rows, worst] = True
            trial.reshape(-1, sites, self.width)[rows, worst] = np.nan
            residuals, _ = self.misfits(trial)
            scaled, others = np.abs(residuals / sizes), (~np.isnan(trial)).sum(axis=1)
            typical = np.sqrt(np.square(scaled).sum(axis=1) / np.maximum(others, 1))
            agree = scaled.max(axis=1) <= limit
            # The others tell how loud the sample is, the more surely the more they are.
            contrast = stdtrit(np.maximum(others, 1), 1 - FALSE_ALARMS / (2 * trial.shape[1]))
            bar = np.maximum(limit, np.minimum(contrast, MOST_CONTRAST) * typical)
            faulty = agree & (others > 0) & (least > bar)
            flags[open_[faulty]] = left_out[faulty]
            if agree.all():
                break
            open_, trial, residuals = open_[~agree], trial[~agree], residuals[~agree]
            left_out, least = left_out[~agree], least[~agree]
        return flags

    def _whitener(self, present: Mask) -> Matrix:
        return whitener(self.covariance[np.ix_(present, present)])

    @cached_property
    def _white(self) -> Matrix:
        return whitener(self.covariance)
