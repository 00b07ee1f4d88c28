import gc
import os
import time

import numpy as np
import pytest
import xarray as xr
from distributed import Client, futures_of
from stored import assert_same_model, shrink, weather

import fewsense as fs
from fewsense.cli import main
from fewsense.estimation.filling import patchwork
from fewsense.fitting.inspection import inspect_fields
from fewsense.progress import listening
from fewsense.snapshots import active_client, source, tiling
from fewsense.snapshots import cluster as snapshots_cluster

FIELDS = weather(np.random.default_rng(0))


@pytest.fixture(autouse=True)
def only_the_first_snapshot_comes_here(monkeypatch):
    shrink(monkeypatch)
    monkeypatch.setattr(tiling, "SLAB_VALUES", 2**17)
    read = source._read

    def guarded(array, box):
        assert isinstance(array, np.ndarray) or box == (slice(0, 1),)
        return read(array, box)

    monkeypatch.setattr(source, "_read", guarded)


@pytest.mark.parametrize("chunks", [{"time": 9}, {"y": 20, "x": 40}])
def test_same_model_without_gathering_the_snapshots(client, chunks):
    both = xr.Dataset({"u": FIELDS, "v": FIELDS[:, ::-1].drop_vars("y") ** 2})
    fields, reference = (
        (both.chunk(chunks), both) if "y" in chunks else (FIELDS.chunk(chunks), FIELDS)
    )
    assert_same_model(fs.fit(fields, 4), fs.fit(reference, 4), fields, reference)


def test_whole_snapshots_are_regrouped_once_and_then_let_go(client, monkeypatch, tmp_path):
    monkeypatch.setattr(tiling, "SLAB_VALUES", 2**14)

    def counted(block):
        with (tmp_path / "reads").open("a") as file:
            file.write("x")
        return block

    chunks = FIELDS.chunk(time=10).data
    model = fs.fit(FIELDS.copy(data=chunks.map_blocks(counted, meta=chunks._meta)), 4)
    assert model.points.tolist() == fs.fit(FIELDS, 4).points.tolist()
    assert len((tmp_path / "reads").read_text()) == 4 + 1  # the first once more, for the mask
    gc.collect()
    client.submit(int).result()
    assert len(client.futures) <= 1


def test_more_snapshots_than_points(client, rng, monkeypatch):
    tall = weather(rng, 300, (6, 7))
    expected = fs.bases.pod(tall.values.reshape(300, -1), fs.Space(np.arange(42)), 5)
    found = fs.bases.pod(tall.chunk(time=70).data.reshape(300, -1), fs.Space(np.arange(42)), 5)
    np.testing.assert_allclose(found.modes, expected.modes, atol=1e-10)


def test_pbdw_is_evaluated_on_the_workers(client):
    model = fs.fit(FIELDS[:, 3:], 6, modes=3, noise=0, estimator="pbdw", inner="h1")
    expected = model.evaluate(FIELDS[:, 3:])
    np.testing.assert_allclose(model.evaluate(FIELDS[:, 3:].chunk(time=20)), expected)


def test_a_workers_complaint_reaches_the_user(client):
    broken = FIELDS.copy()
    broken[7, 20, 20] = np.inf
    with pytest.raises(fs.FewsenseError, match="Snapshot 7"):
        fs.fit(broken.chunk(time=9), 4)


def test_the_command_line_uses_the_scheduler_and_lets_go(cluster, tmp_path):
    for start in (0, 20):
        FIELDS[start : start + 20].to_netcdf(tmp_path / f"part{start}.nc")
    target, tasks = tmp_path / "m.fewsense", cluster.scheduler.n_tasks
    words = ["fit", f"{tmp_path}/*.nc", "--sensors", "4", "-o", str(target)]
    assert main([*words, "--scheduler", cluster.scheduler_address]) == 0
    assert cluster.scheduler.n_tasks > tasks
    assert active_client() is None
    assert fs.load(target).points.tolist() == fs.fit(FIELDS, 4).points.tolist()


def test_a_bad_address_is_explained(tmp_path, capsys):
    FIELDS.to_netcdf(tmp_path / "u.nc")
    assert main(["inspect", str(tmp_path / "u.nc"), "--scheduler", "nonsense://127.0.0.1:1"]) == 1
    assert "Could not reach a Dask scheduler" in capsys.readouterr().err
    assert active_client() is None


def test_losing_a_worker_changes_nothing(client, monkeypatch):
    shrink(monkeypatch)

    def slowly(block):
        time.sleep(0.02)
        return block

    fields = FIELDS.copy(data=FIELDS.chunk(y=2).data.map_blocks(slowly, dtype=np.float32))
    before, (victim, *_) = fs.fit(fields, 4), client.run(os.getpid).values()

    def killing(items, label, total):
        for done, item in enumerate(items):
            if (label, done) == ("Reading the snapshots", 3) and not killed:
                os.kill(victim, 9)
                killed.append(victim)
            yield item

    killed = []
    with listening(killing):
        after = fs.fit(fields, 4)
    assert killed
    assert after.points.tolist() == before.points.tolist()
    np.testing.assert_array_equal(after.linear.decoder, before.linear.decoder)


@pytest.mark.filterwarnings("ignore:Even on training snapshots")
@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "pbdw", "inner": "h1"},
        {"estimator": "pbdw", "basis": "rbf"},
        {"estimator": "gappy", "candidates": fs.Averages(20)},
        {"estimator": fs.Gappy("cv"), "modes": 5},
        {"estimator": "kriging", "basis": "elm", "modes": 8},
        {"estimator": "kriging", "basis": "wavelet", "modes": 12},
        {"estimator": "l1", "basis": "fourier", "modes": 12},
    ],
    ids=str,
)
def test_no_method_gathers_the_snapshots(client, options, monkeypatch):
    monkeypatch.setattr(tiling, "SLAB_VALUES", 2**15)
    fields, columns = FIELDS.chunk(time=9), snapshots_cluster.columns

    def few(client, part, points):
        assert len(points) < 0.7 * FIELDS[0].size
        return columns(client, part, points)

    monkeypatch.setattr(snapshots_cluster, "columns", few)
    assert_same_model(fs.fit(fields, 6, **options), fs.fit(FIELDS, 6, **options), fields, FIELDS)


def cloudy(rng):
    both = xr.Dataset({"u": FIELDS, "v": FIELDS[:, ::-1].drop_vars("y") ** 2})[{"time": slice(16)}]
    return both.where(both.u.copy(data=rng.random(both.u.shape) > 0.1) & (both.time != 5))


def test_gaps_are_filled_on_the_workers(client, rng, monkeypatch):
    monkeypatch.setattr(patchwork, "PATCH_VALUES", 1)
    gappy = cloudy(rng)
    filled, expected = fs.fill(gappy.chunk(time=9)), fs.fill(gappy)
    assert filled.notes == expected.notes
    assert "4 patches" in filled.notes[1]
    assert all(map(futures_of, filled.values.parts))
    lazy = gappy.chunk(y=20)
    assert fs.fit(lazy, 4).points.tolist() == fs.fit(gappy, 4).points.tolist()
    assert inspect_fields(lazy)[0].spectrum == pytest.approx(inspect_fields(gappy)[0].spectrum)
    monkeypatch.undo()
    xr.testing.assert_allclose(filled.to_dataset(), expected.to_dataset(), atol=1e-5)


def test_gaps_are_not_logged_as_a_failed_task(client, rng):
    def failures():
        return sum(
            "Compute Failed" in text for log in client.get_worker_logs().values() for _, text in log
        )

    before = failures()
    fs.fit(cloudy(rng).u[:, :12].chunk(time=9), 2)
    assert failures() == before


def test_filled_fields_say_that_they_went_with_their_client(cluster, rng):
    with Client(cluster):
        filled = fs.fill(cloudy(rng).u[:, :12].chunk(time=9))
    with pytest.raises(fs.FewsenseError, match="while the client is open"):
        filled.to_dataset()


def test_a_key_means_one_task_in_every_pass(client, rng, monkeypatch):
    monkeypatch.setattr(tiling, "SLAB_VALUES", 2**11)
    gappy = cloudy(rng).u[:, :12].chunk(time=3) + 1
    model = fs.fit(gappy, 2)
    held = fs.fill(gappy)  # so that the scheduler remembers its tasks
    model.measure(gappy)
    model.evaluate(gappy)
    assert held.notes
    assert not any("run_spec" in text for _, text in client.get_scheduler_logs())
