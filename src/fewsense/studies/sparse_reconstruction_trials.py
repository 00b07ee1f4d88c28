"""The experiments of the sparse-reconstruction study, each returning a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fewsense.arrays import Indices, Matrix
from fewsense.assessment.recovery import coherence, condition_number, elm_k95, pod_k95
from fewsense.bases import Basis, autoencoder, elm, pod
from fewsense.estimation.linear import Estimator
from fewsense.placement.place import place
from fewsense.priors import Prior
from fewsense.progress import track
from fewsense.sensors.sensors import Sensors, selection
from fewsense.space import Space

POD, POD_WITH_MEAN = "POD", "POD, mean kept"
PAPER_ELM, COMPACT_ELM = "ELM, paper's scale", "ELM, default scale"
SCALES = {PAPER_ELM: "paper", COMPACT_ELM: "compact"}
REPEATS, ELM_DRAWS = 10, 20
# K* and P*, as the paper spans them for each basis.
POD_GRID = (range(1, 7), range(1, 13))
ELM_GRID = ((1, 1.5, 2, 2.5, 3), (1, 1.5, 2, 2.5, 3, 4, 6))
# Errors are shares of the fluctuations' energy. Below this they are the arithmetic's.
LEAST_ERROR = 1e-24


@dataclass(frozen=True, eq=False)
class Flow:
    """Snapshots by their coordinates in an orthonormal basis of their span.

    Norms, POD and the ELM's normal weights are the same there as among the fields, so thousands of
    trials take no work on whole fields.
    """

    span: Basis
    snapshots: Matrix

    @classmethod
    def of(cls, rows: Matrix, space: Space) -> "Flow":
        span = pod(rows, space, centre=False)
        return cls(span, span.project(rows))

    @cached_property
    def space(self) -> Space:
        return Space(np.arange(len(self.span), dtype=float))

    @cached_property
    def k95(self) -> dict[str, int]:
        """Each basis's K95. With the mean kept, K* stays that of the fluctuations.

        An ELM that never reaches the error of POD counts with as many modes as snapshots.
        """
        counts = dict.fromkeys((POD, POD_WITH_MEAN), pod_k95(self.snapshots, self.space))
        for kind, scale in SCALES.items():
            found = elm_k95(self.snapshots, self.space, draws=ELM_DRAWS, scale=scale)
            counts[kind] = found or len(self.snapshots)
        return counts

    @cached_property
    def pods(self) -> dict[str, Basis]:
        return {
            kind: pod(self.snapshots, self.space, centre=kind == POD)
            for kind in (POD, POD_WITH_MEAN)
        }

    @cached_property
    def entries(self) -> Indices:
        """The values that a sensor may read: as in the paper, one component at one point."""
        return np.flatnonzero(self.span.space.valid)

    @cached_property
    def _energy(self) -> float:
        return float(self.snapshots.var(axis=0).sum())

    def basis(self, kind: str, modes: int, seed: int = 0) -> Basis:
        if kind in self.pods:
            return self.pods[kind].leading(modes)
        return elm(self.snapshots, self.space, modes, scale=SCALES[kind], seed=seed)

    def layout(self, seed: int) -> Indices:
        """Return a random order of the entries; a layout of P sensors is its start."""
        return np.random.default_rng(seed).permutation(self.entries)

    def sensors(self, entries: Indices) -> Sensors:
        """Return the sensors at some entries of the field, as functionals of the coordinates."""
        matrix = sparse.csr_array(self.span.at(entries).T)
        return Sensors(self.space, matrix, np.zeros((len(entries), 1)))

    def coefficients(self, basis: Basis, entries: Indices | None) -> Matrix:
        """Return the least-squares coefficients from some entries, or from the whole field."""
        if entries is None:
            sensors, readings = Sensors.points(self.space), self.snapshots
        else:
            sensors, readings = self.sensors(entries), self.snapshots @ self.span.at(entries)
        plain = Basis(self.space, basis.modes, mean=basis.mean)  # least norm where P < K
        return Estimator(Prior.gappy(plain), sensors)(readings).coefficients

    def error(self, basis: Basis, entries: Indices | None = None, part: Any = slice(None)) -> float:
        """Return the mean square error of some snapshots over the fluctuations' mean square."""
        missed = (self.snapshots - basis.fields(self.coefficients(basis, entries)))[part]
        return max(float(np.square(missed).sum(axis=1).mean()) / self._energy, LEAST_ERROR)

    def whole(self, basis: Basis) -> Basis:
        """Return a basis of the coordinates as one of the fields."""
        modes = self.span.combine(basis.modes)
        known = {"variances": basis.variances, "orthonormal": basis.orthonormal}
        return Basis(self.span.space, modes, mean=self.span.combine(basis.mean), **known)

    def probes(self, entries: Indices) -> Sensors:
        """Return the sensors at some entries, as functionals of the fields."""
        space = self.span.space
        positions = space.points[entries // space.components]
        return Sensors(space, selection(entries, space.size), positions)


def mode_counts(most: int) -> list[int]:
    """Return about fifteen numbers of modes, closer together among the small ones."""
    return np.unique(np.geomspace(1, max(most, 1), 17).round().astype(int)).tolist()


def error_against_modes(flow: Flow) -> pd.DataFrame:
    """Return POD's error, and the ELM's training and projection errors over twenty draws."""
    rows = []
    counts = mode_counts(len(flow.snapshots) - 2)
    for modes in track(counts, "Error against the number of modes", len(counts)):
        error = np.sqrt(flow.error(flow.basis(POD, modes)))
        rows.append((POD, modes, error, error))
        for kind, scale in SCALES.items():
            networks = [
                autoencoder(flow.snapshots, flow.space, modes, scale=scale, seed=seed)
                for seed in range(ELM_DRAWS)
            ]
            training = np.sqrt([network.training_error for network in networks]).mean()
            projection = np.sqrt([flow.error(network.basis) for network in networks[:5]]).mean()
            rows.append((kind, modes, training, projection))
    return pd.DataFrame(rows, columns=["basis", "modes", "training", "projection"])


def error_map(flow: Flow, kind: str, varied: str = "layout") -> pd.DataFrame:
    """Return ε₁ and ε₂ over K* and P*, for ten layouts or for ten draws of the ELM's weights."""
    k95, (mode_ratios, sensor_ratios) = flow.k95[kind], ELM_GRID if kind == PAPER_ELM else POD_GRID
    # A basis of the whole span has no error to divide by.
    most = max(len(flow.pods[POD]) - 1, min(k95, len(flow.snapshots)))
    rows, trials = [], _trials(varied)
    for draw, layouts in track(trials, f"{kind}: errors by {varied}", len(trials)):
        # One yardstick for both PODs, so that their ε₁ can be compared.
        reference = flow.error(flow.basis(POD if kind in flow.pods else kind, k95, draw))
        orders = {seed: flow.layout(seed) for seed in layouts}
        for k_star, modes in _counts(mode_ratios, k95, most):
            basis = flow.basis(kind, modes, draw)
            floor = flow.error(basis)
            for p_star, count in _counts(sensor_ratios, k95, len(flow.entries)):
                for seed, order in orders.items():
                    error = flow.error(basis, order[:count])
                    where = (kind, varied, seed + draw, k_star, p_star, modes, count)
                    rows.append((*where, error, error / reference, error / floor))
    names = "basis varied seed k_star p_star modes sensors error epsilon_1 epsilon_2"
    return pd.DataFrame(rows, columns=names.split())


def _trials(varied: str) -> list[tuple[int, Sequence[int]]]:
    """Return each draw of the weights, with the layouts to try it on."""
    return [(0, range(REPEATS))] if varied == "layout" else [(k, [0]) for k in range(REPEATS)]


def _counts(ratios: Sequence[float], k95: int, most: int) -> Iterator[tuple[float, int]]:
    for ratio in ratios:
        if ratio == 1 or round(ratio * k95) <= most:
            yield ratio, min(round(ratio * k95), most)


@dataclass(frozen=True, eq=False)
class Contrast:
    """The best and the worst of ten random layouts for one basis, and what each rebuilds."""

    kind: str
    basis: Basis
    exact: Matrix
    entries: dict[str, Indices]
    coefficients: dict[str, Matrix]
    table: pd.DataFrame


def contrast(flow: Flow, kind: str, k_star: int, p_star: int) -> Contrast:
    """Return a good and a bad layout at one point of the map."""
    k95 = flow.k95[kind]
    basis = flow.basis(kind, min(k_star * k95, len(flow.snapshots) - 1))
    layouts = [flow.layout(seed)[: p_star * k95] for seed in range(REPEATS)]
    errors, whole = [flow.error(basis, entries) for entries in layouts], flow.whole(basis)
    table = pd.DataFrame(
        {
            "basis": kind,
            "seed": range(REPEATS),
            "modes": len(basis),
            "sensors": len(layouts[0]),
            "error": errors,
            "coherence": [coherence(whole, flow.probes(each)) for each in layouts],
            "condition": [condition_number(whole, flow.probes(each)) for each in layouts],
        }
    )
    entries = {"best": layouts[np.argmin(errors)], "worst": layouts[np.argmax(errors)]}
    found = {name: flow.coefficients(basis, each) for name, each in entries.items()}
    return Contrast(kind, whole, flow.coefficients(basis, None), entries, found, table)


def optimised_against_random(flow: Flow, kind: str, k_star: int) -> pd.DataFrame:
    """Return the least-squares error from P = K to 4K sensors, chosen or random."""
    basis = flow.basis(kind, min(k_star * flow.k95[kind], len(flow.snapshots) - 1))
    counts = [count for _, count in _counts((1, 1.5, 2, 3, 4), len(basis), len(flow.entries))]
    span = Basis(flow.space, np.linalg.qr(basis.modes.T).Q.T, orthonormal=True)
    prior = Prior.gappy(flow.whole(span))
    candidates = flow.probes(flow.entries)
    chosen = flow.entries[place(prior, candidates, "qr", counts[-1]).chosen]
    orders, floor, rows = [flow.layout(seed) for seed in range(REPEATS)], flow.error(basis), []
    for count in counts:
        chance = np.quantile([flow.error(basis, order[:count]) for order in orders], [0, 0.5, 1])
        rows.append((kind, len(basis), count, floor, flow.error(basis, chosen[:count]), *chance))
    names = "basis modes sensors projection optimised random_best random_median random_worst"
    return pd.DataFrame(rows, columns=names.split())


def held_out_against_training(flow: Flow) -> pd.DataFrame:
    """Return the median errors, with 2K random sensors, of bases learned from the first half."""
    half = len(flow.snapshots) // 2
    training, rows = flow.snapshots[:half], []
    orders = [flow.layout(seed) for seed in range(REPEATS)]
    makers: dict[str, Callable[[int], Basis]] = {
        POD: pod(training, flow.space).leading,
        PAPER_ELM: lambda modes: elm(training, flow.space, modes, scale="paper"),
        COMPACT_ELM: lambda modes: elm(training, flow.space, modes),
    }
    for kind, make in track(makers.items(), "Held-out against training error", len(makers)):
        for modes in mode_counts(half - 2):
            basis = make(modes)
            errors = [
                np.median([flow.error(basis, order[: 2 * modes], part) for order in orders])
                for part in (slice(half), slice(half, None))
            ]
            rows.append((kind, modes, min(2 * modes, len(flow.entries)), *errors))
    return pd.DataFrame(rows, columns=["basis", "modes", "sensors", "training", "held_out"])
