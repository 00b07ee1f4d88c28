"""A dictionary's Riesz representers, seen only through their inner products."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from fewsense.arrays import Array, Indices, Matrix
from fewsense.placement.conditioning import Conditioning, Covariance, outer_blocks
from fewsense.placement.problem import Problem
from fewsense.priors.residuals import Riesz
from fewsense.priors.stability import orthonormal_for
from fewsense.progress import track
from fewsense.sensors.sensors import Sensors, site_rows

# Exact norms cost a solve a row. They are taken up to this many rows, or rows × field entries.
EXACT_ROWS, EXACT_WORK = 1024, 2**27
MOST_PROBES, FEWEST_PROBES, PROBE_VALUES = 256, 64, 2**25
# Added to each squared norm of about one, so that a dependent or empty row can be chosen.
JITTER = 1e-12


class Dictionary:
    """The candidates' representers ω, scaled to norms of about one, given the chosen span W.

    The norms in a large dictionary are estimated from its readings of random fields with
    covariance G⁻¹, and made exact site by site. Those readings are conditioned as the modes' are,
    so the error stays a small share of ‖ω − P_W ω‖², however small that becomes.

    Attributes:
        state: its columns are b = ⟨φ − P_W φ, ω⟩ for the modes φ.
        exact: for each site, whether its norms are exact.
        slack: an estimated score times this is above the exact one, bar a chance under 10⁻⁴.
    """

    def __init__(self, problem: Problem) -> None:
        candidates = problem.candidates
        basis = orthonormal_for(problem.prior.basis.leading(problem.leading), candidates)
        probes = _probes(candidates, problem.seed)
        blocks = candidates.products if probes is None else outer_blocks(probes, candidates.width)
        norms = np.sqrt(np.einsum("sii->si", blocks))
        scales = np.divide(1, norms, np.zeros(norms.shape), where=norms > 0)
        matrix = sparse.csr_array(sparse.diags_array(scales.ravel()) @ candidates.matrix)
        self.sensors = Sensors(candidates.space, matrix, candidates.positions, candidates.width)
        jitter = np.where(norms > 0, JITTER, 1.0)
        self._jitter = jitter[:, :, None] * np.eye(candidates.width)
        self._blocks = blocks * scales[:, :, None] * scales[:, None, :] + self._jitter
        covariance = Covariance(self.sensors, np.empty((0, scales.size)), Riesz(), jitter)
        self.state = Conditioning(covariance, basis.observe(self.sensors), self._blocks)
        self.exact, self.slack = np.full(len(candidates), probes is None), 1.0
        self._probes = None
        if probes is not None:
            probes *= scales.ravel()
            self._probes = Conditioning(covariance, probes, self._blocks)
            self.slack = 1 + 4.5 * np.sqrt(2 / len(probes))

    def given(self, chosen: Sequence[int]) -> None:
        """Move to the span of exactly these sites."""
        self.state.given(chosen)
        if self._probes is not None:
            self._probes.given(chosen)
            self.settle(np.array(chosen, dtype=np.intp))

    def variances(self, conditioned: bool) -> Array:
        """Return each site's Gram matrix of ω − P_W ω (d), or of ω itself (d0)."""
        left = self.state.variance
        if self._probes is not None:
            left = np.where(self.exact[:, None, None], left, self._probes.energy + self._jitter)
        if conditioned:
            return left + self._jitter
        return self._blocks if self._probes is None else left + self._blocks - self.state.variance

    def settle(self, sites: Indices) -> None:
        """Make the norms of these sites exact."""
        sites = sites[~self.exact[sites]]
        if len(sites):
            blocks = self.sensors[sites].products + self._jitter[sites]
            self.state.variance[sites] += blocks - self._blocks[sites]
            self._blocks[sites], self.exact[sites] = blocks, True

    def columns(self, directions: Matrix, sites: Indices) -> Array:
        """Return (directions, sites, width) products ⟨v − P_W v, ω⟩."""
        width = self.sensors.width
        if 4 * len(sites) < len(self.sensors):
            products = directions @ self.state.columns(site_rows(sites, width))
            return products.reshape(len(directions), -1, width)
        return self.state.along(directions).reshape(len(directions), -1, width)[:, sites]


def _probes(candidates: Sensors, seed: int) -> Matrix | None:
    """Return rows whose Gram matrix estimates L G⁻¹ Lᵀ, or None where exact norms are cheap."""
    space, rows = candidates.space, candidates.matrix.shape[0]
    if not space.coupled or rows <= EXACT_ROWS or rows * space.size <= EXACT_WORK:
        return None
    batches = int(np.clip(PROBE_VALUES // rows, FEWEST_PROBES, MOST_PROBES)) // 8
    random, probes = np.random.default_rng(seed), np.empty((batches, 8, rows))
    for batch in track(range(batches), "Estimating the sensors' norms", batches):
        probes[batch] = (candidates.matrix @ space.random_fields(8, random).T).T
    probes /= np.sqrt(8 * batches)
    return probes.reshape(-1, rows)
