"""Finding some layout that obeys the rules where greedy picks got stuck, or saying what blocks."""

from collections.abc import Iterator

import numpy as np

from fewsense.arrays import Vector
from fewsense.errors import FewsenseError
from fewsense.placement.exact import solved
from fewsense.placement.limits import Gap
from fewsense.placement.rules import Rules
from fewsense.progress import track

SWEEPS = 12


def complete(rules: Rules, chosen: list[int], count: int | None) -> bool:
    """Return whether a layout has its `count` sites, or any without one, and fills every quota."""
    return len(chosen) >= (count or 1) and not rules.unmet(chosen)


def repaired(rules: Rules, stuck: list[int], count: int | None) -> list[int]:
    """Return a complete layout that keeps as much of the start of a stuck one as it can."""
    fixed, tried = len(rules.installed), [stuck]
    lengths = {fixed + (len(stuck) - fixed) * quarters // 4 for quarters in range(4)}
    for length in track(sorted(lengths, reverse=True), "Making room", len(lengths)):
        for layout in _packings(rules, stuck[:length], count, SWEEPS if length == fixed else 2):
            if complete(rules, layout, count):
                return layout
            tried.append(layout)
    tried.sort(
        key=lambda layout: (sum(n.missing(layout) for n in rules.unmet(layout)), -len(layout))
    )
    layout = solved(rules, count, [site for layout in tried for site in layout]) or tried[0]
    if not rules.unmet(tried[0]) and len(layout) < len(tried[0]):
        layout = tried[0]
    if not complete(rules, layout, count):
        raise _blocked(rules, layout, count)
    return layout


def _packings(
    rules: Rules, start: list[int], count: int | None, sweeps: int
) -> Iterator[list[int]]:
    """Yield layouts that take the first site that fits, in several orders. Quotas come first."""
    for order in _orders(rules, sweeps):
        chosen = list(start)
        while not complete(rules, chosen, count) and len(chosen) != count:
            allowed = rules.allowed(chosen, None if count is None else count - len(chosen))
            allowed = allowed if allowed.any() else rules.room(chosen)
            if not allowed.any():
                break
            for need in sorted(
                rules.unmet(chosen), key=lambda n: np.count_nonzero(n.sites & allowed)
            ):
                allowed = allowed & need.sites if (allowed & need.sites).any() else allowed
            chosen.append(int(np.argmin(np.where(allowed, order, np.inf))))
        yield chosen


def _orders(rules: Rules, sweeps: int) -> Iterator[Vector]:
    """Yield the costs, and fronts that sweep across the sites and so pack them closely."""
    random = np.random.default_rng(0)
    yield random.random(len(rules.candidates)) if rules.costs is None else rules.costs
    for gap in rules.each(Gap)[:1]:
        dimensions = len(gap.embedded)
        # Slightly askew, so that a front along a grid line starts at one end of it.
        straight = np.eye(dimensions) + 1e-6 * np.tri(dimensions).T + 1e-9
        directions = np.vstack([straight, -straight, random.standard_normal((sweeps, dimensions))])
        for direction in directions[: sweeps if dimensions > 1 else 2]:
            yield direction @ gap.embedded


def _blocked(rules: Rules, layout: list[int], count: int | None) -> FewsenseError:
    """Return the error that names the constraints without which a layout is found."""
    blocking = []
    for constraint in rules.constraints:
        lifted = rules.without(constraint)
        packings = _packings(lifted, list(rules.installed), count, 4)
        if any(complete(lifted, packing, count) for packing in packings):
            blocking.append(constraint)
    names = [repr(constraint) for constraint in blocking or rules.constraints]
    culprit = (" or " if blocking else " and ").join(names)
    placed = f"{len(layout)} of {count} sensors" if count else f"{len(layout)} sensors"
    if unmet := rules.unmet(layout):
        held = unmet[0].count - unmet[0].missing(layout)
        return FewsenseError(
            f"No layout was found that meets {unmet[0].source!r}: {placed} could be placed, and "
            f"only {held} of them in its region. Relax {culprit}"
            + (", or ask for more sensors." if len(layout) == count else ".")
        )
    return FewsenseError(
        f"Only {placed} could be placed: no layout with more was found under "
        f"{' and '.join(names)}. Relax {culprit}"
        + (", or ask for fewer sensors." if layout else ".")
    )
