"""Timing shared by the benchmarks."""

import time

import numpy as np


def fastest(*functions, repeats=3):
    """Return the least time of each function, taking turns so that all meet the same machine."""
    times = np.full(len(functions), np.inf)
    for _ in range(repeats):
        for index, function in enumerate(functions):
            time.sleep(0.2)  # lets the other library's idle BLAS threads go to sleep
            start = time.perf_counter()
            function()
            times[index] = min(times[index], time.perf_counter() - start)
    return times


def travelling_waves(samples, points, dtype=np.float64, seed=0):
    """Return smooth fields on a line with a slowly decaying spectrum and a little noise."""
    random = np.random.default_rng(seed)
    terms = np.arange(1, 161)[:, None]
    phases = random.uniform(0, 2 * np.pi, terms.shape)
    amplitudes = random.standard_normal((samples, len(terms))) / terms.T
    x, fields = np.linspace(0, 1, points), np.empty((samples, points), dtype)
    for start in range(0, points, 20_000):
        part = x[start : start + 20_000]
        waves = np.cos(np.pi * terms * part**1.2 + phases) * (1 + part)
        noise = 1e-3 * random.standard_normal((samples, len(part)))
        fields[:, start : start + 20_000] = 5 + amplitudes @ waves + noise
    return fields
