"""The one call that most users need."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fewsense.arrays import Mask
from fewsense.assessment.fingerprints import fingerprints
from fewsense.errors import FewsenseError, listed
from fewsense.fitting.classic import classic_design, with_best_radius
from fewsense.fitting.examples import read_examples
from fewsense.fitting.modes import Modes
from fewsense.fitting.noise import read_noise
from fewsense.fitting.options import VALIDATED, Kind, Options
from fewsense.fitting.search import Search
from fewsense.fitting.sites import read_sites
from fewsense.fitting.target import fewest_sensors
from fewsense.fitting.validated import Design, Validated
from fewsense.model import Model
from fewsense.placement.alignment import home_points


def fit(
    snapshots: Any,
    sensors: int | None = None,
    *,
    target_error: float | None = None,
    until_beta: float | None = None,
    noise: Any = None,
    points: Any = None,
    times: Any = None,
    groups: Any = None,
    weights: Any = None,
    variable_weights: Any = None,
    inner: Any = None,
    cells: Any = None,
    basis: Any = "pod",
    modes: int | float | None = None,
    centre: bool | None = None,
    candidates: Any = None,
    kinds: Sequence[Kind] = (),
    placement: Any = None,
    refine: bool | None = None,
    estimator: Any = "auto",
    constraints: Any = (),
    installed: Any = None,
    drop: int = 0,
    aim: Any = None,
    seed: int = 0,
) -> Model:
    """Choose where the sensors go, and learn to rebuild the field from them.

    Args:
        snapshots: example fields, samples first: an array, DataArray, Dataset or DataFrame.
        sensors: how many, installed ones included. With a target, the most to use.
        target_error: use the fewest sensors whose held-out error is at most this share of the
            distance from the mean field.
        until_beta: use the fewest sensors whose stability constant β is at least this.
        noise: a reading's standard deviation in the field's units: one number, or one for each
            variable or sensor. By default 1% of each variable's variation.
        points: (points, dimensions) coordinates; a bare array is then (samples, points
            [, components]). Without them its other axes are a regular grid.
        times: the samples' times, if their labels do not give them.
        groups: each sample's run, or the name of that coordinate; whole runs are held out.
        weights: the size of each point's cell. Derived for latitude-longitude grids.
        variable_weights: how much each variable counts, after scaling by its variation.
        inner: the norm: "euclidean", "l2", "h1", "h1_0" or a sparse positive definite matrix.
        cells: the corners of each line, triangle or tetrahedron, if the points are a mesh.
        basis: "pod", "elm", "fourier", "cosine", "wavelet", "rbf", a Basis, or a function
            (snapshots, space, modes).
        modes: how many; for POD also an energy share such as 0.99. Kriging adds further ones.
        centre: whether to remove the mean. It is removed except for l1 on a generic basis.
        candidates: point values by default; or Averages, a Sensors or a sparse matrix.
        kinds: kinds of sensor to choose among, each with its variables, noise and cost.
        placement: a criterion; "variance" by default, and "beta" for PBDW or `until_beta`.
        refine: whether to exchange sites after the greedy search.
        estimator: "auto", "kriging", "localised", "nonlinear", "temporal", "gappy", "l1",
            "pbdw", or a Gappy or L1 with settings.
        constraints: any of Forbid, Allow, Spacing, Quota and Budget.
        installed: sensors that are there already: point indices, coordinates, or a table of
            coordinates with optional columns `name` and `kind`.
        drop: remove this many of the installed sensors, those that are missed least.
        aim: a region to rebuild best, or quantities by name: {"outlet": region or weights}.
        seed: for the random draws. The same input and seed give the same model.
    """
    arguments = dict(locals())
    del arguments["snapshots"]
    options = Options(**arguments)
    examples = read_examples(snapshots, options)
    # A list of noise levels is for the sensors asked for, or else for those that are there.
    count = sensors if sensors is not None or options.installed is None else len(options.installed)
    levels = read_noise(noise, examples, None if target_error or until_beta else count)
    options, scanned = with_best_radius(options, examples)
    search = Search(examples, options, read_sites(examples, options, levels))
    bases = Modes(examples, options, search.readings)
    with warnings.catch_warnings(record=True) as caught:  # every search repeats the same ones
        warnings.simplefilter("always", UserWarning)
        if options.method not in VALIDATED:
            design = classic_design(search, bases)
        elif target_error is None:
            design = Validated(search, bases).design(search.count)
        else:
            design = fewest_sensors(Validated(search, bases), target_error)
        model = _model(
            search, bases, design, (*examples.notes, *levels.notes, *scanned, *bases.notes)
        )
    for each in {str(each.message): each for each in caught}.values():
        warnings.warn(each.message, stacklevel=2)
    return model


def error_curve(snapshots: Any, counts: Iterable[int], **options: Any) -> pd.DataFrame:
    """Return the held-out error that `fit` promises for each number of sensors."""
    if options.get("estimator", "auto") not in VALIDATED:
        raise FewsenseError(f"Only {listed(VALIDATED)} promise an error. Use one of those.")
    errors = {count: fit(snapshots, count, **options).expected_error for count in counts}
    return pd.DataFrame({"sensors": list(errors), "error": list(errors.values())})


def _model(search: Search, modes: Modes, design: Design, notes: tuple[str, ...]) -> Model:
    sites, options, layout = search.sites, search.options, search.examples.layout
    names, points = sites.names(design.chosen), home_points(design.estimator.sensors)
    if options.drop:
        spare = [name for name in sites.installed_names if name not in names]
        notes += (f"These sensors can go: {', '.join(spare)}.",)
    return Model(
        layout,
        design.estimator,
        search.examples.mean.ravel(),
        names,
        points,
        sites.kinds_of(design.chosen),
        modes.leading,
        design.validation,
        search.by_chance(design.chosen),
        _forbidden(search),
        search.quantities,
        () if search.quantities is None else tuple(map(str, options.aim)),
        _settings(options),
        fingerprints(search.examples.given, points),
        notes + design.notes,
    )


def _forbidden(search: Search) -> Mask | None:
    """Return the points with values at which no sensor was allowed."""
    if search.open is search.sites.candidates.usable:
        return None
    space = search.examples.space
    allowed = np.zeros(len(space.points), bool)
    allowed[home_points(search.sites.candidates[np.flatnonzero(search.open)])] = True
    forbidden = ~allowed & space.valid.any(axis=1)
    return forbidden if forbidden.any() and search.options.candidates is None else None


def _settings(options: Options) -> dict[str, str]:
    """Return the options that differ from the defaults, as they would be written."""
    defaults = fit.__kwdefaults__ or {}
    return {
        name: _written(value)
        for name, value in vars(options).items()
        if not (isinstance(value, str | int | tuple | None) and value == defaults.get(name))
    }


def _written(value: Any) -> str:
    shape = getattr(value, "shape", ())
    if len(shape) > 1 or (shape and shape[0] > 50):
        return f"<{type(value).__name__} of shape {shape}>"
    return repr(value.tolist() if hasattr(value, "tolist") else value)[:2000]
