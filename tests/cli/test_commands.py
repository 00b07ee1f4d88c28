import json
import shlex
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import smooth

import fewsense as fs
from fewsense.cli import console, main
from fewsense.progress import track


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, rng):
    """Run a command in a folder that holds fields.nc, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    values = smooth(rng, 50, 96, 2).reshape(50, 8, 12, 2)
    values[:, :2, :3] = np.nan
    coords = {
        "time": pd.date_range("2020-01-01", periods=50),
        "y": np.arange(8.0),
        "x": np.arange(12.0),
    }
    arrays = {n: (("time", "y", "x"), values[..., c], {"units": "m/s"}) for c, n in enumerate("uv")}
    xr.Dataset(arrays, coords).to_netcdf("fields.nc")

    def run(line, status=0):
        assert main(shlex.split(line)) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("variables", ["--var u", ""])
def test_the_commands_give_what_python_gives(run, variables):
    run(f"fit fields.nc {variables} --samples :40 --sensors 5 --noise 0.01 -o m.fewsense")
    run("sites m.fewsense -o sites.csv")
    run("measure m.fewsense fields.nc --samples 40: -o readings.csv")
    run("reconstruct m.fewsense readings.csv -o out.nc")
    fields = xr.load_dataset("fields.nc")[["u"] if variables else ["u", "v"]]
    model = fs.fit(fields.isel(time=slice(40)), 5, noise=0.01)
    expected, written = (
        model.reconstruct(model.measure(fields.isel(time=slice(40, None)))),
        xr.load_dataset("out.nc"),
    )
    pd.testing.assert_frame_equal(pd.read_csv("sites.csv"), model.sites)
    xr.testing.assert_allclose(written.u, expected.field.u)
    xr.testing.assert_allclose(written.u_std, expected.std.u)
    assert written.u.units == written.u_std.units == "m/s"
    assert (
        json.loads(run("evaluate m.fewsense fields.nc --samples 40: --json").out)[0]["error"] < 0.6
    )


def test_inspect_suggests_a_fit_line_that_runs(run):
    found = json.loads(run("inspect fields.nc --samples 5: --json").out)
    assert [(v["name"], v["samples"], v["masked"]) for v in found["variables"]] == [
        ("u", 45, 6),
        ("v", 45, 6),
    ]
    assert found["fit"] in run("inspect fields.nc --samples 5:").out
    assert "45 snapshots of u, v" in run(found["fit"].removeprefix("fewsense")).out


def test_inspect_leaves_out_a_variable_that_no_probe_could_share(run):
    fields = xr.load_dataset("fields.nc")
    fields.assign(u=fields.u.where(fields.x < 6), v=fields.v.where(fields.x > 5)).to_netcdf("a.nc")
    printed = run("inspect a.nc").out
    assert "a fit of their own: 'v'" in printed
    run(printed.splitlines()[-1].removeprefix("  fewsense"))


def test_inspect_can_name_a_variable_that_has_a_comma(run):
    xr.load_dataset("fields.nc").rename(u="Temp, °F").to_netcdf("a.nc")
    assert "Temp, °F" in run(json.loads(run("inspect a.nc --json").out)["fit"][9:]).out


def test_inspect_knows_one_loggers_readings(run, tmp_path):
    (tmp_path / "log.csv").write_text("Time,#1:oC,#Bat:V\n0,22.6,3.6\n1,22.1,3.7\n2,21.5,3.5\n")
    printed = run("inspect log.csv").out
    assert "one sensor's readings" in printed and "fewsense fit" not in printed


def test_printed_sites_keep_their_digits_and_units(run):
    fields = xr.load_dataset("fields.nc")
    fields.assign_coords(y=("y", 5412340.25 + fields.y.values, {"units": "m"})).to_netcdf("a.nc")
    for line in ("fit a.nc --sensors 2 -o m.fewsense", "sites m.fewsense"):
        printed = run(line).out
        assert f"{fs.load('m.fewsense').sites.y[0]:.2f}" in printed and "(y in m)" in printed


def test_readings_in_another_unit_are_refused(run, tmp_path):
    fields = xr.load_dataset("fields.nc")
    fields["u"].attrs["units"] = "degrees_Celsius"
    fields.to_netcdf("a.nc")
    run("fit a.nc --sensors 2 -o m.fewsense")

    def logged(speed, temperature, code):
        header = f's01:u (°C),s01:v ({speed}),"Temp, {temperature}",s02:v (m/s)'
        (tmp_path / "log.csv").write_text(header + "\n0.5,0.5,0.5,0.5\n", encoding="utf-8")
        told = run("reconstruct m.fewsense log.csv --channel Temp=s02:u -o out.nc", code).err
        return " ".join(told.split())

    assert "s01:v are in 'mm/s', but the model was fitted in 'm/s'" in logged("mm/s", "°C", 1)
    assert "s02:u are in '°F'" in logged("m/s", "°F", 1)
    assert not (tmp_path / "out.nc").exists()
    logged("m s-1", "°C", 0)
    for units, status in (("Deg C,Avg,[°C],-", 0), ("Deg F,Avg,[°C],-", 1)):
        (tmp_path / "log.csv").write_text(f"s01:u,s01:v,s02:u,s02:v\n{units}\n1,1,1,1\n", "utf-8")
        run("reconstruct m.fewsense log.csv -o out.nc", status)


def test_scores_on_the_examples_are_called_so(run):
    run("fit fields.nc --sensors 2 --samples :20 -o m.fewsense")
    assert "fitted on 20 of these" in run("evaluate m.fewsense fields.nc").err
    assert "fitted on" not in run("evaluate m.fewsense fields.nc --samples 20:").err


def test_measuring_needs_only_the_variables_that_are_read(run):
    fields = xr.load_dataset("fields.nc")
    model = fs.fit(fields, 3, kinds=[fs.Kind("probe", ["v"])])
    expected = model.measure(fields)
    for given in (fields[["v"]], fields["v"]):
        xr.testing.assert_identical(model.measure(given), expected)
    fs.save(model, "m.fewsense")
    fields[["v"]].to_netcdf("v.nc")
    run("measure m.fewsense v.nc -o readings.csv")
    np.testing.assert_allclose(pd.read_csv("readings.csv").iloc[:, -3:], expected[..., 1])
    with pytest.raises(fs.FewsenseError, match="no variable 'u'"):
        model.evaluate(fields[["v"]])


def test_faulty_missing_and_renamed_readings_are_reported(run):
    run("fit fields.nc --var u --sensors 16 -o m.fewsense")
    run("measure m.fewsense fields.nc -o readings.csv")
    table = pd.read_csv("readings.csv")
    table.loc[3, "s02"], table.loc[4, "s05"] = 500.0, np.nan
    table.rename(columns={"s01": "Channel A"}).iloc[:, ::-1].to_csv("log.csv", index=False, sep=";")
    assert "'s01'" in run("reconstruct m.fewsense log.csv -o out.nc", 1).err
    told = run("reconstruct m.fewsense log.csv --channel 'Channel A=s01' -o out.nc").err
    assert "s02 as faulty in 1 sample(s): '2020-01-04" in told and "1 missing" in told


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ("--sensors 6 --estimator gappy --placement qr --modes 0.9", "least squares"),
        ("--sensors 6 --estimator gappy --tikhonov cv --modes 8", "λ ="),
        (
            "--sensors 30 --estimator l1 --basis cosine --l1-method omp --l1-setting sparsity=30",
            "(omp)",
        ),
        ("--sensors 8 --basis elm --activation tanh --elm-scale 0.2 --modes 9", "kriging on 9"),
        ("--until-beta 0.3 --estimator pbdw --inner h1 --modes 4 --radius 1.5,2.5", "H¹"),
        ("--sensors 6 --estimator pbdw --inner h1 --placement worst-case-omp --kappa 0.8", "β ="),
        ("--target-error 0.3 --estimator kriging --variable-weight v=0.5", "target 0.3"),
        ("--kind a:u:0.01 --kind b:u,v:0.02:3 --budget 7 --costs 0 --spacing 2", "Expected error"),
        ("--sensors 3 --aim box:x=0..4 --forbid box:x=0..1 --noise u=0.1", "u 0.1 m/s"),
    ],
)
def test_methods_by_option(run, options, note):
    assert note in " ".join(
        json.loads(run(f"fit fields.nc {options} -o m.fewsense --json").out)["notes"]
    )
    assert fs.load("m.fewsense").settings["command"].startswith("fewsense fit fields.nc --")


def test_a_quantity_is_written_with_its_error_bar(run):
    run("fit fields.nc --sensors 3 --quantity inlet@u@box:x=0..2 -o m.fewsense")
    run("measure m.fewsense fields.nc -o readings.csv")
    run("reconstruct m.fewsense readings.csv -o out.nc")
    out = xr.load_dataset("out.nc")
    np.testing.assert_allclose(out.inlet, out.u.sel(x=slice(0, 2)).mean(["x", "y"]))
    assert (out.inlet_std > 0).all()


def test_the_decoder_rebuilds_the_field_by_one_product(run):
    run("fit fields.nc --var u --sensors 4 --estimator kriging -o m.fewsense")
    run("decoder m.fewsense -o decoder.npz")
    model, matrices = fs.load("m.fewsense"), np.load("decoder.npz")
    readings = model.measure(xr.load_dataset("fields.nc"))
    flat = matrices["offset"] + readings.values @ matrices["decoder"]
    np.testing.assert_allclose(flat.reshape(50, 8, 12), model.reconstruct(readings).field.u)


def test_a_table_of_sites_serves_as_the_installed_network(run):
    run("fit fields.nc --sensors 4 -o m.fewsense")
    run("sites m.fewsense -o sites.csv")
    run("fit fields.nc --installed sites.csv --sensors 6 -o more.fewsense")
    pd.testing.assert_frame_equal(fs.load("more.fewsense").sites[:4], fs.load("m.fewsense").sites)
    assert "can go: s0" in run("fit fields.nc --installed sites.csv --drop 1 -o less.fewsense").out


def test_installed_sensors_as_a_spreadsheet_lists_them(run, tmp_path):
    fields = xr.load_dataset("fields.nc")
    fields["x"].attrs["units"] = fields["y"].attrs["units"] = "m"
    fields.to_netcdf("metres.nc")
    (tmp_path / "old.csv").write_text(
        'since,name,x (mm),y (cm)\n2020-01-05,A,"4,000",300\n2021-03-02,B,"6,000",400\n'
        ',Total,"10,000",700\n'
    )
    told = run("fit metres.nc --installed old.csv --decimal . -o m.fewsense").err
    assert "Skipped totals in old.csv: line 4" in told
    sites = fs.load("m.fewsense").sites.sort_values("name")
    assert sites[["name", "x", "y"]].values.tolist() == [["A", 4, 3], ["B", 6, 4]]
    (tmp_path / "old.csv").write_text("x,y\n4,3\n5,\n")
    for option in ("--installed", "--candidates"):
        assert "line 3" in run(f"fit metres.nc {option} old.csv --sensors 2 -o m.fewsense", 1).err


def test_weights_are_found_however_their_path_is_written(run):
    xr.Dataset({"area": (("y", "x"), np.ones((8, 12)))}).to_netcdf("cells.nc")
    run("fit fields.nc --weights ./cells.nc:area --sensors 2 -o m.fewsense")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit fields.nc --var w --sensors 3 -o m", "'w'"),
        ("fit absent.nc --sensors 3 -o m", "No file matches"),
        ("fit fields.nc --sensors 300 -o m", "only 90"),
        ("fit fields.nc -o m", "Nothing ends"),
        ("fit fields.nc --sensors 3 --noise loud -o m", "--noise takes"),
        ("fit fields.nc --sensors 3 --samples 3 -o m", "START:STOP"),
        ("fit fields.nc --sensors 3 --samples 60: -o m", "none of the 50 samples"),
        ("fit fields.nc --sensors 3 --tikhonov 1 -o m", "--estimator gappy"),
        ("fit fields.nc --sensors 3 -o fields.nc", "input"),
        ("fit fields.nc --sensors 3 -o nowhere/m", "does not exist"),
        ("fill absent.nc -o filled.png", "Unknown suffix"),
        ("sites fields.nc", "not a fewsense model"),
    ],
)
def test_errors_name_the_cause_and_write_nothing(run, tmp_path, line, message):
    before = (tmp_path / "fields.nc").read_bytes()
    assert message in run(line, 1).err
    assert [path.name for path in tmp_path.iterdir()] == ["fields.nc"]
    assert (tmp_path / "fields.nc").read_bytes() == before


def test_the_process_exits_with_an_error_and_no_traceback(tmp_path):
    command = [sys.executable, "-m", "fewsense", "sites", "absent"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert done.returncode == 1 and done.stderr.startswith("Error: Could not read absent")


def test_long_work_gets_a_bar_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(console, "PATIENCE_SECONDS", 0.01)
    with console.progress_bars():
        assert list(track(range(3), "Quick work")) == [0, 1, 2]
        assert [time.sleep(0.02) or item for item in track(range(3), "Slow work")] == [0, 1, 2]
    shown = capsys.readouterr().err
    assert "Slow work" in shown and "Quick work" not in shown


def test_sea_surface_temperature(data, run):
    source = shlex.quote(str(data / "files" / "netcdf" / "ostia_monthly.nc"))
    run(f"fit {source} --samples :40 --sensors 10 --noise 0.02 -o m.fewsense")
    run(f"measure m.fewsense {source} --samples 40: -o readings.csv")
    run("reconstruct m.fewsense readings.csv -o out.nc")
    truth = xr.load_dataset(*shlex.split(source)).surface_temperature.values
    rebuilt = xr.load_dataset("out.nc").surface_temperature.values
    np.testing.assert_array_equal(np.isnan(rebuilt), np.isnan(truth[40:]))
    assert np.nansum((rebuilt - truth[40:]) ** 2) < 0.55**2 * np.nansum(
        (truth[:40].mean(0) - truth[40:]) ** 2
    )


def test_sites_reach_a_map_whatever_the_axes_are_called(run, tmp_path):
    fields = xr.load_dataset("fields.nc").rename(x="COLUMN", y="ROW")
    fields["COLUMN"].attrs["units"], fields["ROW"].attrs["units"] = "degrees_east", "degrees_north"
    fields.to_netcdf("globe.nc")
    run("fit globe.nc --var u --sensors 3 -o m.fewsense")
    run("sites m.fewsense -o sites.geojson")
    features = json.loads((tmp_path / "sites.geojson").read_text())["features"]
    places = [each["geometry"]["coordinates"] for each in features]
    assert places == fs.load("m.fewsense").sites[["COLUMN", "ROW"]].to_numpy().tolist()


def test_vtk_sites_lie_on_the_rebuilt_grid_whatever_the_axes_are_called(run):
    pyvista = pytest.importorskip("pyvista")
    xr.load_dataset("fields.nc").rename(x="z", y="r").to_netcdf("pipe.nc")
    run("fit pipe.nc --var u --sensors 3 -o m.fewsense")
    run("sites m.fewsense -o sites.vtp")
    run("measure m.fewsense pipe.nc --samples :2 -o readings.csv")
    run("reconstruct m.fewsense readings.csv -o out.pvd")
    sites, grid = pyvista.read("sites.vtp"), pyvista.read("out.pvd")[0]
    assert np.array_equal(sites.points[:, [0, 2]], fs.load("m.fewsense").sites[["r", "z"]])
    assert (grid.points[:, None] == sites.points).all(axis=2).any(axis=0).all()


def test_runs_with_the_same_times_can_be_held_out(run):
    fields = xr.load_dataset("fields.nc")
    for number in range(3):
        part = fields.isel(time=slice(15 * number, 15 * number + 15))
        part.assign_coords(time=fields.time[:15]).to_netcdf(f"run{number}.nc")
    assert "--groups run" in run("inspect run*.nc").err
    assert "held-out runs" in run("fit run*.nc --groups run --sensors 3 -o m.fewsense").out
    run("measure m.fewsense run*.nc -o readings.csv")
    run("evaluate m.fewsense run*.nc")
    for suffix in ("nc", "csv", "mat"):
        run(f"fill run*.nc -o filled.{suffix}")


@pytest.mark.parametrize(
    "options, message",
    [
        ("fields.nc --kernel box", "--kernel needs --radius"),
        ("fields.nc --radius 500km", "km on the globe"),
        ("fields.nc --installed sites.geojson", "is no table"),
        ("grouped.nc", "in groups ('ocean')"),
    ],
)
def test_what_would_be_ignored_or_misread_is_refused(run, tmp_path, options, message):
    xr.load_dataset("fields.nc").to_netcdf("grouped.nc", group="ocean")
    (tmp_path / "sites.geojson").write_text('{"type": "Point", "coordinates": [1, 2]}')
    printed = run(f"fit {options} --sensors 3 -o m.fewsense", 1).err
    assert message in " ".join(printed.split())
