"""What is believed about a field before any reading."""

from fewsense.priors.prior import Prior

__all__ = ["Prior"]
