"""Regions: what they are made from, and how they combine."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsense.arrays import Array, Mask, Matrix
from fewsense.errors import FewsenseError, listed
from fewsense.placement.alignment import (
    axis_of,
    home_points,
    matches,
    named_axes,
    over_points,
    touching,
)
from fewsense.placement.distances import in_units
from fewsense.sensors.interpolation import positions_in
from fewsense.sensors.sensors import Sensors, site_indices
from fewsense.space import Space


class Region:
    """A part of a space. Regions combine with `|`, `&` and `~`."""

    # So that `mask | region` comes here, and is not applied to each element.
    __array_ufunc__ = None

    def contains(self, space: Space, positions: Matrix) -> Mask:
        """Return which positions lie in the region or on its edge."""
        raise NotImplementedError

    def holds(self, sites: Sensors, wholly: bool) -> Mask:
        """Return the sites in the region; `wholly` leaves out those that straddle a mask's edge."""
        return self.contains(sites.space, sites.positions)

    def with_masks(self, convert: Callable[[Any], Any]) -> "Region":
        """Return the region with `convert` applied to the values of every mask in it."""
        return self

    def __or__(self, other: Any) -> "Region":
        return Joined(self, "|", as_region(other))

    def __and__(self, other: Any) -> "Region":
        return Joined(self, "&", as_region(other))

    def __ror__(self, other: Any) -> "Region":
        return as_region(other) | self

    def __rand__(self, other: Any) -> "Region":
        return as_region(other) & self

    def __invert__(self) -> "Region":
        return Outside(self)

    def __array__(self, *_: Any, **__: Any) -> Array:
        # xarray applies `mask | region` to its own values, and then asks for an array.
        raise FewsenseError("A region is no array. Put it before a DataArray: Box(...) | mask.")

    def __bool__(self) -> bool:
        raise FewsenseError("Combine regions with |, & and ~, not with `or`, `and` and `not`.")


@dataclass(frozen=True, eq=False)
class Joined(Region):
    """The union or the intersection of two regions."""

    left: Region
    operator: str
    right: Region

    def holds(self, sites: Sensors, wholly: bool) -> Mask:
        left, right = self.left.holds(sites, wholly), self.right.holds(sites, wholly)
        return left | right if self.operator == "|" else left & right

    def with_masks(self, convert: Callable[[Any], Any]) -> Region:
        return Joined(self.left.with_masks(convert), self.operator, self.right.with_masks(convert))

    def __repr__(self) -> str:
        return f"({self.left!r} {self.operator} {self.right!r})"


@dataclass(frozen=True, eq=False)
class Outside(Region):
    """The complement of a region."""

    region: Region

    def holds(self, sites: Sensors, wholly: bool) -> Mask:
        return ~self.region.holds(sites, not wholly)

    def with_masks(self, convert: Callable[[Any], Any]) -> Region:
        return ~self.region.with_masks(convert)

    def __repr__(self) -> str:
        return f"~{self.region!r}"


@dataclass(frozen=True, eq=False)
class PointMask(Region):
    """True or false for each point. A site is judged by its nearest point and all that it reads."""

    values: Any

    def holds(self, sites: Sensors, wholly: bool) -> Mask:
        values = over_points(self.values, sites.space, "The mask")
        inside, needed = values == 1, sites.space.valid.any(axis=1)
        odd = values[needed & ~inside & (values != 0)]
        if len(odd):
            raise FewsenseError(
                f"A mask must be true or false at every point, but this one holds {odd[0]:g}. "
                "Make it with a comparison, such as mask > 0."
            )
        home = inside[home_points(sites)]
        return home & ~touching(sites, ~inside) if wholly else home | touching(sites, inside)

    def with_masks(self, convert: Callable[[Any], Any]) -> Region:
        return PointMask(convert(self.values))

    def __repr__(self) -> str:
        name = getattr(self.values, "name", None)
        return f"<mask {name!r}>" if name else f"<mask of shape {np.shape(self.values)}>"


@dataclass(frozen=True, eq=False)
class Predicate(Region):
    """The positions for which a function is true."""

    function: Callable[..., Any]

    def contains(self, space: Space, positions: Matrix) -> Mask:
        inside = evaluated(self.function, space, positions)
        if inside.dtype != bool:
            raise FewsenseError(f"{self!r} must return booleans, not {inside.dtype}.")
        return inside

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


@dataclass(frozen=True, eq=False)
class Positions(Region):
    """Listed places: point indices, rows of coordinates, or columns by name."""

    values: Any

    def located(self, space: Space) -> Matrix:
        """Return the places' coordinates."""
        values = self.values
        if hasattr(values, "keys"):
            axes = named_axes(space)
            columns = {axes[name]: values[name] for name in values if name in axes}
            if len(columns) < len(space.names):
                raise FewsenseError(
                    f"The positions have the columns {listed(values)}, but need "
                    f"{listed(space.names)}. Rename them."
                )
            values = np.column_stack(
                [in_units(columns[k], space.units[k]) for k in sorted(columns)]
            )
        elif np.size(values) == len(space.points) and np.isin(values, (0, 1)).all():
            raise FewsenseError("These positions look like a mask. Pass mask.astype(bool).")
        elif self._are_indices:
            return space.points[site_indices(values, len(space.points), "point")]
        return positions_in(space, values, "The positions")

    def contains(self, space: Space, positions: Matrix) -> Mask:
        return matches(space, self.located(space), positions)[1]

    def holds(self, sites: Sensors, wholly: bool) -> Mask:
        space, inside = sites.space, self.contains(sites.space, sites.positions)
        if not self._are_indices:
            return inside
        # Points may share a position, as on the two faces of a wall, and an index means one.
        meant = np.isin(np.arange(len(space.points)), self.values)
        twins = self.contains(space, space.points) & ~meant
        return inside & (touching(sites, meant) | ~touching(sites, twins))

    @property
    def _are_indices(self) -> bool:
        values = self.values
        flat = not hasattr(values, "keys") and np.ndim(values) == 1
        return flat and np.asarray(values).dtype.kind in "iu"

    def __repr__(self) -> str:
        values = self.values
        column = values[next(iter(values))] if hasattr(values, "keys") else values
        return f"<{len(column)} positions>"


def as_region(value: Any, or_positions: bool = False) -> Region:
    """Return the region that a mask, a predicate, a shapely geometry or GeoJSON stands for."""
    if isinstance(value, Region):
        return value
    if hasattr(value, "__geo_interface__") or (isinstance(value, dict) and "type" in value):
        from fewsense.placement.polygons import Polygon

        return Polygon(value)
    if callable(value):
        return Predicate(value)
    try:
        array = np.asarray(value)
    except ValueError:  # rows of different lengths
        array = np.asarray(None)
    if (hasattr(value, "dims") and hasattr(value, "values")) or (
        array.ndim and array.dtype == bool
    ):
        return PointMask(value)
    table = hasattr(value, "columns") or isinstance(value, dict)
    if or_positions and (len(value) if table else array.ndim and array.dtype.kind in "iuf"):
        return Positions(value if table else array)
    raise FewsenseError(
        f"This {type(value).__name__} is not a region. Give a boolean mask over the points, a Box, "
        "Ball, Cylinder or Polygon, or a function of the positions."
    )


def region_mask(region: Any, space: Space) -> Mask:
    """Return, for each of the space's points, whether it lies in the region."""
    return as_region(region).holds(Sensors.points(space), wholly=False)


def evaluated(function: Callable[..., Any], space: Space, positions: Matrix) -> Array:
    """Return a value for each position from f(positions), or from f(x, y, ...) by name."""
    parameters = inspect.signature(function).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    names = required if len(required) > 1 else []
    by_name = {name: positions[:, axis_of(space, name)].copy() for name in names}
    try:
        values = np.asarray(function(**by_name) if by_name else function(positions.copy()))
    except (TypeError, ValueError, IndexError) as error:
        raise FewsenseError(
            f"A function of the positions failed ({error}). It is given all of them at once, as "
            "arrays, so write it as lambda x, y: (x > 1) & (y < 2), without `and`, `or` or `if`."
        ) from error
    if values.shape not in ((len(positions),), (len(positions), 1)):
        raise FewsenseError(
            f"A function of {len(positions)} positions returned shape {values.shape}. It is given "
            "all of them as rows, and must return a value for each, as in lambda p: p[:, 0] > 1."
        )
    return values.ravel()
