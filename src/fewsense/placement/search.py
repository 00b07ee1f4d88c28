"""The greedy loop and the exchange loop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count as unbounded

import numpy as np

from fewsense.arrays import Indices, Mask, Vector
from fewsense.errors import FewsenseError
from fewsense.placement.limits import Fence, Purse
from fewsense.placement.pivots import Qr
from fewsense.placement.problem import Criterion
from fewsense.placement.repair import complete, repaired
from fewsense.placement.rules import Rules
from fewsense.progress import track

Reached = Callable[[Sequence[int]], bool]

MOST_SWEEPS = 8
# A budget alone would take every site that costs nothing.
MOST_FREE = 1000
# Searches with no more candidates and new sensors than this are quick enough to repeat.
SMALL_SEARCH, SMALL_LAYOUT, RESTARTS = 1000, 12, 6
LARGE_SEARCH = 50_000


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
    _check_end(rules, count, reached)
    if rules.costs is None:
        chosen = built(criterion, rules, count, reached, None)[0]
    else:
        chosen = best_buy(criterion, rules, count, refine, reached)
    if refine:
        chosen = refined(criterion, rules, chosen, count, reached)
        if reached is None and rules.limits:
            chosen = restarted(criterion, rules, chosen, count)
    rules.verify(chosen)
    return chosen


def _check_end(rules: Rules, count: int | None, reached: Reached | None) -> None:
    usable = int(np.count_nonzero(rules.candidates.usable))
    if count is not None and count > usable:
        raise FewsenseError(
            f"{count} sensors were asked for, but only {usable} sites can take one. Ask for fewer, "
            "and check that samples are the first axis."
        )
    if count is None and reached is None and (purses := rules.each(Purse)):
        unpriced = np.all([purse.costs == 0 for purse in purses], axis=0)
        free = np.count_nonzero(unpriced & rules.room(rules.installed))
        if free > MOST_FREE:
            raise FewsenseError(
                f"{free} sites cost nothing, so the budget does not end the search. Give a number "
                "of sensors too, or add the price of the sensor itself to the costs."
            )


def best_buy(
    criterion: Criterion, rules: Rules, count: int | None, refine: bool, reached: Reached | None
) -> list[int]:
    """Return the better layout of those that go by gain for the money and by gain alone.

    Either can be arbitrarily bad: a cheap site may leave too little for a far better one, and a
    dear one may crowd out many. The better of the two cannot (Leskovec and others, "Cost-effective
    outbreak detection in networks"). That bound needs the second only if one site beats the first
    layout, so a large search without exchange skips it otherwise.
    """
    start, prices = list(rules.installed), rules.prices(None if reached else count)
    room, layouts = rules.room(start), []
    alike = prices is None or not room.any() or not np.ptp(prices[room])
    single = np.inf
    if not (refine or alike) and len(room) > LARGE_SEARCH:
        sites, gains = criterion.scores(start, room)
        single = gains[best(sites, gains, room)]
    for divisors in (prices,) if alike else (prices, None):
        chosen, total = built(criterion, rules, count, reached, divisors)
        if refine:
            chosen = improved(criterion, rules, chosen, count, reached, widen=False)
        if total is None or refine:
            total = value(criterion, rules, chosen)
        hit = reached is not None and reached(chosen)
        # Of two layouts that reach the target the cheaper wins, and otherwise the better.
        layouts.append((hit, -rules.spent(chosen) if hit else total, chosen))
        if total >= single:
            break
    return max(layouts)[2]


def built(
    criterion: Criterion,
    rules: Rules,
    count: int | None,
    reached: Reached | None,
    prices: Vector | None,
) -> tuple[list[int], float | None]:
    """Return a complete layout, and the sum of its gains if greedy picks alone led to it."""
    start = list(rules.installed)
    if count is not None and reached is not None and rules.costs is not None:
        # The count is only a ceiling if the target comes first, so keep no money back for it.
        def ended(sites: Sequence[int]) -> bool:
            return len(sites) >= count or reached(sites)

        chosen, total = _picks(criterion, rules, start, None, ended, prices)
        if len(chosen) <= count and complete(rules, chosen, None) and reached(chosen):
            return chosen, total
    chosen, total = _picks(criterion, rules, start, count, reached, prices)
    if complete(rules, chosen, count):
        return chosen, total
    if reached is not None and not rules.unmet(chosen) and reached(chosen):
        return chosen, total
    # A repair knows nothing of the gains, so its sites are exchanged whether asked for or not.
    chosen = exchange(criterion, rules, repaired(rules, chosen, count), reached, widen=False)
    return greedy(criterion, rules, chosen, count, reached), None


def greedy(
    criterion: Criterion,
    rules: Rules,
    chosen: list[int],
    count: int | None,
    reached: Reached | None = None,
) -> list[int]:
    """Return the layout extended by the best allowed site for its cost, again and again."""
    return _picks(criterion, rules, chosen, count, reached, rules.costs)[0]


def _picks(
    criterion: Criterion,
    rules: Rules,
    chosen: list[int],
    count: int | None,
    reached: Reached | None,
    prices: Vector | None,
) -> tuple[list[int], float]:
    chosen, total = list(chosen), 0.0
    _announce(criterion, prices)
    steps: Iterable[int] = unbounded() if count is None else range(len(chosen), count)
    for _ in track(steps, "Placing sensors", None if count is None else count - len(chosen)):
        enough, unmet = reached is not None and reached(chosen), rules.unmet(chosen)
        if enough and not unmet:
            break
        allowed = rules.allowed(chosen, None if count is None else count - len(chosen))
        # With no count to say when, quotas are filled before other sites can crowd them out.
        if unmet and (enough or count is None):
            allowed &= np.logical_or.reduce([need.sites for need in unmet])
        if not allowed.any():
            break
        sites, gains = criterion.scores(chosen, allowed)
        merits = gains if prices is None else gains / prices[sites]
        winner = best(sites, merits, allowed)
        chosen.append(int(sites[winner]))
        total += float(gains[winner])
    return chosen, total


def _announce(criterion: Criterion, prices: Vector | None) -> None:
    """Tell a criterion that scores only its leaders what their gains will be divided by."""
    if isinstance(criterion, Qr) and criterion.pivots is not None:
        criterion.pivots.price(prices)


def refined(
    criterion: Criterion,
    rules: Rules,
    chosen: list[int],
    count: int | None,
    reached: Reached | None,
) -> list[int]:
    """Return the layout after exchange, less any sites that the target can then do without."""
    chosen = criterion.kept(chosen, improved(criterion, rules, chosen, count, reached))
    if reached is not None and reached(chosen):
        return pruned(criterion, rules, chosen, reached)
    return chosen


def improved(
    criterion: Criterion,
    rules: Rules,
    chosen: list[int],
    count: int | None,
    reached: Reached | None,
    widen: bool = True,
) -> list[int]:
    """Return the layout after exchange, with any room or money that this frees put to use."""
    while True:
        chosen = exchange(criterion, rules, chosen, reached, widen)
        longer = greedy(criterion, rules, chosen, count, reached)
        if len(longer) == len(chosen):
            return chosen
        chosen = longer


def exchange(
    criterion: Criterion,
    rules: Rules,
    chosen: list[int],
    reached: Reached | None = None,
    widen: bool = True,
) -> list[int]:
    """Return the layout after each site in turn has made way for a better one, until none does.

    Once the target is reached, no swap gives it up.
    """
    chosen, movable = list(chosen), range(len(rules.installed), len(chosen))
    held = reached is not None and reached(chosen)
    share = criterion.worthwhile(len(chosen))
    _announce(criterion, None)
    while movable:
        settled = 0
        for step in track(range(MOST_SWEEPS * len(movable)), "Exchanging sensors"):
            place = movable[step % len(movable)]
            others = chosen[:place] + chosen[place + 1 :]
            allowed = rules.allowed(others, 1)
            allowed[chosen[place]] = True  # whatever the rounding of a budget that is just met
            sites, gains = criterion.scores(others, allowed)
            winner, present = best(sites, gains, allowed), gains[sites == chosen[place]]
            if len(present) and gains[winner] > present[0] + share * abs(present[0]):
                swapped = [*others[:place], int(sites[winner]), *others[place:]]
                holds = reached is not None and reached(swapped)
                if holds or not held:
                    chosen, held, settled = swapped, holds, 0
            settled += 1
            if settled == len(movable):
                break
        if not (widen and criterion.widen(chosen)):
            break
    return chosen


def restarted(
    criterion: Criterion, rules: Rules, chosen: list[int], count: int | None
) -> list[int]:
    """Return the best of a small layout and of new searches that begin without one of its sites.

    Constraints can lock sites in place, so that no single swap leads to a far better layout.
    """
    if len(rules.candidates) > SMALL_SEARCH or len(chosen) - len(rules.installed) > SMALL_LAYOUT:
        return chosen
    most = value(criterion, rules, chosen)
    for attempt in range(RESTARTS):
        movable = chosen[len(rules.installed) :]
        if not movable:
            break
        banned = np.zeros(len(rules.candidates), bool)
        banned[movable[attempt % len(movable) :: 1 + attempt // 2]] = True
        narrower = replace(rules, limits=(*rules.limits, Fence(None, ~banned)))
        prices = None if attempt % 2 else rules.costs
        other = _picks(criterion, narrower, list(rules.installed), count, None, prices)[0]
        if complete(rules, other, count):
            other = improved(criterion, rules, other, count, None, widen=False)
            total = value(criterion, rules, other)
            if total > most + criterion.worthwhile(1) * abs(most):
                chosen, most = other, total
    return chosen


def pruned(criterion: Criterion, rules: Rules, chosen: list[int], reached: Reached) -> list[int]:
    """Return the smallest layout that dropping the least valuable site and exchanging leads to."""
    while len(chosen) > 1:
        movable = chosen[len(rules.installed) :]
        rests = {site: [other for other in chosen if other != site] for site in movable}
        spare = [site for site in movable if not rules.unmet(rests[site])]
        if not spare:
            break
        least = min(spare, key=lambda site: gain(criterion, rules, rests[site], site))
        smaller = exchange(criterion, rules, rests[least], reached)
        if not reached(smaller):
            break
        chosen = smaller
    return chosen


def value(criterion: Criterion, rules: Rules, chosen: list[int]) -> float:
    """Return what the new sites gain, one after another."""
    places = range(len(rules.installed), len(chosen))
    return sum(gain(criterion, rules, chosen[:place], chosen[place]) for place in places)


def gain(criterion: Criterion, rules: Rules, given: list[int], site: int) -> float:
    """Return what one site gains after the given ones."""
    alone = np.zeros(len(rules.candidates), bool)
    alone[site] = True
    sites, gains = criterion.scores(given, alone)
    return float(gains[best(sites, gains, alone)])


def best(sites: Indices, gains: Vector, allowed: Mask) -> int:
    """Return the position in `sites` of the allowed one with the largest gain."""
    among = np.flatnonzero(allowed if len(sites) == len(allowed) else allowed[sites])
    return int(among[np.argmax(gains[among])])
