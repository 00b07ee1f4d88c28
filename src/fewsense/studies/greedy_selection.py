"""Binev, Cohen, Mula and Nichols, "Greedy measurement selection for state estimation"."""

from pathlib import Path

from fewsense.parallel import one_blas_thread
from fewsense.studies import greedy_selection_figures as draw
from fewsense.studies import greedy_selection_tables as measure
from fewsense.studies.greedy_selection_tables import Sizes
from fewsense.studies.outputs import write_output


def run(folder: Path, sizes: Sizes | None = None) -> list[Path]:
    """Write the poster's experiments into a folder as CSV and PNG, and return the files."""
    sizes = sizes or Sizes()
    folder.mkdir(parents=True, exist_ok=True)
    with one_blas_thread():
        steps = measure.convergence(sizes)
        needs, sites = measure.board(sizes)
        tables = {
            "convergence": steps,
            "sensors-needed": measure.sensors_needed(steps, sizes),
            "exchange": measure.exchanged(sizes),
            "radius": measure.radii(sizes),
            "checkerboard": needs,
            "checkerboard-sites": sites,
        }
    figures = {
        "convergence": draw.convergence(steps, sizes.modes),
        "sensors-needed": draw.sensors_needed(tables["sensors-needed"]),
        "positions": draw.positions(steps, sizes.modes),
        "radius": draw.radii(tables["radius"]),
        "checkerboard": draw.board(needs, sites),
    }
    return [write_output(folder, *each) for each in (*tables.items(), *figures.items())]
