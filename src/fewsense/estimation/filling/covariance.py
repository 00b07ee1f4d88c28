"""Expectation-maximisation on a covariance: between points, or between snapshots.

The rows of a table are Gaussian with a precision P that is learned. The columns have a sparse
precision Q that ties neighbours together, or none. The gaps minimise tr(P X Q Xᵀ).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.estimation.filling.neighbours import Neighbours, among_missing
from fewsense.estimation.filling.trial import Attempt, Trial
from fewsense.progress import track
from fewsense.snapshots.tiling import even

Operator = Callable[[Vector], Vector]
# Takes the values, which it refills in place, and a ridge.
Round = Callable[[Matrix, float], None]

# A covariance spans at most this many entries, or snapshots, so that the cost is linear.
PATCH = 200
WINDOW = 400
DRAWS = 2
# Samples count as a series if successive ones correlate by more than this.
SERIAL = 0.2
# Added to the graph Laplacian: a neighbour's pull fades over about 1/√SCREENING steps.
SCREENING = 1e-4
RIDGES = 0.4 ** np.arange(24)
STEPS = 5
# A round moves the gaps only part of the way, since P was learned from their old values.
OVERSHOOT = 1.5


def between_points(trial: Trial) -> Attempt:
    """Learn the covariance of nearby points, at the same time and the times before and after."""
    centred = trial.start - trial.start.mean(axis=0)
    serial = bool(np.vdot(centred[1:], centred[:-1]) > SERIAL * np.vdot(centred, centred))

    def stacked(values: np.ndarray) -> np.ndarray:
        return np.vstack([np.roll(values, lag, axis=0).T for lag in (0, 1, -1)[: 1 + 2 * serial]])

    def prepared(missing: Mask) -> Round:
        patches = [p for p in even(missing.shape[1], PATCH) if missing[:, p].any()]
        tables = [Table(stacked(missing[:, patch])) for patch in patches]

        def refill(filled: Matrix, ridge: float) -> None:
            for patch, table in zip(patches, tables, strict=True):
                rows = table.refilled(stacked(filled[:, patch]), ridge)
                filled[:, patch] = rows[: patch.stop - patch.start].T

        return refill

    return _annealed("covariance between points" + " and adjacent times" * serial, trial, prepared)


def between_snapshots(trial: Trial) -> Attempt:
    """Learn how the snapshots' slopes covary, and continue each smoothly into its gaps."""
    links = trial.neighbours.links
    ties = sparse.csr_array(sparse.diags_array(links.sum(axis=1) + SCREENING) - links)

    def prepared(missing: Mask) -> Round:
        # Each point is one draw, and a covariance needs several draws for each snapshot.
        length = int(np.clip(missing.shape[1] // DRAWS, 8, WINDOW))
        windows = [w for w in even(len(missing), length) if missing[w].any()]
        tables = [
            Table(missing[w], ties, _smoother(ties, missing[w], trial.neighbours)) for w in windows
        ]

        def refill(filled: Matrix, ridge: float) -> None:
            for window, table in zip(windows, tables, strict=True):
                filled[window] = table.refilled(filled[window], ridge)

        return refill

    return _annealed("covariance between snapshots, with neighbouring points", trial, prepared)


def _annealed(label: str, trial: Trial, prepared: Callable[[Mask], Round]) -> Attempt:
    """Lower the ridge from round to round, for as long as the hidden values come out better."""
    filled, refill = trial.start.copy(), prepared(trial.unseen)
    least, chosen, best, failures = np.inf, RIDGES[0], trial.start[trial.unseen], 0
    for ridge in track(RIDGES, "Learning the covariance", len(RIDGES)):
        refill(filled, ridge)
        error = float(np.mean((filled[trial.hidden] - trial.truth) ** 2))
        failures = 0 if error < 0.99 * least else failures + 1
        if error < least:
            least, chosen, best = error, ridge, filled[trial.unseen]
        if failures == 2:
            break
    filled[trial.unseen] = best

    def finish() -> Matrix:
        final, refill = trial.revealed(filled), prepared(trial.missing)
        for _ in range(3):
            refill(final, chosen)
        return final

    return Attempt(label, filled[trial.hidden], finish)


@dataclass(eq=False)
class Table:
    """Where a table's gaps are. `ties` is Q, and `smoother` about its inverse within the gaps."""

    missing: Mask
    ties: sparse.csr_array | None = None
    smoother: Operator = np.asarray
    unexplained: Vector | None = None

    def refilled(self, values: Matrix, ridge: float) -> Matrix:
        """Return the values after one round: P from all of them, then the gaps from P."""
        from scipy.sparse.linalg import LinearOperator, cg

        gaps, counts = self._gaps, self.missing.sum(axis=1)
        centred = values - values.mean(axis=1, keepdims=True)
        pulled = centred if self.ties is None else centred @ self.ties
        precision = self._precision(pulled @ centred.T, ridge)
        scales, scratch = np.repeat(1 / np.diag(precision), counts), np.zeros(values.shape)

        def product(step: Vector) -> Vector:
            scratch.put(gaps, step)
            return self._tied_at_gaps @ (precision @ scratch).ravel()

        shape = (len(gaps), len(gaps))
        # A few conjugate-gradient steps are enough, since the next round goes on from them.
        step, _ = cg(
            LinearOperator(shape, product, dtype=float),
            -(precision @ pulled).take(gaps),
            M=LinearOperator(shape, lambda rest: scales * self.smoother(rest), dtype=float),
            maxiter=STEPS,
            rtol=0.03,
        )
        scratch.put(gaps, OVERSHOOT * step)
        return values + scratch

    @cached_property
    def _gaps(self) -> Indices:
        return np.flatnonzero(self.missing)

    @cached_property
    def _tied_at_gaps(self) -> sparse.csr_array:
        """The matrix that takes a flat table X to the values of X Q in the gaps."""
        length = self.missing.shape[1]
        ties = sparse.eye_array(length, format="csr") if self.ties is None else self.ties
        rows, columns = np.divmod(self._gaps, length)
        picked = ties[columns]
        entries = picked.indices + np.repeat(rows * length, np.diff(picked.indptr))
        return sparse.csr_array(
            (picked.data, entries, picked.indptr), (len(rows), self.missing.size)
        )

    def _precision(self, scatter: Matrix, ridge: float) -> Matrix:
        """Return P, given the scatter of the filled rows.

        A filled value is less spread than a true one, so each adds its variance 1/P[i, i] from the
        last round: the mean-field form of the expectation step. That round's larger ridge inflated
        the variance, and half of it measures better than all or none.
        """
        own, draws = np.diag(scatter), self.missing.shape[1]
        added = ridge * (own + 0.01 * (own.mean() or 1.0))
        if self.unexplained is not None:
            added += self.missing.sum(axis=1) * self.unexplained / 2
        precision = draws * np.linalg.inv(scatter + np.diag(added))
        self.unexplained = 1 / np.diag(precision)
        return (precision + precision.T) / 2


def _smoother(ties: sparse.csr_array, missing: Mask, neighbours: Neighbours) -> Operator:
    """Return the solver of Q within the gaps, cut into tiles so that its factors stay sparse."""
    from scipy.sparse.linalg import splu

    tile, parts = 2**15 if neighbours.dimensions < 3 else 2**10, ties.tocoo()
    kept = parts.row // tile == parts.col // tile
    tiled = sparse.csr_array((parts.data[kept], (parts.row[kept], parts.col[kept])), parts.shape)
    return splu(
        sparse.csc_array(among_missing(tiled, missing).T),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0.0,
        relax=1,
        panel_size=1,
        options={"SymmetricMode": True},
    ).solve
