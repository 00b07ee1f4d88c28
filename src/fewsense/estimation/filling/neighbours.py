"""Which entries of a field lie next to each other."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.space import Space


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
    def of(cls, space: Space, used: Mask) -> "Neighbours":
        """Return the neighbours among the entries that are `used`."""
        from scipy.spatial import KDTree

        width, count = space.components, len(space.points)
        if space.shape is None:
            places, dimensions = space.embed(space.points), space.points.shape[1]
        else:
            places = np.indices(space.shape).reshape(-1, count).T.astype(float)
            dimensions = len(space.shape)
        points = np.flatnonzero(used.reshape(count, width).any(axis=1))
        points = points[KDTree(places[points], compact_nodes=False).indices]
        entries = (points[:, None] * width + np.arange(width)).ravel()
        entries = entries[used[entries]]
        components, pairs = entries % width, []
        for component in range(width):
            own = np.flatnonzero(components == component)
            if space.shape is None:
                pairs.append(own[_nearest(places[entries[own] // width], 2 * dimensions + 2)])
            else:
                pairs.append(own[_adjacent(entries[own] // width, space.shape)])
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


def _adjacent(points: Indices, shape: tuple[int, ...]) -> Indices:
    numbers = np.full(shape, -1)
    numbers.flat[points] = np.arange(len(points))
    lines = [np.moveaxis(numbers, axis, 0) for axis in range(len(shape))]
    pairs = np.hstack([np.stack([line[:-1].ravel(), line[1:].ravel()]) for line in lines])
    return pairs[:, (pairs >= 0).all(axis=0)]
