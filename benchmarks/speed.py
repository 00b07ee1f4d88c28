"""The main job beside PySensors, and beside the bare arithmetic that it needs.

python benchmarks/speed.py [fit] [rebuild] [growth]
"""

import sys
import timeit
import tracemalloc
import warnings

import numpy as np
from pysensors import SSPOR
from pysensors.basis import SVD
from timing import fastest, travelling_waves

import fewsense as fs

SIZES = [(24_000, 300, 20), (200_000, 500, 50), (1_000_000, 300, 100)]


def pivoted(fields, count):
    return fs.fit(fields, count, modes=count, placement="qr", estimator="gappy")


def peer(fields, count):
    return SSPOR(SVD(count), n_sensors=count).fit(fields)


def peak_memory(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def fit_at(points, samples, count):
    fields = travelling_waves(samples, points)
    mixing = np.random.default_rng(0).standard_normal((count, samples))
    own, theirs, bare, default = fastest(
        lambda: pivoted(fields, count),
        lambda: peer(fields, count),
        lambda: (fields @ fields.T, mixing @ fields),
        lambda: fs.fit(fields, count),
        repeats=7 if points < 100_000 else 2,
    )
    extra = peak_memory(lambda: pivoted(fields, count)) / fields.nbytes
    print(
        f"{points:,} × {samples}, r = {count}: PySensors {theirs:.3g} s\n"
        f"  POD + QR     {own:.3g} s, {theirs / own:.1f}× as fast, {own / bare:.2f}× the bare "
        f"products, extra memory {extra:.2f}× the input\n"
        f"  default fit  {default:.3g} s, {theirs / default:.2f}× as fast",
        flush=True,
    )
    return theirs / own


def fit():
    ratios = [fit_at(*size) for size in SIZES]
    print(f"POD + QR, geometric mean: {np.exp(np.log(ratios).mean()):.1f}× as fast")


def rebuild_at(points, samples, count):
    fields = travelling_waves(samples, points)
    left, right = np.ones((200, count)), np.ones((count, points))
    for name, model in (("gappy", pivoted(fields, count)), ("default", fs.fit(fields, count))):
        readings = model.measure(fields[:200])
        own, bare = fastest(
            lambda m=model, y=readings: m.reconstruct(y).field, lambda: left @ right, repeats=6
        )
        print(f"200 samples of {points:,} points, {name}: {own / bare:.2f}× one product")


def rebuild():
    for size in SIZES[:2]:
        rebuild_at(*size)
    points, samples, count = SIZES[0]
    fields = travelling_waves(samples, points)
    model, other = pivoted(fields, count), peer(fields, count)
    ours, theirs = model.measure(fields[0]), fields[0, other.selected_sensors]
    calls = {
        "fewsense": lambda: model.reconstruct(ours).field,
        "PySensors": lambda: other.predict(theirs),
        "PySensors, unregularised": lambda: other.predict(theirs, method="unregularized"),
    }
    rounds = [[timeit.timeit(call, number=200) for call in calls.values()] for _ in range(15)]
    for name, seconds in zip(calls, np.median(rounds, axis=0), strict=True):
        print(f"One sample, {name}: {seconds / 200 * 1e6:.0f} µs")


def growth():
    small, large = travelling_waves(200, 100_000), travelling_waves(200, 1_000_000)
    for name, method in (("POD + QR", pivoted), ("default fit", fs.fit)):
        short, long = fastest(lambda f=method: f(small, 20), lambda f=method: f(large, 20))
        print(f"Ten times the points, {name}: {long / short:.1f}× the time")
    fields = travelling_waves(200, 10_000)
    model = fs.fit(fields, 20)
    few, many = (np.tile(model.measure(fields), (copies, 1)) for copies in (10, 100))
    short, long = fastest(*(lambda y=y: model.reconstruct(y).field for y in (few, many)))
    print(f"Ten times the readings: {long / short:.1f}× the time")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (fit, rebuild, growth):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
