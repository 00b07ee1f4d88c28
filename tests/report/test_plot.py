import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.spatial import Delaunay

import fewsense as fs
from fewsense.report import paint
from fewsense.report.section import section
from fewsense.space.meshes import grid_cells

GREYS = {"cmap": "gray", "vmin": 0.0, "vmax": 1.0}


def quick(fields, count=3, **options):
    return fs.fit(fields, count, modes=2, placement="qr", estimator="gappy", **options)


def seen(ax, *places):
    """Return the colour on the rendered page at some places, from 0 to 1."""
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3] / 255
    across, up = ax.transData.transform(places).astype(int).T
    return pixels[up, across]


def ramp(points):
    return 0.6 * points[:, 0] + 0.2 * points[:, 1]


@pytest.mark.parametrize("many", [False, True])
@pytest.mark.parametrize("kind", ["grid", "uneven", "mesh", "cloud", "flat in 3-D"])
def test_each_value_is_drawn_where_its_point_is(kind, many, waves, rng, ax, monkeypatch):
    if many:
        monkeypatch.setattr(paint, "MOST_DRAWN", 100)
    line = np.linspace(1, 0, 30) ** (2 if kind == "uneven" else 1)
    points = np.stack(np.meshgrid(line, line[::-1]), -1).reshape(-1, 2)
    places = points[[95, 310, 640, 772]]
    if kind in ("cloud", "flat in 3-D"):
        points = rng.permutation(points)
    given = np.c_[points, np.full(900, 7.0)] if kind == "flat in 3-D" else points
    cells = grid_cells((30, 30)) if kind == "mesh" else None
    model = quick(waves(points), points=given, cells=cells)
    assert fs.plot.field(model, ramp(points), ax=ax, **GREYS) is ax
    assert seen(ax, *places)[:, 0] == pytest.approx(ramp(places), abs=0.04)


def test_gathering_points_into_pixels_keeps_peaks_and_holes(waves, rng, ax):
    points = rng.uniform(-1, 1, (150_000, 2))
    points = points[np.hypot(*points.T) > 0.3]
    values = np.zeros(len(points))
    values[5] = -9.0
    image = fs.plot.field(quick(waves(points, 5), points=points), values, ax=ax).images[0]
    drawn = image.get_array()
    assert drawn.min() == -9.0
    assert drawn.mask.mean() == pytest.approx(np.pi * 0.3**2 / 4, abs=0.01)


def test_masked_points_are_blank_and_forbidden_ones_grey(model, plate, ax):
    fs.plot.sites(model, plate[0] * 0 + 1, names=False, ax=ax, **GREYS)
    masked, forbidden = seen(ax, (0.1, 0.0), (1.9, 0.5))
    assert masked == pytest.approx(ax.get_facecolor()[:3], abs=0.01)
    assert forbidden[0] == pytest.approx(0.58, abs=0.03)
    assert np.array_equal(ax.collections[-1].get_offsets(), model.sites[["x", "y"]])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["no sensor allowed"]


def test_on_a_mesh_only_the_forbidden_part_is_grey(waves, rng, ax):
    points = rng.uniform(size=(400, 2))
    rule = fs.Forbid(points[:, 0] > 0.5)
    model = quick(
        waves(points), points=points, cells=Delaunay(points).simplices, constraints=[rule]
    )
    fs.plot.sites(model, np.ones(400), names=False, ax=ax, **GREYS)
    ax.collections[-1].remove()
    allowed, forbidden = seen(ax, (0.25, 0.5), (0.75, 0.5))[:, 0]
    assert allowed == 1 and 0.5 < forbidden < 0.7


def test_a_line_is_sorted_and_its_forbidden_span_is_shaded(waves, rng, ax):
    x = rng.permutation(np.arange(30.0))
    model = quick(waves(x), points=x, constraints=[fs.Forbid((x >= 10) & (x < 20))])
    fs.plot.sites(model, x**2, ax=ax)
    assert np.array_equal(ax.lines[0].get_ydata(), np.arange(30.0) ** 2)
    assert ax.patches[0].get_bbox().intervalx.tolist() == [9.5, 19.5]
    assert [text.get_text() for text in ax.texts] == list(model.names)


def test_a_solid_grid_is_sliced_or_projected(gridded):
    fields = gridded(z=np.arange(4.0), y=np.arange(6.0), x=np.arange(9.0))
    model, one = quick(fields), fields[0]
    sliced, projected, turned = Figure().subplots(3)
    fs.plot.field(model, one, at={"y": 2.2}, ax=sliced)
    assert np.array_equal(sliced.images[0].get_array(), one.sel(y=2))
    assert sliced.get_title("left") == "at y = 2"
    fs.plot.field(model, one, ax=projected)
    assert np.array_equal(abs(projected.images[0].get_array()), abs(one).max("z"))
    fs.plot.field(model, one, plane=("z", "x"), at={"y": 0}, ax=turned)
    assert np.array_equal(turned.images[0].get_array(), one.sel(y=0).T)


@pytest.mark.parametrize("level", [0.0, 0.37, 0.5, 1.0])
def test_a_section_of_tetrahedra_fills_the_plane_and_keeps_linear_fields(level):
    points = np.stack(np.meshgrid(*[np.linspace(0, 1, 5)] * 3, indexing="ij"), -1).reshape(-1, 3)
    cut, triangles, values = section(points, grid_cells((5, 5, 5)), points @ [1, 2, 3], 2, level)
    sides = cut[triangles[:, 1:], :2] - cut[triangles[:, :1], :2]
    assert np.abs(np.linalg.det(sides)).sum() / 2 == pytest.approx(1)
    assert cut[:, 2] == pytest.approx(level)
    assert values == pytest.approx(cut @ [1, 2, 3])


@pytest.mark.parametrize("meshed", [False, True])
def test_a_slice_of_scattered_points_or_tetrahedra_shows_that_level(meshed, waves, rng, ax):
    points = rng.uniform(size=(2000, 3))
    model = quick(
        waves(points), points=points, cells=Delaunay(points).simplices if meshed else None
    )
    fs.plot.field(model, points[:, 2], at={"z": 0.3}, ax=ax)
    assert np.asarray(ax.collections[0].get_array()) == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("curved", [False, True])
def test_a_map_across_the_date_line_is_one_piece(curved, gridded, ax):
    fields = gridded(j=np.arange(6.0), i=np.arange(9.0))
    lon = (160 + 5 * fields.i + (fields.j if curved else 0) + 180) % 360 - 180
    lat = 10 + 4 * fields.j + (fields.i if curved else 0)
    model = quick(fields.assign_coords(lon=lon, lat=lat).drop_vars(["i", "j"]))
    fs.plot.sites(model, ax=ax)
    west, east = ax.get_xlim()
    assert ax.get_xlabel() == "lon" and 40 <= east - west <= 50
    assert all(west <= x <= east for x in ax.collections[-1].get_offsets()[:, 0])


def test_a_comparison_shares_one_scale_and_draws_the_difference(model, plate):
    result = model.reconstruct(model.measure(plate[100:]))
    axes = fs.plot.comparison(model, plate[100:], result, sample=-2, axes=Figure().subplots(3))
    true, rebuilt, error = (ax.images[0] for ax in axes)
    assert true.get_clim() == rebuilt.get_clim()
    expected = result.field[-2] - plate[-2]
    assert np.allclose(error.get_array().filled(np.nan), expected, equal_nan=True)
    assert error.get_clim()[0] == -error.get_clim()[1]


def test_the_uncertainty_is_the_result_s_or_matches_the_held_out_error(model, plate):
    result, (first, second) = model.reconstruct(model.measure(plate[-3:])), Figure().subplots(2)
    drawn = fs.plot.uncertainty(model, result, sample=1, ax=first).images[0].get_array()
    assert np.allclose(drawn.filled(np.nan), result.std[1], equal_nan=True)
    drawn = fs.plot.uncertainty(model, ax=second).images[0].get_array()
    promised = model.validation.linear_error**2 * model.validation.spread
    assert np.sum(drawn**2) == pytest.approx(promised)


def test_the_spectrum_and_the_modes_are_those_of_the_examples(model, plate, ax):
    rows = np.nan_to_num(plate.values[:100].reshape(100, -1))
    _, values, vectors = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    shares = fs.plot.spectrum(model, ax=ax).lines[0].get_ydata()
    assert shares[:8] == pytest.approx(values[:8] ** 2 / np.sum(values**2))
    second = fs.plot.modes(model, axes=Figure().subplots(2))[1].images[0].get_array()
    assert abs(second.filled(0).ravel() @ vectors[1]) == pytest.approx(1)


def test_the_charts_hold_the_model_s_numbers(model):
    first, second = Figure().subplots(2)
    table = model.curve.assign(error=0.5)
    alone, whole, own = fs.plot.error_curve(model, table, ax=first).lines
    assert np.array_equal(alone.get_ydata(), model.curve.error)
    assert set(whole.get_ydata()) == {0.5}
    assert own.get_xydata().tolist() == [[5, model.expected_error]]
    ends = [bar.get_x() + bar.get_width() for bar in fs.plot.losses(model, ax=second).patches]
    assert ends == pytest.approx(model.losses.factor.tolist())


def test_a_variable_is_chosen_by_name_and_dollars_stay_text(plate, ax):
    name = r"$\oops{ $"
    fields = xr.Dataset({"T": plate, name: 100 + plate**2})
    fs.plot.field(quick(fields), fields, sample=3, variable=name, ax=ax, norm=Normalize(0, 200))
    assert np.allclose(ax.images[0].get_array().filled(np.nan), fields[name][3], equal_nan=True)
    FigureCanvasAgg(ax.figure).draw()  # as mathematics, the label would not parse


def test_without_axes_a_figure_is_made(model):
    axes = fs.plot.modes(model, 5)
    assert len(axes) == 5 and list(axes[0].figure.axes) == list(axes)
    pyplot.close(axes[0].figure)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, f: fs.plot.field(m, f), "Choose one with sample="),
        (lambda m, f: fs.plot.field(m, f, sample=140), "from 0 to 139"),
        (lambda m, f: fs.plot.field(f, m), "model from fit first"),
        (lambda m, f: fs.plot.sites(m, variable="p"), "Unknown variable 'p'"),
        (lambda m, f: fs.plot.sites(m, plane=("x", "z")), "Unknown coordinate 'z'"),
        (lambda m, f: fs.plot.sites(m, plane=("x", "x")), "different coordinates"),
        (lambda m, f: fs.plot.sites(m, at={"y": 3}), "misses the field"),
        (lambda m, f: fs.plot.sites(m, at={"y": 0, "x": 1}), "leaves nothing"),
        (lambda m, f: fs.plot.modes(m, 500), "Ask for 1 to"),
        (lambda m, f: fs.plot.comparison(m, f[0], f[1], axes=[1, 2]), "needs 3 axes"),
        (lambda m, f: fs.plot.uncertainty(m, f), "reconstruct returned"),
        (lambda m, f: fs.plot.uncertainty(quick(f)), "no error bars"),
        (lambda m, f: fs.plot.error_curve(quick(f)), "cross-validated"),
    ],
)
def test_bad_requests_are_explained(model, plate, call, words):
    with pytest.raises(fs.FewsenseError, match=words):
        call(model, plate)


def test_the_variation_leaves_out_a_mean_that_the_modes_keep(plate, ax):
    warm = plate[:100] + 300
    model = fs.fit(warm, 5, estimator="gappy", centre=False)
    drawn = fs.plot.sites(model, ax=ax).images[0].get_array()
    np.testing.assert_allclose(drawn.filled(np.nan), warm.values.std(axis=0), rtol=1e-6)
