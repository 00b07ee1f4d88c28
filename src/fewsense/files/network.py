"""A table of installed sensors, such as the one that `fewsense sites` writes."""

from pathlib import Path

import pandas as pd

from fewsense.files.columns import roles
from fewsense.files.regions import read_places
from fewsense.files.request import Request
from fewsense.files.sheets import read_sheet


def read_network(path: Path) -> pd.DataFrame:
    """Return each sensor's coordinates, and its name and kind where the table has them."""
    network = pd.DataFrame({name: column.values for name, column in read_places(path).items()})
    sheet = read_sheet(path, Request())
    headers = {header.casefold(): column for column, header in enumerate(sheet.header)}
    texts = {"name": headers.get("name", roles(sheet).station), "kind": headers.get("kind")}
    return network.assign(
        **{
            name: sheet.text(column).to_numpy()
            for name, column in texts.items()
            if column is not None
        }
    )
