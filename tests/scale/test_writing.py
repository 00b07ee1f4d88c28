import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from stored import shrink, weather

import fewsense as fs
from fewsense.cli import main
from fewsense.files.output import write_fields

FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))"
# Ctrl-C in the middle of writing: after the first batch, or after a model's first array.
INTERRUPT = """
import signal
from fewsense.files import model_file, netcdf
def interrupting(function):
    def wrapped(*arguments):
        done = function(*arguments)
        signal.raise_signal(signal.SIGINT)
    return wrapped
signal.signal(signal.SIGINT, signal.default_int_handler)
netcdf._fill = interrupting(netcdf._fill)
model_file._Writer._large = interrupting(model_file._Writer._large)
"""


def read(path):
    options = {"consolidated": False} if path.suffix == ".zarr" else {}
    return xr.load_dataset(path, decode_coords="all", **options)


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
@pytest.mark.parametrize("kind", ["labelled", "bare"])
def test_streaming_writes_what_the_whole_dataset_would(rng, tmp_path, monkeypatch, suffix, kind):
    u = weather(rng, shape=(20, 30)).assign_coords(time=xr.date_range("2020", periods=40))
    crs = ((), 0, {"grid_mapping_name": "mercator"})
    u = u.assign_coords(depth=(("y", "x"), rng.random((20, 30))), crs=crs, run=("time", [1] * 40))
    fields = xr.Dataset({"u": u, "a/b": u**2})
    if kind == "bare":
        fields = np.stack([u, u**2], -1).reshape(40, -1, 2)
    model = fs.fit(fields, 3, points=rng.random((600, 2)) if kind == "bare" else None)
    result = model.reconstruct(model.measure(fields))
    shrink(monkeypatch)
    write_fields(result, tmp_path / f"streamed{suffix}")
    write_fields(result.to_dataset(), tmp_path / f"whole{suffix}")
    write_fields(result.to_dataset(lazy=True), tmp_path / f"lazy{suffix}")
    whole = read(tmp_path / f"whole{suffix}")
    for name in ("streamed", "lazy"):
        other = read(tmp_path / f"{name}{suffix}")
        xr.testing.assert_allclose(other, whole)
        xr.testing.assert_identical(other.isnull(), whole.isnull())
        assert other.attrs == whole.attrs
        assert all(other[key].attrs == whole[key].attrs for key in whole.variables)


@pytest.fixture
def folder(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weather(rng).to_netcdf("u.nc")
    fs.save(fs.fit(weather(rng), 3, estimator="kriging"), "m.fewsense")
    assert main(["measure", "m.fewsense", "u.nc", "-o", "readings.csv"]) == 0
    return tmp_path


@pytest.mark.parametrize("output", ["out.nc", "out.zarr"])
def test_reconstruct_holds_only_a_batch(folder, rng, monkeypatch, output):
    rows = np.c_[np.arange(1000), 3 + rng.normal(size=(1000, 3))]
    header = (folder / "readings.csv").read_text().splitlines()[0]
    assert main(["reconstruct", "m.fewsense", "readings.csv", "-o", output]) == 0  # the imports
    np.savetxt("long.csv", rows, delimiter=",", header=header, comments="")
    monkeypatch.setattr("fewsense.snapshots.tiling.SLAB_VALUES", 2**19)
    tracemalloc.start()
    status = main(["reconstruct", "m.fewsense", "long.csv", "-o", output])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    written = read(folder / output)
    assert status == 0
    assert np.isfinite(written["u_std"][-1, -1, -1])
    assert peak < 0.7 * written["u"].nbytes


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")
@pytest.mark.parametrize("trouble", [FULL_DISK, INTERRUPT], ids=["full disk", "interrupt"])
def test_earlier_outputs_stay_whole(folder, trouble):
    commands = [
        ["fit", "u.nc", "--sensors", "3", "-o", "m.fewsense"],
        *(["reconstruct", "m.fewsense", "readings.csv", "-o", o] for o in ("out.nc", "out.zarr")),
    ]
    assert [main(words) for words in commands[1:]] == [0, 0]

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    script = f"""{trouble}
from fewsense.cli import main
for words in {commands}:
    print(main(words))
"""
    before = contents()
    run = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert run.stdout.split() == ["1" if trouble is FULL_DISK else "130"] * 3
    assert run.stderr.count("Could not write" if trouble is FULL_DISK else "Interrupted") == 3
    assert "Traceback" not in run.stderr
    assert contents() == before
