"""A seeded shortlist that stands in for very many candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fewsense.arrays import Indices, Mask, Vector
from fewsense.placement.problem import Criterion, Factory, Problem
from fewsense.placement.targets import drawn_evenly

SHORTLIST = 4000
WIDENINGS = 2


@dataclass(frozen=True)
class Shortlisted:
    """Makes a criterion that scores at most about `size` candidates at a time."""

    factory: Factory
    size: int = SHORTLIST

    def __call__(self, problem: Problem) -> Criterion:
        if len(problem.candidates) <= self.size:
            return self.factory(problem)
        return Shortlist(problem, self.factory, self.size)


class Shortlist(Criterion):
    """Starts from a sample of the allowed sites, and later looks around the chosen ones."""

    def __init__(self, problem: Problem, factory: Factory, size: int) -> None:
        self.problem, self.factory, self.size = problem, factory, size
        self.random = np.random.default_rng(problem.seed)
        self.sites: Indices = np.empty(0, np.intp)
        self.inner = Criterion()
        self.widenings = 0
        self.offered = 0

    def scores(self, chosen: Sequence[int], allowed: Mask) -> tuple[Indices, Vector]:
        left, available = np.count_nonzero(allowed[self.sites]), int(np.count_nonzero(allowed))
        self.offered = max(self.offered, available)
        if left < min(available, self.size // 20):
            self._use(self.sites, self._draw(allowed), chosen)
        elif not np.isin(chosen, self.sites).all():
            self._use(self.sites, chosen)
        local = np.searchsorted(self.sites, chosen).tolist()
        sites, gains = self.inner.scores(local, allowed[self.sites])
        return self.sites[sites], gains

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
        kept = self.random.choice(self.sites, min(self.size // 2, len(self.sites)), replace=False)
        self._use(kept, near.ravel(), chosen)
        return True

    def _use(self, *groups: Any) -> None:
        self.sites = np.unique(np.concatenate([np.asarray(group, np.intp) for group in groups]))
        self.inner = self.factory(self.problem.among(self.sites))

    def _draw(self, allowed: Mask) -> Indices:
        """Return the loudest allowed sites, and a sample that is half even and half by variance."""
        signal = self._signal * allowed
        density = allowed / np.count_nonzero(allowed) + signal / (signal.sum() or 1.0)
        loudest = np.argpartition(-signal, self.size // 20)[: self.size // 20]
        drawn, _ = drawn_evenly(density, self.size, self.random)
        return np.union1d(loudest[allowed[loudest]], drawn)

    @cached_property
    def _signal(self) -> Vector:
        """Roughly, each site's variance, with the components weighed as the space weighs them."""
        prior, candidates = self.problem.proper, self.problem.candidates
        basis, space = prior.basis, prior.basis.space
        variance = basis.field_variance
        variance = basis.spread(prior.variances) if variance is None else variance
        spread = np.sqrt(variance.reshape(-1, space.components) * space.scales).reshape(1, -1)
        return np.square(candidates.apply(spread)).reshape(len(candidates), -1).sum(axis=1)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        candidates = self.problem.candidates
        positions = candidates.space.embed(candidates.positions)
        return KDTree(positions, leafsize=256, balanced_tree=False, compact_nodes=False)
