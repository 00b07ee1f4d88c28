"""Exact LASSO for many samples: SciPy's non-negative least squares on a growing set of modes.

The dual of min ‖y − Θa‖² + λ‖a‖₁ asks for the point nearest to y in a polytope, which is one
non-negative least-squares problem (Lawson and Hanson's least-distance programming). Unlike
coordinate descent, it takes no longer as λ goes to zero, so it serves for basis pursuit too.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fewsense.arrays import Indices, Matrix, Vector
from fewsense.errors import FewsenseError

# The least penalty, as a share of the one that leaves no mode: basis pursuit to this accuracy.
LEAST_PENALTY = 1e-9
# A mode joins if its correlation with the residual passes the penalty by more than this share.
SLACK = 1e-5
NEAR = 0.5
FIRST_MODES = 16
MOST_ROUNDS = 500


class Design(Protocol):
    """Θᵀ, as (modes, rows), in the only two ways that the solver needs it."""

    def __len__(self) -> int: ...

    def correlate(self, residuals: Matrix) -> Matrix:
        """Return residuals @ Θ."""

    def some(self, modes: Indices) -> Matrix:
        """Return the readings of some modes."""


@dataclass(frozen=True, eq=False)
class Stored:
    """A design that is held whole."""

    observed: Matrix

    def __len__(self) -> int:
        return len(self.observed)

    def correlate(self, residuals: Matrix) -> Matrix:
        return residuals @ self.observed.T

    def some(self, modes: Indices) -> Matrix:
        return self.observed[modes]


def lasso(design: Design, readings: Matrix, penalty: float) -> Matrix:
    """Return the a that minimises ‖y − Θa‖² + penalty · ‖a‖₁ for each row y of the readings."""
    sizes = np.linalg.norm(readings, axis=1, keepdims=True)
    sizes[sizes == 0] = 1.0
    targets = readings / sizes
    pulls = design.correlate(targets)
    largest = np.abs(pulls).max(axis=1)
    bounds = np.maximum(0.5 * penalty / sizes[:, 0], LEAST_PENALTY * largest)
    coefficients, residuals = np.zeros(pulls.shape), targets.copy()
    tried = np.zeros(pulls.shape, bool)
    unsettled, objectives = np.arange(len(targets)), np.full(len(targets), np.inf)
    for _ in range(MOST_ROUNDS):
        used, strength = coefficients[unsettled] != 0, np.abs(pulls)
        wanting = ~used & (strength > (1 + SLACK) * bounds[unsettled, None])
        # Modes that only just stayed out stay in play, or they would come and go for long.
        tried[unsettled] &= used | (strength > NEAR * bounds[unsettled, None])
        going = np.flatnonzero(wanting.any(axis=1))
        for row, sample in zip(going, unsettled[going], strict=True):
            room = max(FIRST_MODES, int(np.count_nonzero(used[row])))
            tried[sample, _strongest(strength[row], wanting[row].nonzero()[0], room)] = True
            modes = tried[sample].nonzero()[0]
            current = coefficients[sample, modes]
            signs = np.sign(np.where(current != 0, current, pulls[row, modes]))
            signed = design.some(modes) * signs[:, None]
            amounts = _positive_lasso(signed, targets[sample], bounds[sample], largest[sample])
            coefficients[sample, modes] = amounts * signs
            residuals[sample] = targets[sample] - amounts @ signed
        unsettled = unsettled[going]
        reached = 0.5 * np.square(residuals[unsettled]).sum(axis=1)
        reached += bounds[unsettled] * np.abs(coefficients[unsettled]).sum(axis=1)
        # Each round gains something, unless only rounding made its modes seem wanted.
        gained = reached < objectives[unsettled]
        objectives[unsettled] = reached
        unsettled = unsettled[gained]
        if not len(unsettled):
            return coefficients * sizes
        pulls = design.correlate(residuals[unsettled])
    raise FewsenseError(
        f"The l1 fit did not settle in {MOST_ROUNDS} rounds: these readings are far from sparse in "
        "this basis. Give the sensors' noise or a larger penalty, or use fewer modes."
    )


def _strongest(strength: Vector, modes: Indices, count: int) -> Indices:
    return modes if len(modes) <= count else modes[strength[modes].argpartition(-count)[-count:]]


def _positive_lasso(modes: Matrix, target: Vector, bound: float, size: float) -> Vector:
    """Return the a ≥ 0 that minimises ½‖y − a @ modes‖² + bound · Σa, for y of length one."""
    from scipy.optimize import nnls

    matrix, unit = np.empty((len(target) + 1, len(modes))), np.zeros(len(target) + 1)
    matrix[:-1], matrix[-1], unit[-1] = modes.T, modes @ target - bound, 1.0
    amounts, distance = nnls(matrix / size, unit, maxiter=30 * len(modes))
    return amounts / (size * distance**2)
