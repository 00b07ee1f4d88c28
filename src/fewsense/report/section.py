"""The triangles in which a plane cuts a mesh of tetrahedra."""

import numpy as np

from fewsense.arrays import Indices, Matrix, Vector

# By how many corners lie below the plane, with those first: the edges that each triangle joins.
_CUTS = {
    1: [[(0, 1), (0, 2), (0, 3)]],
    2: [[(0, 2), (0, 3), (1, 3)], [(0, 2), (1, 3), (1, 2)]],
    3: [[(0, 3), (1, 3), (2, 3)]],
}


def section(
    points: Matrix, cells: Indices, values: Vector, coordinate: int, level: float
) -> tuple[Matrix, Indices, Vector]:
    """Return the points, triangles and interpolated values where a coordinate equals `level`."""
    height = points[:, coordinate] - level
    below = height < 0 if height.min() < 0 else height <= 0
    counts, edges = below[cells].sum(axis=1), []
    for count, triangles in _CUTS.items():
        crossed = cells[counts == count]
        ordered = np.take_along_axis(crossed, np.argsort(~below[crossed], axis=1), axis=1)
        edges.append(ordered[:, np.array(triangles)].reshape(-1, 2))
    start, end = np.concatenate(edges).T
    share = height[start] / (height[start] - height[end])
    return (
        points[start] + share[:, None] * (points[end] - points[start]),
        np.arange(len(start)).reshape(-1, 3),
        values[start] + share * (values[end] - values[start]),
    )
