"""Singular values of the snapshots, and the mixtures of snapshots that make the modes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fewsense import memory
from fewsense.arrays import Array, Mask, Matrix, Vector
from fewsense.bases.iteration import VISIBLE_RATIO, eigen, iterated
from fewsense.bases.passes import energy, mixtures, products
from fewsense.bases.survey import LONGEST_GRAM, Survey, centred, coupled_grams
from fewsense.errors import FewsenseError
from fewsense.space import Space

# A Gram matrix gives modes orthonormal to about 1e-16 / (σ/σ₁)².
TRUSTED_RATIO = 1e-4


@dataclass(frozen=True, eq=False)
class Spectrum:
    """X = vectorsᵀ diag(values) modes, down to the rank that the data supports.

    Attributes:
        total: the sum of all squared singular values.
        floor: the size below which a singular value is rounding, or was not computed.
    """

    vectors: Matrix
    values: Vector
    total: float
    floor: float


def spectrum(
    survey: Survey, space: Space, wanted: Callable[[Vector, float], int], most: int
) -> Spectrum:
    """Return at most `most` singular pairs, of which the first `wanted(values, total)` are exact.

    The others are kept as far as one Gram matrix shows them: they still add up to the covariance.
    """
    samples = survey.snapshots.samples
    total = samples * float(space.weights @ survey.variance.ravel())
    if survey.grams is not None:
        gram = sum(scale * gram for scale, gram in zip(space.scales, survey.grams, strict=True))
        vectors, values = eigen(np.asarray(gram))
        total = float(np.trace(gram))
    elif space.size <= LONGEST_GRAM:
        vectors, values = _of_few_points(survey, space, wanted, most)
        total = float(values @ values)
    else:
        if space.coupled:
            total = energy(survey.snapshots, space, survey.mean.ravel())
        vectors, values = _iterated(survey, space, wanted, most, total)
    floor = survey.rounding * np.sqrt(total + samples * _offset(survey, space))
    if not values[0] > floor:
        raise FewsenseError(
            "The snapshots are constant: they do not differ by more than rounding. Give examples "
            "that show how the field varies, and check that samples are the first axis."
        )
    least = values[min(wanted(values, total), len(values) - survey.centred) - 1]
    if survey.grams is not None and max(least, floor) < TRUSTED_RATIO * values[0]:
        vectors, values = _refined(survey, space, vectors)
    elif survey.grams is not None:
        floor = max(floor, VISIBLE_RATIO * values[0])
    rank = min(int((values > floor).sum()), samples - survey.centred)
    count = min(rank, max(most, wanted(values, total)))
    return Spectrum(
        vectors[:count], values[:count], total, values[count] if count < rank else floor
    )


def _offset(survey: Survey, space: Space) -> float:
    """Return the squared size of the mean as rounding sees it: without cancellation in G."""
    squares = np.square(survey.mean)
    if space.coupled:
        return float(space.inner.diagonal() @ squares @ space.scales)
    return float(space.weights @ squares.ravel())


def _refined(survey: Survey, space: Space, vectors: Matrix) -> tuple[Matrix, Vector]:
    """Return the singular pairs within the span of `vectors`, accurate to rounding in σ₁.

    Rotated first, the small directions have a Gram matrix with small errors of their own.
    """
    if space.coupled:
        grams = coupled_grams(survey.snapshots, space, survey.mean, vectors)
        gram = np.tensordot(space.scales, grams, 1)
    else:
        gram = _sum(survey, space, partial(_gram_block, vectors=vectors), "Refining small modes")
    return _rotated(vectors, gram)


def _rotated(vectors: Matrix, gram: Matrix) -> tuple[Matrix, Vector]:
    """Return the singular pairs from the Gram matrix along nearly singular vectors."""
    sizes = np.sqrt(np.abs(np.diagonal(gram)))
    sizes[sizes == 0] = 1.0
    inner, roots = eigen(gram / sizes / sizes[:, None])
    rotation, values, _ = np.linalg.svd(sizes[:, None] * inner.T * roots)
    return rotation.T @ vectors, values


def _of_few_points(
    survey: Survey, space: Space, wanted: Callable[[Vector, float], int], most: int
) -> tuple[Matrix, Vector]:
    """Return all singular values, and the vectors needed, where points are the short side."""
    snapshots, label = survey.snapshots, "Finding the modes"
    shift = partial(centred, mean=survey.mean.ravel(), valid=space.valid.ravel())
    gram, _ = snapshots.sweep_samples(partial(_gram_batch, shift, None), label=label)
    if space.coupled:
        directions, roots = eigen(space.apply(np.eye(space.size)))
        root = directions * roots[:, None]
        directions, values = eigen(root @ gram @ root.T)
        directions = directions @ root
    else:
        roots = np.sqrt(space.weights)
        directions, values = eigen(gram * roots * roots[:, None])
        directions *= roots
    exact = min(wanted(values, float(values @ values)), len(values))
    trusted = values[exact - 1] > TRUSTED_RATIO * values[0]
    if trusted:
        values = values[values > VISIBLE_RATIO * values[0]]
    else:
        gram, _ = snapshots.sweep_samples(partial(_gram_batch, shift, directions), label=label)
        directions, values = _rotated(directions, gram)
    count = min(max(most, wanted(values, float(values @ values))), len(values))
    memory.require(
        3 * count * snapshots.samples,
        f"Finding {count:,} modes of {snapshots.samples:,} snapshots",
        "Ask for fewer modes, or thin out the snapshots.",
    )
    project = partial(_projected_batch, shift, directions[:count])
    _, projected = snapshots.sweep_samples(project, count, label=label)
    if trusted:
        return (projected / values[:count]).T, values
    # Dividing would leave the large directions' rounding in the small ones.
    return np.linalg.svd(projected, full_matrices=False)[0].T, values


def _iterated(
    survey: Survey, space: Space, wanted: Callable[[Vector, float], int], most: int, total: float
) -> tuple[Matrix, Vector]:
    """Return leading singular pairs where both sides are long."""
    snapshots, label = survey.snapshots, "Finding the modes"

    def multiply(vectors: Matrix) -> Matrix:
        if space.coupled:
            fields = mixtures(survey, space, vectors, label)
            return products(survey, space, space.apply(fields), label).T
        return _sum(survey, space, partial(_power_block, vectors=vectors), label)

    return iterated(multiply, snapshots.samples, lambda values: wanted(values, total), most, total)


def _sum(survey: Survey, space: Space, function: Any, label: str) -> Matrix:
    weights = space.weights.reshape(space.valid.shape)
    terms, _ = survey.snapshots.sweep(function, survey.mean, space.valid, weights, label=label)
    return np.sum(terms, axis=0)


def _gram_batch(
    shift: Callable[[Matrix], Matrix], directions: Matrix | None, _: slice, rows: Matrix
) -> tuple[Matrix, None]:
    rows = shift(rows) if directions is None else shift(rows) @ directions.T
    return rows.T @ rows, None


def _projected_batch(
    shift: Callable[[Matrix], Matrix], directions: Matrix, _: slice, rows: Matrix
) -> tuple[float, Matrix]:
    return 0.0, shift(rows) @ directions.T


def _gram_block(
    values: Array, mean: Vector, valid: Mask, weights: Vector, vectors: Matrix
) -> tuple[Matrix, None]:
    rotated = vectors @ centred(values, mean, valid) * np.sqrt(weights)
    return rotated @ rotated.T, None


def _power_block(
    values: Array, mean: Vector, valid: Mask, weights: Vector, vectors: Matrix
) -> tuple[Matrix, None]:
    block = centred(values, mean, valid)
    return (vectors @ block * weights) @ block.T, None
