"""The demo: a few probes rebuild the wake of a cylinder, at times that the fit has not seen."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from fewsense.errors import FewsenseError, listed
from fewsense.files.atomic import PathLike
from fewsense.files.model_file import save
from fewsense.files.output import write_fields, write_sites
from fewsense.files.tables import write_table
from fewsense.fitting.fit import fit
from fewsense.model import Model, Result
from fewsense.problems.wake import load_wake
from fewsense.report import plot
from fewsense.report.trial import noisy_readings
from fewsense.studies.outputs import write_output

SENSORS = 4
# In units of the stream's speed.
NOISE = 0.01
EXAMPLES = 140
FILES = {
    "demo.png": "truth, estimate, error and sensors",
    "earlier.nc": "the earlier snapshots, from which the model learned",
    "later.nc": "the later snapshots, on which it was tested",
    "wake.fewsense": "the model",
    "sites.csv": "where the sensors go",
    "readings.csv": "their noisy readings of the later snapshots",
}


@dataclass(frozen=True, eq=False)
class Demo:
    """The model, and its scores on the later snapshots."""

    model: Model
    scores: pd.DataFrame
    tested: int


def run(folder: PathLike) -> Demo:
    """Fit on the earlier snapshots, test on the later ones, and write `FILES` into a folder."""
    folder = _prepared(Path(folder))
    wake = load_wake()
    earlier, later = wake.isel(time=slice(EXAMPLES)), wake.isel(time=slice(EXAMPLES, None))
    model = fit(earlier, SENSORS, noise=NOISE)
    truth, samples = model.layout.examples(later)
    readings = model.channels.table(noisy_readings(model, truth, seed=0), samples)
    write_output(folder, "demo", _picture(model, later, model.reconstruct(readings)))
    write_fields(earlier, folder / "earlier.nc")
    write_fields(later, folder / "later.nc")
    save(model, folder / "wake.fewsense")
    write_sites(model.sites, folder / "sites.csv")
    write_table(readings, folder / "readings.csv")
    return Demo(model, model.evaluate(later), truth.samples)


def _prepared(folder: Path) -> Path:
    """Return the folder, once it is clear that only an earlier demo's files will be replaced."""
    if folder.exists() and not folder.is_dir():
        raise FewsenseError(f"{folder} is a file. Name a folder for the demo's files.")
    present = [name for name in FILES if (folder / name).exists()]
    if present and "demo.png" not in present:
        raise FewsenseError(
            f"The demo would overwrite {listed(present)} in {folder}. Name another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _picture(model: Model, truth: xr.Dataset, result: Result) -> Figure:
    figure = Figure(figsize=(10.5, 5.0), layout="constrained")
    axes = figure.subplots(2, 2, sharex=True, sharey=True)
    shown = [axes[0, 0], axes[0, 1], axes[1, 1]]
    plot.comparison(model, truth, result, sample=-1, variable="v", axes=shown)
    plot.sites(model, variable="v", ax=axes[1, 0])
    for ax in axes.flat:
        ax.label_outer()
    figure.suptitle(
        f"The wake of a cylinder at a time not seen in training, from {SENSORS} noisy probes"
    )
    return figure
