"""What a criterion is given, and what the search asks of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.priors import Prior
from fewsense.sensors import Sensors


@dataclass(frozen=True, eq=False)
class Problem:
    """A prior and the candidates to choose from.

    Attributes:
        noise: (sites, width) standard deviations.
        leading: how many modes `qr` and `d-optimal` pin down; the rest count as residual.
        costs: the price of each site, where a budget applies.
        aim: functionals whose squared errors `variance` adds up in place of the whole field's.
    """

    prior: Prior
    candidates: Sensors
    noise: Matrix
    leading: int
    costs: Vector | None = None
    aim: Sensors | None = None
    seed: int = 0

    @cached_property
    def proper(self) -> Prior:
        """The prior with variances in place of a flat Λ."""
        return self.prior.with_variances()

    def among(self, sites: Indices) -> "Problem":
        """Return the problem with fewer candidates."""
        costs = None if self.costs is None else self.costs[sites]
        return replace(
            self, candidates=self.candidates[sites], noise=self.noise[sites], costs=costs
        )


class Criterion:
    """Scores candidates given the chosen sites. Calls that differ by a few sites are cheap."""

    def scores(self, chosen: Sequence[int], allowed: Mask) -> tuple[Indices, Vector]:
        """Return some sites, with the best allowed one among them, and their gains.

        A site that has just left `chosen` is among them too, so that exchange can compare.
        """
        raise NotImplementedError

    def worthwhile(self, count: int) -> float:
        """Return the share by which a swap among `count` sites must beat the gain it replaces."""
        return 1e-4

    def widen(self, chosen: Sequence[int]) -> bool:
        """Bring in candidates that were left out for speed, and say whether there were any."""
        return False

    def kept(self, before: list[int], after: list[int]) -> list[int]:
        """Return which to keep of a layout and what exchange made of it."""
        return after


Factory = Callable[[Problem], Criterion]
