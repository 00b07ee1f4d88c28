"""Files as their programs wrote them."""

import numpy as np
import pytest
import xarray as xr

from fewsense.errors import FewsenseError
from fewsense.files.fields import open_fields
from fewsense.files.output import write_fields

SAMPLES = [
    ("netcdf/ostia_monthly.nc", "surface_temperature", (54, 18, 432), "K", ""),
    ("netcdf/A1B*", "air_temperature", (240, 37, 49), "K", ""),
    ("netcdf/sst_ndjfm*", "sst", (50, 18, 30), None, ""),
    ("netcdf/coads*", "SST", (12, 90, 180), "Deg C", ""),
    ("zarr/*", "conc_chl", (5, 250, 500), "mg m^-3", "quality_flags"),
    ("starccm_csv", "Velocity_x", (5, 40510), "m/s", "1.797e308"),
    ("paraview_csv", "U_z", (20, 7219), None, ""),
    ("comsol/*", "u", (501, 192), "K", ""),
    ("piv/Insight", "U", (5, 63, 63), "m/s", "CHC ≤ 0"),
    ("mat/matlab_*", "Pressure", (5, 1024), None, "no coordinates"),
    ("vtk/legacy", "Velocity_x", (5, 2500), None, "nodes move"),
    ("vtk/pvd/wavy.pvd", "z_field", (15, 6400), None, "nodes move"),
    ("vtk/vtu_series", "z_field", (15, 6400), None, "nodes move"),
    ("xdmf", "phi", (5, 4), None, "cell data 'a'"),
    ("openfoam/cavity", "p", (6, 400), None, "initial condition"),
    ("../ensembles/ns_backstep.npz", "p", (500, 1639), None, "params"),
]


@pytest.mark.parametrize(("pattern", "name", "shape", "units", "note"), SAMPLES)
def test_every_sample_opens_and_survives_netcdf(data, tmp_path, pattern, name, shape, units, note):
    fields = open_fields(data / "files" / pattern)
    assert (fields[name].shape, fields[name].attrs.get("units")) == (shape, units)
    assert note in fields.attrs["notes"]
    assert np.abs(fields[name]).max() < 1e6
    write_fields(fields, tmp_path / "out.nc")
    xr.testing.assert_equal(open_fields(tmp_path / "out.nc")[name], fields[name])


def test_reference_values(data):
    files = data / "files"
    assert open_fields(files / "netcdf/coads*")["TIME"].item(0).year == 0
    assert open_fields(files / "comsol")["u"].sel(time=0.2)[0] == 0.1440772725789644
    assert open_fields(files / "xdmf")["phi"][:, 0].values.tolist() == [0, 0.25, 0.5, 0.75, 1]
    cavity = open_fields(files / "openfoam/cavity/case.foam")
    assert cavity["cell_weights"].sum() == pytest.approx(0.1 * 0.1 * 0.01)
    assert 0.8 < cavity["U_x"][-1].max() < 1


def test_a_file_of_structs_says_what_it_holds(data):
    with pytest.raises(FewsenseError, match=r"no one set of snapshots.*data\.arr_float"):
        open_fields(data / "files/mat/v73_structs.mat")
