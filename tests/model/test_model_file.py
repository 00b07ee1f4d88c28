import io
import json
import re
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import smooth

import fewsense as fs
from fewsense.files.model_file import record_types


@pytest.fixture
def saved(rng, tmp_path):
    coords = {
        "time": xr.date_range("2000", periods=40, freq="MS", calendar="360_day"),
        "station": [f"é{k}" for k in range(60)],
    }
    array = xr.DataArray(
        smooth(rng), coords, name="T", attrs={"units": "°C", "level": np.float32(2)}
    )
    model = fs.fit(array, 5)
    fs.save(model, tmp_path / "model")
    return model, array, tmp_path / "model"


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(name, content))


def test_a_loaded_model_gives_identical_results(saved):
    model, array, path = saved
    loaded = fs.load(path)
    pd.testing.assert_frame_equal(loaded.sites, model.sites)
    pd.testing.assert_frame_equal(loaded.evaluate(array), model.evaluate(array), check_exact=True)
    first, second = (each.reconstruct(each.measure(array)).to_dataset() for each in (model, loaded))
    xr.testing.assert_identical(first, second)
    fs.save(loaded, path.with_name("again"))
    assert fs.load(path.with_name("again")).notes == model.notes


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, share):
    path = saved[2]
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(fs.FewsenseError, match="truncated"):
        fs.load(path)


def test_a_flipped_byte_is_noticed(saved):
    model, _, path = saved
    content = bytearray(path.read_bytes())
    content[content.index(model.estimator.prior.basis.modes.tobytes()[:64]) + 40] ^= 1
    path.write_bytes(content)
    with pytest.raises(fs.FewsenseError, match="damaged"):
        fs.load(path)


def test_a_foreign_archive_is_refused(tmp_path):
    np.savez(tmp_path / "other.npz", a=np.ones(3))
    with pytest.raises(fs.FewsenseError, match="not a fewsense model"):
        fs.load(tmp_path / "other.npz")


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewritten(
        saved[2],
        lambda n, c: json.dumps(json.loads(c) | {"version": 99}) if n == "model.json" else c,
    )
    with pytest.raises(fs.FewsenseError, match=r"version 99.*Upgrade"):
        fs.load(saved[2])


def test_an_array_of_objects_is_never_unpickled(saved):
    objects = io.BytesIO()
    np.save(objects, np.array([{}], dtype=object))
    rewritten(
        saved[2], lambda name, content: objects.getvalue() if name.endswith(".npy") else content
    )
    with pytest.raises(fs.FewsenseError, match="damaged"):
        fs.load(saved[2])


def test_the_manual_lists_every_record_with_its_fields():
    page = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text()
    listed = {
        tag: re.findall(r"`(\w+)`", rest)
        for tag, rest in re.findall(r"(?m)^\| `([\w-]+)` \|(.*)", page)
    }
    assert listed == {
        tag: [field.name for field in fields(kind)] for tag, kind in record_types().items()
    }
