"""From held-out errors to the blend's weights, its limits and its error bars."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import lsq_linear

from fewsense.arrays import Array, Indices, Mask, Matrix, Vector
from fewsense.assessment.folds import Sketch
from fewsense.assessment.metrics import INTERVAL
from fewsense.assessment.trials import Trial
from fewsense.estimation.decoders import Decoders
from fewsense.estimation.opinion import Opinion
from fewsense.estimation.regime import LINEAR, Regime, familiar, unexplained
from fewsense.priors.localised import Localisation

COVERAGE = 0.95
# A sample is unfamiliar past this many times the strangeness that all but 2% stayed under.
MARGIN = 2.0
SLOPES = (0.0, 0.15, 0.4, 0.7)
# Errors always grow somewhat with the readings, whether or not the held-out samples show it.
LINEAR_SLOPES = (0.3, 0.5, 0.8)
EMPIRICAL_SHARES = (0.0, 0.5, 0.9, 1.0)
LEAST_FAULT_LIMIT = 5.0


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Every fold's held-out samples, one after another.

    Attributes:
        errors: the truth less plain kriging, on the sketch.
        missed: the same in the coefficients of the whole basis.
        opinions: by decoder, with corrections in those coefficients.
        changes: by decoder, what it adds to plain kriging on the sketch.
        residuals: the readings' leave-one-out residuals.
    """

    sketch: Sketch
    folds: Indices
    errors: Matrix
    missed: Matrix
    opinions: dict[str, Opinion]
    changes: dict[str, Matrix]
    residuals: Matrix

    @classmethod
    def of(
        cls,
        trials: Sequence[Trial],
        localisation: Localisation | None,
        by_fold: Mapping[str, Sequence[Opinion]],
    ) -> "HeldOut":
        """Gather the trials, and each learned decoder's opinions on them."""
        sketch, linear = trials[0].sketch, [Decoders(t.linear(localisation)) for t in trials]
        errors = np.vstack([trial.errors(trial.plain) for trial in trials])
        local = np.vstack([t.errors(d.linear) for t, d in zip(trials, linear, strict=True)])
        kriged = np.vstack(
            [t.fold.rotation.mean + t.kriged @ t.fold.rotation.modes for t in trials]
        )
        true = np.vstack([sketch.training.coefficients[trial.samples] for trial in trials])
        misfits = [
            d.screen.misfits(d.centred(t.readings)) for t, d in zip(trials, linear, strict=True)
        ]
        opinions = {name: _joined(trials, found) for name, found in by_fold.items()}
        changes = {name: found.correction @ sketch.basis.modes for name, found in opinions.items()}
        return cls(
            sketch,
            np.repeat(np.arange(len(trials)), [len(trial.samples) for trial in trials]),
            errors,
            true - kriged,
            {LINEAR: Opinion(0 * kriged, np.concatenate([m[1] for m in misfits]))} | opinions,
            {LINEAR: errors - local} | changes,
            np.vstack([misfit[0] for misfit in misfits]),
        )

    @property
    def limits(self) -> dict[str, float]:
        """The strangeness past which each decoder was never validated."""
        found = {
            name: o.strangeness[np.isfinite(o.strangeness)] for name, o in self.opinions.items()
        }
        return {name: MARGIN * float(np.quantile(values, 0.98)) for name, values in found.items()}

    def fault_scales(self, inflation: float) -> tuple[Vector, float]:
        """Return the usual size of each reading's residual, and how many of them make a fault."""
        sizes = np.sqrt(inflation * np.maximum(np.mean(np.square(self.residuals), axis=0), 1.0))
        largest = np.abs(self.residuals / sizes).max(axis=1)
        return sizes, max(LEAST_FAULT_LIMIT, 1.25 * float(np.quantile(largest, 0.99)))


def _joined(trials: Sequence[Trial], opinions: Sequence[Opinion]) -> Opinion:
    pairs = zip(trials, opinions, strict=True)
    doubts = [opinion.doubt for opinion in opinions if opinion.doubt is not None]
    return Opinion(
        np.vstack([opinion.correction @ trial.fold.rotation.modes for trial, opinion in pairs]),
        np.concatenate([opinion.strangeness for opinion in opinions]),
        np.concatenate(doubts) if doubts else None,
    )


@dataclass(frozen=True, eq=False)
class Mixture:
    """Weights for some decoders, and the errors when each fold uses the other folds' weights."""

    weights: dict[str, float]
    applies: Mask
    errors: Matrix
    losses: Array


def mixture(held: HeldOut, names: Sequence[str], free: bool = True) -> Mixture:
    """Return the best weights between 0 and 1, or all ones unless they are `free`.

    Its loss in each fold counts the error of kriging for the samples where it does not apply.
    """
    applies, roots = familiar(list(names), held.opinions, held.limits), np.sqrt(held.sketch.weights)
    varied = [LINEAR] * bool(names and held.changes[LINEAR].any()) + list(names) if free else []
    fixed = [name for name in (LINEAR, *names) if name not in varied]
    rest = held.errors - sum(held.changes[name] for name in fixed)
    errors = np.where(applies[:, None], rest, held.errors - held.changes[LINEAR])
    weights = dict.fromkeys(fixed, 1.0)
    if varied:
        rows = [np.flatnonzero(applies & (held.folds == fold)) for fold in np.unique(held.folds)]
        columns = np.stack([*(held.changes[name] for name in varied), rest])
        sizes = np.sqrt(held.sketch.squares(held.errors - sum(columns[:-1]) / len(varied)))
        scaled = columns * roots / np.sqrt(np.maximum(sizes, np.median(sizes) or 1.0))[:, None]
        flat = [scaled[:, some].reshape(len(columns), -1) for some in rows]
        grams = np.array([each @ each.T for each in flat])
        weights |= dict(zip(varied, _bounded(grams.sum(axis=0)).tolist(), strict=True))
        for some, gram in zip(rows, grams, strict=True):
            errors[some] -= np.tensordot(_bounded(grams.sum(axis=0) - gram), columns[:-1, some], 1)
    return Mixture(
        weights, applies, errors, np.bincount(held.folds, np.sqrt(held.sketch.squares(errors)))
    )


def _bounded(gram: Matrix) -> Vector:
    """Return the weights in [0, 1] with which the first columns best match the last one."""
    values, vectors = np.linalg.eigh(gram / (gram[-1, -1] or 1.0))
    root = (vectors * np.sqrt(np.maximum(values, 0.0))).T
    return lsq_linear(root[:, :-1], root[:, -1], bounds=(0, 1), method="bvls").x


def calibrated(held: HeldOut, mixed: Mixture, analytic: Vector, inflation: float) -> Regime:
    """Return the regime whose 95% intervals hold 95% of the held-out errors.

    `analytic` is kriging's own variance on the sketch, and `inflation` the factor on the squared
    error for the layout and the settings having seen the held-out samples.
    """
    sketch, used, basis = held.sketch, mixed.applies, held.sketch.basis
    kept = (sketch.weights > 0) & (basis.field_variance > 0)
    squares, folds = np.square(mixed.errors[np.ix_(used, kept)]), held.folds[used]
    missed = held.missed - sum(w * held.opinions[n].correction for n, w in mixed.weights.items())
    missed = missed[used]
    doubts = [d[used] for name in mixed.weights if (d := held.opinions[name].doubt) is not None]
    usual = float(np.median(doubts[0])) if doubts else 1.0
    doubt = np.maximum(doubts[0] / usual, 1.0) if doubts else 1.0
    energies = squares @ sketch.weights[kept]
    drivers = {name: held.opinions[name].strangeness[used] for name in mixed.weights}
    intercept, slopes, factors = _factors(energies / doubt, drivers)
    factors = factors * doubt
    squares, missed = squares / factors[:, None], missed / np.sqrt(factors)[:, None]
    missed = _tempered(missed)
    in_modes = np.square(missed @ basis.modes[:, kept]) + unexplained(basis)[kept]
    ratio = (in_modes.mean(axis=0) @ sketch.weights[kept]) / (analytic @ sketch.weights)
    share, scale = _map(squares, in_modes, ratio * analytic[kept], folds, sketch.weights[kept])
    return Regime(
        mixed.weights,
        np.asarray(np.linalg.qr(missed / np.sqrt(len(missed)), mode="r")),
        analytic=inflation * scale * (1 - share) * ratio,
        empirical=inflation * scale * share,
        quantities=inflation,
        intercept=intercept,
        slopes=slopes,
        doubt=usual,
        typical=float(np.sqrt(energies).mean() ** 2),
        mean_square=inflation * float(sketch.squares(mixed.errors).mean()),
    )


def _tempered(errors: Matrix) -> Matrix:
    """Return errors of the same total, in which the few largest no longer shape the whole map."""
    squares = np.square(errors).sum(axis=1)
    capped = np.minimum(squares, np.quantile(squares, COVERAGE))
    shares = np.divide(capped, squares, np.zeros(len(squares)), where=squares > 0)
    return errors * np.sqrt(shares * squares.sum() / (capped.sum() or 1.0))[:, None]


def _factors(
    energies: Vector, drivers: dict[str, Vector]
) -> tuple[float, dict[str, float], Vector]:
    """Return the likeliest way in which a sample's error grows with its strangeness."""
    means = np.array([driver.mean() or 1.0 for driver in drivers.values()])
    scaled = np.array(list(drivers.values())) / means[:, None]
    grids = [LINEAR_SLOPES if name == LINEAR else SLOPES for name in drivers]
    shares = np.array([each for each in product(*grids) if sum(each) < 0.9])
    factors = 1 - shares.sum(axis=1, keepdims=True) + shares @ scaled
    losses = np.log(factors).mean(axis=1) + np.log((energies / factors).mean(axis=1) + 1e-300)
    best = int(np.argmin(losses))
    slopes = {name: float(s) for name, s in zip(drivers, shares[best] / means, strict=True) if s}
    return float(1 - shares[best].sum()), slopes, factors[best]


def _map(
    squares: Matrix, in_modes: Matrix, analytic: Vector, folds: Indices, weights: Vector
) -> tuple[float, float]:
    """Return the empirical share of the likeliest variance map, and the scale that covers.

    Each fold is judged by the other folds' errors, so that a noisy map gets no credit.
    """
    numbers, folds = np.unique(folds, return_inverse=True)
    sums = np.array([in_modes[folds == fold].sum(axis=0) for fold in range(len(numbers))])
    own = np.array([squares[folds == fold].sum(axis=0) for fold in range(len(numbers))])
    others = (sums.sum(axis=0) - sums) / np.maximum(len(folds) - np.bincount(folds), 1)[:, None]
    found = []
    for share in EMPIRICAL_SHARES if len(numbers) > 1 else (0.0,):
        maps = np.maximum(share * others + (1 - share) * analytic, 1e-300)
        level = np.log((own / maps).sum(axis=0) @ weights + 1e-300)
        spread = np.bincount(folds) @ np.log(maps) @ weights / (len(folds) * weights.sum())
        found.append((level + spread, share, maps))
    _, share, maps = min(found, key=lambda each: each[0])
    ratios = (squares / maps[folds])[:: max(len(folds) // 200, 1)]
    each = np.broadcast_to(weights, ratios.shape)
    edge = np.quantile(ratios.ravel(), COVERAGE, weights=each.ravel(), method="inverted_cdf")
    # The folds are few and differ, so the edge is uncertain: go further out by 1.5 standard errors.
    levels = np.log(np.bincount(folds, np.sqrt(squares @ weights)) / np.bincount(folds) + 1e-300)
    error = 1.5 * 2 * levels.std(ddof=1) / np.sqrt(len(levels)) if len(levels) > 1 else 1.0
    return share, float(edge * np.exp(min(error, 1.0))) / INTERVAL**2
