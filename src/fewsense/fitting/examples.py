"""The training data, checked and put in a space where units do not decide."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from fewsense.arrays import Array, Mask, Matrix, Vector, non_negative
from fewsense.bases import Basis
from fewsense.bases.pod import masked_examples
from fewsense.bases.survey import GapsError, Survey, survey
from fewsense.errors import FewsenseError, listed
from fewsense.estimation.filling import patchwork
from fewsense.files.mesh import simplices
from fewsense.fitting.options import Options
from fewsense.labels import Layout, describe_with_samples
from fewsense.snapshots import Snapshots
from fewsense.space import Space

# A variable of weight zero still needs its modes: sensors may read it, and it is rebuilt.
LEAST_WEIGHT = 1e-6
ROUND_OFF = 1e-12


@dataclass(frozen=True, eq=False)
class Examples:
    """The snapshots after their first pass.

    Attributes:
        given: the snapshots with any gaps; the survey's are without.
        mean: the mean field as (points, components), whether or not the basis removes it.
        fluctuations: each component's root mean square variation.
        groups: each sample's run, where the user named them.
    """

    layout: Layout
    given: Snapshots
    space: Space
    survey: Survey
    mean: Matrix
    fluctuations: Vector
    times: Vector | None
    groups: Array | None
    notes: tuple[str, ...]


def read_examples(snapshots: Any, options: Options) -> Examples:
    """Return the examples, with any gaps filled and each variable scaled by its own variation."""
    if isinstance(options.weights, Mapping):
        raise FewsenseError("weights are for cells. Weigh variables with variable_weights={...}.")
    layout, values, samples = describe_with_samples(snapshots, options.points)
    counts = [count for count in (options.sensors, options.modes) if isinstance(count, int)]
    if isinstance(options.basis, str) and options.basis in ("pod", "elm"):
        values.require_modes(min(max(counts, default=1), values.samples), copies=2)
    times = samples.clock(options.times, values.samples)
    groups = _groups(options.groups, samples.coords, values.samples)
    given = values
    filled: tuple[str, ...] = ()
    try:
        space = _space(snapshots, layout, values, options)
        surveyed = survey(values, space, options.centred)
    except GapsError:
        values, kept, filled = _filled(layout, values, times, options.seed)
        times, groups = (None if each is None else each[kept] for each in (times, groups))
        space = _space(snapshots, layout, values, options)
        surveyed = survey(values, space, options.centred)
    about_mean = surveyed if options.centred else survey(values, space, gram=False)
    fluctuations = _above_round_off(layout, about_mean.fluctuations(space))
    if not fluctuations.any():
        raise FewsenseError(
            "The snapshots are constant. Give examples that show how the field varies, and check "
            "that samples are the first axis."
        )
    if not isinstance(options.basis, Basis):
        space = _scaled(space, layout, fluctuations, options.variable_weights)
    notes = _notes(layout, space, values.samples, fluctuations) + filled
    return Examples(
        layout, given, space, surveyed, about_mean.mean, fluctuations, times, groups, notes
    )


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
) -> tuple[Snapshots, Mask, tuple[str, ...]]:
    """Return the snapshots that have any values, without their gaps, and which those are."""
    patchwork.require_memory(values)
    by_sample, by_entry = values.counts()
    space, kept = layout.space(values, valid=by_entry > 0), by_sample > 0
    notes: tuple[str, ...] = ()
    if not kept.all():
        values, times = values.only(np.flatnonzero(kept)), None if times is None else times[kept]
        notes += (f"Left out {np.sum(~kept)} snapshot(s) without any value.",)
    if (by_entry[space.valid] < values.samples).any():
        values, (summary, *_) = patchwork.drawn(values, space, times, seed)
        notes += (summary,)
    return values, kept, notes


def _above_round_off(layout: Layout, fluctuations: Vector) -> Vector:
    """Return the variations, with a sibling's for a component that is only a solver's rounding.

    Scaled by its own, U_z of a plane flow would get full weight. Only a sibling, which has the same
    unit or belongs to the same vector, can show that it is small.
    """
    named = zip(layout.units, layout.owners, layout.components, strict=True)
    kinds = np.array([unit or re.sub("_[xyz]$", "", v.name or name) for unit, v, name in named])
    largest = np.max(np.where(kinds[:, None] == kinds, fluctuations, 0.0), axis=1)
    return np.where(
        (fluctuations > 0) & (fluctuations < ROUND_OFF * largest), largest, fluctuations
    )


def _scaled(space: Space, layout: Layout, fluctuations: Vector, weights: Any) -> Space:
    scales = per_variable(layout, weights, "variable_weights", np.ones(space.components))
    if space.components == 1:
        return space
    scales = np.maximum(scales, LEAST_WEIGHT * scales.max())
    scales = scales / np.where(fluctuations > 0, fluctuations, np.inf) ** 2
    if not scales.any():
        raise FewsenseError("Every variable has weight zero. Give one a weight above zero.")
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


def by_label(values: Any) -> Any:
    """Return a Series or DataArray that is labelled with text as a mapping, and others as given."""
    series = values.to_series() if isinstance(values, xr.DataArray) and values.ndim == 1 else values
    labelled = isinstance(series, pd.Series) and series.index.dtype.kind == "O"
    return series.to_dict() if labelled else values


def per_variable(layout: Layout, given: Any, name: str, default: Vector) -> Vector:
    """Return a number for each component, from a sequence or from a mapping of some by name."""
    if given is None:
        return default
    given = by_label(given)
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
