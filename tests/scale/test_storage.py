import errno
import os
import shutil
from types import SimpleNamespace

import dask.array as da
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from stored import Counted, assert_same_model, shrink, weather

import fewsense as fs
from fewsense.estimation.filling import patchwork
from fewsense.files import netcdf
from fewsense.labels.lazy import deferred
from fewsense.snapshots import Snapshots, batches, tiling

FIELDS = weather(np.random.default_rng(0))
CHUNKS = {"snapshots": (1, 50, 60), "points": (40, 2, 60), "tiles": (7, 16, 25)}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    shrink(monkeypatch)


@pytest.fixture(scope="module")
def expected():
    return fs.fit(FIELDS.values, 5), fs.fit(FIELDS, 5)


def store(path, chunks):
    FIELDS.to_dataset().to_zarr(path, encoding={"u": {"chunks": chunks}}, consolidated=False)
    return path


def series(folder, steps):
    for start in range(0, len(FIELDS), steps or 1):
        part = FIELDS[start : start + steps] if steps else FIELDS[start]
        part.to_netcdf(folder / f"part{99 - start}.nc", encoding={"u": {"zlib": True}})
    return folder


@pytest.mark.parametrize("order", "CF")
def test_memory_maps(tmp_path, expected, order):
    np.save(tmp_path / "u.npy", np.asarray(FIELDS.values, order=order))
    values = np.load(tmp_path / "u.npy", mmap_mode="r")
    assert_same_model(fs.fit(values, 5), expected[0], values, FIELDS.values)


def test_changes_to_a_copy_on_write_map_survive(tmp_path):
    np.save(tmp_path / "u.npy", np.zeros((40, 3000)))
    values = np.load(tmp_path / "u.npy", mmap_mode="c")
    values[:] = np.nan
    assert not Snapshots.of([values]).counts()[1].any()
    assert np.isnan(values).all()


@pytest.mark.parametrize(
    ("kind", "chunks"),
    [("zarr", "tiles"), ("dask", "points"), ("opened", "snapshots"), ("labelled dask", "points")],
)
def test_chunked_arrays(tmp_path, expected, kind, chunks):
    path = store(tmp_path / "u.zarr", CHUNKS[chunks])
    fields = {
        "zarr": lambda: zarr.open_array(path / "u"),
        "dask": lambda: da.from_array(FIELDS.values, CHUNKS[chunks]),
        "opened": lambda: fs.open_fields(path)["u"],
        "labelled dask": lambda: xr.open_zarr(path, consolidated=False)["u"],
    }[kind]()
    labelled = isinstance(fields, xr.DataArray)
    reference = FIELDS if labelled else FIELDS.values
    assert_same_model(fs.fit(fields, 5), expected[labelled], fields, reference)


@pytest.mark.parametrize(("dask", "steps"), [(True, 15), (False, 15), (False, 0)])
def test_netcdf_series(tmp_path, monkeypatch, expected, dask, steps):
    monkeypatch.setattr(netcdf, "find_spec", lambda _: dask)
    with fs.open_fields(series(tmp_path, steps)) as opened:
        fields = opened["u"]
        assert bool(fields.chunks) == dask
        model = fs.fit(fields, 5)
        assert not fields.variable._in_memory
        assert model.points.tolist() == expected[1].points.tolist()
        assert model.expected_error == pytest.approx(expected[1].expected_error)
        some = {"time": [30, 2, 3], "y": slice(None, None, -7), "x": [9, 1]}
        xr.testing.assert_identical(fields[some].compute(), FIELDS[some])


def test_a_lazy_series_refuses_files_of_another_shape(tmp_path, monkeypatch):
    monkeypatch.setattr(netcdf, "find_spec", lambda _: None)
    FIELDS[:2].drop_vars(["x", "y"]).to_netcdf(tmp_path / "a.nc")
    FIELDS[2:, 1:].drop_vars(["x", "y"]).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(fs.FewsenseError, match="differ in the shape"):
        fs.open_fields(tmp_path)


def test_chunks_are_known_after_a_dimension_is_renamed(tmp_path):
    opened = fs.open_fields(store(tmp_path / "u.zarr", CHUNKS["tiles"]))["u"].rename(y="row")
    assert tuple(map(tiling.widest, tiling.stored_chunks(opened.variable))) == CHUNKS["tiles"]


def test_masks_of_lazy_arrays_become_nan(tmp_path):
    masked = np.ma.masked_equal(np.arange(24, dtype=np.int16).reshape(4, 6), 7)
    with netCDF4.Dataset(tmp_path / "m.nc", "w") as file:
        for dim, size in (("t", 4), ("x", 6)):
            file.createDimension(dim, size)
        variable = file.createVariable("u", "i2", ("t", "x"), fill_value=-9)
        variable[:] = masked
        for array in (variable, deferred(variable), da.from_array(masked, 2, asarray=False)):
            assert Snapshots.of([array]).counts()[1].ravel().tolist() == [4, 3, 4, 4, 4, 4]


@pytest.mark.parametrize(
    ("chunks", "most"),
    # Once for the mask, the survey, the modes, the cross-validation's points, the sensors and
    # the fingerprints.
    [(CHUNKS["points"], 6), (CHUNKS["snapshots"], 2), ((40, 25, 30), 1)],
)
def test_passes_of_a_fit(chunks, most):
    counted = Counted(FIELDS.values, chunks)
    fs.fit(counted, 5)
    assert counted.reads.max() == most
    assert counted.reads.mean() < 4.4
    assert counted.largest <= 4 * tiling.SLAB_VALUES


def test_snapshots_in_chunks_of_their_own_are_decoded_once():
    counted = Counted(FIELDS.values, CHUNKS["snapshots"])
    fs.fit(counted, 5)
    assert (counted.reads[1:] == 1).all()


def test_measuring_reads_only_the_chunks_with_sensors(expected):
    counted = Counted(FIELDS.values, CHUNKS["points"])
    expected[0].measure(counted)
    assert counted.reads.max() == 1
    assert counted.reads.sum() <= 5


@pytest.mark.parametrize("seed", range(25))
def test_any_shape_and_chunks_give_the_values_themselves(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(tiling, "SLAB_VALUES", int(rng.choice([64, 512, 4096])))
    values = rng.standard_normal((rng.integers(1, 20), *rng.integers(1, 12, rng.integers(1, 4))))
    counted = Counted(values, tuple(int(rng.integers(1, n + 1)) for n in values.shape))
    flat, entries = values.reshape(len(values), -1), rng.integers(0, values[0].size, 9)

    def fresh():
        counted.reads[:] = 0
        return Snapshots.of([counted])

    np.testing.assert_array_equal(fresh().at(entries), flat[:, entries])
    assert counted.reads.max() == 1
    sums, rows = fresh().sweep(lambda v: (v.sum(axis=1), v[-1:]), rows=1, label="")
    np.testing.assert_allclose(sums[0], flat.sum(axis=1), atol=1e-12)
    np.testing.assert_array_equal(rows, flat[-1:])
    assert (counted.reads == 1).all()
    snapshots = fresh()
    rows = [snapshots.rows(span) for span in batches(*flat.shape)]
    np.testing.assert_array_equal(np.vstack(rows), flat)
    assert (counted.reads == 1).all()


def test_no_room_for_the_temporary_copy(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(fs.FewsenseError, match=r"0\.5 MB.*TMPDIR"):
        fs.fit(Counted(FIELDS.values, CHUNKS["snapshots"]), 5)


def test_evaluating_takes_two_passes(expected):
    counted = Counted(FIELDS.values, CHUNKS["snapshots"])
    expected[0].evaluate(counted)
    assert counted.reads.max() == 2


def test_components_of_a_stored_array_are_not_loaded(rng):
    values, points = np.stack([FIELDS, FIELDS**2], -1).reshape(40, -1, 2), rng.random((3000, 2))
    counted = Counted(values, (40, 200, 1))
    model = fs.fit(counted, 3, points=points)
    assert model.points.tolist() == fs.fit(values, 3, points=points).points.tolist()
    assert counted.largest <= 4 * tiling.SLAB_VALUES


def test_a_tmpdir_that_cannot_be_used_is_not_passed_over(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(fs.FewsenseError, match=r"absent.*TMPDIR"):
        fs.fit(Counted(FIELDS.values, CHUNKS["snapshots"]), 5)


def test_the_room_for_the_temporary_copy_is_claimed_before_it_is_written(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    with pytest.raises(fs.FewsenseError, match=r"No space left.*TMPDIR"):
        fs.fit(Counted(FIELDS.values, CHUNKS["snapshots"]), 5)


@pytest.mark.parametrize("seed", range(25))
def test_chosen_samples_of_any_chunks_are_the_values_themselves(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(tiling, "SLAB_VALUES", int(rng.choice([64, 512, 4096])))
    values = rng.standard_normal((30, *rng.integers(1, 12, rng.integers(1, 4))))
    counted = Counted(values, tuple(int(rng.integers(1, n + 1)) for n in values.shape))
    kept = np.sort(rng.choice(30, rng.integers(4, 30), replace=False))
    flat, entries = values.reshape(30, -1)[kept], rng.integers(0, values[0].size, 9)

    def fresh():
        return Snapshots.of([deferred(counted)]).only(kept)

    np.testing.assert_array_equal(fresh().at(entries), flat[:, entries])
    np.testing.assert_array_equal(
        fresh().sweep(lambda v: (0.0, v), rows=len(kept), label="")[1], flat
    )
    np.testing.assert_array_equal(fresh().only(np.array([0, 3])).rows(), flat[[0, 3]])
    np.testing.assert_array_equal(fresh().only(slice(1, None, 2)).rows(slice(1)), flat[1:2])


def test_leaving_out_samples_does_not_decode_a_chunk_for_each():
    counted = Counted(FIELDS.values, CHUNKS["points"])
    Snapshots.of([deferred(counted)]).only(np.delete(np.arange(40), [3, 9, 10, 30])).counts()
    assert (counted.reads == 1).all()


def test_patches_do_not_decode_a_chunk_for_each(rng, monkeypatch):
    monkeypatch.setattr(patchwork, "PATCH_VALUES", 1)
    monkeypatch.setattr(patchwork, "LEAST_POINTS", 400)
    gappy = np.where(rng.random(FIELDS.shape) < 0.1, np.nan, FIELDS)[:12]
    counted = Counted(gappy, (12, 2, 60))
    filled = fs.fill(counted, method="gappy")
    assert counted.reads.max() == 3
    np.testing.assert_array_equal(filled.field, fs.fill(gappy, method="gappy").field)


def test_stored_half_precision_is_known_for_what_it_is():
    values = FIELDS.values.astype(np.float16)
    assert Snapshots.of([deferred(Counted(values, CHUNKS["points"]))]).precision == 2**-10
