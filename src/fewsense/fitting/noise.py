"""The noise of the readings, however it was given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsense.arrays import Vector, non_negative
from fewsense.errors import FewsenseError
from fewsense.fitting.examples import Examples, amounts, by_label, per_variable

DEFAULT_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Noise:
    """Standard deviations.

    Attributes:
        typical: one for each component. Placement uses these where it cannot know more.
        each: levels for single sensors, as an array in rank order or a mapping by name.
    """

    typical: Vector
    each: Any = None
    notes: tuple[str, ...] = ()


def read_noise(noise: Any, examples: Examples, count: int | None) -> Noise:
    """Return the noise given, with 1% of its variation for any variable that has none."""
    layout, width = examples.layout, examples.space.components
    default = DEFAULT_SHARE * examples.fluctuations
    noise = by_label(noise)
    if noise is None or (isinstance(noise, Mapping) and _names_variables(noise, examples)):
        typical = per_variable(layout, noise, "noise", default)
        named = {c for key in noise or () for c in layout.components_named(key)}
        assumed = "" if len(named) == width else " Where none was given, it is 1% of the variation."
        return Noise(typical, None, (f"Noise: {amounts(layout, typical)}.{assumed}",))
    levels = non_negative(list(noise.values()) if isinstance(noise, Mapping) else noise, "noise")
    shared = levels.shape in ((), (1,), (width,), (1, width)) and not isinstance(noise, Mapping)
    if shared and not (levels.shape == (width,) and count == width):
        typical = np.broadcast_to(levels.ravel(), width)
        return Noise(typical, None, (f"Noise: {amounts(layout, typical)}.",))
    if count not in (None, len(levels)) and not isinstance(noise, Mapping):
        raise FewsenseError(
            f"noise has shape {levels.shape}. Give one number, or one for each of the {count} "
            f"sensors or {width} variable(s)."
        )
    if levels.shape[1:] not in ((), (1,), (width,)):
        raise FewsenseError(
            f"Give each sensor one noise level, or one for each of {width} variables."
        )
    typical = np.broadcast_to(np.median(levels, axis=0), width)
    note = f"Noise for each sensor, typically {amounts(layout, typical)}."
    return Noise(typical, noise if isinstance(noise, Mapping) else levels, (note,))


def _names_variables(noise: Mapping[Any, Any], examples: Examples) -> bool:
    known = {*examples.layout.components, *(v.name for v in examples.layout.variables)}
    return not noise or any(str(key) in known for key in noise)
