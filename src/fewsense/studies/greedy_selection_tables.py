"""The experiments of the greedy-selection study, each as a table."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from fewsense.bases import pod
from fewsense.estimation.linear import Estimator
from fewsense.placement.place import Placement, place
from fewsense.priors import Prior
from fewsense.problems.checkerboard import checkerboard
from fewsense.problems.interval import (
    equispaced,
    exact_stability,
    interval,
    sines,
    sufficient_count,
)
from fewsense.progress import track
from fewsense.sensors import Sensors

PURSUITS = ("collective-omp", "worst-case-omp")
METHODS = (*PURSUITS, "collective-conditioned", "worst-case-conditioned", "beta")
TARGETS = (0.5, 0.7, 0.9)
# Radii as multiples of 1 / n. A box is blind to the last mode at 1, and a hat at 2.
RADII = (0.02, 0.1, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.4, 1.6, 1.8, 2.0, 2.4)
BOARD_TARGET = 0.7


@dataclass(frozen=True)
class Sizes:
    """How large the experiments are.

    Attributes:
        modes: n in the experiments that fix it.
        cells: the dictionary of points is j / cells; the averages have a fifth as many.
        draws: how many random layouts stand behind a median; a tenth as many on the checkerboard.
    """

    modes: int = 20
    all_modes: tuple[int, ...] = (5, 10, 20, 30, 40)
    cells: int = 10_000
    draws: int = 101
    nodes: int = 65
    seeds: int = 5


def convergence(sizes: Sizes) -> pd.DataFrame:
    """Return β and r after each point value, with each pursuit's position and theorem."""
    points, tables = Sensors.points(interval(sizes.cells)), []
    for modes in track(sizes.all_modes, "Pursuits on the interval", len(sizes.all_modes)):
        basis, counts = sines(points.space, modes), range(1, 4 * modes + 1)
        x = points.positions[:, 0]
        # Φ = Σ (GΦ)_j ω_j, and ‖ω_j‖² = x(1 − x). With Ψ = Φ the theorems' second terms vanish.
        size = np.linalg.norm(points.space.apply(basis.modes), axis=0) @ np.sqrt(x * (1 - x))
        for method, factor in zip(PURSUITS, (1, modes**2), strict=True):
            history = place(Prior.pbdw(basis), points, method, len(counts)).history
            history["position"] = x[history.pop("candidate")]
            history["theorem"] = 4 * factor * size**2 / (history.sensors + 1)
            tables.append(history.assign(method=method, modes=modes))
        drawn = np.random.default_rng(0).random((sizes.draws, len(counts)))
        even = [exact_stability(equispaced(count), modes) for count in counts]
        chance = [np.median([exact_stability(p[:m], modes) for p in drawn], axis=0) for m in counts]
        for method, values in (("equispaced", even), ("random", chance)):
            table = pd.DataFrame(values, columns=["beta", "r"])
            tables.append(table.assign(sensors=counts, method=method, modes=modes))
    return pd.concat(tables)[["modes", "method", "sensors", "beta", "r", "position", "theorem"]]


def sensors_needed(steps: pd.DataFrame, sizes: Sizes) -> pd.DataFrame:
    """Return the fewest point values that reach each target, and the poster's sufficient count."""
    rows = []
    for modes, target in product(sizes.all_modes, TARGETS):
        reached = steps[(steps.modes == modes) & (steps.beta >= target)]
        first = reached.groupby("method").sensors.min()
        counts = {method: first[method] for method in (*PURSUITS, "equispaced")}
        counts["random"] = np.median([_draws_needed(modes, target, s) for s in range(sizes.draws)])
        counts["bound"] = sufficient_count(modes, target)
        rows += [(modes, target, method, int(count)) for method, count in counts.items()]
    return pd.DataFrame(rows, columns=["modes", "target", "method", "sensors"])


def _draws_needed(modes: int, target: float, seed: int) -> int:
    """Return the shortest start of a random sequence of points that reaches the target."""
    points = np.random.default_rng(seed).random(64 * modes)
    counts = range(len(points))
    return bisect_left(counts, target, modes, key=lambda m: exact_stability(points[:m], modes)[0])


def exchanged(sizes: Sizes) -> pd.DataFrame:
    """Return β of every method with few point values to spare."""
    points, modes, rows = Sensors.points(interval(sizes.cells // 5)), sizes.modes, []
    prior = Prior.pbdw(sines(points.space, modes))
    for count in (modes, 5 * modes // 4, 3 * modes // 2, 2 * modes):
        rows += [(count, method, place(prior, points, method, count).beta) for method in METHODS]
        rows.append((count, "equispaced", exact_stability(equispaced(count), modes)[0]))
    return pd.DataFrame(rows, columns=["sensors", "method", "beta"]).assign(modes=modes)


def radii(sizes: Sizes) -> pd.DataFrame:
    """Return β against the radius of averages whose supports lie inside the interval."""
    space, modes, tables = interval(sizes.cells // 5), sizes.modes, []
    prior, x = Prior.pbdw(sines(space, modes)), space.points[:, 0]
    cases = list(product(("hat", "box"), np.array(RADII) / modes))
    for kernel, radius in track(cases, "Averages on the interval", len(cases)):
        centres = x[np.abs(x - 0.5) <= 0.5 - radius + 1e-12]
        averages = Sensors.averages(space, centres, radius, kernel=kernel)
        for method in PURSUITS:
            history = place(prior, averages, method, 2 * modes).history
            shown = history[history.sensors.isin([modes, 3 * modes // 2, 2 * modes])]
            tables.append(shown.assign(kernel=kernel, radius=radius, method=method, modes=modes))
    return pd.concat(tables)[["modes", "kernel", "radius", "method", "sensors", "beta"]]


def board(sizes: Sizes) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each method's needs on the checkerboard, and its sites for the first seed.

    `error_over_bound` is the largest ‖u − u*‖ β / dist(u, V_n) among 50 unseen fields.
    """
    rows, sites, hats = [], [], None
    for seed in track(range(sizes.seeds), "The checkerboard", sizes.seeds):
        problem = checkerboard(250, sizes.nodes, seed)
        hats = hats or Sensors.averages(problem.space, radius=4 / (sizes.nodes - 1))
        prior = Prior.pbdw(pod(problem.snapshots[:200], hats.space, sizes.modes))
        unseen = problem.snapshots[200:]
        for method, placement in _placements(prior, hats, sizes.draws // 10 + 1):
            sensors = placement.sensors
            errors = hats.space.norms(
                Estimator(prior, sensors)(sensors.read(unseen)).field - unseen
            )
            share = np.max(errors / placement.stability.bound(unseen))
            rows.append((seed, method, len(sensors), placement.beta, share))
            if seed == 0:
                x, y = sensors.positions.T
                sites.append(placement.history.assign(method=method, x=x, y=y))
    needs = pd.DataFrame(rows, columns=["seed", "method", "sensors", "beta", "error_over_bound"])
    return needs, pd.concat(sites)[["method", "sensors", "x", "y", "beta", "r"]]


def _placements(prior: Prior, hats: Sensors, draws: int) -> Iterator[tuple[str, Placement]]:
    for method in METHODS:
        yield method, place(prior, hats, method, until_beta=BOARD_TARGET)
    drawn = [place(prior, hats, "random", until_beta=BOARD_TARGET, seed=s) for s in range(draws)]
    yield "random", sorted(drawn, key=lambda placement: len(placement.chosen))[draws // 2]
