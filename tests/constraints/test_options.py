import json

import numpy as np
import pytest
import xarray as xr
from cyclopts import App

import fewsense as fs
from fewsense.cli.constraints import ConstraintOptions
from fewsense.placement.rules import Rules

X, Y = (axis.ravel() for axis in np.indices((5, 4), float))
SITES = fs.Sensors.points(fs.Space(np.column_stack([X, Y]), shape=(5, 4), units=("m", "m")))


def parsed(line):
    app = App(result_action="return_value")

    @app.default
    def command(*, options: ConstraintOptions | None = None):
        return options

    return app(line.split(), exit_on_error=False)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ring = [[-1, -1], [1.5, -1], [1.5, 9], [-1, 9], [-1, -1]]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    collection = {"type": "FeatureCollection", "features": [feature]}
    (tmp_path / "coast.geojson").write_text(json.dumps(collection))
    (tmp_path / "broken.geojson").write_text("[1, 2")
    (tmp_path / "holes.csv").write_text("name,Y (mm),X (mm),Cost\na,1000,2000,5\nb,3000,0,1\n")
    grid = xr.DataArray(X.reshape(5, 4), {"x": np.arange(5), "y": np.arange(4)}).T
    xr.Dataset({"land": (grid > 2).astype("i1"), "price": grid + 1}).to_netcdf("maps.nc")
    np.save("mask.npy", Y > 0)


@pytest.mark.parametrize(
    ("line", "expected", "inputs"),
    [
        ("--forbid box:x=-1..1,y=2.. --forbid box:x=4..4", ~((X < 2) & (Y > 1)) & (X < 4), []),
        ("--forbid not:ball:x=0,y=0,radius=150cm", np.hypot(X, Y) < 1.5, []),
        ("--allow cylinder:x=0..3,y=0..3,radius=0.1 --allow box:x=4..", (X == Y) | (X > 3), []),
        ("--forbid coast.geojson", X > 1, ["coast.geojson"]),
        ("--forbid maps.nc:land --allow mask.npy", (X < 3) & (Y > 0), ["maps.nc", "mask.npy"]),
        ("--candidates holes.csv", np.isin(4 * X + Y, (3, 9)), ["holes.csv"]),
        ("--costs holes.csv --budget 2", 4 * X + Y == 3, ["holes.csv"]),
        ("--costs maps.nc:price --budget 2", X < 2, ["maps.nc"]),
        ("--costs 2.5 --budget 3 --quota 1..@coast.geojson", X < 2, ["coast.geojson"]),
        ("--quota ..0@box:y=1..2 --quota 1@box:x=0..0 --spacing 2m", (X == 0) & (Y % 3 == 0), []),
    ],
)
def test_options_become_constraints(files, line, expected, inputs):
    options = parsed(line)
    np.testing.assert_array_equal(
        Rules.of(SITES, options.constraints(), []).allowed([], 1), expected
    )
    assert [path.name for path in options.inputs()] == inputs


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--forbid box:x=1", "Write it like box:"),
        ("--forbid ball:x=1,y=1", "Write it like ball:"),
        ("--forbid square:x=0..1", "neither a file nor a shape"),
        ("--forbid broken.geojson", "GeoJSON"),
        ("--forbid maps.nc", "Name one"),
        ("--quota box:x=0..1", "exactly two"),
        ("--budget 3", "Give both"),
        ("--spacing 0", "not a distance"),
    ],
)
def test_bad_options_are_named(files, line, message):
    with pytest.raises(fs.FewsenseError, match=message):
        parsed(line).constraints()
