"""The `qr` criterion: column pivots of the modes, then d-optimal once every mode is seen."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fewsense.arrays import Indices, Mask, Matrix, Vector
from fewsense.parallel import for_blocks
from fewsense.placement.conditioning import CANCELLATION
from fewsense.placement.criteria import DOptimal
from fewsense.placement.problem import Criterion, Problem
from fewsense.placement.shortlist import Shortlisted
from fewsense.priors import Prior

# Below this many values, one product with all columns is cheaper than keeping leaders.
SMALL = 2**20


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
    long as the winner beats the bound on all the others; then one product updates every column.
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
        if self._merits(self.leaders, allowed).max() < self.bound:
            self._rank(allowed)
        leaders = self.leaders
        if leaders.squares.max(where=allowed[leaders.sites], initial=0.0) <= self.negligible:
            return None
        return leaders.sites, self._gains(leaders)

    def _gains(self, group: "_Residuals") -> Vector:
        squares = group.given(self.directions)
        return squares if self.weights is None else squares * self.weights[group.sites]

    def _merits(self, group: "_Residuals", allowed: Mask) -> Vector:
        gains, sites = self._gains(group), slice(None) if group is self.everyone else group.sites
        merits = gains if self.prices is None else gains / self.prices[sites]
        return np.where(allowed[sites], merits, -1.0)

    def _rank(self, allowed: Mask) -> None:
        merits = self._merits(self.everyone, allowed)
        # The bound comes from every eighth merit: it need not cut at an exact count.
        sample = merits[::8]
        place = len(sample) - 1 - len(sample) // 32
        self.bound = max(float(np.partition(sample, place)[place]), 0.0)
        sites = np.flatnonzero(merits >= self.bound)
        self.leaders, self.ranked = self.everyone.among(sites), allowed


class _Residuals:
    """The squared distances of some columns from a growing orthonormal set of directions."""

    def __init__(self, columns: Matrix, sites: Indices, squares: Vector | None = None) -> None:
        self.columns, self.sites, self.applied = columns, sites, 0
        self.squares = np.empty(len(sites)) if squares is None else squares
        if squares is None:
            for_blocks(self._measure, len(sites), len(columns))
        self.exact = self.squares.copy()

    def _measure(self, span: slice) -> None:
        block = self.columns[:, span]
        self.squares[span] = np.einsum("ij,ij->j", block, block)

    def among(self, sites: Indices) -> "_Residuals":
        some = _Residuals(self.columns.take(sites, axis=1), sites, self.squares[sites])
        some.applied, some.exact = self.applied, self.exact[sites]
        return some

    def given(self, directions: Matrix) -> Vector:
        fresh = directions[self.applied :]
        if not len(fresh):
            return self.squares

        def downdate(span: slice) -> None:
            along = fresh @ self.columns[:, span]
            self.squares[span] -= np.einsum("ij,ij->j", along, along)

        if self.columns.size > 4 * SMALL:
            for_blocks(downdate, len(self.sites), len(self.columns))
        else:
            downdate(slice(None))
        self.applied = len(directions)
        stale = np.flatnonzero(self.squares < CANCELLATION * self.exact)
        if len(stale):
            rest = self.columns[:, stale]
            rest -= directions.T @ (directions @ rest)
            self.squares[stale] = self.exact[stale] = np.einsum("ij,ij->j", rest, rest)
        return self.squares
