"""place(): the criteria by name, and the layout that comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fewsense.arrays import Indices, whole_number
from fewsense.bases import Basis
from fewsense.errors import FewsenseError, unknown
from fewsense.parallel import one_blas_thread
from fewsense.placement.beta import Beta, ShortlistedBeta
from fewsense.placement.criteria import DOptimal, Random, Variance
from fewsense.placement.omp import CollectiveOmp, Pursuit, WorstCaseOmp
from fewsense.placement.pivots import Qr
from fewsense.placement.problem import Factory, Problem
from fewsense.placement.rules import Rules
from fewsense.placement.search import Reached, greedy, refined, search
from fewsense.placement.shortlist import SHORTLIST, Shortlist, Shortlisted
from fewsense.placement.until_beta import BetaTarget
from fewsense.priors import Prior
from fewsense.priors.stability import Layouts, Stability, inf_sup, unseen_energy
from fewsense.sensors.sensors import Sensors, site_indices

if TYPE_CHECKING:
    import pandas as pd

# The exchange on β scores every candidate hundreds of times; past so many it takes a shortlist.
MOST_FOR_BETA = 10_000
# Each criterion, and whether exchange follows it unless the user says otherwise.
CRITERIA: dict[str, tuple[Factory, bool]] = {
    "variance": (Shortlisted(Variance), True),
    "d-optimal": (Shortlisted(DOptimal), True),
    "qr": (Qr, False),
    "random": (Random, False),
    "collective-omp": (CollectiveOmp(), False),
    "worst-case-omp": (WorstCaseOmp(), False),
    "collective-conditioned": (CollectiveOmp(conditioned=True), False),
    "worst-case-conditioned": (WorstCaseOmp(conditioned=True), False),
    "beta": (WorstCaseOmp(conditioned=True), True),
}


@dataclass(frozen=True, eq=False)
class Placement:
    """The chosen candidates' indices in rank order, and those sites as sensors.

    Attributes:
        basis: the modes that β is for. Nothing is computed from them until it is asked for.
    """

    chosen: Indices
    sensors: Sensors
    basis: Basis

    @cached_property
    def stability(self) -> Stability:
        """β with its norm, its bound and the worst-case direction."""
        layouts = self._layouts
        return Stability(layouts.basis, self.sensors, layouts.seen(range(len(self.chosen))))

    @property
    def beta(self) -> float:
        """The stability constant in the space's norm. It does not depend on the noise."""
        return self.stability.beta

    @cached_property
    def history(self) -> "pd.DataFrame":
        """A row for each step: the number of `sensors`, the `candidate` taken, `beta` and `r`."""
        import pandas as pd

        counts = range(1, len(self.chosen) + 1)
        seen = (self._layouts.seen(range(count)) for count in counts)
        table = pd.DataFrame([(inf_sup(s), unseen_energy(s)) for s in seen], columns=["beta", "r"])
        table.insert(0, "candidate", self.chosen)
        table.insert(0, "sensors", counts)
        table.attrs["norm"] = self.sensors.space.norm
        return table

    @cached_property
    def _layouts(self) -> Layouts:
        layouts = Layouts(self.basis, self.sensors)
        layouts.include(range(len(self.chosen)))
        return layouts


def place(
    prior: Prior,
    candidates: Sensors,
    criterion: str | Factory = "variance",
    count: int | None = None,
    *,
    until_beta: float | None = None,
    noise: Any = 0.0,
    refine: bool | None = None,
    constraints: Sequence[Any] = (),
    installed: Any = (),
    modes: int | None = None,
    aim: Sensors | None = None,
    seed: int = 0,
) -> Placement:
    """Choose sites among the candidates.

    Args:
        criterion: a name in CRITERIA, or a configured one such as WorstCaseOmp(kappa=0.8).
        count: how many sites, installed ones included; with `until_beta`, how many at most.
        until_beta: stop at this stability constant; it is an error if it is out of reach.
        noise: a reading's standard deviation: one number, or one a candidate or component.
        refine: whether to exchange sites after the greedy search. After a pursuit, it raises β.
        installed: indices of candidates that are already there.
        modes: how many leading modes β is for, and "qr" and "d-optimal" pin down; all by default.
        aim: functionals whose errors "variance" minimises in place of the whole field's.
    """
    if isinstance(criterion, str) and criterion not in CRITERIA:
        raise unknown("placement", criterion, CRITERIA)
    factory, usual = CRITERIA[criterion] if isinstance(criterion, str) else (criterion, False)
    refine = usual if refine is None else refine
    fixed = site_indices(installed, len(candidates), "candidate").tolist()
    rules = Rules.of(candidates, constraints, fixed)
    if count is None and until_beta is None and rules.costs is None:
        raise FewsenseError("Nothing ends the search. Give a number of sensors, or until_beta.")
    if count is not None:
        whole_number(count, "The number of sensors", max(len(fixed), 1))
    if count is not None and until_beta is not None:
        count = min(count, int(candidates.usable.sum()))
    leading = len(prior.basis) if modes is None else whole_number(modes, "modes")
    levels = candidates.noise_levels(noise)
    problem = Problem(prior, candidates, levels, leading, rules.costs, aim, seed)
    basis = prior.basis.leading(leading)
    target = None if until_beta is None else BetaTarget(until_beta, basis, candidates, count)
    found = _searched(factory, problem, rules, count, refine, target)
    if target is not None:
        target.verify(found)
    chosen = np.array(found, dtype=np.intp)
    if refine:
        chosen = ranked(factory, problem, chosen, len(fixed))
    return Placement(chosen, candidates[chosen], basis)


def _searched(
    factory: Factory,
    problem: Problem,
    rules: Rules,
    count: int | None,
    refine: bool,
    reached: Reached | None,
) -> list[int]:
    """Return the search's layout; a pursuit picks the sites and then hands over to β."""
    if not (refine and isinstance(factory, CollectiveOmp)):
        return search(factory(problem), rules, count, refine, reached)
    large = len(problem.candidates) > MOST_FOR_BETA
    pursuit = Shortlist(problem, factory, SHORTLIST // 2) if large else factory(problem)
    chosen = search(pursuit, rules, count, False, reached)
    beta = Beta(pursuit) if isinstance(pursuit, Pursuit) else ShortlistedBeta(pursuit)
    chosen = refined(beta, rules, chosen, count, reached)
    rules.verify(chosen)
    return chosen


def ranked(factory: Factory, problem: Problem, chosen: Indices, installed: int) -> Indices:
    """Return the layout in the order that the greedy loop takes it, so that its start is good."""
    among = problem.among(chosen)
    with one_blas_thread():
        order = greedy(factory(among), Rules(among.candidates), list(range(installed)), len(chosen))
    return chosen[order]
