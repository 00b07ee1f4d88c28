import matplotlib
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import fewsense as fs

matplotlib.use("agg")


def _waves(points, samples=40, seed=0):
    rng = np.random.default_rng(seed)
    scaled = np.reshape(points, (len(points), -1))
    scaled = (scaled - scaled.min(0)) / np.maximum(np.ptp(scaled, axis=0), 1e-12)
    phases = 3 * rng.normal(size=(12, scaled.shape[1])) @ scaled.T + rng.uniform(0, 6, (12, 1))
    return (rng.normal(size=(samples, 12)) * 0.7 ** np.arange(12)) @ np.cos(phases)


def _gridded(samples=40, seed=0, **axes):
    points = np.stack(np.meshgrid(*axes.values(), indexing="ij"), -1)
    values = _waves(points.reshape(-1, len(axes)), samples, seed).reshape(-1, *points.shape[:-1])
    return xr.DataArray(values, axes, ("case", *axes), name="T", attrs={"units": "K"})


@pytest.fixture(scope="session")
def waves():
    """Makes smooth random (samples, points) fields on any points."""
    return _waves


@pytest.fixture(scope="session")
def gridded():
    """Makes the same on the grid of some named axes, as a DataArray."""
    return _gridded


@pytest.fixture(scope="session")
def plate():
    fields = _gridded(140, y=np.linspace(0, 1, 9), x=np.linspace(0, 2, 14))
    fields[:, 0, :3] = np.nan
    return fields


@pytest.fixture(scope="session")
def model(plate):
    right = np.broadcast_to(plate.x > 1.6, plate.shape[1:]).ravel()
    return fs.fit(plate[:100], 5, noise=0.05, constraints=[fs.Forbid(right)])


@pytest.fixture
def ax():
    return Figure(figsize=(5, 4), dpi=60).subplots()
