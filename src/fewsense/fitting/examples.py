"""The training data, checked and put in a space where units do not decide."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsense.arrays import Vector, non_negative
from fewsense.bases.survey import Survey, survey
from fewsense.errors import FewsenseError, listed, unknown
from fewsense.labels import Layout, describe
from fewsense.labels.times import seconds
from fewsense.space import Space


@dataclass(frozen=True, eq=False)
class Examples:
    """The snapshots after their first pass.

    Attributes:
        fluctuations: each component's root mean square variation.
    """

    layout: Layout
    space: Space
    survey: Survey
    fluctuations: Vector
    times: Vector | None
    notes: tuple[str, ...]


def read_examples(
    snapshots: Any, points: Any, times: Any, weights: Any, variable_weights: Any, centre: bool
) -> Examples:
    """Return the examples, with each variable scaled by its own variation."""
    if isinstance(weights, Mapping):
        raise FewsenseError("weights are for cells. Weigh variables with variable_weights={...}.")
    layout, values = describe(snapshots, points)
    samples = layout.examples(snapshots)[1] if layout.kind != "array" else None
    clock = seconds(times, values.samples) if times is not None else samples and samples.times()
    space = layout.space(values, weights)
    surveyed = survey(values, space, centre)
    fluctuations = surveyed.fluctuations(space)
    scales = per_variable(layout, variable_weights, "variable_weights", np.ones(space.components))
    if space.components > 1:
        scales = scales / np.where(fluctuations > 0, fluctuations, np.inf) ** 2
        if not scales.any():
            raise FewsenseError(
                "Every variable is constant or has weight zero. Give examples that show how the "
                "field varies."
            )
        # A constant variable adds nothing at any weight, but representers need one above zero.
        space = space.scaled(np.where(fluctuations > 0, scales, scales[scales > 0].min()))
    notes = _notes(layout, space, values.samples, fluctuations, weights is not None)
    return Examples(layout, space, surveyed, fluctuations, clock, notes)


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
        values[components_named(layout, key)] = non_negative(value, name)
    return values


def components_named(layout: Layout, key: object) -> list[int]:
    """Return the components that a name means: one, or all those of a vector."""
    owners = [v.name for v in layout.variables for _ in v.components or " "]
    found = [c for c, name in enumerate(layout.components) if str(key) in (name, owners[c])]
    if not found:
        raise unknown("variable", key, layout.components)
    return found


def _notes(
    layout: Layout, space: Space, samples: int, fluctuations: Vector, weighted: bool
) -> tuple[str, ...]:
    masked = int(len(space.points) - space.valid.any(axis=1).sum())
    notes = [
        f"Learned from {samples:,} snapshots of {', '.join(layout.components)} at "
        f"{len(space.points) - masked:,} points"
        + (f" ({masked:,} more are masked)." if masked else ".")
    ]
    if space.inner is not None and not weighted and not space.coupled:
        notes.append("Points count by the size of their cells.")
    if space.components > 1:
        notes.append(
            f"Each variable counts relative to its variation: {amounts(layout, fluctuations)}."
        )
    return tuple(notes)


def amounts(layout: Layout, values: Vector) -> str:
    """Return a value for each component, with names and units."""
    names = layout.components if len(values) > 1 else ("",)
    parts = zip(names, values, layout.units, strict=True)
    return ", ".join(f"{name} {value:.3g} {unit}".strip() for name, value, unit in parts)
