"""Where labelled points lie, and how much area each stands for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsense.arrays import Array, Matrix, Vector
from fewsense.records import stored
from fewsense.space.grids import outside_step

WEIGHTS = "cell_weights"
MESH = "mesh_"
_POSITIONS = {"x", "y", "z", "r", "easting", "northing", "depth", "height"}


@stored("coordinate")
@dataclass(frozen=True, eq=False)
class Coordinate:
    """A coordinate that is the same in every sample."""

    dims: tuple[str, ...]
    values: Array
    attrs: dict[str, Any]

    def over(self, sizes: dict[str, int]) -> Array:
        """Return the values repeated over the whole grid."""
        order = [self.dims.index(dim) for dim in sizes if dim in self.dims]
        shape = [size if dim in self.dims else 1 for dim, size in sizes.items()]
        return np.broadcast_to(self.values.transpose(order).reshape(shape), tuple(sizes.values()))


def compass(name: str, attrs: dict[str, Any]) -> str | None:
    """Return "lon" or "lat" if a coordinate is one of these, in degrees."""
    units, name = str(attrs.get("units", "degrees")).lower(), name.lower()
    for axis, word, direction in (("lon", "longitude", "e"), ("lat", "latitude", "n")):
        named = name in (axis, word) or attrs.get("standard_name") == word
        suffix = units.removeprefix("degrees").removeprefix("degree").lstrip("_ ")
        if units.startswith(("deg", "°")) and (named or suffix.startswith(direction)):
            return axis
    return None


def geographic(names: list[str], attrs: list[dict[str, Any]]) -> tuple[int, int] | None:
    """Return which coordinates are longitude and latitude, if both are there."""
    axes = [compass(name, each) for name, each in zip(names, attrs, strict=True)]
    return (axes.index("lon"), axes.index("lat")) if {"lon", "lat"} <= set(axes) else None


def positions(coords: dict[str, Coordinate], sizes: dict[str, int]) -> dict[str, Coordinate]:
    """Return the coordinates that place the points; a dimension without any is counted off."""
    numeric = {
        name: coord
        for name, coord in coords.items()
        if coord.dims and set(coord.dims) <= set(sizes) and coord.values.dtype.kind in "fiu"
        and name != WEIGHTS and not name.startswith(MESH)
    }  # fmt: skip
    others = {name: coord for name, coord in numeric.items() if name not in sizes}
    found = {name: coord for name, coord in numeric.items() if compass(name, coord.attrs)}
    if len(found) != 2:
        found = {name: coord for name, coord in others.items() if name.lower() in _POSITIONS}
    if not found and not set(numeric) & set(sizes):
        found = {name: coord for name, coord in others.items() if coord.values.dtype.kind == "f"}
    for dim, size in sizes.items():
        if sum(dim in coord.dims for coord in found.values()) == 0:
            found[dim] = numeric.get(dim, Coordinate((dim,), np.arange(size), {}))
    order = list(sizes)
    return dict(sorted(found.items(), key=lambda item: order.index(item[1].dims[0])))


def globe_weights(lon: Coordinate, lat: Coordinate, sizes: dict[str, int]) -> Vector | None:
    """Return the relative area of each cell of a longitude-latitude grid; None for stations."""
    if len(lon.dims) == len(lat.dims) == 1 and lon.dims != lat.dims:
        bands = _widths(np.sin(np.radians(np.clip(_edges(lat.values), -90, 90))))
        band, arc = Coordinate(lat.dims, bands, {}), Coordinate(lon.dims, _arcs(lon.values), {})
        return (band.over(sizes) * arc.over(sizes)).ravel()
    if len(lat.dims) == 2 and lon.dims == lat.dims and min(lat.values.shape) > 1:
        east, north = np.radians(lon.values, dtype=float), np.radians(lat.values, dtype=float)
        unit = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
        across, along = np.gradient(unit, axis=1), np.gradient(unit, axis=2)
        area: Matrix = np.linalg.norm(np.cross(across, along, axis=0), axis=0)
        return Coordinate(lat.dims, area, {}).over(sizes).ravel()
    return None


def _arcs(longitudes: Array) -> Vector:
    """Return the width of each column, going from one edge of the region to the other."""
    jump = outside_step(longitudes)
    start = 0 if jump is None else jump + 1
    return np.roll(_widths(_edges(np.unwrap(np.roll(longitudes, -start), period=360))), start)


def _edges(centres: Array) -> Vector:
    centres = centres.astype(float)
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def _widths(edges: Vector) -> Vector:
    return np.abs(np.diff(edges))
