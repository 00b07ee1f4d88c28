"""The charts of a model: its spectrum, its error against the count, and each sensor's worth."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from fewsense.errors import FewsenseError
from fewsense.model import Model
from fewsense.report.panel import ACCENT, INK, literal, new_axes
from fewsense.report.trial import Trial

WHOLE = "#c8501e"
ERROR_LABEL = "error / distance from the mean field"


def spectrum(model: Model, *, ax: Axes | None = None) -> Axes:
    """Draw each mode's share of the examples' variance, and the share left after it."""
    basis = model.estimator.prior.basis
    if basis.variances is None:
        raise FewsenseError("These modes have no variances, so no spectrum. Fit with a POD basis.")
    weights = basis.space.weights
    energy = basis.variances * (1.0 if basis.orthonormal else basis.squares(weights))
    known = basis.field_variance is not None and basis.orthonormal and not basis.space.coupled
    total = weights @ basis.field_variance if known else energy.sum()
    ranks, shares = np.arange(1, len(basis) + 1), energy / total
    ax = _chart(ax, "mode", "share of the variance" + " in these modes" * (not known))
    ax.plot(ranks, _positive(shares), ".-", color=ACCENT, label="in this mode")
    if known:
        ax.plot(ranks, _positive(1 - shares.cumsum()), "--", color=INK, label="left after it")
        ax.legend(frameon=False)
    return _logarithmic(ax)


def error_curve(model: Model, table: pd.DataFrame | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out error against the number of sensors.

    The line is kriging alone with greedy layouts, and the star is this model. A `table` from
    `fewsense.error_curve` adds the whole estimator at other counts.
    """
    curve = model.curve
    if table is not None and not {"sensors", "error"} <= set(getattr(table, "columns", ())):
        raise FewsenseError("The table needs columns sensors and error, as fs.error_curve gives.")
    ax = _chart(ax, "sensors", ERROR_LABEL)
    ax.plot(curve.sensors, curve.error, ".-", color=ACCENT, label="kriging alone, greedy sites")
    if table is not None:
        ax.plot(table.sensors, table.error, "o-", color=WHOLE, label="whole estimator")
    own = ([len(model.names)], np.array([model.expected_error]))
    ax.plot(*own, "*", color=WHOLE, markersize=14, markeredgecolor=INK, label="this model")
    ax.legend(frameon=False)
    return _logarithmic(ax)


def losses(model: Model, *, ax: Axes | None = None) -> Axes:
    """Draw the factor by which the error of kriging grows when each sensor is lost."""
    table = model.losses
    ax = new_axes(1, 1, 6.0, min(1 + 0.22 * len(table), 30))[0] if ax is None else ax
    ranks = np.arange(len(table))
    ax.barh(ranks, table.factor - 1, left=1, color=ACCENT)
    ax.set_yticks(ranks, [literal(name) for name in table.name])
    ax.set(xlabel="error without the sensor / error with all", ylim=(len(table) - 0.4, -0.6))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def sample_errors(trial: Trial, *, ax: Axes | None = None) -> Axes:
    """Draw each test field's error, and ring those whose readings were unlike the examples'."""
    ax, errors = _chart(ax, "test field", ERROR_LABEL), trial.by_sample
    ax.plot(errors, ".-", color=ACCENT, linewidth=0.6, markersize=6 if len(errors) < 100 else 2)
    if len(odd := np.flatnonzero(trial.estimate.unfamiliar)):
        ax.plot(odd, errors[odd], "o", color=WHOLE, fillstyle="none", label="flagged as unfamiliar")
        ax.legend(frameon=False)
    ax.set_ylim(bottom=0)
    return ax


def _chart(ax: Axes | None, across: str, up: str) -> Axes:
    ax = new_axes(1, 1, 6.0, 3.8)[0] if ax is None else ax
    ax.set(xlabel=across, ylabel=up)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.3)
    return ax


def _logarithmic(ax: Axes) -> Axes:
    """Give the vertical axis a log scale with readable marks, if the values span enough."""
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    if high < 8 * low:
        ax.set_yscale("linear")
        ax.set_ylim(0, 1.05 * high)
    elif high < 300 * low:
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.yaxis.set_minor_formatter(NullFormatter())
    return ax


def _positive(shares: np.ndarray) -> np.ndarray:
    """Return the shares, without those that are only rounding error."""
    return np.where(shares > 1e-13, shares, np.nan)
