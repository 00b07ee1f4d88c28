import json

import numpy as np
import pytest
from matplotlib.image import imread

import fewsense as fs
from fewsense.cli.demo import demo
from fewsense.studies.demo import FILES


def test_the_demo_s_files_give_the_errors_that_it_prints(tmp_path, capsys):
    folder = tmp_path / "new" / "demo"
    demo(output=folder, json=True)
    scores = json.loads(capsys.readouterr().out)["scores"]
    assert {path.name for path in folder.iterdir()} == set(FILES)
    assert imread(folder / "demo.png").std() > 0.1
    model, later = fs.load(folder / "wake.fewsense"), fs.open_fields(folder / "later.nc")
    assert fs.open_fields(folder / "earlier.nc").time.max() < later.time.min()
    readings = fs.read_readings(folder / "readings.csv", model.channels.columns)
    errors = model.reconstruct(readings).field - later
    for row in scores:
        rmse = np.sqrt(np.nanmean(errors[row["variable"]] ** 2))
        assert rmse == pytest.approx(row["rmse"], rel=1e-3)
        assert row["error"] < 0.02 < row["random_error"]

    demo(output=folder)
    printed = capsys.readouterr().out
    assert f"{scores[0]['rmse']:.5f}" in printed and "no sensors" in printed


def test_the_demo_leaves_other_people_s_files_alone(tmp_path):
    (tmp_path / "readings.csv").write_text("mine")
    with pytest.raises(fs.FewsenseError, match=r"would overwrite 'readings\.csv'"):
        demo(output=tmp_path)
    with pytest.raises(fs.FewsenseError, match="is a file"):
        demo(output=tmp_path / "readings.csv")
    assert (tmp_path / "readings.csv").read_text() == "mine"
