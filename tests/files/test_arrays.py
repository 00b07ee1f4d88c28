import tracemalloc

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr

from fewsense.errors import FewsenseError
from fewsense.files import cf
from fewsense.files.fields import open_fields


def save(path, **arrays):
    """Write arrays in the format of the suffix; .v73.mat as MATLAB does with -v7.3."""
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.name.endswith(".v73.mat"):
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, array in arrays.items():
                file[name] = np.atleast_2d(array).T
                file[name].attrs["MATLAB_class"] = np.bytes_("double")
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    elif path.suffix == ".mat":
        scipy.io.savemat(path, arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update({f"run/{name}": array for name, array in arrays.items()})
    return path


@pytest.fixture(params=["a.npz", "a.mat", "a.v73.mat", "a.h5"])
def path(request, tmp_path):
    return tmp_path / request.param


def test_coordinates_tell_the_axes_apart(path, rng):
    u = rng.random((4, 5, 6)).astype("f4")
    fields = open_fields(
        save(path, u=u, x=np.arange(4.0), y=np.arange(5.0), t=np.arange(6.0), nu=1.0)
    )
    assert (fields["u"].dims, fields["u"].dtype) == (("time", "x", "y"), np.float32)
    np.testing.assert_array_equal(fields["u"][2:5, 1], u[1, :, 2:5].T)
    np.testing.assert_array_equal(fields["u"], u.transpose(2, 0, 1))


def test_points_and_components(path, rng):
    u, points = rng.random((5, 7, 2)), rng.random((7, 2))
    fields = open_fields(save(path, u=u, points=points), variables="u_y")
    assert list(fields) == ["u_y"]
    np.testing.assert_array_equal(fields["u_y"], u[..., 1])
    np.testing.assert_array_equal(fields["y"], points[:, 1])


def test_meshgrid_settles_a_square_grid(path):
    x, y = np.meshgrid(np.arange(4.0), 10 * np.arange(4.0))
    fields = open_fields(save(path, u=np.dstack([x + y] * 6), X=x, Y=y))
    assert fields["u"].sel(x=1, y=20).values.tolist() == [21] * 6


@pytest.mark.parametrize(
    ("shape", "dims"), [((6, 4, 4), "sample,x,y"), ((6, 4, 4, 2), "sample,x,y,component")]
)
def test_a_square_grid_needs_its_axes_named(path, rng, shape, dims):
    save(path, u=rng.random(shape), x=np.arange(4.0), y=np.arange(4.0))
    with pytest.raises(FewsenseError, match=f"--dims.*'sample,y,x.*'{dims}'"):
        open_fields(path)
    assert {u.dims for u in open_fields(path, dims=dims).values()} == {("sample", "x", "y")}


def test_ambiguity_asks_for_the_option(path, rng):
    u = rng.random((5, 7))
    save(path, u=u, other=np.ones((2, 3)))
    with pytest.raises(FewsenseError, match=r"variables= \(--var\)"):
        open_fields(path)
    with pytest.raises(FewsenseError, match=r"sample_dim= \(--sample-dim\)"):
        open_fields(path, variables="u")
    with pytest.raises(FewsenseError, match="named 'w'"):
        open_fields(path, variables="w")
    np.testing.assert_array_equal(open_fields(path, variables="u", sample_dim=1)["u"], u.T)


def test_a_matrix_called_x_is_the_snapshots(path, rng):
    snapshots = rng.random((9, 4))
    fields = open_fields(save(path, X=snapshots, x=np.arange(9.0), t=np.arange(4.0)))
    np.testing.assert_array_equal(fields["X"], snapshots.T)


def test_numbered_groups_are_samples(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for step in range(12):
            file[f"step_{step}/T"] = np.array([step, -1.0])
            file[f"step_{step}/T"].attrs.update(units="K", _FillValue=-1.0)
    field = open_fields(tmp_path / "a.h5")["T"]
    np.testing.assert_array_equal(field, [[step, np.nan] for step in range(12)])
    assert field.units == "K"


@pytest.mark.parametrize("suffix", [".npy", ".h5", ".nc", ".zarr"])
def test_opening_loads_nothing(tmp_path, suffix):
    u, path = np.ones((50, 20_000)), tmp_path / f"a{suffix}"
    dataset = xr.Dataset({"u": (("time", "x"), u)})
    writers = {
        ".npy": lambda p: np.save(p, u),
        ".h5": lambda p: save(p, u=u),
        ".nc": dataset.to_netcdf,
    }
    writers.get(suffix, lambda p: dataset.to_zarr(p, consolidated=False))(path)
    options = {"variables": "u", "sample_dim": 0 if suffix in (".npy", ".h5") else None}
    open_fields(path, **options)  # so that imports are not counted
    tracemalloc.start()
    fields = open_fields(path, **options)
    assert fields["u"][3].values.sum() == 20_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < u.nbytes / 2


@pytest.mark.parametrize(
    "suffix", [".nc", ".npy", ".npz", ".mat", ".h5", ".xlsx", ".vtu", ".vtk", ".pvd", ".xdmf"]
)
def test_a_foreign_file_gets_our_error(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_bytes(b"not that format " * 20)
    with pytest.raises(FewsenseError, match=f"a{suffix}"):
        open_fields(tmp_path / f"a{suffix}")


def series(start=0, x=(0.0, 1.0), units="K"):
    times = pd.date_range("2024-01-01", periods=6)[start : start + 2]
    values = np.arange(start, start + 2.0) + np.array(x)[:, None] / 10
    return xr.Dataset(
        {"T": (("x", "time"), values, {"units": units})}, {"time": times, "x": list(x)}
    )


@pytest.mark.parametrize("large", [False, True])
def test_many_files_join_in_time_order(tmp_path, monkeypatch, large):
    monkeypatch.setattr(cf, "LARGE_BYTES", 0 if large else 2**28)
    for name, start in (("a", 4), ("b", 0), ("c", 2)):
        series(start).to_netcdf(tmp_path / f"T_{name}.nc")
        series(start).rename(T="S").to_netcdf(tmp_path / f"S_{name}.nc")
    fields = open_fields(tmp_path / "*.nc")
    assert bool(fields.chunks) == large
    assert fields["T"][:, 0].values.tolist() == fields["S"][:, 0].values.tolist() == list(range(6))
    assert list(open_fields(tmp_path / "*.nc", variables=["S", "T"])) == ["S", "T"]


@pytest.mark.parametrize(
    ("change", "message"), [({"x": (0.0, 2.0)}, "coordinate 'x'"), ({"units": "C"}, "units")]
)
def test_files_that_disagree(tmp_path, change, message):
    series().to_netcdf(tmp_path / "a.nc")
    series(2, **change).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(FewsenseError, match=message):
        open_fields(tmp_path / "*.nc")


def test_one_snapshot_a_file_with_a_scalar_time(tmp_path):
    for index in range(2):
        series().isel(time=1 - index).to_netcdf(tmp_path / f"{index}.nc")
    assert open_fields(tmp_path)["T"][:, 0].values.tolist() == [0, 1]


def test_an_unclear_sample_dimension_is_asked_for(tmp_path):
    xr.Dataset({"u": (("a", "b"), np.ones((2, 3)))}).to_netcdf(tmp_path / "a.nc")
    with pytest.raises(FewsenseError, match=r"a \(2\), b \(3\).*--sample-dim"):
        open_fields(tmp_path / "a.nc")
    assert open_fields(tmp_path / "a.nc", sample_dim="b")["u"].dims == ("b", "a")


def test_stations_cell_measures_and_unwritten_values(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 2)
        file.createDimension("site", 2)
        for name, values in {"longitude": [1, 2], "latitude": [3, 4], "area": [5, 6]}.items():
            file.createVariable(name, "f8", "site")[:] = values
        names = file.createVariable("id", str, "site")
        names[:], names.cf_role = np.array(["a", "b"], dtype=object), "timeseries_id"
        field = file.createVariable("T", "f4", ("time", "site"))
        field[0], field.cell_measures = [7, 8], "area: area"
    fields = open_fields(tmp_path / "a.nc")
    assert fields["T"].dims == ("time", "point")
    np.testing.assert_array_equal(fields["T"], [[7, 8], [np.nan, np.nan]])
    found = {name: fields[name].values.tolist() for name in fields.coords}
    assert found == {"lon": [1, 2], "lat": [3, 4], "cell_weights": [5, 6], "station": ["a", "b"]}


def test_an_undeclared_marker_can_be_named(tmp_path):
    packed = np.array([[10, 20], [30, 999]], dtype="i2")
    attributes = {"scale_factor": 0.5}
    xr.Dataset({"u": (("time", "x"), packed, attributes)}).to_netcdf(tmp_path / "a.nc")
    np.testing.assert_array_equal(
        open_fields(tmp_path / "a.nc", missing=[999])["u"], [[5, 10], [15, np.nan]]
    )


def test_a_truncated_classic_file_is_refused(tmp_path):
    path = tmp_path / "a.nc"
    xr.Dataset({"u": (("time", "x"), np.ones((50, 50)))}).to_netcdf(path, format="NETCDF3_CLASSIC")
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(FewsenseError, match="cut short"):
        open_fields(path)


def test_a_marker_that_the_type_cannot_hold_marks_nothing(tmp_path):
    stored = np.array([[-15, 0], [1, 2]], dtype="i1")
    xr.Dataset({"u": (("time", "x"), stored)}).to_netcdf(tmp_path / "a.nc")
    np.testing.assert_array_equal(open_fields(tmp_path / "a.nc", missing=[-9999, 0.5])["u"], stored)
