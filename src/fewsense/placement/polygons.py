"""Polygons with holes, from vertices, shapely or GeoJSON."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fewsense.arrays import Mask, Matrix, Vector, numbers
from fewsense.errors import FewsenseError, listed, optional
from fewsense.placement.alignment import axis_of
from fewsense.placement.regions import Region
from fewsense.space import Space


class Polygon(Region):
    """The inside of an outline: (count, 2) vertices, a shapely geometry, or a GeoJSON mapping.

    A vertex is (longitude, latitude) on the globe and (x, y) elsewhere, unless `axes` names two
    other coordinates. The polygon extends through all remaining ones.
    """

    def __init__(self, outline: Any, axes: tuple[str, str] | None = None) -> None:
        outline = getattr(outline, "__geo_interface__", outline)
        try:
            parts = list(_parts(outline)) if isinstance(outline, Mapping) else [[outline]]
            self.parts = [[_ring(ring) for ring in rings] for rings in parts if len(rings)]
        except (KeyError, TypeError) as error:
            raise FewsenseError(f"This is not a GeoJSON polygon: {error!r}.") from error
        if not self.parts or (axes is not None and len(set(axes)) != 2):
            raise FewsenseError("A Polygon needs at least one outline, and two axes if any.")
        self.axes = axes

    def contains(self, space: Space, positions: Matrix) -> Mask:
        plane = self._plane(space)
        x, y = np.ascontiguousarray(positions.T[list(plane)])
        inside, globe = np.zeros(len(positions), bool), plane == space.geographic
        for shell, *holes in self.parts:
            part = _within(shell, x, y, globe, edge=True)
            for hole in holes:
                part[part] = ~_within(hole, x[part], y[part], globe, edge=False)
            inside |= part
        return inside

    def _plane(self, space: Space) -> tuple[int, ...]:
        if self.axes is None and space.geographic is not None:
            return space.geographic
        if self.axes is not None or {"x", "y"} <= set(space.names):
            return tuple(axis_of(space, name) for name in self.axes or "xy")
        if len(space.names) != 2:
            raise FewsenseError(
                f"A Polygon lies in two coordinates, but the points have {listed(space.names)}. "
                "Name two of them with axes=, or use a Box."
            )
        return 0, 1

    def __repr__(self) -> str:
        return f"Polygon(<{sum(len(ring) - 1 for rings in self.parts for ring in rings)} vertices>)"


def _parts(shape: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the rings of each polygon in a GeoJSON object."""
    match shape["type"]:
        case "Polygon":
            yield shape["coordinates"]
        case "MultiPolygon":
            yield from shape["coordinates"]
        case "Feature":
            yield from _parts(shape["geometry"])
        case "FeatureCollection" | "GeometryCollection":
            for member in shape["features"] if "features" in shape else shape["geometries"]:
                yield from _parts(member)
        case kind:
            raise FewsenseError(f"A {kind} has no inside. Give polygons, or buffer it first.")


def _ring(vertices: Any) -> Matrix:
    ring = numbers(vertices, "A polygon's vertices")
    if (
        ring.ndim != 2
        or len(ring) < 3
        or ring.shape[1] not in (2, 3)
        or not np.isfinite(ring).all()
    ):
        raise FewsenseError("A polygon's outline needs three or more pairs of finite coordinates.")
    ring = ring[:, :2]  # GeoJSON may add an altitude
    return ring if (ring[0] == ring[-1]).all() else np.vstack([ring, ring[0]])


def _within(ring: Matrix, x: Vector, y: Vector, globe: bool, edge: bool) -> Mask:
    shapely = optional("shapely", "geo")
    ring = _unwrapped(ring) if globe else ring
    (west, south), (east, north) = ring.min(axis=0), ring.max(axis=0)
    shape, test = shapely.Polygon(ring), shapely.intersects_xy if edge else shapely.contains_xy
    shapely.prepare(shape)
    inside, band = np.zeros(len(x), bool), np.flatnonzero((south <= y) & (y <= north))
    across = x[band] - 360 * np.floor((x[band] - west) / 360) if globe else x[band]
    near = (west <= across) & (across <= east)
    inside[band[near]] = test(shape, across[near], y[band[near]])
    return inside


def _unwrapped(ring: Matrix) -> Matrix:
    """Return the ring with longitudes that run on, where an edge jumps across the date line."""
    steps = np.diff(ring[:, 0])
    # An edge of a full turn is a band's border, and one along a pole has no length.
    long = (np.abs(steps) > 180) & (np.abs(steps) < 360 - 1e-6) & (np.abs(ring[1:, 1]) < 90)
    turns = np.concatenate([[0], np.cumsum(np.sign(steps) * long)])
    if np.abs(ring[:, 1]).max() > 90 + 1e-6:
        raise FewsenseError(
            "A polygon's latitude lies outside -90 to 90. Its vertices must be (longitude, "
            "latitude) in degrees."
        )
    if turns[-1] or (long & (np.abs(steps) < 270)).any():
        raise FewsenseError(
            "It is unclear which way round the globe this polygon goes. Keep its edges under 180 "
            "degrees of longitude, and use a Box or a Ball around a pole."
        )
    return np.column_stack([ring[:, 0] - 360 * turns, ring[:, 1]])
