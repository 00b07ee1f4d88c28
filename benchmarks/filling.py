"""Errors, coverage and time of fs.fill on hidden values, beside pydineof if it is installed.

FEWSENSE_DATA names the folder of public data.
"""

import contextlib
import io
import os
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import xarray as xr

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
    main()
