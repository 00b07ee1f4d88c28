"""The layout and the estimator that cross-validation chooses together."""

from dataclasses import dataclass, replace
from functools import cached_property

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
from fewsense.fitting.noise import Noise
from fewsense.fitting.search import Search
from fewsense.model.validation import Validation
from fewsense.priors import Prior
from fewsense.priors.localised import Localisation
from fewsense.progress import track

LEARNED = {"auto": (NONLINEAR, SMOOTHED), "nonlinear": (NONLINEAR,), "temporal": (SMOOTHED,)}
# On a manifold a few loud sensors beat many different ones. Placing as if the noise were these
# shares of the variation finds such layouts.
BLURS = (0.04, 0.3)
# Without a cap on the sensors, target_error looks no further than this many.
MOST_SENSORS = 256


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
    noise: Noise

    def design(self, count: int | None) -> Design:
        """Return the design with this many sensors, or with as many as the search takes."""
        method, plain = self.search.options.method, Prior.kriging(self.modes.statistical)
        chosen = None
        if count is None or self.search.options.until_beta is not None or not self.training.folds:
            chosen = self._placed(plain, count)
            if not self.training.folds:
                return self._unvalidated(plain, chosen)
        size = int(count or 0) if chosen is None else len(chosen)
        nested = self.search.nested(self.training, size, self.modes.leading)
        localisation, regret = self._localisation(nested)
        # A wide quantity has no one position for a taper to start from.
        if localisation is not None and self._by_variance and self.search.quantities is None:
            chosen = self._placed(localisation.of(plain), count)
        chosen = self._placed(plain, count) if chosen is None else chosen
        tuning = self._tuning(chosen, localisation)
        if self._by_variance and self.search.options.aim is None and tuning.curvature_matters:
            chosen, tuning = self._for_manifold(plain, count, chosen, tuning)
        if method in LEARNED and method != "auto" and not tuning.best:
            raise FewsenseError(_NEEDS[method])
        blend = tuning.blend(self.cadence, nested.hindsight(localisation) * regret)
        errors = {
            names: r.mean_square for names, r in zip(tuning.regimes, blend.regimes, strict=True)
        }
        counts, curve = nested.curve(localisation)
        validation = Validation(
            float(np.sqrt(errors[tuning.best] / tuning.spread)),
            float(np.sqrt(errors[()] / tuning.spread)),
            tuning.spread,
            counts,
            np.sqrt(curve / tuning.spread),
        )
        return Design(chosen, blend, self._notes(tuning, validation), validation)

    def reaching(self, target: float, most: int | None) -> Design:
        """Return the design with the fewest sensors whose promised error is within the target."""
        search, errors, designs = self.search, dict[int, float](), dict[int, Design]()
        if not self.training.folds:
            raise FewsenseError("target_error needs enough snapshots to hold some out. Give more.")
        least = max(len(search.sites.installed), 1)
        most = min(
            most or max(MOST_SENSORS, least),
            len(np.union1d(np.flatnonzero(search.open), search.sites.installed)),
        )
        short, enough, count = least - 1, None, min(max(least, 4), most)
        for _ in track(range(4 * most.bit_length() + 4), "Finding the fewest sensors"):
            design = self.design(count)
            errors[count] = design.validation.error if design.validation else np.inf
            if errors[count] <= target:
                enough, designs = count, {count: design}
            else:
                short = count
            if enough is None and (count == most or _has_levelled(errors)):
                raise _out_of_reach(target, errors)
            if enough is not None and enough - short <= 1:
                break
            count = min(2 * count, most) if enough is None else (short + enough) // 2
        (design,) = designs.values()
        tried = ", ".join(f"{errors[count]:.3g} with {count}" for count in sorted(errors))
        return replace(
            design, notes=(*design.notes, f"The target {target:g} was sought among: {tried}.")
        )

    @cached_property
    def cadence(self) -> Cadence | None:
        times = self.search.examples.times
        return None if times is None else Cadence.of(times)

    @cached_property
    def training(self) -> Training:
        examples, options = self.search.examples, self.search.options
        snapshots, times, groups = examples.survey.snapshots, examples.times, examples.groups
        linked = np.zeros(snapshots.samples, bool)
        if times is not None and self.cadence is not None:
            linked = self.cadence.linked(times)
        if groups is not None:
            linked[1:] &= groups[1:] == groups[:-1]
        numbers = fold_numbers(snapshots.samples, times, groups)
        basis, coefficients = self.modes.statistical, self.modes.coefficients
        return Training(
            snapshots, basis, coefficients, linked, numbers, options.centred, options.seed
        )

    @property
    def _by_variance(self) -> bool:
        options = self.search.options
        return bool(options.criterion == "variance" and options.until_beta is None)

    def _placed(self, prior: Prior, count: int | None, noise: Matrix | None = None) -> Indices:
        own_modes = self.search.options.criterion not in ("variance", "d-optimal", "random")
        if own_modes and not self.modes.is_pod:
            prior = Prior.gappy(self.modes.chosen)
        return self.search(prior, count, self.modes.leading, noise)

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
        noise = self.noise.of(sites, chosen, self.search.examples.layout.stations)
        tried = LEARNED.get(method, ())
        return Tuning(
            self.training, sites.candidates[chosen], noise, localisation, tried, method != "auto"
        )

    def _for_manifold(
        self, prior: Prior, count: int | None, chosen: Indices, tuning: Tuning
    ) -> tuple[Indices, Tuning]:
        """Return the layout, of a few, that serves the nonlinear decoder best."""
        sites, variation = self.search.sites, self.search.examples.fluctuations
        seen, first = {frozenset(chosen)}, tuning
        for blur in BLURS if sites.candidates.width == len(variation) else ():
            other = self._placed(prior, count, np.hypot(sites.noise, blur * variation))
            if frozenset(other) not in seen and len(other) == len(chosen):
                seen.add(frozenset(other))
                rival = replace(self._tuning(other, tuning.localisation), kernel=first.best_kernel)
                if rival.loss((NONLINEAR,)) < WORTHWHILE * tuning.loss((NONLINEAR,)):
                    chosen, tuning = other, rival
        return chosen, tuning

    def _unvalidated(self, prior: Prior, chosen: Indices) -> Design:
        if self.search.options.method not in ("auto", "kriging"):
            raise FewsenseError("Too few snapshots to tune this estimator. Give at least three.")
        sites, stations = self.search.sites, self.search.examples.layout.stations
        estimator = Estimator(
            prior, sites.candidates[chosen], self.noise.of(sites, chosen, stations)
        )
        note = "Kriging; with too few snapshots to hold any out, its error bars are unchecked."
        return Design(chosen, estimator, (note,))

    def _notes(self, tuning: Tuning, validation: Validation) -> tuple[str, ...]:
        used, space = (
            {name for names in tuning.regimes for name in names},
            self.search.examples.space,
        )
        notes = [f"Estimator: kriging on {len(self.training.basis)} modes."]
        if tuning.localisation is not None:
            unit = "km" if space.geographic is not None else space.units[0]
            reach = f"{tuning.localisation.length:.3g} {unit}".strip()
            notes.append(f"The weaker modes' correlations are faded out over about {reach}.")
        if NONLINEAR in used:
            notes.append("The fields lie on a curved manifold, so a nonlinear decoder is added.")
        if used - {NONLINEAR}:
            notes.append("Readings at neighbouring times are used, where they keep the cadence.")
        held = "runs" if self.search.examples.groups is not None else "blocks of snapshots"
        promise = f"Expected error on new data, from held-out {held}: {validation.error:.3g}"
        alone = f" ({validation.linear_error:.3g} by kriging alone)" * bool(tuning.best)
        return (*notes, f"{promise} of the distance from the mean field{alone}.")


_NEEDS = {
    "nonlinear": "The nonlinear decoder needs at least 15 snapshots. Give more, or use kriging.",
    "temporal": "Neighbouring times need times= with at least 20 evenly spaced steps in a row.",
}


def _has_levelled(errors: dict[int, float]) -> bool:
    """Return whether two doublings in a row have each gained less than 3%."""
    last = [errors[count] for count in sorted(errors)[-3:]]
    return len(last) == 3 and max(errors) >= 32 and last[2] > 0.97 * last[1] > 0.97**2 * last[0]


def _out_of_reach(target: float, errors: dict[int, float]) -> FewsenseError:
    best = min(errors, key=errors.__getitem__)
    return FewsenseError(
        f"The target error {target:g} is out of reach: the floor found is {errors[best]:.3g}, with "
        f"{best} sensors, and up to {max(errors)} were tried. Raise the target or the cap sensors=, "
        "or give more snapshots or quieter sensors."
    )
