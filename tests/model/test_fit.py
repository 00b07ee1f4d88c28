"""fit on every kind of input."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import smooth

import fewsense as fs

QUICK = {"estimator": "gappy", "placement": "qr"}


def globe(rng, samples=40):
    values = smooth(rng, samples, 96).reshape(samples, 8, 12)
    values[:, :2, :3] = np.nan
    coords = {
        "time": pd.date_range("2020-01-01", periods=samples, freq="MS"),
        "lat": ("lat", np.linspace(-70, 70, 8), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(0, 360, 30.0), {"units": "degrees_east"}),
    }
    return xr.DataArray(values, coords, ("time", "lat", "lon"), "sst", {"units": "K"})


def flow(rng, samples=40):
    values = smooth(rng, samples, 50, 3)
    arrays = {name: (("case", "point"), values[..., c]) for c, name in enumerate("uvp")}
    return xr.Dataset(
        arrays, {"x": ("point", np.linspace(0, 1, 50)), "y": ("point", rng.random(50))}
    )


@pytest.mark.parametrize("shape", [(60,), (6, 10), (3, 4, 5)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bare_grids_come_back_in_their_shape(rng, shape, dtype):
    fields = smooth(rng, 50, 60, terms=5).reshape(50, *shape).astype(dtype)
    model = fs.fit(fields[:40], 6, noise=1e-4)
    readings = model.measure(fields[40:])
    np.testing.assert_array_equal(readings, fields[40:].reshape(10, -1)[:, model.sites["point"]])
    result = model.reconstruct(readings)
    np.testing.assert_allclose(result.field, fields[40:], atol=2e-3)
    assert result.std.shape == result.field.shape
    assert result.suspect.shape == (10, 6) and result.unfamiliar.shape == (10,)
    assert model.reconstruct(readings[0]).field.shape == shape


def test_scattered_components_are_read_by_one_probe(rng):
    fields, points = smooth(rng, 50, 60, 2, terms=5), rng.random((60, 3))
    model = fs.fit(fields[:40], 4, points=points, noise=1e-4)
    np.testing.assert_array_equal(model.sites[["x", "y", "z"]], points[model.sites["point"]])
    readings = model.measure(fields[40:])
    assert readings.shape == (10, 4, 2)
    np.testing.assert_allclose(model.reconstruct(readings).field, fields[40:], atol=2e-3)


def test_labels_units_and_masks_come_back(rng):
    sst = globe(rng)
    model = fs.fit(sst[:30], 6)
    result = model.reconstruct(model.measure(sst[30:]))
    xr.testing.assert_identical(result.field.isnull(), sst[30:].isnull())
    xr.testing.assert_equal(result.std.isnull(), sst[30:].isnull())
    assert result.field.units == result.std.units == "K"
    assert list(model.sites) == ["name", "point", "lat", "lon"]


def test_masked_points_never_get_a_sensor(rng):
    fields = np.ma.masked_array(smooth(rng, 30, 12), np.tile(np.arange(12) % 3 == 0, (30, 1)))
    for placement in ("variance", "qr", "d-optimal", "random"):
        model = fs.fit(fields, 8, placement=placement, estimator="gappy")
        assert sorted(model.sites["point"]) == [1, 2, 4, 5, 7, 8, 10, 11]


def test_cells_on_the_globe_count_by_area(rng):
    sst = globe(rng)
    weights = fs.fit(sst, 3, **QUICK).estimator.sensors.space.inner.reshape(8, 12)[:, -1]
    expected = np.cos(np.radians(sst.lat.values))
    np.testing.assert_allclose(weights / weights.sum(), expected / expected.sum())


def test_given_weights_draw_the_sensors(rng):
    fields, weights = smooth(rng, 80, decay=0.95), np.where(np.arange(60) < 15, 1, 1e-4)
    assert fs.fit(fields, 3, weights=weights, estimator="kriging").sites["point"].max() < 18


@pytest.mark.parametrize("options", [{}, QUICK])
def test_units_do_not_decide_the_layout(rng, options):
    fields = flow(rng)
    first, second = (
        fs.fit(fields, 4, **options),
        fs.fit(fields.assign(p=1e5 * fields.p, u=1e-9 * fields.u), 4, **options),
    )
    pd.testing.assert_frame_equal(first.sites, second.sites)


def test_a_variable_can_be_weighed(rng):
    fields = xr.Dataset({name: (("case", "x"), smooth(rng, 200)) for name in "ab"})
    errors = [
        fs.fit(
            fields.isel(case=slice(150)), 3, variable_weights={name: 100}, estimator="kriging"
        ).evaluate(fields.isel(case=slice(150, None)))["error"]
        for name in "ab"
    ]
    assert errors[0]["a"] < errors[1]["a"] and errors[1]["b"] < errors[0]["b"]


def test_a_constant_variable_is_returned_as_it_is(rng):
    fields = flow(rng).assign(v=lambda d: 0 * d.v + 0.1)
    for options in ({}, QUICK):
        model = fs.fit(fields, 3, **options)
        np.testing.assert_allclose(model.reconstruct(model.measure(fields)).field.v, 0.1)


def test_a_vector_variable_keeps_its_component_axis(rng):
    fields = flow(rng)
    fields = xr.Dataset(
        {
            "U": fields[["u", "v"]].to_dataarray("component").transpose(..., "component"),
            "p": fields.p,
        }
    )
    model = fs.fit(fields, 5, noise={"U": 0.01})
    field = model.reconstruct(model.measure(fields)).field
    assert field.U.dims == fields.U.dims and list(field.component) == ["u", "v"]
    assert list(model.evaluate(fields).index) == ["U_u", "U_v", "p"]


def test_a_frame_of_stations_names_its_sensors(rng):
    frame = pd.DataFrame(smooth(rng, 40, 9), pd.date_range("2020", periods=40), list("abcdefghi"))
    model = fs.fit(frame, 4)
    readings = model.measure(frame[frame.columns[::-1]])
    pd.testing.assert_frame_equal(
        readings, frame[model.sites["name"]], check_names=False, check_freq=False
    )
    field = model.reconstruct(readings).field
    assert field.index.equals(frame.index) and list(field) == list(frame)


def test_readings_are_matched_by_name(rng):
    fields = flow(rng)
    model = fs.fit(fields, 4, estimator="kriging")
    readings = model.measure(fields)
    expected = model.reconstruct(readings.values).field
    table = pd.DataFrame(readings.values.reshape(40, -1), columns=model.channels.columns)
    turned = readings[:, ::-1, ::-1].transpose()
    for form in (turned, turned.to_dataset("component"), table[table.columns[::-1]]):
        np.testing.assert_allclose(model.reconstruct(form).field.p, expected.p)
    np.testing.assert_allclose(model.reconstruct(dict(table.iloc[3])).field.p, expected.p[3])


def test_fields_are_matched_by_their_coordinates(rng):
    sst = globe(rng)
    model = fs.fit(sst, 4, **QUICK)
    other = sst.isel(lat=slice(None, None, -1)).assign_coords(lon=(sst.lon + 180) % 360 - 180)
    xr.testing.assert_equal(model.measure(other.sortby("lon").transpose()), model.measure(sst))
    with pytest.raises(fs.FewsenseError, match="other points"):
        model.measure(sst.assign_coords(lat=sst.lat + 1))
    with pytest.raises(fs.FewsenseError, match="fitted in 'K'"):
        model.measure(sst.assign_attrs(units="degC"))


@pytest.mark.parametrize("estimator", ["auto", "gappy"])
def test_a_missing_reading_touches_only_its_sample(rng, estimator):
    fields = smooth(rng, 70)
    model = fs.fit(fields[:60], 8, estimator=estimator)
    readings = model.measure(fields[60:])
    whole = model.reconstruct(readings)
    readings[2, 0], readings[5] = np.nan, np.nan
    gapped, others = model.reconstruct(readings), np.r_[:2, 3, 4, 6:10]
    np.testing.assert_allclose(gapped.field[others], whole.field[others])
    np.testing.assert_allclose(gapped.field[5], fields[:60].mean(0))
    assert np.abs(gapped.field[2] - fields[62]).mean() < 0.5 * fields.std(0).mean()
    if estimator == "auto":
        point = model.sites["point"][0]
        assert gapped.std[2, point] > 2 * whole.std[2, point]
        assert gapped.std[5].mean() == pytest.approx(fields.std(0).mean(), rel=0.5)


def test_noise_for_each_sensor(rng):
    fields = smooth(rng, 60, terms=3)
    levels = [1e-3, 1e-3, 1e-3, 1e-3, 10.0]
    model = fs.fit(fields, 5, noise=levels, estimator="kriging")
    by_name = fs.fit(
        fields, 5, noise=dict(zip(model.names, levels, strict=True)), estimator="kriging"
    )
    np.testing.assert_array_equal(by_name.noise, levels)
    readings = model.measure(fields) + np.array([0, 0, 0, 0, 10.0])
    np.testing.assert_allclose(model.reconstruct(readings).field, fields, atol=0.05)


@pytest.mark.parametrize("placement", ["variance", "qr", "d-optimal"])
def test_more_sensors_than_snapshots_are_chosen_on_purpose(rng, placement):
    fields = smooth(rng, 300, 400, decay=0.9, terms=60)
    model = fs.fit(fields[:12], 30, placement=placement)
    pd.testing.assert_frame_equal(
        model.sites, fs.fit(fields[:12], 30, placement=placement, seed=0).sites
    )
    assert model.sites["point"].is_unique
    assert model.evaluate(fields[12:])["error"].item() < 0.55


def test_evaluate_matches_the_plain_formulas(rng):
    fields = smooth(rng, 300)
    model, test = fs.fit(fields[:200], 5, estimator="kriging"), fields[200:]
    result, row = model.reconstruct(model.measure(test)), model.evaluate(test, noisy=False).iloc[0]
    assert row.rmse == pytest.approx(np.sqrt(np.mean((result.field - test) ** 2)))
    assert row.mean_field_rmse == pytest.approx(
        np.sqrt(np.mean((fields[:200].mean(0) - test) ** 2))
    )
    assert row.coverage == pytest.approx(np.mean(np.abs(result.field - test) <= 1.96 * result.std))
    assert row.error < row.random_error < 1 and 0.92 < row.coverage < 0.985


@pytest.mark.parametrize("samples", [2, 3, 4, 7])
def test_very_few_snapshots_still_give_a_model(rng, samples):
    fields = smooth(rng, samples)
    model = fs.fit(fields, 4)
    result = model.reconstruct(model.measure(fields))
    assert np.abs(result.field - fields).mean() < 0.5 * np.abs(fields - fields.mean(0)).mean()
    assert np.isfinite(result.std).all()


def test_gaps_in_the_training_data_cost_little(rng):
    fields = smooth(rng, 160)
    gappy = np.where(rng.random((120, 60)) < 0.15, np.nan, fields[:120])
    whole, holed = (
        fs.fit(each, 6).evaluate(fields[120:]).iloc[0] for each in (fields[:120], gappy)
    )
    assert holed.error < 1.15 * whole.error and holed.coverage > 0.9


@pytest.mark.parametrize("estimator", ["kriging", "gappy"])
def test_errors_are_measured_against_the_mean_even_where_it_is_kept(rng, estimator):
    fields = 100 + smooth(rng, 200)
    kept, removed = (fs.fit(fields[:150], 6, centre=c, estimator=estimator) for c in (False, True))
    first, second = (model.evaluate(fields[150:]).iloc[0] for model in (kept, removed))
    assert first.mean_field_rmse == pytest.approx(second.mean_field_rmse)
    np.testing.assert_allclose(kept.noise, removed.noise)
    assert estimator == "gappy" or kept.expected_error == pytest.approx(first.error, rel=0.3)


def test_an_empty_snapshot_is_left_out(rng):
    fields = smooth(rng)
    model = fs.fit(np.insert(fields, [0, 5], np.nan, axis=0), 6)
    assert model.expected_error == pytest.approx(fs.fit(fields, 6).expected_error)
    assert "Left out 2 snapshot(s)" in " ".join(model.notes)


def test_a_long_outage_does_not_draw_the_sensors(rng):
    fields = smooth(rng, 200)
    gappy = fields[:80].copy()
    gappy[30:, 30:] = np.nan
    holed, whole = (fs.fit(each, 8).evaluate(fields[80:]).iloc[0] for each in (gappy, fields[:30]))
    assert holed.error < 2 * whole.error and holed.coverage > 0.9


def test_labelled_options_are_matched_by_name(rng):
    fields, noise = flow(rng), xr.DataArray([0.3, 0.1, 0.2], {"component": ["p", "u", "v"]})
    model = fs.fit(fields, 4, noise=noise, variable_weights=pd.Series({"p": 0, "u": 1}), **QUICK)
    np.testing.assert_array_equal(model.noise[0], [0.1, 0.2, 0.3])
    assert np.argmin(model.estimator.sensors.space.scales) == 2


def test_a_variable_of_weight_zero_is_still_rebuilt(rng):
    fields = flow(rng, 100)
    assert fs.fit(fields, 6, variable_weights={"p": 0}).evaluate(fields)["error"]["p"] < 0.4


def test_pbdw_copes_with_a_sample_that_lacks_most_readings(rng):
    fields = smooth(rng)
    model = fs.fit(fields, 6, modes=3, estimator="pbdw")
    readings = model.measure(fields)
    readings[7, 2:], readings[8] = np.nan, np.nan
    with pytest.warns(UserWarning, match="β = 0"):
        field = model.reconstruct(readings).field
    np.testing.assert_allclose(field[:7], model.reconstruct(readings[:7]).field)
    np.testing.assert_allclose(field[8], fields.mean(0))


def test_the_linear_decoder_as_matrices(rng):
    fields = smooth(rng, components=2)
    for estimator in ("kriging", "gappy", "pbdw"):
        model = fs.fit(fields, 4, points=np.arange(60), estimator=estimator)
        readings, matrices = model.measure(fields[0]), model.matrices()
        flat = matrices["offset"] + readings.ravel() @ matrices["decoder"]
        np.testing.assert_allclose(flat, model.reconstruct(readings).field.ravel(), atol=1e-9)


def spoiled(fields, value):
    fields = fields.copy()
    fields[3, 7] = value
    return fields


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fs.fit(x.T, 3, points=np.arange(60)), "Transpose"),
        (lambda x: fs.fit(xr.DataArray(x.T, dims=("x", "time")), 3), "transpose"),
        (lambda x: fs.fit(spoiled(x, np.inf), 3), "Snapshot 3 .* infinite"),
        (lambda x: fs.fit(spoiled(x, -1.797e308), 3), "too large"),
        (lambda x: fs.fit(x[:1], 3), "at least two"),
        (lambda x: fs.fit(x[0], 3), "at least two"),
        (lambda x: fs.fit(np.tile(x[0], (9, 1)), 3), "constant"),
        (lambda x: fs.fit(x * np.nan, 3), "NaN everywhere"),
        (lambda x: fs.fit(x * 1j, 3), "real numbers"),
        (lambda x: fs.fit(x, 61), "only 60"),
        (lambda x: fs.fit(x, 61, **QUICK), "only 60"),
        (lambda x: fs.fit(x), "Nothing ends"),
        (lambda x: fs.fit(x, 2.5), "whole number"),
        (lambda x: fs.fit(x, 3, noise=-1), "not negative"),
        (lambda x: fs.fit(x, 3, noise=[1, 2]), "each of the 3"),
        (lambda x: fs.fit(x, 3, noise={"T": 1}), "'T'"),
        (lambda x: fs.fit(x, 3, variable_weights={"T": 1}), "Unknown variable 'T'"),
        (lambda x: fs.fit(x, 3, placement="best"), "Unknown placement"),
        (lambda x: fs.fit(x, 3, estimator="best"), "Unknown estimator"),
        (lambda x: fs.fit(x, 3, basis="best"), "Unknown basis"),
        (lambda x: fs.fit(x, 3, modes=0), "modes"),
        (lambda x: fs.fit(x, 3, times=[1, 2]), "one for each"),
        (lambda x: fs.fit(x, 3, groups=np.zeros(40)), "single run"),
        (lambda x: fs.fit(x, 3, installed=["a"]), "no station 'a'"),
        (lambda x: fs.fit(x, 3, kinds=["a"]), "list of fs.Kind"),
        (lambda x: fs.fit(pd.DataFrame(x).rename(columns={0: "time"}), 3), "set_index"),
        (lambda x: fs.error_curve(x, [3], estimator="gappy"), "promise an error"),
        (lambda x: fs.fit("sst.nc", 3), "open_fields"),
        (lambda x: fs.fit(x, 3, **QUICK).measure(x.T), "transpose"),
        (lambda x: fs.fit(x, 3, **QUICK).reconstruct(np.ones((3, 5))), "samples first"),
        (lambda x: fs.fit(x, 3, **QUICK).reconstruct([1, np.inf, 1]), "infinite"),
        (lambda x: fs.fit(x, 2, **QUICK).reconstruct({"s01": 1, "s2": 1}), "Unknown sensor 's2'"),
        (lambda x: fs.fit(x, 2, **QUICK).reconstruct({"s01": 1}), "lack sensor 's02'"),
    ],
)
def test_bad_input_names_its_cause(rng, call, message):
    with pytest.raises(fs.FewsenseError, match=message):
        call(smooth(rng))


@pytest.mark.parametrize(("names", "attrs"), [("uw", {"units": "m/s"}), (("U_x", "U_z"), {})])
def test_a_solvers_rounding_gets_no_weight(rng, names, attrs):
    flow = xr.DataArray(smooth(rng, 50, 60), dims=("case", "x"), attrs=attrs)
    rounding = flow.copy(data=1e-18 * rng.standard_normal(flow.shape))
    both = fs.fit(xr.Dataset(dict(zip(names, (flow, rounding), strict=True))), 4)
    assert both.expected_error == pytest.approx(fs.fit(flow, 4).expected_error, rel=0.05)
    trace = xr.Dataset({"p": flow.drop_attrs(), "soot": rounding.drop_attrs()})
    assert fs.fit(trace, 4).expected_error > 1.5 * both.expected_error


@pytest.mark.parametrize(
    "options",
    [
        {"placement": "qr"},
        {"placement": "d-optimal"},
        {"placement": "worst-case-omp"},
        {"estimator": "gappy"},
        {"estimator": "pbdw"},
    ],
    ids=str,
)
def test_a_budget_alone_ends_the_search_of_any_method(rng, options):
    fields = smooth(rng, 50, 60)
    bought = fs.fit(fields, constraints=[fs.Budget(0.1, 0.6)], **options)
    assert len(bought.sites) == 6
    assert bought.modes == fs.fit(fields, 6, **options).modes
