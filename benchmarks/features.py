"""Every feature through arrays, xarray and the command line, over the bare work that it needs.

    python benchmarks/features.py [small] [large] [WORD ...]

Words pick the features whose names hold them. A fit's bare work is the snapshots' Gram matrix and
one product for the modes, and for PBDW a factorisation and eight solves a sensor. On the command
line it includes reading the file with xarray. The commands run in this process, so starting Python
is left out. benchmarks/reading.py has the readers.
"""

import contextlib
import io
import shlex
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd
import xarray as xr
from scipy.io import savemat

import fewsense as fs
from fewsense.cli import main
from fewsense.files.output import write_fields

SIZES = {"small": (100, 50, 80), "large": (200, 400, 500)}
SENSORS = 24
GAPPY = ({"estimator": "gappy", "modes": 12}, "--estimator gappy --modes 12")
PBDW = ({"estimator": "pbdw", "modes": 12, "inner": "h1"}, "--estimator pbdw --modes 12 --inner h1")


def plus(base, words, **options):
    return base[0] | options, f"{base[1]} {words}"


FITS = {
    "default": ({}, ""),
    **{
        f"estimator {name}": ({"estimator": name}, f"--estimator {name}")
        for name in ("kriging", "localised", "nonlinear", "temporal", "gappy", "l1")
    },
    **{
        f"placement {name}": plus(GAPPY, f"--placement {name}", placement=name)
        for name in ("qr", "d-optimal", "random")
    },
    **{
        f"pbdw {name}": plus(PBDW, f"--placement {name}", placement=name)
        for name in ("collective-omp", "worst-case-omp", "beta")
    },
    **{
        f"basis {name}": plus(GAPPY, f"--basis {name}", basis=name)
        for name in ("elm", "fourier", "cosine", "wavelet", "rbf")
    },
    "Forbid": ({"constraints": [fs.Forbid(fs.Box(x=(9, 30)))]}, "--forbid box:x=9..30"),
    "Spacing": ({"constraints": [fs.Spacing(7)]}, "--spacing 7"),
    "Quota": ({"constraints": [fs.Quota(fs.Box(x=(0, 9)), at_least=9)]}, "--quota 9..@box:x=0..9"),
    "Budget": ({"constraints": [fs.Budget(1, SENSORS)]}, f"--budget {SENSORS} --costs 1"),
}


def drifting_field(samples, rows, columns):
    """Return random waves that drift across a plate with a hole."""
    random = np.random.default_rng(0)
    numbers = random.normal(0, 9, (2, 80)) * random.random(80)
    phases = random.normal(0, 0.25, (samples, 80)).cumsum(axis=0) + random.uniform(0, 7, 80)
    places = np.indices((rows, columns)).reshape(2, -1) / rows
    waves = np.exp(1j * numbers.T @ places) / (1 + np.hypot(*numbers))[:, None]
    values = (np.exp(1j * phases) @ waves).real.reshape(samples, rows, columns).copy()
    values[:, rows // 3 : rows // 2, columns // 3 : columns // 2] = np.nan
    sizes = dict(zip(("time", "x", "y"), values.shape, strict=True))
    return xr.DataArray(values, {dim: np.arange(float(n)) for dim, n in sizes.items()}, name="u")


def seconds(function):
    times = []
    while sum(times) < 0.4 and len(times) < 4:
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            function()
        times.append(time.perf_counter() - start)
    return min(times)


def command(line):
    def run():
        if main(shlex.split(line)):
            raise RuntimeError(f"fewsense {line} failed")

    return run


def jobs(field):
    """Yield each feature's name, its bare work, the file's share, and a call for each interface."""
    values, times = field.values, field.time.values
    flat = values.reshape(len(values), -1)

    def products():
        return flat @ flat.T, flat[:SENSORS, : len(flat)] @ flat

    def read():
        return xr.load_dataset("fields.nc")

    def write():
        xr.Dataset({"u": field, "std": field}).to_netcdf("bare.nc")

    def solves():
        inner = fs.Space.grid([field.x, field.y], "h1")
        return products(), inner.solve(np.ones((8 * SENSORS, flat.shape[1])))

    for name, (options, words) in FITS.items():
        yield name, solves if "pbdw" in name else products, read, (
            lambda o=options: fs.fit(values, SENSORS, times=times, **o),
            lambda o=options: fs.fit(field, SENSORS, **o),
            command(f"fit fields.nc --sensors {SENSORS} {words} -o other.fewsense"),
        )  # fmt: skip
    bare, model = fs.fit(values, SENSORS, times=times), fs.fit(field, SENSORS)
    fs.save(model, "model.fewsense")
    seconds(command("measure model.fewsense fields.nc -o readings.csv"))
    readings, left = model.measure(field), np.ones((len(flat), SENSORS))

    def both(result):
        return result.field, result.std

    def lifts():
        return left @ flat[:SENSORS], np.abs(flat)

    yield "reconstruct with std", lifts, write, (
        lambda: both(bare.reconstruct(readings.values, times)),
        lambda: both(model.reconstruct(readings)),
        command("reconstruct model.fewsense readings.csv -o out.nc"),
    )  # fmt: skip
    yield "evaluate", lambda: [lifts() for _ in range(6)], read, (
        lambda: bare.evaluate(values, times),
        lambda: model.evaluate(field),
        command("evaluate model.fewsense fields.nc"),
    )  # fmt: skip
    yield "report", lambda: [lifts() for _ in range(6)], read, (
        lambda: fs.write_report(bare, "page.html", values, times=times),
        lambda: fs.write_report(model, "page.html", field),
        command("report model.fewsense --test fields.nc -o page.html"),
    )  # fmt: skip
    few = field[:20]
    holed = few.where(np.random.default_rng(1).random(few.shape) > 0.1)
    holed.to_netcdf("holed.nc")
    yield "fill", lambda: [flat[:20, :20] @ flat[:20] for _ in range(100)], read, (
        lambda: fs.fill(holed.values),
        lambda: fs.fill(holed),
        command("fill holed.nc -o filled.nc"),
    )  # fmt: skip
    some, one = few.to_dataset(), field[:2].to_dataset()
    writers = {
        "nc": (some, lambda: some.to_netcdf("bare.nc")),
        "zarr": (some, lambda: some.to_zarr("bare.zarr", mode="w")),
        "mat": (some, lambda: savemat("bare.mat", {"u": few.values})),
        "csv": (one, lambda: one.to_dataframe().to_csv("bare.csv")),
    }
    for suffix, (data, plain) in writers.items():
        yield (
            f"write {suffix}",
            plain,
            None,
            (None, lambda d=data, s=suffix: write_fields(d, f"out.{s}"), None),
        )


def measure(size, words):
    field, rows = drifting_field(*SIZES[size]), {}
    field.to_netcdf("fields.nc")
    for name, bare, files, calls in jobs(field):
        if not words or any(word in name for word in words):
            base, taken = seconds(bare), [call and seconds(call) for call in calls]
            bases = (base, base, base + (seconds(files) if files else 0))
            ratios = [t and t / b for t, b in zip(taken, bases, strict=True)]
            rows[name] = dict(
                zip(("seconds", "arrays", "xarray", "command"), (taken[1], *ratios), strict=True)
            )
    table = pd.DataFrame(rows, dtype=float).T.sort_values("xarray", ascending=False)
    print(f"\n{size}: {' × '.join(map(str, field.shape))}")
    print(table.to_string(float_format="{:.3g}".format, na_rep="-"), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for size in [word for word in sys.argv if word in SIZES] or SIZES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            measure(size, [word for word in sys.argv[1:] if word not in SIZES])
