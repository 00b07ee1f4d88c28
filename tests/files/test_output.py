import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import scipy.io
import xarray as xr

from fewsense.errors import FewsenseError
from fewsense.files.atomic import check_output
from fewsense.files.fields import open_fields
from fewsense.files.output import write_fields, write_matrices, write_sites


@pytest.fixture
def fields(rng):
    values = rng.random((3, 4, 4)).astype("f4")
    values[:, 0, 0] = np.nan
    dims = ("time", "lon", "lat")
    return xr.Dataset(
        {
            "T": (dims, values, {"units": "K"}),
            "T_std": (dims, values / 9),
            "unfamiliar": ("time", [True, False, False]),
        },
        {
            "time": pd.date_range("2024-01-01", periods=3),
            "lon": [0.0, 1, 2, 3],
            "lat": [9.0, 8, 7, 6],
        },
    )


@pytest.mark.parametrize("suffix", [".nc", ".zarr", ".mat", ".pvd", ".csv", ".xlsx"])
def test_values_come_back_at_their_coordinates(fields, tmp_path, suffix):
    for _ in range(2):  # the second time over the first output
        write_fields(fields.chunk(time=(1, 2)), tmp_path / f"out{suffix}")
    back = open_fields(tmp_path / f"out{suffix}", variables="T")["T"]
    if suffix == ".pvd":
        assert back["time"].values.tolist() == [0, 86400, 172800]
        back = back.rename(x="lon", y="lat")
    else:
        assert back.units == "K"
        np.testing.assert_array_equal(back["time"], fields["time"])
    np.testing.assert_array_equal(
        back, fields["T"].sel(lon=back["lon"], lat=back["lat"]).transpose(*back.dims)
    )
    assert back.count() == 45
    assert not list(tmp_path.glob(".fewsense*"))


def test_netcdf_is_cf_and_not_packed_like_its_source(fields, tmp_path):
    fields["T"].encoding = {"dtype": "i2", "scale_factor": 1.0}
    write_fields(fields, tmp_path / "out.nc")
    with xr.open_dataset(tmp_path / "out.nc") as back:
        xr.testing.assert_equal(back, fields)
        assert (back["T"].ancillary_variables, back["lat"].units) == ("T_std", "degrees_north")
    assert fields["T"].attrs == {"units": "K"}


@pytest.mark.parametrize("suffix", [".nc", ".zarr", ".pvd"])
def test_a_failed_write_leaves_the_earlier_output(fields, tmp_path, suffix):
    def fail(block):
        raise OSError("No space left on device")

    write_fields(fields, tmp_path / f"out{suffix}")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    broken = fields.chunk(time=1)
    broken["T"].data = broken["T"].data.map_blocks(fail, meta=np.empty(0, "f4"))
    with pytest.raises(FewsenseError, match="No space left"):
        write_fields(broken, tmp_path / f"out{suffix}")
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


@pytest.mark.parametrize(("output", "folder"), [("out.pvd", "out"), ("out.zarr", "out.zarr")])
def test_a_folder_with_anything_else_is_never_replaced(fields, tmp_path, output, folder):
    write_fields(fields, tmp_path / output)
    (tmp_path / folder / "thesis.txt").write_text("mine")
    with pytest.raises(FewsenseError, match="left alone"):
        write_fields(fields, tmp_path / output)
    assert (tmp_path / folder / "thesis.txt").read_text() == "mine"


def test_somebody_elses_store_is_never_replaced(fields, tmp_path):
    fields.to_zarr(tmp_path / "out.zarr", consolidated=False)
    with pytest.raises(FewsenseError, match="left alone"):
        write_fields(fields, tmp_path / "out.zarr")


def test_an_output_may_not_replace_the_folder_of_an_input(fields, tmp_path):
    write_fields(fields, tmp_path / "out.pvd")
    with pytest.raises(FewsenseError, match="input"):
        check_output(tmp_path / "out.pvd", (tmp_path / "out").iterdir())


def test_sites(tmp_path):
    sites = pd.DataFrame(
        {
            "name": ["=a", "Süd"],
            "point": [4, 2],
            "latitude": [1.5, 2],
            "longitude": [350.0, 10],
            "gain": [1, np.nan],
        }
    )
    write_sites(sites, tmp_path / "s.geojson")
    first, second = json.loads((tmp_path / "s.geojson").read_text())["features"]
    assert first["geometry"]["coordinates"] == [-10, 1.5]
    assert (second["properties"]["name"], second["properties"]["gain"]) == ("Süd", None)
    for suffix in (".vtp", ".vtu", ".vtk"):
        write_sites(sites, tmp_path / f"s{suffix}")
        cloud = pv.read(tmp_path / f"s{suffix}")
        assert (cloud.points[0].tolist(), cloud["name"][0]) == ([350, 1.5, 0], "=a")
    with pytest.raises(FewsenseError, match="GeoJSON needs"):
        write_sites(sites.rename(columns={"latitude": "y"}), tmp_path / "s.geojson")
    with pytest.raises(FewsenseError, match="Unknown suffix"):
        write_sites(sites, tmp_path / "s.shp")


MATRICES = {
    "gain": np.array([[0.1, np.nan], [1 / 3, -2e-30]]),
    "names": np.array(['a"*/\\', "ü"], dtype=object),
    "point": np.arange(2),
}


def test_matrices(tmp_path):
    loaders = {
        ".npz": np.load,
        ".mat": scipy.io.loadmat,
        ".json": lambda p: json.loads(p.read_text()),
    }
    for suffix, load in loaders.items():
        write_matrices(MATRICES, tmp_path / f"m{suffix}")
        gain = np.array(load(tmp_path / f"m{suffix}")["gain"], dtype=float)
        np.testing.assert_array_equal(gain, MATRICES["gain"])


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_the_c_header_compiles_to_the_same_numbers(tmp_path):
    write_matrices(MATRICES, tmp_path / "m.h")
    (tmp_path / "m.c").write_text(
        '#include <stdio.h>\n#include "m.h"\n'
        'int main(void) { printf("%.17g %s", fewsense_gain[1][0], fewsense_names[0]); }'
    )
    subprocess.run(["cc", "m.c", "-o", "m"], cwd=tmp_path, check=True)
    number, name = subprocess.check_output([tmp_path / "m"], text=True).split()
    assert (float(number), name) == (1 / 3, MATRICES["names"][0])


@pytest.mark.parametrize(("names", "axes"), [("r z", [0, 2]), ("easting northing", [0, 1])])
def test_scattered_points_keep_every_coordinate_in_vtk(tmp_path, rng, names, axes):
    pyvista = pytest.importorskip("pyvista")
    places = pd.DataFrame(rng.random((6, 2)), columns=names.split())
    coords = {name: ("point", places[name].to_numpy()) for name in places}
    write_fields(
        xr.Dataset({"T": (("time", "point"), rng.random((1, 6)))}, coords), tmp_path / "field.vtu"
    )
    write_sites(places, tmp_path / "sites.vtp")
    for name in ("field.vtu", "sites.vtp"):
        assert np.array_equal(pyvista.read(tmp_path / name).points[:, axes], places)
