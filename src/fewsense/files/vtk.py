"""VTK files and series, XDMF and OpenFOAM cases, through PyVista."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import xarray as xr

from fewsense.errors import FewsenseError, listed, optional, unknown
from fewsense.files.mesh import mesh_coordinates
from fewsense.files.points import Columns, Snapshot, field_name, gather
from fewsense.files.request import VARIABLES, Request, component_names, reading, without_markers
from fewsense.progress import track


@dataclass(frozen=True)
class _Step:
    path: Path
    time: float | None
    mesh: Any

    @property
    def source(self) -> str:
        return str(self.path) if self.time is None else f"{self.path} at time {self.time:g}"


def read(paths: list[Path], request: Request) -> xr.Dataset:
    """Read every step of every file onto the first one's mesh."""
    files = paths if len(paths) == 1 else track(paths, "Reading files", len(paths))
    steps = chain.from_iterable(_steps(path, request) for path in files)
    first = next(steps)
    on_cells = _on_cells(first, request)
    pyvista = optional("pyvista", "vtk")
    regular = isinstance(first.mesh, pyvista.ImageData | pyvista.RectilinearGrid) and not on_cells
    shape = tuple(first.mesh.dimensions[::-1]) if regular else ()
    bare = first.mesh.copy(deep=False)
    bare.clear_data()
    grid = None if regular else bare.cast_to_unstructured_grid()
    places = np.array(bare.cell_centers().points if on_cells else bare.points)
    positions = dict(zip("xyz", places.T, strict=True))
    structure = _structure(first.mesh)

    def snapshot(step: _Step) -> Snapshot:
        _check_mesh(first, structure, step, request)
        values = _values(step, on_cells, request)
        return Snapshot(
            step.source, request.label(step.path), positions, values, {}, step.time, shape
        )

    fields = gather(map(snapshot, chain([first], steps)), request, by_node=True)
    if grid is None or not grid.n_cells:
        return fields
    return fields.assign_coords(mesh_coordinates(grid, on_cells, request))


@contextmanager
def _loudly(path: Path) -> Iterator[None]:
    """Raise what VTK would only print before it returns half a mesh."""
    pyvista = optional("pyvista", "vtk")
    with reading(path, "a mesh"), pyvista.vtk_verbosity("off"):
        with pyvista.VtkErrorCatcher(send_to_logging=False) as catcher:
            yield
        for event in catcher.events:
            if event.kind == "ERROR" or re.search("(?i)error|mismatch", event.alert):
                raise OSError(event.alert)


def _steps(path: Path, request: Request) -> Iterator[_Step]:
    with _loudly(path):
        series = _xdmf_series(path) if path.suffix.lower() in (".xdmf", ".xmf") else set()
        reader = _reader(path)
        times = list(getattr(reader, "time_values", ()))
    if _is_foam(path) and len(times) > 1 and times[0] == 0:
        request.note(
            "The first sample is the case's initial condition. If it is no real state, leave it "
            "out (--samples 1:)."
        )
    for time in track(times, "Reading steps", len(times)) if len(times) > 1 else times or [None]:
        with _loudly(path):
            if time is not None:
                reader.set_active_time_value(time)
            mesh = _one_mesh(reader.read(), series, path, request)
        stamps = [mesh.field_data[key] for key in ("TimeValue", "TIME") if key in mesh.field_data]
        yield _Step(path, float(stamps[0][0]) if time is None and stamps else time, mesh)


def _is_foam(path: Path) -> bool:
    return path.is_dir() or path.suffix == ".foam"


def _reader(path: Path) -> Any:
    pyvista = optional("pyvista", "vtk")
    if not _is_foam(path):
        return pyvista.get_reader(path)
    case = path if path.is_dir() else path.parent
    reader = pyvista.POpenFOAMReader(case / "system" / "controlDict")
    if (case / "processor0").is_dir() and len(reader.time_values) <= 1:
        reader.case_type = "decomposed"
    reader.cell_to_point_creation = False  # the solver's values are the cells'
    reader.disable_all_patch_arrays()
    reader.enable_patch_array("internalMesh")
    return reader


def _xdmf_series(path: Path) -> set[str]:
    """Return the names of the time series, having checked the data, for VTK crashes on bad data."""
    document = ElementTree.parse(path)
    items = document.iterfind(".//DataItem[@Format='HDF']")
    for name in {(item.text or "").strip().rpartition(":")[0] for item in items} - {""}:
        with reading(path.parent / name, "HDF5"):
            optional("h5py", "hdf5").File(path.parent / name).close()
    grids = document.iterfind("Domain/Grid[@CollectionType='Temporal']")
    return {grid.get("Name", "") for grid in grids}


def _one_mesh(data: Any, series: set[str], path: Path, request: Request) -> Any:
    pyvista = optional("pyvista", "vtk")
    # VTK also returns the grid that an XDMF series takes its mesh from, filled with stale data.
    if isinstance(data, pyvista.MultiBlock) and (names := sorted(series & set(data.keys()))):
        data = pyvista.MultiBlock([data[name] for name in names])
    blocks = data.recursive_iterator() if isinstance(data, pyvista.MultiBlock) else [data]
    blocks = [b for b in blocks if b is not None and b.n_points and (b.point_data or b.cell_data)]
    if not blocks:
        raise FewsenseError(f"{path} holds no point or cell data. Export it with its fields.")
    if len(blocks) > 1:
        request.note(f"The {len(blocks)} blocks are joined, with the variables that all have.")
        return pyvista.MultiBlock(blocks).combine(merge_points=False)
    return blocks[0].copy(deep=False)  # readers reuse their output for the next step


def _arrays(data: Any, request: Request) -> Columns:
    """Return the scalars and the components of every numeric array that is not VTK's own."""
    columns: Columns = {}
    for name, array in data.items():
        if array.dtype.kind in "fiu" and not name.startswith("vtk"):
            table = np.asarray(array).reshape(len(array), -1)
            names = component_names(name, table.shape[1])
            columns |= {field_name(n, request): c for n, c in zip(names, table.T, strict=True)}
    return columns


def _on_cells(step: _Step, request: Request) -> bool:
    if request.location not in (None, "point", "cell"):
        raise unknown("location", request.location, ["point", "cell"])
    if request.location:
        return request.location == "cell"
    nodal, cellular = (
        list(_arrays(data, Request())) for data in (step.mesh.point_data, step.mesh.cell_data)
    )
    wanted = set(request.choose(dict.fromkeys(nodal + cellular), step.path))
    if not nodal or (request.variables and not wanted <= set(nodal)):
        if not wanted <= set(cellular):
            raise FewsenseError(
                f"{step.path} has {listed(nodal)} on its nodes and {listed(cellular)} on its "
                f"cells. Give {VARIABLES} only one kind."
            )
        return True
    if skipped := [name for name in cellular if name in wanted]:
        request.note(
            f"Read the point data and skipped the cell data {listed(skipped)}; to read that, give "
            "location='cell' (--location cell)."
        )
    return False


def _values(step: _Step, on_cells: bool, request: Request) -> Columns:
    data = step.mesh.cell_data if on_cells else step.mesh.point_data
    arrays = _arrays(data, request)
    values = {}
    for name in request.choose(arrays, step.source):
        column = arrays[name]
        values[name] = without_markers(
            column if column.dtype.kind == "f" else column.astype(float), request
        )
    if (
        "vtkValidPointMask" in data
        and not (valid := np.asarray(data["vtkValidPointMask"]) > 0).all()
    ):
        request.note("Points with vtkValidPointMask = 0 are taken as gaps.")
        values = {name: np.where(valid, column, np.nan) for name, column in values.items()}
    return values


def _structure(mesh: Any) -> list[Any]:
    """Return what must be equal in two meshes with the same connectivity."""
    if hasattr(mesh, "dimensions"):
        return [mesh.dimensions]
    if hasattr(mesh, "cell_connectivity"):
        return [mesh.cell_connectivity, mesh.celltypes]
    return [mesh.verts, mesh.lines, mesh.faces, mesh.strips]


def _place(mesh: Any) -> Any:
    if hasattr(mesh, "spacing"):  # an image's points are implied, and costly to list
        return mesh.bounds
    return (
        np.concatenate([mesh.x, mesh.y, mesh.z]) if mesh.IsA("vtkRectilinearGrid") else mesh.points
    )


def _check_mesh(first: _Step, structure: list[Any], step: _Step, request: Request) -> None:
    ours, theirs = first.mesh, step.mesh
    other = _structure(theirs)
    if not (
        ours.n_points == theirs.n_points
        and len(structure) == len(other)
        and all(map(np.array_equal, structure, other))
    ):
        raise FewsenseError(
            f"The mesh of {step.source} ({theirs.n_points:,} nodes, {theirs.n_cells:,} cells) has "
            f"another connectivity than that of {first.source} ({ours.n_points:,} nodes, "
            f"{ours.n_cells:,} cells). Resample all snapshots onto one mesh first."
        )
    if not np.array_equal(_place(ours), _place(theirs)):
        request.note(
            "The nodes move but the connectivity stays, so snapshots are matched node by node, on "
            "the first snapshot's coordinates."
        )
