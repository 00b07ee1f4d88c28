"""`fewsense fit`."""

import shlex
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsense.cli.console import records, show_json, show_sites, tell
from fewsense.cli.constraints import ConstraintOptions, parse_region, region_inputs
from fewsense.cli.method import MethodOptions
from fewsense.cli.options import (
    FieldOptions,
    Flag,
    Names,
    Output,
    array_file,
    numbers_by_name,
    split,
)
from fewsense.errors import FewsenseError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from fewsense.fitting.options import Kind

# The words of the running command, which the model keeps so that it can be made again.
typed: ContextVar[tuple[str, ...]] = ContextVar("typed", default=())


def fit(
    *files: str,
    output: Output,
    sensors: int | None = None,
    target_error: float | None = None,
    until_beta: float | None = None,
    noise: Names = [],  # noqa: B006
    groups: str | None = None,
    weights: str | None = None,
    variable_weight: Names = [],  # noqa: B006
    kind: Names = [],  # noqa: B006
    installed: Path | None = None,
    drop: int = 0,
    aim: str | None = None,
    quantity: Names = [],  # noqa: B006
    json: Flag = False,
    rules: ConstraintOptions | None = None,
    method: MethodOptions | None = None,
    reading: FieldOptions | None = None,
) -> None:
    """Choose the sensors from example fields, and save the model.

    Parameters
    ----------
    files
        The example fields: files, a folder or a pattern.
    output
        The model file to write.
    sensors
        How many, installed ones included. With a target, the most to use.
    target_error
        Use the fewest sensors whose held-out error is at most this, such as 0.05.
    until_beta
        Use the fewest sensors whose stability constant β is at least this.
    noise
        A reading's standard deviation in the field's units: a number, or NAME=NUMBER for each
        variable or sensor. By default 1% of each variable's variation.
    groups
        The coordinate that names each sample's run. Whole runs are held out.
    weights
        Each cell's size, as FILE.npy or FILE.nc:NAME.
    variable_weight
        NAME=NUMBER: how much a variable counts. May be repeated.
    kind
        A kind of sensor, as NAME:VARIABLES[:NOISE[:COST]], such as probe:u,v:0.02:5. May be
        repeated.
    installed
        A table of the sensors that are there already: coordinates, and optionally name and kind.
    drop
        Remove this many of the installed sensors, those that are missed least.
    aim
        A region to rebuild best, written as for --forbid.
    quantity
        Aim at a variable's mean over a region, as NAME@VARIABLE@REGION. May be repeated.
    json
        Print JSON.
    """
    from fewsense.files.atomic import check_output
    from fewsense.files.model_file import save
    from fewsense.files.regions import read_array
    from fewsense.fitting.fit import fit as fit_model

    rules, method = rules or ConstraintOptions(), method or MethodOptions()
    reading = reading or FieldOptions()
    regions = [text.rpartition("@")[2] for text in (*quantity, aim) if text]
    inputs = [path for text in regions for path in region_inputs(text)]
    inputs += [array_file(weights)[0]] if weights else []
    inputs += [*reading.inputs(list(files)), *rules.inputs(), *method.inputs()]
    check_output(output, inputs + ([installed] if installed else []))
    keywords: dict[str, Any] = method.keywords() | {
        "target_error": target_error,
        "until_beta": until_beta,
        "noise": numbers_by_name(noise, "--noise"),
        "groups": groups,
        "weights": read_array(*array_file(weights)) if weights else None,
        "variable_weights": numbers_by_name(variable_weight, "--variable-weight"),
        "kinds": tuple(map(_kind, kind)),
        "drop": drop,
        "aim": _aim(aim, quantity),
        "constraints": tuple(rules.constraints(reading.decimal)),
    }
    fields = reading.open(list(files))
    network = _network(installed, reading.decimal, fields) if installed else None
    model = fit_model(fields, sensors, installed=network, **keywords)
    model = replace(
        model, settings=model.settings | {"command": shlex.join(["fewsense", *typed.get()])}
    )
    save(model, output)
    if json:
        summary = {"expected_error": model.expected_error, "notes": model.notes}
        show_json(summary | {"sites": records(model.sites)})
    else:
        print(*model.notes, "", sep="\n")
        show_sites(model)
        print(f"\nWrote the model to {output}.")


def _network(path: Path, decimal: str | None, fields: "xr.Dataset") -> "pd.DataFrame":
    from fewsense.files.places import read_network
    from fewsense.files.request import Request

    request = Request(decimal=decimal)
    network = read_network(path, request, fields.coords)
    tell(request.notes)
    return network


def _kind(text: str) -> "Kind":
    from fewsense.fitting.options import Kind

    name, *rest = text.split(":")
    if not 1 <= len(rest) <= 3:
        raise FewsenseError(f"--kind takes NAME:VARIABLES[:NOISE[:COST]], but got {text!r}.")
    noise, cost = (numbers_by_name(rest[place : place + 1], "--kind") for place in (1, 2))
    return Kind(name, split(rest[:1]), noise, 1.0 if cost is None else cost)


def _aim(region: str | None, quantities: list[str]) -> Any:
    parts = [text.split("@", 2) for text in quantities]
    if any(len(each) != 3 for each in parts) or (region and parts):
        raise FewsenseError("Give either --aim REGION, or --quantity NAME@VARIABLE@REGION.")
    if region:
        return parse_region(region)
    return {name: {variable: parse_region(where)} for name, variable, where in parts} or None
