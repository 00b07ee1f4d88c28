"""The products with the snapshots that bases are made from, each in one pass."""

from functools import partial

import numpy as np

from fewsense.arrays import Array, Mask, Matrix, Vector
from fewsense.bases.survey import Survey, centred
from fewsense.snapshots import Snapshots
from fewsense.space import Space


def mixtures(
    surveyed: Survey, space: Space, mixing: Array, label: str, subtract: bool = True
) -> Matrix:
    """Return the flat fields mixing @ (X − mean). Rows that sum to zero need not `subtract`."""
    block = partial(_mixtures_block, mixing=mixing, subtract=subtract)
    _, fields = surveyed.snapshots.sweep(
        block, surveyed.mean, space.valid, rows=len(mixing), label=label
    )
    return fields


def products(surveyed: Survey, space: Space, fields: Matrix, label: str) -> Matrix:
    """Return (X − mean) @ fieldsᵀ, the plain dot products with some flat fields."""
    fields = fields.reshape(len(fields), *space.valid.shape)
    terms, _ = surveyed.snapshots.sweep(
        _products_block, surveyed.mean, space.valid, fields, label=label
    )
    return np.sum(terms, axis=0)


def energy(snapshots: Snapshots, space: Space, mean: Vector) -> float:
    """Return the sum of the snapshots' squared distances from a flat field, in the space's norm."""
    batch = partial(_energy_batch, space, mean)
    return float(snapshots.sweep_samples(batch, label="Measuring the snapshots")[0])


def _mixtures_block(
    values: Array, mean: Vector, valid: Mask, mixing: Matrix, subtract: bool
) -> tuple[float, Matrix]:
    fields = mixing @ (centred(values, mean, valid) if subtract else values)
    fields[:, ~valid] = 0.0
    return 0.0, fields


def _products_block(
    values: Array, mean: Vector, valid: Mask, fields: Matrix
) -> tuple[Matrix, None]:
    return centred(values, mean, valid) @ fields.T, None


def _energy_batch(space: Space, mean: Vector, _: slice, rows: Matrix) -> tuple[float, None]:
    return np.square(space.norms(rows - mean)).sum(), None
