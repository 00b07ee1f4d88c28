"""The figures of the greedy-selection study, each drawn from its table."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from fewsense.problems.checkerboard import TILES
from fewsense.problems.interval import equispaced
from fewsense.studies.greedy_selection_tables import BOARD_TARGET, PURSUITS

STYLES = {
    "collective-omp": {"color": "#0072B2", "label": "collective OMP"},
    "worst-case-omp": {"color": "#D55E00", "label": "worst-case OMP"},
    "collective-conditioned": {"color": "#56B4E9", "label": "collective, conditioned"},
    "worst-case-conditioned": {"color": "#E69F00", "label": "worst-case, conditioned"},
    "beta": {"color": "#CC79A7", "label": "exchange on β"},
    "equispaced": {"color": "#009E73", "label": "equispaced"},
    "random": {"color": "#777777", "label": "random (median)"},
    "bound": {"color": "black", "label": "the poster's bound", "linestyle": "--"},
}


def _panels(count: int, title: str, height: float = 3.2, **shared: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(9, height), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(1, count, **shared)


def _curves(axes: Any, table: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    for method, rows in table.groupby("method", sort=False):
        axes.plot(rows[x], rows[y], **STYLES[method], **style)
    axes.grid(alpha=0.3)


def convergence(steps: pd.DataFrame, modes: int) -> Figure:
    """Draw β and r against the number of point values."""
    figure, (left, right) = _panels(2, f"Point values on [0, 1], n = {modes}, H¹₀ norm")
    for axes, column, label in ((left, "beta", "β"), (right, "r", "r")):
        _curves(axes, steps[steps.modes == modes], "sensors", column)
        axes.set(xlabel="sensors m", ylabel=label)
    right.set(xscale="log", yscale="log")
    right.legend()
    return figure


def sensors_needed(needs: pd.DataFrame) -> Figure:
    """Draw the fewest sensors against n, for each target."""
    targets = needs.groupby("target")
    figure, panels = _panels(len(targets), "Point values needed, H¹₀ norm", sharey=True)
    for axes, (target, rows) in zip(panels, targets, strict=True):
        _curves(axes, rows, "modes", "sensors", marker=".")
        axes.set(xlabel="modes n", title=f"β ≥ {target}")
    panels[0].set(ylabel="sensors m")
    panels[0].legend()
    return figure


def positions(steps: pd.DataFrame, modes: int) -> Figure:
    """Draw where each pursuit puts its first 2n points, above equispaced ones."""
    title = f"Positions chosen, n = {modes}; equispaced ones in green"
    figure, panels = _panels(len(PURSUITS), title, sharey=True)
    for axes, method in zip(panels, PURSUITS, strict=True):
        rows = steps[(steps.modes == modes) & (steps.method == method)].head(2 * modes)
        colour = STYLES[method]["color"]
        axes.vlines(rows.position, 0, rows.sensors, color=colour, alpha=0.3, linewidth=0.8)
        axes.plot(rows.position, rows.sensors, ".", color=colour)
        axes.plot(equispaced(2 * modes), [-1] * 2 * modes, "|", color=STYLES["equispaced"]["color"])
        axes.set(xlabel="position x", xlim=(0, 1), title=STYLES[method]["label"])
    panels[0].set(ylabel="step k")
    return figure


def radii(table: pd.DataFrame) -> Figure:
    """Draw β against the radius for worst-case OMP, with a star at each curve's best."""
    title = f"Local averages, worst-case OMP, n = {table.modes.iloc[0]}, H¹₀ norm"
    figure, panels = _panels(2, title, sharey=True)
    kernels = table[table.method == "worst-case-omp"].groupby("kernel", sort=False)
    for axes, (kernel, curves) in zip(panels, kernels, strict=True):
        for count, rows in curves.groupby("sensors"):
            (line,) = axes.plot(rows.radius, rows.beta, ".-", label=f"m = {count}")
            best = rows.iloc[rows.beta.argmax()]
            axes.plot(best.radius, best.beta, "*", markersize=12, color=line.get_color())
        axes.set(xlabel="radius ε", title=kernel)
        axes.grid(alpha=0.3)
    panels[0].set(ylabel="β")
    panels[0].legend()
    return figure


def board(needs: pd.DataFrame, sites: pd.DataFrame) -> Figure:
    """Draw the sensors that each method needs, and two layouts on the tiles."""
    title = f"The checkerboard: hats needed for β ≥ {BOARD_TARGET}, H¹₀ norm"
    figure, (bars, *maps) = _panels(3, title)
    for method, rows in needs.groupby("method", sort=False):
        label, mean = STYLES[method]["label"], rows.sensors.mean()
        bars.barh(label, mean, color=STYLES[method]["color"])
        bars.plot(rows.sensors, [label] * len(rows), "k|")
        bars.annotate(f"{mean:.0f}", (0, label), (3, -3), textcoords="offset points", color="white")
    bars.set(xlabel="sensors: mean, and each seed")
    bars.invert_yaxis()
    edges = [edge / TILES for edge in range(TILES + 1)]
    for axes, method in zip(maps, ("worst-case-omp", "beta"), strict=True):
        rows = sites[sites.method == method]
        axes.plot(rows.x, rows.y, "o", color=STYLES[method]["color"], markersize=5)
        axes.set(xticks=edges, yticks=edges, xlim=(0, 1), ylim=(0, 1), aspect="equal")
        axes.set(title=f"{STYLES[method]['label']}: {len(rows)}")
        axes.grid()
    return figure
