"""Peak memory of a fit on snapshots that stay on disk.

python benchmarks/scale.py FOLDER [--samples 1000] [--points 2000000] [--format npy]

The snapshots are written under FOLDER and removed afterwards. Each fit runs in a new process.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np

import fewsense as fs

FITS = {
    "default": {},
    "gappy, qr": {"estimator": "gappy", "placement": "qr"},
}


def snapshots(samples, points):
    """Yield batches of float32 fields with a slowly decaying spectrum and a little noise."""
    random, terms = np.random.default_rng(0), np.arange(1, 61, dtype=np.float32)[:, None]
    phases = random.uniform(0, 6, terms.shape).astype(np.float32)
    waves = np.cos(terms * np.linspace(0, np.pi, points, dtype=np.float32) + phases) / terms
    step = max(2**25 // points, 1)
    for start in range(0, samples, step):
        count = min(step, samples - start)
        fields = random.standard_normal((count, len(terms)), np.float32) @ waves
        yield fields + 5 + 0.01 * random.random(fields.shape, np.float32)


def write(folder, form, samples, points):
    if form == "npy":
        with (folder / "fields.npy").open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (samples, points)}
            np.lib.format.write_array_header_1_0(file, header)
            for batch in snapshots(samples, points):
                batch.tofile(file)
        return
    for number, field in enumerate(row for batch in snapshots(samples, points) for row in batch):
        with netCDF4.Dataset(folder / f"step{number}.nc", "w") as file:
            file.createDimension("time")
            file.createDimension("x", points)
            file.createVariable("time", "f8", "time")[0] = number
            file.createVariable("u", "f4", ("time", "x"), chunksizes=(1, points))[0] = field


def fit(folder, form, name, sensors):
    start = time.perf_counter()
    mapped = form == "npy"
    fields = np.load(folder / "fields.npy", mmap_mode="r") if mapped else fs.open_fields(folder)
    model = fs.fit(fields, sensors, modes=sensors, **FITS[name])
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts KiB
    print(f"{name:10} {peak:5.2f} GB {seconds:6.1f} s  expected error {model.expected_error}")


def apart(function, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--points", type=int, default=2_000_000)
    parser.add_argument("--sensors", type=int, default=30)
    parser.add_argument("--format", choices=["npy", "netcdf-series"], default="npy")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=given.folder) as name:
        apart(write, Path(name), given.format, given.samples, given.points)
        print(f"{given.samples:,} × {given.points:,} float32, {given.format}")
        for kind in FITS:
            apart(fit, Path(name), given.format, kind, given.sensors)


if __name__ == "__main__":
    main()
