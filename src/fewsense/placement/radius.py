"""The radius of local averages that suits a basis best."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsense.arrays import Vector, non_negative
from fewsense.errors import FewsenseError
from fewsense.placement.place import Placement, place
from fewsense.placement.problem import Factory
from fewsense.priors import Prior
from fewsense.progress import track
from fewsense.sensors import Sensors
from fewsense.sensors.averages import Kernel


@dataclass(frozen=True, eq=False)
class RadiusScan:
    """β for each radius tried, and the best radius with its layout."""

    radii: Vector
    betas: Vector
    radius: float
    placement: Placement


def scan_radius(
    prior: Prior,
    radii: Any,
    count: int,
    *,
    centres: Any = None,
    kernel: str | Kernel = "hat",
    criterion: str | Factory = "worst-case-omp",
    **options: Any,
) -> RadiusScan:
    """Place `count` averages of each radius, and keep those with the largest β.

    A narrow average has a sharp representer, far from smooth modes; a wide one misses the modes
    that oscillate inside it. `options` go to `place`.
    """
    radii = np.atleast_1d(non_negative(radii, "radii"))
    if radii.ndim != 1 or not len(radii):
        raise FewsenseError("Give a flat list of radii to try.")
    placements = []
    for radius in track(radii, "Trying radii", len(radii)):
        candidates = Sensors.averages(prior.basis.space, centres, radius, kernel=kernel)
        placements.append(place(prior, candidates, criterion, count, **options))
    betas = np.array([placement.beta for placement in placements])
    if not betas.any():
        raise FewsenseError(
            f"β is zero at every radius: {count} averages do not see all the modes. Use more "
            "sensors, fewer modes or smaller radii."
        )
    best = int(np.argmax(betas))
    return RadiusScan(radii, betas, float(radii[best]), placements[best])
