"""Sparse coefficients by adding modes one at a time, or by dropping the small ones."""

import warnings

import numpy as np

from fewsense.arrays import Matrix
from fewsense.errors import optional

# Without a threshold, a coefficient is dropped below this share of its sample's largest.
USUAL_SHARE = 0.1


def matching_pursuit(
    observed: Matrix, readings: Matrix, sparsity: int | None, noise: float
) -> Matrix:
    """Return scikit-learn's orthogonal matching pursuit, to `sparsity` modes or to the noise."""
    pursue = optional("sklearn.linear_model", "sklearn").orthogonal_mp
    norms = np.linalg.norm(observed, axis=1)
    # A mode that the sensors barely see would otherwise be picked, with a huge coefficient.
    norms = np.maximum(norms, 0.5 * np.sqrt(np.mean(norms**2)) or 1.0)
    columns, rows = np.asfortranarray(observed.T / norms), observed.shape[1]
    # Noise alone leaves this much, give or take two standard deviations.
    expected = noise**2 * (rows + 2 * np.sqrt(2 * rows))
    coefficients = np.zeros((len(readings), len(observed)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Orthogonal matching pursuit ended prematurely")
        for sample, size in enumerate(np.linalg.norm(readings, axis=1)):
            if size**2 > (0.0 if sparsity else expected):
                most = min(sparsity or rows, *observed.shape)
                left = None if sparsity else max(expected / size**2, 1e-20)
                unit = readings[sample] / size
                found = pursue(columns, unit, n_nonzero_coefs=most, tol=left, precompute=False)
                coefficients[sample] = found * size / norms
    return coefficients


def thresholded_least_squares(
    observed: Matrix, readings: Matrix, threshold: float | None
) -> Matrix:
    """Fit, drop the coefficients below the threshold, and fit the rest again until none drops."""
    coefficients = np.array(np.linalg.lstsq(observed.T, readings.T)[0].T, np.float64, order="C")
    # With few readings, dropping modes can leave a reading that only faint tails reach.
    cutoff = 1e-2 if observed.shape[1] < len(observed) else None
    for row, target in zip(coefficients, readings, strict=True):
        kept = np.arange(len(row))
        while len(kept):
            least = USUAL_SHARE * np.abs(row).max() if threshold is None else threshold
            large = kept[np.abs(row[kept]) >= least]
            if len(large) == len(kept):
                break
            kept, row[:] = large, 0.0
            row[kept] = np.linalg.lstsq(observed[kept].T, target, rcond=cutoff)[0]
    return coefficients
