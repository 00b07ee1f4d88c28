"""Files of every released format version still open, and give the fields that they gave then.

`stored/version-N-NAME.fewsense` was fitted to `fields()[:48]`, and `version-N.npz` has its results.
"""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import fewsense as fs
from fewsense.model.evaluation import examples_among

FOLDER = Path(__file__).parent / "stored"


def fields():
    time, x = np.arange(60.0), np.arange(16) / 16
    values = np.tanh(2 * np.sin(2 * np.pi * x - 0.37 * time[:, None])) + x * np.cos(time[:, None])
    return xr.DataArray(values, {"time": time, "x": x}, name="u", attrs={"units": "m/s"})


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.fewsense")), ids=lambda path: path.stem)
def test_a_stored_model_gives_its_results(path):
    version, name = path.stem.rsplit("-", 1)
    model, expected = fs.load(path), np.load(FOLDER / f"{version}.npz")
    result = model.reconstruct(model.measure(fields()[48:]))
    np.testing.assert_allclose(result.field, expected[name], atol=1e-6)
    if f"{name}_std" in expected:
        np.testing.assert_allclose(result.std, expected[f"{name}_std"], rtol=1e-4, atol=1e-7)
    assert result.field.units == "m/s" and len(model.sites) == 6
    seen = examples_among(model, model.layout.examples(fields())[0])
    assert seen.tolist() == [True] * 48 + [False] * 12
