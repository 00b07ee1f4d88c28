"""Leading eigenpairs of a Gram matrix that is too large to form."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from fewsense import memory
from fewsense.arrays import Matrix, Vector
from fewsense.parallel import one_blas_thread

MOST_PASSES = 12
# The last pass adds at most this share of the energy that the modes leave out.
GAIN = 1e-3
# ‖Cv − σ²v‖ / σ² of each wanted mode is at most this, so C has an eigenvalue that close to σ².
RESIDUAL = 1e-2
# A Gram matrix hides singular values below this share of the largest.
VISIBLE_RATIO = 3e-7


def eigen(gram: Matrix) -> tuple[Matrix, Vector]:
    """Return the eigenvectors as rows, and the roots of their eigenvalues, largest first."""
    # BLAS threads gain nothing on a small matrix, and would spin on beside the next pass.
    with one_blas_thread() if len(gram) < 800 else nullcontext():
        squares, vectors = np.linalg.eigh(gram)
    return np.ascontiguousarray(vectors.T[::-1]), np.sqrt(np.maximum(squares[::-1], 0.0))


def iterated(
    multiply: Callable[[Matrix], Matrix],
    length: int,
    wanted: Callable[[Vector], int],
    most: int,
    total: float,
) -> tuple[Matrix, Vector]:
    """Return `eigen(C)` for up to `most` pairs, or all `wanted(values)`, by block Krylov iteration.

    It starts from random vectors, and warns if the checks still fail after `MOST_PASSES`.

    Args:
        multiply: returns rows @ C, in one pass over the data.
        length: the order of C.
        total: the trace of C.
    """
    random, size = np.random.default_rng(0), most
    vectors = image = residuals = np.empty((0, length))
    before, passes = 0.0, 0
    while True:
        width = min(size + max(size // 4, 10), length)
        remedy = "Ask for fewer modes, or thin out the snapshots."
        memory.require(12 * width * length, f"Finding {size:,} modes", remedy)
        # Ritz vectors beyond the width remember earlier passes, which speeds up the next.
        vectors, image, residuals = vectors[: 2 * width], image[: 2 * width], residuals[:width]
        extra = random.standard_normal((width - len(residuals), length))
        new = _beyond(vectors, np.vstack([residuals, extra])[: length - len(vectors)])
        vectors, image = np.vstack([vectors, new]), np.vstack([image, multiply(new)])
        rotation, values = eigen(image @ vectors.T)
        vectors, image, passes = rotation @ vectors, rotation @ image, passes + 1
        residuals = image[:width] - np.square(values[:width, None]) * vectors[:width]
        visible = max(int((values > VISIBLE_RATIO * values[0]).sum()), 1)
        exact = wanted(values) if visible == len(values) else min(wanted(values), visible)
        if len(vectors) == length:
            break
        if exact > size and passes > 1:
            size, before, passes = 2 * size, 0.0, 0
            continue
        captured = float(np.square(values[:size]).sum())
        gain = (captured - before - 1e-13 * total) / max(total - captured, 1e-13 * total, 1e-300)
        before, residual = captured, _largest_residual(residuals[:exact], values)
        if gain <= GAIN and residual <= RESIDUAL:
            break
        if passes == MOST_PASSES:
            _warn(residual, gain)
            break
    return vectors[:visible], values[:visible]


def _beyond(vectors: Matrix, rows: Matrix) -> Matrix:
    """Return orthonormal rows that extend orthonormal vectors towards `rows`."""
    for _ in range(2):  # once is not enough for rows that are nearly in the span
        rows = np.linalg.qr((rows - (rows @ vectors.T) @ vectors).T)[0].T
    return rows


def _largest_residual(residuals: Matrix, values: Vector) -> float:
    sizes = np.linalg.norm(residuals, axis=1) - 1e-14 * values[0] ** 2
    return float(np.max(sizes / np.maximum(np.square(values[: len(sizes)]), 1e-300)))


def _warn(residual: float, gain: float) -> None:
    warnings.warn(
        f"The randomised POD has not settled after {MOST_PASSES} passes: the modes' variances are "
        f"uncertain by up to {residual:.1%}, and the last pass gained {gain:.2%} of the energy "
        "left out. The modes are orthonormal but not quite the best. Ask for fewer modes, or thin "
        "out the snapshots.",
        stacklevel=2,
    )
