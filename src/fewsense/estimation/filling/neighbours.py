"""Which entries of a field lie next to each other."""

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse

from fewsense.arrays import Array, Indices, Mask, Matrix, Vector
from fewsense.sensors.sensors import site_rows
from fewsense.space import Space


@dataclass(frozen=True, eq=False)
class Places:
    """Where some points are: their indices on a grid, or else their coordinates."""

    positions: Array
    gridded: bool
    dimensions: int

    @classmethod
    def of(cls, space: Space, points: Indices) -> "Places":
        """Return the places of some of a space's points."""
        if space.shape is None:
            return cls(space.embed(space.points[points]), False, space.points.shape[1])
        return cls(np.stack(np.unravel_index(points, space.shape), 1), True, len(space.shape))


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Some entries of a flat field, ordered so that any stretch of them is a compact patch.

    Attributes:
        entries: their indices in the flat field.
        links: symmetric, one between neighbouring points in the same component.
    """

    entries: Indices
    components: Indices
    links: sparse.csr_array
    dimensions: int

    @classmethod
    def of(cls, where: Places, used: Mask) -> "Neighbours":
        """Return the neighbours among the entries that are `used`."""
        from scipy.spatial import KDTree

        places, count, dimensions = where.positions, len(where.positions), where.dimensions
        width = len(used) // count
        points = np.flatnonzero(used.reshape(count, width).any(axis=1))
        points = points[KDTree(places[points], compact_nodes=False).indices]
        entries = site_rows(points, width)
        entries = entries[used[entries]]
        components, pairs = entries % width, []
        for component in range(width):
            own = np.flatnonzero(components == component)
            at = places[entries[own] // width]
            pairs.append(own[_adjacent(at) if where.gridded else _nearest(at, 2 * dimensions + 2)])
        first, second = np.hstack(pairs)
        links = sparse.csr_array((np.ones(len(first)), (first, second)), (len(entries),) * 2)
        return cls(entries, components, links.maximum(links.T), dimensions)

    def depths(self, missing: Mask) -> Vector:
        """Return how many steps each missing value lies from an observed one of its snapshot."""
        from scipy.sparse.csgraph import dijkstra

        inner = among_missing(self.links, missing)
        columns = np.nonzero(missing)[1]
        rim = np.flatnonzero(np.diff(inner.indptr) < np.diff(self.links.indptr)[columns])
        steps = np.full(len(columns), np.inf)
        if len(rim):
            steps = dijkstra(inner, indices=rim, min_only=True)
        return 1 + np.minimum(steps, len(self.entries) ** (1 / self.dimensions))


def among_missing(matrix: sparse.csr_array, missing: Mask) -> sparse.csr_array:
    """Return the block-diagonal matrix of its rows and columns at each snapshot's gaps."""
    samples, columns = np.nonzero(missing)
    numbers = np.full(missing.shape, -1, np.int32)
    numbers[missing] = np.arange(len(samples))
    rows = matrix[columns].tocoo()
    partners = numbers[samples[rows.row], rows.col]
    kept = partners >= 0
    indices = rows.row[kept].astype(np.int32), partners[kept]
    return sparse.csr_array((rows.data[kept], indices), (len(samples),) * 2)


def _nearest(places: Matrix, count: int) -> Indices:
    from scipy.spatial import KDTree

    count = min(count + 1, len(places))
    if count < 2:
        return np.empty((2, 0), np.intp)
    near = np.reshape(KDTree(places).query(places, count)[1], -1)
    pairs = np.stack([np.repeat(np.arange(len(places)), count), near])
    return pairs[:, pairs[0] != pairs[1]]


def _adjacent(indices: Indices) -> Indices:
    """Return the pairs of rows that are one step apart along an axis of the grid."""
    shape = indices.max(axis=0, initial=0) + 2  # so that no step wraps into the next line
    keys = np.ravel_multi_index(tuple(indices.T), tuple(shape))
    steps = (prod(shape[axis + 1 :]) for axis in range(len(shape)))
    pairs = [np.intersect1d(keys + step, keys, True, return_indices=True)[1:] for step in steps]
    return np.hstack(pairs)
