import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import fewsense as fs
from fewsense.placement.constraints import Allow, Forbid, by_labels, extra_positions, open_sites
from fewsense.placement.polygons import Polygon
from fewsense.placement.regions import region_mask
from fewsense.placement.shapes import Ball, Box, Cylinder


def globe(west):
    lat, lon = np.meshgrid(
        np.arange(-85.0, 90, 10), np.arange(west + 2.5, west + 360, 5), indexing="ij"
    )
    points = np.column_stack([lat.ravel(), lon.ravel()])
    return fs.Space(points, shape=lat.shape, names=("lat", "lon"), geographic=(1, 0))


def haversine(space, lat, lon):
    (a, b), (c, d) = np.radians(space.points.T), np.radians([lat, lon])
    half = np.sin((a - c) / 2) ** 2 + np.cos(a) * np.cos(c) * np.sin((b - d) / 2) ** 2
    return 2 * 6371.0088 * np.arcsin(np.sqrt(half))


@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize(("left", "right"), [(170, -160), (170, 200), (-190, -160), (350, 20)])
def test_regions_cross_the_date_line_and_the_meridian(west, left, right):
    space = globe(west)
    lat, lon = space.points.T
    expected = ((lon - left) % 360 < 30) & (np.abs(lat) < 20)
    outline = [(left, -20), (right, -20), (right, 20), (left, 20)]
    named, corners = Box(latitude=(-20, 20), lon=(left, right)), Box((-20, left), (20, right))
    for region in (named, corners, Polygon(outline)):
        np.testing.assert_array_equal(region_mask(region, space), expected)
    for km in (2000, 15000, 30000):
        ball = Ball(lat=60, lon=left, radius=f"{km} km")
        np.testing.assert_array_equal(region_mask(ball, space), haversine(space, 60, left) <= km)
    corridor = Cylinder((0, left), (0, right), "20 deg")
    np.testing.assert_array_equal(region_mask(corridor, space), expected)
    assert region_mask(Box(lon=(-180, 180)), space).all()


def test_shapes_and_their_combinations_in_three_dimensions(rng):
    import shapely

    space = fs.Space(rng.random((2000, 3)), units=("m", "m", "m"))
    x, y, z = space.points.T
    tube = np.hypot(x - 0.5, y - 0.5) <= 0.3
    frame = shapely.box(0.1, 0.1, 0.9, 0.9) - shapely.box(0.3, 0.3, 0.7, 0.7)
    rim = np.maximum(abs(x - 0.5), abs(y - 0.5))
    cases = [
        (Ball(x=0.5, y=0.5, radius="300 mm"), tube),
        (Cylinder((0.5, 0.5, 0.2), (0.5, 0.5, 0.6), 0.3), tube & (abs(z - 0.4) <= 0.2)),
        (Ball((0, 0, 0), 1) & ~Box(z=(None, 0.5)), (x**2 + y**2 + z**2 <= 1) & (z > 0.5)),
        (tube | Box(x=(0, 0.1)) | (lambda z, y: z > 2 * y), tube | (x <= 0.1) | (z > 2 * y)),
        (lambda p: p[:, 2] > 0.5, z > 0.5),
        (frame, (rim > 0.2) & (rim < 0.4)),
        (Polygon([(0, 0), (1, 0), (0, 1)], axes=("x", "z")), x + z < 1),
    ]
    for region, expected in cases:
        np.testing.assert_array_equal(region_mask(region, space), expected)


def test_a_labelled_mask_is_matched_by_its_coordinates(rng):
    space = globe(0)
    values = rng.random(space.shape) < 0.5
    axes = {name: np.unique(space.points[:, k]) for k, name in enumerate(space.names)}
    mask = xr.DataArray(values, axes)
    other = mask.assign_coords(lon=(mask.lon + 180) % 360 - 180).sortby("lon")[::-1].T
    scattered = mask.stack(station=("lon", "lat")).reset_index("station")
    for given in (values, values.ravel(), other, mask.astype(int).expand_dims("time"), scattered):
        np.testing.assert_array_equal(region_mask(given, space), values.ravel())
    np.testing.assert_array_equal(region_mask(mask.lat > 0, space), space.points[:, 0] > 0)
    for given in (values.T, mask[1:], mask.assign_coords(lon=mask.lon + 1), mask * 0.5):
        with pytest.raises(fs.FewsenseError, match="mask"):
            region_mask(given, space)


def test_station_names_are_matched_beforehand_or_refused():
    candidates = fs.Sensors.points(fs.Space(np.arange(3)))
    constraints = [Forbid(~(Box(x=(9, 10)) | pd.Series([True, False, False], list("cab"))))]
    with pytest.raises(fs.FewsenseError, match="labels"):
        open_sites(candidates, constraints)
    matched = by_labels(constraints, lambda values, _: values[list("abc")].to_numpy())
    assert open_sites(candidates, matched).tolist() == [False, False, True]


def test_a_site_between_points_is_judged_by_all_that_it_reads():
    space, mask = fs.Space(np.arange(5)), np.array([0, 0, 1, 1, 0], bool)
    rows = [[1, 1, 0, 0, 0], [0, 9, 1, 0, 0], [0, 0, 1, 1, 0], [0, 0, 0, 0, 1]]
    sites = fs.Sensors(space, sparse.csr_array(np.array(rows, float)), np.c_[[0.5, 1.1, 2.5, 4]])
    for forbidding in (Forbid(mask), Allow(~(mask & Box(0, 9)))):
        assert open_sites(sites, [forbidding]).tolist() == [True, False, False, True]
    assert open_sites(sites, [Allow(mask)]).tolist() == [False, False, True, False]


def test_listed_positions():
    space = globe(0)
    candidates = fs.Sensors.points(space)
    table = pd.DataFrame({"name": ["a", "b"], "longitude": [-2.5, 7.5], "lat": [-85, -85]})
    for given in (table, [[-85, 357.5], [-85, 7.5]], [1, 71]):
        assert np.flatnonzero(open_sites(candidates, [Allow(given)])).tolist() == [1, 71]
    between = [Allow([[-85, 7.5], [10, 10]])]
    assert extra_positions(space, between).tolist() == [[10, 10]]
    with pytest.raises(fs.FewsenseError, match=r"1 of the listed positions .* \[10"):
        open_sites(candidates, between)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ball((0, 0), 5), "needs a unit"),
        (lambda: Ball((120, 40), "5 km"), "latitude"),
        (lambda: Ball((0, 0), "5 parsec"), "not a distance"),
        (lambda: Box(lat=(10, 0)), "lower end first"),
        (lambda: Box(depth=(0, 1)), "Unknown coordinate"),
        (lambda: Box((0, 0, 0), (1, 1, 1)), "3 coordinate"),
        (lambda: Box(lat=(0, 1)) or Box(lon=(0, 1)), "Combine"),
        (lambda: Polygon([(-100, 0), (100, 0), (100, 9), (-100, 9)]), "which way"),
        (lambda: {"type": "Point", "coordinates": [0, 0]}, "no inside"),
        (lambda: lambda p: p[0] > 0, "a value for each"),
        (lambda: np.ones(18 * 72, int), "not a region"),
    ],
)
def test_bad_regions_are_named(make, message):
    with pytest.raises(fs.FewsenseError, match=message):
        region_mask(make(), globe(0))
