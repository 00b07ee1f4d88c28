import numpy as np
import pytest
import skfem
from scipy import sparse
from skfem.models.poisson import laplace, mass

from fewsense import FewsenseError, Space
from fewsense.space import EARTH_RADIUS_KM
from fewsense.space.meshes import grid_cells

MESHES = [
    skfem.MeshLine(np.linspace(0, 1, 9) ** 2),
    skfem.MeshTri.init_lshaped().refined(2),
    skfem.MeshTet().refined(2),
]


@pytest.mark.parametrize("mesh", MESHES)
def test_meshes_match_a_plain_assembly_wherever_they_lie(rng, mesh):
    basis = skfem.Basis(mesh, mesh.elem())
    stiffness, volumes = laplace.assemble(basis).toarray(), mass.assemble(basis).toarray().sum(1)
    tilt = np.linalg.qr(rng.normal(size=(3, 3)))[0][: mesh.dim()]
    for points in (mesh.p.T, mesh.p.T @ tilt):
        space = Space.mesh(points, mesh.t.T, "h1_0")
        np.testing.assert_allclose(space.inner.toarray(), stiffness, atol=1e-11)
        assert set(np.flatnonzero(space.fixed)) == set(mesh.boundary_nodes())
        np.testing.assert_allclose(space.with_inner("l2").inner, volumes)
        both = space.with_inner("h1", length=2).inner.toarray()
        np.testing.assert_allclose(both, 4 * stiffness + np.diag(volumes), atol=1e-11)


def test_grid_norms_converge_to_the_integrals():
    axes = [np.linspace(0, 1, 60) ** 1.5, np.linspace(1, 0, 50)]
    field = np.outer(np.sin(np.pi * axes[0]), np.sin(2 * np.pi * axes[1]))
    slope = 5 * np.pi**2 / 4
    for inner, name, square in [
        ("euclidean", "Euclidean", np.sum(field**2)),
        ("l2", "L²", 0.25),
        ("h1_0", "H¹₀", slope),
        ("h1", "H¹", slope + 0.25),
    ]:
        space = Space.grid(axes, inner)
        assert space.norm == name
        assert space.norms(field)[0] ** 2 == pytest.approx(square, rel=3e-3)


def test_the_globe_is_a_closed_sphere():
    axes = [np.linspace(90, -90, 61), np.arange(0, 360, 3.0)]
    space = Space.grid(axes, "h1", length=EARTH_RADIUS_KM, geographic=(1, 0))
    assert space.volumes.sum() == pytest.approx(4 * np.pi * EARTH_RADIUS_KM**2)
    for harmonic in space.embed(space.points).T:  # −Δu = 2u / R²
        ratio = space.norms(harmonic)[0] ** 2 / (space.volumes @ harmonic**2)
        assert ratio == pytest.approx(3, rel=3e-3)
    with pytest.raises(FewsenseError, match="no boundary"):
        space.with_inner("h1_0")


@pytest.mark.parametrize("inner", ["h1", "h1_0"])
def test_nothing_is_coupled_across_a_mask(inner):
    valid = np.ones((9, 7), bool)
    valid[4] = False
    grid = Space.grid([np.arange(9), np.arange(7)], inner, valid=valid)
    for space in (grid, Space.mesh(grid.points, grid_cells((9, 7)), inner, valid=valid.ravel())):
        representer = space.solve(np.eye(63)[[24]]).reshape(9, 7)
        assert representer[3, 3] > 0 and not representer[4:].any()
        if inner == "h1":  # a jump across the mask costs nothing
            step = np.repeat([1.0, np.nan, -1.0], [28, 7, 28])
            assert space.norms(step)[0] ** 2 == pytest.approx(space.volumes[valid.ravel()].sum())


def test_a_later_mask_is_as_good_as_one_given_at_first(rng):
    axes, valid = [np.arange(6), np.arange(5)], rng.random(30) > 0.3
    later = Space.grid(axes, "h1", length=2).masked(valid)
    assert (later.inner != Space.grid(axes, "h1", length=2, valid=valid).inner).nnz == 0


def test_components_may_have_masks_of_their_own(rng):
    space = Space.grid([np.arange(20)], "h1", components=2, valid=rng.random((20, 2)) > 0.2)
    space, fields = space.scaled([1, 9]), rng.normal(size=(3, 40)) * space.valid.ravel()
    np.testing.assert_allclose(space.solve(space.apply(fields)), fields, atol=1e-10)


@pytest.mark.parametrize("inner", ["l2", "h1"])
def test_random_fields_have_the_inverse_as_covariance(rng, inner):
    space = Space.grid([np.arange(4) ** 2, np.arange(3)], inner, components=2, scales=[1, 5])
    fields, inverse = space.random_fields(40_000, rng), space.solve(np.eye(24))
    sizes = np.sqrt(np.outer(np.diag(inverse), np.diag(inverse)))
    np.testing.assert_allclose(fields.T @ fields / 40_000 / sizes, inverse / sizes, atol=0.03)


def test_the_default_length_makes_h1_free_of_the_unit():
    metres, millimetres = (Space.grid([unit * np.arange(9.0)] * 2, "h1") for unit in (1, 1000))
    np.testing.assert_allclose(millimetres.inner.toarray(), 1e6 * metres.inner.toarray())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Space([0, 1, 2], np.triu(np.ones((3, 3)))), "not symmetric"),
        (lambda: Space([0, 1, 2], sparse.diags_array([1.0, -1, 1])), "not positive definite"),
        (lambda: Space([0, 1], np.array([[1, -1], [-1, 1]])), "add the mass matrix"),
        (lambda: Space([0, 1]).with_inner("h2"), "Unknown inner product"),
        (lambda: Space([[0, 0], [1, 3], [2, 1]]).with_inner("h1"), "needs a grid or a mesh"),
        (lambda: Space.mesh([0, 1], [[0, 2]]), "indices from 0 to 1"),
        (lambda: Space.mesh(np.eye(4, 2), [[0, 1, 2, 3]]), "2 to 3 corners"),
        (lambda: Space.mesh(np.eye(4, 3) * [1, 1, 0], [[0, 1, 2, 3]]), "flat"),
        (lambda: Space.grid(np.arange(4)), "each axis"),
    ],
)
def test_bad_spaces_are_refused(make, message):
    with pytest.raises(FewsenseError, match=message):
        make()


@pytest.mark.parametrize(
    "details",
    [{"names": ("x",)}, {"geographic": (0, 2)}, {"components": 2, "valid": np.ones((6, 3), bool)}],
)
def test_details_that_do_not_fit_the_points_are_refused(rng, details):
    with pytest.raises(FewsenseError, match=r"Give a name|geographic|valid"):
        Space(rng.random((6, 2)), **details)
