"""Where sensors may go, of which kinds, and which are there already."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Indices, Matrix, Vector, non_negative
from fewsense.errors import FewsenseError, listed, unknown
from fewsense.fitting.examples import Examples
from fewsense.fitting.noise import Noise
from fewsense.fitting.options import Averages, Kind, Options
from fewsense.placement.alignment import home_points, matches
from fewsense.placement.constraints import Budget, Spacing, by_labels, extra_positions, site_costs
from fewsense.placement.regions import Positions
from fewsense.placement.rules import checked
from fewsense.sensors import Sensors
from fewsense.sensors.sensors import site_indices
from fewsense.space import Space


@dataclass(frozen=True, eq=False)
class Sites:
    """The candidates of one fit.

    Attributes:
        noise: (candidates, components) standard deviations.
        installed: the candidates that are already there, and `installed_names` any names given.
        kinds: the kinds' names; candidates come in one equal block for each.
        constraints: the user's, with the kinds' prices added to any budget.
    """

    candidates: Sensors
    noise: Matrix
    installed: Indices
    installed_names: tuple[str, ...]
    kinds: tuple[str, ...]
    constraints: tuple[Any, ...]

    def kinds_of(self, chosen: Indices) -> tuple[str, ...]:
        """Return the kind of each chosen candidate, if there are kinds."""
        each = len(self.candidates) // max(len(self.kinds), 1)
        return tuple(self.kinds[site // each] for site in chosen) if self.kinds else ()

    def names(self, chosen: Indices, stations: Any) -> tuple[str, ...]:
        """Return the names given, the stations' own, or s01, s02, … by rank."""
        given = dict(zip(self.installed.tolist(), self.installed_names, strict=False))
        sensors, digits = self.candidates[chosen], max(len(str(len(chosen))), 2)
        points = home_points(sensors)
        on_station = (sensors.positions == sensors.space.points[points]).all(axis=1)
        names: list[str] = []
        for rank, site in enumerate(chosen.tolist()):
            name = given.get(site)
            if name is None:
                own = stations is not None and on_station[rank]
                name = str(stations[points[rank]]) if own else f"s{rank + 1:0{digits}}"
                while name in names or name in given.values():
                    name += "b"
            names.append(name)
        return tuple(names)


def read_sites(examples: Examples, options: Options, noise: Noise) -> Sites:
    """Return the candidates, with those added that installed sensors and Allow lists need."""
    space, constraints = examples.space, checked(options.constraints)
    layout = examples.layout
    if len(layout.sizes) == 1:
        constraints = tuple(by_labels(constraints, layout.per_point))
    if not layout.located and any(isinstance(each, Spacing) for each in constraints):
        raise FewsenseError(
            "Spacing needs the stations' coordinates. Give them with points= or --stations."
        )
    places = _dictionary(space, options.candidates)
    if len(listed_positions := extra_positions(space, constraints)):
        places = places.union(_located(space, options.candidates, listed_positions))
    places, installed = _with_installed(places, options, examples)
    table = options.installed if hasattr(options.installed, "keys") else {}
    names = tuple(map(str, table["name"])) if "name" in table else ()
    if len(set(names)) < len(names):
        raise FewsenseError("Two installed sensors have the same name. Rename one.")
    if not options.kinds:
        levels = noise.typical[None] if places.width == space.components else noise.typical.mean()
        return Sites(places, places.noise_levels(levels), installed, names, (), constraints)
    kinds = list(options.kinds)
    labels = [kind.name for kind in kinds]
    if len(set(labels)) < len(labels) or places.width != space.components:
        raise FewsenseError("Kinds need distinct names, and candidates that read every variable.")
    first, *others = (_of_kind(places, examples, kind) for kind in kinds)
    levels = np.repeat([_kind_noise(examples, kind, noise) for kind in kinds], len(places), axis=0)
    installed = installed + len(places) * _installed_kinds(table, labels, len(installed))
    prices = non_negative([kind.cost for kind in kinds], "A kind's cost")
    priced = tuple(
        replace(each, costs=np.add.outer(prices, site_costs(each.costs, places)).ravel())
        if isinstance(each, Budget) else each
        for each in constraints
    )  # fmt: skip
    return Sites(first.union(*others), levels, installed, names, tuple(labels), priced)


def _dictionary(space: Space, candidates: Any) -> Sensors:
    if candidates is None:
        return Sensors.points(space)
    if isinstance(candidates, Averages):
        return Sensors.averages(
            space, candidates.centres, candidates.radius, kernel=candidates.kernel
        )
    if isinstance(candidates, Sensors):
        if candidates.space.size != space.size:
            raise FewsenseError("The candidates read other points than the snapshots have.")
        return Sensors(space, candidates.matrix, candidates.positions, candidates.width)
    if sparse.issparse(candidates):
        return Sensors.from_matrix(space, candidates)
    raise FewsenseError(
        "candidates is fs.Averages(radius), a Sensors or a sparse matrix of functionals. For a "
        "list of positions use constraints=[fs.Allow(positions)]."
    )


def _located(space: Space, candidates: Any, positions: Matrix) -> Sensors:
    if isinstance(candidates, Averages):
        return _dictionary(space, replace(candidates, centres=positions))
    return Sensors.at(space, positions)


def _with_installed(
    places: Sensors, options: Options, examples: Examples
) -> tuple[Sensors, Indices]:
    given, space, stations = options.installed, examples.space, examples.layout.stations
    if given is None or not len(given):
        return places, np.empty(0, np.intp)
    if not hasattr(given, "keys"):
        given = np.asarray(given)
        if given.dtype.kind in "UO" and stations is not None:
            known = {name: point for point, name in enumerate(stations)}
            if strangers := [name for name in given if name not in known]:
                raise FewsenseError(f"There is no station {listed(strangers)} to be installed.")
            given = np.array([known[name] for name in given])
        if given.ndim == 1 and given.dtype.kind in "iu":
            points = site_indices(given, len(space.points), "point")
            if options.candidates is None:
                return places, points
            given = space.points[points]
        elif given.ndim == 1 and len(given) == len(space.names) > 1:
            given = given[None]
    positions = Positions(given if hasattr(given, "keys") else given.astype(float)).located(space)
    nearest, same = matches(space, places.positions, positions)
    if not same.all():
        nearest[~same] = len(places) + np.arange(np.count_nonzero(~same))
        places = places.union(_located(space, options.candidates, positions[~same]))
    return places, nearest


def _installed_kinds(table: Any, labels: list[str], count: int) -> Indices:
    if "kind" not in table:
        if count and len(labels) > 1:
            raise FewsenseError("With several kinds, installed needs a table with a column 'kind'.")
        return np.zeros(count, np.intp)
    for label in table["kind"]:
        if label not in labels:
            raise unknown("kind", label, labels)
    return np.array([labels.index(label) for label in table["kind"]])


def _read_by(examples: Examples, kind: Kind) -> list[int]:
    names = [kind.variables] if isinstance(kind.variables, str) else kind.variables
    return [c for name in names for c in examples.layout.components_named(name)]


def _of_kind(places: Sensors, examples: Examples, kind: Kind) -> Sensors:
    reads = np.isin(np.arange(places.width), _read_by(examples, kind))
    matrix = sparse.csr_array(sparse.diags_array(np.tile(reads, len(places)) * 1.0) @ places.matrix)
    matrix.eliminate_zeros()
    return replace(places, matrix=matrix)


def _kind_noise(examples: Examples, kind: Kind, noise: Noise) -> Vector:
    levels = noise.typical.copy()
    if isinstance(kind.noise, Mapping):
        for name, level in kind.noise.items():
            levels[examples.layout.components_named(name)] = non_negative(level, "noise")
    elif kind.noise is not None:
        read, given = _read_by(examples, kind), non_negative(kind.noise, "noise")
        if given.shape not in ((), (len(read),)):
            raise FewsenseError(f"Give the kind {kind.name!r} one noise level, or one a variable.")
        levels[read] = given
    return levels
