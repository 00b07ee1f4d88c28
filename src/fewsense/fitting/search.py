"""The placement of one fit, whichever prior and count it is run with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fewsense.arrays import Indices, Mask, Matrix
from fewsense.assessment.folds import Training
from fewsense.assessment.nested import Nested
from fewsense.bases import Basis
from fewsense.errors import FewsenseError
from fewsense.fitting.examples import Examples
from fewsense.fitting.options import Options
from fewsense.fitting.sites import Sites
from fewsense.model.quantities import functionals
from fewsense.placement.constraints import Budget, open_sites
from fewsense.placement.place import place
from fewsense.placement.problem import Factory
from fewsense.placement.regions import region_mask
from fewsense.placement.rules import Rules
from fewsense.placement.shortlist import affordable, loudness
from fewsense.placement.targets import TARGETS, drawn_evenly, sampled_field
from fewsense.priors import Prior
from fewsense.sensors import Sensors

NESTED_CANDIDATES = 1000
CHANCES = 5


@dataclass(frozen=True, eq=False)
class Search:
    """Placement among the sites, under the options."""

    examples: Examples
    options: Options
    sites: Sites

    @cached_property
    def count(self) -> int | None:
        """The number of sensors, where it is known before the search."""
        options, installed = self.options, len(self.sites.installed)
        if options.drop:
            other_end = options.sensors is not None or options.until_beta is not None
            if options.drop >= installed or other_end or self.sites.constraints:
                raise FewsenseError(
                    f"drop={options.drop} needs more installed sensors than that (there are "
                    f"{installed}), and takes no sensors=, until_beta= or constraints."
                )
            return installed - options.drop
        if options.sensors is not None and options.sensors < installed:
            raise FewsenseError(
                f"sensors={options.sensors} counts the {installed} installed ones too. Raise it, "
                "or find those that can go with drop=."
            )
        targets = (options.sensors, options.target_error, options.until_beta)
        budget = any(isinstance(each, Budget) for each in self.sites.constraints)
        if budget or any(target is not None for target in targets):
            return options.sensors
        if not installed:
            raise FewsenseError(
                "Nothing ends the search. Give a number of sensors, a target_error, an until_beta, "
                "a Budget or installed sensors."
            )
        return installed

    @property
    def readings(self) -> int | None:
        """The readings that the layout can be counted on to give, unless a target decides."""
        options, candidates = self.options, self.sites.candidates
        if options.target_error is not None or (self.count is None and options.until_beta):
            return None
        count = self.count or self._bought()
        if not self.sites.kinds:
            return count * candidates.width
        taken = candidates.taken.reshape(-1, candidates.width).sum(axis=1)
        return count * int(taken[taken > 0].min())

    def _bought(self) -> int:
        """Return how many sensors the budget buys at the median price, with the installed ones."""
        sites = self.sites
        rules = Rules.of(sites.candidates, sites.constraints, list(sites.installed))
        room = rules.room(rules.installed)
        if rules.costs is None or not room.any():
            return max(len(sites.installed), 1)
        new = int(1 / np.median(rules.costs[room]) + 1e-6)
        return len(sites.installed) + int(np.clip(new, 1, room.sum()))

    @cached_property
    def quantities(self) -> Sensors | None:
        """The quantities that the user aims at, if the aim is not a region."""
        aim = self.options.aim
        if not isinstance(aim, Mapping) or "type" in aim or not aim:
            return None
        return functionals(self.examples.layout, self.examples.space, aim)

    def __call__(
        self,
        prior: Prior,
        count: int | None,
        modes: int | None,
        noise: Matrix | None = None,
        variance: Factory | None = None,
    ) -> Indices:
        """Return the chosen candidates in rank order; `variance` stands in for that criterion."""
        options, sites = self.options, self.sites
        if count == len(sites.installed) and not options.until_beta and not sites.constraints:
            return sites.installed
        pool: Any = sites.installed if options.drop else slice(None)
        chosen = place(
            prior,
            sites.candidates[pool] if options.drop else sites.candidates,
            variance or options.criterion,
            count,
            until_beta=options.until_beta,
            noise=(sites.noise if noise is None else noise)[pool],
            refine=True if variance and options.refine is None else options.refine,
            constraints=sites.constraints,
            installed=() if options.drop else sites.installed,
            modes=modes,
            aim=self._aim(prior.basis),
            seed=options.seed,
        ).chosen
        return pool[chosen] if options.drop else chosen

    def nested(self, training: Training, count: int, modes: int) -> Nested:
        """Repeat a plain greedy search in each fold, on a sample of the open sites."""
        sites, options = self.sites, self.options
        pool, fixed = sites.installed, 0 if options.drop else len(sites.installed)
        if count > len(pool):
            pool = np.r_[pool, self._sampled(training.basis, count)]
        if count > len(pool):  # the whole search fails too, and names the constraint that blocks
            self(Prior.kriging(training.basis), count, modes)
        known = options.criterion in ("qr", "d-optimal", "random")

        def placer(prior: Prior, candidates: Sensors, noise: Matrix) -> Indices:
            criterion = options.criterion if known else "variance"
            return place(
                prior, candidates, criterion, count, noise=noise, refine=False,
                installed=np.arange(fixed), modes=modes, seed=options.seed,
            ).chosen  # fmt: skip

        return Nested.of(training, sites.candidates[pool], sites.noise[pool], placer)

    def by_chance(self, chosen: Indices) -> tuple[Sensors, ...]:
        """Return random layouts of the same kinds of sensor, among the open sites."""
        sites, random = self.sites, np.random.default_rng(self.options.seed)
        each = sites.places
        layouts = np.tile(chosen, (CHANCES, 1))
        for kind in np.unique(chosen // each):
            places = np.flatnonzero(chosen // each == kind)
            pool = kind * each + np.flatnonzero(self.open[kind * each : (kind + 1) * each])
            for layout in layouts if len(pool) >= len(places) else ():
                layout[places] = random.choice(pool, len(places), replace=False)
        return tuple(sites.candidates[layout] for layout in layouts)

    @cached_property
    def open(self) -> Mask:
        """The candidates that no Forbid or Allow rules out."""
        candidates, constraints = self.sites.candidates, self.sites.constraints
        return open_sites(candidates, constraints) if constraints else candidates.usable

    def _sampled(self, basis: Basis, count: int) -> Indices:
        free = self.open.copy()
        free[self.sites.installed] = False
        if not free.any():
            return np.empty(0, np.intp)
        signal = loudness(basis, self.sites.candidates, basis.variances) * free
        density = free / free.sum() + signal / (signal.sum() or 1.0)
        size = max(affordable(NESTED_CANDIDATES, self.sites.candidates.width), 4 * count)
        return drawn_evenly(density, size, np.random.default_rng(self.options.seed))[0]

    def _aim(self, basis: Basis) -> Sensors | None:
        space, aim = self.examples.space, self.options.aim
        if self.quantities is not None:  # each counts relative to its own variation
            sizes = np.sqrt(basis.variances @ np.square(basis.observe(self.quantities)))
            matrix = self.quantities.matrix.multiply(1 / np.where(sizes > 0, sizes, 1.0)[:, None])
            return replace(self.quantities, matrix=matrix.tocsr())
        if aim is None:
            return None
        if isinstance(aim, pd.Series):
            aim = self.examples.layout.per_point(aim, "aim")
        inside = region_mask(aim, space)[:, None] & space.valid
        if not inside.any():
            raise FewsenseError("The region to aim at holds no point with values. Check it.")
        return sampled_field(
            space, basis.field_variance, TARGETS, self.options.seed, inside.ravel()
        )
