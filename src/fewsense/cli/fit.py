"""`fewsense fit`."""

from fewsense.cli.console import records, show_json, show_table
from fewsense.cli.options import FieldOptions, Flag, Names, Output, numbers_by_name


def fit(
    *files: str,
    output: Output,
    sensors: int | None = None,
    noise: Names = [],  # noqa: B006
    json: Flag = False,
    reading: FieldOptions | None = None,
) -> None:
    """Choose the sensors from example fields, and save the model."""
    from fewsense.files.atomic import check_output
    from fewsense.files.model_file import save
    from fewsense.fitting.fit import fit as fit_model

    reading = reading or FieldOptions()
    check_output(output, reading.inputs(list(files)))
    model = fit_model(reading.open(list(files)), sensors, noise=numbers_by_name(noise, "--noise"))
    save(model, output)
    if json:
        show_json({"notes": model.notes, "sites": records(model.sites)})
    else:
        print(model)
        show_table(model.sites)
