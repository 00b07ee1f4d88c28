import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import smooth

import fewsense as fs
from fewsense.assessment.recovery import normalised_errors
from fewsense.problems.wake import load_wake
from fewsense.studies import sparse_reconstruction_trials as trials
from fewsense.studies.sparse_reconstruction import run


def test_trials_on_coordinates_give_the_errors_of_whole_fields(rng):
    fields = smooth(rng, 30, components=2, decay=0.4) + 1e-3 * rng.standard_normal((30, 60, 2))
    space = fs.Space(np.linspace(0, 1, 60), rng.uniform(1, 2, 60), components=2)
    flow, whole = trials.Flow.of(fields.reshape(30, -1), space), fs.bases.pod(fields, space)
    table = trials.error_map(flow, trials.POD).query("p_star >= k_star").sample(8, random_state=0)
    for row in table.itertuples():
        basis, sensors = whole.leading(row.modes), flow.probes(flow.layout(row.seed)[: row.sensors])
        rebuilt = fs.Estimator(fs.Prior.gappy(basis), sensors)(sensors.read(fields)).field
        expected = normalised_errors(fields, rebuilt, basis, whole.leading(flow.k95[trials.POD]))
        np.testing.assert_allclose([row.epsilon_1, row.epsilon_2], expected, rtol=1e-6)


def test_the_study_writes_its_figures_and_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "REPEATS", 3)
    monkeypatch.setattr(trials, "ELM_DRAWS", 2)
    wake = load_wake().isel(time=slice(30), x=slice(None, None, 4), y=slice(None, None, 4))
    line = wake[["v"]].isel(y=3, drop=True)
    paths = run(tmp_path, wake, line)
    assert sorted(paths) == sorted(tmp_path.iterdir())
    assert {"map-pod.png", "held-out.png", "high-reynolds-map-elm.png"} <= {p.name for p in paths}
    summary = pd.read_csv(tmp_path / "summary.csv", index_col=0)["main"]
    assert 0.94 < float(summary["energy of 2 mode(s)"]) < 0.96
    maps = pd.read_csv(tmp_path / "maps.csv").query("basis == 'POD'")
    assert maps["epsilon_2"].min() >= 1 - 1e-9
    medians = maps.groupby(np.sign(maps["p_star"] - maps["k_star"]))["epsilon_2"].median()
    assert medians[-1] > 10 * medians[1]


def test_too_few_snapshots_are_refused(tmp_path, rng):
    with pytest.raises(fs.FewsenseError, match="at least 8 snapshots"):
        run(tmp_path, xr.Dataset({"u": (("time", "x"), smooth(rng, 5))}))
