"""One table's gaps, filled by the blend of methods that does best on hidden values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.bases.survey import LARGEST
from fewsense.errors import FewsenseError
from fewsense.estimation.filling.covariance import between_points, between_snapshots
from fewsense.estimation.filling.empty import fill_empty
from fewsense.estimation.filling.error_bars import error_bars
from fewsense.estimation.filling.gappy import gappy_pod
from fewsense.estimation.filling.neighbours import Neighbours, Places
from fewsense.estimation.filling.overview import Guide
from fewsense.estimation.filling.trial import Attempt, Trial, hidden_values

METHODS: dict[str, Callable[[Trial], Attempt]] = {
    "gappy": gappy_pod,
    "points": between_points,
    "snapshots": between_snapshots,
}
# A method with a smaller share of the blend is not worth finishing.
LEAST_SHARE = 0.05


class TooSparseError(FewsenseError):
    """Too little was observed to learn from."""


@dataclass(frozen=True, eq=False)
class Filling:
    """(samples, size) values without gaps, and their standard deviations: zero where observed.

    Entries that were never observed are NaN in both. `notes` say what was done.
    """

    values: Matrix
    std: Matrix
    notes: tuple[str, ...]


def fill_table(
    values: Matrix, places: Places, guide: Guide | None, order: Indices, method: str, seed: int
) -> Filling:
    """Fill the NaNs in (samples, points × components) values. `order` sorts them in time.

    Where the points are only a patch of the field, `guide` gives a second opinion.
    """
    if (np.abs(values) > LARGEST).any():
        raise FewsenseError(
            "The snapshots hold infinite values, or ones too large to be data. Set them to NaN to "
            "fill them."
        )
    missing = np.isnan(values)
    used = np.asarray(~missing.all(axis=0))
    gaps, exact = missing & used, np.where(used, np.zeros(values.shape), np.nan)
    if not gaps.any():
        return Filling(values, exact, ())
    try:
        found = _from_within(values, Neighbours.of(places, used), order, method, seed)
        found = found if guide is None else _combined(found, *guide.guess(values))
    except TooSparseError:
        if guide is None:
            raise
        found = Filling(*guide.guess(values), ())
    # A point that was often seen and never changed, such as a wall, keeps its value.
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    steady = (low == high) & ((~missing).sum(axis=0) >= max(len(values) / 4, 8))
    found.values[:, steady] = low[steady]
    return Filling(
        np.where(gaps, found.values, values), np.where(gaps, found.std, exact), found.notes
    )


def _from_within(
    values: Matrix, neighbours: Neighbours, order: Indices, method: str, seed: int
) -> Filling:
    where = np.ix_(order, neighbours.entries)
    table = values[where]
    gaps = np.isnan(table)
    empty = np.asarray(gaps.all(axis=1))
    if np.count_nonzero(~empty) < 2:
        raise TooSparseError(
            "Fewer than two snapshots hold any value, so there is nothing to learn the gaps from. "
            "Check the selection, and what marks a missing value."
        )
    levels, scales = _scales(table, neighbours.components)
    table, doubt, notes = (table - levels) / scales, np.zeros(table.shape), []
    if gaps[~empty].any():
        trial = _trial(table[~empty], gaps[~empty], neighbours, seed)
        partly = gaps & ~empty[:, None]
        table[partly], doubt[partly], note = _blended(trial, method)
        notes.append(note)
    if empty.any():
        fill_empty(table, doubt, empty)
        notes.append(f"{empty.sum()} snapshot(s) had no values, and follow the times around them.")
    filled, std = np.zeros((2, *values.shape))
    filled[where], std[where] = table * scales + levels, doubt * scales
    return Filling(filled, std, tuple(notes))


def _combined(found: Filling, values: Matrix, std: Matrix) -> Filling:
    """Mix two estimates by their error bars. Where they disagree, the result's bar widens.

    Their errors go together, so the better one counts for more than its precision would say.
    """
    share, difference = found.std**3 / (found.std**3 + std**3 + 1e-300), values - found.values
    within = found.std + share * (std - found.std)
    between = share * (1 - share) * difference**2
    return Filling(found.values + share * difference, np.sqrt(within**2 + between), found.notes)


def _scales(table: Matrix, components: Indices) -> tuple[Vector, Vector]:
    """Return for each entry its component's level and variation, so that units do not decide."""
    levels, scales = np.nanmean(table, axis=0), np.nanvar(table, axis=0)
    for component in np.unique(components):
        own = components == component
        scales[own] = max(np.sqrt(scales[own].mean()), 1e-9 * np.abs(levels[own]).max(), 1e-150)
        levels[own] = levels[own].mean()
    return levels, scales


def _trial(table: Matrix, gaps: Mask, neighbours: Neighbours, seed: int) -> Trial:
    hidden = hidden_values(gaps, np.random.default_rng(seed))
    if not hidden.any():
        raise TooSparseError(
            "Too few values were observed to test any way of filling the gaps. Give more "
            "snapshots, so that points are seen more than once."
        )
    return Trial(table, gaps, hidden, neighbours)


def _blended(trial: Trial, method: str) -> tuple[Vector, Vector, str]:
    """Return the missing values, their standard deviations, and a sentence on the method."""
    names = [method]
    if method == "auto":
        samples, size = trial.values.shape
        # A covariance between points needs many samples, and is slow where there are many points.
        names = [name for name in METHODS if name != "points" or 2 * samples >= size]
    attempts = [METHODS[name](trial) for name in names]
    errors = np.stack([attempt.guesses - trial.truth for attempt in attempts], axis=1)
    shares = _shares(errors)
    kept = [(share, attempt) for share, attempt in zip(shares, attempts, strict=True) if share]
    values = np.sum([share * attempt.finish()[trial.missing] for share, attempt in kept], axis=0)
    words = "; ".join(f"{attempt.label} ({share:.0%})" for share, attempt in kept)
    error = np.sqrt(np.mean((errors @ shares) ** 2))
    note = (
        f"Method: {words}. On {len(errors):,} hidden values its error was "
        f"{100 * error:.3g}% of the field's standard deviation."
    )
    return values, error_bars(trial, errors @ shares), note


def _shares(errors: Matrix) -> Vector:
    """Return the weights, adding up to one, under which the methods' errors are least."""
    from scipy.optimize import nnls

    sizes = np.linalg.norm(errors, axis=0) + 1e-100
    # Least squares with a last row that asks for a sum of one gives the weights up to a factor.
    rows = np.vstack([np.linalg.qr(errors / sizes, mode="r"), sizes.min() / sizes])
    shares = nnls(rows, np.eye(len(rows))[-1])[0] / sizes
    shares[shares < LEAST_SHARE * shares.sum()] = 0
    return shares / shares.sum()
