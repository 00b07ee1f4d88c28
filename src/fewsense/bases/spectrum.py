"""Singular values of the snapshots, and the mixtures of snapshots that make the modes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fewsense.arrays import Array, Mask, Matrix, Vector
from fewsense.bases.survey import LONGEST_GRAM, Survey, centred, coupled_grams
from fewsense.errors import FewsenseError
from fewsense.space import Space

# A Gram matrix gives modes orthonormal to about 1e-16 / (σ/σ₁)².
TRUSTED_RATIO = 1e-4
VISIBLE_RATIO = 3e-7
MOST_ITERATIONS = 12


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
        vectors, values = _eigen(np.asarray(gram))
        total = float(np.trace(gram))
    elif space.size <= LONGEST_GRAM:
        vectors, values = _of_few_points(survey, space, wanted)
        total = float(values @ values)
    else:
        vectors, values, total = _iterated(survey, space, wanted, most, total)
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


def _eigen(gram: Matrix) -> tuple[Matrix, Vector]:
    squares, vectors = np.linalg.eigh(gram)
    return np.ascontiguousarray(vectors.T[::-1]), np.sqrt(np.maximum(squares[::-1], 0.0))


def _refined(survey: Survey, space: Space, vectors: Matrix) -> tuple[Matrix, Vector]:
    """Return the singular pairs within the span of `vectors`, accurate to rounding in σ₁.

    Rotated first, the small directions have a Gram matrix with small errors of their own.
    """
    if space.coupled:
        grams = coupled_grams(survey.snapshots, space, survey.mean, vectors)
        gram = np.tensordot(space.scales, grams, 1)
    else:
        gram = _sum(survey, space, partial(_gram_block, vectors=vectors), "Refining small modes")
    sizes = np.sqrt(np.abs(np.diagonal(gram)))
    sizes[sizes == 0] = 1.0
    inner, roots = _eigen(gram / sizes / sizes[:, None])
    rotation, values, _ = np.linalg.svd(sizes[:, None] * inner.T * roots)
    return rotation.T @ vectors, values


def _of_few_points(
    survey: Survey, space: Space, wanted: Callable[[Vector, float], int]
) -> tuple[Matrix, Vector]:
    """Return the singular pairs where points are the short side."""
    values = centred(survey.snapshots.rows(), survey.mean.ravel(), space.valid.ravel())
    if space.coupled:
        directions, roots = _eigen(space.apply(np.eye(space.size)))
        values = values @ (directions.T * roots)
    else:
        values *= np.sqrt(space.weights)
    directions, sizes = _eigen(values.T @ values)
    if sizes[min(wanted(sizes, float(sizes @ sizes)), len(sizes)) - 1] <= TRUSTED_RATIO * sizes[0]:
        vectors, sizes, _ = np.linalg.svd(values, full_matrices=False)
        return vectors.T, sizes
    kept = sizes > VISIBLE_RATIO * sizes[0]
    return (directions[kept] / sizes[kept, None]) @ values.T, sizes[kept]


def _iterated(
    survey: Survey, space: Space, wanted: Callable[[Vector, float], int], most: int, total: float
) -> tuple[Matrix, Vector, float]:
    """Return leading singular pairs by randomised subspace iteration, one pass a step.

    It ends once a pass adds less than a thousandth of the energy that the wanted modes leave out.
    """
    samples = survey.snapshots.samples
    if space.coupled:
        raise FewsenseError(
            f"POD in a matrix inner product takes at most {LONGEST_GRAM} snapshots, but got "
            f"{samples}. Thin them out, or use cell weights."
        )
    random = np.random.default_rng(0)
    image, size, before = np.empty((0, samples)), min(most, 256), 0.0
    for _ in range(MOST_ITERATIONS):
        extra = min(size + max(size // 4, 10), samples) - len(image)
        start = np.vstack([image, random.standard_normal((max(extra, 0), samples))])
        vectors = np.linalg.qr(start.T)[0].T
        image = _sum(survey, space, partial(_power_block, vectors=vectors), "Finding the modes")
        rotation, values = _eigen(image @ vectors.T)
        image = rotation @ image
        count = wanted(values, total)
        captured = float(values[:count] @ values[:count])
        if count > size and before and size < samples:
            size, captured = 2 * size, 0.0
        elif before and captured - before <= 1e-3 * (total - captured) + 1e-14 * total:
            break
        before = captured
    kept = values > VISIBLE_RATIO * values[0]
    kept[0] = True
    return (rotation @ vectors)[kept], values[kept], total


def _sum(survey: Survey, space: Space, function: Any, label: str) -> Matrix:
    weights = space.weights.reshape(space.valid.shape)
    terms, _ = survey.snapshots.sweep(function, survey.mean, space.valid, weights, label=label)
    return np.sum(terms, axis=0)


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
