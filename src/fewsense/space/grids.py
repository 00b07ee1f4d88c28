"""Rectilinear grids: their axes, the volume of each point, differences and interpolation."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from math import prod

import numpy as np
from scipy import sparse

from fewsense.arrays import Array, Indices, Mask, Matrix, Vector

EARTH_RADIUS_KM = 6371.0088
KM_PER_DEGREE = EARTH_RADIUS_KM * np.pi / 180
# A position this share of a cell beyond the edge is on it: coordinates are often rounded.
SLACK = 0.01


@dataclass(frozen=True, eq=False)
class Axis:
    """The strictly monotone values that one coordinate takes along one axis."""

    values: Vector
    coordinate: int
    longitude: bool = False
    latitude: bool = False

    @cached_property
    def knots(self) -> Vector:
        """The values, and the first once more if the axis goes round the globe."""
        steps = np.diff(self.values)
        gap = 360 - abs(self.values[-1] - self.values[0])
        if self.longitude and SLACK * np.abs(steps).min() < gap < 1.5 * np.abs(steps).max():
            return np.append(self.values, self.values[0] + np.copysign(360, steps[0]))
        return self.values

    @property
    def closed(self) -> bool:
        return len(self.knots) > len(self.values)

    @cached_property
    def outside(self) -> int | None:
        """The step that is no part of the domain, if there is one: see `outside_step`."""
        return outside_step(self.values) if self.longitude else None

    @property
    def ends(self) -> list[int]:
        """The indices of the values at the domain's edge."""
        if self.outside is not None:
            return [self.outside, self.outside + 1]
        return [] if self.closed else [0, -1]

    @property
    def steps(self) -> Vector:
        """The length from each value to the next; angles count as km on a great circle."""
        steps = np.abs(np.diff(self.knots))
        if self.outside is not None:
            steps[self.outside] = 0.0
        return steps * (KM_PER_DEGREE if self.longitude | self.latitude else 1)

    @property
    def widths(self) -> Vector:
        """The weights of the trapezoidal rule."""
        steps = self.steps if self.closed else np.append(self.steps, 0.0)
        return (steps + np.roll(steps, 1)) / 2

    @property
    def shrinkage(self) -> Vector:
        """The mean cosine of the latitude in each band, which is above zero at the poles too."""
        middles = (self.values[1:] + self.values[:-1]) / 2
        edges = np.radians(np.concatenate([self.values[:1], middles, self.values[-1:]]))
        return np.diff(np.sin(edges)) / np.diff(edges)

    def bracket(self, values: Vector) -> tuple[Indices, Vector]:
        """Return the step that holds each value and the share of it covered; NaN if outside."""
        sign = np.sign(self.knots[1] - self.knots[0])
        knots, values = sign * self.knots, sign * values
        if self.longitude:
            west = knots[0] - (0.0 if self.closed else SLACK * (knots[1] - knots[0]))
            values = values - 360 * np.floor((values - west) / 360)
        step = np.clip(np.searchsorted(knots, values) - 1, 0, len(knots) - 2)
        if self.outside is not None:  # what lies there is beyond the nearer edge
            side = np.where(values < knots[self.ends].mean(), -1, 1)
            step = np.where(step == self.outside, step + side, step) % (len(knots) - 1)
            values = values - 360 * np.round((values - knots[step]) / 360)
        share = (values - knots[step]) / np.diff(knots)[step]
        return step, np.where(np.abs(share - 0.5) <= 0.5 + SLACK, share.clip(0, 1), np.nan)


@dataclass(frozen=True, eq=False)
class Grid:
    """Points that fill the product of some axes in C order."""

    axes: tuple[Axis, ...]
    first: Vector

    @classmethod
    def of(
        cls, points: Matrix, shape: tuple[int, ...], geographic: tuple[int, int] | None
    ) -> "Grid | None":
        """Return the grid, or None if a coordinate does not follow a single axis."""
        shape = tuple(length for length in shape if length > 1)
        if not shape:
            return None
        nodes, (longitude, latitude) = points.reshape(*shape, -1), geographic or (-1, -1)
        axes = []
        for number in range(len(shape)):
            lines = np.moveaxis(nodes, number, 0).reshape(shape[number], -1, points.shape[1])
            varying = np.flatnonzero(np.ptp(lines[:, 0], axis=0)).tolist()
            if len(varying) != 1 or np.ptp(lines[:, :, varying[0]], axis=1).any():
                return None
            coordinate = varying[0]
            values = lines[:, 0, coordinate]
            values = _one_way(values) if coordinate == longitude else values
            if not ((np.diff(values) > 0).all() or (np.diff(values) < 0).all()):
                return None
            axes.append(Axis(values, coordinate, coordinate == longitude, coordinate == latitude))
        return cls(tuple(axes), points[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.values) for axis in self.axes)

    @property
    def dimensions(self) -> int:
        return len(self.axes)

    @cached_property
    def volumes(self) -> Vector:
        """The length, area or volume that each point stands for."""
        widths = reduce(np.multiply.outer, [axis.widths for axis in self.axes])
        return (widths * self._shrinkage).ravel()

    @property
    def boundary(self) -> Mask:
        """For each point, whether it is on an outer face. Poles and the seam are not."""
        faces = np.zeros(self.shape, bool)
        for number, axis in enumerate(self.axes):
            ends = [end for end in axis.ends if not (axis.latitude and abs(axis.values[end]) == 90)]
            np.moveaxis(faces, number, 0)[ends] = True
        return faces.ravel()

    def stiffness(self, active: Mask) -> sparse.csr_array:
        """Return the matrix of ∫∇u·∇v, from differences between active neighbours."""
        count = prod(self.shape)
        matrix = sparse.csr_array((count, count))
        for number in range(len(self.axes)):
            here, there, conductance = self._links(number)
            links = np.flatnonzero(active[here] & active[there])
            identity = sparse.eye_array(count, format="csr")
            difference = identity[there[links]] - identity[here[links]]
            matrix += difference.T @ sparse.diags_array(conductance[links]) @ difference
        return matrix

    def interpolation(self, positions: Matrix) -> tuple[Indices, Matrix]:
        """Return the corners around each position and their multilinear weights; NaN outside."""
        brackets = [axis.bracket(positions[:, axis.coordinate]) for axis in self.axes]
        corners, weights = [], []
        for sides in product((0, 1), repeat=len(self.axes)):
            pairs = list(zip(brackets, sides, strict=True))
            index = [step + side for (step, _), side in pairs]
            corners.append(np.ravel_multi_index(index, self.shape, mode="wrap"))
            weights.append(np.prod([at if side else 1 - at for (_, at), side in pairs], axis=0))
        constant = np.delete(np.arange(len(self.first)), [axis.coordinate for axis in self.axes])
        level = np.isclose(positions[:, constant], self.first[constant]).all(axis=1, keepdims=True)
        return np.stack(corners, axis=1), np.where(level, np.stack(weights, 1), np.nan)

    def _links(self, number: int) -> tuple[Indices, Indices, Vector]:
        """Return the pairs of neighbours along one axis, and cross-section over distance."""
        axis = self.axes[number]

        def lines(values: Array) -> Array:
            along = np.moveaxis(values.reshape(self.shape), number, -1)
            return along.reshape(-1, len(axis.values))

        section = lines(self.volumes / (self._shrinkage.ravel() ** 2 if axis.longitude else 1.0))
        section, points = section / axis.widths, lines(np.arange(prod(self.shape)))
        here = np.flatnonzero(axis.steps)
        there = (here + 1) % len(axis.values)
        conductance = (section[:, here] + section[:, there]) / (2 * axis.steps[here])
        return points[:, here].ravel(), points[:, there].ravel(), conductance.ravel()

    @cached_property
    def _shrinkage(self) -> Array:
        """How much shorter a degree of longitude is at each point than on the equator."""
        east = any(axis.longitude for axis in self.axes)
        factors = [
            axis.shrinkage if east and axis.latitude else np.ones(len(axis.values))
            for axis in self.axes
        ]
        return reduce(np.multiply.outer, factors)


def outside_step(longitudes: Array) -> int | None:
    """Return the step at which a region that is stored in two pieces jumps from edge to edge.

    The Atlantic, cut from a grid that runs from 0 to 360, has the longitudes 0 … 20, 280 … 359.
    """
    if len(longitudes) < 4:
        return None
    around = np.diff(np.append(longitudes, longitudes[0]).astype(float))
    steps = np.sign(np.median(around)) * around % 360
    jump = int(steps.argmax())
    once_round = np.isclose(steps.sum(), 360)
    if not once_round or jump == len(steps) - 1 or steps[jump] <= 3 * np.sort(steps)[-2]:
        return None
    return jump if steps[jump - 1] > 0 and steps[jump + 1] > 0 else None


def _one_way(longitudes: Vector) -> Vector:
    """Return the longitudes without jumps of 360, and going on past an `outside_step`."""
    values, jump = np.unwrap(longitudes, period=360), outside_step(longitudes)
    if jump is not None:
        steps = np.diff(values)
        if (forward := np.sign(np.median(steps))) != np.sign(steps[jump]):
            values[jump + 1 :] += 360 * forward
    return values


def likely_shape(points: Matrix) -> tuple[int, ...]:
    """Return the only shape in which the points could be a grid in C order, or none."""
    runs = np.argmax(points != points[0], axis=0)
    strides = np.array([len(points), *np.sort(runs[runs > 0])[::-1]])
    shape = tuple((strides[:-1] // strides[1:]).tolist())
    return shape if prod(shape) == len(points) else ()
