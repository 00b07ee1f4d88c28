"""Labelled data as users hold it."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import smooth

import fewsense as fs


def gridded(rng, **coords):
    shape = [len(values) for values in coords.values()]
    values = smooth(rng, 30, np.prod(shape)).reshape(30, *shape)
    return xr.DataArray(values, coords, ["sample", *coords], name="T")


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("west, east", [(-80, 20), (-200, 20), (-40, 0)])
def test_a_region_that_the_seam_cuts_in_two_is_still_one_region(rng, west, east, way):
    whole = gridded(rng, lat=[0.0, 10, 20, 30], lon=np.arange(west, east + 1, 10.0))
    cut = whole.assign_coords(lon=whole.lon % 360).sortby("lon")[..., ::way]
    network = [[5, -5.0], [12, east + 0.01], [25, west - 0.01]]
    models = [
        fs.fit(fields, installed=network, modes=2, inner="h1", estimator="pbdw")
        for fields in (whole, cut)
    ]
    assert np.allclose(models[0].measure(whole), models[1].measure(cut))
    assert models[0].placement.beta == pytest.approx(models[1].placement.beta)
    rmse = [fs.fit(f, 2).evaluate(f)["mean_field_rmse"].item() for f in (whole, cut)]
    assert rmse[0] == pytest.approx(rmse[1])
    edges = [
        set(space.points[space.geometry.boundary & (space.points[:, 0] == 10), 1] % 360)
        for space in (model.estimator.sensors.space for model in models)
    ]
    assert edges[0] == edges[1] == {west % 360, east}
    with pytest.raises(fs.FewsenseError, match="outside the domain"):
        fs.fit(cut, installed=[[5, east + 30.0]])


def test_another_grid_is_refused_far_from_the_origin(rng, tmp_path):
    fields = gridded(rng, y=6e6 + 0.25 * np.arange(8), x=np.arange(5.0))
    moved = fields.assign_coords(y=fields.y + 0.25)
    with pytest.raises(fs.FewsenseError, match="other points"):
        fs.fit(fields, 3).measure(moved)
    fields.to_netcdf(tmp_path / "a.nc")
    moved.to_netcdf(tmp_path / "b.nc")
    with pytest.raises(fs.FewsenseError, match="differ in the coordinate 'y'"):
        fs.open_fields(tmp_path / "*.nc")


def test_the_same_grid_in_float32_is_accepted_far_from_the_origin(rng):
    fields = gridded(rng, y=6e6 + 10.1 * np.arange(8), x=np.arange(5.0))
    model, single = fs.fit(fields, 3), fields.assign_coords(y=fields.y.astype("f4"))
    assert model.measure(single).equals(model.measure(fields))


def test_a_variable_without_samples_is_no_field(rng):
    fields = gridded(rng, y=np.arange(6.0), x=np.arange(5.0))
    dataset = xr.Dataset({"depth": fields[0], "T": fields})
    model = fs.fit(dataset, 3)
    assert list(model.reconstruct(model.measure(dataset)).field) == ["T"]


def test_a_table_of_stations_is_matched_by_name_or_refused(rng):
    frame = pd.DataFrame(smooth(rng, 30, 8), columns=[str(100 + k) for k in range(8)])
    table = pd.DataFrame({"x": np.arange(8.0)}, frame.columns)[::-1]
    for points in (table.reset_index(names="station"), table.rename(index=int)):
        sites = fs.fit(frame, 3, points=points).sites
        assert (sites["x"] == sites["point"]).all()
    with pytest.raises(fs.FewsenseError, match="no row for the station '103'"):
        fs.fit(frame, 3, points=table.rename(index={"103": "1O3"}))


def test_a_stream_takes_durations_one_at_a_time(rng):
    fields, times = smooth(rng, 30, 20), pd.to_timedelta(np.arange(30), "ms")
    model = fs.fit(fields, 3, times=times)
    assert model.stream().update(model.measure(fields)[0], times[0]).field.shape == (20,)


def test_the_edge_of_a_box_is_forbidden_in_float32(rng):
    fields = gridded(rng, y=np.float32([0.1, 0.4, 0.7]), x=np.arange(5.0))
    walls = fs.Box(y=(None, 0.1)) | fs.Box(y=(0.7, None))
    assert np.allclose(fs.fit(fields, 5, constraints=[fs.Forbid(walls)]).sites["y"], 0.4)


def test_regions_that_cannot_work_say_what_to_write(rng):
    fields = gridded(rng, y=np.arange(6.0), x=np.arange(5.0))
    with pytest.raises(fs.FewsenseError, match="before a DataArray"):
        (fields.x > 2) | fs.Box(y=(0, 1))
    with pytest.raises(fs.FewsenseError, match="without `and`"):
        fs.fit(fields, 2, constraints=[fs.Forbid(lambda x, y: x > 1 and y > 1)])
