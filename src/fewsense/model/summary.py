"""A model in a few lines, for a terminal and for a notebook."""

from html import escape
from typing import TYPE_CHECKING

import numpy as np

from fewsense.arrays import Vector

if TYPE_CHECKING:
    from fewsense.model.model import Model

SITES_IN_TEXT, SITES_IN_HTML = 3, 12
_SHORT_UNITS = {"degrees_north": "°N", "degrees_east": "°E"}


def heading(model: "Model") -> str:
    """Return the number of sensors in words."""
    return f"{len(model.names)} sensor{'s' * (len(model.names) != 1)}"


def with_unit(name: str, unit: str) -> str:
    """Return the label of a column or an axis."""
    return f"{name} ({_SHORT_UNITS.get(unit, unit)})" if unit else name


def site_table(model: "Model") -> tuple[list[str], list[list[str]]]:
    """Return the headers, and for each sensor its name, coordinates and any kind, as text."""
    space, positions = model.estimator.sensors.space, model.estimator.sensors.positions
    headers, columns = ["Sensor"], [list(model.names)]
    for index, (name, unit) in enumerate(zip(space.names, space.units, strict=True)):
        headers.append(with_unit(name, unit))
        columns.append(_coordinates(positions[:, index], float(np.ptp(space.points[:, index]))))
    if model.kinds:
        headers.append("Kind")
        columns.append(list(model.kinds))
    return headers, [list(row) for row in zip(*columns, strict=True)]


def _coordinates(values: Vector, extent: float) -> list[str]:
    """Return values to five digits of the domain's extent, however far away its origin is."""
    if not extent:
        return [f"{value:.{6 if abs(value) < 1e3 else 10}g}" for value in values]
    decimals = max(4 - int(np.floor(np.log10(extent))), 0)
    rounded = values.round(decimals) + 0.0
    needed = next(n for n in range(decimals + 1) if (values.round(n) == rounded).all())
    return [f"{value:.{needed}f}" for value in rounded]


def as_text(model: "Model") -> str:
    """Return the count, the first sites and the fit's notes."""
    rows, names = site_table(model)[1], model.estimator.sensors.space.names
    first = [f"{row[0]} at ({', '.join(row[1 : 1 + len(names)])})" for row in rows[:SITES_IN_TEXT]]
    more = f" and {len(rows) - len(first)} more" if len(rows) > len(first) else ""
    sites = f"Sites ({', '.join(names)}): {', '.join(first)}{more}."
    return "\n".join([f"fewsense model with {heading(model)}", sites, *model.notes])


def as_html(model: "Model") -> str:
    """Return the same as a fragment of HTML, in which no name is taken for markup or TeX."""
    headers, rows = site_table(model)
    body = "".join(f"<tr>{_each('td', row)}</tr>" for row in rows[:SITES_IN_HTML])
    hidden = len(rows) - SITES_IN_HTML
    more = f"<p>{hidden} more are in <code>.sites</code>.</p>" if hidden > 0 else ""
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>fewsense model with {heading(model)}</strong></p>"
        f"<ul>{_each('li', list(model.notes))}</ul>"
        f"<table><thead><tr>{_each('th', headers)}</tr></thead><tbody>{body}</tbody></table>"
        f"{more}</div>"
    )


def _each(tag: str, texts: list[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
