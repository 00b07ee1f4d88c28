"""Named arrays without labelled axes, as NumPy, MATLAB and HDF5 files hold them, as fields."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from fewsense.errors import FewsenseError, listed
from fewsense.files.axes import DIMS, Clues, name_axes, separated, stated_axes
from fewsense.files.cf import decode
from fewsense.files.headers import POSITIONS, names_time, position
from fewsense.files.mesh import SIMPLEX_TYPES, cell_coordinates
from fewsense.files.points import field_name
from fewsense.files.request import VARIABLES, Request, component_names, components
from fewsense.files.series import read_each

_POINTS = ("points", "coords", "coordinates", "nodes", "vertices", "xy", "xyz")
_CELLS = ("triangles", "tetrahedra")
_DESCRIPTIVE = (*_POINTS, *_CELLS, "components", "dims", "cell_weights", "station")


@dataclass(frozen=True)
class Contents:
    """A file's arrays, which need only `shape`, `dtype` and slicing, and their attributes."""

    arrays: dict[str, Any]
    attributes: Mapping[str, dict[str, Any]] = field(default_factory=dict)


def read(paths: list[Path], request: Request, load: Callable[[Path], Contents]) -> xr.Dataset:
    """Read files whose arrays `load` lists."""
    return read_each(
        paths, request, lambda path: _fields(load(path), path, request, len(paths) > 1)
    )


def _short(name: str) -> str:
    return re.split(r"[/.]", name)[-1]


def _fields(contents: Contents, path: Path, request: Request, many: bool) -> xr.Dataset:
    contents, numbered = _stack_numbered(contents, request)
    arrays = contents.arrays
    stored = np.ravel(arrays.get("dims", ""))[0]
    dims = request.dims or (tuple(stored.split(",")) if isinstance(stored, str) and stored else ())
    given = {
        name: np.squeeze(array[...])
        for name, array in arrays.items()
        if name not in request.variables and _describes(_short(name), dims)
    }
    # Without a Y of its shape, a matrix X is the snapshots and not half of a meshgrid.
    shapes = [values.shape for name, values in given.items() if position(_short(name))]
    given = {
        name: values
        for name, values in given.items()
        if not (position(_short(name)) and values.ndim > 1 and shapes.count(values.shape) == 1)
    }
    named = {_short(name): values for name, values in given.items()}
    clues = _clues(named, many)
    if numbered and request.sample_dim is None:
        request = replace(request, sample_dim="0")
    candidates = {name: array for name, array in arrays.items() if name not in given}
    variables: dict[str, xr.Variable] = {}
    for name, axes in _choose(candidates, path, clues, request, dims).items():
        own = name if [_short(n) for n in candidates].count(_short(name)) > 1 else _short(name)
        attributes = contents.attributes.get(name, {})
        variables |= _variables(field_name(own, request), arrays[name], axes, attributes, clues)
    fields = decode(xr.Dataset(variables), request)
    if request.variables and set(request.variables) <= set(fields.data_vars):
        fields = fields[list(request.variables)]
    return _labelled(fields, named, clues, path, request)


def _describes(name: str, dims: tuple[str, ...]) -> bool:
    return bool(position(name) or names_time(name) or name in (*_DESCRIPTIVE, *dims))


def _stack_numbered(contents: Contents, request: Request) -> tuple[Contents, bool]:
    """Take step_1/T, step_2/T, ... as the samples of T."""
    families: dict[str, list[tuple[float, str]]] = {}
    for name in contents.arrays:
        if match := re.fullmatch(r"(.*?)(\d+(?:\.\d+)?)(\D*)", name):
            families.setdefault(f"{match[1]}#{match[3]}", []).append((float(match[2]), name))
    arrays, attributes = dict(contents.arrays), dict(contents.attributes)
    stacked = False
    for pattern, members in families.items():
        names = [name for _, name in sorted(members)]
        # Up to three could be the components u1, u2, u3.
        if len(names) <= 3 or len({arrays[name].shape for name in names}) > 1:
            continue
        if set(names) & set(request.variables):
            continue
        name = re.sub(r"[/._]*#[/._]*", "/", pattern).strip("/") or "value"
        parts = [arrays.pop(member) for member in names]
        repeated = _short(name) in _DESCRIPTIVE or position(_short(name))
        arrays[name] = parts[0] if repeated else np.stack([part[...] for part in parts])
        attributes[name] = attributes.get(names[0], {})
        request.note(f"The arrays {names[0]!r} to {names[-1]!r} are taken as one for each sample.")
        stacked = True
    return Contents(arrays, attributes), stacked


def _clues(named: dict[str, np.ndarray], many: bool) -> Clues:
    positions = {axis: values for name, values in named.items() if (axis := position(name))}
    for table in (named[name] for name in _POINTS if name in named):
        columns = np.atleast_2d(table.T if table.ndim == 2 and table.shape[1] <= 3 else table)
        if columns.ndim == 2 and len(columns) <= 3:
            positions = dict(zip("xyz", columns, strict=False))
    times = next((values for name, values in named.items() if names_time(name)), None)
    if times is not None and times.dtype.kind == "U":
        try:
            times = times.astype("datetime64[us]")
        except ValueError:  # labels, or dates of another calendar: they stay text
            times = np.char.strip(times)
    names = [str(name).strip() for name in np.ravel(named.get("components", []))]
    return Clues({a: positions[a] for a in POSITIONS if a in positions}, times, names, many)


def _choose(
    arrays: dict[str, Any], path: Path, clues: Clues, request: Request, dims: tuple[str, ...]
) -> dict[str, dict[int, str]]:
    """Return the arrays that are fields, each with the names of its axes."""
    names = _candidates(arrays, path, clues, request, dims)
    axes = {
        name: stated_axes(dims, request)
        or name_axes(f"{name!r} in {path}", arrays[name].shape, clues, request)
        for name in names
    }
    chosen = {name: found for name, found in axes.items() if found}
    if any("sample" in found.values() for found in chosen.values()):
        chosen = {name: found for name, found in chosen.items() if "sample" in found.values()}
    served = [
        w
        for w in request.variables
        if any(_is_requested(n, clues, replace(request, variables=(w,))) for n in chosen)
    ]
    if not chosen or len(served) < len(request.variables):
        shapes = ", ".join(
            f"{name} {array.shape} of {array.dtype}" for name, array in list(arrays.items())[:20]
        )
        sizes = "".join(f", {axis} {values.shape}" for axis, values in clues.positions.items())
        sizes += "" if clues.times is None else f", times {clues.times.shape}"
        asked = [wanted for wanted in request.variables if wanted not in served]
        raise FewsenseError(
            f"{path} holds no array of real numbers{' named ' + listed(asked) if asked else ''} "
            f"that fits its coordinates and times. It has {shapes or 'no other array'}{sizes}. "
            f"Check {VARIABLES} and {DIMS}."
        )
    if not request.variables and (skipped := [name for name in arrays if name not in chosen]):
        request.note(f"Skipped {listed(skipped)}: not real numbers over the samples and points.")
    return chosen


def _candidates(
    arrays: dict[str, Any], path: Path, clues: Clues, request: Request, dims: tuple[str, ...]
) -> list[str]:
    extents = {
        name: sum(size > 1 for size in array.shape)
        for name, array in arrays.items()
        if array.dtype.kind in "fiu" and 0 not in array.shape
    }
    names = [name for name in extents if extents[name] >= min(2, max(1, *extents.values()))]
    if request.variables:
        names = [name for name in extents if _is_requested(name, clues, request)]
    if dims:
        names = [name for name in names if len(arrays[name].shape) == len(dims)]
    unsettled = not (request.variables or clues.spaces())
    if unsettled and clues.times is not None and clues.times.size > 1:
        names = [name for name in names if clues.times.size in arrays[name].shape]
    if unsettled and len({arrays[name].shape for name in names}) > 1:
        raise FewsenseError(
            f"{path} holds no one set of snapshots but arrays of different shapes: "
            + ", ".join(f"{name} {arrays[name].shape}" for name in names[:20])
            + f". If one is the field, name it with {VARIABLES}."
        )
    return names


def _is_requested(name: str, clues: Clues, request: Request) -> bool:
    own = {name, _short(name), f"{_short(name)}_field", *clues.components}
    return bool(own & set(request.variables) or components(_short(name), request.variables))


def _variables(
    name: str, array: Any, axes: dict[int, str], attributes: dict[str, Any], clues: Clues
) -> dict[str, xr.Variable]:
    """Return views with the samples first, one for each component."""
    vector = next((axis for axis, role in axes.items() if role == "component"), None)
    order = sorted(set(axes) - {vector}, key=lambda axis: (axes[axis] != "sample", axis))
    count = 1 if vector is None else array.shape[vector]
    names = clues.components if len(clues.components) == count else component_names(name, count)
    variables = {}
    for index, component in enumerate(names):
        fixed = [index if axis == vector else 0 for axis in range(len(array.shape))]
        view = _View(array, order, fixed)
        in_memory = isinstance(array, np.ndarray)
        data = (
            view.part((slice(None),) * len(order))
            if in_memory
            else indexing.LazilyIndexedArray(view)
        )
        variables[component] = xr.Variable([axes[axis] for axis in order], data, attributes)
    return variables


class _View(BackendArray):
    """Some axes of an array in another order, the others fixed. Reads only what is asked for."""

    def __init__(self, array: Any, order: list[int], fixed: list[int]) -> None:
        self.array, self.order, self.fixed = array, order, fixed
        self.shape = tuple(array.shape[axis] for axis in order)
        self.dtype = array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.part)

    def part(self, key: tuple[Any, ...]) -> np.ndarray:
        asked = dict(zip(self.order, key, strict=True))
        block = self.array[tuple(asked.get(axis, at) for axis, at in enumerate(self.fixed))]
        kept = [axis for axis in self.order if isinstance(asked[axis], slice)]
        return np.asarray(block).transpose([sorted(kept).index(axis) for axis in kept])


def _labelled(
    fields: xr.Dataset, named: dict[str, np.ndarray], clues: Clues, path: Path, request: Request
) -> xr.Dataset:
    if "sample" not in fields.dims:
        fields = fields.expand_dims(sample=[request.label(path)])
    space = [str(dim) for dim in next(iter(fields.data_vars.values())).dims[1:]]
    shape = tuple(fields.sizes[dim] for dim in space)
    extras = {name: named[name] for name in ("cell_weights", "station", *space) if name in named}
    for name, values in (extras | clues.positions).items():
        along = [name] if name in space and values.ndim < 2 else space
        if 1 < values.ndim < len(space) and values.shape == shape[-values.ndim :]:
            along = space[-values.ndim :]  # a map under several levels
        if values.size == np.prod([fields.sizes[dim] for dim in along]):
            fields.coords[name] = (along, values.reshape([fields.sizes[dim] for dim in along]))
        elif values.ndim:
            raise FewsenseError(
                f"{name!r} in {path} has shape {values.shape}, but the field's points have "
                f"{dict(zip(space, shape, strict=True))}. Check {DIMS}."
            )
    if "axis_0" in space and (lines := separated(clues.positions)):
        axes = {
            name: fields[name].isel({d: 0 for d in space if d != dim}).values
            for dim, name in lines.items()
        }
        fields = fields.drop_vars(list(axes)).rename(lines).assign_coords(axes)
    if not clues.positions:
        request.note("The file has no coordinates, so points are known by their indices.")
    for cells in (named[name] for name in _CELLS if name in named and space == ["point"]):
        fields = fields.assign_coords(_mesh(cells, shape[0], request))
    if clues.times is not None and clues.times.size == fields.sizes["sample"]:
        return fields.assign_coords(sample=clues.times.ravel()).rename(sample="time")
    return fields


def _mesh(cells: np.ndarray, count: int, request: Request) -> dict[str, Any]:
    if cells.ndim == 2 and cells.shape[1] in SIMPLEX_TYPES:
        cells = cells.astype(np.int64) - (cells.max() == count)  # MATLAB counts from 1
        if cells.min() >= 0 and cells.max() < count:
            corners = cells.shape[1]
            types = np.full(len(cells), SIMPLEX_TYPES[corners])
            return cell_coordinates(np.insert(cells, 0, corners, axis=1).ravel(), types)
    request.note("Skipped the mesh, whose cells are not rows of indices into the points.")
    return {}
