"""Ways to make a basis for the fields."""

from fewsense.bases.basis import Basis
from fewsense.bases.pod import pod

__all__ = ["Basis", "pod"]
