"""The rules as an integer programme, for small cases that simple packing cannot solve."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Indices, Mask, Matrix
from fewsense.placement.distances import squared_distances
from fewsense.placement.limits import Cap, Gap, Need, Purse
from fewsense.placement.rules import Rules

# With at most this many sites every one is considered; otherwise a sample of about this size.
POOL = 400
SECONDS = 5.0


def solved(rules: Rules, count: int | None, promising: list[int]) -> list[int] | None:
    """Return a layout that fills the quotas: as large as `count` allows, or else the smallest."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    fixed = list(rules.installed)
    pool = _pool(rules, count, promising)
    if not len(pool):
        return None
    rows: list[tuple[Any, float, float]] = [
        (np.ones(len(pool)), 0, np.inf if count is None else count - len(fixed)),
        *((need.sites[pool], need.missing(fixed), np.inf) for need in rules.each(Need)),
        *((cap.sites[pool], 0, cap.left(fixed)) for cap in rules.each(Cap)),
        *((p.costs[pool] / (p.total or 1.0), 0, 1) for p in rules.each(Purse)),
    ]
    for gap in rules.each(Gap):
        rows += [(clique, 0, 1) for clique in _cliques(gap.embedded[:, pool], gap.reach)]
    weights, lows, highs = zip(*rows, strict=True)
    found = milp(
        np.full(len(pool), 1.0 if count is None else -1.0),
        integrality=np.ones(len(pool)),
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(sparse.csr_array(np.array(weights, float)), lows, highs),
        options={"time_limit": SECONDS},
    )
    if found.x is None:
        return None
    layout = fixed + pool[found.x > 0.5].tolist()
    # The solver's tolerance is looser than a budget's.
    return layout if all(purse.left(layout) >= 0 for purse in rules.each(Purse)) else None


def _pool(rules: Rules, count: int | None, promising: list[int]) -> Indices:
    """Return the sites to choose from: of those alike to every quota, the cheapest and a sample."""
    sites = np.flatnonzero(rules.room(rules.installed))
    if len(sites) <= POOL:
        return sites
    kinds = np.zeros(len(sites), np.intp)
    for inside in [n.sites for n in rules.each(Need)] + [cap.sites for cap in rules.each(Cap)]:
        kinds = np.unique(2 * kinds + inside[sites], return_inverse=True)[1]
    random = np.random.default_rng(0)
    enough = count or sum(need.count for need in rules.each(Need))
    pool = [np.intersect1d(list(dict.fromkeys(promising))[: POOL // 2], sites)]
    for kind in range(kinds.max() + 1):
        alike = random.permutation(sites[kinds == kind])
        pool.append(alike[: max(POOL // 2 // (kinds.max() + 1), enough)])
        pool += [alike[np.argsort(purse.costs[alike])[:enough]] for purse in rules.each(Purse)]
    return np.unique(np.concatenate(pool)).astype(np.intp)


def _cliques(embedded: Matrix, reach: float) -> Iterator[Mask]:
    """Yield sets of sites that are all too near each other, until every such pair is in one.

    They are balls of diameter `reach`, which bound the solver far better than single pairs do.
    """
    squares = np.stack([squared_distances(embedded, centre) for centre in embedded.T])
    pending = np.triu(squares < reach**2, 1)
    pairs = np.argwhere(pending)
    for first, second in pairs[np.argsort(-squares[pending])].tolist():
        if pending[first, second]:
            middle = (embedded[:, first] + embedded[:, second]) / 2
            clique = squared_distances(embedded, middle) < reach**2 / 4
            clique[[first, second]] = True
            pending[np.ix_(clique, clique)] = False
            yield clique
