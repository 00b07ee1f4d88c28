"""The points of a field, their geometry, and the inner product that measures it."""

from fewsense.space.checks import coordinates
from fewsense.space.grids import EARTH_RADIUS_KM
from fewsense.space.space import Space

__all__ = ["EARTH_RADIUS_KM", "Space", "coordinates"]
