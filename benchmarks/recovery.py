"""Time l1 and masked l2 recovery beside their plain forms. The targets are 2× and 20×.

python benchmarks/recovery.py
"""

import time
from collections.abc import Callable

import numpy as np
from sklearn.linear_model import Lasso

import fewsense as fs
from fewsense.estimation.masked import recover_masked
from fewsense.estimation.sparse import L1

RNG = np.random.default_rng(0)
SNAPSHOTS = 300


def fastest(call: Callable[[], np.ndarray], repeats: int = 3) -> tuple[float, np.ndarray]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def compare_lasso(modes: int, count: int, sparsity: int, noise: float) -> None:
    """Sparse cosines from random points, at the penalty that the noise gives."""
    space = fs.Space(np.arange(4 * modes))
    basis = fs.bases.cosine(space, modes)
    sensors = fs.Sensors.points(space, RNG.choice(space.size, count, replace=False))
    truth = RNG.standard_normal((SNAPSHOTS, modes)) * (np.arange(modes) < sparsity)
    readings = sensors.read(basis.combine(RNG.permuted(truth, axis=1)))
    deviation = noise * readings.std()
    readings += deviation * RNG.standard_normal(readings.shape)
    penalty = L1().estimator(basis, sensors, deviation).penalty()
    design = np.asfortranarray(basis.observe(sensors).T)
    peer = Lasso(penalty / (2 * count), fit_intercept=False)

    def objective(found: np.ndarray) -> float:
        return np.square(readings - found @ design.T).sum() + penalty * np.abs(found).sum()

    ours, found = fastest(lambda: L1().estimator(basis, sensors, deviation)(readings).coefficients)
    theirs, expected = fastest(lambda: np.array([peer.fit(design, y).coef_ for y in readings]))
    print(
        f"LASSO, {sparsity} of {modes} modes, {count} sensors, noise {noise:.0%}: {ours:.3f} s, "
        f"scikit-learn {theirs:.3f} s, {theirs / ours:.1f}×; "
        f"objective over scikit-learn's {objective(found) / objective(expected):.6f}"
    )


def algorithm_one(modes: np.ndarray, fields: np.ndarray, masks: np.ndarray) -> np.ndarray:
    rebuilt = np.empty_like(fields)
    for index, (field, mask) in enumerate(zip(fields, masks, strict=True)):
        masked = modes * mask
        rebuilt[index] = np.linalg.solve(masked @ masked.T, masked @ field) @ modes
    return rebuilt


def compare_masked(modes: int, count: int, size: int = 48_000) -> None:
    """Fields of the wake's size, each with a random mask of its own."""
    basis = fs.Basis(fs.Space(np.arange(size)), RNG.standard_normal((modes, size)))
    masks = RNG.permuted(np.tile(np.arange(size) < count, (SNAPSHOTS, 1)), axis=1)
    fields = RNG.standard_normal(masks.shape) * masks
    ours, found = fastest(lambda: recover_masked(basis, fields, masks).field)
    theirs, expected = fastest(lambda: algorithm_one(basis.modes, fields, masks), repeats=2)
    print(
        f"Masked l2, {modes} modes, {count} readings: {ours:.3f} s, Algorithm 1 {theirs:.3f} s, "
        f"{theirs / ours:.1f}×; largest difference {np.abs(found - expected).max():.0e}"
    )


if __name__ == "__main__":
    compare_lasso(128, 50, 5, 0.01)
    compare_lasso(128, 50, 5, 0.1)
    compare_lasso(300, 100, 15, 0.01)
    compare_lasso(1000, 200, 25, 0.01)
    # The paper's sizes: POD at K* = 6 and P* = 12, and ELM at K* = 1 and 2 with P* = 3.
    compare_masked(12, 24)
    compare_masked(99, 297)
    compare_masked(198, 297)
