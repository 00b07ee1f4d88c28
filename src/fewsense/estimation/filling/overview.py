"""What points from all over the field tell of a patch, even of one that a gap covers entirely."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Mask, Matrix, Vector
from fewsense.bases.iteration import eigen
from fewsense.parallel import spans
from fewsense.sensors.sensors import compressed

NEAREST = 4
MOST_MODES = 40
# The regression's noise, as a share of a point's variance. From 0.001 to 0.1 it hardly matters.
RIDGE = 0.03


@dataclass(frozen=True, eq=False)
class Overview:
    """Some points of the whole field, with their gaps filled.

    Attributes:
        anomalies: their values less their means, as (samples, points, components).
        variances: of those values' errors.
        series: (samples, modes) leading POD coefficients, sized like one point's share in them.
    """

    tree: Any
    anomalies: Matrix
    variances: Matrix
    series: Matrix

    @classmethod
    def of(cls, positions: Matrix, values: Matrix, std: Matrix) -> "Overview":
        """Return the overview from the filled (samples, size) values at some positions."""
        from scipy.spatial import KDTree

        shape = (len(values), len(positions), -1)
        anomalies = np.nan_to_num(values - values.mean(axis=0)).reshape(shape)
        sizes = np.sqrt(np.square(anomalies).mean(axis=(0, 1))) + 1e-150
        scaled = (anomalies / sizes).reshape(len(anomalies), -1)
        series = _leading(scaled / np.sqrt(scaled.shape[1]))
        return cls(KDTree(positions), anomalies, np.nan_to_num(std**2).reshape(shape), series)

    def near(self, positions: Matrix) -> "Guide":
        """Return the part of the overview that bears on the points at some positions."""
        count = min(NEAREST, self.tree.n)
        distances, nearest = self.tree.query(positions, np.arange(count) + 1)
        weights = 1 / (distances + 1e-9 * distances.max() + 1e-100) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        starts, shape = np.arange(len(positions) + 1) * count, (len(positions), self.tree.n)
        used, matrix = compressed(
            sparse.csr_array((weights.ravel(), nearest.ravel(), starts), shape)
        )
        return Guide(matrix, self.anomalies[:, used], self.variances[:, used], self.series)


@dataclass(frozen=True, eq=False)
class Guide:
    """The overview around one patch. `weights` interpolate from its points to the patch's."""

    weights: sparse.csr_array
    anomalies: Matrix
    variances: Matrix
    series: Matrix

    def guess(self, values: Matrix) -> tuple[Matrix, Matrix]:
        """Return an estimate of a patch's (samples, size) values, and its standard deviation.

        It interpolates the overview, and regresses what that misses at each point on the series.
        """
        smooth, variance = self._interpolated(self.anomalies), self._interpolated(self.variances)
        seen = ~np.isnan(values)
        rest = np.where(seen, values - smooth, 0.0)
        for span in spans(values.shape[1], 2048):
            fitted, unexplained = _regressed(self.series, rest[:, span], seen[:, span])
            smooth[:, span] += fitted
            variance[:, span] += unexplained
        return smooth, np.sqrt(variance)

    def _interpolated(self, values: Matrix) -> Matrix:
        parts = [self.weights @ part.T for part in np.moveaxis(values, -1, 0)]
        return np.stack(parts, axis=-1).transpose(1, 0, 2).reshape(len(values), -1)


def _leading(rows: Matrix) -> Matrix:
    """Return the rows' leading POD coefficients, from the Gram matrix on the shorter side."""
    if len(rows) > rows.shape[1]:
        return rows @ eigen(rows.T @ rows)[0][:MOST_MODES].T
    vectors, values = eigen(rows @ rows.T)
    return (vectors.T * values)[:, :MOST_MODES]


def _regressed(series: Matrix, columns: Matrix, seen: Mask) -> tuple[Matrix, Vector]:
    """Return each column's ridge regression on the series, and its leave-one-out variance."""
    design = np.c_[np.full(len(series), 1e3), series]  # so large that the level is not shrunk
    terms = design.shape[1]
    pairs = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    inverse = np.linalg.inv((seen.T @ pairs).reshape(-1, terms, terms) + RIDGE * np.eye(terms))
    fitted = design @ np.einsum("pij,pj->ip", inverse, columns.T @ design)
    leverage = pairs @ inverse.reshape(len(inverse), -1).T
    errors = np.where(seen, (columns - fitted) / np.maximum(1 - leverage, 1e-9), 0.0)
    # The variance of Student's t, since the errors are few where a point was seldom seen.
    return fitted, np.square(errors).sum(axis=0) / np.maximum(seen.sum(axis=0) - 2, 0.1)
