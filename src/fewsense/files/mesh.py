"""A mesh as coordinates of a dataset, and back.

`mesh_cells` and `mesh_types` are VTK's cell list and cell types. With point data the nodes are
the dataset's points; with cell data they are `mesh_nodes`. Polyhedra add two more lists.
"""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from fewsense.errors import optional
from fewsense.files.headers import position
from fewsense.files.request import Request

_OTHER_AXES = {"easting": [0], "northing": [1], "r": [0, 1], "depth": [2], "height": [2]}
SIMPLEX_TYPES = {4: 10, 3: 5, 2: 3}  # corners: VTK's tetrahedron, triangle and line
_POLYHEDRON = 42


def cell_coordinates(cells: NDArray[Any], types: NDArray[Any]) -> dict[str, Any]:
    """Return the coordinates that hold VTK's cell list and cell types."""
    small = np.int32 if cells.max(initial=0) < 2**31 else np.int64
    return {
        "mesh_cells": ("mesh_entry", cells.astype(small)),
        "mesh_types": ("mesh_cell", np.array(types, dtype=np.uint8)),
    }


def mesh_coordinates(grid: Any, on_cells: bool, request: Request) -> dict[str, Any]:
    """Return the coordinates that describe an unstructured grid, with its cell weights."""
    coordinates = cell_coordinates(grid.cells, grid.celltypes)
    if on_cells:
        coordinates["mesh_nodes"] = (("mesh_node", "mesh_axis"), np.array(grid.points))
    if (grid.celltypes == _POLYHEDRON).any():
        pyvista = optional("pyvista", "vtk")
        lists = {"faces": grid.GetPolyhedronFaces(), "sides": grid.GetPolyhedronFaceLocations()}
        for name, cells in lists.items():
            flat = pyvista.convert_array(np.zeros(0, dtype=pyvista.ID_TYPE), array_type=12)
            cells.ExportLegacyFormat(flat)
            coordinates[f"mesh_{name}"] = (f"mesh_{name}_entry", pyvista.convert_array(flat).copy())
    if (weights := _weights(grid, on_cells)).any():
        if not weights.all():
            request.note("Points outside the mesh's main cells get its smallest cell weight.")
        coordinates["cell_weights"] = ("point", np.maximum(weights, weights[weights > 0].min()))
    return coordinates


def _weights(grid: Any, on_cells: bool) -> NDArray[np.float64]:
    """Return the cells' sizes in the mesh's highest dimension, or each node's share of them."""
    measured = grid.compute_cell_sizes().cell_data
    for kind in ("Volume", "Area", "Length"):
        if (sizes := np.abs(np.asarray(measured[kind]))).any():
            break
    if on_cells:
        return sizes
    corners = np.diff(optional("pyvista", "vtk").convert_array(grid.GetCells().GetOffsetsArray()))
    shares = np.repeat(sizes / np.maximum(corners, 1), corners)
    return np.bincount(grid.cell_connectivity, shares, grid.n_points).astype(float)


def placing(columns: Any) -> dict[int, Any]:
    """Return the name of the coordinate that runs along each of the three axes, where one does."""
    named = {position(name) or str(name).casefold(): name for name in columns}
    usual = ("x", "y", "z") if "x" in named or "lon" not in named else ("lon", "lat", "z")
    found = {axis: named[word] for axis, word in enumerate(usual) if word in named}
    for word, axes in _OTHER_AXES.items():
        if word in named and (free := [axis for axis in axes if axis not in found]):
            found[free[0]] = named[word]
    return found


def positions(columns: Any, count: int) -> NDArray[np.float64]:
    """Return (count, 3) positions from named coordinates, with 0 for the absent ones."""
    named = placing(columns)
    return np.column_stack(
        [np.ravel(columns[named[a]]) if a in named else np.zeros(count) for a in range(3)]
    ).astype(float)


def to_grid(dataset: xr.Dataset) -> Any:
    """Return the dataset's mesh as PyVista's unstructured grid, without data."""
    pyvista = optional("pyvista", "vtk")
    nodes = (
        dataset["mesh_nodes"].to_numpy()
        if "mesh_nodes" in dataset.coords
        else positions(dataset.coords, dataset.sizes["point"])
    )
    grid = pyvista.UnstructuredGrid()
    grid.points = nodes
    types = pyvista.convert_array(dataset["mesh_types"].to_numpy().astype(np.uint8), deep=True)
    cells, sides, faces = (
        pyvista.CellArray(dataset[name].to_numpy().astype(pyvista.ID_TYPE))
        if name in dataset.coords
        else None
        for name in ("mesh_cells", "mesh_sides", "mesh_faces")
    )
    if faces is None:
        grid.SetCells(types, cells)
    else:
        grid.SetPolyhedralCells(types, cells, sides, faces)
    return grid


def simplices(dataset: xr.Dataset) -> NDArray[np.intp] | None:
    """Return a point-data mesh as tetrahedra, triangles or lines: the highest that it has.

    The result is (cells, 4 | 3 | 2) indices into "point"; None without a mesh or with cell data.
    """
    if "mesh_cells" not in dataset.coords or "mesh_nodes" in dataset.coords:
        return None
    types = dataset["mesh_types"].to_numpy()
    for corners, kind in SIMPLEX_TYPES.items():
        if (types == kind).all():
            return dataset["mesh_cells"].to_numpy().reshape(-1, corners + 1)[:, 1:].astype(np.intp)
    pieces = to_grid(dataset).triangulate().cells_dict
    return next((pieces[k].astype(np.intp) for k in SIMPLEX_TYPES.values() if k in pieces), None)
