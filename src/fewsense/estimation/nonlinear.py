"""Kernel ridge regression from readings to coefficients, for fields on a curved manifold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from fewsense.arrays import Matrix, Vector
from fewsense.estimation.opinion import Opinion
from fewsense.parallel import spans
from fewsense.records import stored

CENTRES = 256
ROWS = 1800
MOST_COPIES = 8


@stored("nonlinear")
@dataclass(frozen=True, eq=False)
class Nonlinear:
    """A correction to kriging: Gaussian kernels at some training readings, plus a linear term.

    Attributes:
        metric: takes centred readings to the coordinates in which the kernel is round.
        whitening: makes the kernels orthonormal in their own Hilbert space.
        axes, spectrum: the eigenvectors and eigenvalues of the features' second moments.
        moments: the features' products with the errors of kriging, along `axes`.
    """

    metric: Matrix
    centres: Matrix
    whitening: Matrix
    axes: Matrix
    spectrum: Vector
    moments: Matrix
    ridge: float

    def at_ridges(self, centred: Matrix, ridges: Sequence[float]) -> list[Opinion]:
        """Return an opinion for each ridge. Its strangeness is the regression's own variance."""
        corrections = np.empty((len(ridges), len(centred), self.moments.shape[1]))
        leverages = np.empty((len(ridges), len(centred)))
        for span in spans(len(centred), 2048):
            features = _features(centred[span] @ self.metric, self.centres, self.whitening)
            unspanned = 1 - np.square(features[:, : self.whitening.shape[1]]).sum(axis=1)
            features = features @ self.axes
            for index, ridge in enumerate(ridges):
                damped = features / (self.spectrum + ridge)
                corrections[index, span] = damped @ self.moments
                leverages[index, span] = np.einsum("ij,ij->i", damped, features)
                leverages[index, span] += np.maximum(unspanned, 0.0) / ridge
        return [Opinion(*pair) for pair in zip(corrections, leverages, strict=True)]


def learn_nonlinear(
    centred: Matrix,
    coefficients: Matrix,
    gain: Matrix,
    noise: Matrix,
    power: float,
    length: float,
    seed: int,
) -> Nonlinear:
    """Fit to noisy copies of the training readings, so that noise off the manifold is ignored.

    Args:
        centred: (samples, rows) clean readings.
        gain: kriging's map from those to the coefficients.
        noise: (sites, width) standard deviations.
        power: 0 measures distance in the readings, 1 in their whitened principal components.
        length: the kernel's width, as a share of the spread of the readings.
    """
    random = np.random.default_rng(seed)
    if len(centred) > ROWS:
        kept = np.sort(random.choice(len(centred), ROWS, replace=False))
        centred, coefficients = centred[kept], coefficients[kept]
    metric = _metric(centred, noise, power) / length
    pairs = min(max(ROWS // len(centred), 2), MOST_COPIES) // 2 if noise.any() else 0
    draws = noise.ravel() * random.standard_normal((pairs, *centred.shape))
    copies = centred + np.concatenate([draws, -draws]) if pairs else centred[None]
    count, noisy = len(copies), copies.reshape(-1, centred.shape[1])
    centres = _spread_out(copies[0] @ metric, CENTRES)
    values, vectors = np.linalg.eigh(_kernel(centres, centres))
    kept = values > 1e-12 * values[-1]
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    features = _features(noisy @ metric, centres, whitening)
    spectrum, axes = np.linalg.eigh(features.T @ features / count)
    moments = features.reshape(count, len(centred), -1).sum(axis=0).T @ coefficients
    moments = axes.T @ (moments - (features.T @ noisy) @ gain) / count
    return Nonlinear(metric, centres, whitening, axes, np.maximum(spectrum, 0.0), moments, 1.0)


def _metric(centred: Matrix, noise: Matrix, power: float) -> Matrix:
    """Return the map to principal components, faded where they are mostly noise."""
    sizes = np.sqrt(np.mean(np.square(centred).reshape(-1, noise.shape[1]), axis=0))
    sizes = np.broadcast_to(np.where(sizes > 0, sizes, np.inf), noise.shape).ravel()
    signal, axes = np.linalg.eigh((centred / sizes).T @ (centred / sizes) / len(centred))
    signal = np.maximum(signal, 0.0)
    scatter = np.square(noise.ravel() / sizes) @ np.square(axes) + 1e-10
    weights = signal / (signal + scatter) / (signal + 100 * scatter) ** (power / 2)
    return axes * weights / sizes[:, None] / (np.sqrt(signal @ weights**2) or 1.0)


def _spread_out(points: Matrix, count: int) -> Matrix:
    """Return at most `count` points, each as far as can be from those before it."""
    if len(points) <= count:
        return points
    squares = np.einsum("ij,ij->i", points, points)
    chosen, nearest = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        last = chosen[-1]
        np.minimum(nearest, squares - 2 * (points @ points[last]) + squares[last], out=nearest)
        chosen.append(int(np.argmax(nearest)))
    return points[chosen]


def _kernel(left: Matrix, right: Matrix) -> Matrix:
    # The floor keeps far points from denormal numbers, which are slow.
    return np.exp(np.maximum(cdist(left, right, "sqeuclidean") / -6, -200.0))


def _features(points: Matrix, centres: Matrix, whitening: Matrix) -> Matrix:
    return np.hstack([_kernel(points, centres) @ whitening, points, np.ones((len(points), 1))])
