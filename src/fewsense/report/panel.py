"""One picture of a model's domain: the colours, the frame, the sensors and the forbidden points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import ScalarFormatter

from fewsense.arrays import Matrix, Vector
from fewsense.errors import FewsenseError
from fewsense.model import Model
from fewsense.model.summary import with_unit
from fewsense.report.paint import paint
from fewsense.report.view import View

INK, ACCENT, BLANK, FORBIDDEN = "#1b2430", "#1f63a8", "#e9e9e9", "#5b5b5b"
MARKERS = "os^Dvp"
MOST_NAMES = 40
# Where a name may go, in points from its sensor, in order of preference.
_OFFSETS = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) * 4.0


def literal(text: object) -> str:
    """Return text that matplotlib will not take for mathematics."""
    return str(text).replace("$", r"\$")


def axis_label(name: str, unit: str) -> str:
    """Return an axis label."""
    return literal(with_unit(name, unit))


def new_axes(rows: int, columns: int, width: float, height: float) -> Any:
    """Return a flat array of axes in a new pyplot figure, which a notebook will show."""
    from matplotlib import pyplot

    size = (width * columns, height * rows)
    grid = pyplot.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)[1]
    return grid.ravel()


def colours(values: Vector, signed: bool | None = None) -> dict[str, Any]:
    """Return a scale for the values: centred on zero if they lie well to both sides of it."""
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
    if signed or (signed is None and min(-low, high) > 0.3 * max(-low, high)):
        reach = max(-low, high) or 1.0
        return {"cmap": "RdBu_r", "norm": Normalize(-reach, reach)}
    return {"cmap": "viridis", "norm": Normalize(low, high)}


def magnitudes(values: Vector) -> dict[str, Any]:
    """Return a scale from zero, pale where there is little."""
    return {"cmap": "YlOrRd", "norm": Normalize(0.0, np.nanmax(values, initial=0.0) or 1.0)}


@dataclass(frozen=True, eq=False)
class Panel:
    """One variable of a model, in one view. `style` goes to matplotlib."""

    model: Model
    view: View
    component: int
    style: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        model: Model,
        variable: str | None = None,
        plane: Sequence[str] | None = None,
        at: Mapping[str, float] | None = None,
        **style: Any,
    ) -> "Panel":
        """Return the panel of the variable named, by default the first."""
        if not isinstance(model, Model):
            raise FewsenseError(f"Give the model from fit first; got {type(model).__name__}.")
        found = [0] if variable is None else model.layout.components_named(variable)
        if len(found) > 1:
            names = ", ".join(model.layout.components[index] for index in found)
            raise FewsenseError(f"{variable!r} has several components. Name one of {names}.")
        return cls(model, View.of(model.estimator.sensors.space, plane, at), found[0], style)

    @property
    def name(self) -> str:
        return self.model.layout.components[self.component]

    @property
    def label(self) -> str:
        return axis_label(self.name, self.model.layout.units[self.component])

    @property
    def curve(self) -> bool:
        return len(self.view.shown) == 1

    def size(self, width: float) -> tuple[float, float]:
        """Return the inches that the axes need with their labels and colour bar."""
        return width, (width - 1.5) * self.view.proportion + 0.95

    def axes(self, ax: Axes | None) -> Axes:
        """Return the axes given, or new ones of a fitting shape."""
        return new_axes(1, 1, *self.size(7.0))[0] if ax is None else ax

    def values(self, flat: Vector) -> Vector:
        """Return this variable's part of a flat field, NaN where it is masked."""
        space = self.view.space
        own = flat.reshape(-1, space.components)[:, self.component]
        return np.where(space.valid[:, self.component], own, np.nan)

    def draw(self, ax: Axes, values: Vector, title: str, scale: dict[str, Any]) -> None:
        """Draw one value for each point, with labelled axes and a colour bar."""
        view, space, style = self.view, self.view.space, dict(self.style)
        labels = [axis_label(space.names[index], space.units[index]) for index in view.shown]
        title = "\n".join(part for part in (title, view.remark) if part)
        ax.set_title(literal(title), loc="left", fontsize="medium")
        ax.set(xlabel=labels[0], ylabel=self.label if self.curve else labels[1])
        if self.curve:
            paint(ax, view, values, **({"color": ACCENT} | style))
            return
        if "vmin" in style or "vmax" in style:
            low, high = style.pop("vmin", scale["norm"].vmin), style.pop("vmax", scale["norm"].vmax)
            style["norm"] = Normalize(low, high)
        painted = paint(ax, view, values, **(scale | style))
        ax.set(facecolor=BLANK, aspect=view.aspect or "auto")
        bar = ax.inset_axes((1.025, 0.0, 0.025, 1.0))
        ax.figure.colorbar(painted, bar, label=self.label, format=ScalarFormatter(useOffset=False))

    def shade_forbidden(self, ax: Axes) -> list[Patch]:
        """Grey out where no sensor was allowed, and return the entry for a legend."""
        forbidden, view = self.model.forbidden, self.view
        if forbidden is None:
            return []
        if self.curve:
            kept = view.near_slice(view.space.points)
            places, ranks = np.unique(view.placed(view.space.points[kept]), return_inverse=True)
            closed = np.bincount(ranks.ravel(), ~forbidden[kept]) == 0
            ends = np.r_[places[0], (places[1:] + places[:-1]) / 2, places[-1]]
            for start, stop in ends[np.flatnonzero(np.diff(np.r_[0, closed, 0]))].reshape(-1, 2):
                ax.axvspan(start, stop, color=FORBIDDEN, alpha=0.3, linewidth=0)
        else:
            # Allowed points are the larger, so a line of sight is grey only if all of it is closed.
            allowed = np.where(view.space.valid.any(axis=1), ~forbidden, np.nan)
            grey = ListedColormap([(FORBIDDEN, 0.65), (FORBIDDEN, 0.0)])  # type: ignore[list-item]
            aspect = ax.get_aspect()
            paint(ax, view, allowed, cmap=grey, norm=Normalize(0, 1), zorder=1.5)
            ax.set_aspect(aspect)
        return [Patch(color=FORBIDDEN, alpha=0.5, linewidth=0, label="no sensor allowed")]

    def mark_sensors(self, ax: Axes, values: Vector, names: bool = False) -> list[Any]:
        """Mark the sensors, faintly if off the slice, and return a legend entry for each kind."""
        model, positions = self.model, self.model.estimator.sensors.positions
        places, near = self.view.placed(positions), self.view.near_slice(positions)
        if self.curve:
            places = np.c_[places, values[model.points]]
        kinds, marks = np.array(model.kinds or [""] * len(places)), []
        for rank, kind in enumerate(dict.fromkeys(kinds.tolist())):
            own = kinds == kind
            marks.append(
                ax.scatter(
                    places[own, 0],
                    places[own, 1],
                    s=46 if len(places) <= MOST_NAMES else 12,
                    marker=MARKERS[rank % len(MARKERS)],
                    facecolors=[(1, 1, 1, 1 if each else 0.35) for each in near[own]],
                    edgecolors=INK,
                    linewidths=np.where(near[own], 1.2, 0.6).tolist(),
                    zorder=3,
                    clip_on=False,
                    label=literal(kind),
                )
            )
        if names:
            self._name(ax, places)
        return marks if model.kinds else []

    def _name(self, ax: Axes, places: Matrix) -> None:
        """Write each name at the corner of its sensor that is least crowded."""
        ax.autoscale_view()
        width = ax.get_position().width * ax.figure.bbox.width * 72 / ax.figure.dpi
        box = 0.9 * width * np.array([1, self.view.proportion])
        centres = ax.transLimits.transform(places) * box
        taken, halves = centres, np.full(centres.shape, 3.5)
        for name, place, centre in zip(self.model.names, places, centres, strict=True):
            half = np.array([2.4 * len(name), 4.0])
            spots = centre + _OFFSETS + np.sign(_OFFSETS) * half
            overlap = (half + halves - np.abs(spots[:, None] - taken)).clip(0).prod(axis=2).sum(1)
            outside = (np.abs(spots - box / 2) + half - box / 2).clip(0) @ half[::-1]
            best = int(np.argmin(overlap + outside / 2))
            taken, halves = np.vstack([taken, spots[best]]), np.vstack([halves, half])
            right, above = _OFFSETS[best] > 0
            ax.annotate(
                literal(name),
                tuple(place),
                tuple(_OFFSETS[best] * [1, 0.6]),
                textcoords="offset points",
                ha="left" if right else "right",
                va="bottom" if above else "top",
                fontsize=8,
                color=INK,
                in_layout=False,
                bbox={"boxstyle": "round,pad=0.12", "color": "white", "alpha": 0.85, "lw": 0},
                zorder=2.9,
            )
