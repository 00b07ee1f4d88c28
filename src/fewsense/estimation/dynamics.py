"""A linear model of how the leading coefficients move from one sample to the next."""

from dataclasses import dataclass

import numpy as np

from fewsense.arrays import Mask, Matrix, Vector
from fewsense.records import stored

RIDGES = (1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1.0, 3.0, 30.0)


@stored("dynamics")
@dataclass(frozen=True, eq=False)
class Dynamics:
    """z' = z @ transition + drift + w, for the leading coefficients over their `sizes`.

    Attributes:
        disturbance: the covariance of w.
    """

    sizes: Vector
    transition: Matrix
    drift: Vector
    disturbance: Matrix


def learn_dynamics(coefficients: Matrix, linked: Mask, count: int) -> Dynamics:
    """Regress each of `count` coefficients on all of them one step earlier.

    Each gets the ridge with the least leave-one-out error, and those errors are the disturbance.
    """
    sizes = np.sqrt(np.mean(np.square(coefficients[:, :count]), axis=0))
    states, later = coefficients[:, :count] / sizes, np.flatnonzero(linked)
    before, after = states[later - 1], states[later]
    start, end = before.mean(axis=0), after.mean(axis=0)
    left, values, right = np.linalg.svd(before - start, full_matrices=False)
    along, squares = left.T @ (after - end), np.square(left)
    transition, errors = np.zeros((len(sizes), len(sizes))), np.full(after.shape, np.inf)
    for ridge in RIDGES:
        damped = values / (values**2 + ridge * len(later))
        leverage = squares @ (values * damped) + 1 / len(later)
        missed = after - end - (left * (values * damped)) @ along
        missed /= np.maximum(1 - leverage, 1e-9)[:, None]
        better = np.square(missed).sum(axis=0) < np.square(errors).sum(axis=0)
        transition[:, better] = (right.T * damped) @ along[:, better]
        errors[:, better] = missed[:, better]
    # Growth would run away through a long outage.
    transition /= max(1.0, float(np.abs(np.linalg.eigvals(transition)).max()))
    return Dynamics(sizes, transition, end - start @ transition, errors.T @ errors / len(errors))
