"""Kinds of sensor, existing networks and faulty readings."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import smooth

import fewsense as fs
from fewsense.estimation.faults import Screen

X = np.linspace(0, 1, 60)


def coupled(rng, samples=120):
    heat = smooth(rng, samples)
    arrays = {"T": heat, "u": np.gradient(heat, axis=1), "v": 0.1 * smooth(rng, samples)}
    return xr.Dataset({name: (("case", "x"), values) for name, values in arrays.items()}, {"x": X})


def test_kinds_are_chosen_together_under_one_budget(rng):
    fields = coupled(rng)
    kinds = [fs.Kind("thermocouple", "T", noise=0.05), fs.Kind("probe", ["u", "v"], cost=3)]
    model = fs.fit(fields, kinds=kinds, constraints=[fs.Budget(0, 14), fs.Spacing(0.02)])
    sites = model.sites
    assert set(sites["kind"]) == {"thermocouple", "probe"}
    assert sites["kind"].map({"thermocouple": 1, "probe": 3}).sum() == 14
    readings, thermal = model.measure(fields), (sites["kind"] == "thermocouple").values
    np.testing.assert_array_equal(readings[0].notnull(), np.c_[thermal, ~thermal, ~thermal])
    assert (model.noise[thermal, 0] == 0.05).all()
    assert len(model.channels.columns) == thermal.sum() + 2 * (~thermal).sum()
    assert (model.evaluate(fields)["error"] < 0.6).all()


def test_one_variable_is_measured_and_another_rebuilt(rng):
    fields = coupled(rng)[["T", "u"]]
    model = fs.fit(
        fields.isel(case=slice(90)), 12, kinds=[fs.Kind("t", "T")], variable_weights={"T": 0}
    )
    scores = model.evaluate(fields.isel(case=slice(90, None))).loc["u"]
    assert model.channels.columns == [f"{name}:T" for name in model.names]
    readings = model.measure(fields)
    for alone in (readings.values[..., 0], readings.to_dataset("component")[["T"]]):
        np.testing.assert_allclose(
            model.reconstruct(alone).field.u, model.reconstruct(readings).field.u
        )
    assert scores.error < 0.15 and scores.coverage > 0.88


def test_constraints_hold_through_fit_and_the_forbidden_part_is_rebuilt(rng):
    fields = smooth(rng, 80)
    rules = [fs.Forbid(X < 0.3), fs.Spacing(0.08), fs.Quota(fs.Box(x=(0.8, 1)), exactly=1)]
    model = fs.fit(fields, 6, points=X, constraints=rules)
    x = np.sort(model.sites["x"])
    assert x[0] >= 0.3 and np.diff(x).min() >= 0.08 and np.sum(x >= 0.8) == 1
    np.testing.assert_array_equal(model.forbidden, X < 0.3)
    assert np.isfinite(model.reconstruct(model.measure(fields)).field).all()


def test_sensors_go_only_to_listed_positions_between_the_points(rng):
    listed = np.array([[0.111], [0.333], [0.555], [0.777], [0.999]])
    model = fs.fit(smooth(rng), 3, points=X, constraints=[fs.Allow(listed)])
    assert set(model.sites["x"]) < set(listed[:, 0])


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        (fs.Allow(X < 0.04), {"sensors": 5}, "Only 3 of 5 .* Allow"),
        (fs.Forbid(X < 2), {"sensors": 5}, "Only 0 of 5 .* Forbid"),
        (fs.Forbid(X < 2), {"target_error": 0.5}, "Relax Forbid"),
        (fs.Quota(X < 0.5, at_least=3), {"sensors": 2, "target_error": 0.5}, "meets Quota"),
    ],
)
def test_fit_names_the_constraint_that_blocks(rng, rule, options, message):
    with pytest.raises(fs.FewsenseError, match=message):
        fs.fit(smooth(rng), points=X, constraints=[rule], **options)


def test_a_target_is_found_where_installed_sensors_fill_the_quota_and_money_is_short(rng):
    rules = [fs.Quota(X < 0.7, at_least=3), fs.Budget(1, 1)]
    model = fs.fit(
        smooth(rng, 80), points=X, installed=[5, 20, 35, 50], constraints=rules, target_error=0.9
    )
    assert len(model.names) == 4


def test_places_on_a_map_in_metres_are_not_taken_for_their_neighbours(rng):
    fields, north = smooth(rng), 5e6 + np.arange(60.0)
    holes = 5e6 + np.array([10.0, 20.0, 30.5, 40.0])
    model = fs.fit(fields, 4, points=north, constraints=[fs.Allow(holes)])
    assert sorted(model.sites["x"]) == holes.tolist()
    assert fs.fit(fields, points=north, installed=holes).sites["x"].tolist() == holes.tolist()


def test_a_listed_index_means_one_of_the_points_that_share_a_position(rng):
    listed = [1, 9, 21, 33, 41]
    model = fs.fit(smooth(rng), 5, points=np.repeat(X[::2], 2), constraints=[fs.Allow(listed)])
    assert sorted(model.sites["point"]) == listed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"installed": [9, 9]}, "repeated"),
        ({"installed": [0, 9]}, r"at \[0.0\] .* masked"),
        ({"installed": [5, 9, 30], "drop": 1, "until_beta": 0.1}, "until_beta"),
        ({"sensors": 2, "kinds": [fs.Kind("a", [])]}, "reads nothing"),
        ({"sensors": 2, "kinds": [fs.Kind("a", "T", {"T": [1, 2]})]}, "one noise level"),
    ],
)
def test_a_network_that_makes_no_sense_is_refused(rng, options, message):
    fields = coupled(rng, 30)
    with pytest.raises(fs.FewsenseError, match=message):
        fs.fit(fields.where(fields.x > 0), **options)


def test_installed_kinds_are_not_silently_ignored(rng):
    with pytest.warns(UserWarning, match="without kinds="):
        fs.fit(coupled(rng, 30), installed={"x": [0.2, 0.7], "kind": ["thermocouple", "probe"]})


def test_an_existing_network_is_judged_extended_and_thinned(rng):
    fields, network = (
        smooth(rng, 120),
        pd.DataFrame({"name": list("abcd"), "x": [0.105, 0.11, 0.52, 0.9]}),
    )
    judged = fs.fit(fields, points=X, installed=network, estimator="kriging")
    pd.testing.assert_frame_equal(judged.sites[["name", "x"]], network)
    np.testing.assert_allclose(judged.measure(fields[0]), np.interp(network.x, X, fields[0]))
    assert set(judged.losses.nsmallest(2, "factor")["name"]) == {"a", "b"}
    extended = fs.fit(fields, 6, points=X, installed=network, estimator="kriging")
    assert (
        extended.names[:4] == tuple("abcd")
        and extended.expected_error < 0.6 * judged.expected_error
    )
    thinned = fs.fit(fields, points=X, installed=network, drop=1, estimator="kriging")
    assert {"c", "d"} < set(thinned.names) and len(thinned.names) == 3


def test_spacing_needs_the_stations_coordinates(rng):
    frame = pd.DataFrame(smooth(rng, 40, 6), columns=list("abcdef"))
    with pytest.raises(fs.FewsenseError, match="coordinates"):
        fs.fit(frame, 2, constraints=[fs.Spacing(2)])
    shut = pd.Series([True, True, True, True, False, False], list("fedcba"))
    assert set(fs.fit(frame, 2, constraints=[fs.Forbid(shut)]).names) == {"a", "b"}


def test_the_noise_of_installed_sensors_decides_which_can_go(rng):
    fields, network = (
        smooth(rng, 80),
        pd.DataFrame({"name": list("abcd"), "x": [0.1, 0.3, 0.6, 0.9]}),
    )
    for noise in ({"a": 0.01, "b": 0.01, "c": 30, "d": 0.01}, [0.01, 0.01, 30, 0.01]):
        model = fs.fit(
            fields, points=X, installed=network, drop=1, noise=noise, estimator="kriging"
        )
        assert set(model.names) == set("abd")
    larger = fs.fit(fields, 6, points=X, installed=network, noise={"a": 0.1, "b": 0.1, "c": 30})
    np.testing.assert_array_equal(larger.noise, [0.1, 0.1, 30, 0.1, 0.1, 0.1])


def test_any_two_sensors_stuck_at_once_are_found(rng):
    fields = 300 + smooth(rng, 100)
    model = fs.fit(fields[:80], 12, noise=0.02)
    stuck = np.array([np.isin(np.arange(12), pair) for pair in combinations(range(12), 2)])
    found = model.reconstruct(np.where(stuck, 0.0, model.measure(fields[90]))).suspect
    np.testing.assert_array_equal(found, stuck)


def test_installed_indices_count_in_sensors(rng):
    model = fs.fit(smooth(rng), 4, installed=[7, 3])
    assert model.sites["point"][:2].tolist() == [7, 3] and len(model.sites) == 4
    with pytest.raises(fs.FewsenseError, match="counts the 2 installed"):
        fs.fit(smooth(rng), 1, installed=[7, 3])


def test_the_cost_of_losing_a_sensor_is_what_happens(rng):
    fields = smooth(rng, 1400)
    model, truth = fs.fit(fields[:400], 5, estimator="kriging"), fields[400:]
    for sensor, promised in enumerate(model.losses["error_without"]):
        readings = model.measure(truth)
        readings[:, sensor] = np.nan
        error = np.std(model.reconstruct(readings).field - truth) / np.std(truth - truth.mean(0))
        assert error == pytest.approx(promised, rel=0.15)


@pytest.fixture(scope="module")
def network():
    random = np.random.default_rng(2)
    fields = 280 + smooth(random, 500, 200, decay=0.6)
    model = fs.fit(fields[:200], 16, noise=0.02)
    return (
        model,
        fields[200:],
        model.measure(fields[200:]) + 0.02 * random.standard_normal((300, 16)),
    )


@pytest.mark.parametrize("fault", ["stuck", "offset", "spike", "two"])
def test_a_faulty_sensor_is_left_out(network, fault):
    model, truth, healthy = network
    readings, bad = healthy.copy(), np.zeros(healthy.shape, bool)
    bad[:: 7 if fault == "spike" else 1, [3, 9] if fault == "two" else [3]] = True
    readings[bad] = 0.0 if fault in ("stuck", "two") else readings[bad] + 2.0
    result = model.reconstruct(readings)
    assert (result.suspect == bad).all(axis=1).mean() > 0.98
    assert np.std(result.field - truth) < 1.5 * np.std(model.reconstruct(healthy).field - truth)


def test_a_faulty_probe_is_blamed_and_not_its_neighbour(rng):
    factor = rng.standard_normal((10, 16))
    covariance = factor.T @ factor + 0.01 * np.eye(16)
    screen, sizes = Screen(covariance, 2), np.ones(16)
    for site in range(8):
        readings = rng.multivariate_normal(np.zeros(16), covariance, 200)
        readings[:, 2 * site : 2 * site + 2] += 3 * rng.standard_normal((200, 2))
        flags = screen.suspects(readings, screen.misfits(readings)[0], sizes, 5.0)
        assert flags[:, site].mean() > 0.8
        assert np.delete(flags, site, axis=1).any(axis=1).mean() < 0.02


def test_a_lasting_fault_is_left_out_where_one_sample_could_not_tell(rng):
    screen, sizes = Screen(np.eye(12), 1), np.ones(12)
    readings = rng.standard_normal((200, 12))
    readings[:160, 3] += 6.0  # until it is mended
    readings[::10, 7] += 6.0
    alone = screen.suspects(readings, screen.misfits(readings)[0], sizes, 5.0)
    together = screen.lasting(readings, alone, sizes, 5.0)
    assert alone[:160, 3].mean() < 0.85 and together[:160, 3].mean() > 0.99
    assert together[160:, 3].mean() <= 0.05
    np.testing.assert_array_equal(np.flatnonzero(together.any(axis=0)), [3, 7])
    assert not together[np.arange(200) % 10 > 0, 7].any()


def test_healthy_readings_and_real_extremes_are_kept(network):
    model, truth, healthy = network
    assert model.reconstruct(healthy).suspect.any(axis=1).mean() <= 0.02
    extreme = model.reconstruct(model.measure(truth.mean(0) + 8 * (truth - truth.mean(0))))
    assert extreme.suspect.any(axis=1).mean() <= 0.03


@pytest.mark.parametrize("name", ["airtemp_a1b", "sst_ostia"])
def test_faults_in_public_data(data, rng, name):
    stored = np.load(data / "ensembles" / f"{name}.npz")
    fields, cut = stored["snapshots"].astype(float), 3 * len(stored["snapshots"]) // 4
    noise, times = 0.01 * np.nanstd(fields[:cut] - fields[:cut].mean(0)), stored["times"]
    model = fs.fit(fields[:cut], 20, noise=noise, points=stored["points"], times=times[:cut])
    truth = fields[cut:]
    healthy = model.measure(truth) + noise * rng.standard_normal((len(truth), 20))

    def rebuilt(readings):
        result = model.reconstruct(readings, times[cut:])
        return result.suspect, np.sqrt(np.nanmean((result.field - truth) ** 2))

    flags, usual = rebuilt(healthy)
    assert flags.any(axis=1).mean() <= 0.02
    left_out = np.empty_like(healthy)
    for sensor, point in enumerate(model.sites["point"]):
        without = np.where(np.arange(20) == sensor, np.nan, healthy)
        left_out[:, sensor] = model.reconstruct(without).field[:, point] - healthy[:, sensor]
    offsets = 10 * np.sqrt(np.mean(left_out**2, axis=0))
    for faulty, least in ((0 * healthy, 0.99), (healthy + offsets, 0.9)):
        runs = [rebuilt(np.where(np.arange(20) == sensor, faulty, healthy)) for sensor in range(20)]
        assert np.mean([flags[:, sensor] for sensor, (flags, _) in enumerate(runs)]) >= least
        assert max(error for _, error in runs) <= 1.3 * usual
