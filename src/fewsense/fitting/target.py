"""The fewest sensors that reach a target error."""

from dataclasses import replace

import numpy as np

from fewsense.errors import FewsenseError
from fewsense.fitting.validated import Design, Validated
from fewsense.progress import track

# Without a cap on the sensors, the search looks no further than this many.
MOST_SENSORS = 256


def fewest_sensors(validated: Validated, target: float) -> Design:
    """Return the smallest design whose promised error is within the target: double, then bisect."""
    search, errors = validated.search, dict[int, float]()
    least = max(len(search.sites.installed), 1)
    sites = len(np.union1d(np.flatnonzero(search.open), search.sites.installed))
    most = min(search.count or max(MOST_SENSORS, least), sites)
    short, enough, count = least - 1, None, min(max(least, 4), most)
    for _ in track(range(2 * most.bit_length() + 2), "Finding the fewest sensors"):
        design = validated.design(count)
        if design.validation is None:
            raise FewsenseError("target_error needs enough snapshots to hold some out. Give more.")
        errors[count] = design.validation.error
        short, enough = (short, design) if errors[count] <= target else (count, enough)
        if enough is None and (count == most or _has_levelled(errors)):
            break
        if enough is not None and len(enough.chosen) - short <= 1:
            tried = ", ".join(f"{errors[count]:.3g} with {count}" for count in sorted(errors))
            note = f"Errors met on the way to the target {target:g}: {tried}."
            return replace(enough, notes=(*enough.notes, note))
        count = min(2 * count, most) if enough is None else (short + len(enough.chosen)) // 2
    raise _out_of_reach(target, errors)


def _has_levelled(errors: dict[int, float]) -> bool:
    """Return whether two doublings in a row have each gained less than 3%."""
    last = [errors[count] for count in sorted(errors)[-3:]]
    return len(last) == 3 and max(errors) >= 32 and last[2] > 0.97 * last[1] > 0.97**2 * last[0]


def _out_of_reach(target: float, errors: dict[int, float]) -> FewsenseError:
    best = min(errors, key=errors.__getitem__)
    return FewsenseError(
        f"The target error {target:g} is out of reach: the floor found is {errors[best]:.3g}, with "
        f"{best} sensors, and up to {max(errors)} were tried. Raise the target or the cap "
        "sensors=, or give more snapshots or quieter sensors."
    )
