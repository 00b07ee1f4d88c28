"""Example fields wherever they are stored, read a block of points at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from fewsense.arrays import EPSILON, Array, Indices, Mask, Matrix
from fewsense.errors import FewsenseError
from fewsense.parallel import blocks, in_threads, spans
from fewsense.progress import track

# Takes (samples, points) values of one component and that component's share of each per-point
# argument. Returns a term to add up over all blocks, and rows with a column for each point.
BlockFunction = Callable[..., tuple[Any, Matrix | None]]

SLAB_VALUES = 2**24


@dataclass(frozen=True, eq=False)
class Snapshots:
    """One array for each component, samples first: in memory, memory-mapped or lazy."""

    parts: tuple[Any, ...]

    @classmethod
    def of(cls, parts: Sequence[Any]) -> "Snapshots":
        """Return snapshots that share the memory of the given arrays."""
        return cls(tuple(_usable(part) for part in parts))

    @classmethod
    def split(cls, values: Any, components: int) -> "Snapshots":
        """Return the snapshots in a (samples, points[, components]) or flat array."""
        if isinstance(values, cls):
            return values
        if components == 1:
            return cls.of([values])
        if values.ndim == 2:
            values = values.reshape(len(values), -1, components)
        return cls.of([values[..., component] for component in range(components)])

    @property
    def samples(self) -> int:
        return int(self.parts[0].shape[0])

    @property
    def points(self) -> int:
        return prod(self.parts[0].shape[1:])

    @property
    def components(self) -> int:
        return len(self.parts)

    @property
    def precision(self) -> float:
        """The relative rounding error of the coarsest stored type."""
        floats = [part.dtype for part in self.parts if part.dtype.kind == "f"]
        return max([EPSILON, *(float(np.finfo(dtype).eps) for dtype in floats)])

    def present(self) -> Mask:
        """Return where the first snapshot has values, as (points, components)."""
        return np.stack([~np.isnan(_loaded(part[:1])[0]) for part in self.parts], axis=1)

    def counts(self) -> Matrix:
        """Return how many snapshots have a value at each of (points, components)."""
        return self.sweep(_count_block, rows=1, label="Looking for gaps")[1].reshape(
            self.points, -1
        )

    def rows(self, samples: slice = slice(None)) -> Matrix:
        """Return whole snapshots in float64, as (samples, points × components)."""
        parts = [_loaded(part[samples]) for part in self.parts]
        if len(parts) == 1:
            return parts[0].astype(np.float64, copy=False)
        return np.stack(parts, axis=-1, dtype=np.float64).reshape(len(parts[0]), -1)

    def at(self, entries: Indices) -> Matrix:
        """Return every sample at some entries of the flat field, as (samples, entries)."""
        points, components = np.divmod(entries, self.components)
        values = np.empty((self.samples, len(entries)))
        for component, part in enumerate(self.parts):
            for span, slab in _slabs(part):
                inside = (components == component) & (span.start <= points) & (points < span.stop)
                if inside.any():
                    values[:, inside] = _columns(slab, points[inside] - span.start)
        return values

    def sweep(
        self, function: BlockFunction, *per_point: Array, rows: int = 0, label: str
    ) -> tuple[list[Any], Matrix]:
        """Apply a block function in one pass over all values.

        Each of `per_point` ends in (points, components). Returns each component's sum, and the
        (rows, points × components) output.
        """
        output = np.empty((rows, self.points, self.components))
        totals: list[Any] = [0.0] * self.components
        jobs = [(c, span, slab) for c, part in enumerate(self.parts) for span, slab in _slabs(part)]

        def local(job: tuple[int, slice, Any]) -> Any:
            component, span, slab = job
            arguments = [values[..., span, component] for values in per_point]
            return _apply(function, slab, arguments, output[:, span, component])

        terms = track(in_threads(local, jobs), label, len(jobs))
        for term, (component, _, _) in zip(terms, jobs, strict=True):
            totals[component] = totals[component] + term
        return totals, output.reshape(rows, self.points * self.components)


def _count_block(values: Array) -> tuple[float, Matrix]:
    return 0.0, len(values) - np.isnan(values).sum(axis=0, keepdims=True)


def _usable(part: Any) -> Any:
    if part.dtype.kind not in "fiub":
        raise FewsenseError(
            f"Snapshots must be real numbers, but their type is {part.dtype}. Convert them, and "
            "give real and imaginary parts as two components."
        )
    if isinstance(part, np.ma.MaskedArray):
        part = np.ma.filled(part.astype(np.result_type(part.dtype, np.float32), copy=False), np.nan)
    if isinstance(part, np.ndarray) and part[:1].flags.c_contiguous:
        return np.asarray(part).reshape(len(part), prod(part.shape[1:]))
    return part


def _loaded(slab: Any) -> Array:
    return np.asarray(slab).reshape(slab.shape[0], prod(slab.shape[1:]))


def _columns(slab: Any, points: Indices) -> Array:
    index: Any = (slice(None), *np.unravel_index(points, slab.shape[1:]))
    return np.asarray(slab)[index]


def _slabs(part: Any) -> Iterator[tuple[slice, Any]]:
    """Yield pieces with every sample, cut along the first spatial axis, and their points."""
    samples, length, inner = part.shape[0], part.shape[1], prod(part.shape[2:])
    # Eight pieces keep the threads busy; a fixed number keeps sums equal on every machine.
    wanted = min(SLAB_VALUES, max(part.size // 8, 2**18))
    for span in spans(length, max(max(wanted // max(samples, 1), 512) // inner, 1)):
        yield slice(span.start * inner, span.stop * inner), part[:, span]


def _apply(function: BlockFunction, slab: Any, arguments: list[Array], output: Matrix) -> Any:
    values = _loaded(slab)
    total: Any = 0.0
    for block in blocks(values.shape[1], len(values)):
        term, columns = function(values[:, block], *(each[..., block] for each in arguments))
        total += term
        if columns is not None:
            output[:, block] = columns
    return total
