import numpy as np
import pytest
import pyvista as pv
import xarray as xr

from fewsense.errors import FewsenseError
from fewsense.files.fields import open_fields
from fewsense.files.mesh import simplices, to_grid
from fewsense.files.output import write_fields


def block():
    """Two hexahedra of volume 2 and 4."""
    return pv.RectilinearGrid([0.0, 1, 3], [0.0, 1], [0.0, 2]).cast_to_unstructured_grid()


def polyhedron():
    faces = [4, 3, 0, 2, 1, 3, 0, 1, 3, 3, 1, 2, 3, 3, 0, 3, 2]
    corners = np.vstack([np.zeros(3), np.eye(3)])
    return pv.UnstructuredGrid([len(faces), *faces], [pv.CellType.POLYHEDRON], corners)


def save_series(folder, mesh, suffix=".vtu"):
    for step in range(3):
        mesh.point_data["U"] = np.asarray(mesh.points, dtype="f4") * step
        mesh.cell_data["p"] = np.arange(mesh.n_cells) + step
        mesh.save(folder / f"step{step}{suffix}")
    return folder / f"step*{suffix}"


def measure(fields):
    nodes = np.column_stack([fields[axis] for axis in "xyz" if axis in fields.coords])
    corners = nodes[simplices(fields)]
    edges = corners[:, 1:] - corners[:, :1]
    return (
        np.sqrt(np.linalg.det(edges @ edges.transpose(0, 2, 1))).sum()
        / [1, 2, 6][edges.shape[1] - 1]
    )


@pytest.mark.parametrize(
    ("mesh", "suffix", "size"),
    [
        (block, ".vtu", 6),
        (polyhedron, ".vtu", 1 / 6),
        (lambda: pv.Plane(i_size=2, j_size=3), ".vtp", 6),
        (lambda: pv.Plane().triangulate(), ".vtk", 1),
        (lambda: pv.Line((0, 0, 0), (3, 4, 0), resolution=4), ".vtp", 5),
    ],
)
@pytest.mark.parametrize("variable", ["U", "p"])
def test_a_mesh_gives_weights_and_simplices_and_is_written_back(
    tmp_path, mesh, suffix, size, variable
):
    fields = open_fields(save_series(tmp_path, mesh(), suffix), variables=variable)
    assert fields["cell_weights"].sum() == pytest.approx(size)
    if variable == "U":
        assert measure(fields) == pytest.approx(size)
    else:
        assert simplices(fields) is None
    write_fields(fields, tmp_path / "out.nc")
    write_fields(open_fields(tmp_path / "out.nc"), tmp_path / "out.pvd")
    back = open_fields(tmp_path / "out.pvd")
    xr.testing.assert_equal(
        back.drop_vars("time").rename(time="sample"), fields.drop_vars("sample")
    )
    assert to_grid(back).n_points == mesh().n_points


def test_point_and_cell_data_are_not_mixed(tmp_path):
    pattern = save_series(tmp_path, block())
    assert "skipped the cell data 'p'" in open_fields(pattern).attrs["notes"]
    assert open_fields(pattern, location="cell")["cell_weights"].values.tolist() == [2, 4]
    with pytest.raises(FewsenseError, match="only one kind"):
        open_fields(pattern, variables=["U", "p"])


def test_a_variable_on_both_points_and_cells_says_which_was_read(tmp_path):
    mesh = block()
    mesh.point_data["p"] = np.zeros(mesh.n_points)
    fields = open_fields(save_series(tmp_path, mesh), variables="p")
    assert "skipped the cell data 'p'" in fields.attrs["notes"]


def test_an_image_is_a_grid(tmp_path):
    image = pv.ImageData(dimensions=(3, 4, 1), spacing=(1, 10, 1))
    fields = open_fields(save_series(tmp_path, image, ".vti"))
    assert fields["U_y"].dims == ("sample", "y", "x")
    assert fields["U_y"].sel(x=1, y=20).values.tolist() == [0, 20, 40]


def test_nodes_may_move_but_the_connectivity_may_not_change(tmp_path):
    pattern = save_series(tmp_path, block())
    last = pv.read(tmp_path / "step2.vtu")
    last.translate((1, 0, 0)).save(tmp_path / "step2.vtu")
    fields = open_fields(pattern)
    assert "node by node" in fields.attrs["notes"]
    assert fields["x"].min() == 0
    last.triangulate().save(tmp_path / "step2.vtu")
    with pytest.raises(FewsenseError, match=r"step2\.vtu.*another connectivity"):
        open_fields(pattern)


@pytest.mark.parametrize("suffix", [".vtp", ".vtk"])
def test_a_truncated_step_is_refused(tmp_path, suffix):
    pattern = save_series(tmp_path, pv.Plane(), suffix)
    last = tmp_path / f"step2{suffix}"
    last.write_bytes(last.read_bytes()[:-600])
    with pytest.raises(FewsenseError, match="step2"):
        open_fields(pattern)


def test_xdmf_without_its_data_is_refused_before_vtk_crashes(tmp_path):
    item = '<DataItem Dimensions="3 3" Format="HDF">gone.h5:/a</DataItem>'
    (tmp_path / "a.xdmf").write_text(
        f'<Xdmf><Domain><Grid><Topology TopologyType="Triangle">{item}</Topology>'
        f"<Geometry>{item}</Geometry></Grid></Domain></Xdmf>"
    )
    with pytest.raises(FewsenseError, match=r"gone\.h5"):
        open_fields(tmp_path / "a.xdmf")
