"""The report's pictures, as images to embed. Each is narrow enough to read on a phone."""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fewsense.model import Model
from fewsense.report import charts, plot
from fewsense.report.panel import Panel, magnitudes
from fewsense.report.trial import Trial, snapshot

NARROW, WIDE, CHART_HEIGHT = 4.6, 7.5, 3.3
DPI = 160
MOST_VARIABLES = 4


@dataclass(frozen=True)
class Picture:
    """A data URL with the words that stand for it, and perhaps a larger one for a wide screen."""

    words: str
    url: str
    wide_url: str = ""


def _axes(width: float, height: float) -> Axes:
    return Figure(figsize=(width, height), layout="constrained").subplots()


def _url(ax: Any) -> str:
    buffer = BytesIO()
    ax.figure.savefig(buffer, format="png", dpi=DPI, bbox_inches="tight", pad_inches=0.04)
    return "data:image/png;base64," + b64encode(buffer.getvalue()).decode()


def _chart(words: str, draw: Callable[..., Axes], subject: Any) -> Picture:
    return Picture(words, _url(draw(subject, ax=_axes(NARROW, CHART_HEIGHT))))


def shown_variables(model: Model) -> list[str]:
    """Return the variables that get pictures: the first few that vary."""
    names, variance = model.layout.components, model.estimator.prior.basis.field_variance
    if variance is not None:
        varies = (variance.reshape(-1, len(names)) > 0).any(axis=0)
        names = tuple(name for name, flag in zip(names, varies, strict=True) if flag) or names
    return list(names[:MOST_VARIABLES])


def site_maps(model: Model) -> list[Picture]:
    """Return the map of the sensors; for a solid, a view along each axis."""
    variable = shown_variables(model)[0]
    view = Panel.of(model, variable).view

    def drawn(width: float, plane: list[str] | None = None) -> str:
        ax = _axes(*Panel.of(model, variable, plane).size(width))
        return _url(plot.sites(model, variable=variable, plane=plane, ax=ax))

    if len(view.hidden) != 1:
        wide = WIDE if view.proportion < 0.55 else 6.3
        return [Picture("Map of the sensors", drawn(NARROW), drawn(wide))]
    names = [view.space.names[index] for index in (*view.shown, *view.hidden)]
    return [
        Picture(f"The sensors in the plane of {' and '.join(plane)}", drawn(NARROW, list(plane)))
        for plane in combinations(names, 2)
    ]


def comparison(model: Model, trial: Trial, variable: str) -> list[Picture]:
    """Return the truth, the estimate and the error of the typical test field."""
    one, size = slice(trial.typical, trial.typical + 1), Panel.of(model, variable).size(NARROW)
    pair = (snapshot(trial.truth, trial.typical), trial.estimate.flat_field(one)[0])
    count = len(model.layout.components)
    true, rebuilt = (each.reshape(1, -1, count) for each in pair)
    axes = plot.comparison(
        model, true, rebuilt, variable=variable, axes=[_axes(*size) for _ in range(3)]
    )
    words = (f"{what} of {variable}" for what in ("Truth", "Estimate", "Error"))
    return [Picture(each, _url(ax)) for each, ax in zip(words, axes, strict=True)]


def error_maps(model: Model, trial: Trial | None, variable: str) -> list[Picture]:
    """Return the error at each point beside the promised one, or whichever of them is known."""
    panel = Panel.of(model, variable)
    if trial is None:
        if not model.estimator.prior.statistical:
            return []
        ax = plot.uncertainty(model, variable=variable, ax=_axes(*panel.size(NARROW)))
        return [Picture(f"Standard deviation of the error in {variable}", _url(ax))]
    flats = {"Error promised": trial.promised, "Error in the test": trial.by_entry}
    maps = {title: panel.values(flat) for title, flat in flats.items() if flat is not None}
    scale, pictures = magnitudes(np.concatenate(list(maps.values()))), []
    for title, values in maps.items():
        panel.draw(ax := _axes(*panel.size(NARROW)), values, title, scale)
        panel.mark_sensors(ax, values)
        if panel.curve:
            ax.set_ylim(0, 1.05 * scale["norm"].vmax)
        pictures.append(Picture(f"{title}, in {variable}", _url(ax)))
    return pictures


def sample_errors(trial: Trial) -> Picture:
    """Return the chart of each test field's error."""
    return _chart("The error of each test field", charts.sample_errors, trial)


def model_charts(model: Model) -> dict[str, Picture]:
    """Return those that this model has of the error against the count, and the spectrum."""
    found = {}
    if model.validation is not None:
        found["curve"] = _chart("Error against the number of sensors", charts.error_curve, model)
    if model.estimator.prior.basis.variances is not None:
        found["spectrum"] = _chart("The share of variance in each mode", charts.spectrum, model)
    return found
