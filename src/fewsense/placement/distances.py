"""Lengths with units, and the coordinates in which they are measured."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, pi, sin
from numbers import Real
from typing import Any

import numpy as np

from fewsense.arrays import Matrix, Vector, numbers
from fewsense.errors import FewsenseError, listed
from fewsense.space import EARTH_RADIUS_KM, Space
from fewsense.space.geometry import unit_vectors

Distance = float | str

_SPELLINGS = {
    1e-6: "um µm micron micrometre micrometer",
    1e-3: "mm millimetre millimeter",
    1e-2: "cm centimetre centimeter",
    1.0: "m metre meter",
    1e3: "km kilometre kilometer",
    0.0254: "in inch inches",
    0.3048: "ft foot feet",
    1609.344: "mi mile",
    1852.0: "nmi",
}
METRES = {word: size for size, words in _SPELLINGS.items() for word in words.split()}
METRES |= {f"{word}s": size for word, size in METRES.items() if len(word) > 3}
DEGREES = ("deg", "degree", "degrees", "°")


def length(distance: Distance) -> tuple[float, str]:
    """Return the number and the unit, or "", of a positive distance."""
    value, unit = np.nan, ""
    if isinstance(distance, str):
        if found := re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S*)\s*", distance):
            value, unit = float(found[1]), found[2]
    elif isinstance(distance, Real):
        value = float(distance)
    if not 0 < value < inf or unit not in ("", *METRES, *DEGREES):
        raise FewsenseError(
            f"{distance!r} is not a distance. Give a positive number, or text such as '500 km' "
            "with one of the units um, mm, cm, m, km, in, ft, mi, nmi and deg."
        )
    return value, unit


@dataclass(frozen=True, eq=False)
class Ruler:
    """One distance, as a straight `reach` between embedded positions.

    On the globe those are unit vectors, whose chords order pairs as great circles do.
    """

    axes: tuple[int, ...]
    reach: float
    scales: Vector | None

    @classmethod
    def of(cls, space: Space, distance: Distance, axes: Sequence[int] | None = None) -> "Ruler":
        """Return the ruler along some coordinates: by default all, or the globe's surface."""
        value, unit = length(distance)
        globe = space.geographic or ()
        axes = tuple((globe or range(len(space.names))) if axes is None else axes)
        if not set(axes) & set(globe):
            return cls(axes, value, _scales(space, axes, distance))
        if set(axes) != set(globe):
            raise FewsenseError(
                "Distances on the globe are measured along its surface. Give a longitude and a "
                "latitude alone, and limit other coordinates with `& Box(...)`."
            )
        if not unit:
            raise FewsenseError(
                f"The points are longitudes and latitudes, so the distance {value:g} needs a unit. "
                f"Write '{value:g} km' or '{value:g} deg'."
            )
        angle = (
            np.radians(value) if unit in DEGREES else value * METRES[unit] / 1e3 / EARTH_RADIUS_KM
        )
        # Past half the globe the reach goes on growing, so that it takes in the antipode.
        return cls(tuple(globe), 2 * sin(angle / 2) if angle <= pi else angle, None)

    def embed(self, positions: Matrix) -> Matrix:
        """Return (dimensions, count) coordinates in which distance is Euclidean."""
        columns = positions.T[list(self.axes)]
        if self.scales is not None:
            return np.multiply(columns, self.scales[:, None], order="C")
        return unit_vectors(*columns)


def in_units(values: Any, unit: str) -> Vector:
    """Return coordinates in a unit of length, if their attrs state another."""
    own = getattr(values, "attrs", {}).get("units")
    factor = METRES[own] / METRES[unit] if own in METRES and unit in METRES else 1.0
    return factor * numbers(values, "The positions")


def squared_distances(embedded: Matrix, centre: Vector) -> Vector:
    """Return the squared distance of each column from the centre."""
    offsets = embedded - centre[:, None]
    return np.einsum("ij,ij->j", offsets, offsets)


def _scales(space: Space, axes: tuple[int, ...], distance: Distance) -> Vector:
    """Return what turns each coordinate into the distance's unit."""
    unit, units = length(distance)[1], [space.units[axis] for axis in axes]
    stated = ", ".join(f"{space.names[axis]} in {space.units[axis] or '?'}" for axis in axes)
    if not unit:
        if len({METRES.get(own, own) for own in units if own}) > 1:
            raise FewsenseError(
                f"The distance {distance!r} has no unit, and the coordinates' units differ "
                f"({stated}). Give it one, as in '{distance} m', or convert the coordinates."
            )
        return np.ones(len(axes))
    if unit in DEGREES or not all(own in METRES for own in units):
        raise FewsenseError(
            f"{distance!r} cannot be converted to the coordinates' units ({stated}). Give a bare "
            "number in those units, or give each of the coordinates "
            f"{listed(space.names[axis] for axis in axes)} a `units` attribute such as 'm'."
        )
    return np.array([METRES[own] / METRES[unit] for own in units])
