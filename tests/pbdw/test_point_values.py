import numpy as np
import pytest
from scipy import sparse
from scipy.interpolate import LinearNDInterpolator, RegularGridInterpolator

from fewsense import FewsenseError, Sensors, Space
from fewsense.space.meshes import grid_cells

X, Y = np.linspace(0, 1, 9) ** 2, np.linspace(2, 0, 6)


def globe(longitudes, **details):
    return Space.grid([np.linspace(-80, 80, 17), longitudes], geographic=(1, 0), **details)


def test_a_grid_is_multilinear_on_uneven_and_falling_axes(rng):
    field, at = rng.normal(size=(9, 6)), rng.random((40, 2)) * [1, 2]
    read = Sensors.at(Space.grid([X, Y]), at).read(field)
    np.testing.assert_allclose(read, RegularGridInterpolator((X, Y), field)(at), atol=1e-12)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_a_graded_mesh_is_exact_on_linear_fields(rng, dimensions):
    points = Space.grid([X**2] * dimensions).points
    space = Space.mesh(points, grid_cells((9,) * dimensions), components=2)
    slopes, at = rng.normal(size=(dimensions, 2)), rng.random((50, dimensions)) ** 3
    sensors = Sensors.at(space, at)
    np.testing.assert_allclose(sensors.read(points @ slopes), at @ slopes, atol=1e-8)
    assert sensors.matrix.min() >= 0


def test_scattered_points_are_linear_in_their_delaunay_cells(rng):
    points, field, at = rng.random((200, 2)), rng.normal(size=200), rng.uniform(0.2, 0.8, (30, 2))
    read = Sensors.at(Space(points), at).read(field)
    np.testing.assert_allclose(read, LinearNDInterpolator(points, field)(at), atol=1e-8)


def test_a_curvilinear_grid_and_a_tilted_surface(rng):
    flat, at = Space.grid([X, Y]).points, rng.random((20, 2))
    for turn in (rng.normal(size=(2, 2)), rng.normal(size=(2, 3))):
        read = Sensors.at(Space(flat @ turn, shape=(9, 6)), at @ turn).read(flat[:, 0])
        np.testing.assert_allclose(read, at[:, 0], atol=1e-8)


def test_a_node_gives_the_plain_point_functional(rng):
    grid = Space.grid([X, Y])
    stations = np.column_stack([rng.uniform(-60, 60, 54), rng.uniform(-40, 70, 54)])
    for space in (
        grid,
        Space.mesh(grid.points, grid_cells((9, 6))),
        Space(grid.points),
        Space(stations, geographic=(0, 1)),
        Space(rng.random((54, 5))),
        Space(np.outer(np.arange(54), [1, 2])),
    ):
        assert Sensors.at(space, space.points).entries.tolist() == list(range(54))


@pytest.mark.parametrize("west", [0, -180])
def test_either_longitude_convention_and_the_seam(west):
    space = globe(np.arange(west, west + 360, 10.0))
    at = np.array([[10, -5], [10, 355], [-25, 175], [-25, -185], [0, 180]])
    for each in (space, Space(space.points, geographic=(1, 0))):
        read = Sensors.at(each, at).read(np.cos(np.radians(space.points[:, 1])))
        np.testing.assert_allclose(read, np.cos(np.radians(at[:, 1])), atol=5e-3)


def test_a_region_across_the_date_line():
    space = globe([160.0, 170, 180, -170, -160])
    read = Sensors.at(space, [[0, 185], [0, -165]]).read(space.points[:, 1] % 360)
    np.testing.assert_allclose(read, [185, 195])
    with pytest.raises(FewsenseError, match="outside the domain"):
        Sensors.at(space, [0, 0])
    with pytest.raises(FewsenseError, match="latitude beyond"):
        Sensors.at(space, [170, 0])


def test_masked_points_are_never_read():
    valid = np.ones((4, 4), bool)
    valid[2:, 2:] = False
    space = Space.grid([np.arange(4), np.arange(4)], valid=valid)
    assert Sensors.at(space, [1.6, 1.7]).read(np.where(valid, 7.0, np.nan)) == pytest.approx([7])
    for inside in ([2.5, 2.5], [2, 2]):
        with pytest.raises(FewsenseError, match="among masked points"):
            Sensors.at(space, inside)


def test_positions_outside_or_in_a_hole_are_refused():
    grid = Space.grid([np.arange(12.0), np.arange(12.0)])
    cells = grid_cells((12, 12))
    cells = cells[np.abs(grid.points[cells].mean(axis=1) - 5.5).max(axis=1) > 2.5]
    used, cells = np.unique(cells, return_inverse=True)
    holed = Space.mesh(grid.points[used], cells, "h1")
    bare = Space(holed.points, holed.inner)
    for space, at in [(grid, [-0.1, 3]), (holed, [12, 3]), (holed, [5, 5]), (bare, [5, 5])]:
        with pytest.raises(FewsenseError, match="outside the domain"):
            Sensors.at(space, at)
    with pytest.raises(FewsenseError, match="2 coordinate"):
        Sensors.at(grid, [[1, 2, 3]])


def test_a_union_pads_narrow_sites(rng):
    space = Space(np.arange(5.0), components=2)
    rows = np.zeros((2, 10))
    rows[0, [0, 4]], rows[1, 9] = 1, -2
    own = Sensors.from_matrix(space, sparse.coo_matrix(rows))
    both, field = Sensors.union(own, Sensors.points(space, [3])), rng.normal(size=(5, 2))
    expected = [[field[0, 0] + field[2, 0], np.nan], [-2 * field[4, 1], np.nan], field[3]]
    np.testing.assert_allclose(both.read(field), expected)
    assert both.positions.ravel().tolist() == [1, 4, 3]
    with pytest.raises(FewsenseError, match="different spaces"):
        own.union(Sensors.points(Space(np.arange(10.0))))


@pytest.mark.parametrize(
    "matrix", [np.ones((2, 4)), np.full((1, 5), np.nan), sparse.eye_array(5) * 1j, np.ones((0, 5))]
)
def test_bad_matrices_are_refused(matrix):
    with pytest.raises(FewsenseError, match="matrix of functionals"):
        Sensors.from_matrix(Space(np.arange(5.0)), matrix)
