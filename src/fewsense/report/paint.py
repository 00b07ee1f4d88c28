"""One value for each point, drawn as a curve, an image, triangles or dots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.tri import Triangulation
from scipy.ndimage import distance_transform_edt

from fewsense.arrays import Array, Indices, Matrix, Vector
from fewsense.report.section import section
from fewsense.report.view import View

# Past this many points, or twice as many triangles, the smallest are gathered into pixels.
MOST_DRAWN = 20_000
PIXELS = 600
# Each pixel without a point takes its neighbour's value, up to this many typical spacings away.
REACH = 1.5


def paint(ax: Axes, view: View, values: Vector, **style: Any) -> Any:
    """Draw the values, leaving NaN blank, and return what a colour bar needs (None for a curve)."""
    if len(view.shown) == 1:
        _curve(ax, view, values, style)
        return None
    if view.grid is not None and set(view.shown) <= {axis.coordinate for axis in view.grid.axes}:
        return _image(ax, view, values, style)
    points, cells = view.space.points, view.cells
    if cells is not None and not view.hidden:
        if cells.shape[1] == 4 and len(view.cut) == 1:
            ((index, level),) = view.cut.items()
            points, cells, values = section(points, cells, values, index, level)
            return _triangles(ax, view, view.placed(points), cells, values, style)
        if cells.shape[1] == 3 and not view.cut:
            return _triangles(ax, view, view.placed(points), cells, values, style)
    kept = view.near_slice(points)
    return _dots(ax, view, view.placed(points[kept]), values[kept], style)


def _curve(ax: Axes, view: View, values: Vector, style: dict[str, Any]) -> None:
    kept = np.flatnonzero(view.near_slice(view.space.points))
    places = view.placed(view.space.points[kept])[:, 0]
    order = np.argsort(places, kind="stable")
    loose = {"linestyle": "", "marker": "."} if view.hidden else {}
    ax.plot(places[order], values[kept[order]], **(loose | style))


def _image(ax: Axes, view: View, values: Vector, style: dict[str, Any]) -> Any:
    axes = view.grid.axes if view.grid else ()
    order = [axis.coordinate for axis in axes]
    kept = view.near_slice(view.space.points)
    block = np.where(kept, values, np.nan).reshape([len(axis.values) for axis in axes])
    block = np.moveaxis(block, [order.index(index) for index in view.shown[::-1]], [0, 1])
    block = block.reshape(*block.shape[:2], -1)
    largest = np.nan_to_num(np.abs(block), nan=-1.0).argmax(axis=2)
    image = np.take_along_axis(block, largest[..., None], axis=2)[..., 0]
    across, up = (view.along(index, axes[order.index(index)].values) for index in view.shown)
    image = image[np.ix_(np.argsort(up), np.argsort(across))]
    return ax.pcolorfast(_edges(across), _edges(up), np.ma.masked_invalid(image), **style)


def _edges(centres: Vector) -> Vector:
    line = np.sort(centres)
    padded = np.r_[2 * line[0] - line[1], line, 2 * line[-1] - line[-2]]
    return (padded[1:] + padded[:-1]) / 2


def _triangles(
    ax: Axes, view: View, places: Matrix, cells: Indices, values: Vector, style: dict[str, Any]
) -> Any:
    corners = np.ascontiguousarray(cells.T)
    width, height = (np.ptp(line[corners], axis=0) for line in places.T.copy())
    known = np.isfinite(values)
    kept = known[corners].all(axis=0)
    if view.shown == view.space.geographic:
        kept &= width < 180  # the others go round the back of the globe
    gathered = None
    if kept.sum() > 2 * MOST_DRAWN:
        pixel = np.ptp(view.sides, axis=0) / _raster_shape(view)
        kept &= (width > 3 * pixel[0]) | (height > 3 * pixel[1])
        gathered = _raster(ax, view, places, values, 2.0, style)
    if not kept.any():
        return _dots(ax, view, places, values, style) if gathered is None else gathered
    mesh = Triangulation(places[:, 0], places[:, 1], cells[kept])
    filled = np.where(known, values, values[known][0])
    return ax.tripcolor(mesh, filled, shading="gouraud", rasterized=True, **style)


def _dots(ax: Axes, view: View, places: Matrix, values: Vector, style: dict[str, Any]) -> Any:
    if len(values) > MOST_DRAWN:
        spacing = np.sqrt(np.prod(_raster_shape(view)) / len(values))
        return _raster(ax, view, places, values, max(REACH * spacing, 1.0), style)
    order = _rising(values)
    size = float(np.clip(6e4 / max(len(values), 1), 5, 60))
    return ax.scatter(*places[order].T, size, values[order], linewidths=0, rasterized=True, **style)


def _raster(
    ax: Axes, view: View, places: Matrix, values: Vector, reach: float, style: dict[str, Any]
) -> Any:
    """Draw the value of largest magnitude in each pixel, so that no peak is lost."""
    shape, (low, high) = _raster_shape(view), view.sides
    scaled = (places - low) / np.where(high > low, high - low, 1.0) * shape
    column, row = np.clip(scaled.astype(int), 0, shape - 1).T
    image, empty = np.full(shape[::-1], np.nan), np.ones(shape[::-1], bool)
    order = _rising(values)
    image[row[order], column[order]] = values[order]
    empty[row, column] = False
    distance, nearest = distance_transform_edt(empty, return_indices=True)
    image = np.where(distance <= reach, image[tuple(nearest)], np.nan)
    extent = (low[0], high[0], low[1], high[1])
    return ax.imshow(image, origin="lower", extent=extent, interpolation="nearest", **style)


def _raster_shape(view: View) -> Array:
    return np.round(PIXELS * np.array([1, view.proportion])).astype(int)


def _rising(values: Vector) -> Indices:
    """Return the order that puts the largest magnitudes last, on top, and leaves NaN out."""
    return np.argsort(np.abs(values))[: np.count_nonzero(~np.isnan(values))]
