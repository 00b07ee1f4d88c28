"""A fitted model: the estimator with the user's labels around it."""

from fewsense.model.model import Model
from fewsense.model.result import Result

__all__ = ["Model", "Result"]
