"""The criteria that follow from a Gaussian prior, and chance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.placement.conditioning import Conditioning, Covariance, eliminated
from fewsense.placement.problem import Criterion, Problem
from fewsense.placement.targets import target_covariance
from fewsense.priors import Prior
from fewsense.priors.system import floored

# Downdated variances lose twice these digits, which leaves six to rank the candidates by.
NOISE_FLOOR = 1e-5


class Variance(Criterion):
    """The drop in the expected squared error of the field: ‖Cov(u, y)‖² / Var(y)."""

    def __init__(self, problem: Problem) -> None:
        covariance = reading_covariance(problem)
        self.state = Conditioning(covariance, target_covariance(problem, covariance.factor))
        self.sites = np.arange(len(problem.candidates))

    def scores(self, chosen: Sequence[int], allowed: Mask) -> tuple[Indices, Vector]:
        state = self.state.given(chosen)
        variance, energy = eliminated(state.variance, state.energy)
        return self.sites, (energy / variance).sum(axis=1)


class Hedged(Criterion):
    """The same, when with some chance the field follows another prior."""

    def __init__(self, problem: Problem, other: Prior, chance: float) -> None:
        self.usual, self.other = Variance(problem), Variance(replace(problem, prior=other))
        self.chance = chance

    def scores(self, chosen: Sequence[int], allowed: Mask) -> tuple[Indices, Vector]:
        (sites, usual), (_, other) = (c.scores(chosen, allowed) for c in (self.usual, self.other))
        return sites, (1 - self.chance) * usual + self.chance * other


class DOptimal(Criterion):
    """The information about the leading modes, log det(1 + bᵀPb / d).

    That is the variance of a reading over its variance if those modes were known.
    """

    def __init__(self, problem: Problem) -> None:
        whole = reading_covariance(problem)
        rest = Covariance(
            whole.candidates, whole.factor[problem.leading :], whole.residual, whole.noise
        )
        self.states = Conditioning(whole), Conditioning(rest)
        self.sites = np.arange(len(problem.candidates))

    def scores(self, chosen: Sequence[int], allowed: Mask) -> tuple[Indices, Vector]:
        whole, rest = (eliminated(state.given(chosen).variance)[0] for state in self.states)
        ratio = np.divide(whole, rest, np.ones_like(rest), where=np.isfinite(whole + rest))
        return self.sites, np.log(ratio).sum(axis=1)


class Random(Criterion):
    """Any allowed site, with equal chances."""

    def __init__(self, problem: Problem) -> None:
        self.random = np.random.default_rng(problem.seed)

    def scores(self, chosen: Sequence[int], allowed: Mask) -> tuple[Indices, Vector]:
        draws = self.random.integers(len(allowed), size=16)
        draws = draws[allowed[draws]]
        site = draws[0] if len(draws) else self.random.choice(np.flatnonzero(allowed))
        return np.array([site]), np.ones(1)


def reading_covariance(problem: Problem) -> Covariance:
    """Return the covariance of the candidates' readings, with a floor under the noise."""
    prior, candidates = problem.proper, problem.candidates
    factor: Matrix = np.sqrt(prior.variances)[:, None] * prior.basis.observe(candidates)
    signal = np.einsum("ij,ij->j", factor, factor).reshape(problem.noise.shape)
    noise = floored(np.square(problem.noise), signal, NOISE_FLOOR)
    return Covariance(candidates, factor, prior.residual, noise)
