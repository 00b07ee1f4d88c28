"""Errors, coverage and time of fs.fill on hidden values, beside pydineof if it is installed.

FEWSENSE_DATA names the folder of public data. With the word "patches", it compares one table with
the same values cut into about nine patches, as large data is.
"""

import contextlib
import io
import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import xarray as xr
from features import drifting_field
from scipy.ndimage import gaussian_filter

from fewsense.estimation.filling import patchwork
from fewsense.fitting.fill import fill


def stored(name):
    return np.load(Path(os.environ["FEWSENSE_DATA"]) / "ensembles" / f"{name}.npz")


def stations(seed):
    """A random tenth of the values, at the stations that have over half of theirs."""
    data = stored("stations_us_tmax")
    kept = np.isnan(data["snapshots"]).mean(axis=0) < 0.5
    truth = data["snapshots"][:, kept]
    hidden = np.random.default_rng(seed).random(truth.shape) < 0.1
    return truth, hidden, {"points": data["points"][kept], "times": data["times"]}


def clouds(seed):
    """The three clearest images, under the clouds of three others."""
    data = stored("sst_alboran_cloudy")
    truth = data["snapshots"].reshape(-1, *data["grid_shape"])
    order, hidden = np.argsort(np.isnan(truth).sum(axis=(1, 2))), np.zeros(truth.shape, bool)
    hidden[order[:3]] = np.isnan(truth[np.random.default_rng(seed).permutation(order[3:])[:3]])
    return truth, hidden, {"times": data["times"]}


def ours(method):
    def run(gappy, **options):
        filled = fill(gappy, method=method, **options)
        return filled.field, filled.std

    return run


def dineof(gappy, times):
    """Three modes are the most that pydineof accepts for ten images."""
    import pydineof

    days = np.datetime64("2017-01-01") + times.astype("timedelta64[D]")
    coords = {"time": days, "y": np.arange(gappy.shape[1]), "x": np.arange(gappy.shape[2])}
    images = xr.DataArray(gappy, coords)
    with contextlib.redirect_stdout(io.StringIO()):
        filled = pydineof.run_2D(images, images.notnull().any("time"), nev=3, ncv=9, seed=0)
    return filled.transpose(*images.dims).values, np.full(gappy.shape, np.nan)


def measured(method, truth, hidden, options):
    gappy = np.where(hidden, np.nan, truth)
    start = time.perf_counter()
    field, std = method(gappy, **options)
    seconds = time.perf_counter() - start
    scored = hidden & ~np.isnan(truth) & ~np.isnan(gappy).all(axis=0)
    errors = (field - truth)[scored]
    coverage = np.mean(np.heaviside(1.96 * std[scored] - np.abs(errors), 1))
    return np.sqrt(np.nanmean(errors**2)), coverage, seconds


def gridded(name, samples):
    data = stored(name)
    values = data["snapshots"][:samples]
    return values.reshape(len(values), *data["grid_shape"], -1)[..., 0]


def overcast(truth, width, seed):
    """Smooth clouds that hide 30% of the values."""
    cover = np.random.default_rng(seed).standard_normal(truth.shape)
    cover = gaussian_filter(cover, (0, width, width), mode="wrap")
    return truth, cover > np.quantile(cover, 0.7), {}


def patches():
    waves = drifting_field(40, 90, 90).values
    waves += 0.02 * np.random.default_rng(0).standard_normal(waves.shape)
    cases = {
        "sst_alboran_cloudy": clouds,
        **{
            name: lambda seed, name=name: overcast(gridded(name, 100), 6, seed)
            for name in ("airtemp_a1b", "sst_ostia", "sst_pacific", "piv_jet")
        },
        "waves, small clouds": lambda seed: overcast(waves, 2, seed),
        "waves, large clouds": lambda seed: overcast(waves, 15, seed),
    }
    patchwork.LEAST_POINTS = 1
    print(f"{'Three draws each':22}RMSE and coverage as one table, and in patches")
    for name, case in cases.items():
        found = []
        for count in (1, 8):
            patchwork.PATCH_VALUES = case(0)[0].size // count
            found += [*np.mean([measured(ours("auto"), *case(s))[:2] for s in range(3)], axis=0)]
        print(f"{name:22}" + "".join(f"{value:8.3f}" for value in found), flush=True)


def main():
    shared = {name: ours(name) for name in ("auto", "gappy", "snapshots")}
    peer = {"pydineof": dineof} if find_spec("pydineof") else {}
    print(f"Five draws each{'':8}{'RMSE':>7}{'worst':>7}{'coverage':>10}{'time':>8}")
    for case, methods in ((stations, shared | {"points": ours("points")}), (clouds, shared | peer)):
        for name, method in methods.items():
            errors, coverage, seconds = np.array([measured(method, *case(s)) for s in range(5)]).T
            print(
                f"{case.__name__:10}{name:13}{errors.mean():7.3f}{errors.max():7.3f}"
                f"{coverage.mean():10.3f}{np.median(seconds):7.2f}s"
            )


if __name__ == "__main__":
    patches() if "patches" in sys.argv else main()
