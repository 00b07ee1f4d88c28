"""Which of a space's points a picture shows, and where on the page they lie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.errors import FewsenseError, listed, unknown
from fewsense.space import Space
from fewsense.space.grids import Grid, likely_shape
from fewsense.space.meshes import grid_cells

# Past this ratio of its sides a domain drawn to scale would be a line.
MOST_SLENDER = 8.0
# A coordinate that varies by less than this share of the widest one is rounding error.
FLAT = 1e-9


@dataclass(frozen=True, eq=False)
class View:
    """A space seen along a line or in a plane.

    Attributes:
        shown: the coordinate across the page and, unless the field is a curve, the one up it.
        cut: the coordinates that a slice holds fixed, with their values.
        hidden: the coordinates along the line of sight.
    """

    space: Space
    shown: tuple[int, ...]
    cut: dict[int, float]
    hidden: tuple[int, ...]

    @classmethod
    def of(
        cls, space: Space, plane: Sequence[str] | None = None, at: Mapping[str, float] | None = None
    ) -> "View":
        """Return the view of the named coordinates, by default a map or the two widest."""
        extent = np.ptp(space.points, axis=0)
        cut = {_coordinate(space, name): value for name, value in (at or {}).items()}
        for index, value in cut.items():
            low, high = space.points[:, index].min(), space.points[:, index].max()
            if not isinstance(value, Real) or not low <= value <= high:
                raise FewsenseError(
                    f"The slice at {space.names[index]} = {value!r} misses the field. Give a "
                    f"number from {low:g} to {high:g}."
                )
        varying = extent > FLAT * extent.max() if len(set(space.units)) == 1 else extent > 0
        free = [index for index in np.flatnonzero(varying).tolist() if index not in cut]
        if cut and not free:
            raise FewsenseError("This slice leaves nothing to draw. Fix fewer coordinates in at.")
        shown = _default_plane(space, free, extent) if plane is None else _named(space, plane)
        if set(shown) & set(cut):
            raise FewsenseError("A coordinate cannot be both shown and sliced. Change plane or at.")
        cut = {index: float(value) for index, value in cut.items() if varying[index]}
        return cls(space, shown, cut, tuple(index for index in free if index not in shown))

    @cached_property
    def grid(self) -> Grid | None:
        """The rectilinear grid that the points fill, if they do."""
        space = self.space
        shape = space.shape or likely_shape(space.points)
        return Grid.of(space.points, tuple(n for n in shape if n > 1), space.geographic)

    @cached_property
    def cells(self) -> Indices | None:
        """The simplices of a mesh or of a curvilinear grid."""
        shape = tuple(length for length in self.space.shape or () if length > 1)
        if self.space.cells is None and len(shape) == 2:
            return grid_cells(shape)
        return self.space.cells

    @cached_property
    def levels(self) -> dict[int, float]:
        """Where the slice lies: a grid is cut at its nearest plane of points."""
        if self.grid is None:
            return self.cut
        lines = {index: self.space.points[:, index] for index in self.cut}
        return {k: float(line[np.abs(line - self.cut[k]).argmin()]) for k, line in lines.items()}

    def near_slice(self, positions: Matrix) -> Mask:
        """Return which positions are within half a typical spacing of the slice."""
        near, points = np.ones(len(positions), bool), self.space.points
        across = len(points) ** (1 / (len(self.shown) + len(self.cut) + len(self.hidden)))
        for index, level in self.levels.items():
            line = points[:, index]
            if self.grid is None:
                reach = max(np.ptp(line) / across / 2, np.abs(line - level).min())
            else:
                reach = np.abs(line[line != level] - level).min() / 2
            near &= np.abs(positions[:, index] - level) <= reach
        return near

    def placed(self, positions: Matrix) -> Matrix:
        """Return the positions on the page."""
        return np.column_stack([self.along(index, positions[:, index]) for index in self.shown])

    def along(self, index: int, values: Vector) -> Vector:
        """Return one coordinate's values, with longitudes in one unbroken range."""
        if self.space.geographic is None or index != self.space.geographic[0]:
            return values
        return values - 360 * np.floor((values - self._west) / 360)

    @cached_property
    def _west(self) -> float:
        """Where the map is opened: in the middle of the widest gap, if one stands out."""
        given = np.unique(self.space.points[:, (self.space.geographic or (0,))[0]])
        gaps, outer = np.diff(given), 360 - (given[-1] - given[0])
        if len(gaps) and gaps.max() > max(2 * outer, 30):
            return float(given[gaps.argmax()] + gaps.max() / 2 - 360 * (given[0] >= 0))
        return float(given[0] - max(outer, 0) / 2)

    @cached_property
    def sides(self) -> Vector:
        """The lowest and the highest value of each coordinate shown, as two rows."""
        places = self.placed(self.space.points)
        return np.array([places.min(axis=0), places.max(axis=0)])

    @cached_property
    def aspect(self) -> float | None:
        """The length of a unit up over one across, or None if it cannot be drawn to scale."""
        if len(self.shown) == 1:
            return None
        if self.shown == self.space.geographic:
            aspect = 1 / max(float(np.cos(np.radians(self.sides[:, 1].mean()))), 0.2)
        elif len({self.space.units[index] for index in self.shown}) == 1:
            aspect = 1.0
        else:
            return None
        width, height = np.ptp(self.sides, axis=0) * [1, aspect]
        return aspect if height / MOST_SLENDER < width < height * MOST_SLENDER else None

    @property
    def proportion(self) -> float:
        """A good height over width for the axes."""
        width, *height = np.ptp(self.sides, axis=0)
        if self.aspect is None:
            slender = self.shown == self.space.geographic and width > height[0]
            return 0.38 if slender else 0.5
        return float(np.clip(self.aspect * height[0] / width, 0.15, 1.3))

    @property
    def remark(self) -> str:
        """What a reader must know about the coordinates that are not shown."""
        names = self.space.names
        parts = [f"at {names[index]} = {level:.4g}" for index, level in self.levels.items()]
        if self.hidden and len(self.shown) == 2:
            parts.append(f"largest along {', '.join(names[index] for index in self.hidden)}")
        return ", ".join(parts)


def _coordinate(space: Space, name: object) -> int:
    if name not in space.names:
        raise unknown("coordinate", name, space.names)
    return space.names.index(str(name))


def _named(space: Space, plane: Sequence[str]) -> tuple[int, ...]:
    names = [plane] if isinstance(plane, str) else list(plane)
    if len(names) not in (1, 2) or len(set(names)) < len(names):
        raise FewsenseError(
            f"plane takes one or two different coordinates of {listed(space.names)}; got {plane!r}."
        )
    return tuple(_coordinate(space, name) for name in names)


def _default_plane(space: Space, free: list[int], extent: Vector) -> tuple[int, ...]:
    if space.geographic is not None and set(space.geographic) <= set(free):
        return tuple(space.geographic)
    # Between sides of much the same length, x comes before y and y before z.
    by_name = sorted(free, key=lambda index: space.names[index].lower())
    lengths = {index: extent[index] * 0.9**rank for rank, index in enumerate(by_name)}
    widest = sorted(sorted(free, key=lambda index: -lengths[index])[:2]) or [0]
    names = [space.names[index].lower() for index in widest]
    if space.shape is not None and len(space.shape) > 1 and not set(names) <= set("xyz"):
        return tuple(widest[::-1])  # as in an image, the last axis runs across
    return tuple(index for index in by_name or widest if index in widest)
