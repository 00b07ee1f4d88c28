"""Constraints bound to the candidates, in the forms that the search tests quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import fsum

import numpy as np

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.placement.distances import squared_distances

# A sum or a distance may miss its limit by this share, which is rounding.
SLACK = 1e-12


@dataclass(frozen=True, eq=False)
class Limit:
    """What the constraint `source` asks of a layout."""

    source: object

    def narrow(self, allowed: Mask, chosen: Sequence[int]) -> None:
        """Strike out the sites that would break the limit if they came next."""


@dataclass(frozen=True, eq=False)
class Fence(Limit):
    """New sensors stay within `sites`."""

    sites: Mask

    def narrow(self, allowed: Mask, chosen: Sequence[int]) -> None:
        allowed &= self.sites


@dataclass(frozen=True, eq=False)
class Cap(Limit):
    """At most `count` of `sites`."""

    sites: Mask
    count: int

    def left(self, chosen: Sequence[int]) -> int:
        return self.count - int(self.sites[list(chosen)].sum())

    def narrow(self, allowed: Mask, chosen: Sequence[int]) -> None:
        if self.left(chosen) <= 0:
            allowed &= ~self.sites


@dataclass(frozen=True, eq=False)
class Need(Limit):
    """At least `count` of `sites`."""

    sites: Mask
    count: int

    def missing(self, chosen: Sequence[int]) -> int:
        return max(self.count - int(self.sites[list(chosen)].sum()), 0)


@dataclass(frozen=True, eq=False)
class Purse(Limit):
    """The sites' `costs` add up to at most `total`."""

    costs: Vector
    total: float

    def left(self, chosen: Sequence[int]) -> float:
        return self.total * (1 + SLACK) - fsum(self.costs[list(chosen)])

    def narrow(self, allowed: Mask, chosen: Sequence[int]) -> None:
        allowed &= self.costs <= self.left(chosen)

    def reserve(
        self, allowed: Mask, chosen: Sequence[int], needs: Sequence[Need], slots: int
    ) -> Mask:
        """Return the sites that leave enough to meet disjoint needs and to fill the slots.

        A site must fit in the cheapest way to finish, in place of one that it can stand in for.
        """
        counts = [need.missing(chosen) for need in needs]
        spare, left = max(slots - sum(counts), 0), self.left(chosen)
        if (sum(counts) + spare + 1) * self._dearest <= left:
            return allowed
        others, saved = allowed.copy(), np.zeros(len(allowed))
        regions = [*(need.sites for need in needs), allowed]
        for sites, count in zip(regions, [*counts, spare], strict=True):
            cheapest = self._cheapest(others & sites, count)
            if len(cheapest) < count:
                return np.zeros_like(allowed)
            if count:
                others[cheapest] = False
                left -= fsum(self.costs[cheapest])
                np.maximum(saved, self.costs[cheapest[-1]], out=saved, where=sites)
        return allowed & (self.costs <= left + saved) & (left >= 0)

    def _cheapest(self, sites: Mask, count: int) -> Indices:
        reach = 64 * count
        while True:
            found = self._order[:reach][sites[self._order[:reach]]]
            if len(found) >= count or reach >= len(sites):
                return found[:count]
            reach *= 8

    @cached_property
    def _order(self) -> Indices:
        return np.argsort(self.costs)

    @cached_property
    def _dearest(self) -> float:
        return float(self.costs.max(where=np.isfinite(self.costs), initial=0.0))


@dataclass(frozen=True, eq=False)
class Gap(Limit):
    """Sites are at least `reach` apart in the (dimensions, sites) coordinates `embedded`."""

    embedded: Matrix
    reach: float

    def narrow(self, allowed: Mask, chosen: Sequence[int]) -> None:
        """Count the chosen sites near each candidate; a call pays only for those that changed."""
        counted, crowd = self._crowding
        wanted = set(chosen)
        for site in counted ^ wanted:
            crowd[self._near(site)] += 1 if site in wanted else -1
        counted.clear()
        counted.update(wanted)
        allowed &= crowd == 0

    def _near(self, site: int) -> Indices:
        centre, line = self.embedded[:, site], self._widest
        slab = np.flatnonzero((line >= line[site] - self.reach) & (line <= line[site] + self.reach))
        return slab[squared_distances(self.embedded.take(slab, axis=1), centre) < self.reach**2]

    @cached_property
    def _widest(self) -> Vector:
        return self.embedded[np.ptp(self.embedded, axis=1).argmax()]

    @cached_property
    def _crowding(self) -> tuple[set[int], np.ndarray]:
        return set(), np.zeros(self.embedded.shape[1], np.int32)
