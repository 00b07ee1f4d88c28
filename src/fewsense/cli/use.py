"""The commands that use a saved model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fewsense.cli.console import show_sites, show_table, tell
from fewsense.cli.options import FieldOptions, Flag, Names, OptionalOutput, Output, TableOptions
from fewsense.errors import FewsenseError, listed

if TYPE_CHECKING:
    import xarray as xr

    from fewsense.model import Model, Result


def sites(model: Path, /, *, output: OptionalOutput = None, json: Flag = False) -> None:
    """List where the sensors go, most useful first.

    Parameters
    ----------
    model
        A model file from fit.
    output
        Write them as .csv, .xlsx, .geojson or .vtp, in place of printing them.
    json
        Print JSON.
    """
    fitted = opened(model, output)
    table = fitted.sites
    if output is None and json:
        show_table(table, json)
    elif output is None:
        show_sites(fitted)
    else:
        from fewsense.files.output import write_sites

        space = fitted.estimator.sensors.space
        globe = [space.names[axis] for axis in space.geographic or ()]
        write_sites(table, output, globe=globe, dims=list(fitted.layout.sizes))
        print(f"Wrote {len(table)} sites to {output}.")


def measure(
    model: Path, /, *files: str, output: Output, reading: FieldOptions | None = None
) -> None:
    """Write what the sensors would read in some fields.

    Parameters
    ----------
    model
        A model file from fit.
    files
        The fields: files, a folder or a pattern.
    output
        The table to write, as .csv or .xlsx.
    """
    from fewsense.files.tables import write_table

    reading = reading or FieldOptions()
    fitted = opened(model, output, *reading.inputs(list(files)))
    unread = fitted.channels.unread
    fields = fields_for(fitted, list(files), reading, unread)
    examples, samples = fitted.layout.examples(fields, unread)
    table = fitted.channels.table(fitted.estimator.sensors.read(examples), samples)
    write_table(table, output)
    print(f"Wrote {len(table)} samples of {len(fitted.names)} sensors to {output}.")


def reconstruct(
    model: Path,
    readings: Path,
    /,
    *,
    output: Output,
    channel: Names = [],  # noqa: B006
    time_column: str | None = None,
    table: TableOptions | None = None,
) -> None:
    """Rebuild the fields, with their standard deviations, from a table of readings.

    Parameters
    ----------
    model
        A model file from fit.
    readings
        A CSV or xlsx table with a column for each sensor. An empty cell is a missing reading.
    output
        The fields to write, as .nc, .zarr, .pvd, .mat or .csv.
    channel
        COLUMN=SENSOR, where a logger's column has another name. May be repeated.
    time_column
        The column that holds the times, if several could.
    """
    from fewsense.files.output import write_fields
    from fewsense.files.readings import read_readings

    fitted = opened(model, output, readings)
    pairs = [item.rpartition("=") for item in channel]
    if not all(column for column, _, _ in pairs):
        raise FewsenseError(f"--channel takes COLUMN=SENSOR, but got {listed(channel)}.")
    frame = read_readings(
        readings,
        fitted.channels.columns,
        channels={column: name for column, _, name in pairs},
        calendar=fitted.layout.calendar,
        time_column=time_column,
        **(table or TableOptions()).table_settings(),
    )
    tell(frame.attrs["notes"])
    result = fitted.reconstruct(frame)
    write_fields(result, output)
    tell(_doubts(result, [str(label) for label in frame.index], int(frame.isna().sum().sum())))
    print(f"Wrote {len(frame)} samples of {', '.join(map(str, result.outline()))} to {output}.")


def evaluate(
    model: Path, /, *files: str, json: Flag = False, reading: FieldOptions | None = None
) -> None:
    """Score a model on fields that it was not fitted on.

    Parameters
    ----------
    model
        A model file from fit.
    files
        The fields: files, a folder or a pattern.
    json
        Print JSON.
    """
    from fewsense.model.evaluation import evaluation, examples_among

    fitted = opened(model)
    fields = fields_for(fitted, list(files), reading or FieldOptions())
    truth, samples = fitted.layout.examples(fields)
    show_table(evaluation(fitted, truth, samples.times(), True, 0).reset_index(), json)
    if seen := examples_among(fitted, truth).sum():
        note = f"The model was fitted on {seen:,} of these {truth.samples:,} fields"
        tell([f"{note}, so the scores flatter it. Choose the others with --samples."])


def opened(model: Path, output: Path | None = None, *inputs: Path) -> "Model":
    """Return a saved model, once it is clear that the output replaces no input."""
    from fewsense.files.atomic import check_output
    from fewsense.files.model_file import load

    if output is not None:
        check_output(output, [model, *inputs])
    return load(model)


def fields_for(
    model: "Model", files: list[str], reading: FieldOptions, unread: Sequence[str] = ()
) -> "xr.Dataset | xr.DataArray":
    """Return the model's variables from some files, or the one that --var names in their place."""
    names = [variable.name for variable in model.layout.needed(unread)]
    fields = reading.open(files, [name for name in names if name])
    return next(iter(fields.values())) if len(names) == len(fields) == 1 else fields


def _doubts(result: "Result", labels: list[str], missing: int) -> list[str]:
    """Return a sentence for each kind of reading that was not taken at face value."""
    notes = [f"{missing} missing readings were left out."] if missing else []
    for name, flags in zip(result.channels.names, result.estimate.suspect.T, strict=True):
        if flags.any():
            which = listed((labels[index] for index in flags.nonzero()[0]), 5)
            notes.append(f"Left out {name} as faulty in {flags.sum()} sample(s): {which}.")
    if (odd := result.estimate.unfamiliar).any():
        which = listed((labels[index] for index in odd.nonzero()[0]), 5)
        notes.append(
            f"{odd.sum()} sample(s) unlike the training data got wider error bars: {which}."
        )
    return notes
