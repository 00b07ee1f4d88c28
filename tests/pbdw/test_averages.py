import numpy as np
import pytest
import skfem
from skfem.models.poisson import laplace, mass

from fewsense import FewsenseError, Sensors, Space
from fewsense.space.meshes import grid_cells

LINE = Space.grid([np.linspace(0, 1, 1001)])
SQUARE = Space.grid([np.linspace(0, 1, 21)] * 2)


@pytest.mark.parametrize(
    ("kernel", "transform"),
    [
        ("box", np.sinc(0.6)),
        ("hat", np.sinc(0.3) ** 2),
        (lambda s: 1 + np.cos(np.pi * s), np.sinc(0.6) / (1 - 0.6**2)),
    ],
)
def test_a_wave_is_damped_by_the_kernels_transform(kernel, transform):
    centres = np.array([0.1, 0.35, 0.8])
    sensors = Sensors.averages(LINE, centres, 0.05, kernel=kernel)
    expected = transform * np.sin(12 * np.pi * centres)
    np.testing.assert_allclose(sensors.read(np.sin(12 * np.pi * LINE.points[:, 0])), expected, 2e-4)


@pytest.mark.parametrize("kernel", ["box", "hat", "bump"])
@pytest.mark.parametrize("radius", [1e-6, 0.03, 0.07, 0.2, 5.0])
def test_weights_add_up_to_one_at_any_radius_and_at_boundaries(rng, kernel, radius):
    centres = np.vstack([[[0, 0], [1, 0.5]], rng.random((20, 2))])
    for space in (SQUARE, Space.mesh(SQUARE.points, grid_cells((21, 21)))):
        sensors = Sensors.averages(space, centres, radius, kernel=kernel)
        np.testing.assert_allclose(sensors.matrix.sum(axis=1), 1)
        assert sensors.matrix.min() >= 0


@pytest.mark.parametrize("radius", [1e-6, 0.02, 0.06])
def test_a_ball_smaller_than_the_cells_stays_centred(rng, radius):
    centres = rng.uniform(0.1, 0.9, (30, 2))
    sensors = Sensors.averages(SQUARE, centres, radius)
    np.testing.assert_allclose(sensors.matrix @ SQUARE.points, centres, atol=1e-8)


def test_crowded_nodes_of_a_users_mesh_do_not_pull_the_average():
    mesh = skfem.MeshTri().refined(5)
    mesh = mesh.refined(np.flatnonzero(mesh.p[0, mesh.t].max(axis=0) <= 0.5))
    basis = skfem.Basis(mesh, skfem.ElementTriP1())
    space = Space(mesh.p.T, inner=laplace.assemble(basis) + mass.assemble(basis))
    sensors = Sensors.averages(space, [[0.5, 0.5]], radius=0.2)
    np.testing.assert_allclose(sensors.matrix @ space.points, [[0.5, 0.5]], atol=3e-3)


def test_components_and_masks():
    valid = SQUARE.points[:, 0] < 0.5
    space = Space(SQUARE.points, components=2, valid=valid)
    sensors = Sensors.averages(space, [[0.45, 0.5], [0.55, 0.5], [0.9, 0.9]], 0.2)
    assert sensors.usable.tolist() == [True, False, False]
    field = np.where(valid[:, None], [2.0, -3.0], np.nan)
    np.testing.assert_allclose(sensors.read(field)[0], [2, -3])


@pytest.mark.parametrize("radius", [100, 1500])
def test_radii_on_the_globe_are_km_and_cross_the_seam(radius):
    space = Space.grid([np.arange(0, 360, 2.0), np.arange(-90, 91, 2.0)], geographic=(0, 1))
    centres = np.array([[0.0, 60], [-1, 0], [30, 90]])
    nodes, wanted = space.embed(space.points), space.embed(centres)
    centroids = Sensors.averages(space, centres, radius).matrix @ nodes
    assert np.linalg.norm(centroids - wanted, axis=1).max() < 0.04 * radius


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"radius": 0}, "above zero"),
        ({}, "radius"),
        ({"radius": 0.1, "kernel": "gauss"}, "Unknown kernel"),
        ({"radius": 0.1, "kernel": lambda s: 0 * s}, "not all zero"),
        ({"radius": 0.1, "kernel": lambda s: s * np.nan}, "finite"),
        ({"radius": 0.1, "centres": [[3, 3]]}, "outside the domain"),
        ({"radius": 2, "centres": np.full((500_000, 2), 0.5)}, "limit"),
    ],
)
def test_bad_averages_are_refused(arguments, message):
    with pytest.raises(FewsenseError, match=message):
        Sensors.averages(SQUARE, **arguments)
