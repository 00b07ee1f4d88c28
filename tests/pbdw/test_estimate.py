"""The PBDW estimate, its bound, and the choices that are made from data."""

import numpy as np
import pytest
import skfem
from skfem.helpers import dot, grad
from skfem.models.poisson import unit_load

from fewsense import Basis, Estimator, FewsenseError, Prior, Sensors, Space, place
from fewsense.assessment.bounds import (
    choose_modes,
    choose_scale,
    cross_validated_distances,
    held_out_distances,
)
from fewsense.bases import pod
from fewsense.priors.stability import stability
from fewsense.problems.checkerboard import checkerboard

BOARD = checkerboard(140, nodes=17)
SPACE, TRAINING, UNSEEN = BOARD.space, BOARD.snapshots[:100], BOARD.snapshots[100:]
BASIS = pod(TRAINING, SPACE, 8)
HATS = Sensors.averages(SPACE, radius=0.15)
SENSORS = place(Prior.pbdw(BASIS), HATS, "worst-case-omp", 30).sensors


def test_the_checkerboard_solves_its_equation():
    @skfem.BilinearForm
    def diffusion(u, v, w):
        tiles = (4 * w.x[0]).astype(int) * 4 + (4 * w.x[1]).astype(int)
        return (1 + BOARD.parameters[7][tiles] / 2) * dot(grad(u), grad(v))

    mesh = skfem.MeshTri(SPACE.points.T.copy(), SPACE.cells.T.copy())
    basis = skfem.Basis(mesh, skfem.ElementTriP1())
    system = diffusion.assemble(basis), unit_load.assemble(basis)
    expected = skfem.solve(*skfem.condense(*system, D=mesh.boundary_nodes()))
    np.testing.assert_allclose(BOARD.snapshots[7], expected, atol=1e-13)
    with pytest.raises(FewsenseError, match="multiple of 4"):
        checkerboard(nodes=64)


@pytest.mark.parametrize("centre", [True, False])
def test_the_estimate_interpolates_and_obeys_the_bound(centre):
    basis = pod(TRAINING, SPACE, 8, centre=centre)
    rebuilt = Estimator(Prior.pbdw(basis), SENSORS)(SENSORS.read(UNSEEN)).field
    np.testing.assert_allclose(SENSORS.read(rebuilt), SENSORS.read(UNSEEN), atol=1e-12)
    assert (SPACE.norms(rebuilt - UNSEEN) <= stability(basis, SENSORS).bound(UNSEEN)).all()


@pytest.mark.parametrize("inner", ["euclidean", "l2", "h1"])
def test_the_worst_case_attains_the_bound(rng, inner):
    valid = np.arange(30) != 11
    space = Space.grid([np.linspace(0, 1, 30) ** 2], inner, components=2, valid=valid)
    basis = Basis(space, rng.normal(size=(3, 60)), mean=rng.normal(size=60))
    sensors = Sensors.averages(space, [0.3, 0.5, 0.5, 0.9], 0.2)
    found = stability(basis, sensors)
    assert space.norms(found.direction)[0] == pytest.approx(1)
    assert space.norms(found.worst_error)[0] ** 2 == pytest.approx(1 - found.beta**2)
    field = basis.mean.reshape(30, 2) + found.worst_error
    rebuilt = Estimator(Prior.pbdw(basis), sensors)(sensors.read(field)).field
    assert space.norms(rebuilt - field)[0] == pytest.approx(found.bound(field))


def test_noise_gives_the_penalised_least_squares_estimate(rng):
    readings = SENSORS.read(UNSEEN[0]) + rng.normal(0, 1e-3, 30)
    rebuilt = Estimator(Prior.pbdw(BASIS, 1e-5), SENSORS, 1e-3)(readings).field
    free = ~SPACE.fixed
    gram, rows = SPACE.inner.toarray()[np.ix_(free, free)], SENSORS.matrix.toarray()[:, free]
    moments = BASIS.modes[:, free] @ gram
    normal = (gram - moments.T @ moments) / 1e-5 + rows.T @ rows / 1e-6
    expected = np.linalg.solve(normal, rows.T @ (readings - SENSORS.read(BASIS.mean)) / 1e-6)
    np.testing.assert_allclose((rebuilt - BASIS.mean)[free], expected, atol=1e-10)


@pytest.mark.parametrize("noise", [1e-5, 3e-4, 3e-3])
def test_the_chosen_scale_is_as_good_as_any(rng, noise):
    fields = np.tile(UNSEEN, (10, 1))
    readings = SENSORS.read(fields) + rng.normal(0, noise, (400, 30))

    def error(scale):
        rebuilt = Estimator(Prior.pbdw(BASIS, scale), SENSORS, noise)(readings).field
        return np.mean(SPACE.norms(rebuilt - fields) ** 2)

    chosen = error(choose_scale(BASIS, SENSORS, noise, UNSEEN))
    assert chosen <= 1.01 * min(map(error, np.geomspace(1e-12, 1, 25)))
    assert choose_scale(BASIS, SENSORS, 0.0, UNSEEN) == 1


@pytest.mark.parametrize("mixed", [False, True])
def test_the_number_of_modes_minimises_the_bound(rng, mixed):
    basis = pod(TRAINING, SPACE, 35)
    if mixed:
        basis = Basis(SPACE, (np.eye(35) + np.tri(35) / 4) @ basis.modes, mean=basis.mean)
    choice = choose_modes(basis, SENSORS, held_out_distances(basis, UNSEEN))
    bounds = [stability(basis.leading(n), SENSORS).bound(UNSEEN) for n in range(1, 36)]
    expected = np.sqrt(np.mean(np.square(bounds), axis=1))
    np.testing.assert_allclose(choice.bounds, expected, rtol=1e-6)
    assert 1 < choice.modes == np.argmin(expected) + 1 < 30


def test_cross_validation_foresees_the_distance_of_unseen_fields():
    foreseen = cross_validated_distances(TRAINING, SPACE, 30)
    np.testing.assert_allclose(foreseen, held_out_distances(pod(TRAINING, SPACE, 30), UNSEEN), 0.35)


@pytest.mark.parametrize("centre", [True, False])
def test_cross_validation_equals_a_pod_for_each_fold(centre):
    squares = [
        held_out_distances(
            pod(np.delete(TRAINING, block, axis=0), SPACE, 30, centre=centre), TRAINING[block]
        )
        ** 2
        for block in np.split(np.arange(100), 5)
    ]
    found = cross_validated_distances(TRAINING, SPACE, 30, centre=centre)
    np.testing.assert_allclose(found, np.sqrt(np.mean(squares, axis=0)), rtol=1e-6)


def test_too_few_sensors_have_no_bound_and_no_estimate():
    found = stability(BASIS, SENSORS[:7])
    assert found.beta == 0 and found.bound(UNSEEN[0]) == np.inf
    np.testing.assert_allclose(SENSORS[:7].read(found.direction), 0, atol=1e-12)
    with pytest.raises(FewsenseError, match="at most 7 modes"):
        Estimator(Prior.pbdw(BASIS), SENSORS[:7])


def test_modes_outside_the_space_and_mixed_norms_are_refused():
    with pytest.raises(FewsenseError, match="Use the 'h1' norm"):
        stability(Basis(SPACE, np.ones(289)), SENSORS)
    with pytest.raises(FewsenseError, match="one Space"):
        stability(BASIS, Sensors.points(SPACE.with_inner("l2")))
    with pytest.raises(FewsenseError, match="different masks"):
        stability(BASIS, Sensors.points(SPACE.masked(np.arange(289) != 40)))
