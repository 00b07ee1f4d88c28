"""The figures of the sparse-reconstruction study."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from fewsense.arrays import Indices, Vector
from fewsense.report.paint import paint
from fewsense.report.view import View
from fewsense.studies.sparse_reconstruction_trials import Contrast, Flow

EPSILONS = {"epsilon_1": "ε₁", "epsilon_2": "ε₂"}
SHOWN_MODES = 5


def _figure(rows: int, columns: int, width: float, height: float, **shared: Any) -> tuple[Any, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def _draw(axes: Any, view: View, flat: Vector, limits: tuple[float, float]) -> Any:
    """Draw the first component of a field, and return what a colour bar needs."""
    values = np.where(view.space.valid.ravel(), flat, np.nan)[:: view.space.components]
    if len(view.shown) == 1:
        return paint(axes, view, values)
    axes.set_facecolor("0.6")
    return paint(axes, view, values, cmap="RdBu_r", norm=Normalize(*limits))


def _mark(axes: Any, view: View, entries: Indices) -> None:
    places = view.placed(view.space.points[entries // view.space.components])
    if len(view.shown) == 1:
        axes.plot(places, 0 * places, "k^", transform=axes.get_xaxis_transform())
    else:
        axes.plot(*places.T, "k*", markersize=9 if len(places) < 30 else 2)


def pod_modes(flow: Flow) -> Figure:
    """The first modes with the mean removed and kept (the paper's Figure A4)."""
    figure, axes = _figure(2, SHOWN_MODES, 12, 3.4, sharex=True, sharey=True)
    view = View.of(flow.span.space)
    for row, (kind, basis) in zip(axes, flow.pods.items(), strict=True):
        modes = flow.whole(basis.leading(SHOWN_MODES)).modes
        row[0].set_ylabel(kind)
        for index, (panel, mode) in enumerate(zip(row, modes, strict=False)):
            largest = np.abs(mode[:: flow.span.space.components]).max()
            _draw(panel, view, mode, (-largest, largest))
            panel.set_title(f"{index + 1}: {basis.variances[index] / basis.variances.sum():.1%}")
    return figure


def pod_coefficients(flow: Flow) -> Figure:
    """The first three coefficients in time and against one another (Figure 5)."""
    basis = next(iter(flow.pods.values())).leading(3)
    values = basis.project(flow.snapshots)
    values /= np.abs(values).max(axis=0)
    figure = Figure(figsize=(10, 3), layout="constrained")
    series = figure.add_subplot(1, 3, (1, 2), xlabel="snapshot", ylabel="coefficient / largest")
    series.plot(values, label=[f"mode {k + 1}" for k in range(len(basis))], lw=1)
    figure.legend(loc="outside upper left", ncols=3, frameon=False)
    if len(basis) == 3:
        names = {"xlabel": "mode 1", "ylabel": "mode 2", "title": "mode 3 upwards"}
        ticks = {f"{axis}ticks": [-1, 0, 1] for axis in "xyz"}
        figure.add_subplot(1, 3, 3, projection="3d", **names, **ticks).plot(*values.T, lw=0.6)
    return figure


def error_curves(table: pd.DataFrame, solid: str, dashed: str, label: str) -> Figure:
    """Two errors of each basis against the number of modes (Figure 6)."""
    figure, [[axes]] = _figure(1, 1, 7.5, 3.8)
    for kind, rows in table.groupby("basis", sort=False):
        (line,) = axes.loglog(rows["modes"], rows[solid], "o-", ms=3, label=f"{kind}: {solid}")
        if not rows[solid].equals(rows[dashed]):
            name = f"{kind}: {dashed.replace('_', ' ')}"
            axes.loglog(rows["modes"], rows[dashed], "--", color=line.get_color(), label=name)
    axes.set(xlabel="modes K", ylabel=label)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    return figure


def worst_best_mean(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the repeats with the largest and the least mean ε₁, and the mean of all."""
    totals, varied = table.groupby("seed")["epsilon_1"].mean(), table["varied"].iloc[0]
    return {
        f"worst {varied}": table[table["seed"] == totals.idxmax()],
        f"best {varied}": table[table["seed"] == totals.idxmin()],
        f"mean of {len(totals)}": table,
    }


def error_maps(panels: dict[str, pd.DataFrame], title: str) -> Figure:
    """ε₁ and ε₂ over P* and K*, with a column for each table (Figures 11–13 and A5–A7)."""
    figure, axes = _figure(2, len(panels), 1.2 + 2.9 * len(panels), 4.6, sharex=True, sharey=True)
    figure.suptitle(title)
    for row, (column, symbol) in zip(axes, EPSILONS.items(), strict=True):
        grids = [each.pivot_table(column, "k_star", "p_star") for each in panels.values()]
        low, high = np.quantile(np.concatenate([g.to_numpy().ravel() for g in grids]), [0, 0.95])
        norm = LogNorm(low, max(high, 2 * low))
        for panel, grid, name in zip(row, grids, panels, strict=True):
            image = panel.pcolormesh(_edges(grid.columns), _edges(grid.index), grid, norm=norm)
            panel.axline((1, 1), slope=1, color="white", linestyle="--", linewidth=1)
            panel.set(title=f"{symbol}, {name}", xlabel="P*", ylabel="K*")
            panel.label_outer()
        figure.colorbar(image, ax=row, extend="max")
    return figure


def _edges(centres: pd.Index) -> Vector:
    values = centres.to_numpy(float)
    halves = np.diff(values) / 2 if len(values) > 1 else np.array([0.5])
    return np.r_[values[0] - halves[0], (values[1:] + values[:-1]) / 2, values[-1] + halves[-1]]


def layouts(flow: Flow, contrast: Contrast) -> Figure:
    """A snapshot and coefficients from a good and a bad layout (Figures 9, 10 and A1–A3)."""
    figure, axes = _figure(2, 3, 11, 4.6)
    basis, view, sample = contrast.basis, View.of(flow.span.space), len(flow.snapshots) // 2
    truth = flow.span.fields(flow.snapshots[[sample]])[0]
    first = truth[:: view.space.components]
    limits = (float(np.nanmin(first)), float(np.nanmax(first)))
    image = _draw(axes[0, 0], view, truth, limits)
    axes[0, 0].set_title(f"snapshot {sample}")
    numbers = np.arange(len(basis)) + 1
    axes[1, 0].plot(numbers, contrast.exact[sample], "k-", lw=1, zorder=3, label="whole field")
    shown = np.square(contrast.coefficients["worst"] - contrast.exact).sum(axis=0).argmax()
    errors = {"best": contrast.table["error"].min(), "worst": contrast.table["error"].max()}
    for (field, series), (name, found) in zip(
        axes[:, 1:].T, contrast.coefficients.items(), strict=True
    ):
        _draw(field, view, basis.fields(found[[sample]])[0], limits)
        _mark(field, view, contrast.entries[name])
        field.set_title(f"{name} layout: error {errors[name]:.2g}")
        axes[1, 0].plot(numbers, found[sample], ".", label=name)
        series.plot(contrast.exact[:100, shown], "k-", found[:100, shown], "r--", linewidth=1)
        series.set(xlabel="snapshot", title=f"coefficient {shown + 1}, rebuilt in red")
    axes[1, 0].set(xlabel="mode", title="its coefficients")
    axes[1, 0].legend(fontsize="small")
    if image is not None:
        figure.colorbar(image, ax=axes[0])
    figure.suptitle(f"{contrast.kind}: K = {len(basis)}, P = {len(contrast.entries['best'])}")
    return figure


def placement(table: pd.DataFrame) -> Figure:
    """Chosen against random sensors for each basis."""
    groups = table.groupby("basis", sort=False)
    figure, [axes] = _figure(1, len(groups), 11, 3.2)
    for panel, (kind, rows) in zip(axes, groups, strict=True):
        counts = rows["sensors"]
        panel.fill_between(counts, rows["random_best"], rows["random_worst"], alpha=0.2)
        panel.semilogy(counts, rows["random_median"], "o-", label="random: median and range")
        panel.semilogy(counts, rows["optimised"], "s-", label="QR, then D-optimal")
        panel.semilogy(counts, rows["projection"], "k:", label="whole field known")
        panel.set(title=f"{kind}, K = {rows['modes'].iloc[0]}", xlabel="sensors P")
    axes[0].set_ylabel("mean square error / variance")
    axes[-1].legend(fontsize="small")
    return figure
