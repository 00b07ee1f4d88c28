"""Gaussian radial functions: a generic basis for any set of points."""

from typing import Any

import numpy as np

from fewsense.arrays import Indices, Matrix, non_negative, whole_number
from fewsense.bases.basis import MOST_VALUES, Basis
from fewsense.errors import FewsenseError
from fewsense.space import Space


def rbf(space: Space, modes: int, *, width: float | None = None) -> Basis:
    """Return bumps exp(−r² / (2 width²)) of unit norm, spread evenly over the points.

    Components take turns at each centre, and all count in `modes`. `width` is in the coordinates'
    units, or in km on the globe; by default it is the usual distance between neighbouring centres.
    """
    from scipy.spatial.distance import cdist

    free = space.valid & ~space.fixed[:, None]
    _check_count(whole_number(modes, "modes"), int(free.sum()), space.size)
    positions, inside = space.embed(space.points), np.flatnonzero(free.any(axis=1))
    centres = inside[_farthest_first(positions[inside], free[inside].sum(axis=1), modes)]
    width = _spacing(positions[centres], positions[inside]) if width is None else width
    if not non_negative(width, "width") > 0:
        raise FewsenseError("The width of radial functions must be above zero.")
    rows, components = (each[:modes] for each in np.nonzero(free[centres]))
    bumps = np.zeros((modes, *free.shape))
    distances = cdist(positions[centres[rows]] / width, positions / width, "sqeuclidean")
    # Far tails would be subnormal numbers, which make every later product slow.
    bumps[np.arange(modes), :, components] = np.exp(-0.5 * distances) * (distances < 100)
    flat = (bumps * free).reshape(modes, space.size)
    norms = space.norms(flat)
    return Basis(space, flat / np.where(norms > 0, norms, 1.0)[:, None])


def _check_count(modes: int, values: int, size: int) -> None:
    most = min(values, MOST_VALUES // size)
    if modes > most:
        raise FewsenseError(
            f"{modes:,} radial functions are too many for a field of {values:,} values. Use at "
            f"most {most:,}; on a grid, a cosine or wavelet basis needs no storage."
        )


def _farthest_first(positions: Matrix, functions: Any, wanted: int) -> Indices:
    """Return the middle point, and then always the farthest, until they carry enough functions."""
    chosen = [int(np.argmin(np.square(positions - positions.mean(axis=0)).sum(axis=1)))]
    distances = np.full(len(positions), np.inf)
    while functions[chosen].sum() < wanted:
        distances = np.minimum(distances, np.square(positions - positions[chosen[-1]]).sum(axis=1))
        distances[chosen[-1]] = -1.0
        chosen.append(int(np.argmax(distances)))
    return np.array(chosen)


def _spacing(centres: Matrix, positions: Matrix) -> float:
    from scipy.spatial import KDTree

    distinct = np.unique(centres, axis=0)
    if len(distinct) == 1:
        return float(np.linalg.norm(np.ptp(positions, axis=0))) or 1.0
    return float(KDTree(distinct).query(distinct, k=2)[0][:, 1].mean())
