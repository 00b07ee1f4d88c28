"""All the constraints of one search: which sites may come next, and whether a layout obeys."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fewsense.arrays import Mask, Vector
from fewsense.errors import FewsenseError
from fewsense.placement.limits import Limit, Need, Purse
from fewsense.sensors import Sensors

Kind = TypeVar("Kind", bound=Limit)


class Constraint:
    """Something that every layout obeys."""

    def limits(self, candidates: Sensors, installed: list[int]) -> list[Limit]:
        """Return what the search must keep to among these candidates."""
        raise NotImplementedError

    def obeyed(self, candidates: Sensors, installed: list[int], new: list[int]) -> bool:
        """Return whether a finished layout obeys, worked out afresh and not from the limits."""
        raise NotImplementedError


def checked(constraints: Any) -> tuple[Constraint, ...]:
    """Return one constraint or several as a tuple."""
    given = tuple(constraints) if isinstance(constraints, list | tuple) else (constraints,)
    for each in given:
        if not isinstance(each, Constraint):
            raise FewsenseError(
                f"This {type(each).__name__} is not a constraint. Give a list of Forbid(region), "
                "Allow(region), Spacing(distance), Quota(region, ...) and Budget(costs, total)."
            )
    return given


def check_installed(candidates: Sensors, installed: list[int]) -> None:
    """Refuse an installed sensor that is given twice or can read nothing."""
    for place, site in enumerate(installed):
        if site in installed[:place] or not candidates.usable[site]:
            raise FewsenseError(
                f"The installed sensor at {candidates.positions[site].tolist()} is repeated or "
                "lies on a masked point. Drop it."
            )


@dataclass(frozen=True, eq=False)
class Rules:
    """The constraints of one search, bound to its candidates.

    Attributes:
        installed: sites that are in every layout, first.
    """

    candidates: Sensors
    installed: tuple[int, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    limits: tuple[Limit, ...] = ()

    @classmethod
    def of(
        cls, candidates: Sensors, constraints: Sequence[object], installed: Sequence[int]
    ) -> "Rules":
        """Return the rules for these candidates."""
        given, fixed = checked(constraints), list(installed)
        check_installed(candidates, fixed)
        limits = tuple(limit for each in given for limit in each.limits(candidates, fixed))
        return cls(candidates, tuple(fixed), given, limits)

    def each(self, kind: type[Kind]) -> list[Kind]:
        """Return the limits of one kind."""
        return [limit for limit in self.limits if isinstance(limit, kind)]

    def without(self, constraint: Constraint) -> "Rules":
        """Return the rules with one constraint lifted."""
        return replace(
            self,
            constraints=tuple(each for each in self.constraints if each is not constraint),
            limits=tuple(limit for limit in self.limits if limit.source is not constraint),
        )

    @cached_property
    def costs(self) -> Vector | None:
        """Each site's share of the budget, finite and above zero, or None without a budget."""
        if not self.each(Purse):
            return None
        shares = np.sum([purse.costs / (purse.total or 1.0) for purse in self.each(Purse)], axis=0)
        dearest = shares.max(where=np.isfinite(shares), initial=0.0) or 1.0
        shares[list(self.installed)] = dearest
        return np.clip(shares, 1e-9 * dearest, dearest)

    def prices(self, count: int | None) -> Vector | None:
        """Return what each site uses up of the scarcer of two things: the money, or the slots."""
        if self.costs is None or count is None:
            return self.costs
        return np.maximum(self.costs, 1 / max(count - len(self.installed), 1))

    def spent(self, chosen: Sequence[int]) -> float:
        """Return the share of the budget that a layout takes."""
        new = list(chosen[len(self.installed) :])
        return 0.0 if self.costs is None else float(self.costs[new].sum())

    def unmet(self, chosen: Sequence[int]) -> list[Need]:
        """Return the quotas that the layout has yet to fill."""
        return [need for need in self.each(Need) if need.missing(chosen)]

    def room(self, chosen: Sequence[int]) -> Mask:
        """Return the sites that break no rule if they come next, whatever may follow."""
        allowed = self.candidates.usable.copy()
        allowed[list(chosen)] = False
        for limit in self.limits:
            limit.narrow(allowed, chosen)
        return allowed

    def allowed(self, chosen: Sequence[int], slots_left: int | None) -> Mask:
        """Return the sites that may come next; `slots_left` counts that next one too.

        Slots and money are kept back to finish the layout. That is exact for the last slot, and
        otherwise rules out only sites that cannot work.
        """
        room, unmet = self.room(chosen), self.unmet(chosen)
        allowed = room.copy() if self.limits else room
        for family in self._families:
            needs = [need for need in family if need in unmet]
            missing = sum(need.missing(chosen) for need in needs)
            if slots_left is not None and missing > slots_left:
                return np.zeros_like(room)
            if needs and missing == slots_left:
                allowed &= np.logical_or.reduce([need.sites for need in needs])
            for purse in self.each(Purse):
                allowed &= purse.reserve(room, chosen, needs, slots_left or 0)
        return allowed

    def verify(self, chosen: Sequence[int]) -> None:
        """Refuse a finished layout that breaks any constraint."""
        new = [site for site in chosen if site not in self.installed]
        for constraint in self.constraints:
            if not constraint.obeyed(self.candidates, list(self.installed), new):
                raise FewsenseError(
                    f"The layout of {len(chosen)} sensors that was found breaks {constraint!r}. "
                    "A function in a constraint must judge each position on its own, and give "
                    "the same answer every time."
                )

    @cached_property
    def _families(self) -> list[list[Need]]:
        """The needs in groups that share no site, so that a sensor serves one in each at most."""
        families: list[list[Need]] = [[]]
        for need in self.each(Need):
            apart = (f for f in families if not any((need.sites & n.sites).any() for n in f))
            if (family := next(apart, None)) is None:
                families.append([need])
            else:
                family.append(need)
        return families
