"""What the default estimator chooses, and whether it tells the truth about itself."""

import numpy as np
import pandas as pd
import pytest
from fields import smooth

import fewsense as fs
from fewsense.assessment.folds import fold_numbers
from fewsense.estimation.cadence import Cadence
from fewsense.labels.times import seconds

X = np.linspace(0, 1, 120)


def fronts(rng, count):
    return np.tanh((X - rng.uniform(0.3, 0.7, (count, 1))) / 0.15)


def waves(times):
    phases = np.outer(times, [0.31, 0.83, 1.37])
    return sum(np.sin(7 * (k + 1) * X - phases[:, [k]]) / (k + 1) for k in range(3))


def error(model, truth, times=None):
    return model.evaluate(truth, times)["error"].item()


@pytest.fixture(scope="module")
def curved():
    return fs.fit(fronts(np.random.default_rng(1), 120), 3, noise=0.002)


@pytest.fixture(scope="module")
def timed():
    return fs.fit(waves(np.arange(200)), 2, times=np.arange(200), noise=0.01)


def test_a_curved_manifold_gets_the_nonlinear_decoder(curved, rng):
    truth = fronts(rng, 200)
    linear = fs.fit(fronts(np.random.default_rng(1), 120), 3, noise=0.002, estimator="kriging")
    assert "nonlinear decoder" in " ".join(curved.notes)
    assert error(curved, truth) < 0.3 * error(linear, truth)
    assert 0.9 < curved.evaluate(truth)["coverage"].item() < 0.995


def test_the_nonlinear_decoder_gives_way_to_strange_or_missing_readings(curved, rng):
    readings = curved.measure(fronts(rng, 3))
    readings[1] *= 3
    readings[2, 0] = np.nan
    result = curved.reconstruct(readings)
    assert result.unfamiliar.tolist() == [False, True, False] and not result.suspect.any()
    np.testing.assert_allclose(result.field[1:], curved.linear(readings[1:]).field)
    assert (result.std[1:].mean(axis=1) > 5 * result.std[0].mean()).all()


def test_few_snapshots_get_a_localised_covariance(rng):
    fields = smooth(rng, 120, 300, decay=0.95, terms=60)
    auto, plain = (fs.fit(fields[:20], 30, estimator=name) for name in ("auto", "kriging"))
    assert "faded out" in " ".join(auto.notes)
    assert error(auto, fields[20:]) < 0.7 * error(plain, fields[20:])


def test_plain_gaussian_fields_get_plain_kriging(rng):
    model = fs.fit(smooth(rng, 400), 4, times=np.arange(400))
    assert model.estimator.decoders.nonlinear is None and model.estimator.decoders.dynamics is None


def test_neighbouring_times_help(timed):
    times = np.arange(300, 360)
    assert error(timed, waves(times), times) < 0.05 * error(timed, waves(times))
    assert timed.evaluate(waves(times), times)["coverage"].item() > 0.88


@pytest.mark.parametrize("times", [np.arange(8) * 2.0, np.arange(8) * 1.05, np.zeros(8)])
def test_time_is_not_used_off_the_training_cadence(timed, times):
    readings = timed.measure(waves(times))
    np.testing.assert_array_equal(
        timed.reconstruct(readings, times).field, timed.reconstruct(readings).field
    )


def test_time_is_not_used_across_a_gap_or_for_a_lone_sample(timed):
    times = np.r_[300:320, 330, 340:360]
    readings = timed.measure(waves(times))
    field = timed.reconstruct(readings, times).field
    for part in (slice(20), slice(20, 21), slice(21, None)):
        np.testing.assert_allclose(
            field[part], timed.reconstruct(readings[part], times[part]).field, atol=1e-9
        )
    np.testing.assert_allclose(field[20], timed.reconstruct(readings[20]).field, atol=1e-9)


@pytest.mark.parametrize("count", [2, 3, 6])
def test_a_short_series_gets_wider_error_bars(timed, count):
    times = (np.arange(40)[:, None] * 17 + 300 + np.arange(count)).ravel()
    assert timed.evaluate(waves(times), times)["coverage"].item() > 0.88


def test_readings_that_break_the_dynamics_are_not_trusted_to_them(timed, rng):
    truth = waves(rng.uniform(0, 500, 60))
    scores = timed.evaluate(truth, np.arange(60)).iloc[0]
    assert scores.error < 1.15 * error(timed, truth) and scores.coverage > 0.85


def test_an_outage_is_bridged_by_its_neighbours(timed, rng):
    times = np.arange(300, 360)
    readings = timed.measure(waves(times)) + 0.01 * rng.standard_normal((60, 2))
    readings[30], readings[40, 0] = np.nan, np.nan
    result = timed.reconstruct(readings, times)
    errors = np.abs(result.field - waves(times))[[30, 40]]
    assert errors.max() < 0.05 and (errors < 4 * result.std[[30, 40]]).all()


def test_a_stream_equals_the_causal_batch_and_never_looks_ahead(timed):
    times = np.r_[300:330, 335:345]
    readings, stream = timed.measure(waves(times)), timed.stream()
    batch = timed.reconstruct(readings, times, causal=True)
    live = [stream.update(row, time) for row, time in zip(readings, times, strict=True)]
    np.testing.assert_allclose([each.field for each in live], batch.field, atol=1e-9)
    np.testing.assert_allclose([each.std for each in live], batch.std, atol=1e-9)
    assert np.abs(batch.field - waves(times))[15:30].max() < 0.05


def test_times_may_come_in_any_order(timed, rng):
    times, order = np.arange(300, 340), rng.permutation(40)
    readings = timed.measure(waves(times))
    shuffled = timed.reconstruct(readings[order], times[order]).field
    np.testing.assert_allclose(shuffled, timed.reconstruct(readings, times).field[order])
    model = fs.fit(waves(np.arange(200)[::-1]), 2, times=np.arange(200)[::-1], noise=0.01)
    assert error(model, waves(times), times) < 0.05 * error(model, waves(times))


def test_times_in_another_unit_get_a_warning(timed):
    with pytest.warns(UserWarning, match="one training step"):
        timed.reconstruct(timed.measure(waves(np.arange(30))), 60 * np.arange(30))


@pytest.mark.parametrize("spike", [0.1, 0.5, 5])
def test_a_spike_does_not_spread_through_time(timed, rng, spike):
    times = np.arange(300, 360)
    readings = timed.measure(waves(times)) + 0.01 * rng.standard_normal((60, 2))
    readings[45, 0] += spike
    result = timed.reconstruct(readings, times)
    errors = np.delete(np.abs(result.field - waves(times)), 45, axis=0)
    assert (
        errors[:30].max() < 0.06
        and np.mean(errors < 1.96 * np.delete(result.std, 45, axis=0)) > 0.85
    )


def test_copies_of_a_snapshot_do_not_flatter_the_promise(rng):
    fields = smooth(rng, 240)
    model = fs.fit(rng.permutation(np.tile(fields[:20], (4, 1))), 5)
    assert model.expected_error == pytest.approx(error(model, fields[20:]), rel=0.35)


def test_a_series_that_does_not_fit_the_model_gets_a_warning(rng):
    fields = smooth(rng, 90, terms=4)
    model = fs.fit(fields[:60], 10, noise=0.001)
    with pytest.warns(UserWarning, match="far worse"):
        model.reconstruct(model.measure(fields[60:]) + 0.01 * rng.standard_normal((30, 10)))


def test_calendar_months_are_a_cadence():
    months = seconds(pd.date_range("2001-01-01", periods=30, freq="MS"), 30)
    assert Cadence.of(months).linked(np.delete(months, 9)).tolist() == [
        False,
        *[True] * 8,
        False,
        *[True] * 19,
    ]


def test_folds_are_blocks_or_whole_runs(rng):
    assert fold_numbers(np.ones((10, 2)), True, None).tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    runs = rng.integers(0, 12, 200)
    numbers = fold_numbers(np.ones((200, 2)), False, runs)
    assert all(len(set(numbers[runs == run])) == 1 for run in range(12)) and len(set(numbers)) == 5


def test_groups_keep_near_copies_from_flattering_the_promise(rng):
    runs = smooth(rng, 112, decay=0.9)
    fields, groups = np.tile(runs[:12], (8, 1)) + 0.01 * smooth(rng, 96), np.tile(np.arange(12), 8)
    grouped = fs.fit(fields, 6, groups=groups)
    assert grouped.expected_error == pytest.approx(error(grouped, runs[12:]), rel=0.35)
    assert fs.fit(fields, 6).expected_error < 0.3 * grouped.expected_error


def test_the_promise_is_not_fooled_by_a_layout_that_saw_the_data(rng):
    fields = rng.standard_normal((20, 800))  # nothing can be predicted
    model = fs.fit(fields, 6, estimator="kriging")
    assert model.expected_error > 1 and "no better than the mean field" in model.notes[-1]


@pytest.mark.parametrize("seed", range(4))
def test_the_promise_and_the_error_bars_hold_on_new_data(seed):
    fields = smooth(np.random.default_rng(seed), 460, 150, decay=0.85, terms=40)
    model = fs.fit(fields[:60], 6)
    scores = model.evaluate(fields[60:]).iloc[0]
    assert model.expected_error == pytest.approx(scores.error, rel=0.2)
    assert 0.92 < scores.coverage < 0.99
    louder = fields[:60].mean(0) + 5 * (fields[60:] - fields[:60].mean(0))
    assert model.evaluate(louder)["coverage"].item() > 0.9
    assert model.reconstruct(model.measure(louder)).unfamiliar.mean() > 0.8


@pytest.mark.parametrize("estimator", ["localised", "nonlinear", "temporal"])
def test_each_ingredient_by_name_with_vector_probes(rng, tmp_path, estimator):
    fields = np.stack([waves(np.arange(90)), 100 * waves(np.arange(90) + 1) ** 2], axis=-1)
    model = fs.fit(fields[:70], 3, points=X, times=np.arange(70), estimator=estimator)
    word = {"localised": "faded out", "nonlinear": "nonlinear", "temporal": "neighbouring times"}
    assert [name for name in word if word[name] in " ".join(model.notes)] == [estimator]
    readings = model.measure(fields[70:])
    readings[4, 1, 0] = np.nan
    fs.save(model, tmp_path / "model")
    first, second = (
        m.reconstruct(readings, np.arange(20)) for m in (model, fs.load(tmp_path / "model"))
    )
    assert np.isfinite(first.field).all() and np.isfinite(first.std).all()
    np.testing.assert_array_equal(first.field, second.field)
    np.testing.assert_array_equal(first.std, second.std)


def test_an_ingredient_that_cannot_be_learned_is_refused(rng):
    with pytest.raises(fs.FewsenseError, match="times="):
        fs.fit(smooth(rng), 3, estimator="temporal")


def test_target_error_stops_at_the_fewest_sensors(rng):
    fields = smooth(rng, 100)
    model = fs.fit(fields, target_error=0.15, estimator="kriging")
    curve = fs.error_curve(fields, [len(model.sites) - 1, len(model.sites)], estimator="kriging")
    assert curve["error"][0] > 0.15 >= curve["error"][1] == pytest.approx(model.expected_error)
    assert model.curve["error"].is_monotonic_decreasing


@pytest.mark.parametrize(
    "rule", [fs.Budget(1, 7), fs.Spacing(8), fs.Quota(np.arange(60) < 30, at_least=5)]
)
def test_target_error_works_within_constraints(rng, rule):
    model = fs.fit(smooth(rng, 80), target_error=0.15, constraints=[rule], estimator="kriging")
    assert model.expected_error <= 0.15 and 4 < len(model.sites) <= 7


def test_a_target_out_of_reach_names_the_floor(rng):
    with pytest.raises(fs.FewsenseError, match=r"floor found is 0\.\d+, with 12 sensors"):
        fs.fit(smooth(rng), 12, target_error=1e-3, estimator="kriging")


def test_placement_can_be_aimed_at_a_region(rng):
    fields, inside = smooth(rng, 300, 120, decay=0.9), X < 0.25
    errors = []
    for aim in (None, inside):
        model = fs.fit(fields[:200], 3, aim=aim)
        errors.append(
            np.std((model.reconstruct(model.measure(fields[200:])).field - fields[200:])[:, inside])
        )
    assert errors[1] < 0.6 * errors[0]


def test_quantities_come_with_error_bars_that_hold(rng):
    fields, flux = smooth(rng, 600, 120, decay=0.9), np.cos(9 * X)
    aim, truth = {"mean": fs.Box(x=(0.5, 0.8)), "flux": flux}, fields[200:]
    true = np.c_[truth[:, (X >= 0.5) & (X <= 0.8)].mean(1), truth @ flux]
    errors = []
    for given in (None, aim):
        model = fs.fit(fields[:200], 4, points=X, aim=given, noise=0)
        table = model.reconstruct(model.measure(truth)).quantities(None if given else aim)
        errors.append(table[["mean", "flux"]].values - true)
        assert (
            np.mean(np.abs(errors[-1]) < 1.96 * table[["mean_std", "flux_std"]].values, 0) > 0.88
        ).all()
    assert np.sum((errors[1].std(0) / true.std(0)) ** 2) < 0.8 * np.sum(
        (errors[0].std(0) / true.std(0)) ** 2
    )
