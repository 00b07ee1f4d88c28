"""What a layout must obey."""

from collections.abc import Sequence
from dataclasses import dataclass

from fewsense.arrays import Mask, Vector
from fewsense.errors import FewsenseError
from fewsense.sensors import Sensors


@dataclass(frozen=True, eq=False)
class Rules:
    """The constraints of one search, bound to its candidates.

    Attributes:
        installed: sites that are in every layout, first.
        costs: each site's price, where a budget applies.
    """

    candidates: Sensors
    installed: tuple[int, ...] = ()
    costs: Vector | None = None

    @classmethod
    def of(
        cls, candidates: Sensors, constraints: Sequence[object], installed: Sequence[int]
    ) -> "Rules":
        """Return the rules for these candidates."""
        if constraints:
            raise FewsenseError(f"{constraints[0]!r} is not a constraint.")
        if len(set(installed)) < len(installed) or not candidates.usable[list(installed)].all():
            raise FewsenseError(
                "An installed sensor is repeated or lies on a masked point. Drop it."
            )
        return cls(candidates, tuple(installed))

    def allowed(self, chosen: Sequence[int], slots_left: int | None) -> Mask:
        """Return the sites that may come next; `slots_left` counts that next one too."""
        allowed = self.candidates.usable.copy()
        allowed[list(chosen)] = False
        return allowed
