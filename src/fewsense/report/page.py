"""One self-contained HTML page on a model: no scripts, and no requests to anywhere."""

import re
from importlib.metadata import version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import style

import fewsense
from fewsense.errors import FewsenseError
from fewsense.files.atomic import PathLike, check_output, replacing
from fewsense.model import Model
from fewsense.model.summary import heading, site_table
from fewsense.progress import track
from fewsense.report import pictures
from fewsense.report.findings import cautions, figure, findings, percent
from fewsense.report.panel import Panel
from fewsense.report.trial import Trial


def write_report(
    model: Model,
    path: PathLike,
    test: Any = None,
    *,
    times: Any = None,
    title: str | None = None,
    seed: int = 0,
) -> list[str]:
    """Write the page on a model, and return its findings and cautions as sentences.

    Args:
        test: fields that the model was not fitted on, to check its error and its error bars.
        times: the test fields' times, if their labels do not give them.
        seed: for the noise that is added to the test readings.
    """
    if not isinstance(model, Model):
        raise FewsenseError(f"Give a model and then a path, but got {type(model).__name__}.")
    if (target := check_output(path)).suffix.lower() not in (".html", ".htm"):
        raise FewsenseError(f"The report is a web page. End its name in .html, not {target.name}.")
    trial = None if test is None else Trial.of(model, test, times, seed)
    answers, warnings = findings(model, trial), cautions(model, trial)
    with style.context("default"):  # the user's own may be dark, or hand names to LaTeX
        drawn = _pictures(model, trial)
    options = {name: text for name, text in model.settings.items() if name != "command"}
    page = _template().render(
        title=title or _title(model),
        model=model,
        trial=trial,
        findings=answers,
        cautions=warnings,
        sites=site_table(model),
        scores=None if trial is None else _scores(model, trial),
        losses=None if model.validation is None else _losses(model),
        command=model.settings.get("command"),
        options=options,
        imports=_public_names(" ".join(options.values())),
        seed=seed,
        version=version("fewsense"),
        **drawn,
    )
    with replacing(target) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return [f"{each.question}: {each.answer}. {each.reason}" for each in answers] + warnings


def _template() -> Any:
    environment = Environment(
        loader=PackageLoader("fewsense.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=figure, percent=percent)
    return environment.get_template("page.html")


def _title(model: Model) -> str:
    names = [variable.name for variable in model.layout.variables if variable.name]
    subject = ", ".join(names) if 0 < len(names) <= 4 else "the field"
    return f"{heading(model)} for {subject}"


def _public_names(code: str) -> list[str]:
    """Return the names of fewsense that some code calls, such as Forbid and Box."""
    return sorted(set(re.findall(r"(\w+)\(", code)) & set(fewsense.__all__))


def _pictures(model: Model, trial: Trial | None) -> dict[str, Any]:
    comparisons, maps, variables = [], [], pictures.shown_variables(model)
    for variable in track(variables, "Drawing"):
        maps += pictures.error_maps(model, trial, variable)
        if trial is not None:
            comparisons.append(pictures.comparison(model, trial, variable))
    panel = Panel.of(model, variables[0])
    return {
        "blanks": not panel.curve and not panel.view.space.valid[:, panel.component].all(),
        "variables": variables,
        "slender": panel.view.proportion < 0.4,
        "site_maps": pictures.site_maps(model),
        "comparisons": comparisons,
        "error_maps": maps,
        "sample_errors": None if trial is None else pictures.sample_errors(trial),
        "charts": pictures.model_charts(model),
    }


def _scores(model: Model, trial: Trial) -> list[dict[str, Any]]:
    """Return each variable's errors, with the scale on which its bars are drawn."""
    table = trial.scores.reset_index().assign(unit=list(model.layout.units))
    table["random_rmse"] = table.random_error * table.mean_field_rmse
    errors = table[["rmse", "random_rmse", "mean_field_rmse"]]
    table["longest"] = errors.where(np.isfinite(errors)).max(axis=1)
    return [{str(key): value for key, value in row.items()} for row in table.to_dict("records")]


def _losses(model: Model) -> list[Any]:
    return list(model.losses.sort_values("factor", ascending=False, kind="stable").itertuples())
