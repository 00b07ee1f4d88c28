"""Time reading each format beside the bare library call. The target is a ratio of at most 2.

python benchmarks/reading.py [FORMAT ...]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyvista as pv
import scipy.io
import xarray as xr

from fewsense.files.fields import open_fields
from fewsense.files.readings import read_readings

Calls = tuple[Callable[[], object], Callable[[], object]]
RNG = np.random.default_rng(0)
TARGET = 2.0


def field() -> np.ndarray:
    return RNG.random((200, 300, 400), dtype=np.float32)


def grid() -> xr.Dataset:
    times = pd.date_range("2020-01-01", periods=200)
    coordinates = {"time": times, "y": np.arange(300.0), "x": np.arange(400.0)}
    return xr.Dataset({"u": (tuple(coordinates), field())}, coordinates)


def loaded(source: Path, **options: object) -> Callable[[], object]:
    """Return the call that opens the fields and brings every value into memory."""
    return lambda: [
        np.require(v, requirements="W") for v in open_fields(source, **options).values()
    ]


def netcdf(folder: Path) -> Calls:
    grid().to_netcdf(path := folder / "a.nc")
    return loaded(path), lambda: xr.load_dataset(path)


def netcdf_series(folder: Path) -> Calls:
    data, paths = grid(), [folder / f"{index}.nc" for index in range(20)]
    for index, path in enumerate(paths):
        data.isel(time=slice(10 * index, 10 * index + 10)).to_netcdf(path)
    return loaded(folder), lambda: xr.concat(map(xr.load_dataset, paths), "time")


def zarr(folder: Path) -> Calls:
    grid().to_zarr(path := folder / "a.zarr", consolidated=False)
    return loaded(path), lambda: xr.load_dataset(path, engine="zarr", consolidated=False)


def npy(folder: Path) -> Calls:
    np.save(path := folder / "a.npy", field())
    return loaded(path, sample_dim=0), lambda: np.load(path)


def npz(folder: Path) -> Calls:
    np.savez(path := folder / "a.npz", u=field())
    return loaded(path, sample_dim=0), lambda: np.load(path)["u"]


def matlab(folder: Path) -> Calls:
    scipy.io.savemat(path := folder / "a.mat", {"u": field()})
    return loaded(path, sample_dim=0), lambda: scipy.io.loadmat(path)


def hdf5(folder: Path) -> Calls:
    with h5py.File(path := folder / "a.h5", "w") as file:
        file["u"] = field()
    return loaded(path, sample_dim=0), lambda: h5py.File(path)["u"][...]


def tables(folder: Path, heading: str, separator: str, **options: object) -> Calls:
    """Five tables of 200,000 points, three coordinates and three values."""
    points, paths = RNG.random((200_000, 3)), [folder / f"{index}.dat" for index in range(5)]
    for path in paths:
        rows = np.hstack([points, RNG.random(points.shape)])
        np.savetxt(path, rows, "%.9g", separator, header=heading, comments="")
    return loaded(folder), lambda: [pd.read_csv(path, **options) for path in paths]


def paraview(folder: Path) -> Calls:
    return tables(folder, "Points:0,Points:1,Points:2,U:0,U:1,T (°C)", ",")


def tecplot(folder: Path) -> Calls:
    header = 'VARIABLES="X","Y","Z","U","V","W"\nZONE I=200000, F=POINT'
    return tables(folder, header, " ", sep=r"\s+", skiprows=2, header=None)


def comsol(folder: Path) -> Calls:
    header = "% Dimension: 2\n% X  Y  " + "  ".join(f"u (K) @ t={step}" for step in range(200))
    np.savetxt(path := folder / "a.txt", RNG.random((20_000, 202)), header=header, comments="")
    return loaded(path), lambda: pd.read_csv(path, sep=r"\s+", skiprows=2, header=None)


def log(rows: int) -> pd.DataFrame:
    times = pd.date_range("2020-01-01", periods=rows, freq="min", name="time")
    return pd.DataFrame(RNG.random((rows, 10)).round(4), times, [f"s{i}" for i in range(10)])


def wide_stations(folder: Path) -> Calls:
    log(300_000).to_csv(path := folder / "a.csv")
    return loaded(path), lambda: pd.read_csv(path, index_col=0, parse_dates=True)


def long_stations(folder: Path) -> Calls:
    log(100_000).rename_axis(columns="station").stack().rename("T").to_csv(path := folder / "a.csv")
    wide = {"index": "time", "columns": "station"}
    return loaded(path), lambda: pd.read_csv(path, parse_dates=["time"]).pivot(**wide)


def readings(folder: Path) -> Calls:
    (frame := log(300_000)).to_csv(path := folder / "a.csv")
    return (
        lambda: read_readings(path, list(frame)),
        lambda: pd.read_csv(path, index_col=0, parse_dates=True),
    )


def readings_day_first(folder: Path) -> Calls:
    dialect = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M:%S"}
    (frame := log(300_000)).to_csv(path := folder / "a.csv", **dialect)
    return (
        lambda: read_readings(path, list(frame)),
        lambda: pd.read_csv(path, index_col=0, parse_dates=True, **dialect),
    )


def xlsx(folder: Path) -> Calls:
    (frame := log(10_000)).to_excel(path := folder / "a.xlsx")
    return lambda: read_readings(path, list(frame)), lambda: pd.read_excel(path, index_col=0)


def vtk(folder: Path) -> Calls:
    mesh = pv.ImageData(dimensions=(60, 60, 60)).cast_to_unstructured_grid()
    paths = [folder / f"{index}.vtu" for index in range(20)]
    for path in paths:
        mesh["U"] = RNG.random((mesh.n_points, 3), dtype=np.float32)
        mesh.save(path)
    return loaded(folder), lambda: [pv.read(path)["U"] for path in paths]


CASES = [netcdf, netcdf_series, zarr, npy, npz, matlab, hdf5, paraview, tecplot, comsol]
CASES += [wide_stations, long_stations, readings, readings_day_first, xlsx, vtk]


def seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def main(names: list[str]) -> int:
    print(f"{'format':20} {'fewsense':>9} {'library':>9} {'ratio':>6}   (CPU seconds, best of 3)")
    ratios = []
    for case in [case for case in CASES if case.__name__ in names or not names]:
        with tempfile.TemporaryDirectory() as folder:
            calls = case(Path(folder))
            ours, bare = np.min([[seconds(call) for call in calls] for _ in range(3)], axis=0)
        ratios.append(ours / bare)
        print(f"{case.__name__:20} {ours:9.3f} {bare:9.3f} {ratios[-1]:6.2f}", flush=True)
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
