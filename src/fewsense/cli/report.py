"""`fewsense report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fewsense.cli.console import show_json
from fewsense.cli.options import FieldOptions, Flag, Output
from fewsense.cli.use import fields_for, opened
from fewsense.errors import FewsenseError

Files = Annotated[list[str], Parameter(negative=(), show_default=False, consume_multiple=True)]


def report(
    model: Path,
    /,
    *,
    output: Output,
    test: Files = [],  # noqa: B006
    title: str | None = None,
    json: Flag = False,
    reading: FieldOptions | None = None,
) -> None:
    """Write one web page with the sensor plan, its errors and the settings behind it.

    Parameters
    ----------
    model
        A model file from fit.
    output
        The page to write, as .html.
    test
        Fields that the model was not fitted on: files, a folder or a pattern.
    title
        The page's heading.
    json
        Print JSON.
    """
    from fewsense.report.page import write_report

    reading = reading or FieldOptions()
    if not test and reading != FieldOptions():
        raise FewsenseError("The options for reading files apply to --test. Name the test fields.")
    fitted = opened(model, output, *(reading.inputs(test) if test else ()))
    fields = fields_for(fitted, test, reading) if test else None
    findings = write_report(fitted, output, fields, title=title)
    if json:
        show_json({"findings": findings, "report": str(output)})
    else:
        print(*findings, f"Wrote {output}.", sep="\n")
