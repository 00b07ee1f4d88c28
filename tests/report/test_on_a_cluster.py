import numpy as np
import pytest
import xarray as xr
from stored import shrink, weather

import fewsense as fs
from fewsense.cli import main
from fewsense.report import pictures
from fewsense.report.trial import Trial
from fewsense.snapshots import source


@pytest.fixture(scope="module")
def fitted():
    u = weather(np.random.default_rng(0), 60, (20, 24))
    fields = xr.Dataset({"u": u, "v": u**2})
    test = fields.isel(time=slice(40, None)).copy(deep=True)
    test["u"][3, 5:9] = np.nan
    return fs.fit(fields.isel(time=slice(40)), 4), test


@pytest.fixture
def fetched(monkeypatch):
    """Lists how many snapshots each read of a Dask array brings to this process."""
    shrink(monkeypatch)
    counts, read = [], source._read

    def counted(array, box):
        values = read(array, box)
        if not isinstance(array, np.ndarray):
            counts.append(len(values))
        return values

    monkeypatch.setattr(source, "_read", counted)
    return counts


@pytest.mark.parametrize("chunks", [{"time": 7}, {"y": 8, "x": 12}], ids=["samples", "points"])
def test_the_page_is_that_from_memory_and_fetches_only_what_it_shows(
    client, fitted, fetched, chunks, tmp_path, monkeypatch
):
    monkeypatch.setattr(pictures, "DPI", 25)
    model, test = fitted
    for name, fields in (("memory", test), ("cluster", test.chunk(chunks))):
        fs.write_report(model, tmp_path / f"{name}.html", fields)
    assert set(fetched) == {1} and len(fetched) <= 4
    assert (tmp_path / "cluster.html").read_bytes() == (tmp_path / "memory.html").read_bytes()
    found, expected = Trial.of(model, test.chunk(chunks)), Trial.of(model, test)
    for name in ("by_sample", "by_entry", "promised"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9)


def test_the_command_leaves_the_files_to_the_workers(client, fitted, fetched, tmp_path):
    model, test = fitted
    fs.save(model, saved := tmp_path / "m.fewsense")
    test.to_netcdf(later := tmp_path / "later.nc")
    words = ["report", saved, "--test", later, "-o", tmp_path / "page.html"]
    assert main([*map(str, words), "--scheduler", client.scheduler.address]) == 0
    assert set(fetched) == {1} and len(fetched) <= 4


def test_a_plot_fetches_only_its_sample(client, fitted, fetched, ax):
    model, test = fitted
    drawn = fs.plot.field(model, test.chunk(y=8), sample=-2, ax=ax).images[0].get_array()
    assert fetched == [1, 1]
    np.testing.assert_array_equal(drawn.filled(np.nan), test["u"][-2])
