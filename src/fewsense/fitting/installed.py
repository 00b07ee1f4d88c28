"""The sensors that are there already, however they were given."""

from typing import Any

import numpy as np

from fewsense.arrays import Indices, Matrix, numbers
from fewsense.errors import FewsenseError, listed, unknown
from fewsense.fitting.examples import Examples
from fewsense.fitting.options import Averages, Options
from fewsense.placement.alignment import matches
from fewsense.placement.regions import Positions
from fewsense.sensors.sensors import Sensors, site_indices
from fewsense.space import Space


def with_installed(
    places: Sensors, options: Options, examples: Examples
) -> tuple[Sensors, Indices]:
    """Return the candidates with any installed sensors that they lack, and those sensors."""
    given, space = options.installed, examples.space
    if given is None:
        return places, np.empty(0, np.intp)
    if not hasattr(given, "columns"):
        given = _indices_or_coordinates(given, examples)
        if given.dtype.kind != "f":
            if options.candidates is None:
                return places, given
            given = space.points[given]
    positions = Positions(given).located(space)
    nearest, same = matches(space, places.positions, positions)
    if not same.all():
        nearest[~same] = len(places) + np.arange(np.count_nonzero(~same))
        places = places.union(candidates_at(space, options.candidates, positions[~same]))
    return places, nearest


def candidates_at(space: Space, candidates: Any, positions: Matrix) -> Sensors:
    """Return sensors at further positions: averages if the candidates are, else point values."""
    if isinstance(candidates, Averages):
        return Sensors.averages(space, positions, candidates.radius, kernel=candidates.kernel)
    return Sensors.at(space, positions)


def _indices_or_coordinates(given: Any, examples: Examples) -> Any:
    space, stations = examples.space, examples.layout.stations
    if given.dtype.kind in "UO":
        known = {name: point for point, name in enumerate(() if stations is None else stations)}
        if strangers := [name for name in given.flat if name not in known]:
            raise FewsenseError(
                f"There is no station {listed(strangers)}. Give installed sensors as point "
                "indices, coordinates, or the names of the data's stations."
            )
        given = np.array([known[name] for name in given])
    if given.ndim == 1 and given.dtype.kind in "iu":
        return site_indices(given, len(space.points), "point")
    given = numbers(given, "installed")
    return given[None] if given.shape == (len(space.names),) else given


def installed_names(given: Any) -> tuple[str, ...]:
    """Return the names in a table of installed sensors, if it has them."""
    names = tuple(map(str, given["name"])) if "name" in getattr(given, "columns", ()) else ()
    if len(set(names)) < len(names) or "" in names:
        raise FewsenseError("Each installed sensor needs a name of its own. Rename some.")
    return names


def installed_kinds(given: Any, labels: list[str]) -> Any:
    """Return the number of each installed sensor's kind."""
    if "kind" not in getattr(given, "columns", ()):
        if given is not None and len(labels) > 1:
            raise FewsenseError("With several kinds, installed needs a table with a column 'kind'.")
        return 0
    for label in given["kind"]:
        if label not in labels:
            raise unknown("kind", label, labels)
    return np.array([labels.index(label) for label in given["kind"]])
