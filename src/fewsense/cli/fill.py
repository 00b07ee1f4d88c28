"""`fewsense fill`."""

from typing import Literal

from fewsense.cli.console import tell
from fewsense.cli.options import FieldOptions, Output


def fill(
    *files: str,
    output: Output,
    method: Literal["auto", "gappy", "points", "snapshots"] = "auto",
    seed: int = 0,
    reading: FieldOptions | None = None,
) -> None:
    """Fill the gaps in fields, with standard deviations. Observed values stay as they are.

    Parameters
    ----------
    files
        The fields: files, a folder or a pattern.
    output
        The fields to write, with variables NAME and NAME_std, as .nc, .zarr, .pvd, .mat or .csv.
    method
        Iterative gappy POD, or a covariance between points or between snapshots. By default they
        are blended by their errors on hidden values.
    seed
        Decides which values are hidden to measure the methods.
    """
    from fewsense.files.atomic import check_output
    from fewsense.files.output import field_suffix, write_fields
    from fewsense.fitting.fill import fill as fill_fields

    reading = reading or FieldOptions()
    field_suffix(output)  # before the work, which may be long
    check_output(output, reading.inputs(list(files)))
    filled = fill_fields(reading.open(list(files)), method=method, seed=seed)
    write_fields(filled, output)
    tell(filled.notes)
    print(f"Wrote {', '.join(map(str, filled.outline()))} to {output}.")
