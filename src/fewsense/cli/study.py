"""`fewsense study`: the papers' experiments."""

from pathlib import Path

from cyclopts import App

from fewsense.cli.options import FieldOptions, Output

study = App(name="study", help="Repeat a paper's experiments, as figures and tables.")


@study.command
def greedy_selection(*, output: Output) -> None:
    """Binev, Cohen, Mula and Nichols: greedy measurement selection for PBDW.

    Parameters
    ----------
    output
        The folder to write into.
    """
    from fewsense.studies.greedy_selection import run

    print(*run(output), sep="\n")


@study.command
def sparse_reconstruction(
    *files: str,
    output: Output,
    high_reynolds: Path | None = None,
    reading: FieldOptions | None = None,
) -> None:
    """Al Mamun, Lu and Jayaraman: sparse reconstruction with POD and ELM.

    Parameters
    ----------
    files
        The snapshots; by default the package's small copy of the cylinder wake.
    output
        The folder to write into.
    high_reynolds
        A second flow, such as the wake at a Reynolds number of 800.
    """
    from fewsense.errors import FewsenseError
    from fewsense.files.fields import input_paths, open_fields
    from fewsense.studies.sparse_reconstruction import run

    reading = reading or FieldOptions()
    inputs = reading.inputs(list(files)) if files else []
    inputs += input_paths(high_reynolds) if high_reynolds else []
    if any(path.suffix == ".csv" and path.parent.resolve() == output.resolve() for path in inputs):
        raise FewsenseError(f"The study's tables could replace inputs in {output}. Name another.")
    fields = reading.open(list(files)) if files else None
    second = open_fields(high_reynolds) if high_reynolds else None
    output.mkdir(parents=True, exist_ok=True)
    print(*run(output, fields, second), sep="\n")
