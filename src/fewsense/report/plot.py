"""Pictures of a model. Each function draws on the axes given, or on new ones, and returns them.

The pictures of the domain share their `options`. `variable` names one component, by default the
first. `plane` names the coordinates across and up the page. `at`, such as {"z": 0.5}, takes a
slice; without it, a solid shows the value of largest magnitude along each line of sight. Any
others, such as `cmap`, go to matplotlib.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from fewsense.arrays import Vector
from fewsense.errors import FewsenseError
from fewsense.model import Model, Result
from fewsense.model.summary import heading
from fewsense.report.charts import error_curve, losses, spectrum
from fewsense.report.panel import INK, MOST_NAMES, Panel, colours, magnitudes, new_axes
from fewsense.report.trial import examples_variance, snapshot

__all__ = [
    "comparison",
    "error_curve",
    "field",
    "losses",
    "modes",
    "sites",
    "spectrum",
    "uncertainty",
]


def field(
    model: Model, fields: Any, *, sample: int | None = None, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw one field, or one `sample` of several or of a Result."""
    panel = Panel.of(model, **options)
    values = panel.values(_one_field(model, fields, sample))
    panel.draw(ax := panel.axes(ax), values, "", colours(values))
    return ax


def sites(
    model: Model,
    over: Any = None,
    *,
    sample: int | None = None,
    names: bool | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw the sensors and the forbidden regions over a field, by default the examples' variation.

    `names` says whether to write the sensors' names; by default, if there are at most 40.
    """
    panel = Panel.of(model, **options)
    if over is not None:
        values = panel.values(_one_field(model, over, sample))
        title, scale = "Sensors", colours(values)
    elif (variance := examples_variance(model)) is not None:
        values = panel.values(np.sqrt(variance))
        title = "Sensors, and how much the field varies"
        scale = colours(values) | {"cmap": "YlOrRd"}
    else:
        values = panel.values(model.mean)
        title, scale = "Sensors, and the model's mean field", colours(values)
    panel.draw(ax := panel.axes(ax), values, title, scale)
    named = len(model.names) <= MOST_NAMES if names is None else names
    entries = panel.shade_forbidden(ax) + panel.mark_sensors(ax, values, named)
    if entries:
        below = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
        labels = [str(entry.get_label()) for entry in entries]
        legend = ax.legend(entries, labels, loc="upper center", ncols=3, frameon=False)
        legend.set_bbox_to_anchor((0.5, 0), below)
    return ax


def comparison(
    model: Model,
    truth: Any,
    estimate: Any,
    *,
    sample: int | None = None,
    axes: Any = None,
    **options: Any,
) -> Any:
    """Draw the truth and the estimate on one scale, and their difference, on three axes.

    `estimate` is a Result or fields. Options for matplotlib apply to the first two pictures.
    """
    panel = Panel.of(model, **options)
    true, rebuilt = (panel.values(_one_field(model, each, sample)) for each in (truth, estimate))
    axes, scale = _several(panel, axes, 3), colours(np.r_[true, rebuilt])
    panel.draw(axes[0], true, "Truth", scale)
    panel.draw(axes[1], rebuilt, title := f"Estimate from {heading(model)}", scale)
    error, plain = rebuilt - true, replace(panel, style={})
    plain.draw(axes[2], error, "Error: estimate − truth", colours(error, True) | {"cmap": "PuOr_r"})
    if panel.curve:
        replace(panel, style={"color": INK, "linestyle": ":"}).draw(axes[1], true, title, scale)
    panel.mark_sensors(axes[1], rebuilt)
    panel.mark_sensors(axes[2], error)
    return axes


def uncertainty(
    model: Model,
    result: Result | None = None,
    *,
    sample: int | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw the standard deviation of the error in one sample of a result.

    Without a result, draw that of kriging alone, scaled to its held-out error.
    """
    panel = Panel.of(model, **options)
    if not model.estimator.prior.statistical:
        raise FewsenseError(
            'This estimator gives no error bars. Fit with the default one or with "kriging".'
        )
    if result is None:
        std, title = _kriging_std(model), "Standard deviation, by kriging alone"
    elif isinstance(result, Result) and result.estimate.flat_std is not None:
        std = result.estimate.flat_std(_span(len(result.estimate), sample))[0]
        title = "Standard deviation of the error"
    else:
        raise FewsenseError("uncertainty takes what this model's reconstruct returned, or nothing.")
    values = panel.values(std)
    panel.draw(ax := panel.axes(ax), values, title, magnitudes(values))
    panel.mark_sensors(ax, values)
    return ax


def _kriging_std(model: Model) -> Vector:
    variance, validation = model.linear.variance, model.validation
    total = model.linear.sensors.space.weights @ np.nan_to_num(variance)
    if validation is not None and total > 0:
        variance = variance * (validation.linear_error**2 * validation.spread / total)
    return np.sqrt(variance)


def modes(model: Model, count: int | None = None, *, axes: Any = None, **options: Any) -> Any:
    """Draw the leading modes, one on each of the axes; by default up to four."""
    panel, basis = Panel.of(model, **options), model.estimator.prior.basis
    if count is None:
        count = min(4, len(basis)) if axes is None else np.size(axes)
    if not isinstance(count, Integral) or not 1 <= count <= len(basis):
        raise FewsenseError(f"Ask for 1 to {len(basis)} modes, which the model has; got {count!r}.")
    axes = _several(panel, axes, count)
    for rank, ax in enumerate(axes):
        values = panel.values(basis.combine(np.eye(1, len(basis), rank))[0])
        panel.draw(ax, values, f"Mode {rank + 1}", colours(values, True))
    return axes


def _several(panel: Panel, axes: Any, count: int) -> Any:
    if axes is not None:
        if np.size(axes) != count:
            raise FewsenseError(f"This picture needs {count} axes, but got {np.size(axes)}.")
        return np.ravel(axes)
    columns = 2 if count > 3 else count if panel.view.proportion > 0.7 else 1
    axes = new_axes(-(-count // columns), columns, *panel.size(7.0 if columns == 1 else 5.0))
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]


def _one_field(model: Model, fields: Any, sample: int | None) -> Vector:
    if isinstance(fields, Result):
        if fields.channels.layout.shape != model.layout.shape:
            raise FewsenseError("This result is on other points. Give the model that made it.")
        return fields.estimate.flat_field(_span(len(fields.estimate), sample))[0]
    examples = model.layout.examples(fields)[0]
    return snapshot(examples, _span(examples.samples, sample).start)


def _span(count: int, sample: int | None) -> slice:
    index = 0 if sample is None and count == 1 else sample
    if not isinstance(index, Integral) or not -count <= int(index) < count:
        raise FewsenseError(
            f"There are {count} samples. Choose one with sample=, from 0 to {count - 1}; "
            f"got {sample!r}."
        )
    return slice(int(index) % count, int(index) % count + 1)
