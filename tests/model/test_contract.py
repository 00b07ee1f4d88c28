"""Every basis with every placement and estimator: it works and survives a file, or says why not."""

from itertools import product

import numpy as np
import pytest

import fewsense as fs
from fewsense.placement.place import CRITERIA

BASES = ["pod", "elm", "fourier", "cosine", "wavelet", "rbf"]
ESTIMATORS = ["auto", "kriging", "gappy", "l1", "pbdw"]


@pytest.fixture(scope="module")
def fields():
    random = np.random.default_rng(0)
    y, x = np.meshgrid(*2 * [np.arange(16) / 16], indexing="ij")
    waves = [f(2 * np.pi * axis) for axis in (x, y) for f in (np.sin, np.cos)]
    values = 2 + np.tensordot(random.standard_normal((30, 4)) * [1, 0.8, 0.6, 0.4], waves, 1)
    values += 0.01 * random.standard_normal(values.shape)
    values[:, 0, :3] = np.nan
    return values


@pytest.mark.parametrize(
    ("basis", "placement", "estimator"), list(product(BASES, CRITERIA, ESTIMATORS))
)
def test_combination(fields, tmp_path, basis, placement, estimator):
    modes = 6 if basis in ("pod", "elm") else 16
    options = {"basis": basis, "placement": placement, "estimator": estimator, "modes": modes}
    if placement.startswith("collective"):  # without coupling it takes the loudest points only
        options["inner"] = "h1"
    model = fs.fit(fields[:10], 32, noise=0.01, refine=False, **options)
    assert model.sites["point"].is_unique and model.sites["point"].min() > 2
    readings = model.measure(fields[24:])
    readings[0, 1] = np.nan
    result = model.reconstruct(readings)
    np.testing.assert_array_equal(np.isnan(result.field), np.isnan(fields[24:]))
    spread = np.nanstd(fields[24:] - fields[:10].mean(0))
    assert (
        np.sqrt(np.nanmean((result.field - fields[24:]) ** 2))
        < (0.1 if modes == 6 else 0.9) * spread
    )
    assert (result.std is None) == (estimator not in ("auto", "kriging"))
    fs.save(model, tmp_path / "model")
    again = fs.load(tmp_path / "model").reconstruct(readings)
    np.testing.assert_array_equal(again.field, result.field)
    np.testing.assert_array_equal(again.std, result.std)


@pytest.mark.parametrize(("basis", "estimator"), list(product(BASES, ESTIMATORS)))
def test_default_modes_and_placement(fields, basis, estimator):
    model = fs.fit(fields[:20], 40, basis=basis, estimator=estimator)
    assert model.evaluate(fields[20:])["error"].item() < (0.1 if basis in ("pod", "elm") else 0.9)


@pytest.mark.parametrize("basis", ["fourier", "cosine", "wavelet"])
def test_a_transform_needs_a_grid(rng, basis):
    with pytest.raises(fs.FewsenseError, match="grid"):
        fs.fit(rng.random((9, 30)), 5, points=rng.random((30, 2)), basis=basis)


def test_l1_recovers_sparse_cosines(rng):
    cosines = np.cos(np.pi * np.arange(128)[:, None] * (np.arange(128) + 0.5) / 128)
    amplitudes = np.zeros((30, 128))
    for row in amplitudes:
        row[rng.choice(128, 5, replace=False)] = rng.standard_normal(5)
    signals = amplitudes @ cosines
    model = fs.fit(signals[:20], 50, basis="cosine", placement="random", estimator="l1", noise=0)
    np.testing.assert_allclose(
        model.reconstruct(model.measure(signals[20:])).field, signals[20:], atol=1e-3
    )


def test_tikhonov_by_cross_validation_beats_none(fields):
    options = {"modes": 8, "placement": "random", "noise": 0.3}
    plain, damped = (
        fs.fit(fields[:20], 8, estimator=fs.Gappy(ridge), **options)
        .evaluate(fields[20:])["error"]
        .item()
        for ridge in (0, "cv")
    )
    assert damped < 0.7 * plain


def test_pbdw_on_a_mesh_with_averages_reaches_its_beta(tmp_path):
    from fewsense.problems.checkerboard import checkerboard

    board = checkerboard(60, 17)
    options = {"points": board.space.points, "cells": board.space.cells, "inner": "h1_0"}
    model = fs.fit(
        board.snapshots[:50], until_beta=0.6, modes=5, noise=0, estimator="pbdw",
        candidates=fs.Averages([0.02, 0.2]), **options,
    )  # fmt: skip
    fs.save(model, tmp_path / "model")
    model, truth = fs.load(tmp_path / "model"), board.snapshots[50:]
    assert model.placement.beta >= 0.6 and "radius is 0.2" in " ".join(model.notes)
    field = model.reconstruct(model.measure(truth)).field
    np.testing.assert_allclose(model.measure(field), model.measure(truth), atol=1e-12)
    assert (board.space.norms(field - truth) <= model.placement.stability.bound(truth)).all()


def test_pbdw_with_too_few_sensors_is_refused(fields):
    with pytest.raises(fs.FewsenseError, match="β = 0"):
        fs.fit(fields, 3, modes=4, estimator="pbdw")


def test_a_layout_that_is_worse_than_none_is_not_passed_in_silence(fields):
    with pytest.warns(UserWarning, match="times that of the mean field"):
        model = fs.fit(fields, installed=[20, 21, 22, 23], modes=4, estimator="gappy")
    assert "times that of the mean field" in model.notes[-1]


def test_a_basis_of_ones_own(fields):
    space = fs.Space(np.arange(256.0))
    basis = fs.bases.pod(fields[:20].reshape(20, -1), space, 4)
    for estimator in ESTIMATORS:
        model = fs.fit(fields[:20], 8, basis=basis, estimator=estimator)
        assert model.evaluate(fields[20:])["error"].item() < 0.1, estimator
