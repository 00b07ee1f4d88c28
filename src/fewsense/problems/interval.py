"""H¹₀ on [0, 1] with the first sines, where β has closed forms.

It is the example of Binev, Cohen, Mula and Nichols, "Greedy measurement selection for state
estimation".
"""

from typing import Any

import numpy as np

from fewsense.arrays import Matrix, Vector, whole_number
from fewsense.bases import Basis
from fewsense.space import Space


def interval(cells: int = 2000) -> Space:
    """Return H¹₀ on the nodes j / cells, where the representers of point values are exact."""
    return Space.grid([np.linspace(0, 1, whole_number(cells, "cells", 2) + 1)], "h1_0")


def sines(space: Space, modes: int) -> Basis:
    """Return √2 sin(kπx) / (kπ) for k up to `modes`.

    They are marked orthonormal, as the sines themselves are, so β for point values is that of the
    continuous problem. Their interpolants fall short of norm one by (kπh)² / 24.
    """
    return Basis(space, _sines(space.points[:, 0], modes), orthonormal=True)


def exact_stability(points: Any, modes: int) -> tuple[float, float]:
    """Return β and r of point values anywhere in (0, 1): P_W is piecewise linear interpolation."""
    knots = np.union1d(points, [0.0, 1.0])
    slopes = np.diff(_sines(knots, modes)) / np.sqrt(np.diff(knots))
    beta = np.linalg.svd(slopes, compute_uv=False)[-1] if len(knots) - 2 >= modes else 0.0
    return float(beta), modes - float(np.square(slopes).sum())


def equispaced(count: int) -> Vector:
    """Return the points j / (count + 1)."""
    return np.arange(1, count + 1) / (count + 1)


def sufficient_count(modes: int, beta: float) -> int:
    """Return the poster's number of equispaced points that is sure to reach `beta`."""
    return int(np.ceil(np.pi * modes / np.sqrt(2 * (1 - beta**2))))


def _sines(positions: Vector, modes: int) -> Matrix:
    waves = np.pi * np.arange(1, whole_number(modes, "modes") + 1)[:, None]
    return np.sqrt(2) * np.sin(waves * positions) / waves
