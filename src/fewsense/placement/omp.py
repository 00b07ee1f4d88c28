"""Collective and worst-case orthogonal matching pursuit.

They are those of Binev, Cohen, Mula and Nichols, "Greedy measurement selection for state
estimation". A site of several rows scores as the span of its representers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewsense.arrays import Array, Indices, Mask, Vector
from fewsense.errors import FewsenseError
from fewsense.placement.conditioning import eliminated, outer_blocks
from fewsense.placement.dictionary import Dictionary
from fewsense.placement.problem import Criterion, Problem
from fewsense.priors.stability import spectrum

# Scores this close to the best are tied, and the first candidate wins whatever the rounding.
TIE = 1e-10
# Directions whose ‖P_W v‖ differ by less are equally weak.
EQUALLY_WEAK = 1e-7
# Where norms are estimated, this many leaders are scored exactly at each step.
LEADERS = 4


@dataclass(frozen=True)
class CollectiveOmp:
    """Takes the ω with the largest ‖P_V(ω − P_W ω)‖ / ‖ω‖.

    Attributes:
        kappa: the weakness κ: the first candidate whose score is at least κ times the best is
            taken. None takes the best, or in a large dictionary the best of a few leaders.
        conditioned: divide by ‖ω − P_W ω‖, so that the score is what the site really adds.
    """

    kappa: float | None = None
    conditioned: bool = False

    def __post_init__(self) -> None:
        if self.kappa is not None and not (
            isinstance(self.kappa, int | float | np.number) and 0 < self.kappa <= 1
        ):
            raise FewsenseError(f"kappa must be above 0 and at most 1, but got {self.kappa!r}.")

    def __call__(self, problem: Problem) -> "Pursuit":
        return Pursuit(Dictionary(problem), problem.costs, self)

    def energy(self, dictionary: Dictionary) -> Array:
        """Return each site's (width, width) inner products of b."""
        return dictionary.state.energy


@dataclass(frozen=True)
class WorstCaseOmp(CollectiveOmp):
    """Takes the ω with the largest |⟨v − P_W v, ω⟩| / ‖ω‖, for the v that W sees least.

    Where several v are equally weak, as when they are unseen, it maximises over all of them, which
    does not depend on the basis of V_n.
    """

    def energy(self, dictionary: Dictionary) -> Array:
        values, directions = spectrum(dictionary.state.whitened)
        weakest = directions[values <= values[0] + EQUALLY_WEAK]
        return outer_blocks(dictionary.state.along(weakest), dictionary.sensors.width)


class Pursuit(Criterion):
    """Scores are squared, so κ enters as κ²."""

    def __init__(self, dictionary: Dictionary, costs: Vector | None, rule: CollectiveOmp) -> None:
        self.dictionary, self.costs, self.rule = dictionary, costs, rule

    def scores(self, chosen: Sequence[int], allowed: Mask) -> tuple[Indices, Vector]:
        dictionary = self.dictionary
        dictionary.given(chosen)
        energy, share = self.rule.energy(dictionary), (self.rule.kappa or 1.0) ** 2 - TIE
        gains = self._gains(energy)
        unsure = _leaders(gains, self.costs, allowed & ~dictionary.exact, allowed)
        while len(unsure):
            dictionary.settle(unsure)
            gains = self._gains(energy)
            unsure = self._rivals(gains, allowed, share)
        # A given κ holds against the best that an estimated site could turn out to be.
        slack = 1.0 if self.rule.kappa is None else dictionary.slack
        top = np.where(dictionary.exact, gains, slack * gains).max(where=allowed, initial=0.0)
        sites = np.flatnonzero(dictionary.exact)
        return sites, np.minimum(gains[sites], share * top)

    def _gains(self, energy: Array) -> Vector:
        variance, energy = eliminated(self.dictionary.variances(self.rule.conditioned), energy)
        return (energy / variance).sum(axis=1)

    def _rivals(self, gains: Vector, allowed: Mask, share: float) -> Indices:
        """Return some estimated sites that may leave the best exact one short of κ."""
        if self.rule.kappa is None:
            return np.empty(0, np.intp)
        exact = self.dictionary.exact
        best = gains.max(where=allowed & exact, initial=0.0)
        rivals = np.flatnonzero(allowed & ~exact & (share * self.dictionary.slack * gains > best))
        return rivals[np.argsort(-gains[rivals])[: 4 * LEADERS]]


def _leaders(gains: Vector, costs: Vector | None, estimated: Mask, allowed: Mask) -> Indices:
    """Return the estimated sites among the best allowed ones, by gain and by gain for the price."""
    if not estimated.any():
        return np.empty(0, np.intp)
    sites = np.flatnonzero(allowed)
    merits = [gains[sites]] if costs is None else [gains[sites], gains[sites] / costs[sites]]
    return np.unique([sites[np.argsort(-merit)[:LEADERS]] for merit in merits])
