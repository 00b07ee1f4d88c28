"""How far apart points are, and what lies between them: a grid, a mesh or Delaunay cells."""

from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Matrix, Vector
from fewsense.space.grids import EARTH_RADIUS_KM, Grid, likely_shape
from fewsense.space.meshes import Mesh, delaunay_cells, grid_cells, linked_cells

# Which two coordinates are longitude and latitude in degrees, if any are.
Geographic = tuple[int, int] | None


def unit_vectors(longitudes: Vector, latitudes: Vector) -> Matrix:
    """Return the (3, count) directions from the globe's centre to places given in degrees."""
    east, north = np.radians(longitudes), np.radians(latitudes)
    ring = np.cos(north)
    return np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)])


def embedded(positions: Matrix, geographic: Geographic) -> Matrix:
    """Return coordinates in which distance is Euclidean: on the globe, chords in km."""
    if geographic is None:
        return positions
    globe = EARTH_RADIUS_KM * unit_vectors(*positions[:, geographic].T)
    return np.ascontiguousarray(np.hstack([globe.T, np.delete(positions, geographic, axis=1)]))


def given_geometry(
    points: Matrix, cells: Any, shape: tuple[int, ...] | None, geographic: Geographic
) -> Grid | Mesh | None:
    """Return the mesh of the cells or the grid that the points fill; None if they are scattered."""
    if cells is None:
        if shape is None:
            return Grid.of(points, likely_shape(points), geographic)
        shape = tuple(length for length in shape if length > 1)
        grid = Grid.of(points, shape, geographic)
        if grid is not None or not 2 <= len(shape) <= min(points.shape[1], 3):
            return grid
        cells = grid_cells(shape)  # a curvilinear grid
    return Mesh.of(embedded(points, geographic), cells, _spherical(points, geographic))


def scattered_geometry(points: Matrix, geographic: Geographic, inner: Any) -> Mesh | None:
    """Return the Delaunay cells, less those across a hole that an inner-product matrix shows."""
    nodes, spherical = embedded(points, geographic), _spherical(points, geographic)
    cells = delaunay_cells(nodes, spherical)
    if cells is None:
        return None
    return Mesh.of(
        nodes, linked_cells(cells, inner) if sparse.issparse(inner) else cells, spherical
    )


def _spherical(points: Matrix, geographic: Geographic) -> bool:
    return geographic is not None and points.shape[1] == 2
