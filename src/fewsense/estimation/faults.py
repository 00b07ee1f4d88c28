"""Readings that the other sensors contradict."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from fewsense.arrays import Array, Indices, Mask, Matrix, Vector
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
        for samples, white, whitened in self._whitened(centred):
            residuals[samples] = whitened @ _unit_columns(white)
            overall[samples] = np.mean(np.square(whitened), axis=1)
        return residuals, overall

    def suspects(self, centred: Matrix, residuals: Matrix, sizes: Vector, limit: float) -> Mask:
        """Return (samples, sites) flags for the sites without which the others agree.

        `sizes` is the usual size of each residual, and `limit` how many of those make a fault.
        """
        flags = np.zeros((len(centred), centred.shape[1] // self.width), bool)
        doubted = (np.abs(residuals) > limit * sizes).any(axis=1)
        # Two sensors that fail alike vouch for each other, and the blame falls on a neighbour. The
        # first round therefore goes by each reading's distance from its own usual range.
        wild = doubted & (np.abs(self._deviations(centred)) > limit).any(axis=1)
        flags[wild] = self._weeded(centred[wild], sizes, limit, by_range=True)
        rest = doubted & ~flags.any(axis=1)
        flags[rest] = self._weeded(centred[rest], sizes, limit, by_range=False)
        return flags

    def lasting(self, centred: Matrix, flags: Mask, sizes: Vector, limit: float) -> Mask:
        """Return the flags, given that a site which is suspect in most samples is broken.

        Half the limit is then enough to leave it out, and the other sites are judged without it.
        """
        read = self._by_site(~np.isnan(centred)).any(axis=2)
        broken = flags.sum(axis=0) > np.maximum(read.sum(axis=0) / 2, 1)
        if not broken.any():
            return flags
        faults = self._by_site(np.abs(self.misfits(centred)[0] / sizes)).max(axis=2)
        known = broken & (flags | (faults > limit / 2))
        rest = np.where(np.repeat(known, self.width, axis=1), np.nan, centred)
        return known | self.suspects(rest, self.misfits(rest)[0], sizes, limit)

    def _weeded(self, trial: Matrix, sizes: Vector, limit: float, by_range: bool) -> Mask:
        """Leave out the worst site of each sample until the others agree."""
        sites = trial.shape[1] // self.width
        flags, left_out = np.zeros((2, len(trial), sites), bool)
        # The samples whose readings still disagree, and the smallest fault left out of each.
        pending, least = np.arange(len(trial)), np.full(len(trial), np.inf)
        for _ in range(max(int(MOST_FAULTY * sites), 1)):
            if not len(pending):
                break
            worst, fault = self._worst(trial, sizes, by_range)
            least, rows = np.minimum(least, fault), np.arange(len(trial))
            left_out[rows, worst] = True
            self._by_site(trial)[rows, worst] = np.nan
            scaled, others = np.abs(self.misfits(trial)[0] / sizes), (~np.isnan(trial)).sum(axis=1)
            agree = scaled.max(axis=1) <= limit
            faulty = agree & (others > 0) & (least > np.maximum(limit, _bar(scaled, others)))
            flags[pending[faulty]] = left_out[faulty]
            pending, trial, left_out, least = (
                each[~agree] for each in (pending, trial, left_out, least)
            )
        return flags

    def _worst(self, trial: Matrix, sizes: Vector, by_range: bool) -> tuple[Indices, Vector]:
        """Return the site to blame in each sample, and how many usual sizes it is off."""
        if by_range:
            residuals = self._deviations(trial)
            blame = self._by_site(np.square(residuals)).sum(axis=2)
        else:
            residuals, blame = self.misfits(trial)[0], self._explained(trial)
        worst, faults = blame.argmax(axis=1), self._by_site(np.abs(residuals / sizes)).max(axis=2)
        return worst, faults[np.arange(len(trial)), worst]

    def _explained(self, centred: Matrix) -> Matrix:
        """Return (samples, sites) parts of the squared misfit that would go with each site.

        A probe's residuals are correlated, so the sum of their squares could name a neighbour.
        """
        explained = np.zeros((len(centred), centred.shape[1] // self.width))
        for samples, white, whitened in self._whitened(centred):
            columns = self._by_site(_unit_columns(white))
            inverses = np.linalg.pinv(np.einsum("ksi,ksj->sij", columns, columns), hermitian=True)
            residuals = np.tensordot(whitened, columns, 1)
            explained[samples] = np.einsum("nsi,sij,nsj->ns", residuals, inverses, residuals)
        return explained

    def _deviations(self, centred: Matrix) -> Matrix:
        """Return each reading's distance from its mean, in its own standard deviations."""
        return np.nan_to_num(centred) / np.sqrt(np.diagonal(self.covariance))

    def _by_site(self, rows: Matrix) -> Array:
        """Return a (rows, sites, width) view."""
        return rows.reshape(len(rows), rows.shape[1] // self.width, self.width)

    def _whitened(self, centred: Matrix) -> Iterator[tuple[Indices, Matrix, Matrix]]:
        """Yield samples that lack the same readings, their whitener, and their whitened readings.

        The whitener's column for a missing reading is zero.
        """
        for present, samples in patterns(~np.isnan(centred)):
            if present.all():
                yield samples, self._white, centred[samples] @ self._white.T
            elif present.any():
                narrow = whitener(self.covariance[np.ix_(present, present)])
                white = np.zeros((len(narrow), len(present)))
                white[:, present] = narrow
                yield samples, white, centred[np.ix_(samples, present)] @ narrow.T

    @cached_property
    def _white(self) -> Matrix:
        return whitener(self.covariance)


def _unit_columns(white: Matrix) -> Matrix:
    """Return the columns at length one; that of a missing reading stays zero."""
    lengths = np.linalg.norm(white, axis=0)
    return white / np.where(lengths > 0, lengths, 1.0)


def _bar(scaled: Matrix, others: Indices) -> Vector:
    """Return how far off a reading must be to stand out from so many others' residuals.

    They tell how loud the sample is, the more surely the more they are.
    """
    others = np.maximum(others, 1)
    typical = np.sqrt(np.square(scaled).sum(axis=1) / others)
    contrast = stdtrit(others, 1 - FALSE_ALARMS / (2 * scaled.shape[1]))
    return np.minimum(contrast, MOST_CONTRAST) * typical
