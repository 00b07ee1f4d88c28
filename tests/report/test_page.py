import json
import re
import runpy
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cyclopts import App

import fewsense as fs
from fewsense.cli.report import report
from fewsense.model.summary import site_table
from fewsense.report import pictures
from fewsense.report.findings import cautions, findings
from fewsense.report.page import write_report
from fewsense.report.trial import Trial

ODD = '=<script>"$\\oops{ $'


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.links = set(), []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.names.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "srcset", "href")]


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "DPI", 25)

    def write(*arguments, **options):
        write_report(arguments[0], tmp_path / "page.html", *arguments[1:], **options)
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return write


def words(page):
    page = re.sub("</?span>", "", page)
    return unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.S))


def answers(model, test=None):
    trial = None if test is None else Trial.of(model, test)
    return {each.question: each.answer for each in findings(model, trial)}, cautions(model, trial)


def test_the_page_stands_alone_and_leads_with_the_answer(model, plate, written):
    made = replace(model, settings=model.settings | {"command": "fewsense fit 'a<b.nc'"})
    page = written(made, plate[100:])
    tags, text, scores = Tags(page), words(page), model.evaluate(plate[100:]).iloc[0]
    assert "script" not in tags.names and "url(" not in page
    assert len(tags.links) > 8 and all(link.startswith("data:") for link in tags.links)
    order = ["Error to expect", "Error bars", "Where the sensors go", "baselines", "is lost"]
    places = [text.index(each) for each in (*order, "fewsense fit 'a<b.nc'", "noise=0.05,")]
    assert places == sorted(places) and "command=" not in text
    assert f"{scores.rmse:.3g}" in text and f"{scores.coverage:.1%}" in text
    assert f"× {model.losses.factor.max():.2f}" in text


def test_the_settings_can_be_pasted(plate, written, tmp_path):
    rules = [fs.Forbid(fs.Box(x=(0, 1))), fs.Spacing(0.3)]
    model = fs.fit(plate[:20], 3, estimator="gappy", constraints=rules)
    code = unescape(re.search('id="settings">(.*?)</pre>', written(model), re.S)[1])
    (script := tmp_path / "settings.py").write_text(code)
    again = runpy.run_path(script, {"examples": plate[:20]})["model"]
    assert again.sites.equals(model.sites)


def test_a_trial_agrees_with_evaluate_and_with_plain_formulas(model, plate):
    test = plate[100:].copy()
    test[3, 4:6] = np.nan
    trial = Trial.of(model, test, seed=4)
    errors = trial.estimate.field - test.values.reshape(40, -1)
    assert np.sqrt(np.nanmean(errors**2)) == pytest.approx(trial.scores.rmse.iloc[0])
    assert trial.error == pytest.approx(model.evaluate(test, seed=4).error.iloc[0])
    assert trial.by_entry[3:] == pytest.approx(np.sqrt(np.nanmean(errors[:, 3:] ** 2, axis=0)))
    by_sample = np.sqrt(np.nanmean(errors**2, axis=1)) / trial.scores.mean_field_rmse.iloc[0]
    assert trial.by_sample == pytest.approx(by_sample, rel=0.01)
    assert np.sum(trial.by_sample < trial.by_sample[trial.typical]) == 20


def test_the_verdicts_follow_the_test(model, plate):
    found, warned = answers(model, plate[100:])
    assert found["Error bars"] == "Held" and not warned
    unseen = np.ones(plate[0].size)
    unseen[model.points] = 0
    found, warned = answers(model, plate[100:105] + 5 * unseen.reshape(plate.shape[1:]))
    assert found["Error bars"] == "Did not hold"
    assert "times the one expected" in " ".join(warned) and "only 5 test fields" in warned[-1]


def test_no_test_and_a_test_on_the_examples_claim_nothing(model, plate):
    for test in (None, plate[:100]):
        found, warned = answers(model, test)
        assert (found["Error in the test"], found["Error bars"]) == ("Not tested", "Not checked")
    assert "they are the examples" in warned[0]


@pytest.mark.filterwarnings("ignore:Even on training")
@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "gappy"},
        {"estimator": "l1", "basis": "cosine"},
        {"estimator": "pbdw", "inner": "h1", "candidates": fs.Averages(0.3)},
    ],
    ids=lambda options: options["estimator"],
)
def test_models_without_error_bars_say_so(plate, written, options):
    model = fs.fit(plate[:30], 8, **options)
    bare, tested = words(written(model)), words(written(model, plate[30:34]))
    assert "Nothing here says how accurate" in bare
    for text in (bare, tested):
        assert "Not estimated" in text and "gives no standard deviation" in text
        assert "95%" not in text and not re.search(r"\b(nan|inf)\b", text)
    if options["estimator"] == "pbdw":
        assert f"β = {model.placement.beta:.3g}" in bare and "H¹ norm" in bare


def test_examples_with_gaps_are_known_for_the_examples(plate, rng):
    gappy = plate.where(rng.random(plate.shape) > 0.05)
    model = fs.fit(gappy[:20], 5, noise=0.05)
    assert Trial.of(model, gappy[:20]).is_training
    assert not Trial.of(model, gappy[20:40]).is_training


@pytest.mark.parametrize("options", [{}, {"estimator": "gappy", "centre": False}])
def test_examples_with_gaps_at_every_point_are_known_too(plate, rng, options):
    gappy = (plate + 300).where(rng.random(plate.shape) > 0.4)
    gappy[0, :4], gappy[1, 4:], gappy[2] = np.nan, np.nan, np.nan
    model = fs.fit(gappy[:30], 5, noise=0.05, **options)
    assert answers(model, gappy[:30])[0]["Error in the test"] == "Not tested"
    for others in (gappy[30:59], gappy[30:], gappy[30:35]):
        assert not Trial.of(model, others).is_training


def test_examples_among_the_test_fields_are_left_out(model, plate):
    mixed, new = Trial.of(model, plate[80:].astype(np.float32)), Trial.of(model, plate[100:])
    assert (mixed.left_out, mixed.is_training, new.left_out) == (20, False, 0)
    assert mixed.error == pytest.approx(new.error, rel=1e-4)
    assert "Left out: 20 more" in findings(model, mixed)[1].reason


def test_new_fields_that_are_blank_at_the_sensors_are_not_taken_for_examples(rng):
    rain = np.where(rng.random((60, 1)) < 0.5, 0.0, rng.random((60, 40)))
    trial = Trial.of(fs.fit(rain[:40], 3, estimator="kriging"), rain[40:])
    assert (trial.left_out, trial.is_training) == (0, False)


def test_error_bars_from_two_examples_are_called_unchecked(plate):
    trial = findings(fs.fit(plate[:2], 1), None)
    assert "neither calibrated nor tried" in trial[2].reason


def test_names_stay_text(waves, written):
    table = pd.DataFrame(waves(np.arange(4.0)), columns=[f"{ODD}{k}" for k in range(4)])
    model = fs.fit(table[:30], 2)
    page = written(model, table[30:], title=ODD)
    for html in (page, model._repr_html_()):
        assert "script" not in Tags(html).names and model.names[0] in words(html)


def test_a_solid_gets_three_views_and_a_constant_variable_none(gridded, written):
    solid = gridded(z=np.arange(3.0), y=np.arange(4.0), x=np.arange(5.0))
    fields = xr.Dataset({"still": 0 * solid, ODD: solid})
    page = written(fs.fit(fields.isel(case=slice(30)), 3), fields.isel(case=slice(30, None)))
    assert page.count("The sensors in the plane of") == 3
    assert f"Only {ODD} is drawn" in words(page) and not re.search(r"\b(nan|inf)\b", words(page))


def test_coordinates_far_from_the_origin_keep_their_digits(waves):
    points = np.c_[512_345.25 + np.arange(20) / 8, 5_412_345.5 - np.arange(20)]
    model = fs.fit(waves(points), 4, points=points, estimator="gappy")
    rows = site_table(model)[1]
    assert np.array_equal(np.array(rows)[:, 1:].astype(float), points[model.points])
    assert f"s01 at ({rows[0][1]}, {rows[0][2]})" in repr(model) and "and 1 more" in repr(model)
    assert all(note in repr(model) for note in model.notes)


def test_the_command_writes_the_page_and_spares_its_inputs(model, plate, tmp_path, capsys):
    app = App(result_action="return_value")
    app.default(report)
    saved, test, page = (str(tmp_path / name) for name in ("m.html", "test.nc", "page.html"))
    fs.save(model, saved)
    plate.to_netcdf(test)
    app([saved, "--test", test, "--samples", "100:", "-o", page, "--json"])
    assert "Over 40 fields" in json.loads(capsys.readouterr().out)["findings"][1]
    assert (tmp_path / "page.html").read_text(encoding="utf-8").startswith("<!DOCTYPE html>")
    for arguments, cause in [
        (["-o", saved], "is an input"),
        (["-o", str(tmp_path / "page.pdf")], "End its name in .html"),
        (["-o", page, "--samples", "100:"], "apply to --test"),
    ]:
        with pytest.raises(fs.FewsenseError, match=cause):
            app([saved, *arguments])
