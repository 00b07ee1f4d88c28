import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import smooth
from scipy import sparse

import fewsense as fs
from fewsense.cli.fill import fill as command
from fewsense.estimation.filling import covariance
from fewsense.estimation.filling.neighbours import Neighbours, Places
from fewsense.estimation.filling.trial import hidden_values
from fewsense.fitting.fill import fill

METHODS = ["auto", "gappy", "points", "snapshots"]


def holed(rng, truth, share=0.15):
    return np.where(rng.random(truth.shape) < share, np.nan, truth)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def scores(filled, truth, where):
    errors = (np.asarray(filled.field) - truth)[where]
    return rms(errors), np.mean(np.abs(errors) <= 1.96 * np.asarray(filled.std)[where])


def drifting(rng, samples=300, points=30, memory=0.95):
    fields = smooth(rng, samples, points, decay=0.85)
    for time in range(1, samples):
        fields[time] = memory * fields[time - 1] + np.sqrt(1 - memory**2) * fields[time]
    return fields[60:] + 0.02 * rng.standard_normal((samples - 60, points))


@pytest.mark.parametrize("method", METHODS)
def test_observed_values_and_masked_points_stay_and_error_bars_cover(rng, method):
    truth = smooth(rng, 150, 60) + 0.05 * rng.standard_normal((150, 60))
    truth[:, 7] = np.nan
    gappy = holed(rng, truth)
    before, seen = gappy.copy(), ~np.isnan(gappy)
    filled = fill(gappy, method=method)
    np.testing.assert_array_equal(gappy, before)
    assert (filled.field[seen] == gappy[seen]).all()
    assert (filled.std[seen] == 0).all()
    assert (np.isnan(filled.field) == np.isnan(truth)).all()
    assert (np.isnan(filled.std) == np.isnan(truth)).all()
    error, coverage = scores(filled, truth, ~seen & ~np.isnan(truth))
    assert error < 0.1  # twice the noise
    assert 0.92 < coverage < 0.99


@pytest.mark.parametrize("method", ["auto", "gappy"])
def test_a_low_rank_field_comes_back_and_noise_keeps_the_rank_low(rng, method):
    truth = rng.standard_normal((60, 3)) @ rng.standard_normal((3, 80)) + 280
    gappy = holed(rng, truth, 0.25)
    assert np.abs(fill(gappy, method=method).field - truth).max() < 1e-4
    noisy = gappy + 0.3 * rng.standard_normal(truth.shape)
    assert "rank 3 " in fill(noisy, method="gappy").notes[1]


def test_a_round_tends_to_the_gaussian_conditional_mean(rng, monkeypatch):
    values, missing = rng.standard_normal((4, 9)), rng.random((4, 9)) < 0.3
    ties = 2.1 * np.eye(9) - np.eye(9, k=1) - np.eye(9, k=-1)
    monkeypatch.setattr(covariance, "STEPS", 100)
    table = covariance.Table(missing, sparse.csr_array(ties))
    step = (table.refilled(values, 0.1) - values).ravel() / covariance.OVERSHOOT
    centred = values - values.mean(axis=1, keepdims=True)
    scatter, gaps = centred @ ties @ centred.T, missing.ravel()
    ridge = 0.1 * (np.diag(scatter) + 0.01 * np.diag(scatter).mean())
    joint = np.kron(scatter + np.diag(ridge), np.linalg.inv(ties))
    known = np.linalg.solve(joint[~gaps][:, ~gaps], centred.ravel()[~gaps])
    exact = joint[gaps][:, ~gaps] @ known - centred.ravel()[gaps]
    assert rms(step[gaps] - exact) < 0.06 * rms(exact)
    assert not step[~gaps].any()


def test_units_do_not_decide(rng):
    gappy, units = holed(rng, smooth(rng, 40, 50, 2)), np.array([1e-6, 1e5])
    points = np.linspace(0, 1, 50)
    plain, scaled = fill(gappy, points=points), fill(gappy * units, points=points)
    np.testing.assert_allclose(scaled.field / units, plain.field, atol=1e-5)
    np.testing.assert_allclose(scaled.std / units, plain.std, rtol=0.02)


def test_empty_snapshots_follow_the_times_around_them_in_any_order(rng):
    truth = drifting(rng)
    gappy, empty = holed(rng, truth, 0.05), [0, 20, 21, 50, 90, 130, 170, 200, 239]
    gappy[empty] = np.nan
    filled = fill(gappy)
    error, coverage = scores(filled, truth, empty)
    assert error < 0.45 * rms(truth - truth.mean(axis=0))
    assert coverage > 0.85
    order = rng.permutation(len(truth))
    np.testing.assert_allclose(fill(gappy[order], times=order).field, filled.field[order])


def test_barely_observed_points_and_snapshots_get_wide_error_bars(rng):
    truth = smooth(rng, 200, 40)[:, rng.permutation(40)]
    gappy = holed(rng, truth, 0.05)
    gappy[2:, [5, 20]] = gappy[10::15, 1:] = np.nan
    filled = fill(gappy)
    assert scores(filled, truth, np.s_[2:, [5, 20]])[1] > 0.85
    assert scores(filled, truth, np.s_[10::15, 1:])[1] > 0.85


@pytest.mark.parametrize("seed", range(40))
def test_tiny_and_degenerate_data_are_filled_or_refused(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 7), *rng.integers(1, 6, 1 + seed % 3)
    truth = rng.standard_normal(shape) * (seed % 4 > 0) + 5 * (seed % 8 > 0)
    gappy = holed(rng, truth, rng.uniform(0.05, 0.6))
    try:
        filled = fill(gappy, method=METHODS[seed // 10])
    except fs.FewsenseError:
        assert (np.isfinite(gappy).sum(axis=0) > 1).sum() < 3
        return
    seen = np.isfinite(gappy).any(axis=0)
    assert np.isfinite(filled.field[:, seen] + filled.std[:, seen]).all()
    assert np.abs(filled.field[:, seen] - truth[:, seen]).max() <= 10 * (seed % 4 > 0) + 1e-9


def test_a_wall_keeps_its_value(rng):
    truth = smooth(rng)
    truth[:, 0] = 0
    assert not fill(holed(rng, truth)).field[:, 0].any()


def test_hidden_values_have_the_shape_of_the_gaps(rng):
    missing = np.zeros((400, 200), bool)
    for point in range(0, 200, 2):
        missing[(start := rng.integers(360)) : start + 40, point] = True
    hidden = hidden_values(missing, rng)
    assert not (hidden & missing).any()
    assert (hidden[1:] & hidden[:-1]).sum() > 0.9 * hidden.sum()


def test_depth_counts_steps_from_the_edge_of_a_gap():
    neighbours = Neighbours.of(Places(np.arange(8)[:, None], True, 1), np.ones(8, bool))
    missing = np.array([[1, 1, 0, 1, 1, 1, 0, 1]], bool)[:, neighbours.entries]
    order = np.argsort(neighbours.entries[missing[0]])
    assert neighbours.depths(missing)[order].tolist() == [2, 1, 1, 2, 1, 1]


def test_labels_come_back_and_the_command_writes_them(rng, tmp_path):
    values = holed(rng, smooth(rng, 20, 48)).reshape(20, 6, 8).astype(np.float32)
    coords = {
        "time": pd.date_range("2020", periods=20),
        "lat": np.arange(6.0),
        "lon": np.arange(8.0),
    }
    sst = xr.DataArray(values, coords, name="sst", attrs={"units": "K"})
    filled = fill(sst)
    xr.testing.assert_equal(filled.field.where(sst.notnull()), sst)
    sst.to_netcdf(source := tmp_path / "cloudy.nc")
    command(str(source), output=tmp_path / "filled.nc")
    written = xr.load_dataset(tmp_path / "filled.nc")
    xr.testing.assert_allclose(written.sst, filled.field)
    xr.testing.assert_allclose(written.sst_std, filled.std)
    assert written.sst_std.units == "K"
    with pytest.raises(fs.FewsenseError, match="is an input"):
        command(str(source), output=source)
    frame = pd.DataFrame(values[:, 0], coords["time"], list("abcdefgh"))
    assert fill(frame).std.columns.equals(frame.columns)


def test_bad_input_is_named(rng):
    gappy = holed(rng, smooth(rng))
    with pytest.raises(fs.FewsenseError, match="Unknown method"):
        fill(gappy, method="dineof")
    with pytest.raises(fs.FewsenseError, match="infinite"):
        fill(np.where(np.isnan(gappy), np.inf, gappy))
    gappy[1:] = np.nan
    with pytest.raises(fs.FewsenseError, match="Fewer than two"):
        fill(gappy)


def test_station_maxima(data, rng):
    stored = np.load(data / "ensembles" / "stations_us_tmax.npz")
    kept = np.isnan(stored["snapshots"]).mean(axis=0) < 0.5
    truth = stored["snapshots"][:, kept]
    gappy = holed(rng, truth, 0.1)
    filled = fill(gappy, points=stored["points"][kept], times=stored["times"])
    error, coverage = scores(filled, truth, np.isnan(gappy) & ~np.isnan(truth))
    assert error <= 2.2
    assert 0.93 < coverage < 0.97


def test_clouds(data):
    stored = np.load(data / "ensembles" / "sst_alboran_cloudy.npz")
    truth = stored["snapshots"].reshape(10, *stored["grid_shape"])
    gappy, clearest = truth.copy(), np.argsort(np.isnan(truth).sum(axis=(1, 2)))
    gappy[clearest[:3]] += 0 * truth[clearest[4:7]]
    hidden = np.isnan(gappy) & ~np.isnan(truth) & ~np.isnan(gappy).all(axis=0)
    error, coverage = scores(fill(gappy), truth, hidden)
    assert error < 0.7 * scores(fill(gappy, method="gappy"), truth, hidden)[0]
    assert coverage > 0.9
