import numpy as np
import pytest
from fields import smooth
from scipy.linalg import block_diag

import fewsense as fs
from fewsense.estimation import kalman
from fewsense.estimation.dynamics import Dynamics, learn_dynamics
from fewsense.estimation.faults import Screen
from fewsense.priors.localised import Localisation

STEPS, STATE = 40, 3


@pytest.fixture
def setting(rng, monkeypatch):
    monkeypatch.setattr(kalman, "BREAK", np.inf)  # these readings follow no dynamics
    space = fs.Space(np.linspace(0, 1, 60))
    prior = fs.Prior.kriging(fs.bases.pod(smooth(rng), space, 6))
    root = 0.3 * rng.standard_normal((STATE, STATE))
    turn = 0.9 * np.linalg.qr(rng.standard_normal((STATE, STATE)))[0]
    dynamics = Dynamics(
        np.sqrt(prior.variances[:STATE]), turn, rng.normal(0, 0.1, STATE), root @ root.T
    )
    readings = rng.standard_normal((STEPS, 4))
    readings[5, 1], readings[9] = np.nan, np.nan
    return (
        dynamics,
        fs.Estimator(prior, fs.Sensors.points(space, [3, 20, 41, 55]), 0.1).system,
        readings,
    )


def conditioned(dynamics, system, readings):
    """Condition the joint Gaussian of all coefficients at all times on all readings."""
    steps, modes, forward = len(readings), len(system.observed), dynamics.transition.T
    powers = [np.linalg.matrix_power(forward, k) for k in range(steps)]
    spread = np.block([[powers[t - s] * (t >= s) for s in range(steps)] for t in range(steps)])
    states = spread @ block_diag(np.eye(STATE), *[dynamics.disturbance] * (steps - 1)) @ spread.T
    lift = np.kron(np.eye(steps), np.eye(modes, STATE) * dynamics.sizes)
    tail = np.r_[np.zeros(STATE), system.prior.variances[STATE:]]
    covariance = lift @ states @ lift.T + np.diag(np.tile(tail, steps))
    mean = lift @ spread @ np.r_[np.zeros(STATE), np.tile(dynamics.drift, steps - 1)]
    known = ~np.isnan(readings.ravel())
    observed = np.kron(np.eye(steps), system.observed.T)[known]
    scatter = np.kron(np.eye(steps), system.scatter)[np.ix_(known, known)]
    gain = covariance @ observed.T @ np.linalg.inv(observed @ covariance @ observed.T + scatter)
    variances = np.diag(covariance - gain @ observed @ covariance).reshape(steps, modes)
    return (mean + gain @ (readings.ravel()[known] - observed @ mean)).reshape(
        steps, modes
    ), variances


@pytest.mark.parametrize("stretch", [2000, 7])
def test_the_smoother_matches_the_joint_gaussian(setting, monkeypatch, stretch):
    monkeypatch.setattr(kalman, "STRETCH", stretch)
    dynamics, system, readings = setting
    found = kalman.Kalman(dynamics, system)(readings, np.arange(STEPS) > 0)
    expected, variances = conditioned(dynamics, system, readings)
    np.testing.assert_allclose(found.correction, expected, atol=2e-3)
    np.testing.assert_allclose(
        found.doubt, variances.sum(1) + system.prior.basis.remainder.sum(), rtol=1e-3
    )


def test_the_filter_matches_conditioning_on_the_past(setting):
    dynamics, system, readings = setting
    found = kalman.Kalman(dynamics, system)(readings, np.arange(STEPS) > 0, smooth=False)
    for step in (0, 5, 9, 30):
        expected = conditioned(dynamics, system, readings[: step + 1])[0][-1]
        np.testing.assert_allclose(found.correction[step], expected, atol=2e-3)


def test_dynamics_are_recovered_from_a_long_series(rng):
    turn, states = 0.9 * np.linalg.qr(rng.standard_normal((3, 3)))[0], [np.zeros(3)]
    for _ in range(4000):
        states.append(states[-1] @ turn + rng.normal(0, np.sqrt(0.19), 3))
    dynamics = learn_dynamics(np.array(states), np.arange(4001) > 0, 3)
    np.testing.assert_allclose(dynamics.transition, turn, atol=0.06)
    np.testing.assert_allclose(dynamics.disturbance, 0.19 * np.eye(3), atol=0.03)


def test_residuals_match_leaving_each_reading_out(rng):
    root, readings = rng.standard_normal((5, 8)), rng.standard_normal((1, 5))
    covariance = root @ root.T
    residuals, _ = Screen(covariance, 1).misfits(readings)
    for row in range(5):
        others = np.arange(5) != row
        weights = np.linalg.solve(covariance[np.ix_(others, others)], covariance[others, row])
        size = np.sqrt(covariance[row, row] - weights @ covariance[others, row])
        assert residuals[0, row] == pytest.approx(
            (readings[0, row] - readings[0, others] @ weights) / size
        )


@pytest.mark.parametrize("components", [1, 2])
def test_localised_kriging_matches_the_dense_schur_product(rng, components):
    x = np.linspace(0, 1, 60)
    space, fields = fs.Space(x, components=components), smooth(rng, 12, 60, components)
    basis = fs.bases.pod(fields[:10], space)
    prior = Localisation(basis.variances[2], 0.3).of(fs.Prior.kriging(basis))
    local = basis.variances * np.sqrt(basis.variances[2] / (basis.variances + basis.variances[2]))
    scaled = np.kron(2 * np.abs(x - x[:, None]) / 0.3, np.ones((components, components)))
    covariance = (basis.modes.T * local) @ basis.modes * (1 + scaled) * np.exp(-scaled)
    covariance += (basis.modes.T * (basis.variances - local)) @ basis.modes + np.diag(
        basis.remainder
    )
    sensors = fs.place(
        prior, fs.Sensors.points(space), "variance", 5, noise=0.1, refine=False
    ).sensors
    gains = [
        np.sum(c * np.linalg.solve(c[:, r] + 0.01 * np.eye(components), c))
        for r in np.arange(space.size).reshape(60, -1)
        for c in [covariance[r]]
    ]
    assert sensors.entries[0] // components == np.argmax(gains)
    rows = sensors.entries
    weights = np.linalg.solve(
        covariance[np.ix_(rows, rows)] + 0.01 * np.eye(len(rows)), covariance[rows]
    )
    estimate = fs.Estimator(prior, sensors, 0.1)(sensors.read(fields[11]))
    expected = basis.mean + (fields[11].ravel() - basis.mean)[rows] @ weights
    np.testing.assert_allclose(estimate.field.ravel(), expected, atol=1e-9)
    np.testing.assert_allclose(
        estimate.std.ravel() ** 2,
        np.diag(covariance) - np.sum(weights * covariance[rows], 0),
        atol=1e-9,
    )
