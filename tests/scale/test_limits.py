import subprocess
import sys
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from fields import smooth
from stored import weather

import fewsense as fs
from fewsense import memory
from fewsense.bases import iteration, spectrum, survey
from fewsense.labels import describe
from fewsense.snapshots import Snapshots, source, tiling


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(100, 100_000), (100_000, 100)])
def test_float32_is_not_copied(rng, shape, monkeypatch):
    monkeypatch.setattr(tiling, "SLAB_VALUES", 2**18)
    fields, space = rng.random(shape, np.float32), fs.Space(np.arange(shape[1]))
    assert peak_bytes(lambda: fs.bases.pod(fields, space, 3)) < fields.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's memory counters")
def test_pages_of_a_memory_map_are_released(tmp_path):
    np.save(tmp_path / "u.npy", np.ones((200, 250_000), np.float32))
    script = """
import re, sys, numpy as np, threadpoolctl
from fewsense.snapshots import Snapshots, mapped, tiling
mapped.WINDOW_BYTES, tiling.SLAB_VALUES = 2**23, 2**20
threadpoolctl.threadpool_limits(1)
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
snapshots, before = Snapshots.of([np.load(sys.argv[1], mmap_mode="r")]), peak()
snapshots.counts(), snapshots.at(np.arange(0, 250_000, 500))
snapshots.sweep_samples(lambda _, rows: (rows.sum(), None), label="")
print(peak() - before)
"""
    grown = subprocess.check_output([sys.executable, "-c", script, tmp_path / "u.npy"])
    assert int(grown) < 50_000  # KiB, of the file's 195,000


def unreadable(*shape):
    def fail(block):
        raise AssertionError("The snapshots were read.")

    return da.empty(shape, chunks=(1, -1)).map_blocks(fail, meta=np.empty((0, 0), np.float32))


def test_too_much_is_refused_before_any_reading(monkeypatch):
    monkeypatch.setattr(memory, "limit", lambda: 4 * 10**9)
    snapshots = Snapshots.of([unreadable(1000, 2_000_000)])
    with pytest.raises(fs.FewsenseError, match=r"16\.0 GB of memory, and there is 4\.0 GB\. Use"):
        snapshots.rows()
    with pytest.raises(fs.FewsenseError, match=r"500 modes.*8\.0 GB.*fewer modes"):
        snapshots.sweep(print, rows=500, label="")


def test_too_many_fields_are_refused_but_can_be_had_lazily(rng, monkeypatch):
    model = fs.fit(weather(rng), 3, estimator="kriging")
    readings = np.tile(model.measure(weather(rng)).values, (2500, 1))
    result = model.reconstruct(readings)
    monkeypatch.setattr(memory, "limit", lambda: 2 * 10**9)
    for ask in (lambda: result.field, lambda: result.std, result.to_dataset):
        with pytest.raises(fs.FewsenseError, match=r"GB of memory.*lazy=True"):
            ask()
    lazy, last = result.to_dataset(lazy=True), model.reconstruct(readings[-2:]).to_dataset()
    for name in ("u", "u_std"):
        np.testing.assert_allclose(lazy[name][-2:], last[name])


def test_a_model_file_past_the_limit_is_refused(rng, tmp_path):
    fs.save(fs.fit(smooth(rng), 3), tmp_path / "m.fewsense")
    with pytest.raises(fs.FewsenseError, match=r"unpack to [\d,]+ bytes, past the limit of 1,000"):
        fs.load(tmp_path / "m.fewsense", largest_bytes=1000)


@pytest.fixture
def long_data(monkeypatch):
    monkeypatch.setattr(survey, "LONGEST_GRAM", 50)
    monkeypatch.setattr(spectrum, "LONGEST_GRAM", 50)


@pytest.mark.parametrize("power", [0.25, 0.5, 1, 3])
def test_randomised_pod_is_as_accurate_as_it_claims(rng, long_data, power):
    left, right = (np.linalg.qr(rng.standard_normal((n, 400)))[0] for n in (400, 500))
    values = np.arange(1.0, 401) ** -power
    fields = (left * values) @ right.T
    basis = fs.bases.pod(fields, fs.Space(np.arange(500)), 20, centre=False)
    np.testing.assert_allclose(basis.modes @ basis.modes.T, np.eye(20), atol=1e-8)
    np.testing.assert_allclose(400 * basis.variances, values[:20] ** 2, rtol=iteration.RESIDUAL)
    missed = np.square(fields - fields @ basis.modes.T @ basis.modes).sum()
    assert missed <= 1.001 * np.square(values[20:]).sum()


def test_randomised_pod_finds_a_low_rank_and_grows_to_an_energy_share(rng, long_data):
    fields, space = smooth(rng, 200, 300, decay=1, terms=70), fs.Space(np.arange(300))
    squares = np.linalg.svd(fields - fields.mean(axis=0), compute_uv=False) ** 2
    needed = np.searchsorted(np.cumsum(squares), 0.95 * squares.sum()) + 1
    assert len(fs.bases.pod(fields, space, energy=0.95)) == needed
    assert len(fs.bases.pod(fields, space, 100)) == len(fs.bases.pod(fields, space)) == 70


def test_randomised_pod_warns_if_it_has_not_settled(rng, long_data, monkeypatch):
    monkeypatch.setattr(iteration, "MOST_PASSES", 2)
    with pytest.warns(UserWarning, match="not settled after 2 passes"):
        fs.bases.pod(rng.standard_normal((300, 300)), fs.Space(np.arange(300)), 10)


def test_fit_and_fill_refuse_at_once(monkeypatch):
    monkeypatch.setattr(memory, "limit", lambda: 4 * 10**9)
    with pytest.raises(fs.FewsenseError, match="500 modes"):
        fs.fit(unreadable(1000, 2_000_000), 500)
    with pytest.raises(fs.FewsenseError, match="gaps in 60,000 snapshots"):
        fs.fill(unreadable(60_000, 2000))


def test_a_float32_table_is_not_copied(rng):
    values = rng.random((20, 30), np.float32)
    _, examples = describe(pd.DataFrame(values, copy=False))
    assert np.shares_memory(examples.parts[0], values)


def test_many_snapshots_in_a_matrix_inner_product(rng, long_data):
    fields = smooth(rng, 120, 90)
    space = fs.Space.grid([np.linspace(0, 1, 90)], "h1")
    centred = fields - fields.mean(axis=0)
    squares = np.linalg.eigvalsh(centred @ space.inner @ centred.T)[::-1]
    basis = fs.bases.pod(fields, space, 5)
    np.testing.assert_allclose(119 * basis.variances, squares[:5], rtol=1e-6)
    np.testing.assert_allclose(basis.modes @ space.inner @ basis.modes.T, np.eye(5), atol=1e-8)
    needed = np.searchsorted(np.cumsum(squares), 0.99 * squares.sum()) + 1
    assert len(fs.bases.pod(fields, space, energy=0.99)) == needed


def test_chosen_samples_of_a_memory_map_are_not_copied(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(tiling, "SLAB_VALUES", 2**16)
    monkeypatch.setattr(source, "LOADED_BYTES", 0)
    np.save(tmp_path / "u.npy", values := rng.random((50, 40_000)))
    stored, kept = Snapshots.of([np.load(tmp_path / "u.npy", mmap_mode="r")]), np.r_[:20, 30:50]
    assert peak_bytes(lambda: stored.only(kept).counts()) < values.nbytes / 4
    np.testing.assert_array_equal(stored.only(kept).only(slice(15, 25)).rows(), values[kept][15:25])
    np.testing.assert_array_equal(stored.only(kept).at(kept), values[np.ix_(kept, kept)])


def test_a_masked_region_in_the_same_block_as_land_is_not_a_gap(rng):
    fields = weather(rng, 20, (20, 30)).values.reshape(20, -1)
    space = fs.Space(np.arange(600)).masked((np.arange(600) < 500)[:, None])
    assert not fs.bases.pod(fields, space, 3).modes[:, 500:].any()


def test_evaluating_on_infinite_values_is_refused(rng):
    fields = weather(rng, 20, (20, 30))
    model = fs.fit(fields, 3)
    fields[3, 10, 10] = np.inf
    with pytest.raises(fs.FewsenseError, match="infinite"):
        model.evaluate(fields)


def test_wide_sensors_do_not_gather_what_they_read(rng, monkeypatch):
    fields = rng.random((400, 3000), np.float32)
    sensors = fs.Sensors.averages(fs.Space(np.arange(3000)), np.arange(0, 3000, 100), radius=80)
    expected = sensors.read(fields)
    monkeypatch.setattr(tiling, "SLAB_VALUES", 2**16)
    assert peak_bytes(lambda: sensors.read(Snapshots.of([fields]))) < fields.nbytes / 2
    np.testing.assert_allclose(sensors.read(Snapshots.of([fields])), expected)


def test_no_readings_give_no_fields(rng):
    result = fs.fit(smooth(rng, 30, 40), 3).reconstruct(np.empty((0, 3)))
    assert result.field.shape == result.std.shape == (0, 40)
