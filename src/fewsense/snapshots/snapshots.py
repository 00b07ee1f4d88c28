"""The passes over the snapshots: the same block functions in a local loop or on a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from fewsense import memory
from fewsense.arrays import EPSILON, Array, Indices, Mask, Matrix, Vector
from fewsense.errors import FewsenseError
from fewsense.parallel import in_threads, spans
from fewsense.progress import track
from fewsense.snapshots import cluster, scheduler, tiling
from fewsense.snapshots.blocks import BatchFunction, BlockFunction, apply, flat, joined, plain
from fewsense.snapshots.source import Source


def batches(samples: int, size: int) -> list[slice]:
    """Return ranges of samples whose whole fields take a few tens of megabytes."""
    return spans(samples, max(tiling.SLAB_VALUES // 4 // size, 1))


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
            return cls.of([values[:, component::components] for component in range(components)])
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
    def size(self) -> int:
        """The length of a flat field."""
        return self.points * self.components

    @property
    def precision(self) -> float:
        """The relative rounding error of the coarsest stored type."""
        floats = [part.dtype for part in self.parts if part.dtype.kind == "f"]
        return max([EPSILON, *(float(np.finfo(dtype).eps) for dtype in floats)])

    @property
    def in_memory(self) -> bool:
        return all(source.in_memory for source in self._sources)

    def only(self, samples: slice | Indices) -> "Snapshots":
        """Return some of the snapshots, in rising order, without reading any."""
        return Snapshots.of([source.only(samples) for source in self._sources])

    def present(self) -> Mask:
        """Return where the first snapshot has values, as (points, components)."""
        return self._present.copy()

    def counts(self) -> tuple[Vector, Matrix]:
        """Return how many values each snapshot has, and each of (points, components)."""
        by_sample, by_entry = self.sweep(_count_block, rows=1, label="Looking for gaps")
        return np.sum(by_sample, axis=0), by_entry.reshape(self.points, -1)

    def require_modes(self, count: int, copies: int = 1) -> None:
        """Refuse work that holds `copies` of `count` whole fields, if they cannot fit."""
        memory.require(
            copies * count * self.size,
            f"Working with {count:,} modes of {self.size:,} values",
            "Ask for fewer modes or sensors, or thin out the points.",
        )

    def rows(self, samples: slice = slice(None)) -> Matrix:
        """Return whole snapshots in float64, as (samples, points × components)."""
        count = len(range(self.samples)[samples])
        memory.require(
            count * self.size,
            f"Holding {count:,} snapshots at once",
            "Use fewer snapshots or points.",
        )
        return joined([source.rows(samples) for source in self._sources])

    def at(self, entries: Indices) -> Matrix:
        """Return every sample at some entries of the flat field, as (samples, entries).

        The first entries read from lazy arrays are kept, since a fit asks for most of them again.
        """
        memory.require(
            self.samples * len(entries),
            f"Reading {len(entries):,} points of {self.samples:,} snapshots",
            "Use fewer snapshots, or sensors that average over fewer points.",
        )
        if all(isinstance(part, np.ndarray) for part in self.parts) or not len(entries):
            return self._read_at(entries)
        kept = self._kept
        new = np.setdiff1d(entries, np.fromiter(kept, np.intp))
        read = dict(zip(new.tolist(), self._read_at(new).T, strict=True))
        if not kept or (len(kept) + len(new)) * self.samples <= tiling.SLAB_VALUES:
            kept |= read
        return np.stack([read[e] if e in read else kept[e] for e in entries.tolist()], axis=1)

    def patch(self, points: Indices) -> Matrix:
        """Return every sample and component at some points, read here and not kept."""
        return joined([source.columns(points) for source in self._sources])

    @property
    def regrouped(self) -> list[Any]:
        """The Dask arrays on a cluster, in chunks that suit slabs."""
        return [source.regrouped for source in self._sources]

    def prepare(self, patches: Sequence[Indices]) -> None:
        """Prepare for reading these patches, each of which might otherwise decode every chunk."""
        for source in self._sources:
            source.prepare(patches)

    def sweep(
        self, function: BlockFunction, *per_point: Array, rows: int = 0, label: str
    ) -> tuple[list[Any], Matrix]:
        """Apply a block function in one pass over all values.

        Each of `per_point` ends in (points, components). Returns each component's sum, and the
        (rows, points × components) output.
        """
        self.require_modes(rows)
        output = np.empty((rows, self.points, self.components))
        totals = []
        for c, (part, source) in enumerate(zip(self.parts, self._sources, strict=True)):
            arguments = [values[..., c] for values in per_point]
            if client := scheduler.client_for(part):
                totals.append(
                    cluster.sweep(
                        client, source.regrouped, function, arguments, output[..., c], label
                    )
                )
            else:
                totals.append(_in_loop(source, function, arguments, output[..., c], label))
        return totals, output.reshape(rows, self.size)

    def sweep_samples(
        self, function: BatchFunction, columns: int = 0, *, label: str
    ) -> tuple[Any, Matrix]:
        """Apply a function to batches of whole snapshots, in one pass.

        Returns the sum of its terms, and its (samples, columns) output.
        """
        groups, output = batches(self.samples, self.size), np.empty((self.samples, columns))
        if client := scheduler.client_for(*self.parts):
            total = cluster.sweep_samples(client, self.parts, function, groups, output, label)
            return total, output
        total = 0.0
        for group in track(groups, label):
            term, rows = function(group, self.rows(group))
            total += term
            if rows is not None:
                output[group] = rows
        return total, output

    def _read_at(self, entries: Indices) -> Matrix:
        points, components = np.divmod(entries, self.components)
        values = np.empty((self.samples, len(entries)))
        for c in np.unique(components) if self.samples else ():
            part, own = self.parts[c], components == c
            if client := scheduler.client_for(part):
                values[:, own] = cluster.columns(client, self._sources[c].by_points, points[own])
            else:
                values[:, own] = self._sources[c].columns(points[own])
        return values

    @cached_property
    def _sources(self) -> list[Source]:
        return [Source(part) for part in self.parts]

    @cached_property
    def _present(self) -> Mask:
        return np.stack([~np.isnan(source.first()) for source in self._sources], axis=1)

    @cached_property
    def _kept(self) -> dict[int, Array]:
        return {}


def _count_block(values: Array) -> tuple[Array, Matrix]:
    present = ~np.isnan(values)
    return present.sum(axis=1), present.sum(axis=0, keepdims=True)


def _usable(part: Any) -> Any:
    if part.dtype.kind not in "fiub":
        raise FewsenseError(
            f"Snapshots must be real numbers, but their type is {part.dtype}. Convert them, and "
            "give real and imaginary parts as two components."
        )
    if np.isnan(part.shape).any():
        raise FewsenseError("The Dask array's shape is unknown. Call its compute_chunk_sizes().")
    if not isinstance(part, np.ndarray):
        return part
    part = plain(part)
    return flat(part) if part[:1].flags.c_contiguous else part


def _in_loop(
    source: Source, function: BlockFunction, arguments: list[Array], output: Matrix, label: str
) -> Any:
    def run(slab: tuple[slice, tiling.Box]) -> Any:
        span, box = slab
        own = [each[..., span] for each in arguments]
        return apply(function, source.read(box), own, output[:, span])

    slabs = source.slabs()
    return sum(track(in_threads(run, slabs), label, len(slabs)), 0.0)
