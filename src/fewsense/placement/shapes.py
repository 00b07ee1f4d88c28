"""Boxes, balls and cylinders, in any number of dimensions and on the globe."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fewsense.arrays import Mask, Matrix, Vector, numbers
from fewsense.errors import FewsenseError, listed
from fewsense.placement.alignment import ROUNDING, axis_of, is_longitude
from fewsense.placement.distances import Distance, Ruler, length, squared_distances
from fewsense.placement.regions import Region
from fewsense.sensors import Sensors
from fewsense.sensors.interpolation import check_latitudes
from fewsense.space import Space

# Coordinates by name, or all of them in the space's order.
Place = dict[str, float] | tuple[float, ...]


class Box(Region):
    """Coordinates within ranges: `Box(low, high)`, or `Box(x=(0, 1), y=(2, None))` by name.

    Longitudes run east from the first to the second, so `lon=(170, -170)` crosses the date line.
    """

    def __init__(self, low: Any = None, high: Any = None, **ranges: Any) -> None:
        if (low is None, high is None) != (bool(ranges),) * 2:
            raise FewsenseError("Write Box(low, high) with two corners, or Box(x=(0, 1), ...).")
        if ranges:
            if any(np.shape(ends) != (2,) for ends in ranges.values()):
                raise FewsenseError(f"Each range of a Box is a pair (low, high), but got {ranges}.")
            low = {name: -np.inf if a is None else a for name, (a, _) in ranges.items()}
            high = {name: np.inf if b is None else b for name, (_, b) in ranges.items()}
        self.low, self.high = _ends(low, high, finite=False)

    def contains(self, space: Space, positions: Matrix) -> Mask:
        return self._within(space, positions, rounded=False)

    def holds(self, sites: Sensors, wholly: bool) -> Mask:
        # A wall at x = 0.7 is at 0.69999999 in float32, and is still to be forbidden.
        return self._within(sites.space, sites.positions, rounded=not wholly)

    def _within(self, space: Space, positions: Matrix, rounded: bool) -> Mask:
        (axes, lows), (_, highs) = _located(self.low, space), _located(self.high, space)
        inside = np.ones(len(positions), bool)
        for axis in axes:
            values, low, high = positions[:, axis], lows[axis], highs[axis]
            slack = _rounding(space.points[:, axis]) if rounded else 0.0
            if is_longitude(space, axis):
                inside &= _eastwards(values, low, high, max(slack, 1e-10))
            elif low <= high:
                inside &= (low - slack <= values) & (values <= high + slack)
            else:
                raise FewsenseError(
                    f"In {self!r}, {space.names[axis]} runs from {low:g} down to {high:g}. Put "
                    "the lower end first."
                )
        return inside

    def __repr__(self) -> str:
        if isinstance(self.low, dict) and isinstance(self.high, dict):
            ranges = (f"{name}={(low, self.high[name])}" for name, low in self.low.items())
            return f"Box({', '.join(ranges)})"
        return f"Box({self.low}, {self.high})"


class Ball(Region):
    """Within a radius of a centre: `Ball((0, 0), 2)` or `Ball(lat=50, lon=0, radius="300 km")`.

    Coordinates that are not named do not count, so `Ball(x=0, y=0, radius=1)` spans every z.
    """

    def __init__(self, centre: Any = None, radius: Any = None, **named: float) -> None:
        if (centre is None) != bool(named):
            raise FewsenseError("Write Ball(centre, radius), or Ball(x=0, y=0, radius=1).")
        length(radius)
        self.centre, self.radius = _place(named or centre), radius

    def contains(self, space: Space, positions: Matrix) -> Mask:
        axes, centre = _located(self.centre, space)
        ruler = Ruler.of(space, self.radius, axes)
        squares = squared_distances(ruler.embed(positions), ruler.embed(centre[None])[:, 0])
        return np.sqrt(squares) <= ruler.reach

    def __repr__(self) -> str:
        return f"Ball({self.centre}, {self.radius!r})"


class Cylinder(Region):
    """Within a radius of the axis from `start` to `end`, with flat ends.

    In a plane it is a strip, and on the globe a corridor along the great circle.
    """

    def __init__(self, start: Any, end: Any, radius: Distance) -> None:
        length(radius)
        (self.start, self.end), self.radius = _ends(start, end), radius

    def contains(self, space: Space, positions: Matrix) -> Mask:
        (axes, first), (_, last) = _located(self.start, space), _located(self.end, space)
        ruler = Ruler.of(space, self.radius, axes)
        points, (start, end) = ruler.embed(positions), ruler.embed(np.stack([first, last])).T
        direction = end - start if ruler.scales is not None else np.cross(start, end)
        size = np.linalg.norm(direction)
        if size <= 1e-12 * np.linalg.norm(start):
            raise FewsenseError(f"The ends of {self!r} do not fix an axis. Move one of them.")
        direction = direction / size
        if ruler.scales is None:  # on the globe, `direction` is the pole of the great circle
            between = np.stack([np.cross(direction, start), np.cross(end, direction)]) @ points
            aside = 2 * np.sin(np.arcsin(np.minimum(np.abs(direction @ points), 1)) / 2)
            return (between >= -1e-12).all(axis=0) & (aside <= ruler.reach)
        along = direction @ (points - start[:, None])
        aside = np.sqrt(squared_distances(points - np.outer(direction, along), start))
        return (np.abs(along / size - 0.5) <= 0.5 + 1e-12) & (aside <= ruler.reach)

    def __repr__(self) -> str:
        return f"Cylinder({self.start}, {self.end}, {self.radius!r})"


def _rounding(values: Vector) -> float:
    """Return how far float32 may have moved a coordinate, but far less than a cell."""
    low, high = values.min(), values.max()
    return float(min(ROUNDING * max(-low, high), 1e-5 * (high - low)))


def _eastwards(longitudes: Vector, west: float, east: float, slack: float) -> Mask:
    if not np.isfinite(east - west):
        raise FewsenseError("Longitudes go round, so a range of them needs both its ends.")
    span = east - west if east >= west else (east - west) % 360
    return (longitudes - west + slack) % 360 <= span + 2 * slack


def _place(given: Any, finite: bool = True) -> Place:
    named = isinstance(given, Mapping)
    values = np.atleast_1d(numbers(list(given.values()) if named else given, "Coordinates"))
    bad = ~np.isfinite(values) if finite else np.isnan(values)
    if values.ndim != 1 or not len(values) or bad.any():
        raise FewsenseError(f"{given!r} is not a position. Give one number for each coordinate.")
    return dict(zip(given, values.tolist(), strict=True)) if named else tuple(values.tolist())


def _ends(first: Any, second: Any, finite: bool = True) -> tuple[Place, Place]:
    ends = _place(first, finite), _place(second, finite)
    one, other = (set(end) if isinstance(end, dict) else len(end) for end in ends)
    if one != other:
        raise FewsenseError(f"{first!r} and {second!r} must give the same coordinates.")
    return ends


def _located(place: Place, space: Space) -> tuple[list[int], Vector]:
    """Return the coordinates that a place gives, and a position that is zero in the others."""
    if isinstance(place, dict):
        axes, values = [axis_of(space, name) for name in place], list(place.values())
    elif len(place) == len(space.names):
        axes, values = list(range(len(place))), list(place)
    else:
        raise FewsenseError(
            f"{place} has {len(place)} coordinate(s), but the points have {listed(space.names)}. "
            "Give them all in that order, or some of them by name."
        )
    position = np.zeros(len(space.names))
    position[axes] = values
    check_latitudes(space, position[None])
    return axes, position
