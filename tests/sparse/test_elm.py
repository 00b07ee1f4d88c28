import numpy as np
import pytest
from fields import smooth

import fewsense as fs
from fewsense.assessment import recovery
from fewsense.bases import autoencoder, elm
from fewsense.problems.wake import load_wake
from fewsense.sensors.projections import random_projections

LINE = fs.Space(np.linspace(0, 1, 60))
PLAIN = {
    "gaussian": lambda z: np.exp(-(z**2)),
    "tanh": np.tanh,
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
}


@pytest.mark.parametrize("activation", PLAIN)
def test_the_network_follows_the_papers_equations(activation, rng):
    fields = smooth(rng, components=2)
    space = fs.Space(LINE.points, components=2)
    network = autoencoder(fields, space, 7, activation=activation, scale=2.0)
    x = (fields - fields.mean(axis=0)).reshape(40, -1)
    hidden = PLAIN[activation](x @ network.weights.T + network.biases)
    modes = np.linalg.pinv(hidden) @ x
    np.testing.assert_allclose(network.encode(fields), hidden, atol=1e-12)
    np.testing.assert_allclose(network.basis.modes, modes, atol=1e-9)
    assert network.training_error == pytest.approx(np.sum((x - hidden @ modes) ** 2) / np.sum(x**2))
    projected = x @ np.linalg.pinv(modes) @ modes
    assert network.projection_error == pytest.approx(np.sum((x - projected) ** 2) / np.sum(x**2))
    assert network.projection_error < network.training_error


def test_the_scale_is_the_spread_of_a_nodes_input(rng):
    fields = smooth(rng, 400)
    network = autoencoder(fields, LINE, 400, scale=3.0)
    assert np.std((fields - fields.mean(axis=0)) @ network.weights.T) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0.0), (1e12, 0.0), (1.0, 1e5)])
def test_units_and_offsets_change_nothing(unit, offset, rng):
    fields = smooth(rng)
    moved = elm(unit * fields + offset, LINE, 6)
    np.testing.assert_allclose(moved.modes / unit, elm(fields, LINE, 6).modes, atol=1e-5)


@pytest.mark.parametrize("centre", [True, False])
def test_no_node_underflows(centre, rng):
    fields = smooth(rng, 8) + 50
    network = autoencoder(fields, LINE, 8, scale=1000.0, centre=centre)
    assert np.ptp(network.encode(fields), axis=0).min() >= 1e-12
    assert network.training_error < 1


def test_seeds_repeat_and_masked_points_stay_out(rng):
    fields = smooth(rng)
    fields[:, :4] = np.nan
    first, again, other = (elm(fields, LINE, 5, seed=seed).modes for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert not first[:, :4].any()


def test_the_orthogonal_variant_is_ordered_by_energy_and_nears_pod(rng):
    fields = smooth(rng)
    basis, best = elm(fields, LINE, 14, orthogonal=True), fs.bases.pod(fields, LINE, 4)
    np.testing.assert_allclose(basis.modes @ basis.modes.T, np.eye(len(basis)), atol=1e-10)
    np.testing.assert_allclose(basis.variances[:4], best.variances, rtol=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"modes": 41}, "at most 40"),
        ({"modes": 3, "activation": "relu"}, "Unknown activation"),
        ({"modes": 3, "scale": "huge"}, "Unknown scale"),
        ({"modes": 3, "scale": 0}, "from 1e-6 to 1000"),
    ],
)
def test_refusals(settings, message, rng):
    with pytest.raises(fs.FewsenseError, match=message):
        elm(smooth(rng), LINE, **settings)


def test_k95_of_the_wake():
    wake = load_wake().isel(x=slice(None, None, 2), y=slice(None, None, 2))
    fields = np.stack([wake.u, wake.v], axis=-1).reshape(len(wake.time), -1, 2)
    space = fs.Space(np.arange(fields.shape[1]), components=2)
    assert recovery.pod_k95(fields, space) == 2
    assert recovery.elm_k95(fields, space) <= 8
    assert 80 <= recovery.elm_k95(fields, space, scale="paper") <= 130


def test_coherence_runs_from_one_to_the_root_of_the_size():
    space = fs.Space(np.arange(64))
    points, spikes = fs.Sensors.points(space), fs.Basis(space, 7 * np.eye(64))
    assert recovery.coherence(fs.bases.fourier(space, 1), points) == pytest.approx(1)
    assert recovery.coherence(fs.bases.fourier(space), points) == pytest.approx(np.sqrt(2))
    assert recovery.coherence(spikes, points) == pytest.approx(8)
    assert recovery.coherence(spikes, random_projections(space, 20)) < 4.5


def test_condition_number_energy_and_normalised_errors(rng):
    fields, sensors = smooth(rng), fs.Sensors.points(LINE, np.arange(0, 60, 7))
    basis, x = fs.bases.pod(fields, LINE, 5), fields - fields.mean(axis=0)
    values = np.linalg.svd(basis.modes[:, ::7], compute_uv=False)
    assert recovery.condition_number(basis, sensors) == pytest.approx(values[0] / values[-1])
    assert recovery.condition_number(basis, sensors[:4]) == np.inf
    squares = np.linalg.svd(x, compute_uv=False) ** 2
    np.testing.assert_allclose(recovery.energy(basis, fields), squares.cumsum()[:5] / squares.sum())
    rebuilt = fs.Estimator(fs.Prior.gappy(basis), sensors)(sensors.read(fields)).field
    assert recovery.mean_square_error(LINE, fields, rebuilt) == pytest.approx(
        np.mean((fields - rebuilt) ** 2)
    )
    expected = np.sum((fields - rebuilt) ** 2) / np.array([squares[2:].sum(), squares[5:].sum()])
    found = recovery.normalised_errors(fields, rebuilt, basis, basis.leading(2))
    np.testing.assert_allclose(found, expected)
