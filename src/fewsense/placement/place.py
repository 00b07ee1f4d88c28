"""place(): the criteria by name, and the layout that comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsense.arrays import Indices, whole_number
from fewsense.errors import FewsenseError, unknown
from fewsense.parallel import one_blas_thread
from fewsense.placement.constraints import Rules
from fewsense.placement.criteria import DOptimal, Random, Variance
from fewsense.placement.pivots import Qr
from fewsense.placement.problem import Factory, Problem
from fewsense.placement.search import greedy, search
from fewsense.placement.shortlist import Shortlisted
from fewsense.priors import Prior
from fewsense.sensors.sensors import Sensors, site_indices

# Each criterion, and whether exchange follows it unless the user says otherwise.
CRITERIA: dict[str, tuple[Factory, bool]] = {
    "variance": (Shortlisted(Variance), True),
    "d-optimal": (Shortlisted(DOptimal), True),
    "qr": (Qr, False),
    "random": (Random, False),
}


@dataclass(frozen=True, eq=False)
class Placement:
    """The chosen candidates' indices in rank order, and those sites as sensors."""

    chosen: Indices
    sensors: Sensors


def place(
    prior: Prior,
    candidates: Sensors,
    criterion: str | Factory = "variance",
    count: int | None = None,
    *,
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
        criterion: "variance", "d-optimal", "qr" or "random".
        count: how many sites, installed ones included.
        noise: a reading's standard deviation: one number, or one a candidate or component.
        refine: whether to exchange sites after the greedy search.
        installed: indices of candidates that are already there.
        modes: how many leading modes "qr" and "d-optimal" pin down; all by default.
        aim: functionals whose errors "variance" minimises in place of the whole field's.
    """
    if isinstance(criterion, str) and criterion not in CRITERIA:
        raise unknown("placement", criterion, CRITERIA)
    factory, usual = CRITERIA[criterion] if isinstance(criterion, str) else (criterion, False)
    refine = usual if refine is None else refine
    fixed = site_indices(installed, len(candidates), "candidate").tolist()
    rules = Rules.of(candidates, constraints, fixed)
    if count is None and rules.costs is None:
        raise FewsenseError("Nothing ends the search. Give a number of sensors.")
    if count is not None:
        whole_number(count, "The number of sensors", max(len(fixed), 1))
    leading = len(prior.basis) if modes is None else whole_number(modes, "modes")
    levels = candidates.noise_levels(noise)
    problem = Problem(prior, candidates, levels, leading, rules.costs, aim, seed)
    chosen = np.array(search(factory(problem), rules, count, refine), dtype=np.intp)
    if refine:
        chosen = ranked(factory, problem, chosen, len(fixed))
    return Placement(chosen, candidates[chosen])


def ranked(factory: Factory, problem: Problem, chosen: Indices, installed: int) -> Indices:
    """Return the layout in the order that the greedy loop takes it, so that its start is good."""
    among = problem.among(chosen)
    with one_blas_thread():
        order = greedy(factory(among), Rules(among.candidates), list(range(installed)), len(chosen))
    return chosen[order]
