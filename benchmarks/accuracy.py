"""Held-out errors of the defaults, beside PySensors and a neural decoder.

    python benchmarks/accuracy.py [FOLDER] [--ingredients]

It runs on the package's wake and checkerboard, and on each .npz in FOLDER that holds `snapshots`
(samples, points[, components]), `points` and perhaps `times`. docs/accuracy.md has the protocol.
"""

import argparse
import time
import warnings
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pysensors
from sklearn.compose import TransformedTargetRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fewsense as fs
from fewsense.problems.checkerboard import checkerboard
from fewsense.problems.wake import load_wake

COUNTS = (3, 5, 10, 20)
DRAWS = 3


@dataclass
class Split:
    """Three quarters to learn from, and the rest to rebuild from readings with 1% noise."""

    train: np.ndarray
    test: np.ndarray
    points: np.ndarray
    times: tuple

    @classmethod
    def of(cls, values, points, times=None):
        values = np.asarray(values[..., 0] if values.ndim == 3 else values, float)
        kept, cut = ~np.isnan(values).any(axis=0), 3 * len(values) // 4
        if times is None:
            values = np.random.default_rng(0).permutation(values)
        clocks = (None, None) if times is None else (times[:cut], times[cut:])
        return cls(values[:cut, kept], values[cut:, kept], points[kept], clocks)

    def __post_init__(self):
        self.mean = self.train.mean(axis=0)
        self.noise = 0.01 * np.std(self.train - self.mean)

    def readings(self, sites):
        clean, random = self.test[:, sites], np.random.default_rng(1)
        return clean + self.noise * random.standard_normal((DRAWS, *clean.shape))

    def error(self, estimates):
        return np.sqrt(
            np.mean((estimates - self.test) ** 2) / np.mean((self.test - self.mean) ** 2)
        )


def splits(folder):
    wake, board = load_wake(), checkerboard()
    grid = np.stack(np.meshgrid(wake.x, wake.y), axis=-1).reshape(-1, 2)
    yield "wake", Split.of(wake.u.values.reshape(wake.sizes["time"], -1), grid, wake.time.values)
    yield "checkerboard", Split.of(board.snapshots, board.space.points)
    for path in sorted(folder.glob("*.npz")) if folder else ():
        data = np.load(path)
        missing = np.isnan(data["snapshots"])
        if (missing == missing[0]).all():  # the peer cannot learn from data with gaps
            yield path.stem, Split.of(data["snapshots"], data["points"], data.get("times"))


def own(split, count, estimator="auto"):
    start = time.perf_counter()
    options = {"noise": split.noise, "points": split.points, "times": split.times[0]}
    model = fs.fit(split.train, count, estimator=estimator, **options)
    seconds, sites = time.perf_counter() - start, model.sites["point"].to_numpy()
    results = [model.reconstruct(draw, split.times[1]) for draw in split.readings(sites)]
    fields, stds = np.array([r.field for r in results]), np.array([r.std for r in results])
    inside = (np.abs(fields - split.test) <= 1.96 * stds)[..., np.ptp(split.train, axis=0) > 0]
    return split.error(fields), inside.mean(), seconds, sites


def peer(split, count, modes, centre, optimizer):
    """Yield PySensors' error at each strength of regularisation, the true noise first."""
    offset = split.mean * centre
    model = pysensors.SSPOR(pysensors.basis.SVD(modes, random_state=0), optimizer, count)
    model.fit(split.train - offset, seed=0)
    model.ranked_sensors_ = np.asarray(model.ranked_sensors_, int)
    readings = split.readings(model.selected_sensors) - offset[model.selected_sensors]
    for options in [
        *({"noise": k * split.noise} for k in (1, 10, 30)),
        {"method": "unregularized"},
    ]:
        try:
            yield split.error(offset + np.array([model.predict(r, **options) for r in readings]))
        except np.linalg.LinAlgError:
            yield np.inf


def peer_errors(split, count):
    """Return the error of PySensors' documented recipe, and its best with hindsight."""
    qr, tpgr = pysensors.optimizers.QR, pysensors.optimizers.TPGR
    errors = list(peer(split, count, count, False, qr()))
    sizes = {int(np.clip(share * count, 1, len(split.train) - 1)) for share in (0.5, 1, 2, 4)}
    for modes, level in product(sizes, (None, 1, 30)):
        optimizer = qr() if level is None else tpgr(count, noise=level * split.noise)
        errors += peer(split, count, modes, True, optimizer)
    return errors[0], np.nanmin(errors)


def network_error(split, sites):
    """Return the error of a two-layer perceptron from the same sensors to 40 POD coefficients."""
    modes = fs.bases.pod(split.train, fs.Space(split.points), 40).modes
    random, copies = np.random.default_rng(2), max(1200 // len(split.train), 1)
    inputs = np.tile(split.train[:, sites], (copies, 1))
    inputs += split.noise * random.standard_normal(inputs.shape)
    targets = np.tile((split.train - split.mean) @ modes.T, (copies, 1))
    size = targets.std()
    layers = MLPRegressor(
        hidden_layer_sizes=(64, 64), alpha=1e-3, max_iter=400, tol=1e-6, random_state=0
    )
    network = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), layers),
        func=lambda y: y / size,
        inverse_func=lambda y: y * size,
    ).fit(inputs, targets)
    coefficients = np.array([network.predict(draw) for draw in split.readings(sites)])
    return split.error(split.mean + coefficients @ modes)


def comparison(split, count):
    error, coverage, seconds, sites = own(split, count)
    plain, tuned = peer_errors(split, count)
    ratios = {
        "plain": plain / error,
        "tuned": tuned / error,
        "MLP": network_error(split, sites) / error,
    }
    return {"error": error, **ratios, "coverage": coverage, "seconds": seconds}


def ingredients(split, count):
    names = ["localised", "nonlinear", *["temporal"] * (split.times[0] is not None), "auto"]
    base = own(split, count, "kriging")[0]
    return {name: base / own(split, count, name)[0] for name in names}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--ingredients", action="store_true", help="gains over plain kriging")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    measure = ingredients if arguments.ingredients else comparison
    rows = {
        (name, n): measure(split, n) for name, split in splits(arguments.folder) for n in COUNTS
    }
    table = pd.DataFrame(rows).T.rename_axis(["set", "sensors"])
    print(table.to_string(float_format="{:.3g}".format), "\n\nGeometric means")
    logs = np.log(table)
    means = logs.groupby("set", sort=False).mean()
    means.loc["all"] = logs.mean()
    print(np.exp(means).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
