"""From arrays, xarray and pandas to flat fields, and back."""

from fewsense.labels.description import describe, describe_with_samples
from fewsense.labels.layout import Layout, Samples

__all__ = ["Layout", "Samples", "describe", "describe_with_samples"]
