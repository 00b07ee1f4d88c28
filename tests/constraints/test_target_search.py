import numpy as np
import pytest
from fields import dense_covariance, smooth

import fewsense as fs
from fewsense.placement.criteria import DOptimal, Variance
from fewsense.placement.problem import Problem
from fewsense.placement.rules import Rules
from fewsense.placement.search import search


@pytest.mark.parametrize("factory", [Variance, DOptimal])
def test_exchange_reaches_a_target_with_fewer_sensors_and_never_loses_it(rng, factory):
    space = fs.Space(np.linspace(0, 1, 60))
    prior = fs.Prior.kriging(fs.bases.pod(smooth(rng, decay=0.85), space, 20))
    candidates, covariance = fs.Sensors.points(space), dense_covariance(prior)
    problem = Problem(prior, candidates, candidates.noise_levels(0.05), 20)

    def error(sites):
        rows = covariance[list(sites)]
        seen = rows[:, list(sites)] + 0.05**2 * np.eye(len(sites))
        return 1 - np.sum(rows * np.linalg.solve(seen, rows)) / np.trace(covariance)

    saved = []
    for target in np.geomspace(0.4, 0.005, 12):
        plain, refined = (
            search(
                factory(problem), Rules(candidates), None, refine, lambda s, t=target: error(s) <= t
            )
            for refine in (False, True)
        )
        assert error(refined) <= target
        saved.append(len(plain) - len(refined))
    assert min(saved) >= 0 < max(saved)
