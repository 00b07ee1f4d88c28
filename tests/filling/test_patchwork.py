import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from threadpoolctl import threadpool_limits

import fewsense as fs
from fewsense.estimation.filling import overview, patchwork
from fewsense.snapshots import mapped, patches, tiling


@pytest.fixture
def in_patches(monkeypatch):
    def cut(points):
        monkeypatch.setattr(patchwork, "PATCH_VALUES", 1)
        monkeypatch.setattr(patchwork, "LEAST_POINTS", points)

    return cut


def blurred(rng, shape, width):
    values = gaussian_filter(rng.standard_normal(shape), (0, width, width), mode="wrap")
    return values / values.std()


def weather(rng, samples=40, side=48):
    modes = np.vstack([blurred(rng, (1, side, side), 10 / k**0.5) / k for k in range(1, 16)])
    local = 0.1 * blurred(rng, (samples, side, side), 2)
    return 280 + np.tensordot(rng.standard_normal((samples, 15)), modes, 1) + local


def scores(filled, truth, gaps):
    errors = (filled.field - truth)[gaps]
    return np.sqrt(np.mean(errors**2)), np.mean(np.abs(errors) <= 1.96 * filled.std[gaps])


@pytest.mark.parametrize(("cloud", "loss"), [(1, 1.1), (8, 1.6)])
def test_patches_lose_little_even_under_clouds_larger_than_they_are(rng, in_patches, cloud, loss):
    wholes, parts = [], []
    for _ in range(3):  # a few large clouds are too few to judge by
        truth = weather(rng)
        gaps = blurred(rng, truth.shape, cloud) > 0.6
        gappy = np.where(gaps, np.nan, truth)
        in_patches(48 * 48)
        wholes.append(scores(fs.fill(gappy), truth, gaps)[0])
        in_patches(16 * 16)
        parts.append(scores(filled := fs.fill(gappy), truth, gaps))
    error, coverage = np.mean(parts, axis=0)
    assert error < loss * np.mean(wholes)
    assert 0.91 < coverage < 0.99
    assert "9 patches" in filled.notes[1]
    assert f"Filled {gaps.sum():,} gaps" in filled.notes[0]
    assert (filled.field[~gaps] == truth[~gaps]).all()
    assert not filled.std[~gaps].any()


def test_patches_of_land_of_walls_and_of_one_lonely_value(rng, in_patches):
    truth = weather(rng, side=32)
    truth[:, :, -1] = 0
    gappy = np.where(rng.random(truth.shape) < 0.1, np.nan, truth)
    gappy[:, :20, :20] = gappy[:, 12:, :20] = np.nan
    gappy[3, 5, 5] = truth[3, 5, 5]
    in_patches(16 * 16)
    filled, seen = fs.fill(gappy), ~np.isnan(gappy).all(axis=0)
    assert (np.isfinite(filled.field + filled.std) == seen).all()
    assert not filled.field[:, :, -1].any()
    assert (np.abs(filled.field - truth) <= 3 * filled.std)[:, 5, 5].all()


def test_scattered_vectors_in_any_order(rng, in_patches):
    order = rng.permutation(32 * 32)
    truth = np.stack([weather(rng, side=32), 1e4 * weather(rng, side=32)], -1)
    truth, points = truth.reshape(40, -1, 2)[:, order], np.stack(np.divmod(order, 32), 1)
    gaps = rng.random(truth.shape) < 0.2
    in_patches(300)
    filled = fs.fill(np.where(gaps, np.nan, truth), points=points)
    errors = ((filled.field - truth) / truth.std(axis=0).mean(axis=0))[gaps]
    assert np.sqrt(np.mean(errors**2)) < 0.1
    assert 0.91 < scores(filled, truth, gaps)[1] < 0.995  # a whole table has 0.98


def test_a_memory_map_is_filled_into_a_file_with_the_same_result(rng, in_patches, tmp_path):
    gappy = weather(rng, 12, 32).astype(np.float32)
    gappy[rng.random(gappy.shape) < 0.1] = gappy[4] = np.nan
    np.save(tmp_path / "u.npy", gappy)
    stored = np.load(tmp_path / "u.npy", mmap_mode="r")
    in_patches(300)
    filled, expected = fs.fill(stored), fs.fill(gappy)
    assert mapped.owner(filled.values.parts[0]) is not None
    assert filled.values.parts[0].dtype == np.float32
    np.testing.assert_array_equal(filled.field, expected.field)
    fs.write_fields(filled, tmp_path / "filled.nc")
    np.testing.assert_array_equal(fs.open_fields(tmp_path / "filled.nc").field_std, expected.std)
    np.testing.assert_allclose(fs.fit(stored, 4).linear.decoder, fs.fit(gappy, 4).linear.decoder)


def test_the_regression_is_a_ridge_regression_with_each_value_left_out(rng):
    series, seen = rng.standard_normal((20, 3)), rng.random((20, 4)) < 0.7
    columns = seen * rng.standard_normal(seen.shape)
    fitted, variances = overview._regressed(series, columns, seen)
    design, penalty = np.c_[np.ones(20), series], np.diag([0, *[overview.RIDGE] * 3])

    def plain(rows, column):
        normal = design[rows].T @ design[rows] + penalty
        return design @ np.linalg.solve(normal, design[rows].T @ columns[rows, column])

    for column, rows in enumerate(map(np.flatnonzero, seen.T)):
        errors = [plain(rows[rows != row], column)[row] - columns[row, column] for row in rows]
        np.testing.assert_allclose(fitted[:, column], plain(rows, column), atol=1e-6)
        assert variances[column] == pytest.approx(np.square(errors).sum() / (len(rows) - 2))


@pytest.mark.parametrize("seed", range(20))
def test_cubes_cover_a_grid_once_within_their_size(seed):
    rng = np.random.default_rng(seed)
    shape, most = tuple(rng.integers(1, 30, 1 + seed % 3)), int(rng.integers(1, 400))
    covered = np.zeros(shape, int)
    for box in tiling.boxes(tiling.cubes(shape, most)):
        covered[box] += 1
        assert covered[box].size <= most
    assert (covered == 1).all()
    assert len(tiling.boxes(tiling.cubes(shape, covered.size))) == 1


def test_a_result_that_does_not_fit_beside_its_input_goes_to_a_file(rng, monkeypatch):
    monkeypatch.setattr(patches, "memory", SimpleNamespace(fits=lambda _: False))
    filled = fs.fill(np.where(rng.random((12, 8, 8)) < 0.1, np.nan, weather(rng, 12, 8)))
    assert mapped.owner(filled.values.parts[0]) is not None


def test_values_too_large_to_be_data_are_refused(rng):
    gappy = np.where(rng.random((12, 8, 8)) < 0.1, np.nan, weather(rng, 12, 8))
    gappy[3, 3, 3] = np.finfo(float).max
    with pytest.raises(fs.FewsenseError, match="too large to be data"):
        fs.fill(gappy)


@pytest.mark.parametrize("options", [{"seed": -1}, {"seed": 1.5}, {"method": ["gappy"]}])
def test_bad_options_are_refused_by_name(rng, options):
    with pytest.raises(fs.FewsenseError, match=next(iter(options))):
        fs.fill(weather(rng, 12, 8), **options)


def test_memory_does_not_hold_an_overview_for_each_patch(rng, in_patches, monkeypatch):
    near, guides, most = overview.Overview.near, weakref.WeakSet(), []

    def watched(self, positions):
        guides.add(guide := near(self, positions))
        most.append(len(guides))
        return guide

    monkeypatch.setattr(overview.Overview, "near", watched)
    values = weather(rng, 12, 32).reshape(12, -1)
    values[rng.random(values.shape) < 0.1] = np.nan
    in_patches(128)
    with threadpool_limits(2):
        fs.fill(values, points=rng.random((1024, 2)), method="gappy")
    assert len(most) == 8
    assert max(most) <= 2


def test_a_cubic_grid_that_fits_is_one_piece():
    for side in range(1, 130):
        assert len(tiling.boxes(tiling.cubes((side,) * 3, side**3))) == 1
