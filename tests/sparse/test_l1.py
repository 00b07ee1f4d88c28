import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import Lasso

import fewsense as fs
from fewsense.bases import cosine, rbf, wavelet
from fewsense.estimation import sparse
from fewsense.estimation.lasso import Stored, lasso
from fewsense.estimation.sparse import L1, choose_recovery
from fewsense.records import assembled, contents
from fewsense.sensors.projections import random_projections


def sparse_fields(rng, basis, samples=10, sparsity=5):
    weights = np.zeros((samples, len(basis)))
    for row in weights:
        chosen = rng.choice(len(basis), sparsity, replace=False)
        row[chosen] = rng.choice([-1, 1], sparsity) * rng.uniform(1, 2, sparsity)
    return basis.combine(weights)


def setting(rng, points=128, count=50, **space):
    space = fs.Space(np.linspace(0, 1, points), **space)
    basis = cosine(space, 128)
    sensors = fs.Sensors.points(space, rng.choice(points, count, replace=False))
    return basis, sensors, sparse_fields(rng, basis)


@pytest.mark.parametrize("points", [128, 256, 1000])
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_five_of_128_cosines_come_back_from_fifty_points(points, unit, rng):
    basis, sensors, fields = setting(rng, points)
    estimate = L1().estimator(basis, sensors)(sensors.read(unit * fields))
    np.testing.assert_allclose(estimate.field / unit, fields, atol=1e-7)
    assert estimate.std is None


@pytest.mark.parametrize("settings", [L1("omp"), L1("omp", sparsity=8), L1("lasso", 1e-8)])
def test_the_other_methods_recover_them_too(settings, rng):
    basis, sensors, fields = setting(rng, count=60)
    estimate = settings.estimator(basis, sensors)(sensors.read(fields))
    np.testing.assert_allclose(estimate.field, fields, atol=1e-6)


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_thresholding_finds_the_support_under_noise(threshold, rng):
    basis, sensors, fields = setting(rng, count=110)
    readings = sensors.read(fields) + 0.01 * rng.standard_normal((10, 110))
    found = L1("stlsq", threshold=threshold).estimator(basis, sensors)(readings).coefficients
    np.testing.assert_array_equal(found != 0, np.abs(basis.project(fields)) > 0.5)


@pytest.mark.parametrize("seed", range(4))
def test_basis_pursuit_is_the_linear_programme_even_where_nothing_is_sparse(seed):
    rng = np.random.default_rng(seed)
    observed, readings = rng.standard_normal((90, 30)), rng.standard_normal((3, 30))
    for found, target in zip(lasso(Stored(observed), readings, 0.0), readings, strict=True):
        parts = linprog(np.ones(180), A_eq=np.hstack([observed.T, -observed.T]), b_eq=target).x
        np.testing.assert_allclose(found, parts[:90] - parts[90:], atol=1e-6)


def test_basis_pursuit_settles_among_very_many_modes(rng):
    observed, readings = rng.standard_normal((12000, 150)), rng.standard_normal((1, 150))
    found = lasso(Stored(observed), readings, 0.0)[0]
    np.testing.assert_allclose(found @ observed, readings[0], atol=1e-6)
    dual = np.linalg.solve(observed[found != 0], np.sign(found[found != 0]))
    assert np.abs(observed @ dual).max() < 1 + 1e-4


@pytest.mark.parametrize("shape", [(90, 30), (20, 60)])
@pytest.mark.parametrize("penalty", [0.3, 5.0, 1e4])
def test_lasso_matches_coordinate_descent(shape, penalty, rng):
    observed, readings = rng.standard_normal(shape), rng.standard_normal((4, shape[1]))
    peer = Lasso(penalty / (2 * shape[1]), fit_intercept=False, tol=1e-12, max_iter=10**6)
    expected = peer.fit(observed.T, readings.T).coef_
    np.testing.assert_allclose(lasso(Stored(observed), readings, penalty), expected, atol=1e-5)


def test_readings_that_no_field_fits_get_least_squares(rng):
    observed, readings = rng.standard_normal((6, 40)), rng.standard_normal((3, 40))
    expected = np.linalg.lstsq(observed.T, readings.T)[0].T
    np.testing.assert_allclose(lasso(Stored(observed), readings, 0.0), expected, atol=1e-7)


def test_nearly_dependent_modes_still_fit_the_readings(rng):
    space = fs.Space(np.linspace(0, 1, 200))
    sensors, field = fs.Sensors.points(space, np.arange(0, 200, 7)), np.sin(9 * space.points[:, 0])
    estimate = L1().estimator(rbf(space, 100, width=0.1), sensors)(sensors.read(field))
    np.testing.assert_allclose(estimate.field, field, atol=1e-2)


@pytest.mark.parametrize("method", ["auto", "omp"])
def test_noise_sets_the_sparsity_and_weighs_each_sensor(method, rng):
    basis, sensors, fields = setting(rng, count=80)
    noise = np.where(np.arange(80) < 10, 1.0, 0.005)
    readings = sensors.read(fields) + noise * rng.standard_normal((10, 80))
    estimate = L1(method).estimator(basis, sensors, noise)(readings)
    assert np.std(estimate.field - fields) < 0.01
    assert np.count_nonzero(estimate.coefficients, axis=1).max() <= 12


def test_a_missing_reading_is_a_sensor_less(rng):
    basis, sensors, fields = setting(rng)
    readings = sensors.read(fields) + 0.01 * rng.standard_normal((10, 50))
    readings[3, :7], readings[4] = np.nan, np.nan
    estimate = L1().estimator(basis, sensors, 0.01)(readings)
    alone = L1().estimator(basis, sensors[7:], 0.01)(readings[3, 7:])
    np.testing.assert_allclose(estimate.field[3], alone.field, atol=1e-10)
    np.testing.assert_array_equal(estimate.field[4], basis.mean)


def test_vector_probes_with_a_mask_and_a_mean(rng):
    valid = np.arange(80) % 9 > 0
    space = fs.Space(np.arange(80), components=2, scales=[1, 1e-6], valid=valid)
    plain = cosine(space, 100)
    basis = fs.Basis(space, np.asarray(plain.modes), mean=rng.random(160))
    fields = (sparse_fields(rng, plain, sparsity=4) + basis.mean).reshape(10, 80, 2)
    sensors = fs.Sensors.points(space, rng.choice(np.flatnonzero(valid), 40, replace=False))
    rebuilt = L1().estimator(basis, sensors)(sensors.read(fields)).field
    np.testing.assert_allclose(rebuilt[:, valid], fields[:, valid], atol=1e-4)
    assert np.isnan(rebuilt[:, ~valid]).all()


def test_wavelets_come_back_from_random_projections(rng):
    basis = wavelet(fs.Space(np.arange(201)))
    sensors, fields = random_projections(basis.space, 60), sparse_fields(rng, basis)
    rebuilt = L1().estimator(basis, sensors)(sensors.read(fields)).field
    np.testing.assert_allclose(rebuilt, fields, atol=1e-7)


def test_the_transform_gives_what_the_stored_readings_give(rng, monkeypatch):
    basis, sensors, fields = setting(rng)
    readings, noise = sensors.read(fields), rng.uniform(0.01, 0.02, 50)
    readings[2, 5] = np.nan
    expected = L1(penalty=0.02).estimator(basis, sensors, noise)(readings).field
    penalty = L1().estimator(basis, sensors, noise).penalty()
    monkeypatch.setattr(sparse, "STORED_VALUES", 0)
    found = L1(penalty=0.02).estimator(basis, sensors, noise)(readings).field
    np.testing.assert_allclose(found, expected, atol=1e-10)
    assert L1().estimator(basis, sensors, noise).penalty() == pytest.approx(penalty, rel=0.05)


def test_a_sparse_image_comes_back_among_all_its_262144_cosines(rng):
    space = fs.Space(np.indices((512, 512)).reshape(2, -1).T, shape=(512, 512))
    basis, sensors = cosine(space), fs.Sensors.points(space, rng.choice(512**2, 700, replace=False))
    field = sparse_fields(rng, basis, 1, 12)
    rebuilt = L1().estimator(basis, sensors)(sensors.read(field)).field
    assert np.linalg.norm(rebuilt - field) < 1e-6


def test_an_estimator_works_from_its_fields_alone(rng):
    basis, sensors, fields = setting(rng)
    estimator = L1().estimator(basis, sensors, 0.01)
    copy, readings = assembled(type(estimator), **contents(estimator)), sensors.read(fields)
    np.testing.assert_array_equal(copy(readings).field, estimator(readings).field)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "ridge"}, "Unknown l1 method"),
        ({"sparsity": 3}, "method='omp'"),
        ({"method": "basis-pursuit", "penalty": 1}, "method='lasso'"),
        ({"penalty": -1}, "not negative"),
        ({"penalty": [1, 2]}, "one number"),
        ({"method": "omp", "sparsity": 2.5}, "whole number"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(fs.FewsenseError, match=message):
        L1(**settings)


@pytest.mark.parametrize(
    ("counts", "row"),
    [
        ((8, 8, 8), (1, "l2", (8, 8))),
        ((7, 8, 8), (2, "l1", (7, 7))),
        ((7, 8, 20), (3, "l1", (7, 7))),
        ((12, 8, 20), (4, "l1", (8, 12))),
        ((20, 8, 20), (5, "l2", (8, 20))),
    ],
)
def test_table_one(counts, row):
    assert choose_recovery(*counts) == sparse.Recovery(*row)
