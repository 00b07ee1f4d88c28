"""Linear quantities of a field, such as a mean temperature or a flux."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from fewsense.arrays import Vector, numbers
from fewsense.errors import FewsenseError, listed
from fewsense.labels import Layout
from fewsense.placement.regions import region_mask
from fewsense.sensors import Sensors
from fewsense.space import Space


def functionals(layout: Layout, space: Space, quantities: Mapping[str, Any]) -> Sensors:
    """Return a row for each quantity: a region's mean, or a sum with a weight for each point.

    With several variables, a quantity is a mapping from variables to those, and they add up.
    """
    rows = [
        sparse.csr_array(_row(layout, space, name, each)[None]) for name, each in quantities.items()
    ]
    return Sensors.from_matrix(space, sparse.vstack(rows, "csr"))


def _row(layout: Layout, space: Space, name: str, quantity: Any) -> Vector:
    row = np.zeros(space.valid.shape)
    by_variable = isinstance(quantity, xr.Dataset | Mapping) and "type" not in quantity
    if not by_variable and space.components > 1:
        raise FewsenseError(
            f"Say which of {listed(layout.components)} the quantity {name!r} is of, such as "
            f"{{{layout.components[0]!r}: region_or_weights}}."
        )
    for variable, part in quantity.items() if by_variable else [(layout.components[0], quantity)]:
        for component in layout.components_named(variable):
            row[:, component] = _weights(layout, space, name, part, space.valid[:, component])
    if not row.any():
        raise FewsenseError(f"The quantity {name!r} covers no point with values. Check its region.")
    return row.ravel()


def _weights(layout: Layout, space: Space, name: str, part: Any, valid: Any) -> Vector:
    if isinstance(part, np.ndarray | xr.DataArray | list) and np.asarray(part).dtype.kind in "fiu":
        weights = np.where(valid, numbers(layout.per_point(part, name), name), 0.0)
        if not np.isfinite(weights).all():
            raise FewsenseError(f"The weights of {name!r} are not finite. Use zero for no weight.")
        return weights
    cells = space.volumes if space.coupled else 1.0 if space.inner is None else space.inner
    weights = (region_mask(part, space) & valid) * cells
    return weights / (weights.sum() or 1.0)
