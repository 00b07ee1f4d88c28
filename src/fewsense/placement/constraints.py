"""What a layout must obey."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from math import fsum
from typing import Any

import numpy as np

from fewsense.arrays import Mask, Matrix, Vector, non_negative, numbers, whole_number
from fewsense.errors import FewsenseError
from fewsense.placement.alignment import home_points, matches, over_points
from fewsense.placement.distances import Distance, Ruler, length
from fewsense.placement.limits import SLACK, Cap, Fence, Gap, Limit, Need, Purse
from fewsense.placement.regions import Positions, as_region, evaluated
from fewsense.placement.rules import Constraint, Rules, checked
from fewsense.sensors import Sensors
from fewsense.space import Space


class Forbid(Constraint):
    """No new sensor in the region. The field is still rebuilt there."""

    def __init__(self, region: Any) -> None:
        self.region = as_region(region)

    def limits(self, candidates: Sensors, installed: list[int]) -> list[Limit]:
        inside = self.region.holds(candidates, wholly=False)
        if not inside.any():
            _warn(f"{self!r} covers no candidate. Check its coordinates and their units.")
        if inside[installed].any():
            _warn(f"{inside[installed].sum()} installed sensor(s) lie in {self!r}, and are kept.")
        return [Fence(self, ~inside)]

    def obeyed(self, candidates: Sensors, installed: list[int], new: list[int]) -> bool:
        return not new or not self.region.holds(candidates[new], wholly=False).any()

    def __repr__(self) -> str:
        return f"Forbid({self.region!r})"


class Allow(Constraint):
    """New sensors only in the region, or only at the listed positions or point indices."""

    def __init__(self, region: Any) -> None:
        self.region = as_region(region, or_positions=True)

    def limits(self, candidates: Sensors, installed: list[int]) -> list[Limit]:
        inside = self.region.holds(candidates, wholly=True)
        if isinstance(self.region, Positions):
            _check_offered(self.region, candidates, inside)
        elif outside := np.count_nonzero(~inside[installed]):
            _warn(f"{outside} installed sensor(s) lie outside {self!r}, and are kept.")
        return [Fence(self, inside)]

    def obeyed(self, candidates: Sensors, installed: list[int], new: list[int]) -> bool:
        return not new or bool(self.region.holds(candidates[new], wholly=True).all())

    def __repr__(self) -> str:
        return f"Allow({self.region!r})"


@dataclass(frozen=True, repr=False)
class Spacing(Constraint):
    """Each new sensor at least this far from every other: a number, or text such as "500 km"."""

    distance: Distance

    def __post_init__(self) -> None:
        length(self.distance)

    def limits(self, candidates: Sensors, installed: list[int]) -> list[Limit]:
        ruler = Ruler.of(candidates.space, self.distance)
        if self._crowded(candidates, installed, installed):
            _warn(f"Some installed sensors are closer together than {self!r}, and are kept.")
        return [Gap(self, ruler.embed(candidates.positions), ruler.reach * (1 - SLACK))]

    def obeyed(self, candidates: Sensors, installed: list[int], new: list[int]) -> bool:
        return not self._crowded(candidates, new, installed + new)

    def _crowded(self, candidates: Sensors, some: list[int], among: list[int]) -> bool:
        """Return whether any of some sites is too near another of those that it is among."""
        ruler = Ruler.of(candidates.space, self.distance)
        embedded = ruler.embed(candidates.positions[among])
        for site in some:
            gaps = np.linalg.norm(embedded - embedded[:, [among.index(site)]], axis=0)
            if np.count_nonzero(gaps < ruler.reach * (1 - 2 * SLACK)) > 1:
                return True
        return False

    def __repr__(self) -> str:
        return f"Spacing({np.asarray(self.distance).item()!r})"


class Quota(Constraint):
    """How many sensors the region holds, installed ones included."""

    def __init__(
        self,
        region: Any,
        at_least: int | None = None,
        at_most: int | None = None,
        exactly: int | None = None,
    ) -> None:
        given = {"at_least": at_least, "at_most": at_most, "exactly": exactly}
        self.given = {name: whole_number(n, name, 0) for name, n in given.items() if n is not None}
        self.region = as_region(region)
        self.at_least = exactly or at_least or 0
        self.at_most = at_most if exactly is None else exactly
        if not self.given or (exactly is not None and len(self.given) > 1):
            raise FewsenseError("Give a Quota at_least=, at_most= or both, or else exactly=.")
        if self.at_most is not None and self.at_least > self.at_most:
            raise FewsenseError(f"{self!r} asks for more than it allows. Swap the two numbers.")

    def limits(self, candidates: Sensors, installed: list[int]) -> list[Limit]:
        limits: list[Limit] = []
        if self.at_least:
            limits.append(Need(self, self.region.holds(candidates, wholly=True), self.at_least))
        if self.at_most is not None:
            cap = Cap(self, self.region.holds(candidates, wholly=False), self.at_most)
            if cap.left(installed) < 0:
                raise FewsenseError(
                    f"{cap.count - cap.left(installed)} installed sensors already break {self!r}, "
                    "which counts them too. Raise the quota."
                )
            limits.append(cap)
        return limits

    def obeyed(self, candidates: Sensors, installed: list[int], new: list[int]) -> bool:
        layout = candidates[installed + new]
        least, most = (int(self.region.holds(layout, wholly).sum()) for wholly in (True, False))
        return least >= self.at_least and (self.at_most is None or most <= self.at_most)

    def __repr__(self) -> str:
        return f"Quota({self.region!r}, {', '.join(f'{k}={n}' for k, n in self.given.items())})"


@dataclass(frozen=True, eq=False, repr=False)
class Budget(Constraint):
    """The new sensors cost at most `total`. Installed ones are already paid for.

    `costs` is one number, an array over the points or the candidates, a function of the
    positions, or a table of positions with a column "cost".
    A site of infinite cost is never chosen.
    """

    costs: Any
    total: float

    def __post_init__(self) -> None:
        if non_negative(self.total, "A budget's total").ndim:
            raise FewsenseError("A budget's total is one number. Write Budget(costs, total).")

    def limits(self, candidates: Sensors, installed: list[int]) -> list[Limit]:
        costs = np.where(candidates.usable, site_costs(self.costs, candidates), np.inf)
        costs[installed] = 0.0
        if not (costs >= 0).all():
            site = int(np.argmin(costs >= 0))
            raise FewsenseError(
                f"The cost at {candidates.positions[site].tolist()} is {costs[site]:g}. Give zero "
                "or more everywhere, and infinity where no sensor can go."
            )
        return [Purse(self, costs, float(self.total))]

    def obeyed(self, candidates: Sensors, installed: list[int], new: list[int]) -> bool:
        return fsum(site_costs(self.costs, candidates)[new]) <= self.total * (1 + 2 * SLACK)

    def __repr__(self) -> str:
        costs = str(self.costs) if np.isscalar(self.costs) else "<costs>"
        return f"Budget({costs}, {self.total:g})"


def site_costs(costs: Any, candidates: Sensors) -> Vector:
    """Return each candidate's cost; one between the points pays that of the nearest."""
    space = candidates.space
    if callable(costs):
        return numbers(evaluated(costs, space, candidates.positions), "costs")
    if _is_table(costs):
        return _listed_costs(costs, candidates)
    if not hasattr(costs, "dims") and not hasattr(costs, "iloc"):
        values = numbers(costs, "costs")
        if not values.ndim:
            return np.full(len(candidates), values)
        if values.shape == (len(candidates),):
            alike = len(candidates) == len(space.points)
            if alike and not np.array_equal(candidates.positions, space.points):
                raise FewsenseError(
                    f"{len(values)} costs could be one for each point or for each candidate. "
                    "Give a function of the positions instead."
                )
            return values
    return over_points(costs, space, "The array of costs")[home_points(candidates)]


def open_sites(candidates: Sensors, constraints: Sequence[Any]) -> Mask:
    """Return the candidates that can take a new sensor under every Forbid and Allow."""
    fences = [each for each in checked(constraints) if isinstance(each, Forbid | Allow)]
    return Rules.of(candidates, fences, ()).room(())


def extra_positions(space: Space, constraints: Sequence[Any]) -> Matrix:
    """Return the listed positions that are not points, and so need candidates of their own."""
    given = checked(constraints)
    regions = [each.region for each in given if isinstance(each, Allow)]
    regions += [Positions(b.costs) for b in given if isinstance(b, Budget) and _is_table(b.costs)]
    places = [region.located(space) for region in regions if isinstance(region, Positions)]
    if not places:
        return space.points[:0]
    return _absent(space, space.points, np.unique(np.vstack(places), axis=0))


def by_labels(constraints: Sequence[Any], per_point: Callable[[Any, str], Any]) -> list[Constraint]:
    """Return the constraints with their Series and DataArrays put in order by `per_point`.

    A space has coordinates but no labels, so stations' names must be matched beforehand.
    """

    def convert(values: Any) -> Any:
        labelled = hasattr(values, "attrs") and np.ndim(values) == 1
        return per_point(values, "The mask or costs") if labelled else values

    matched = [copy(each) for each in checked(constraints)]
    for each in matched:
        if isinstance(each, Forbid | Allow | Quota):
            each.region = each.region.with_masks(convert)
    return [Budget(convert(c.costs), c.total) if isinstance(c, Budget) else c for c in matched]


def _is_table(costs: Any) -> bool:
    return isinstance(costs, dict) or hasattr(costs, "columns")


def _listed_costs(table: Any, candidates: Sensors) -> Vector:
    if "cost" not in table:
        raise FewsenseError("A table of costs needs the coordinates and a column named 'cost'.")
    listing, space = Positions(table), candidates.space
    nearest, same = matches(space, listing.located(space), candidates.positions)
    _check_offered(listing, candidates, same)
    return np.where(same, numbers(table["cost"], "costs")[nearest], np.inf)


def _check_offered(listing: Positions, candidates: Sensors, matched: Mask) -> None:
    space = candidates.space
    absent = _absent(space, candidates.positions[matched], listing.located(space))
    if len(absent):
        raise FewsenseError(
            f"{len(absent)} of the listed positions are not among the candidates, such as "
            f"{absent[0].tolist()}. Add them with Sensors.at(space, positions)."
        )


def _absent(space: Space, known: Matrix, places: Matrix) -> Matrix:
    """Return the places that no known position stands for, judged as Positions judges them."""
    known = known[matches(space, places, known)[1]] if len(known) else known
    return places[~matches(space, known, places)[1]] if len(known) else places


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=5)
