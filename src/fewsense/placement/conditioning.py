"""Every candidate's variance given the chosen sites, updated as sites come and go."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fewsense.arrays import Array, Matrix
from fewsense.parallel import spans
from fewsense.priors.residuals import Residual
from fewsense.sensors.sensors import Sensors, site_rows

# A downdated sum of squares is recomputed once it has fallen to this share of its peak.
CANCELLATION = 1e-6


@dataclass(frozen=True, eq=False)
class Covariance:
    """factorᵀ factor + L R Lᵀ + diag(noise) among the candidates' rows, a site at a time."""

    candidates: Sensors
    factor: Matrix
    residual: Residual | None
    noise: Matrix
    _rows: dict[int, Matrix] = field(default_factory=dict)

    def within(self) -> Array:
        """Return each site's (width, width) block."""
        blocks = outer_blocks(self.factor, self.candidates.width)
        blocks += self.noise[:, :, None] * np.eye(self.candidates.width)
        return blocks if self.residual is None else blocks + self.residual.within(self.candidates)

    def rows(self, site: int) -> Matrix:
        """Return the covariance of one site's rows with every row."""
        if site not in self._rows:
            own = site_rows(site, self.candidates.width)
            rows = self.factor[:, own].T @ self.factor
            if self.residual is not None:
                rows += self.residual.between(self.candidates[site], self.candidates)
            rows[np.arange(len(own)), own] += self.noise[site]
            self._rows[site] = rows
        return self._rows[site]


class Conditioning:
    """A Cholesky factorisation of the chosen sites' covariance C, extended to all candidates.

    `carried` holds a column for each candidate row that conditions as that row does: its
    covariance with some targets, or its readings of the modes. With W C Wᵀ = I, the state is
    W itself, W C[chosen, :] and W carried[:, chosen]ᵀ.

    Attributes:
        variance: (sites, width, width), each site's covariance given the chosen ones.
        energy: (sites, width, width), the inner products of each site's conditioned columns.
    """

    def __init__(
        self, covariance: Covariance, carried: Matrix | None = None, variance: Array | None = None
    ) -> None:
        self.covariance, self.width = covariance, covariance.candidates.width
        rows = len(covariance.candidates) * self.width
        self.carried = np.empty((0, rows)) if carried is None else carried
        self.chosen: list[int] = []
        self.variance = covariance.within() if variance is None else variance.copy()
        self.energy = outer_blocks(self.carried, self.width)
        self._peak = traces(self.energy).copy()
        self._whitener = np.empty((0, 0))
        # The site that has just left, and the state with it: exchange mostly puts it straight back.
        self._undo: tuple[int, list[int], Matrix, Array, Array] | None = None
        self._store = np.empty((0, rows + len(self.carried)))

    def given(self, chosen: Sequence[int]) -> "Conditioning":
        """Move to the state for exactly these sites."""
        wanted = set(chosen)
        if self._undo is not None and self._undo[0] in wanted:
            _, self.chosen, self._whitener, self.energy, self._peak = self._undo
            self.variance -= outer_blocks(self._cross[-self.width :], self.width)
            self._undo = None
        present = set(self.chosen)
        for site in [site for site in self.chosen if site not in wanted]:
            self._remove(site)
        for site in chosen:
            if site not in present:
                self._add(site)
        return self

    @property
    def whitened(self) -> Matrix:
        """The chosen rows of `carried`, whitened: a square root of the information F."""
        return self._store[: len(self._whitener), self.carried.shape[1] :]

    @property
    def _cross(self) -> Matrix:
        return self._store[: len(self._whitener), : self.carried.shape[1]]

    def along(self, directions: Matrix) -> Matrix:
        """Return directions @ the conditioned columns, without forming those."""
        return directions @ self.carried - (directions @ self.whitened.T) @ self._cross

    def columns(self, rows: Array) -> Matrix:
        """Return some of the conditioned columns."""
        return self.carried[:, rows] - self.whitened.T @ self._cross[:, rows]

    def _add(self, site: int) -> None:
        own, count = site_rows(site, self.width), len(self._whitener)
        known, self._undo = self._cross[:, own].T, None
        cross = self.covariance.rows(site) - known @ self._cross
        # A probe's components may differ in size by any factor.
        sizes = np.sqrt(np.diagonal(self.covariance.rows(site)[:, own]).clip(1e-300))
        values, vectors = np.linalg.eigh(cross[:, own] / sizes / sizes[:, None])
        white = vectors.T / np.sqrt(np.maximum(values, 1e-15))[:, None] / sizes
        cross, carried = white @ cross, white @ self.columns(own).T
        overlap = self.along(carried)
        if count + self.width > len(self._store):
            room = np.empty((max(count, 16) + self.width, self._store.shape[1]))
            self._store = np.vstack([self._store, room])
        self._store[count : count + self.width] = np.hstack([cross, carried])
        whitener = np.zeros((count + self.width, count + self.width))
        whitener[:count, :count], whitener[count:, count:] = self._whitener, white
        whitener[count:, :count] = -white @ known @ self._whitener
        self._whitener = whitener
        self.chosen.append(site)
        self._update(cross, carried, overlap, -1.0)

    def _remove(self, site: int) -> None:
        """Reflect the rows so that the last ones alone hold what this site adds, and drop them."""
        own = site_rows(self.chosen.index(site), self.width)
        count = len(self._whitener)
        for column, end in zip(own, range(count, 0, -1), strict=False):
            normal = self._whitener[:end, column].copy()
            normal[-1] += np.copysign(np.linalg.norm(normal), normal[-1])
            scaled = (2 / (normal @ normal) * normal)[:, None]
            for matrix in (self._whitener[:end], self._store[:end]):
                along = normal @ matrix
                for rows in spans(end, 8):  # small enough for the product to stay in cache
                    matrix[rows] -= scaled[rows] * along
        kept = (self.energy.copy(), self._peak.copy())
        self._undo = (site, list(self.chosen), self._whitener, *kept)
        dropped = self._store[count - self.width : count]
        cross, carried = np.split(dropped, [self.carried.shape[1]], axis=1)
        self._whitener = np.delete(self._whitener[: count - self.width], own, axis=1)
        self.chosen.remove(site)
        self._update(cross, carried, self.along(carried), 1.0)

    def _update(self, cross: Matrix, carried: Matrix, overlap: Matrix, sign: float) -> None:
        """Add or take off one site's rows; `overlap` is taken without that site."""
        self.variance += sign * outer_blocks(cross, self.width)
        if not len(self.carried):
            return
        mixed = outer_blocks(cross, self.width, overlap - 0.5 * (carried @ carried.T) @ cross)
        self.energy += sign * (mixed + mixed.transpose(0, 2, 1))
        energy = traces(self.energy)
        stale = np.flatnonzero(energy < CANCELLATION * self._peak)
        np.maximum(self._peak, energy, out=self._peak)
        if len(stale):
            self.energy[stale] = outer_blocks(
                self.columns(site_rows(stale, self.width)), self.width
            )
            self._peak[stale] = traces(self.energy[stale])


def outer_blocks(left: Matrix, width: int, right: Matrix | None = None) -> Array:
    """Return the (sites, width, width) diagonal blocks of leftᵀ right."""
    right = left if right is None else right
    blocks = np.empty((left.shape[1] // width, width, width))
    for i, j in np.ndindex(width, width):
        blocks[:, i, j] = np.einsum("ks,ks->s", left[:, i::width], right[:, j::width])
    return blocks


def traces(blocks: Array) -> Array:
    """Return the trace of each block."""
    return np.einsum("sii->s", blocks)


def eliminated(variance: Array, energy: Array | None = None) -> tuple[Matrix, Matrix]:
    """Return (sites, width) variances and energies of each row given its site's earlier rows.

    The product of the variances is det V, and the sum of energy over variance is tr(V⁻¹E).
    """
    variance = variance.copy()
    energy = np.zeros_like(variance) if energy is None else energy.copy()
    for k in range(variance.shape[1]):
        # Chosen sites have nothing left but rounding; their gains are never used.
        variance[:, k, k] = np.where(variance[:, k, k] > 0, variance[:, k, k], np.inf)
        for later in range(k + 1, variance.shape[1]):
            ratio = (variance[:, later, k] / variance[:, k, k])[:, None]
            variance[:, later, k + 1 :] -= ratio * variance[:, k, k + 1 :]
            energy[:, later] -= ratio * energy[:, k]
            energy[:, :, later] -= ratio * energy[:, :, k]
    return np.einsum("sii->si", variance), np.einsum("sii->si", energy)
