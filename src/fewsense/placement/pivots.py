"""The `qr` criterion: column pivots of the modes, then d-optimal once every mode is seen."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.parallel import blocks, for_blocks, in_threads, spans
from fewsense.placement.conditioning import CANCELLATION
from fewsense.placement.criteria import DOptimal
from fewsense.placement.problem import Criterion, Problem
from fewsense.placement.shortlist import Shortlisted
from fewsense.priors import Prior

# Below this many values, one product with all columns is cheaper than keeping leaders.
SMALL = 2**20
# One column in so many is a leader, and one in so many is in the sample that finds their bound.
LEADERS_IN, SAMPLE_STEP = 32, 127


class Qr(Criterion):
    """‖b on the null space of F‖² / d; for a site of several rows, the volume that they add."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.basis = problem.prior.basis.leading(problem.leading)
        self.pivots = Pivots(self.observed, problem) if problem.candidates.width == 1 else None

    def scores(self, chosen: Sequence[int], allowed: Mask) -> tuple[Indices, Vector]:
        if self.pivots is not None and self.pivots.follow(chosen):
            found = self.pivots.scores(allowed)
            return self._beyond.scores(chosen, allowed) if found is None else found
        return self._stage(len(chosen), chosen).scores(chosen, allowed)

    def widen(self, chosen: Sequence[int]) -> bool:
        return self._stage(len(chosen) - 1, chosen[:-1]).widen(chosen)

    def _stage(self, count: int, chosen: Sequence[int]) -> Criterion:
        seen = self.basis.observe(self.problem.candidates[list(chosen)])
        full = count and np.linalg.matrix_rank(seen) == len(self.basis)
        return self._beyond if full else self._volume

    @cached_property
    def observed(self) -> Matrix:
        return self.basis.observe(self.problem.candidates)

    @cached_property
    def _beyond(self) -> Criterion:
        return Shortlisted(DOptimal)(self.problem)

    @cached_property
    def _volume(self) -> Criterion:
        """D-optimal under a prior so wide that only unseen directions count."""
        signal = np.einsum("ij,ij->j", self.observed, self.observed).reshape(
            self.problem.noise.shape
        )
        heard = signal.max(axis=0) > 0
        ratio = (self.problem.noise.max(axis=0)[heard] ** 2 / signal.max(axis=0)[heard]).max()
        wide = Prior(self.basis, np.full(len(self.basis), 1e8 * ratio or 1.0), statistical=True)
        return Shortlisted(DOptimal)(replace(self.problem, prior=wide))


class Pivots:
    """Exact pivots in few passes over the columns.

    A column's residual only shrinks, so its old value bounds it. Picks come from the leaders for as
    long as the winner beats the bound on all the others; then new leaders are found.
    """

    def __init__(self, columns: Matrix, problem: Problem) -> None:
        noise = problem.noise[:, 0]
        even = noise.strides == (0,) or not noise.all()
        self.weights = None if even else (noise.min() / noise) ** 2
        self.prices: Vector | None = None
        self.everyone = _Residuals(columns, np.arange(columns.shape[1]))
        self.lengths = self.everyone.squares.copy()
        self.negligible = 1e-26 * float(self.lengths.max())
        self.start: list[int] | None = None
        self._restart()

    def _restart(self) -> None:
        columns = self.everyone.columns
        self.everyone = self.leaders = _Residuals(columns, self.everyone.sites, self.lengths.copy())
        self.chosen: list[int] = []
        self.directions = np.empty((0, len(columns)))
        self.bound = -np.inf
        self.sample: _Residuals | None = None
        self.ranked: Mask | None = None

    def price(self, prices: Vector | None) -> None:
        """Rank the sites by their gains over these prices from now on."""
        if prices is not self.prices:
            self.prices, self.ranked = prices, None

    def follow(self, chosen: Sequence[int]) -> bool:
        """Take in further sites, or begin again; return false for any other removal."""
        if self.start is None:
            self.start = list(chosen)
        elif list(chosen) == self.start != self.chosen:
            self._restart()
        if list(chosen[: len(self.chosen)]) != self.chosen:
            return False
        for site in chosen[len(self.chosen) :]:
            column = self.everyone.columns[:, site]
            for _ in range(2):
                column = column - (self.directions @ column) @ self.directions
            if column @ column > self.negligible and len(self.directions) < len(column):
                self.directions = np.vstack([self.directions, column / np.sqrt(column @ column)])
        self.chosen = list(chosen)
        return True

    def scores(self, allowed: Mask) -> tuple[Indices, Vector] | None:
        """Return the leaders and their gains, or None if no allowed site sees anything new."""
        if len(self.directions) == self.directions.shape[1]:
            return None
        large = self.everyone.columns.size > SMALL
        if large and (self.ranked is None or (allowed > self.ranked).any()):
            self._rank(allowed)
        self.leaders.given(self.directions)
        if large and self._merits(self.leaders, allowed).max(initial=-1.0) < self.bound:
            self._rank(allowed)
        leaders = self.leaders
        if leaders.squares.max(where=allowed[leaders.sites], initial=0.0) <= self.negligible:
            return None
        return leaders.sites, self._gains(leaders)

    def _gains(self, group: "_Residuals") -> Vector:
        weights = self.weights
        return group.squares if weights is None else group.squares * weights[self._sites(group)]

    def _merits(self, group: "_Residuals", allowed: Mask) -> Vector:
        gains, sites = self._gains(group), self._sites(group)
        merits = gains if self.prices is None else gains / self.prices[sites]
        return np.where(allowed[sites], merits, -1.0)

    def _sites(self, group: "_Residuals") -> Indices | slice:
        return slice(None) if group is self.everyone else group.sites

    def _rank(self, allowed: Mask) -> None:
        """Set the bound from a sample, and bring up to date only what might still be above it."""
        everyone = self.everyone
        self.sample = self.sample or everyone.among(everyone.sites[::SAMPLE_STEP])
        merits = self._merits(self.sample.given(self.directions), allowed)
        place = len(merits) - 1 - len(merits) // LEADERS_IN
        self.bound = max(float(np.partition(merits, place)[place]) * (1 - 1e-6), 0.0)
        everyone.given(self.directions, self._merits(everyone, allowed) >= self.bound)
        sites = np.flatnonzero(self._merits(everyone, allowed) >= self.bound)
        self.leaders, self.ranked = everyone.among(sites, len(self.directions)), allowed


class _Residuals:
    """The squared distances of some columns from a growing orthonormal set of directions.

    Each block of columns has taken in the first `applied` directions, and is an upper bound after.
    """

    def __init__(self, columns: Matrix, sites: Indices, squares: Vector | None = None) -> None:
        self.columns, self.sites = columns, sites
        self.squares = np.empty(len(sites)) if squares is None else squares
        if squares is None:
            for_blocks(self._measure, len(sites), len(columns))
        self.recompute_below = CANCELLATION * self.squares
        whole = [slice(0, len(sites))]
        self.blocks = blocks(len(sites), len(columns)) if columns.size > 4 * SMALL else whole
        self.applied = np.zeros(len(self.blocks), int)

    def _measure(self, span: slice) -> None:
        block = self.columns[:, span]
        self.squares[span] = np.einsum("ij,ij->j", block, block)

    def among(self, sites: Indices, applied: int = 0) -> "_Residuals":
        """Return some of the columns, all of which have taken in that many directions."""
        some = _Residuals(self.columns.take(sites, axis=1), sites, self.squares[sites])
        some.applied[:], some.recompute_below = applied, self.recompute_below[sites]
        return some

    def given(self, directions: Matrix, wanted: Mask | None = None) -> "_Residuals":
        """Take in the further directions, at least for the wanted columns."""
        behind = self.applied < len(directions)
        if wanted is not None:
            behind &= np.logical_or.reduceat(wanted, [span.start for span in self.blocks])
        numbers = np.flatnonzero(behind)
        groups = [numbers[span] for span in spans(len(numbers), max(len(numbers) // 8, 8))]

        def downdate(group: Indices) -> None:
            for number in group:
                self._downdate(number, directions)

        list(in_threads(downdate, groups))
        return self

    def _downdate(self, number: int, directions: Matrix) -> None:
        span = self.blocks[number]
        along = directions[self.applied[number] :] @ self.columns[:, span]
        self.squares[span] -= np.einsum("ij,ij->j", along, along)
        self.applied[number] = len(directions)
        stale = span.start + np.flatnonzero(self.squares[span] < self.recompute_below[span])
        if len(stale):
            rest = self.columns[:, stale]
            rest -= directions.T @ (directions @ rest)
            self.squares[stale] = np.einsum("ij,ij->j", rest, rest)
            self.recompute_below[stale] = CANCELLATION * self.squares[stale]
