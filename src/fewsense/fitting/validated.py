"""The layout and the estimator that cross-validation chooses together."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fewsense.arrays import Indices, Matrix
from fewsense.assessment.folds import Training, fold_numbers
from fewsense.assessment.nested import Nested
from fewsense.assessment.selection import choose_localisation
from fewsense.assessment.tuning import WORTHWHILE, Tuning
from fewsense.errors import FewsenseError
from fewsense.estimation.cadence import Cadence
from fewsense.estimation.estimate import Rebuilder
from fewsense.estimation.linear import Estimator
from fewsense.estimation.opinion import NONLINEAR, SMOOTHED
from fewsense.fitting.modes import Modes
from fewsense.fitting.promise import explained, validation_of
from fewsense.fitting.search import Search
from fewsense.model.validation import Validation
from fewsense.placement.criteria import Hedged
from fewsense.placement.problem import Factory
from fewsense.placement.shortlist import SHORTLIST, Shortlisted
from fewsense.priors import Prior
from fewsense.priors.localised import Localisation, with_local

LEARNED = {"auto": (NONLINEAR, SMOOTHED), "nonlinear": (NONLINEAR,), "temporal": (SMOOTHED,)}
NEEDS = {
    "nonlinear": "The nonlinear decoder needs at least 15 snapshots. Give more, or use kriging.",
    "temporal": "Neighbouring times need times= with at least 20 evenly spaced steps in a row.",
}
# On a manifold a few loud sensors beat many different ones. Placing as if the noise were these
# shares of the variation finds such layouts.
BLURS = (0.04, 0.3)
# A surprise has this many times the held-out squared error, in patches this share of the domain
# wide. Past this many snapshots its chance is too small to move a sensor.
SURPRISE, SURPRISE_REACH, MOST_HEDGED = 20.0, 0.1, 100


@dataclass(frozen=True, eq=False)
class Design:
    """Chosen candidates with their estimator."""

    chosen: Indices
    estimator: Rebuilder
    notes: tuple[str, ...]
    validation: Validation | None = None


@dataclass(frozen=True, eq=False)
class Validated:
    """Designs for kriging and the decoders built on it."""

    search: Search
    modes: Modes

    def design(self, count: int | None) -> Design:
        """Return the design with this many sensors, or with as many as the search takes."""
        options, plain = self.search.options, Prior.kriging(self.modes.statistical)
        if not self.training.folds:
            return self._unvalidated(plain, self._placed(plain, count))
        first = self._placed(plain, count) if count is None or options.until_beta else None
        size = int(count or 0) if first is None else len(first)
        nested = self.search.nested(self.training, size, self.modes.leading)
        localisation, regret = self._localisation(nested)
        prior, hedge = plain, None
        # A wide quantity has no one position for a taper to start from.
        if self._by_variance and self.search.quantities is None:
            prior = plain if localisation is None else localisation.of(plain)
            hedge = self._hedge(plain, nested) if localisation is None else None
        again = first is None or prior is not plain or hedge is not None
        chosen = self._placed(prior, count, None, hedge) if again or first is None else first
        tuning = self._tuning(chosen, localisation)
        if self._by_variance and options.aim is None and tuning.curvature_matters:
            chosen, tuning = self._for_manifold(plain, hedge, chosen, tuning, count)
        if options.method in NEEDS and not tuning.best:
            raise FewsenseError(NEEDS[options.method])
        blend = tuning.blend(self.cadence, nested.hindsight(localisation) * regret)
        validation = validation_of(tuning, blend, *nested.curve(localisation))
        return Design(
            chosen, blend, explained(tuning, validation, self.search.examples), validation
        )

    @cached_property
    def cadence(self) -> Cadence | None:
        times = self.search.examples.times
        return None if times is None else Cadence.of(times)

    @cached_property
    def training(self) -> Training:
        examples, options = self.search.examples, self.search.options
        snapshots, times, groups = examples.survey.snapshots, examples.times, examples.groups
        order, linked = np.arange(snapshots.samples), np.zeros(snapshots.samples, bool)
        if times is not None and self.cadence is not None:
            order = self.cadence.order(times) if groups is None else np.lexsort((times, groups))
            linked = self.cadence.linked(times[order])
        if groups is not None:
            groups = groups[order]
            linked[1:] &= groups[1:] == groups[:-1]
        basis, coefficients = self.modes.statistical, self.modes.coefficients[order]
        numbers = fold_numbers(coefficients, self.cadence is not None, groups)
        return Training(
            snapshots, order, basis, coefficients, linked, numbers, options.centred, options.seed
        )

    @property
    def _by_variance(self) -> bool:
        options = self.search.options
        return bool(options.criterion == "variance" and options.until_beta is None)

    def _placed(
        self,
        prior: Prior,
        count: int | None,
        noise: Matrix | None = None,
        hedge: Factory | None = None,
    ) -> Indices:
        own_modes = self.search.options.criterion not in ("variance", "d-optimal", "random")
        if own_modes and not self.modes.is_pod:
            prior = Prior.gappy(self.modes.chosen)
        return self.search(prior, count, self.modes.leading, noise, hedge)

    def _hedge(self, plain: Prior, nested: Nested) -> Factory | None:
        """Return the criterion that allows for a kind of field that the snapshots have not shown.

        The next field is the strangest of all with chance 1 / (snapshots + 1). A layout that
        trusts a tight model crowds onto a few spots, where it would not even notice.
        """
        sketch, samples = nested.blind[0].sketch, self.training.snapshots.samples
        squares = np.concatenate([trial.squares(None) for trial in nested.blind])
        share = SURPRISE * float(squares.mean() / plain.variances.sum())
        if self.search.options.method != "auto" or samples > MOST_HEDGED or share >= 1:
            return None
        other = with_local(plain, share * plain.variances, SURPRISE_REACH * sketch.extent)
        return Shortlisted(partial(Hedged, other=other, chance=1 / (samples + 1)), SHORTLIST // 2)

    def _localisation(self, nested: Nested) -> tuple[Localisation | None, float]:
        """Return the localisation worth using, and the factor that choosing it costs."""
        method = self.search.options.method
        if method not in ("auto", "localised"):
            return None, 1.0
        choice = choose_localisation(nested.blind)
        plain = sum(trial.loss(None) for trial in nested.blind)
        if method == "auto" and choice.loss * np.sqrt(choice.regret) > 0.997 * plain:
            return None, 1.0
        return choice.best, choice.regret**2

    def _tuning(self, chosen: Indices, localisation: Localisation | None) -> Tuning:
        sites, method = self.search.sites, self.search.options.method
        noise = sites.levels(chosen)
        tried = LEARNED.get(method, ())
        return Tuning(
            self.training, sites.candidates[chosen], noise, localisation, tried, method != "auto"
        )

    def _for_manifold(
        self,
        prior: Prior,
        hedge: Factory | None,
        chosen: Indices,
        tuning: Tuning,
        count: int | None,
    ) -> tuple[Indices, Tuning]:
        """Return the layout, of a few, that serves the nonlinear decoder best."""
        sites, variation = self.search.sites, self.search.examples.fluctuations
        seen, first = {frozenset(chosen)}, tuning
        for blur in BLURS if sites.candidates.width == len(variation) else ():
            other = self._placed(prior, count, np.hypot(sites.noise, blur * variation), hedge)
            if frozenset(other) not in seen and len(other) == len(chosen):
                seen.add(frozenset(other))
                rival = replace(self._tuning(other, tuning.localisation), kernel=first.best_kernel)
                if rival.loss((NONLINEAR,)) < WORTHWHILE * tuning.loss((NONLINEAR,)):
                    chosen, tuning = other, rival
        return chosen, tuning

    def _unvalidated(self, prior: Prior, chosen: Indices) -> Design:
        if self.search.options.method not in ("auto", "kriging"):
            raise FewsenseError("Too few snapshots to tune this estimator. Give at least three.")
        sites = self.search.sites
        estimator = Estimator(prior, sites.candidates[chosen], sites.levels(chosen))
        note = "Kriging; with too few snapshots to hold any out, its error bars are unchecked."
        return Design(chosen, estimator, (note,))
