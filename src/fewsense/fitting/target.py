"""The fewest sensors that reach a target error."""

from dataclasses import replace
from itertools import count as count_on

import numpy as np

from fewsense.errors import FewsenseError
from fewsense.fitting.search import Search
from fewsense.fitting.validated import Design, Validated
from fewsense.placement.limits import Need
from fewsense.placement.repair import repaired
from fewsense.placement.rules import Rules
from fewsense.progress import track

# Without a cap on the sensors, the search looks no further than this many.
MOST_SENSORS = 256


def fewest_sensors(validated: Validated, target: float) -> Design:
    """Return the smallest design whose promised error is within the target: double, then bisect."""
    search, errors = validated.search, dict[int, float]()
    least, possible, most = _counts(search)
    # Every count up to `short` falls short, and none from `beyond` on is needed or possible.
    short, beyond, enough, obstacle = least - 1, most + 1, None, None
    for _ in track(count_on(), "Finding the fewest sensors"):
        if beyond - short <= 1 or (enough is None and _has_levelled(errors)):
            break
        count = min(max(2 * short, 4), most) if beyond > most else (short + beyond) // 2
        try:
            design = validated.design(count)
        except FewsenseError as error:
            if not search.sites.constraints:
                raise
            obstacle = error
            if count < possible:  # too few to fill the quotas
                short = count
            else:
                beyond = count
            continue
        if design.validation is None:
            raise FewsenseError("target_error needs enough snapshots to hold some out. Give more.")
        errors[count] = design.validation.error
        if errors[count] <= target:
            beyond, enough = count, design
        else:
            short = count
    if enough is None:
        raise obstacle if obstacle and not errors else _out_of_reach(target, errors, beyond <= most)
    tried = ", ".join(f"{errors[count]:.3g} with {count}" for count in sorted(errors))
    return replace(
        enough, notes=(*enough.notes, f"Errors on the way to the target {target:g}: {tried}.")
    )


def _counts(search: Search) -> tuple[int, int, int]:
    """Return the fewest sensors to try, a number that can obey the constraints, and the most."""
    sites = search.sites
    installed = sites.installed.tolist()
    rules = Rules.of(sites.candidates, sites.constraints, installed)
    possible = len(repaired(rules, installed, None))
    least = max(len(installed), *(need.count for need in rules.each(Need)), 1)
    room = len(installed) + int(np.count_nonzero(rules.room(installed)))
    most = min(search.count or max(MOST_SENSORS, possible), room)
    return min(least, most), possible, most


def _has_levelled(errors: dict[int, float]) -> bool:
    """Return whether two doublings in a row have each gained less than 3%."""
    last = [errors[count] for count in sorted(errors)[-3:]]
    return len(last) == 3 and max(errors) >= 32 and last[2] > 0.97 * last[1] > 0.97**2 * last[0]


def _out_of_reach(target: float, errors: dict[int, float], blocked: bool) -> FewsenseError:
    best = min(errors, key=errors.__getitem__)
    end = "more gain nothing" if _has_levelled(errors) else "sensors= allows no more"
    end = "the constraints allow no more" if blocked else end
    return FewsenseError(
        f"The target error {target:g} is out of reach: the floor found is {errors[best]:.3g}, with "
        f"{best} sensors. Past {max(errors)}, {end}."
        " Raise the target or that limit, or give more snapshots or quieter sensors."
    )
