"""From arrays, xarray and pandas to flat fields, and back."""

from fewsense.labels.description import describe
from fewsense.labels.layout import Layout, Samples

__all__ = ["Layout", "Samples", "describe"]
