"""The criterion for an exchange that maximises β. A pursuit's scores add up to no objective."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from fewsense.arrays import EPSILON, Array, Indices, Mask, Matrix, Vector
from fewsense.placement.conditioning import eliminated, outer_blocks
from fewsense.placement.omp import EQUALLY_WEAK, LEADERS, Pursuit, WorstCaseOmp
from fewsense.placement.problem import Criterion
from fewsense.placement.shortlist import Shortlist
from fewsense.priors.stability import inf_sup, spectrum

BISECTIONS = 24
# The barrier of each smooth round, as a share of the β² that the round before it reached.
BARRIERS = (0.5, 0.9)


class Beta(Criterion):
    """The rise in β² that a site brings: the least eigenvalue of F + b d⁻¹ bᵀ, less that of F.

    That exchange stalls where two directions are equally weak, for no single swap lifts both. So
    further rounds lift all weak directions, by lowering tr (F − μ)⁻¹ for a barrier μ under β², and
    the last returns to β itself.
    """

    def __init__(self, pursuit: Pursuit) -> None:
        self.dictionary = pursuit.dictionary
        self.unstuck = Pursuit(pursuit.dictionary, pursuit.costs, WorstCaseOmp(conditioned=True))
        self.rounds = cycle([*((share, True) for share in (*BARRIERS, 0.0)), (0.0, False)])
        self.barrier = 0.0

    def of(self, chosen: Sequence[int]) -> float:
        """Return β of a layout."""
        self.dictionary.given(chosen)
        return inf_sup(self.dictionary.state.whitened)

    def kept(self, before: list[int], after: list[int]) -> list[int]:
        """The smooth rounds can end on a lower β than they began with."""
        return max(after, before, key=self.of)

    def widen(self, chosen: Sequence[int]) -> bool:
        """Start the next round, and say whether there is one."""
        share, more = next(self.rounds)
        self.barrier = share * self.of(chosen) ** 2
        return more

    def scores(self, chosen: Sequence[int], allowed: Mask) -> tuple[Indices, Vector]:
        dictionary, width = self.dictionary, self.dictionary.sensors.width
        dictionary.given(chosen)
        values, directions = spectrum(dictionary.state.whitened)
        if len(values) > width and values[width] <= EQUALLY_WEAK:  # β stays zero with any site
            return self.unstuck.scores(chosen, allowed)
        sites = np.flatnonzero(allowed)
        gains = self._gains(values**2, directions, sites)
        if not dictionary.exact[sites].all():
            dictionary.settle(sites[np.argsort(-gains)[:LEADERS]])
            sites = sites[dictionary.exact[sites]]
            gains = self._gains(values**2, directions, sites)
        return sites, gains

    def _gains(self, eigenvalues: Vector, directions: Matrix, sites: Indices) -> Vector:
        columns = self.dictionary.columns(directions, sites)
        variances = self.dictionary.variances(conditioned=True)[sites]
        if self.barrier:
            return clearances(eigenvalues - self.barrier, columns, variances)
        return rises(eigenvalues - eigenvalues[0], columns, variances)


class ShortlistedBeta(Shortlist):
    """The same exchange within the shortlist that a pursuit has searched."""

    def __init__(self, searched: Any) -> None:
        super().__init__(searched.problem, lambda few: Beta(searched.factory(few)), searched.size)
        self.sites, self.inner = searched.sites, Beta(searched.inner)

    def kept(self, before: list[int], after: list[int]) -> list[int]:
        self.local([*before, *after])
        places = self.inner.kept(self.local(before), self.local(after))
        return list(self.sites[places].tolist())

    def widen(self, chosen: Sequence[int]) -> bool:
        local = self.local(chosen)
        return self.inner.widen(local)


def rises(gaps: Vector, columns: Array, variances: Array) -> Vector:
    """Return the least eigenvalue of diag(gaps) + b d⁻¹ bᵀ for each site, where gaps[0] = 0.

    Bisection leaves a site at a lower bound once it cannot be the best.
    """
    width = columns.shape[2]
    pivots, first = eliminated(variances, outer_blocks(columns[:1].reshape(1, -1), width))
    ceiling = gaps[width] if len(gaps) > width else np.inf
    low, high = np.zeros(len(variances)), np.minimum((first / pivots).sum(axis=1), ceiling)
    active = np.flatnonzero(high > 0)
    for _ in range(BISECTIONS):
        middle = (low[active] + high[active]) / 2
        above, _, _ = _definite(gaps[:, None] - middle, columns[:, active], variances[active])
        low[active[above]], high[active[~above]] = middle[above], middle[~above]
        active = active[high[active] >= low.max(initial=0.0)]
    return low


def clearances(gaps: Vector, columns: Array, variances: Array) -> Vector:
    """Return 1 / tr (diag(gaps) + b d⁻¹ bᵀ)⁻¹ for each site, or zero unless it is definite."""
    clear, divided, blocks = _definite(gaps[:, None], columns, variances)
    squares = np.einsum("ksi,ksj->sij", divided[:, clear], divided[:, clear])
    drops = np.einsum("sii->s", np.linalg.solve(blocks[clear], squares))
    gains = np.zeros(len(clear))
    gains[clear] = 1 / np.maximum(np.sum(1 / _nonzero(gaps)) - drops, EPSILON)
    return gains


def _definite(gaps: Matrix, columns: Array, variances: Array) -> tuple[Mask, Array, Array]:
    """Return whether diag(gaps) + b d⁻¹ bᵀ is positive definite, b / gaps, and d + bᵀ(b / gaps).

    By Haynsworth's inertia formula it is, just if the last has as many negative eigenvalues as
    there are negative gaps.
    """
    divided = columns / _nonzero(gaps)[..., None]
    blocks = variances + np.einsum("ksi,ksj->sij", divided, columns)
    values = blocks[:, 0] if blocks.shape[1] == 1 else np.linalg.eigvalsh(blocks)
    return (values < 0).sum(axis=1) == (gaps < 0).sum(axis=0), divided, blocks


def _nonzero(gaps: Array) -> Array:
    return np.where(gaps == 0, EPSILON, gaps)
