"""Al Mamun, Lu and Jayaraman, "Extreme Learning Machines as Encoders for Sparse Reconstruction".

Their experiments, on the cylinder wake or on any fields, and then two that they leave open.
"""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from fewsense.errors import FewsenseError
from fewsense.files.atomic import check_output
from fewsense.labels import describe
from fewsense.parallel import one_blas_thread
from fewsense.problems.wake import load_wake
from fewsense.studies import sparse_reconstruction_figures as figures
from fewsense.studies import sparse_reconstruction_trials as trials
from fewsense.studies.outputs import write_output
from fewsense.studies.sparse_reconstruction_trials import (
    COMPACT_ELM,
    PAPER_ELM,
    POD,
    POD_WITH_MEAN,
    Flow,
)

FEWEST_SNAPSHOTS, MOST_SNAPSHOTS = 8, 300
SOLVER_FACTS = ("reynolds", "strouhal", "mean_drag")

Outputs = Iterator[tuple[str, Figure | pd.DataFrame]]


def run(
    folder: Path, fields: xr.Dataset | None = None, high_reynolds: xr.Dataset | None = None
) -> list[Path]:
    """Write the study's figures and tables into an existing folder, and return their paths.

    Args:
        fields: the snapshots; by default the package's small copy of the wake at Re = 100. Of more
            than 300, evenly spaced ones are used. Variables count as they are, without scaling.
        high_reynolds: a second flow for the paper's Appendix C, such as the wake at Re = 800.
    """
    check_output(Path(folder) / "summary.csv")
    given = {"main": load_wake() if fields is None else fields, "high-reynolds": high_reynolds}
    datasets = {name: data for name, data in given.items() if data is not None}
    flows = {name: _flow(data) for name, data in datasets.items()}
    with one_blas_thread():
        facts = {name: _facts(flows[name], data) for name, data in datasets.items()}
        summary = pd.DataFrame(facts, dtype=object).rename_axis("quantity").reset_index()
        outputs = [("summary", summary), *_paper(flows["main"]), *_open_questions(flows["main"])]
        if high_reynolds is not None:
            outputs += _high_reynolds(flows["high-reynolds"])
    return [write_output(Path(folder), name, output) for name, output in outputs]


def _flow(fields: xr.Dataset) -> Flow:
    layout, examples = describe(fields)
    if examples.samples < FEWEST_SNAPSHOTS:
        raise FewsenseError(
            f"The study needs at least {FEWEST_SNAPSHOTS} snapshots, but got {examples.samples}."
        )
    step = -(-examples.samples // MOST_SNAPSHOTS)
    rows = examples.only(slice(None, None, step)).rows()
    return Flow.of(rows, layout.space(examples))


def _facts(flow: Flow, fields: xr.Dataset) -> dict[str, object]:
    removed, kept = (flow.pods[kind].variances for kind in (POD, POD_WITH_MEAN))
    return {
        **{name: fields.attrs[name] for name in SOLVER_FACTS if name in fields.attrs},
        "snapshots": len(flow.snapshots),
        "values": len(flow.entries),
        **{f"energy of {k} mode(s)": removed[:k].sum() / removed.sum() for k in (1, 2, 5)},
        "energy of 1 mode, mean kept": kept[0] / kept.sum(),
        **{
            f"K95 of {kind}": f"{count} or more" if count == len(flow.snapshots) else count
            for kind, count in flow.k95.items()
            if kind != POD_WITH_MEAN
        },
    }


def _paper(flow: Flow) -> Outputs:
    yield "pod-modes", figures.pod_modes(flow)
    yield "pod-coefficients", figures.pod_coefficients(flow)
    errors = trials.error_against_modes(flow)
    yield "error-against-modes", errors
    label = "error norm / fluctuation norm"
    yield "error-against-modes", figures.error_curves(errors, "training", "projection", label)
    maps = {
        "pod": trials.error_map(flow, POD),
        "elm-layouts": trials.error_map(flow, PAPER_ELM),
        "elm-draws": trials.error_map(flow, PAPER_ELM, "draw"),
        "default-elm-layouts": trials.error_map(flow, COMPACT_ELM),
        "default-elm-draws": trials.error_map(flow, COMPACT_ELM, "draw"),
    }
    yield from _drawn(maps, "map")
    kept = trials.error_map(flow, POD_WITH_MEAN)
    panels = {"mean removed": maps["pod"], "mean kept": kept}
    yield "map-mean", figures.error_maps(panels, "POD, mean of ten layouts")
    yield "maps", pd.concat([*maps.values(), kept])
    square = maps["pod"].query("k_star == p_star")
    worst = int(square["k_star"].iloc[square["epsilon_2"].argmax()])
    contrasts = {
        "layouts-pod": trials.contrast(flow, POD, 3, 3),
        "layouts-pod-worst": trials.contrast(flow, POD, worst, worst),
        "layouts-pod-oversampled": trials.contrast(flow, POD, 5, 10),
        "layouts-elm": trials.contrast(flow, PAPER_ELM, 2, 3),
    }
    yield from ((name, figures.layouts(flow, each)) for name, each in contrasts.items())
    yield "layouts", pd.concat([each.table for each in contrasts.values()])


def _open_questions(flow: Flow) -> Outputs:
    cases = {POD: 3, COMPACT_ELM: 1, PAPER_ELM: 1}
    placed = pd.concat([trials.optimised_against_random(flow, *case) for case in cases.items()])
    yield "placement", placed
    yield "placement", figures.placement(placed)
    errors = trials.held_out_against_training(flow)
    yield "held-out", errors
    label = "mean square error / variance, from 2K sensors"
    yield "held-out", figures.error_curves(errors, "training", "held_out", label)


def _high_reynolds(flow: Flow) -> Outputs:
    maps = {"pod": trials.error_map(flow, POD), "elm": trials.error_map(flow, PAPER_ELM)}
    yield from _drawn(maps, "high-reynolds-map")
    yield "high-reynolds-maps", pd.concat(maps.values())


def _drawn(maps: dict[str, pd.DataFrame], prefix: str) -> Outputs:
    for name, table in maps.items():
        title = f"{table['basis'].iloc[0]}, K95 = {table['modes'].min()}"
        yield f"{prefix}-{name}", figures.error_maps(figures.worst_best_mean(table), title)
