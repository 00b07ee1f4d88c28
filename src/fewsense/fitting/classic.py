"""The papers' estimators: gappy least squares, l1 and PBDW."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from fewsense.arrays import Matrix
from fewsense.assessment.bounds import (
    choose_modes,
    choose_scale,
    held_out_distances,
    surveyed_distances,
)
from fewsense.assessment.metrics import scores
from fewsense.bases import Basis
from fewsense.estimation.estimate import Rebuilder
from fewsense.estimation.linear import Estimator
from fewsense.estimation.sparse import L1
from fewsense.estimation.tikhonov import tikhonov_from_examples
from fewsense.fitting.examples import Examples
from fewsense.fitting.modes import Modes
from fewsense.fitting.options import GAUSSIAN_PLACEMENTS, Averages, Gappy, Options
from fewsense.fitting.search import Search
from fewsense.fitting.validated import Design
from fewsense.placement.radius import scan_radius
from fewsense.priors import Prior
from fewsense.priors.stability import stability
from fewsense.priors.system import System
from fewsense.sensors import Sensors


def classic_design(search: Search, modes: Modes) -> Design:
    """Return the layout and the estimator named."""
    options, sites = search.options, search.sites
    gaussian = options.criterion in GAUSSIAN_PLACEMENTS
    if gaussian or (modes.is_pod and len(modes.statistical) > modes.leading):
        prior = Prior.kriging(modes.statistical)
    else:
        prior = Prior.gappy(modes.chosen)
    chosen = search(prior, search.count, modes.leading)
    levels = sites.levels(chosen)
    make = {"gappy": _gappy, "l1": _sparse, "pbdw": _pbdw}[options.method]
    estimator, note = make(modes, sites.candidates[chosen], levels)
    notes = (f"Estimator: {note}. It gives no error bars.",)
    pivoted = (
        modes.is_pod
        and options.criterion == "qr"
        and not sites.constraints
        and not len(sites.installed)
    )
    return Design(chosen, estimator, notes if pivoted else notes + _doubts(estimator, modes))


def _doubts(estimator: Rebuilder, modes: Modes) -> tuple[str, ...]:
    """Warn of a layout that cannot even rebuild some of the training snapshots."""
    snapshots, random = modes.examples.survey.snapshots, np.random.default_rng(modes.options.seed)
    some = snapshots.only(slice(None, None, max(snapshots.samples // 4, 1)))
    found, scales = (
        scores(estimator, some, modes.examples.mean.ravel(), random),
        modes.examples.space.scales,
    )
    error = float(np.sqrt((scales @ found.rmse**2) / (scales @ found.spread**2)))
    if error <= 1:
        return ()
    doubt = (
        f"Even on training snapshots, the error is {error:.3g} times that of the mean field. Use "
        "fewer modes, more sensors, or the default placement and estimator."
    )
    warnings.warn(doubt, UserWarning, stacklevel=2)
    return (doubt,)


def with_best_radius(options: Options, examples: Examples) -> tuple[Options, tuple[str, ...]]:
    """Return the options with one radius in place of several: the one with the largest β."""
    averages = options.candidates
    if not isinstance(averages, Averages) or np.ndim(averages.radius) == 0:
        return options, ()
    modes = Modes(
        examples, options, options.sensors and options.sensors * examples.space.components
    )
    count = options.sensors or 2 * modes.leading
    prior = Prior.gappy(modes.chosen)
    scan = scan_radius(
        prior, averages.radius, count, centres=averages.centres, kernel=averages.kernel
    )
    betas = ", ".join(f"{b:.3f} at {r:g}" for r, b in zip(scan.radii, scan.betas, strict=True))
    chosen = replace(options, candidates=replace(averages, radius=scan.radius))
    return chosen, (f"The averaging radius is {scan.radius:g}; β was {betas}.",)


def _gappy(modes: Modes, sensors: Sensors, noise: Matrix) -> tuple[Rebuilder, str]:
    options, basis = modes.options, modes.chosen
    ridge = options.estimator.tikhonov if isinstance(options.estimator, Gappy) else 0.0
    if modes.is_pod and options.modes is None and options.criterion != "qr" and not ridge:
        basis = basis.leading(_gappy_count(modes.statistical, sensors, noise, len(basis)))
    if isinstance(ridge, str):
        learn = partial(modes.learn, count=len(basis))
        ridge = tikhonov_from_examples(
            basis, sensors, modes.examples.survey.snapshots, noise, learn=learn
        )
    estimator = Estimator(Prior.gappy(basis, ridge), sensors, noise)
    note = f"least squares on {len(basis)} modes" + f", with Tikhonov's λ = {ridge:.3g}" * bool(
        ridge
    )
    if not ridge and sensors.taken.sum() < len(basis):
        note += ", which are more than the readings can determine"
    return estimator, note


def _gappy_count(basis: Basis, sensors: Sensors, noise: Matrix, most: int) -> int:
    """Return the number of modes with the least expected error, noise and truncation included."""
    system, errors = System.of(Prior.kriging(basis), sensors, noise), []
    counts = np.unique(np.geomspace(1, most, 24).round().astype(int))
    for count in counts:
        gain = System.of(Prior.gappy(basis.leading(count)), sensors, noise).gain
        missed = np.eye(len(basis), count) - system.observed @ gain
        left = basis.variances @ np.square(missed).sum(axis=1) + basis.variances[count:].sum()
        errors.append(left + np.sum(gain * (system.scatter @ gain)))
    return int(counts[np.argmin(errors)])


def _sparse(modes: Modes, sensors: Sensors, noise: Matrix) -> tuple[Rebuilder, str]:
    settings = modes.options.estimator if isinstance(modes.options.estimator, L1) else L1()
    estimator = settings.estimator(modes.chosen, sensors, noise)
    method = settings.method
    if method == "auto":
        method = "lasso" if estimator.penalty() else "basis-pursuit"
    return estimator, f"l1 recovery ({method}) among {len(modes.chosen):,} modes"


def _pbdw(modes: Modes, sensors: Sensors, noise: Matrix) -> tuple[Rebuilder, str]:
    examples, options, basis = modes.examples, modes.options, modes.chosen
    snapshots, scale = examples.survey.snapshots, 1.0
    cut = snapshots.samples - max(snapshots.samples // 5, 1)
    free = (
        options.modes is None
        and options.until_beta is None
        and not isinstance(options.basis, Basis)
    )
    if free and cut > 1:
        if modes.is_pod:
            distances = surveyed_distances(examples.survey, examples.space, len(basis))
        else:
            distances = held_out_distances(basis, snapshots)
        basis = basis.leading(choose_modes(basis, sensors, distances).modes)
    if noise.any() and cut > 1:
        earlier, later = snapshots.only(slice(cut)), snapshots.only(slice(cut, None))
        scale = choose_scale(modes.learn(earlier, len(basis)), sensors, noise, later)
    estimator = Estimator(Prior.pbdw(basis, scale), sensors, noise)
    beta = f"β = {stability(basis, sensors).beta:.3f} in the {sensors.space.norm} norm"
    fitting = "regularised for the noise" if noise.any() else "interpolating the readings"
    return estimator, f"PBDW on {len(estimator.prior.basis)} modes, {fitting}; {beta}"
