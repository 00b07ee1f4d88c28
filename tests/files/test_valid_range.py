import tracemalloc

import numpy as np
import pytest
import xarray as xr

from fewsense.files import cf, netcdf
from fewsense.files.fields import open_fields

GAP = np.nan
PACKED = {"scale_factor": np.float32(0.01), "add_offset": np.float32(273.15)}
KELVIN = [GAP, 270.15, 318.15, GAP]
CASES = {
    "floats": ("f4", [-999, 0, 0.1, 7], {"valid_range": [0, 0.1]}, [GAP, 0, 0.1, GAP]),
    "one end": ("i2", [-999, 0, 1, 7], {"valid_min": 0}, [GAP, 0, 1, 7]),
    "packed": ("i2", [-301, -300, 4500, 4501], PACKED | {"valid_range": [-300, 4500]}, KELVIN),
    "unpacked": (
        "i2",
        [-301, -300, 4500, 4501],
        PACKED | {"valid_min": 270.15, "valid_max": 318.15},
        KELVIN,
    ),
    "packed, as floats": (
        "u2",
        [0, 7500, 9000, 65535],
        {"scale_factor": 0.02, "valid_range": [7500.0, 65534.0]},
        [GAP, 150, 180, GAP],
    ),
    "negative scale": (
        "i2",
        [0, 1, 4, 5],
        {"scale_factor": -1.0, "valid_max": 4},
        [0, -1, -4, GAP],
    ),
    "unsigned": (
        "i1",
        [0, 100, -6, -5],
        {"_Unsigned": "true", "valid_range": np.array([1, -6], "i1")},
        [GAP, 100, 250, GAP],
    ),
    "text": ("f4", [1, 2, 3, 4], {"valid_range": "2, 3"}, [1, 2, 3, 4]),
}


def write(path, values, attributes, start=0):
    times = {"time": start + np.arange(len(values))}
    dataset = xr.Dataset({"u": (("time", "x"), values, attributes)}, times)
    dataset.to_zarr(path, consolidated=False) if path.suffix == ".zarr" else dataset.to_netcdf(path)
    return path


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
@pytest.mark.parametrize("case", CASES)
def test_values_outside_the_range_are_gaps(tmp_path, case, suffix):
    dtype, stored, attributes, expected = CASES[case]
    path = write(tmp_path / f"a{suffix}", np.array([stored] * 2, dtype), attributes)
    np.testing.assert_allclose(open_fields(path)["u"], [expected] * 2, rtol=1e-6)


@pytest.mark.parametrize("way", ["loaded", "dask", "on disk"])
def test_each_file_of_a_series_has_its_own_range(tmp_path, monkeypatch, way):
    monkeypatch.setattr(cf, "LARGE_BYTES", 2**28 if way == "loaded" else 0)
    monkeypatch.setattr(netcdf, "find_spec", lambda _: way == "dask")
    for step in range(2):
        write(tmp_path / f"{step}.nc", np.array([[1.0, 2, 3]]), {"valid_max": 1.0 + step}, step)
    np.testing.assert_array_equal(open_fields(tmp_path)["u"], [[1, GAP, GAP], [1, 2, GAP]])


def test_a_range_in_other_units_is_ignored_but_a_common_marker_is_not(tmp_path, rng):
    celsius, kelvin = 20 + rng.random((5, 40)), {"valid_range": [200.0, 350.0]}
    fields = open_fields(write(tmp_path / "a.nc", celsius, kelvin))
    np.testing.assert_array_equal(fields["u"], celsius)
    assert "Ignored the valid range of 'u', 200 to 350" in fields.attrs["notes"]
    mostly_land = np.where(np.arange(40) < 38, -999, celsius + 273)
    assert open_fields(write(tmp_path / "b.nc", mostly_land, kelvin))["u"].count() == 10


def test_the_field_stays_on_disk(tmp_path):
    values = np.ones((100, 20_000))
    path = write(tmp_path / "a.nc", values, {"valid_min": 0.0})
    open_fields(path)  # so that imports are not counted
    tracemalloc.start()
    assert open_fields(path)["u"][3].values.sum() == 20_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4
