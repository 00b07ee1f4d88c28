"""Small fields that are handled as if they were large."""

import numpy as np
import xarray as xr
from fields import smooth

from fewsense.files import cf
from fewsense.snapshots import mapped, source, tiling


def shrink(monkeypatch):
    """Make a few hundred kilobytes count as more than memory holds."""
    monkeypatch.setattr(source, "LOADED_BYTES", 0)
    monkeypatch.setattr(cf, "LARGE_BYTES", 0)
    monkeypatch.setattr(tiling, "SLAB_VALUES", 2**13)
    monkeypatch.setattr(mapped, "WINDOW_BYTES", 2**16)


def weather(rng, samples=40, shape=(50, 60)):
    """Return float32 fields on a grid, with a masked corner."""
    values = smooth(rng, samples, np.prod(shape)) + 0.01 * rng.normal(
        size=(samples, np.prod(shape))
    )
    values = values.reshape(samples, *shape).astype(np.float32)
    values[:, :3, :4] = np.nan
    coords = {"time": np.arange(samples), "y": np.arange(shape[0]), "x": np.arange(shape[1])}
    return xr.DataArray(values, coords, name="u", attrs={"units": "K"})


def assert_same_model(model, expected, fields, reference):
    """Check the sites, readings, fields and scores against those from memory."""
    assert model.points.tolist() == expected.points.tolist()
    readings = np.asarray(expected.measure(reference))
    np.testing.assert_array_equal(model.measure(fields), readings)
    ours, theirs = (each.reconstruct(readings).estimate for each in (model, expected))
    np.testing.assert_allclose(ours.field, theirs.field, atol=1e-7)
    np.testing.assert_allclose(model.evaluate(fields), expected.evaluate(reference), rtol=1e-6)


class Counted:
    """A chunked array, such as Zarr's, that counts how often each chunk is decoded."""

    def __init__(self, values, chunks):
        self.values, self.chunks = values, chunks
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim
        self.reads = np.zeros(-(-np.array(values.shape) // chunks), int)
        self.largest = 0

    def __getitem__(self, box):
        ranges = [range(n)[each] for each, n in zip(box, self.shape, strict=False)]
        pairs = zip(ranges, self.chunks, strict=False)
        self.reads[tuple(slice(r[0] // size, r[-1] // size + 1) for r, size in pairs)] += 1
        self.largest = max(self.largest, self.values[box].size)
        return self.values[box].copy()
