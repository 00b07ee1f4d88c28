"""The greedy loop and the exchange loop."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count as unbounded

import numpy as np

from fewsense.arrays import Indices, Mask, Vector
from fewsense.errors import FewsenseError
from fewsense.placement.constraints import Rules
from fewsense.placement.problem import Criterion
from fewsense.progress import track

Reached = Callable[[Sequence[int]], bool]

MOST_SWEEPS = 8
# A swap must beat the gain of the site that it replaces by this share.
WORTHWHILE = 1e-4


def search(
    criterion: Criterion,
    rules: Rules,
    count: int | None,
    refine: bool,
    reached: Reached | None = None,
) -> list[int]:
    """Return `count` sites that obey the rules, or fewer as soon as `reached(chosen)` holds.

    Without a count it goes on for as long as the rules allow another site.
    """
    usable = int(np.count_nonzero(rules.candidates.usable))
    if count is not None and count > usable:
        raise FewsenseError(
            f"{count} sensors were asked for, but only {usable} sites can take one. Ask for fewer, "
            "and check that samples are the first axis."
        )
    chosen = greedy(criterion, rules, list(rules.installed), count, reached)
    if not refine:
        return chosen
    chosen = exchange(criterion, rules, chosen, reached)
    return pruned(criterion, rules, chosen, reached) if reached and reached(chosen) else chosen


def greedy(
    criterion: Criterion,
    rules: Rules,
    chosen: list[int],
    count: int | None,
    reached: Reached | None = None,
) -> list[int]:
    """Return the layout extended by the best allowed site, again and again."""
    chosen = list(chosen)
    steps: Iterable[int] = unbounded() if count is None else range(len(chosen), count)
    for _ in track(steps, "Placing sensors", None if count is None else count - len(chosen)):
        if reached is not None and reached(chosen):
            break
        allowed = rules.allowed(chosen, None if count is None else count - len(chosen))
        if not allowed.any():
            break
        sites, gains = criterion.scores(chosen, allowed)
        merits = gains if rules.costs is None else gains / rules.costs[sites]
        chosen.append(int(sites[best(sites, merits, allowed)]))
    return chosen


def exchange(
    criterion: Criterion, rules: Rules, chosen: list[int], reached: Reached | None = None
) -> list[int]:
    """Return the layout after each site in turn has made way for a better one, until none does.

    Once the target is reached, no swap gives it up.
    """
    chosen, movable = list(chosen), range(len(rules.installed), len(chosen))
    held = reached is not None and reached(chosen)
    while movable:
        settled = 0
        for step in track(range(MOST_SWEEPS * len(movable)), "Exchanging sensors"):
            place = movable[step % len(movable)]
            others = chosen[:place] + chosen[place + 1 :]
            allowed = rules.allowed(others, 1)
            sites, gains = criterion.scores(others, allowed)
            winner, present = best(sites, gains, allowed), gains[sites == chosen[place]]
            if len(present) and gains[winner] > present[0] + WORTHWHILE * abs(present[0]):
                swapped = [*others[:place], int(sites[winner]), *others[place:]]
                holds = reached is not None and reached(swapped)
                if holds or not held:
                    chosen, held, settled = swapped, holds, 0
            settled += 1
            if settled == len(movable):
                break
        if not criterion.widen(chosen):
            break
    return chosen


def pruned(criterion: Criterion, rules: Rules, chosen: list[int], reached: Reached) -> list[int]:
    """Return the smallest layout that dropping the least valuable site and exchanging leads to."""
    while len(chosen) > max(len(rules.installed), 1):
        movable = chosen[len(rules.installed) :]
        least = min(movable, key=lambda site: worth(criterion, rules, chosen, site))
        smaller = exchange(criterion, rules, [site for site in chosen if site != least], reached)
        if not reached(smaller):
            break
        chosen = smaller
    return chosen


def worth(criterion: Criterion, rules: Rules, chosen: list[int], site: int) -> float:
    """Return what one site of a layout gains, given all the others."""
    alone = np.zeros(len(rules.candidates), bool)
    alone[site] = True
    sites, gains = criterion.scores([other for other in chosen if other != site], alone)
    return float(gains[best(sites, gains, alone)])


def best(sites: Indices, gains: Vector, allowed: Mask) -> int:
    """Return the position in `sites` of the allowed one with the largest gain."""
    allowed = allowed if len(sites) == len(allowed) else allowed[sites]
    return int(np.argmax(np.where(allowed, gains, -np.inf)))
