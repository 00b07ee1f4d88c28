"""Least squares on whole fields with gaps, where every snapshot may have gaps of its own."""

from typing import Any

import numpy as np

from fewsense.arrays import Mask, Matrix, Vector
from fewsense.bases import Basis
from fewsense.errors import FewsenseError
from fewsense.estimation.estimate import Estimate, patterns
from fewsense.parallel import one_blas_thread
from fewsense.priors import Prior
from fewsense.priors.system import System
from fewsense.sensors import Sensors

# Normal equations are many times quicker than an SVD, and lose no more digits than this has.
WORST_CONDITION = 1e7


def recover_masked(
    basis: Basis, fields: Any, mask: Any = None, *, tikhonov: float = 0.0
) -> Estimate:
    """Rebuild fields from the values that they have: the masked form of gappy POD.

    The result is that of `Estimator(Prior.gappy(basis, tikhonov), ...)` with a sensor at each known
    value. Only the modes' values there are touched, so the work follows the number of readings.

    Args:
        fields: one field or many, in which NaN is an unknown value.
        mask: true where a value is known: for one field, or for each. Others are ignored.
    """
    space, prior = basis.space, Prior.gappy(basis, tikhonov)
    values, valid = space.flat(fields), space.valid.ravel()
    known = ~np.isnan(values) if mask is None else _known(basis, mask, len(values))
    variances = space.scales.max() / space.scales if space.scales.all() else np.ones(1)
    coefficients = np.zeros((len(values), len(basis)))
    with one_blas_thread():
        for present, samples in patterns(known):
            entries = np.flatnonzero(present & valid)
            observed, noise = basis.at(entries), variances[entries % len(variances)]
            centred = values[samples[:, None], entries] - basis.mean[entries]
            if not np.isfinite(centred).all():
                raise FewsenseError(
                    f"Field {samples[np.argmin(np.isfinite(centred).all(axis=1))]} is NaN or "
                    "infinite at a point that counts as known. Mask that point."
                )
            found = _well_posed(observed, noise, centred, tikhonov)
            if found is None:
                found = centred @ System(prior, observed, None, noise).gain
            coefficients[samples] = found
    single = space.is_one_field(np.shape(fields))
    return Estimate(
        Sensors.points(space), single, coefficients, lambda some: basis.fields(coefficients[some])
    )


def _known(basis: Basis, mask: Any, samples: int) -> Mask:
    """Return the mask as (samples, size)."""
    space, flags = basis.space, np.asarray(mask)
    each = flags.shape[:1] == (samples,) and space.is_one_field(flags.shape[1:])
    binary = flags.dtype == bool or np.isin(flags, (0, 1)).all()
    if not binary or not (each or space.is_one_field(flags.shape)):
        raise FewsenseError(
            "The mask must hold booleans, in the shape of one field or of all the fields, but it "
            f"has type {flags.dtype} and shape {flags.shape}."
        )
    rows = flags.astype(bool, copy=False).reshape(-1, space.size)
    return np.broadcast_to(rows, (samples, space.size))


def _well_posed(observed: Matrix, noise: Vector, centred: Matrix, ridge: float) -> Matrix | None:
    """Return the coefficients by Cholesky, or None if that would not be accurate."""
    from scipy.linalg.lapack import dpocon, dpotrf, dpotrs

    if len(observed) > len(noise):
        return None
    roots = np.sqrt(noise)
    white = observed / roots
    normal = white @ white.T
    normal.flat[:: len(normal) + 1] += ridge
    factor, failed = dpotrf(normal.T, clean=False)
    if failed or not dpocon(factor, np.abs(normal).sum(axis=0).max())[0] * WORST_CONDITION > 1:
        return None
    return dpotrs(factor, white @ (centred / roots).T)[0].T
