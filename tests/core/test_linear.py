import numpy as np
import pytest
from fields import dense_covariance, smooth
from scipy import sparse

import fewsense as fs

SITES = [1, 7, 12, 20, 22, 31, 38, 45, 51, 59]


def setting(rng, modes=6, components=1, inner=None):
    fields = smooth(rng, components=components)
    space = fs.Space(np.linspace(0, 1, 60), inner, components=components)
    return fs.bases.pod(fields[:30], space, modes), fs.Sensors.points(space, SITES), fields[30:]


@pytest.mark.parametrize("components", [1, 2])
@pytest.mark.parametrize("modes", [4, 24])
def test_kriging_matches_the_dense_formula_with_missing_readings(rng, modes, components):
    basis, sensors, fields = setting(rng, modes, components)
    prior, noise = fs.Prior.kriging(basis), rng.uniform(0.01, 0.1, (10, components))
    readings = sensors.read(fields)
    readings[2:][rng.random(readings[2:].shape) < 0.3] = np.nan
    readings[-1] = np.nan
    estimate, covariance = fs.Estimator(prior, sensors, noise)(readings), dense_covariance(prior)
    for y, field, std in zip(readings.reshape(10, -1), estimate.field, estimate.std, strict=True):
        known = ~np.isnan(y)
        rows = sensors.entries[known]
        seen = covariance[np.ix_(rows, rows)] + np.diag(noise.ravel()[known] ** 2)
        weights = np.linalg.solve(seen, covariance[rows])
        expected = basis.mean + (y[known] - basis.mean[rows]) @ weights
        variance = np.diag(covariance) - np.sum(weights * covariance[rows], axis=0)
        np.testing.assert_allclose(field.ravel(), expected, atol=1e-9)
        np.testing.assert_allclose(std.ravel(), np.sqrt(variance), atol=1e-8)


@pytest.mark.parametrize("ridge", [0.0, 0.3])
@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_gappy_is_least_squares_whatever_the_common_noise(rng, ridge, noise):
    basis, sensors, fields = setting(rng)
    readings = sensors.read(fields)
    readings[0, 3] = np.nan
    estimate = fs.Estimator(fs.Prior.gappy(basis, ridge), sensors, noise)(readings)
    for y, field in zip(readings, estimate.field, strict=True):
        rows = np.array(SITES)[~np.isnan(y)]
        seen = basis.modes[:, rows]
        a = np.linalg.solve(
            seen @ seen.T + ridge * np.eye(6), seen @ (y[~np.isnan(y)] - basis.mean[rows])
        )
        np.testing.assert_allclose(field, basis.mean + a @ basis.modes, atol=1e-10)
    assert estimate.std is None


def test_gappy_trusts_a_noisy_sensor_less(rng):
    basis, sensors, _ = setting(rng)
    truth = basis.mean + basis.modes[0]
    readings, noise = sensors.read(truth), np.full(10, 1e-4)
    readings[4], noise[4] = 50.0, 100.0
    np.testing.assert_allclose(
        fs.Estimator(fs.Prior.gappy(basis), sensors, noise)(readings).field, truth, atol=1e-6
    )


def test_a_badly_conditioned_layout_keeps_its_accuracy(rng):
    space, turn = fs.Space(np.arange(12)), np.linalg.qr(rng.standard_normal((6, 6)))[0]
    modes = turn * np.logspace(0, -8, 6) @ np.linalg.qr(rng.standard_normal((12, 6)))[0].T
    a = rng.standard_normal(6)
    estimator = fs.Estimator(fs.Prior.gappy(fs.Basis(space, modes)), fs.Sensors.points(space))
    np.testing.assert_allclose(estimator(a @ modes).coefficients, a, atol=1e-6)


def test_exact_readings_rebuild_a_low_rank_field_exactly(rng):
    fields, space = smooth(rng, terms=4), fs.Space(np.arange(60))
    sensors = fs.Sensors.points(space, SITES)
    estimate = fs.Estimator(fs.Prior.kriging(fs.bases.pod(fields[:30], space)), sensors)(
        sensors.read(fields[30:])
    )
    np.testing.assert_allclose(estimate.field, fields[30:], atol=1e-7)
    assert estimate.std.max() < 1e-5


def test_pbdw_solves_the_saddle_point_system(rng):
    inner = sparse.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(60, 60))
    basis, sensors, fields = setting(rng, inner=inner)
    readings = sensors.read(fields[0])
    readings[2] = np.nan
    rows = np.delete(SITES, 2)
    representers, seen = np.linalg.inv(inner.toarray())[rows], basis.modes[:, rows]
    saddle = np.block([[representers[:, rows], seen.T], [seen, np.zeros((6, 6))]])
    weights = np.linalg.solve(saddle, np.r_[fields[0, rows] - basis.mean[rows], np.zeros(6)])
    expected = basis.mean + weights @ np.vstack([representers, basis.modes])
    np.testing.assert_allclose(
        fs.Estimator(fs.Prior.pbdw(basis), sensors)(readings).field, expected, atol=1e-9
    )
