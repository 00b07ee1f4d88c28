"""Standard deviations of filled values, learned from the errors at the hidden ones."""

from collections.abc import Iterator

import numpy as np

from fewsense.arrays import Mask, Matrix, Vector
from fewsense.estimation.filling.trial import Trial

MOST_FITTED = 30_000
NORMAL_95 = 1.959964


def error_bars(trial: Trial, errors: Vector) -> Vector:
    """Return a standard deviation for each missing value.

    The logarithm of an error's size is regressed on what is known of its place. The result is then
    scaled so that two deviations cover 95% of the hidden values.
    """
    sizes = np.abs(errors) + 1e-3 * np.abs(errors).mean() + 1e-300
    some = np.random.default_rng(0).permutation(len(sizes))[:MOST_FITTED]
    known = np.stack([each[some] for each in _features(trial, sizes, hidden=True)], axis=1)
    centre, spread = known.mean(axis=0), known.std(axis=0) + 1e-6
    design = (known - centre) / spread
    slopes = _log_linear(design, sizes[some])
    ratios = sizes[some] / np.exp(design @ slopes)
    scale = np.quantile(ratios, min(0.95 * (1 + 1 / len(ratios)), 1.0)) / NORMAL_95
    logarithms = np.zeros(np.count_nonzero(trial.missing))
    for k, values in enumerate(_features(trial, sizes, hidden=False)):
        reach = np.clip(
            (values - centre[k]) / spread[k], design[:, k].min() - 1, design[:, k].max() + 1
        )
        logarithms += slopes[k] * reach
    return np.sqrt((scale * np.exp(logarithms)) ** 2 + _untested(trial))


def _features(trial: Trial, sizes: Vector, hidden: bool) -> Iterator[Vector]:
    """Yield what bears on the error at each hidden value, or else at each missing one."""
    wanted, gaps = (trial.hidden, trial.unseen) if hidden else (trial.missing, trial.missing)
    samples, entries = np.nonzero(wanted)
    yield np.log(trial.neighbours.depths(gaps))[wanted[gaps]]
    # These stay as they were in the trial: with the hidden values back, all would be extrapolated.
    yield np.log(1 - trial.unseen.mean(axis=1))[samples]
    yield np.log(1 - trial.unseen.mean(axis=0))[entries]
    for by_entry, by_sample in trial.liveliness:
        yield np.log(by_entry)[entries]
        yield np.log(by_sample)[samples]
    # The errors at the same point, leaving out the value's own.
    tested = np.nonzero(trial.hidden)[1]
    sums, counts = (np.bincount(tested, w, gaps.shape[1])[entries] for w in (sizes, None))
    yield np.log((sums - (sizes if hidden else 0)) / sizes.mean() + 1) - np.log(counts - hidden + 1)
    components = trial.neighbours.components
    for component in np.unique(components)[1:]:
        yield (components[entries] == component).astype(float)


def _log_linear(design: Matrix, sizes: Vector) -> Vector:
    """Return the slopes of a gamma regression with a logarithmic link and a small ridge."""
    normal = design.T @ design + 20 * np.eye(design.shape[1])
    slopes = np.linalg.solve(normal, design.T @ np.log(sizes / sizes.mean()))
    for _ in range(20):
        ratios = sizes / np.exp(design @ slopes)
        slopes += 0.5 * np.linalg.solve(
            normal, design.T @ (ratios / ratios.mean() - 1) - 20 * slopes
        )
    return slopes


def _untested(trial: Trial) -> Vector:
    """Return further variance where a point or a snapshot has far less data than those tested.

    With one value that is the field's own variance. It falls slowly, since values are correlated.
    """
    spread = trial.liveliness[0][0] ** 2
    typical = np.maximum(spread, spread.mean())[np.nonzero(trial.missing)[1]]
    added = np.zeros(len(typical))
    for axis in (0, 1):
        tested = _counts(trial.unseen, trial.hidden, axis)
        counts = _counts(trial.missing, trial.missing, axis)
        added += np.where(counts < np.quantile(tested, 0.02) / 2, typical / np.sqrt(counts), 0.0)
    return added


def _counts(gaps: Mask, wanted: Mask, axis: int) -> Vector:
    return np.broadcast_to((~gaps).sum(axis=axis, keepdims=True), gaps.shape)[wanted].astype(float)
