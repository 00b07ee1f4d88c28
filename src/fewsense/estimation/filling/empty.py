"""Snapshots without a single value: the mean, plus what the snapshots on either side tell."""

import numpy as np

from fewsense.arrays import Indices, Mask, Matrix, Vector

# A regression on neighbouring times takes at least this many examples, and at most that many.
FEWEST, MOST = 4, 200


def fill_empty(values: Matrix, std: Matrix, empty: Mask) -> None:
    """Fill the empty rows, which are in time order, and give them error bars, in place."""
    full = np.flatnonzero(~empty)
    mean = values[full].mean(axis=0)
    anomalies, doubt = values - mean, np.mean(std[full] ** 2, axis=0)
    rules: dict[tuple[int, ...], tuple[Indices, Vector, Vector]] = {}
    for row in np.flatnonzero(empty):
        place = int(np.searchsorted(full, row))
        offsets = tuple(full[max(place - 1, 0) : place + 1] - row)
        if offsets not in rules:
            rules[offsets] = _regression(anomalies, full, np.array(offsets))
        used, weights, variance = rules[offsets]
        values[row] = mean + weights @ anomalies[row + used]
        std[row] = np.sqrt(variance + doubt + weights**2 @ std[row + used] ** 2)


def _regression(
    anomalies: Matrix, full: Indices, offsets: Indices
) -> tuple[Indices, Vector, Vector]:
    """Return how a snapshot follows from those at some offsets, and the error's variances."""
    examples = full[np.isin(full[:, None] + offsets, full).all(axis=1)]
    if len(examples) < FEWEST:
        examples, offsets = full, offsets[:0]
    examples = examples[:: max(len(examples) // MOST, 1)]
    around, wanted = anomalies[examples + offsets[:, None]], anomalies[examples]
    columns = around.reshape(len(offsets), wanted.size).T
    weights = np.linalg.lstsq(columns, wanted.ravel())[0]
    squares = np.sum((wanted - np.tensordot(weights, around, 1)) ** 2, axis=0)
    # The variance of Student's t for a new draw, whose mean and spread are both estimated.
    count = len(examples)
    return offsets, weights, squares * (1 + 1 / count) / max(count - 3, 0.1)
