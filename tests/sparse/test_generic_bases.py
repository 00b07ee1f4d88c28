import tracemalloc

import numpy as np
import pytest
from fields import smooth
from scipy import sparse

import fewsense as fs
from fewsense.bases import cosine, fourier, learned, rbf, separable, transforms, wavelet
from fewsense.sensors.projections import random_projections

TRANSFORMS = [cosine, fourier, wavelet]


def grid(*shape, **settings):
    return fs.Space(np.indices(shape).reshape(len(shape), -1).T, shape=shape, **settings)


def awkward(rng):
    valid = rng.random((63, 2)) > 0.15
    return grid(7, 9, inner=rng.uniform(1, 3, 63), components=2, scales=[1, 40.0], valid=valid)


@pytest.mark.parametrize("make", TRANSFORMS)
@pytest.mark.parametrize("shape", [(1,), (2,), (16,), (23,), (6, 11), (3, 1, 4)])
def test_a_complete_basis_is_orthonormal_and_starts_with_a_constant(make, shape):
    space = grid(*shape, inner=np.full(np.prod(shape), 0.3), components=2, scales=[1, 9.0])
    basis = make(space)
    modes = np.asarray(basis.modes)
    assert basis.orthonormal
    np.testing.assert_allclose(space.apply(modes) @ modes.T, np.eye(space.size), atol=1e-10)
    assert np.ptp(modes[0, ::2]) < 1e-10


def test_the_functions_are_the_textbook_ones():
    space, i = fs.Space(np.linspace(2, 3, 12)), np.arange(12)
    waves = np.cos(np.pi * np.arange(1, 12)[:, None] * (i + 0.5) / 12) / np.sqrt(6)
    np.testing.assert_allclose(np.asarray(cosine(space).modes)[1:], waves, atol=1e-12)
    waves = [f(2 * np.pi * k * i / 12) / np.sqrt(6) for k in (1, 2) for f in (np.cos, np.sin)]
    np.testing.assert_allclose(np.asarray(fourier(space, 5).modes)[1:], waves, atol=1e-12)
    haar = wavelet(grid(4), family="haar").modes
    np.testing.assert_allclose(haar[1], [0.5, 0.5, -0.5, -0.5])
    np.testing.assert_allclose(haar[3], np.array([0, 0, 1, -1]) / np.sqrt(2), atol=1e-15)


@pytest.mark.parametrize("make", TRANSFORMS)
@pytest.mark.parametrize("modes", [5, 30, None])
@pytest.mark.parametrize("table", [0, 2**24])
def test_the_operator_acts_like_its_matrix(make, modes, table, rng, monkeypatch):
    monkeypatch.setattr(separable, "TABLE_VALUES", table)
    space = awkward(rng)
    basis = make(space, modes)
    dense = fs.Basis(space, basis.combine(np.eye(len(basis))))
    fields, variances = rng.standard_normal((3, space.size)), rng.random(len(basis))
    probes, mixed = fs.Sensors.points(space, [3, 60, 17, 8]), random_projections(space, 9)
    for ours, theirs in [
        (np.asarray(basis.modes), dense.modes),
        (basis.modes[:, 10:40], dense.modes[:, 10:40]),
        (basis.observe(probes), dense.observe(probes)),
        (basis.observe(mixed), dense.observe(mixed)),
        (basis.correlate(fields), dense.correlate(fields)),
        (basis.spread(variances), dense.spread(variances)),
        (basis.squares(space.weights), dense.squares(space.weights)),
        (basis.gram, dense.gram),
        (basis.leading(4).observe(probes), dense.leading(4).observe(probes)),
        (basis.combine(basis.project(fields)), dense.combine(dense.project(fields))),
    ]:
        np.testing.assert_allclose(ours, theirs, atol=1e-7)


def test_many_modes_under_a_mask_are_projected_by_iteration(rng, monkeypatch):
    space = awkward(rng)
    basis, fields = cosine(space, 40), rng.standard_normal((3, space.size))
    exact = basis.project(fields)
    monkeypatch.setattr(transforms, "FEW_MODES", 0)
    np.testing.assert_allclose(basis.project(fields), exact, atol=1e-3)


@pytest.mark.parametrize("make", TRANSFORMS)
def test_a_complete_basis_of_a_large_grid_takes_little_memory(make, rng):
    space, field = grid(512, 512), rng.standard_normal((1, 512 * 512))
    tracemalloc.start()
    basis = make(space)
    rebuilt, spread = basis.combine(basis.project(field)), basis.spread(np.ones(len(basis)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    np.testing.assert_allclose(rebuilt, field, atol=1e-9)
    np.testing.assert_allclose(spread, 1.0)
    candidates = fs.Sensors.points(space)
    assert len(fs.place(fs.Prior.gappy(basis), candidates, "random", 20).chosen) == 20
    for criterion in ("qr", "variance", "d-optimal"):
        with pytest.raises(fs.FewsenseError, match="random placement"):
            fs.place(fs.Prior.gappy(basis), candidates, criterion, 20)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cosine(fs.Space([0.0, 1, 2, 5])), "evenly spaced"),
        (lambda: fourier(fs.Space([[0, 0], [1, 0], [0, 1]], shape=(3,))), "needs a grid"),
        (lambda: cosine(grid(4), 5), "only as many"),
        (lambda: wavelet(grid(8), family="bior2.2"), "orthogonal wavelet"),
        (lambda: wavelet(grid(8), family="nothing"), "orthogonal wavelet"),
        (lambda: rbf(grid(8), 9), "at most 8"),
        (lambda: rbf(grid(8), 3, width=0), "above zero"),
        (lambda: np.asarray(cosine(grid(200, 200)).modes), "fewer modes"),
        (lambda: learned(cosine(grid(8)), np.ones((5, 8))), "constant"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(fs.FewsenseError, match=message):
        call()


def test_radial_functions_are_gaussians_that_fit_smooth_scattered_fields(rng):
    points = rng.random((400, 2))
    space = fs.Space(points, components=2)
    bump = rbf(space, 3, width=0.2).modes[2].reshape(-1, 2)
    distances = np.square(points - points[np.argmax(bump[:, 0])]).sum(axis=1)
    np.testing.assert_allclose(bump[:, 0] / bump.max(), np.exp(-distances / 0.08), atol=1e-12)
    assert not bump[:, 1].any()
    basis, field = rbf(space, 80), np.sin(3 * points + points[:, ::-1])
    assert np.abs(basis.combine(basis.project(field)) - field.ravel()).mean() < 0.02


def test_an_orthonormal_basis_learns_its_coefficients_variances(rng):
    fields = smooth(rng)
    basis = learned(cosine(grid(60), 12), fields)
    np.testing.assert_allclose(basis.mean, fields.mean(axis=0))
    np.testing.assert_allclose(basis.field_variance, fields.var(axis=0, ddof=1))
    plain = fields @ np.asarray(basis.modes).T
    np.testing.assert_allclose(basis.variances, plain.var(axis=0, ddof=1))


@pytest.mark.parametrize("samples", [6, 40])
def test_rotation_keeps_the_span_and_makes_coefficients_uncorrelated(samples, rng):
    fields, plain = smooth(rng, samples), rbf(grid(60), 10)
    basis = learned(plain, fields)
    np.testing.assert_allclose(basis.modes @ basis.modes.T, np.eye(10), atol=1e-10)
    np.testing.assert_allclose(plain.combine(plain.project(basis.modes)), basis.modes, atol=1e-8)
    covariance = np.cov(basis.project(fields).T)
    np.testing.assert_allclose(covariance, np.diag(basis.variances), atol=1e-9)
    assert (np.diff(basis.variances) <= 0).all()


def test_a_large_masked_span_is_cut_to_what_the_snapshots_reach(rng):
    fields = smooth(rng, 8, 1500)
    fields[:, 100:200] = np.nan
    basis, reference = learned(cosine(grid(1500)), fields), fs.bases.pod(fields, grid(1500))
    np.testing.assert_allclose(basis.variances[:7], reference.variances)
    assert not basis.modes[:, 100:200].any()


def test_the_most_energetic_functions_are_kept(rng):
    whole = cosine(grid(8, 8))
    weights = np.zeros((30, 64))
    weights[:, [50, 3, 21]] = rng.standard_normal((30, 3)) * [9, 3, 1]
    basis = learned(whole, whole.combine(weights), keep=3)
    np.testing.assert_allclose(np.asarray(basis.modes), np.asarray(whole.modes)[[50, 3, 21]])


@pytest.mark.parametrize("make", [*TRANSFORMS, rbf])
@pytest.mark.parametrize("criterion", ["variance", "d-optimal", "qr", "random"])
@pytest.mark.parametrize("inner", ["none", "weights", "matrix"])
def test_every_basis_serves_every_placement_and_linear_estimator(make, criterion, inner, rng):
    stiffness = sparse.diags_array([-1, 3.0, -1], offsets=[-1, 0, 1], shape=(60, 60))
    inner = {"none": None, "weights": rng.uniform(1, 2, 60), "matrix": stiffness}[inner]
    space, fields = grid(60, inner=inner, components=2), smooth(rng, 70, components=2, decay=0.5)
    basis = learned(make(space, 16), fields[:60])
    sensors = fs.place(fs.Prior.kriging(basis), fs.Sensors.points(space), criterion, 30).sensors
    for prior in (fs.Prior.kriging(basis), fs.Prior.gappy(basis, 1e-3), fs.Prior.pbdw(basis)):
        estimate = fs.Estimator(prior, sensors)(sensors.read(fields[60:]))
        assert np.std(estimate.field - fields[60:]) < 0.5 * np.std(fields[60:] - fields.mean(0))
        assert estimate.std is None or np.isfinite(estimate.std).all()
