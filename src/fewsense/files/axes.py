"""Which axis of an unlabelled array is which, judged by the arrays stored next to it."""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewsense.errors import FewsenseError, listed
from fewsense.files.headers import names_sample, names_time, position
from fewsense.files.request import SAMPLE_DIM, Request

DIMS = "dims= (--dims)"


@dataclass(frozen=True)
class Clues:
    """The coordinates that a file holds. `many` says that it is one of several files."""

    positions: dict[str, NDArray[Any]]
    times: NDArray[Any] | None
    components: list[str]
    many: bool

    def spaces(self) -> list[dict[str, int]]:
        """Return the ways, likeliest first, to read the positions as dimensions and sizes."""
        shapes = {axis: values.shape for axis, values in self.positions.items() if values.ndim}
        if not shapes:
            return []
        first = next(iter(shapes.values()))
        same = len(set(shapes.values())) == 1
        if len(first) > 1:
            return [{f"axis_{index}": size for index, size in enumerate(first)}] if same else []
        grid = {axis: shape[0] for axis, shape in reversed(shapes.items())}
        return [grid, {"point": first[0]}] if same and len(shapes) > 1 else [grid]


def name_axes(
    what: str, shape: tuple[int, ...], clues: Clues, request: Request
) -> dict[int, str] | None:
    """Return "sample", "component" or a dimension for each axis that is more than padding.

    The result is None for an array that does not fit the coordinates.
    """
    sample = _stated_axis(what, shape, request)
    axes = [axis for axis, size in enumerate(shape) if size > 1 and axis != sample]
    spaces = clues.spaces()
    readings = [
        reading | dict(zip(chosen, space, strict=True))
        for space in spaces
        for chosen in permutations(axes, len(space))
        if [shape[axis] for axis in chosen] == list(space.values())
        and ("axis_0" not in space or list(chosen) == sorted(chosen))
        for reading in _rest([a for a in axes if a not in chosen], shape, sample, clues)
    ]
    if spaces and not readings:
        return None
    if not spaces:
        readings = _without_positions(axes, shape, sample, clues)
    elif any("component" not in reading.values() for reading in readings) and not clues.many:
        readings = [r for r in readings if "component" not in r.values()]
    samples = {next((a for a, name in r.items() if name == "sample"), None) for r in readings}
    if len(samples) != 1:
        raise FewsenseError(
            f"It is not clear which axis of {what}, of shape {shape}, counts the samples. Give "
            f"{SAMPLE_DIM} its number: 0 for the first, {len(shape) - 1} for the last."
        )
    if len(grids := [reading for reading in readings if "point" not in reading.values()]) > 1:
        orders = [
            ",".join(grid.get(axis, f"axis_{axis}") for axis in range(len(shape))) for grid in grids
        ]
        raise FewsenseError(
            f"It is not clear which axis of {what}, of shape {shape}, is which, and the wrong "
            f"order would mirror the sensors. Give {DIMS} one of {listed(orders)}."
        )
    return readings[0]


def stated_axes(dims: tuple[str, ...], request: Request) -> dict[int, str]:
    """Return the roles of axes that the caller, or the file, names."""
    names = [
        "sample"
        if (
            name == request.sample_dim
            if request.sample_dim in dims
            else names_time(name) or names_sample(name)
        )
        else position(name) or name
        for name in dims
    ]
    if len(set(names)) < len(names):
        raise FewsenseError(f"{DIMS} names an axis twice in {listed(dims)}. Name each once.")
    return dict(enumerate(names))


def _stated_axis(what: str, shape: tuple[int, ...], request: Request) -> int | None:
    stated = {"rows": "0", "columns": "1"}.get(request.sample_dim or "", request.sample_dim)
    if stated is None or stated in ("time", "sample"):
        return None
    if stated not in map(str, range(-len(shape), len(shape))):
        raise FewsenseError(
            f"{what}, of shape {shape}, has no axis {stated!r}. Give {SAMPLE_DIM} a number from 0 "
            f"to {len(shape) - 1}."
        )
    return int(stated) % len(shape)


def _rest(
    axes: list[int], shape: tuple[int, ...], sample: int | None, clues: Clues
) -> list[dict[int, str]]:
    """Return the ways to take the axes that are not space as samples and components."""
    count = None if clues.times is None else clues.times.size

    def fits(axis: int, role: str) -> bool:
        if role == "component":
            return shape[axis] == len(clues.components) if clues.components else shape[axis] <= 3
        if count is None:  # in one of many files, a short axis is a vector's
            return not (clues.many and len(axes) == 1 and fits(axis, "component"))
        return shape[axis] == count

    stated = {} if sample is None else {sample: "sample"}
    roles = ["component"] if stated else ["sample", "component"]
    if not stated and count not in (None, 1) and not axes:
        return []
    ways = [dict(zip(axes, way, strict=True)) for way in permutations(roles, len(axes))]
    return [way | stated for way in ways if all(fits(*pair) for pair in way.items())]


def _without_positions(
    axes: list[int], shape: tuple[int, ...], sample: int | None, clues: Clues
) -> list[dict[int, str]]:
    candidates: list[int | None]
    if sample is not None:
        candidates = [sample]
    elif clues.times is not None and clues.times.size > 1:
        candidates = [axis for axis in axes if shape[axis] == clues.times.size]
    else:
        candidates = [None] if clues.many or clues.times is not None or len(axes) == 1 else []
    readings = []
    for candidate in candidates:
        space = [axis for axis in axes if axis != candidate]
        names = ["point"] if len(space) == 1 else [f"axis_{index}" for index in range(len(space))]
        reading = dict(zip(space, names, strict=True))
        readings.append(reading if candidate is None else reading | {candidate: "sample"})
    return readings


def separated(positions: dict[str, NDArray[Any]]) -> dict[str, str]:
    """Return the position that each axis follows, if the arrays are what meshgrid makes."""
    names = {}
    for name, values in positions.items():
        varying = [axis for axis in range(values.ndim) if np.diff(values, axis=axis).any()]
        if len(varying) != 1 or f"axis_{varying[0]}" in names:
            return {}
        names[f"axis_{varying[0]}"] = name
    return names
