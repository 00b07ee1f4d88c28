"""Gaussian random projections: sensors that each mix the whole field."""

import numpy as np
from scipy import sparse

from fewsense.arrays import whole_number
from fewsense.errors import FewsenseError
from fewsense.sensors.sensors import Sensors
from fewsense.space import Space

MOST_WEIGHTS = 2**26


def random_projections(space: Space, count: int, *, seed: int = 0) -> Sensors:
    """Return `count` readings Σ wᵢuᵢ with independent normal weights, each row of length about one.

    They are incoherent with any fixed basis. Having no place, they are all put at the centroid.
    """
    valid = space.valid.ravel()
    values = int(valid.sum())
    if whole_number(count, "The number of projections") * values > MOST_WEIGHTS:
        raise FewsenseError(
            f"{count:,} projections of {values:,} values need more than {MOST_WEIGHTS:,} weights. "
            f"Use at most {MOST_WEIGHTS // values:,}, or point sensors."
        )
    random = np.random.default_rng(whole_number(seed, "seed", 0))
    weights = random.standard_normal(count * values) / np.sqrt(values)
    parts = (weights, np.tile(np.flatnonzero(valid), count), values * np.arange(count + 1))
    matrix = sparse.csr_array(parts, shape=(count, space.size))
    return Sensors(space, matrix, np.tile(space.points.mean(axis=0), (count, 1)))
