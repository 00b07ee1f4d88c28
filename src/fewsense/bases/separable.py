"""Products of functions along each axis of a grid, applied by transforms and never stored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Array, Indices, Matrix, Vector
from fewsense.bases.axes import Transform
from fewsense.bases.basis import MOST_VALUES
from fewsense.errors import FewsenseError
from fewsense.parallel import spans
from fewsense.records import stored
from fewsense.sensors.sensors import selection

BATCH_VALUES = 2**21
TABLE_VALUES = 2**24
# The most values that are worked out piece by piece, without being held together.
MOST_VISITED = 2**32


@stored("separable")
@dataclass(frozen=True, eq=False)
class Separable:
    """Stands for an (n, points × components) matrix of modes. Each lives in one component.

    Attributes:
        grid: the length of each axis, and last the number of components.
        kept: each mode's flat position among the coefficients, which have the shape `grid` too.
        factors: multiplies each entry of a flat field: zero at masked points.
    """

    transform: Transform
    grid: tuple[int, ...]
    kept: Indices
    factors: Vector

    def __len__(self) -> int:
        return len(self.kept)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.factors)

    def __getitem__(self, key: Any) -> Any:
        """Return some modes as another operator; one mode, or a range of columns, as an array."""
        if isinstance(key, tuple):
            modes, columns = key
            self._check_visit(prod(self.shape))  # whoever reads one range goes on to read them all
            return self[modes].at(np.arange(*columns.indices(self.shape[1])))
        kept = self.kept[key]
        some = replace(self, kept=np.atleast_1d(kept))
        return some if np.ndim(kept) else np.asarray(some)[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if prod(self.shape) > MOST_VALUES:
            raise FewsenseError(
                f"This needs the {len(self):,} modes as a matrix of {prod(self.shape):,} values, "
                f"and the limit is {MOST_VALUES:,}. Use fewer modes, or the gappy or l1 estimator."
            )
        return np.asarray(self.at(np.arange(self.shape[1])), dtype)

    def combine(self, coefficients: Matrix) -> Matrix:
        """Return coefficients @ modes."""
        fields = np.zeros((len(coefficients), self.shape[1]))
        for batch in self.batches(len(fields)):
            fields[batch, self.kept] = coefficients[batch]
            fields[batch] = self._along_axes(self.transform.synthesise, fields[batch])
            fields[batch] *= self.factors
        return fields

    def correlate(self, rows: Matrix | sparse.csr_array) -> Matrix:
        """Return rows @ modesᵀ."""
        products = np.empty((rows.shape[0], len(self)))
        for batch in self.batches(len(products)):
            some: Any = rows[batch]
            dense = (some.toarray() if sparse.issparse(some) else some) * self.factors
            products[batch] = self._along_axes(self.transform.analyse, dense)[:, self.kept]
        return products

    def through(self, functionals: sparse.csr_array) -> Matrix:
        """Return modes @ functionalsᵀ, with a transform for each row or mode, whichever is less."""
        if functionals.shape[0] <= len(self):
            return self.correlate(functionals).T
        parts = [self[batch] for batch in self.batches(len(self))]
        return np.vstack([part.combine(np.eye(len(part))) @ functionals.T for part in parts])

    def at(self, entries: Indices) -> Matrix:
        """Return the modes' values at some entries of the flat field."""
        if self._tables is None:
            return self.through(selection(entries, self.shape[1]))
        *places, components = np.unravel_index(entries, self.grid)
        values = (self.kept[:, None] % self.grid[-1] == components) * self.factors[entries]
        for table, (_, rows), columns in zip(self._tables, self._used, places, strict=True):
            values *= table[:, columns][rows]
        return values

    def spread(self, variances: Vector) -> Vector:
        """Return variances @ modes²."""
        values = np.zeros(self.shape[1])
        values[self.kept] = variances
        return self._squared(values, transposed=False) * self.factors**2

    def squares(self, weights: Vector) -> Vector:
        """Return modes² @ weights."""
        return self._squared(weights * self.factors**2, transposed=True)[self.kept]

    def batches(self, count: int) -> list[slice]:
        """Return groups of whole fields that take little memory."""
        return spans(count, max(BATCH_VALUES // self.shape[1], 1))

    def _along_axes(self, function: Callable[[Array], Array], rows: Matrix) -> Matrix:
        values = rows.reshape(len(rows), *self.grid)
        for axis in range(1, len(self.grid)):
            values = np.moveaxis(function(np.moveaxis(values, axis, -1)), -1, axis)
        return values.reshape(rows.shape)

    def _squared(self, flat: Vector, transposed: bool) -> Vector:
        """Apply the squares of each axis's functions, from coefficients to points or back."""
        values = flat.reshape(self.grid)
        for axis, (used, _) in enumerate(self._used):
            length, source = self.grid[axis], np.moveaxis(values, axis, -1)
            self._check_visit(len(used) * length)
            result = np.zeros(source.shape)
            for batch in spans(len(used), max(BATCH_VALUES // length, 1)):
                squares = self._functions(used[batch], length) ** 2
                if transposed:
                    result[..., used[batch]] = source @ squares.T
                else:
                    result += source[..., used[batch]] @ squares
            values = np.moveaxis(result, -1, axis)
        return values.ravel()

    def _functions(self, positions: Indices, length: int) -> Matrix:
        return self.transform.synthesise(selection(positions, length).toarray())

    @cached_property
    def _used(self) -> list[tuple[Indices, Indices]]:
        """For each axis, the functions that occur, and which of those each mode has."""
        positions = np.unravel_index(self.kept, self.grid)[:-1]
        return [np.unique(each, return_inverse=True) for each in positions]

    @cached_property
    def _tables(self) -> list[Matrix] | None:
        """The values of those functions, unless an axis is so long that they would be large."""
        axes = [(used, length) for (used, _), length in zip(self._used, self.grid, strict=False)]
        if any(len(used) * length > TABLE_VALUES for used, length in axes):
            return None
        return [self._functions(used, length) for used, length in axes]

    def _check_visit(self, values: int) -> None:
        if values > MOST_VISITED:
            raise FewsenseError(
                f"The variance of {len(self):,} modes at every point takes {values:,} values, and "
                f"the limit is {MOST_VISITED:,}. Use fewer modes, or random placement with the "
                "gappy or l1 estimator."
            )
