"""The one call that most users need."""

from typing import Any

import numpy as np

from fewsense.arrays import whole_number
from fewsense.bases.pod import pod_modes, pod_spectrum
from fewsense.errors import FewsenseError, unknown
from fewsense.estimation.linear import Estimator
from fewsense.fitting.examples import read_examples
from fewsense.fitting.noise import read_noise
from fewsense.model import Model
from fewsense.placement.place import place
from fewsense.priors import Prior
from fewsense.sensors import Sensors


def fit(
    snapshots: Any,
    sensors: int | None = None,
    *,
    noise: Any = None,
    points: Any = None,
    times: Any = None,
    weights: Any = None,
    variable_weights: Any = None,
    modes: int | None = None,
    centre: bool = True,
    placement: str = "variance",
    refine: bool | None = None,
    estimator: str = "kriging",
    seed: int = 0,
) -> Model:
    """Choose the sensors and learn to rebuild the field from them."""
    if sensors is None:
        raise FewsenseError("Nothing ends the search. Give a number of sensors.")
    if estimator not in ("kriging", "gappy"):
        raise unknown("estimator", estimator, ("kriging", "gappy"))
    count = whole_number(sensors, "sensors")
    examples = read_examples(snapshots, points, times, weights, variable_weights, centre)
    space, levels = examples.space, read_noise(noise, examples, count)
    leading = modes or count * space.components
    plain = estimator == "gappy" and placement == "qr" and count * space.components <= leading
    found = pod_spectrum(examples.survey, space, leading, further=0 if plain else 200)
    basis = pod_modes(examples.survey, space, found)
    prior = Prior.kriging(basis) if estimator == "kriging" else Prior.gappy(basis.leading(leading))
    candidates = Sensors.points(space)
    placed = place(
        prior if plain else Prior.kriging(basis),
        candidates,
        placement,
        count,
        noise=levels.typical[None],
        refine=refine,
        modes=leading,
        seed=seed,
    )
    names = tuple(f"s{rank + 1:0{max(len(str(count)), 2)}}" for rank in range(count))
    random, usable = np.random.default_rng(seed), np.flatnonzero(candidates.usable)
    chance = tuple(candidates[random.choice(usable, count, replace=False)] for _ in range(5))
    rebuilder = Estimator(prior, placed.sensors, levels.of(placed.sensors, names))
    return Model(
        examples.layout, rebuilder, names, placed.chosen, chance, examples.notes + levels.notes
    )
