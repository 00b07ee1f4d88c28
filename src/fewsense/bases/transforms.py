"""Fourier, cosine and wavelet bases on a grid. They need no examples."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from fewsense.arrays import Indices, Matrix, Vector, whole_number
from fewsense.bases.axes import Cosine, Fourier, Transform, Wavelet
from fewsense.bases.basis import MOST_VALUES, Basis
from fewsense.bases.separable import Separable
from fewsense.errors import FewsenseError
from fewsense.records import contents, stored
from fewsense.sensors import Sensors
from fewsense.space import Space

# Up to this many modes that are not orthogonal, projection factorises their inner products.
FEW_MODES = 1024
MOST_GRAM = 8192
MOST_ITERATIONS = 200


def cosine(space: Space, modes: int | None = None) -> Basis:
    """Return the `modes` longest cosines on the space's grid, or all of them.

    They suit smooth fields that are not periodic. Components take turns, and all count in `modes`.
    """
    return _lowest(Cosine(), space, modes)


def fourier(space: Space, modes: int | None = None) -> Basis:
    """Return the `modes` longest real sines and cosines that are periodic on the grid, or all."""
    return _lowest(Fourier(), space, modes)


def wavelet(space: Space, modes: int | None = None, *, family: str = "db4") -> Basis:
    """Return the `modes` coarsest wavelets on the grid, or all. They suit fronts and spikes.

    `family` names an orthogonal wavelet of PyWavelets.
    """
    return _lowest(Wavelet(family), space, modes)


@stored("transform-basis")
@dataclass(frozen=True, eq=False)
class TransformBasis(Basis):
    """A basis whose `modes` are an operator. `np.asarray(basis.modes)` forms a small one."""

    modes: Any

    def _checked_modes(self) -> Separable:
        """Return the same functions, scaled and masked for this space."""
        space, modes = self.space, self.modes
        weights = space.weights.reshape(-1, space.components)
        sizes = weights.sum(axis=0) / np.maximum(space.valid.sum(axis=0), 1)
        factors = (space.valid & ~space.fixed[:, None]) / np.sqrt(np.where(sizes > 0, sizes, 1.0))
        unit = np.allclose(weights * factors**2, 1.0, rtol=1e-10, atol=0.0)
        object.__setattr__(self, "orthonormal", bool(unit and not space.coupled))
        return Separable(modes.transform, modes.grid, modes.kept, factors.ravel())

    def observe(self, sensors: Sensors) -> Matrix:
        if sensors.entries is not None:
            return self.at(sensors.entries)
        self._check_readings(sensors.matrix.shape[0])
        return self.modes.through(sensors.matrix)

    def at(self, entries: Indices) -> Matrix:
        self._check_readings(len(entries))
        return self.modes.at(entries)

    def _check_readings(self, rows: int) -> None:
        if len(self) * rows > MOST_VALUES:
            raise FewsenseError(
                f"{rows:,} readings of each of {len(self):,} modes are more than the limit of "
                f"{MOST_VALUES:,} values. Use at most {MOST_VALUES // rows:,} modes, or random "
                "placement with the l1 estimator."
            )

    def combine(self, coefficients: Matrix) -> Matrix:
        fields = self.modes.combine(np.atleast_2d(coefficients))
        return fields if np.ndim(coefficients) > 1 else fields[0]

    def correlate(self, rows: Matrix) -> Matrix:
        return self.modes.correlate(rows)

    def spread(self, variances: Vector) -> Vector:
        return self.modes.spread(variances)

    def squares(self, weights: Vector) -> Vector:
        return self.modes.squares(weights)

    def project(self, fields: Any) -> Matrix:
        if self.orthonormal or len(self) <= min(FEW_MODES, self.space.size - 1):
            return super().project(fields)
        factors, centred = self.modes.factors, self.space.flat(fields) - self.mean
        # Exact for a complete basis, and otherwise a good start.
        start = self.correlate(
            np.divide(centred, factors**2, np.zeros(centred.shape), where=factors > 0)
        )
        if len(self) < self.space.size:
            for batch in self.modes.batches(len(start)):
                start[batch] = self._refined(start[batch], centred[batch])
        return start

    def _refined(self, start: Matrix, centred: Matrix) -> Matrix:
        """Return least squares by conjugate gradients, which leave out what a mask hides."""
        from scipy.sparse.linalg import LinearOperator, cg

        def normal(flat: Vector) -> Vector:
            return self._moments(self.combine(flat.reshape(start.shape))).ravel()

        operator = LinearOperator((start.size, start.size), normal, dtype=np.float64)
        moments = self._moments(centred).ravel()
        found, _ = cg(operator, moments, start.ravel(), rtol=1e-6, maxiter=MOST_ITERATIONS)
        return found.reshape(start.shape)

    def _moments(self, fields: Matrix) -> Matrix:
        return self.correlate(self.space.apply(fields))

    @cached_property
    def gram(self) -> Matrix:
        if len(self) > MOST_GRAM:
            raise FewsenseError(
                f"This needs the inner products of all {len(self):,} modes, and the limit is "
                f"{MOST_GRAM:,} modes. Use fewer, or random placement with the l1 estimator."
            )
        units = np.eye(len(self))
        if self.orthonormal:
            return units
        batches = self.modes.batches(len(self))
        return np.vstack([self._moments(self.combine(units[batch])) for batch in batches])

    def orthonormalised(self) -> Basis:
        if self.orthonormal:
            return self
        stored_whole: dict[str, Any] = contents(self) | {"modes": np.asarray(self.modes)}
        return Basis(**stored_whole).orthonormalised()


def _lowest(transform: Transform, space: Space, modes: int | None) -> Basis:
    shape = _grid(space, type(transform).__name__.lower())
    count = space.size if modes is None else whole_number(modes, "modes")
    if count > space.size:
        raise FewsenseError(
            f"A grid of {space.size:,} values has only as many functions, but {count:,} modes were "
            "asked for. Ask for fewer, or leave modes out to have them all."
        )
    grid = (*shape, space.components)
    order = _by_frequency(transform, grid)[:count]
    return TransformBasis(space, Separable(transform, grid, order, np.ones(space.size)))


def _by_frequency(transform: Transform, grid: tuple[int, ...]) -> Indices:
    """Return the coefficients' positions by waves per cell, since axes may differ in units."""
    axes = [(transform.frequencies(length) / length) ** 2 for length in grid[:-1]]
    return np.argsort(reduce(np.add.outer, [*axes, np.zeros(grid[-1])]), axis=None, kind="stable")


def _grid(space: Space, name: str) -> tuple[int, ...]:
    """Return the shape of the grid, or refuse points that do not form one."""
    if space.shape is not None and len(space.shape) > 1:
        return tuple(int(length) for length in space.shape)
    steps = np.diff(space.points, axis=0)
    step = (space.points[-1] - space.points[0]) / max(len(steps), 1)
    even = np.abs(steps - step).max(initial=0.0) <= 0.01 * np.abs(step).max()
    stretched = space.shape is not None and len(step) == 1 and (steps * step > 0).all()
    if not (even or stretched):
        raise FewsenseError(
            f"A {name} basis needs a grid, but these points are neither a grid nor an evenly "
            "spaced line. Use the 'rbf' or 'pod' basis, or give Space(..., shape=) if they do "
            "fill a grid in C order."
        )
    return (len(space.points),)
