import numpy as np
import pytest
from fields import smooth
from scipy import sparse

import fewsense as fs
from fewsense.bases import spectrum, survey


def line(count, **options):
    return fs.Space(np.linspace(0, 1, count), **options)


def stiffness(count):
    return sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(count, count))


def graded(rng, samples, points, values):
    left = np.linalg.qr(rng.standard_normal((samples, len(values))))[0]
    right = np.linalg.qr(rng.standard_normal((points, len(values))))[0]
    return (left * values) @ right.T, right.T


@pytest.mark.parametrize("shape", [(30, 80), (90, 20), (12, 3000)])
@pytest.mark.parametrize("inner", ["none", "weights", "matrix"])
@pytest.mark.parametrize("centre", [True, False])
def test_matches_the_svd_in_any_inner_product(rng, shape, inner, centre):
    fields, count = smooth(rng, *shape), shape[1]
    given = {"none": None, "weights": rng.uniform(0.1, 2, count), "matrix": stiffness(count)}[inner]
    space = line(count, inner=given)
    basis = fs.bases.pod(fields, space, 6, centre=centre)
    data = fields - centre * fields.mean(0)
    squares, vectors = np.linalg.eigh(space.apply(data) @ data.T)
    expected = (vectors / np.sqrt(np.abs(squares)))[:, :-7:-1].T @ data
    np.testing.assert_allclose(np.abs(space.apply(basis.modes) @ expected.T), np.eye(6), atol=1e-8)
    np.testing.assert_allclose(basis.variances, squares[:-7:-1] / (len(fields) - centre))
    np.testing.assert_allclose(basis.mean, centre * fields.mean(0))


@pytest.mark.parametrize("shape", [(30, 400), (400, 30)])
def test_keeps_modes_far_below_what_a_gram_matrix_shows(rng, shape):
    values = np.logspace(0, -10, 11)
    fields, modes = graded(rng, *shape, values)
    basis = fs.bases.pod(fields, line(shape[1]), 11, centre=False)
    np.testing.assert_allclose(np.sqrt(basis.variances * shape[0]), values, rtol=1e-4)
    np.testing.assert_allclose(np.abs(basis.modes @ modes.T), np.eye(11), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(20, 500), (500, 20)])
def test_rank_is_not_inflated_by_rounding_on_an_offset(rng, dtype, shape):
    fields = (300 + rng.standard_normal((shape[0], 3)) @ rng.standard_normal((3, shape[1]))).astype(
        dtype
    )
    basis = fs.bases.pod(fields, line(shape[1]), 10)
    np.testing.assert_allclose(basis.modes @ basis.modes.T, np.eye(3), atol=1e-9)


def test_energy_share_keeps_the_fewest_modes_that_hold_it(rng):
    fields, _ = graded(rng, 20, 50, np.sqrt([0.5, 0.3, 0.15, 0.05]))
    counts = [
        len(fs.bases.pod(fields, line(50), energy=e, centre=False)) for e in (0.4, 0.8, 0.9, 1)
    ]
    assert counts == [1, 2, 3, 4]


def test_signs_do_not_depend_on_the_order_of_snapshots_or_points(rng):
    fields, order = smooth(rng), rng.permutation(60)
    first = fs.bases.pod(fields, line(60), 8)
    second = fs.bases.pod(rng.permutation(fields)[:, order], line(60), 8)
    np.testing.assert_allclose(second.modes, first.modes[:, order], atol=1e-8)


def test_masked_points_do_not_change_the_modes_elsewhere(rng):
    fields = smooth(rng, components=2)
    fields[:, 10:20] = np.nan
    basis = fs.bases.pod(fields, line(60, components=2), 5)
    plain = fs.bases.pod(np.delete(fields, np.s_[10:20], 1), line(50, components=2), 5)
    np.testing.assert_allclose(np.delete(basis.modes, np.s_[20:40], 1), plain.modes, atol=1e-10)
    assert not basis.modes[:, 20:40].any()


def test_iteration_on_long_data_finds_the_same_modes(rng, monkeypatch):
    fields = smooth(rng, 200, 300) + 1e-3 * rng.standard_normal((200, 300))
    exact = fs.bases.pod(fields, line(300), 8)
    monkeypatch.setattr(survey, "LONGEST_GRAM", 50)
    monkeypatch.setattr(spectrum, "LONGEST_GRAM", 50)
    np.testing.assert_allclose(fs.bases.pod(fields, line(300), 8).modes, exact.modes, atol=1e-6)
    share = exact.variances[:6].sum() / fields.var(0, ddof=1).sum()
    assert len(fs.bases.pod(fields, line(300), energy=share - 1e-6)) == 6


def test_remainder_predicts_what_the_modes_miss_in_new_fields(rng):
    fields = smooth(rng, 620, 200, decay=0.93, terms=80)
    basis = fs.bases.pod(fields[:20], line(200))
    missed = fields[20:] - basis.mean - basis.combine(basis.project(fields[20:]))
    assert basis.remainder.sum() == pytest.approx(np.mean(missed**2, 0).sum(), rel=0.35)


def test_orthonormalising_keeps_the_span_and_drops_dependent_modes(rng):
    space, modes = line(40, inner=stiffness(40)), rng.standard_normal((4, 40))
    basis = fs.Basis(space, np.vstack([modes, modes[0] + modes[1]])).orthonormalised()
    np.testing.assert_allclose(space.apply(basis.modes) @ basis.modes.T, np.eye(4), atol=1e-12)
    np.testing.assert_allclose(basis.combine(basis.project(modes)), modes, atol=1e-12)


@pytest.mark.parametrize(
    "matrix",
    [
        sparse.diags_array([-1.0, 2.5, -0.5], offsets=[-1, 0, 1], shape=(9, 9)),
        sparse.diags_array([-2.0, 1.0, -2.0], offsets=[-1, 0, 1], shape=(9, 9)),
        sparse.diags_array([[-0.1] * 8, [0.1, *[0.2] * 7, 0.1], [-0.1] * 8], offsets=[-1, 0, 1]),
    ],
    ids=["asymmetric", "indefinite", "singular"],
)
def test_a_matrix_that_is_no_inner_product_is_refused(matrix):
    with pytest.raises(fs.FewsenseError, match="positive definite"):
        line(9, inner=matrix)
