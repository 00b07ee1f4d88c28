"""The points of a field, their geometry, and the inner product that measures it."""

from fewsense.space.space import EARTH_RADIUS_KM, Space, coordinates

__all__ = ["EARTH_RADIUS_KM", "Space", "coordinates"]
