"""What stands for the whole field in the variance criterion."""

import numpy as np

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.placement.problem import Problem
from fewsense.priors.residuals import Pointwise
from fewsense.sensors.sensors import Sensors, selection
from fewsense.space import Space

TARGETS = 1000


def target_covariance(problem: Problem, factor: Matrix) -> Matrix:
    """Return H, whose columns have the norms of the field's covariance with the candidates' rows.

    `factor` is √Λ Bᵀ. A small field is taken whole. In a large one, a residual that is independent
    from point to point adds next to nothing, so the modes' coefficients are enough; any other is
    seen at a sample of points.
    """
    prior, targets = problem.proper, problem.aim
    basis, roots = prior.basis, np.sqrt(prior.variances)
    if targets is None and prior.residual is not None and not basis.space.coupled:
        small = np.count_nonzero(basis.space.weights) <= TARGETS
        if small or not isinstance(prior.residual, Pointwise):
            targets = sampled_field(basis.space, basis.field_variance, TARGETS, problem.seed)
    if targets is None:
        scaled = roots[:, None] * factor
        return scaled if basis.orthonormal else basis.whitener @ basis.gram @ scaled
    covariance = (basis.observe(targets).T * roots) @ factor
    if prior.residual is not None:
        covariance += prior.residual.between(targets, problem.candidates)
    return covariance


def sampled_field(
    space: Space, variance: Vector | None, count: int, seed: int, within: Mask | bool = True
) -> Sensors:
    """Return about `count` weighted point values whose sum of squares estimates the norm."""
    density = space.weights * within
    density /= density.sum()
    if variance is not None:
        density = density + density * variance / (density @ variance or 1.0)
    # Component by component, so that evenly spaced draws cannot keep step with the components.
    order = np.arange(space.size).reshape(-1, space.components).T.ravel()
    drawn, chances = drawn_evenly(density[order], count, np.random.default_rng(seed))
    entries = order[drawn]
    matrix = selection(entries, space.size, np.sqrt(space.weights[entries] / chances))
    return Sensors(space, matrix, space.points[entries // space.components])


def drawn_evenly(
    density: Vector, count: int, random: np.random.Generator
) -> tuple[Indices, Vector]:
    """Return at most `count` distinct indices, one a stratum, and how often each is expected."""
    if np.count_nonzero(density) <= count:
        indices = np.flatnonzero(density)
        return indices, np.ones(len(indices))
    edges = np.cumsum(density)
    step = edges[-1] / count
    draws = np.searchsorted(edges, step * (np.arange(count) + random.random(count)), side="right")
    indices, repeats = np.unique(np.minimum(draws, len(edges) - 1), return_counts=True)
    return indices, density[indices] / step / repeats
