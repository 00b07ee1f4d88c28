"""Sensors: sparse linear functionals grouped in sites."""

from fewsense.sensors.sensors import Sensors

__all__ = ["Sensors"]
