"""Where sensors may go, of which kinds, and which are there already."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Indices, Matrix, Vector, non_negative
from fewsense.errors import FewsenseError, listed
from fewsense.fitting.examples import Examples
from fewsense.fitting.installed import (
    candidates_at,
    installed_kinds,
    installed_names,
    with_installed,
)
from fewsense.fitting.noise import Noise
from fewsense.fitting.options import Averages, Kind, Options
from fewsense.placement.alignment import home_points
from fewsense.placement.constraints import Budget, Spacing, by_labels, extra_positions, site_costs
from fewsense.placement.rules import check_installed, checked
from fewsense.sensors import Sensors
from fewsense.space import Space


@dataclass(frozen=True, eq=False)
class Sites:
    """The candidates of one fit.

    Attributes:
        noise: (candidates, components) standard deviations.
        installed: the candidates that are already there, and `installed_names` their names.
        kinds: the kinds' names; candidates come in one equal block for each.
        constraints: the user's, with the kinds' prices added to any budget.
        stations: the points' own names, if they have any.
        by_rank: noise for sensors that are only known once they are ranked.
    """

    candidates: Sensors
    noise: Matrix
    installed: Indices
    installed_names: tuple[str, ...]
    kinds: tuple[str, ...]
    constraints: tuple[Any, ...]
    stations: Any
    by_rank: Any = None

    @property
    def places(self) -> int:
        """How many candidates each kind has."""
        return len(self.candidates) // max(len(self.kinds), 1)

    def kinds_of(self, chosen: Indices) -> tuple[str, ...]:
        """Return the kind of each chosen candidate, if there are kinds."""
        return tuple(self.kinds[site // self.places] for site in chosen) if self.kinds else ()

    def names(self, chosen: Indices) -> tuple[str, ...]:
        """Return the names given, the stations' own, or s01, s02, … by rank."""
        given = dict(zip(self.installed.tolist(), self.installed_names, strict=False))
        digits, own, names = max(len(str(len(chosen))), 2), self._stations(chosen), list[str]()
        for rank, site in enumerate(chosen.tolist()):
            name = given.get(site) or own[rank] or f"s{rank + 1:0{digits}}"
            while site not in given and (name in names or name in given.values()):
                name += "b"
            names.append(name)
        return tuple(names)

    def levels(self, chosen: Indices) -> Matrix:
        """Return the (sensors, components) noise of a layout."""
        each = self.by_rank
        if each is None:
            return self.noise[chosen]
        if isinstance(each, Mapping):
            if set(each) != set(names := self.names(chosen)):
                raise FewsenseError(
                    f"noise names {listed(each)}. Name variables, installed sensors or stations, "
                    f"or else every sensor: {listed(names)}."
                )
            each = np.array([each[name] for name in names]).reshape(len(names), -1)
        return self.candidates[chosen].noise_levels(each)

    def with_noise(self, each: Any) -> "Sites":
        """Return the sites with noise for single sensors; placement uses that of known places."""
        if each is None:
            return self
        if not isinstance(each, Mapping):
            if len(each) != len(self.installed):
                return replace(self, by_rank=each)
            levels = self.candidates[self.installed].noise_levels(each)
            each = dict(zip(self.installed_names, levels, strict=True))
        each = {str(name): level for name, level in each.items()}
        known = np.array(self._stations(np.arange(len(self.candidates))), dtype=object)
        known[self.installed] = self.installed_names
        if not set(each) <= set(known):
            return replace(self, by_rank=each)
        noise = self.noise.copy()
        for name, level in each.items():
            noise[known == name] = level
        return replace(self, noise=noise)

    def _stations(self, sites: Indices) -> list[str]:
        """Return the name of the station that each site is at, or ""."""
        if self.stations is None:
            return [""] * len(sites)
        sensors = self.candidates[sites]
        points = home_points(sensors)
        there = (sensors.positions == sensors.space.points[points]).all(axis=1)
        return list(np.where(there, self.stations[points], "").tolist())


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
    if not options.kinds and not places.usable.any():
        raise FewsenseError(
            "No point has values of every variable, as one probe would need. Give a kind of "
            "sensor for each variable, with kinds= (--kind)."
        )
    if len(listed_positions := extra_positions(space, constraints)):
        places = places.union(candidates_at(space, options.candidates, listed_positions))
    places, installed = with_installed(places, options, examples)
    levels = noise.typical[None] if places.width == space.components else noise.typical.mean()
    sites = Sites(
        places, places.noise_levels(levels), installed, (), (), constraints, layout.stations
    )
    if options.kinds:
        sites = _with_kinds(sites, examples, options, noise)
    elif places.width > 1 and "kind" in getattr(options.installed, "columns", ()):
        warnings.warn(
            "The installed sensors have a column 'kind', but without kinds= (--kind) each is taken "
            "to read every variable.",
            UserWarning,
            stacklevel=3,
        )
    check_installed(sites.candidates, sites.installed.tolist())
    names = installed_names(options.installed) or sites.names(sites.installed)
    return replace(sites, installed_names=names).with_noise(noise.each)


def _with_kinds(sites: Sites, examples: Examples, options: Options, noise: Noise) -> Sites:
    """Return a copy of every candidate for each kind."""
    kinds, places = options.kinds, sites.candidates
    labels = [kind.name for kind in kinds]
    if len(set(labels)) < len(labels) or places.width != examples.space.components:
        raise FewsenseError("Kinds need distinct names, and candidates that read every variable.")
    first, *others = (_of_kind(places, examples, kind) for kind in kinds)
    prices = non_negative([kind.cost for kind in kinds], "A kind's cost")
    priced = tuple(
        replace(each, costs=np.add.outer(prices, site_costs(each.costs, places)).ravel())
        if isinstance(each, Budget) else each
        for each in sites.constraints
    )  # fmt: skip
    return replace(
        sites,
        candidates=first.union(*others),
        noise=np.repeat(
            [_kind_noise(examples, kind, noise) for kind in kinds], len(places), axis=0
        ),
        installed=sites.installed + len(places) * installed_kinds(options.installed, labels),
        kinds=tuple(labels),
        constraints=priced,
    )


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


def _read_by(examples: Examples, kind: Kind) -> list[int]:
    names = [kind.variables] if isinstance(kind.variables, str) else kind.variables
    if not names:
        raise FewsenseError(f"The kind {kind.name!r} reads nothing. Name its variables.")
    return [c for name in names for c in examples.layout.components_named(name)]


def _of_kind(places: Sensors, examples: Examples, kind: Kind) -> Sensors:
    reads = np.isin(np.arange(places.width), _read_by(examples, kind))
    matrix = sparse.csr_array(sparse.diags_array(np.tile(reads, len(places)) * 1.0) @ places.matrix)
    matrix.eliminate_zeros()
    return replace(places, matrix=matrix)


def _kind_noise(examples: Examples, kind: Kind, noise: Noise) -> Vector:
    levels = noise.typical.copy()
    if isinstance(kind.noise, Mapping):
        parts = [(examples.layout.components_named(name), at) for name, at in kind.noise.items()]
    else:
        parts = [] if kind.noise is None else [(_read_by(examples, kind), kind.noise)]
    for read, level in parts:
        given = non_negative(level, "noise")
        if given.shape not in ((), (len(read),)):
            raise FewsenseError(f"Give the kind {kind.name!r} one noise level, or one a variable.")
        levels[read] = given
    return levels
