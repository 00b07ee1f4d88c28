"""Small seeded ensembles for the tests."""

import numpy as np


def smooth(rng, samples=40, points=60, components=1, decay=0.7, terms=25):
    """Return random sums of cosines on [0, 1], as (samples, points[, components])."""
    x = np.linspace(0, 1, points)
    waves = np.cos(
        np.pi * np.arange(terms)[:, None, None] * x[:, None]
        + rng.uniform(0, 6, (terms, 1, components))
    )
    fields = np.tensordot(
        rng.standard_normal((samples, terms)) * decay ** np.arange(terms), waves, 1
    )
    fields += 3 + np.sin(4 * x)[:, None]
    return fields[..., 0] if components == 1 else fields


def dense_covariance(prior):
    """Return ΦΛΦᵀ + R of a statistical prior with a pointwise residual."""
    modes = prior.basis.modes
    residual = 0 if prior.residual is None else np.diag(prior.residual.variance)
    return (modes.T * prior.variances) @ modes + residual
