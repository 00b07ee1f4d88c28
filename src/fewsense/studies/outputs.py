"""A study's tables and figures, written into its folder."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from fewsense.files.atomic import replacing
from fewsense.files.tables import write_table


def write_output(folder: Path, name: str, output: Figure | pd.DataFrame) -> Path:
    """Write a table as NAME.csv or a figure as NAME.png, and return the path."""
    if isinstance(output, pd.DataFrame):
        write_table(output, path := folder / f"{name}.csv", index=False)
        return path
    with replacing(path := folder / f"{name}.png") as scratch:
        output.savefig(scratch, dpi=100)
    return path
