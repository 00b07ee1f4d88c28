"""One value for each point, drawn as a curve, an image, triangles or dots."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.tri import Triangulation
from scipy.ndimage import distance_transform_edt, uniform_filter

from fewsense.arrays import Array, Indices, Matrix, Vector
from fewsense.report.section import section
from fewsense.report.view import View

# Past this many points, or twice as many triangles, the smallest are gathered into pixels.
MOST_DRAWN = 20_000
MOST_RIMMED = 1000
PIXELS = 600
# A solid's pixels are wide enough for each line of sight to meet about this many points.
POINTS_IN_SIGHT = 8
REACH = 1.5


def paint(ax: Axes, view: View, values: Vector, **style: Any) -> Any:
    """Draw the values, leaving NaN blank, and return what a colour bar needs (None for a curve)."""
    if len(view.shown) == 1:
        _curve(ax, view, values, style)
        return None
    if view.grid is not None and set(view.shown) <= {axis.coordinate for axis in view.grid.axes}:
        return _image(ax, view, values, style)
    points, cells = view.space.points, view.cells
    if cells is not None:
        if cells.shape[1] == 4 and len(view.cut) == 1 and not view.hidden:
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
    loose: dict[str, Any] = {"linestyle": "", "marker": "."} if view.hidden else {}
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
        pixel = np.ptp(view.sides, axis=0) / _raster_shape(view, PIXELS)
        kept &= (width > 3 * pixel[0]) | (height > 3 * pixel[1])
        gathered = _raster(ax, view, places, values, PIXELS, style, 2.0)
    if not kept.any():
        return _dots(ax, view, places, values, style) if gathered is None else gathered
    cells = cells[kept]
    cells = cells[_rising(values[cells].mean(axis=1))] if view.hidden else cells
    mesh = Triangulation(places[:, 0], places[:, 1], cells)
    ax.margins(0)
    # Smoothly shaded triangles overlap at their edges, which shows if they are translucent.
    opaque = (colormaps.get_cmap(style["cmap"])([0.0, 1.0])[:, 3] == 1).all()
    manner = {"shading": "gouraud"} if opaque else {"alpha": None, "antialiased": True}
    style = {"rasterized": True, **manner, **style}
    return ax.tripcolor(mesh, np.where(known, values, values[known][0]), **style)


def _dots(ax: Axes, view: View, places: Matrix, values: Vector, style: dict[str, Any]) -> Any:
    if view.hidden and len(values) > MOST_RIMMED:
        pixels = np.sqrt(len(values) / POINTS_IN_SIGHT / view.proportion)
        return _raster(ax, view, places, values, min(pixels, PIXELS / 4), style)
    if len(values) > MOST_DRAWN:
        return _raster(ax, view, places, values, PIXELS, style)
    order = _rising(values)
    size = float(np.clip(6e4 / max(len(values), 1), 5, 60))
    across, up = places[order].T
    rim: dict[str, Any] = {"edgecolors": "0.45", "linewidths": 0.4 * (len(order) <= MOST_RIMMED)}
    return ax.scatter(across, up, size, values[order], rasterized=True, **(rim | style))


def _raster(
    ax: Axes,
    view: View,
    places: Matrix,
    values: Vector,
    pixels: float,
    style: dict[str, Any],
    reach: float | None = None,
) -> Any:
    """Draw the value of largest magnitude in each pixel, so that no peak is lost.

    An empty pixel takes the nearest value within `reach`, by default a little over the spacing
    of the points there, so that coarse regions are filled and holes stay open.
    """
    shape, (low, high) = _raster_shape(view, pixels), view.sides
    scaled = (places - low) / np.where(high > low, high - low, 1.0) * shape
    column, row = np.clip(scaled.astype(int), 0, shape - 1).T
    image, occupied = np.full(shape[::-1], np.nan), np.zeros(shape[::-1])
    order = _rising(values)
    image[row[order], column[order]] = values[order]
    occupied[row, column] = 1.0
    distance, nearest = distance_transform_edt(occupied == 0, return_indices=True)
    density = uniform_filter(occupied, 2 * int(pixels / 40) + 1)[tuple(nearest)]
    within = distance <= (REACH / np.sqrt(density) if reach is None else reach)
    image = np.where(within, image[tuple(nearest)], np.nan)
    extent = (low[0], high[0], low[1], high[1])
    return ax.imshow(image, origin="lower", extent=extent, interpolation="nearest", **style)


def _raster_shape(view: View, pixels: float) -> Array:
    return np.ceil(pixels * np.array([1, view.proportion])).astype(int)


def _rising(values: Vector) -> Indices:
    """Return the order that puts the largest magnitudes last, on top, and leaves NaN out."""
    return np.argsort(np.abs(values))[: np.count_nonzero(~np.isnan(values))]
