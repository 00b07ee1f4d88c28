"""Fields on the user's mesh or grid, and sites, for ParaView."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import xarray as xr

from fewsense.errors import FewsenseError, listed, optional
from fewsense.files.atomic import replacing, replacing_folder
from fewsense.files.cf import holds_dates
from fewsense.files.headers import position
from fewsense.files.mesh import placing, positions, to_grid
from fewsense.files.request import component_names
from fewsense.files.series import on_one_grid
from fewsense.progress import track

_AXIS = {"x": 0, "lon": 0, "y": 1, "lat": 1, "z": 2}


def write(fields: xr.Dataset, path: Path) -> None:
    """Write NAME.pvd with its steps in the folder NAME, or a single sample as one file."""
    names, (sample, *dims) = on_one_grid(fields)
    mesh, dims = _geometry(fields, dims)
    count = fields.sizes[sample]

    def step(index: int) -> Any:
        return _filled(mesh, fields.isel({sample: index}), names, dims, sample)

    if path.suffix.lower() != ".pvd":
        if count > 1:
            raise FewsenseError(
                f"One {path.suffix} file holds one sample, not {count}. Write a series: "
                f"{path.with_suffix('.pvd')}."
            )
        with replacing(path) as scratch:
            _save(step(0).cast_to_unstructured_grid(), scratch)
        return
    suffix = {"RectilinearGrid": "vtr", "StructuredGrid": "vts"}.get(type(mesh).__name__, "vtu")
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    with replacing(path) as scratch, replacing_folder(path.with_suffix(""), _is_ours) as folder:
        for index, time in enumerate(track(_times(fields[sample]), "Writing steps", count)):
            name = f"fewsense_{index:05}.{suffix}"
            _save(step(index), folder / name)
            file = f"{folder.name}/{name}"
            ElementTree.SubElement(collection, "DataSet", timestep=repr(time), part="0", file=file)
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(scratch, encoding="utf-8", xml_declaration=True)


def _is_ours(folder: Path) -> bool:
    return all(re.fullmatch(r"fewsense_\d+\.vt[urs]", entry.name) for entry in folder.iterdir())


def _save(mesh: Any, path: Path) -> None:
    with optional("pyvista", "vtk").VtkErrorCatcher(send_to_logging=False) as catcher:
        mesh.save(path)
    if errors := [event.alert for event in catcher.events if event.kind == "ERROR"]:
        raise OSError(errors[0])  # VTK only prints that the disk is full


def _times(labels: xr.DataArray) -> list[float]:
    """Return a rising number for each step: its time, seconds since the first, or its count."""
    values = labels.to_numpy()
    if holds_dates(labels) or values.dtype.kind == "m":
        values = (values - values[0]).astype("timedelta64[us]") / np.timedelta64(1, "s")
    if values.dtype.kind not in "fiu" or not (values[1:] > values[:-1]).all():
        values = np.arange(len(values))
    return [float(value) for value in values]


def _geometry(fields: xr.Dataset, dims: list[str]) -> tuple[Any, list[str]]:
    """Return the mesh without data, and the dimensions in the order of its points."""
    pyvista = optional("pyvista", "vtk")
    if "mesh_cells" in fields.coords:
        return to_grid(fields), dims
    if len(dims) > 3:
        raise FewsenseError(f"VTK has three dimensions, not {listed(dims)}. Write NetCDF.")
    fixed = {n: c for n, c in fields.coords.items() if set(c.dims) <= set(dims)}
    placed = {n: c for n, c in fixed.items() if position(n)}
    if dims == ["point"] or any(c.ndim > 1 or c.dims not in ((), (n,)) for n, c in placed.items()):
        sizes = {dim: fields.sizes[dim] for dim in dims}
        spread = {n: fixed[n].variable.set_dims(sizes).values for n in placing(fixed).values()}
        count = int(np.prod(list(sizes.values())))
        points = positions(spread or {"x": np.arange(count)}, count)
        if len(dims) == 1:
            return pyvista.PolyData(points).cast_to_unstructured_grid(), dims
        mesh = pyvista.StructuredGrid()
        mesh.points, mesh.dimensions = points, [*list(sizes.values())[::-1], 1][:3]
        return mesh, dims
    axes = _axes(placed, dims)
    lines = [np.atleast_1d(fields[axes[a]]).astype(float) if a in axes else [0.0] for a in range(3)]
    order = [axes[axis] for axis in (2, 1, 0) if axes.get(axis) in dims]
    return pyvista.RectilinearGrid(*map(np.array, lines)), order


def _axes(placed: Iterable[Any], dims: Sequence[str]) -> dict[int, Any]:
    """Return what runs along each of VTK's axes; other dimensions take the free ones."""
    axes = {_AXIS[position(name) or ""]: name for name in placed}
    for dim in (dim for dim in reversed(dims) if dim not in axes.values()):
        axes[min({0, 1, 2} - set(axes), default=2)] = dim
    return axes


def _filled(mesh: Any, step: xr.Dataset, names: list[str], dims: list[str], sample: str) -> Any:
    mesh = mesh.copy(deep=False)
    data = mesh.cell_data if "mesh_nodes" in step.coords else mesh.point_data
    columns = {name: step[name].transpose(*dims).to_numpy().ravel() for name in names}
    for vector in [name[:-2] for name in names if name.endswith("_x")]:
        parts = component_names(vector, 3)
        if vector not in columns and all(part in columns for part in parts):
            columns[vector] = np.column_stack([columns.pop(part) for part in parts])
    for name, column in columns.items():
        data.set_array(column, name)
    for flag, variable in step.data_vars.items():
        if variable.ndim == 0 and variable.dtype.kind in "bfiu":
            mesh.field_data[str(flag)] = [float(variable)]
    if sample in step.coords:
        mesh.field_data["sample"] = [_ascii(step[sample].to_numpy()[()])]
    return mesh


def _ascii(value: object) -> str:
    return str(value).encode("ascii", "backslashreplace").decode()  # all that PyVista takes


def write_sites(frame: pd.DataFrame, path: Path, dims: Sequence[str]) -> None:
    """Write the sites as points that carry the other columns."""
    placed = [name for name in frame.columns if position(name)]
    lines = [dim for dim in dims if dim in frame.columns and dim != "point"]
    if not placing(frame) and not lines:
        raise FewsenseError(
            f"VTK needs coordinates, and the sites have {listed(frame.columns)}. Write them as CSV."
        )
    on_grid = {"xyz"[axis]: frame[name] for axis, name in _axes(placed, lines).items()}
    cloud = optional("pyvista", "vtk").PolyData(positions(on_grid if lines else frame, len(frame)))
    for name, column in frame.items():
        numeric = column.dtype.kind in "bfiu"
        cloud.point_data[str(name)] = column.to_numpy() if numeric else list(map(_ascii, column))
    with replacing(path) as scratch:
        _save(cloud.cast_to_unstructured_grid() if path.suffix == ".vtu" else cloud, scratch)
