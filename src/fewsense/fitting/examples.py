"""The training data, checked and put in a space where units do not decide."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from fewsense.arrays import Array, Vector, non_negative
from fewsense.bases import Basis
from fewsense.bases.pod import masked_examples
from fewsense.bases.survey import GapsError, Survey, survey
from fewsense.errors import FewsenseError, listed
from fewsense.estimation.filling.fill import fill_gaps
from fewsense.files.mesh import simplices
from fewsense.fitting.options import Options
from fewsense.labels import Layout, describe
from fewsense.labels.times import seconds
from fewsense.snapshots import Snapshots
from fewsense.space import Space


@dataclass(frozen=True, eq=False)
class Examples:
    """The snapshots after their first pass.

    Attributes:
        fluctuations: each component's root mean square variation.
        groups: each sample's run, where the user named them.
    """

    layout: Layout
    space: Space
    survey: Survey
    fluctuations: Vector
    times: Vector | None
    groups: Array | None
    notes: tuple[str, ...]


def read_examples(snapshots: Any, options: Options) -> Examples:
    """Return the examples, with any gaps filled and each variable scaled by its own variation."""
    if isinstance(options.weights, Mapping):
        raise FewsenseError("weights are for cells. Weigh variables with variable_weights={...}.")
    layout, values = describe(snapshots, options.points)
    samples = layout.examples(snapshots)[1]
    times = samples.times() if options.times is None else seconds(options.times, values.samples)
    filled: tuple[str, ...] = ()
    try:
        space = _space(snapshots, layout, values, options)
        surveyed = survey(values, space, options.centred)
    except GapsError:
        values, filled = _filled(layout, values, times, options.seed)
        space = _space(snapshots, layout, values, options)
        surveyed = survey(values, space, options.centred)
    fluctuations = surveyed.fluctuations(space)
    if not isinstance(options.basis, Basis):
        space = _scaled(space, layout, fluctuations, options.variable_weights)
    notes = _notes(layout, space, values.samples, fluctuations) + filled
    groups = _groups(options.groups, samples.coords, values.samples)
    return Examples(layout, space, surveyed, fluctuations, times, groups, notes)


def _space(snapshots: Any, layout: Layout, values: Snapshots, options: Options) -> Space:
    inner, weights, cells = options.inner, options.weights, options.cells
    if isinstance(options.basis, Basis):
        own = options.basis.space
        if (len(own.points), own.components) != (values.points, values.components):
            raise FewsenseError(
                f"The basis has {len(own.points)} points and {own.components} component(s), but "
                f"the snapshots have {values.points} and {values.components}. Use one space."
            )
        if any(each is not None for each in (inner, weights, cells, options.variable_weights)):
            raise FewsenseError("A Basis brings its own space. Put weights and norms into that.")
        return masked_examples(values, own)[1]
    if sparse.issparse(weights) or (weights is not None and inner is not None):
        raise FewsenseError("Give either a weight for each cell, or a norm or a matrix as inner=.")
    space = layout.space(values, weights)
    if cells is None and isinstance(snapshots, xr.Dataset):
        cells = simplices(snapshots)
    if cells is not None:
        space = replace(space, cells=np.asarray(cells), shape=None)
    if inner is None:
        return space
    return space.with_inner(inner) if isinstance(inner, str) else replace(space, inner=inner)


def _filled(
    layout: Layout, values: Snapshots, times: Vector | None, seed: int
) -> tuple[Snapshots, tuple[str, ...]]:
    """Return the snapshots without gaps.

    Each filled value gets noise as large as its error, lest it make the field look predictable.
    """
    space = layout.space(values, valid=values.counts() > 0)
    found = fill_gaps(space, values.rows(), times, seed=seed)
    rows = found.values + found.std * np.random.default_rng(seed).standard_normal(found.std.shape)
    return Snapshots.split(rows, values.components), found.notes[:1]


def _scaled(space: Space, layout: Layout, fluctuations: Vector, weights: Any) -> Space:
    scales = per_variable(layout, weights, "variable_weights", np.ones(space.components))
    if space.components == 1:
        return space
    scales = scales / np.where(fluctuations > 0, fluctuations, np.inf) ** 2
    if not scales.any():
        raise FewsenseError(
            "Every variable is constant or has weight zero. Give examples that show how the "
            "field varies."
        )
    # A constant variable adds nothing at any weight, but representers need one above zero.
    return space.scaled(np.where(fluctuations > 0, scales, scales[scales > 0].min()))


def _groups(groups: Any, coords: dict[Any, Any], count: int) -> Array | None:
    if isinstance(groups, str):
        if groups not in coords:
            raise FewsenseError(
                f"The samples have no coordinate {groups!r} to group by, only {listed(coords)}."
            )
        groups = coords[groups].values
    if groups is not None and np.shape(groups) != (count,):
        raise FewsenseError(f"groups has shape {np.shape(groups)}. Name a run for {count} samples.")
    return None if groups is None else np.asarray(groups).astype(str)


def per_variable(layout: Layout, given: Any, name: str, default: Vector) -> Vector:
    """Return a number for each component, from a sequence or from a mapping of some by name."""
    if given is None:
        return default
    if not isinstance(given, Mapping):
        values = non_negative(given, name)
        if values.shape != default.shape:
            raise FewsenseError(f"Give {name} for each of {listed(layout.components)}, or by name.")
        return values
    values = default.copy()
    for key, value in given.items():
        values[layout.components_named(key)] = non_negative(value, name)
    return values


def _notes(layout: Layout, space: Space, samples: int, fluctuations: Vector) -> tuple[str, ...]:
    points = int(space.valid.any(axis=1).sum())
    masked = f" ({len(space.points) - points:,} more are masked)" * (points < len(space.points))
    names = " of " + ", ".join(layout.components) if layout.variables[0].name else ""
    notes = [f"Learned from {samples:,} snapshots{names} at {points:,} points{masked}."]
    if space.inner is not None and not space.coupled:
        notes.append("Points count by the size of their cells.")
    if space.components > 1:
        notes.append(
            f"Variables count relative to their variation: {amounts(layout, fluctuations)}."
        )
    return tuple(notes)


def amounts(layout: Layout, values: Vector) -> str:
    """Return a value for each component, with names and units."""
    names = layout.components if len(values) > 1 else ("",)
    parts = zip(names, values, layout.units, strict=True)
    return ", ".join(f"{name} {value:.3g} {unit}".strip() for name, value, unit in parts)
