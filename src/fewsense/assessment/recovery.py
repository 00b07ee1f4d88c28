"""The measures of Al Mamun, Lu and Jayaraman's paper on sparse reconstruction."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np

from fewsense.arrays import Matrix, Vector, whole_number
from fewsense.bases import Basis, autoencoder, passes, pod
from fewsense.bases.pod import masked_examples
from fewsense.bases.statistics import coefficients
from fewsense.errors import FewsenseError
from fewsense.sensors import Sensors
from fewsense.space import Space


def coherence(basis: Basis, sensors: Sensors) -> float:
    """Return μ = √N max |⟨c, φ⟩| (eq. 20) over sensors c and modes φ, each of unit length.

    It is at most √N. The smaller it is, the fewer readings l1 recovery needs.
    """
    valid = basis.space.valid.ravel()
    rows = sensors.matrix.multiply(sensors.matrix).sum(axis=1)
    lengths = np.sqrt(np.outer(basis.squares(valid.astype(float)), rows))
    seen = np.abs(basis.observe(sensors))
    return float(np.sqrt(valid.sum()) * (seen[lengths > 0] / lengths[lengths > 0]).max(initial=0))


def condition_number(basis: Basis, sensors: Sensors) -> float:
    """Return that of Θ, the readings of the modes; infinite if they outnumber the readings."""
    if np.count_nonzero(sensors.taken) < len(basis):
        return np.inf
    return float(np.linalg.cond(basis.observe(sensors)))


def energy(basis: Basis, snapshots: Any) -> Vector:
    """Return the share of the snapshots' energy in the first 1, 2, ... modes (eq. 32)."""
    if not basis.orthonormal:
        raise FewsenseError(
            "Only orthonormal modes have shares of energy. Make them so with "
            "fs.bases.learned(basis, snapshots)."
        )
    examples, space = masked_examples(snapshots, basis.space)
    total = passes.energy(examples, space, basis.mean)
    return np.cumsum(np.square(coefficients(basis, examples)).sum(axis=0)) / total


def pod_k95(snapshots: Any, space: Space, share: float = 0.95) -> int:
    """Return the fewest POD modes whose share of the energy, to the nearest percent, is `share`.

    The paper rounds so: it counts two modes with 94.9% as 95%.
    """
    return len(pod(snapshots, space, energy=share - 0.005 if 0.005 < share < 0.995 else share))


def elm_k95(
    snapshots: Any, space: Space, share: float = 0.95, *, draws: int = 20, **settings: Any
) -> int | None:
    """Return the fewest ELM modes whose mean training error is that of `pod_k95` POD modes.

    `settings` go to `fs.bases.autoencoder`. The mean is over `draws` seeds, of the error's norm.
    The result is None if even as many modes as snapshots are too few.
    """
    examples, space = masked_examples(snapshots, space)
    # Normal weights see only the snapshots' inner products, so their coordinates are enough.
    points = coefficients(pod(examples, space), examples)
    small = Space(np.arange(points.shape[1], dtype=float))
    left = np.square(points[:, pod_k95(points, small, share) :]).sum() / np.square(points).sum()
    seeds = range(whole_number(draws, "draws"))

    def enough(modes: int) -> bool:
        networks = (autoencoder(points, small, modes, seed=seed, **settings) for seed in seeds)
        error = np.mean([np.sqrt(network.training_error) for network in networks])
        return bool(error <= np.sqrt(left) + 1e-8)

    return _least(enough, examples.samples)


def _least(enough: Callable[[int], bool], most: int) -> int | None:
    """Return the least count that is enough, trying small ones first because they are cheap."""
    low, high = 1, 1
    while not enough(high):
        if high == most:
            return None
        low, high = high + 1, min(2 * high, most)
    return low + bisect_left(range(low, high), True, key=enough)


def mean_square_error(space: Space, fields: Any, rebuilt: Any) -> float:
    """Return ε (eq. 33): the mean over snapshots and values, weighted as the space weighs them."""
    errors = space.norms(space.flat(fields) - space.flat(rebuilt, "The rebuilt fields"))
    return float(np.mean(errors**2) / space.weights.sum())


def projection_error(basis: Basis, fields: Any) -> float:
    """Return the ε of the best coefficients (eq. 34–35), which no sensors can better."""
    best: Matrix = basis.combine(basis.project(fields)) + basis.mean
    return mean_square_error(basis.space, fields, best)


def normalised_errors(
    fields: Any, rebuilt: Any, basis: Basis, reference: Basis
) -> tuple[float, float]:
    """Return ε₁ and ε₂ (eq. 36): ε over the projection error of `reference` and of `basis`.

    `basis` is the one that rebuilt the fields, and `reference` the one with K95 modes.
    """
    error = mean_square_error(basis.space, fields, rebuilt)
    floors = projection_error(reference, fields), projection_error(basis, fields)
    first, second = (error / floor if floor else np.inf for floor in floors)
    return first, second
