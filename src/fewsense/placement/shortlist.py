"""A seeded shortlist that stands in for very many candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fewsense.arrays import Indices, Mask, Vector
from fewsense.bases import Basis
from fewsense.placement.problem import Criterion, Factory, Problem
from fewsense.placement.targets import drawn_evenly
from fewsense.sensors import Sensors

SHORTLIST = 4000
WIDENINGS = 2


@dataclass(frozen=True)
class Shortlisted:
    """Makes a criterion that scores at most about `size` candidates at a time."""

    factory: Factory
    size: int = SHORTLIST

    def __call__(self, problem: Problem) -> Criterion:
        size = affordable(self.size, problem.candidates.width)
        if len(problem.candidates) <= size:
            return self.factory(problem)
        return Shortlist(problem, self.factory, size)


def loudness(basis: Basis, candidates: Sensors, variances: Vector) -> Vector:
    """Return roughly each site's variance, with the components weighed as the space weighs them."""
    space = basis.space
    variance = basis.spread(variances) if basis.field_variance is None else basis.field_variance
    spread = np.sqrt(variance.reshape(-1, space.components) * space.scales).reshape(1, -1)
    return np.square(candidates.apply(spread)).reshape(len(candidates), -1).sum(axis=1)


def affordable(size: int, width: int) -> int:
    """Return how many sites of several rows take the place of `size` single ones."""
    return size if width <= 2 else max(2 * size // width, min(size, 300))


class Shortlist(Criterion):
    """Starts from a sample of the allowed sites, and later looks around the chosen ones."""

    def __init__(self, problem: Problem, factory: Factory, size: int) -> None:
        self.problem, self.factory, self.size = problem, factory, size
        self.random = np.random.default_rng(problem.seed)
        self.sites: Indices = np.empty(0, np.intp)
        self.inner = Criterion()
        self.widenings = 0
        self.offered = 0
        self.previous: Sequence[int] = ()

    def scores(self, chosen: Sequence[int], allowed: Mask) -> tuple[Indices, Vector]:
        left, available = np.count_nonzero(allowed[self.sites]), int(np.count_nonzero(allowed))
        self.offered = max(self.offered, available)
        if left < min(available, max(self.size // 200, 1)):
            # Constraints have shut out most of the list. Topping it up must not let it swell.
            kept = self.sites if len(self.sites) < 3 * self.size else self._some(self.size)
            wanted = max(self.size - len(kept), self.size // 16, 1)
            self._use(kept, self._draw(allowed, wanted), chosen, self.previous)
        local, self.previous = self.local(chosen), list(chosen)
        sites, gains = self.inner.scores(local, allowed[self.sites])
        return self.sites[sites], gains

    def local(self, chosen: Sequence[int]) -> list[int]:
        """Return the sites' places in the list, which takes in any that it lacks."""
        places = np.searchsorted(self.sites, chosen)
        if (places == np.searchsorted(self.sites, chosen, side="right")).any():
            self._use(self.sites, chosen)
        return list(np.searchsorted(self.sites, chosen).tolist())

    def worthwhile(self, count: int) -> float:
        """Some neighbour is always a hair better, which matters less the more sites there are."""
        return min(1e-4 + 5e-6 * count**2, 0.02)

    def widen(self, chosen: Sequence[int]) -> bool:
        """Swap half the list for sites near the chosen ones: a wide ring, then the nearest."""
        if self.widenings == WIDENINGS or len(self.sites) >= self.offered:
            return False
        each = max(self.size // (2 * len(chosen)), 4)
        reach = min(max(4 * len(self.problem.candidates) // self.size, each), self._tree.n)
        if reach <= each or self.widenings:
            self.widenings, reach = WIDENINGS - 1, min(each, reach)
        self.widenings += 1
        ranks = np.unique(np.geomspace(1, reach, each).round().astype(int))
        ranks = np.union1d(ranks[: each // 2], np.linspace(1, reach, each).round().astype(int))
        _, near = self._tree.query(self._tree.data[list(chosen)], k=ranks)
        self._use(self._some(self.size // 2), near.ravel(), chosen)
        return True

    def _some(self, count: int) -> Indices:
        return self.random.choice(self.sites, min(count, len(self.sites)), replace=False)

    def _use(self, *groups: Any) -> None:
        self.sites = np.unique(np.concatenate([np.asarray(group, np.intp) for group in groups]))
        self.inner = self.factory(self.problem.among(self.sites))

    def _draw(self, allowed: Mask, count: int) -> Indices:
        """Return the loudest allowed sites, and a sample that is half even and half by variance.

        Under a budget, variance for the money counts as a third.
        """
        sites = np.flatnonzero(allowed)
        if len(sites) <= count:
            return sites
        signals, costs = [self._signal[sites]], self.problem.costs
        if costs is not None:
            signals.append(signals[0] / costs[sites])
        density = 1 / len(sites) + np.sum([each / (each.sum() or 1.0) for each in signals], axis=0)
        loudest = [np.argpartition(-each, count // 20)[: count // 20] for each in signals]
        return sites[np.concatenate([*loudest, drawn_evenly(density, count, self.random)[0]])]

    @cached_property
    def _signal(self) -> Vector:
        return loudness(
            self.problem.proper.basis, self.problem.candidates, self.problem.proper.variances
        )

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        candidates = self.problem.candidates
        positions = candidates.space.embed(candidates.positions)
        return KDTree(positions, leafsize=256, balanced_tree=False, compact_nodes=False)
