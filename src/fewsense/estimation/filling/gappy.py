"""Everson and Sirovich's iterative gappy POD ("Karhunen-Loève procedure for gappy data")."""

from collections.abc import Callable

import numpy as np

from fewsense.arrays import Mask, Matrix
from fewsense.estimation.filling.trial import Attempt, Trial
from fewsense.progress import track

MOST_MODES = 100
MOST_ITERATIONS = 40
# The search for the rank ends after this many ranks that do no better.
PATIENCE = 2


def gappy_pod(trial: Trial) -> Attempt:
    """Raise the rank, each starting from the last, and keep the best at the hidden values."""
    most = max(min(MOST_MODES, min(trial.values.shape) - 1), 1)
    ranks = np.unique(np.geomspace(1, most, 14).round().astype(int))
    directions = np.random.default_rng(0).standard_normal((most, trial.values.shape[1]))
    filled, hidden, failures = trial.start.copy(), np.flatnonzero(trial.hidden), 0
    best: tuple[float, Matrix, Matrix] | None = None

    def measured() -> float:
        return float(np.sqrt(np.mean((filled.take(hidden) - trial.truth) ** 2)))

    for rank in track(ranks, "Choosing the rank", len(ranks)):
        directions[:rank] = _iterated(filled, trial.unseen, directions[:rank], measured)
        error = measured()
        if best is None or error < 0.999 * best[0]:
            best, failures = (error, filled.copy(), directions[:rank].copy()), 0
        elif (failures := failures + 1) == PATIENCE:
            break
    least, chosen, modes = best or (error, filled, directions)

    def finish() -> Matrix:
        final = trial.revealed(chosen)
        _iterated(final, trial.missing, modes, lambda: least)
        return final

    return Attempt(f"gappy POD of rank {len(modes)}", chosen[trial.hidden], finish)


def _iterated(filled: Matrix, missing: Mask, modes: Matrix, error: Callable[[], float]) -> Matrix:
    """Put the projection on the modes into the gaps, in place, until the change is negligible.

    One step of subspace iteration stands for each POD, since the modes change little.
    """
    gaps = np.flatnonzero(missing)
    for iteration in range(MOST_ITERATIONS):
        mean = filled.mean(axis=0)
        weights = np.linalg.qr(filled @ modes.T - modes @ mean)[0]
        modes = weights.T @ filled - np.outer(weights.sum(axis=0), mean)
        ones = np.ones((len(filled), 1))
        guesses = (np.hstack([weights, ones]) @ np.vstack([modes, mean])).take(gaps)
        change = float(np.sqrt(np.mean((guesses - filled.take(gaps)) ** 2)))
        filled.put(gaps, guesses)
        if iteration > 2 and change <= 0.02 * error():
            break
    return modes
