"""The inner products that can be asked for by name."""

from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Mask
from fewsense.errors import FewsenseError
from fewsense.space.grids import Grid
from fewsense.space.meshes import Mesh

NORMS = {"euclidean": "Euclidean", "l2": "L²", "h1": "H¹", "h1_0": "H¹₀"}


def assembled(
    name: str, geometry: Grid | Mesh, valid: Mask, length: float
) -> tuple[Any, Mask | None]:
    """Return the weights or the matrix of L², H¹ or H¹₀, and the points that it holds at zero."""
    if name == "l2":
        return geometry.volumes, None
    if name == "h1":
        return length**2 * geometry.stiffness(valid) + sparse.diags_array(geometry.volumes), None
    # Masked points stay in the differences as zeros, which makes them a wall.
    stiffness = geometry.stiffness(np.ones_like(valid))
    fixed = geometry.boundary | (stiffness.diagonal() == 0)
    if valid.all() and not fixed.any():
        raise FewsenseError("This domain has no boundary, so H¹₀ is no norm on it. Use 'h1'.")
    return stiffness, fixed
