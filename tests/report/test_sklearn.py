import pickle

import numpy as np
import pandas as pd
import pytest
from fields import smooth

import fewsense as fs

pytest.importorskip("sklearn")

from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from fewsense.sklearn import SparseSensors


@estimator_checks.parametrize_with_checks([SparseSensors(), SparseSensors(1, estimator="kriging")])
def test_scikit_learn_s_own_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "name",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform_pandas",
        "check_dataframe_column_names_consistency",
    ],
)
def test_scikit_learn_s_checks_on_names(name):
    getattr(estimator_checks, name)("SparseSensors", SparseSensors())


def test_it_gives_what_the_model_gives(rng):
    fields = smooth(rng, 60)
    fields[:, :4] = np.nan
    sensors, model = (
        SparseSensors(6, noise=0.02).fit(fields[:45]),
        fs.fit(fields[:45], 6, noise=0.02),
    )
    readings = sensors.transform(fields[45:])
    assert np.array_equal(readings, fields[45:, model.points])
    readings[0, 2] = np.nan
    rebuilt, std = sensors.inverse_transform(readings, return_std=True)
    np.testing.assert_allclose(rebuilt, model.reconstruct(readings).field)
    np.testing.assert_allclose(std, model.reconstruct(readings).std)
    error = model.evaluate(fields[45:]).error.iloc[0]
    assert sensors.score(fields[45:]) == pytest.approx(1 - error**2)


def test_a_localised_fit_can_be_sent_to_another_process(rng):
    fields = smooth(rng)
    sensors = SparseSensors(4, estimator="localised").fit(fields)
    assert pickle.loads(pickle.dumps(sensors)).score(fields) == sensors.score(fields)


def test_probes_read_every_component_and_averages_have_their_own_names(rng):
    flat, x = smooth(rng, components=2).reshape(40, -1), np.linspace(0, 1, 60)
    probes = SparseSensors(8, shape=(60, 2), points=x).fit(flat)
    columns = (2 * probes.sites_.point.to_numpy()[:, None] + [0, 1]).ravel()
    assert np.array_equal(probes.transform(flat), flat[:, columns])
    assert probes.get_feature_names_out().tolist() == [f"x{column}" for column in columns]
    assert np.abs(probes.inverse_transform(flat[:, columns]) - flat).mean() < 0.05
    means = SparseSensors(2, points=x, options={"candidates": fs.Averages(0.1)}).fit(flat[:, ::2])
    assert means.get_feature_names_out().tolist() == ["s01", "s02"]


def test_named_readings_are_matched_by_name(rng):
    table = pd.DataFrame(smooth(rng)).add_prefix("station ")
    sensors = SparseSensors(4).set_output(transform="pandas").fit(table)
    readings = sensors.transform(table)
    assert readings.equals(table[readings.columns])
    expected = sensors.inverse_transform(readings)
    assert np.array_equal(sensors.inverse_transform(readings.iloc[:, ::-1]), expected)
    with pytest.raises(fs.FewsenseError, match="must be named"):
        sensors.inverse_transform(readings.add_suffix("!"))


def test_readings_named_after_the_sensors_are_matched_too(rng):
    sensors = SparseSensors(4).fit(fields := smooth(rng))
    readings = sensors.transform(fields)
    logged = pd.DataFrame(readings, columns=sensors.sites_.name).iloc[:, ::-1]
    assert np.array_equal(sensors.inverse_transform(logged), sensors.inverse_transform(readings))


def test_it_works_in_pipelines_and_searches(rng):
    fields = smooth(rng, 60)
    search = GridSearchCV(SparseSensors(estimator="kriging"), {"sensors": [1, 3, 9]}, cv=3)
    assert np.all(np.diff(search.fit(fields).cv_results_["mean_test_score"]) > 0)
    regression = make_pipeline(SparseSensors(8), Ridge(1e-3)).fit(fields[:45], fields[:45, 30])
    assert regression.score(fields[45:], fields[45:, 30]) > 0.95
    scaled = make_pipeline(StandardScaler(), SparseSensors(12)).fit(fields)
    assert np.abs(scaled.inverse_transform(scaled.transform(fields)) - fields).mean() < 0.05


def test_a_target_or_a_budget_ends_the_search(rng):
    fields = smooth(rng)
    assert len(SparseSensors().fit(fields).sites_) == 10
    assert SparseSensors(target_error=0.5).fit(fields).model_.expected_error <= 0.5
    budget = fs.Budget(np.ones(60), 13)
    assert len(SparseSensors(constraints=[budget], estimator="kriging").fit(fields).sites_) == 13


def test_bad_settings_are_explained(rng):
    fields = smooth(rng)
    with pytest.raises(fs.FewsenseError, match="shape of one field"):
        SparseSensors(shape=(7, 7)).fit(fields)
    with pytest.raises(fs.FewsenseError, match="options holds 'noise'"):
        SparseSensors(options={"noise": 1}).fit(fields)
    gappy = SparseSensors(5, estimator="gappy").fit(fields)
    with pytest.raises(fs.FewsenseError, match="give 5 readings"):
        gappy.inverse_transform(fields)
    with pytest.raises(fs.FewsenseError, match="no error bars"):
        gappy.inverse_transform(fields[:, :5], return_std=True)
