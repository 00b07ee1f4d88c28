"""The stability constant β(V_n, W_m) of a layout, and the error bound that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fewsense.arrays import Array, Matrix, Vector
from fewsense.bases import Basis
from fewsense.errors import FewsenseError
from fewsense.priors.residuals import Riesz
from fewsense.records import unchecked
from fewsense.sensors.sensors import Sensors, site_rows

# A representer whose squared sine with the span of the others is smaller adds only rounding.
DEPENDENT = 1e-13
# A smaller β is rounding.
UNSEEN = 1e-11


@dataclass(frozen=True, eq=False)
class Stability:
    """How well the span W of some sensors' representers sees the span V_n of a basis.

    Attributes:
        basis: an orthonormal basis of V_n.
        seen: the inner products of an orthonormal basis of W (rows) with the modes (columns).
    """

    basis: Basis
    sensors: Sensors
    seen: Matrix

    @property
    def norm(self) -> str:
        """The name of the norm. The same sensors have another β in another norm."""
        return self.sensors.space.norm

    @cached_property
    def beta(self) -> float:
        """The least ‖P_W v‖ / ‖v‖ in V_n."""
        return inf_sup(self.seen)

    @property
    def r(self) -> float:
        """Σ ‖φ − P_W φ‖² over the modes, for which 1 − r ≤ β² ≤ 1 − r / n."""
        return unseen_energy(self.seen)

    @cached_property
    def direction(self) -> Array:
        """The field v of norm one in V_n that the sensors see least, as (points[, components])."""
        weakest = spectrum(self.seen)[1][:1]
        field = self.basis.combine(weakest)[0]
        return self._shaped(field * np.sign(field[np.argmax(np.abs(field))]))

    @cached_property
    def worst_error(self) -> Array:
        """v − P_W v: every sensor reads it as zero, and added to the mean it attains the bound."""
        space, sensors = self.sensors.space, self.sensors
        field = np.nan_to_num(space.flat(self.direction))
        root = inverse_root(Riesz().between(sensors, sensors))
        weights = sensors.apply(field) @ root.T @ root
        return self._shaped((field - space.solve(weights @ sensors.matrix))[0])

    def bound(self, fields: Any) -> Array:
        """Return dist(u, mean + V_n) / β, which the noise-free PBDW error of u cannot exceed."""
        distances = self.sensors.space.norms(left_out(self.basis, fields)[1])
        bounds = distances / self.beta if self.beta else np.full(len(distances), np.inf)
        return bounds[0] if self.sensors.space.is_one_field(np.shape(fields)) else bounds

    def _shaped(self, field: Vector) -> Array:
        space = self.sensors.space
        field = np.where(space.valid, field.reshape(space.valid.shape), np.nan)
        return field if space.components > 1 else field[:, 0]


def stability(basis: Basis, sensors: Sensors) -> Stability:
    """Return β and what follows from it, for any layout, in the norm of the sensors' space."""
    layouts = Layouts(basis, sensors)
    return Stability(layouts.basis, sensors, layouts.seen(range(len(sensors))))


class Layouts:
    """What subsets of some candidates see. A site costs one solve a row, when it is first used."""

    def __init__(self, basis: Basis, candidates: Sensors) -> None:
        self.basis, self.candidates = orthonormal_for(basis, candidates), candidates
        self._places: dict[int, int] = {}
        self._gram, self._observed = np.empty((0, 0)), np.empty((0, len(self.basis)))

    def seen(self, chosen: Sequence[int]) -> Matrix:
        """Return the inner products of an orthonormal basis of these sites' span with the modes."""
        self.include(chosen)
        rows = site_rows([self._places[site] for site in chosen], self.candidates.width)
        return inverse_root(self._gram[np.ix_(rows, rows)], self._observed[rows])

    def include(self, chosen: Sequence[int]) -> None:
        """Take the inner products of these sites, if they are new, with all earlier ones."""
        sites = [site for site in dict.fromkeys(chosen) if site not in self._places]
        if not sites:
            return
        self._places |= {site: place for place, site in enumerate(sites, len(self._places))}
        new, count = self.candidates[sites], len(self._gram)
        cross = Riesz().between(new, self.candidates[list(self._places)])
        self._gram = np.block([[self._gram, cross[:, :count].T], [cross]])
        self._observed = np.vstack([self._observed, self.basis.observe(new).T])


def orthonormal_for(basis: Basis, sensors: Sensors) -> Basis:
    """Return the basis orthonormal in the sensors' space, or say why it is not in that space."""
    space = sensors.space
    if basis.space is not space:
        if (basis.space.size, basis.space.norm) != (space.size, space.norm):
            raise FewsenseError(
                f"The basis has {basis.space.size} entries and the {basis.space.norm} norm, but "
                f"the sensors have {space.size} and the {space.norm} norm. Use one Space for both."
            )
        if not np.array_equal(basis.space.valid.ravel(), space.valid.ravel()):
            raise FewsenseError(
                "The basis and the sensors have different masks. Make the sensors on basis.space."
            )
        basis = unchecked(basis, space=space, orthonormal=False)
    if space.fixed.any():
        mixture = np.random.default_rng(0).normal(size=(1, len(basis)))
        sizes = np.abs(basis.combine(mixture)).reshape(len(space.points), -1)
        if sizes[space.fixed].max() > 1e-6 * sizes.max():
            raise FewsenseError(
                f"The {space.norm} norm is for fields that are zero at the fixed points (the "
                "boundary), and these modes are not. Use the 'h1' norm."
            )
    return basis.orthonormalised()


def left_out(basis: Basis, fields: Any) -> tuple[Matrix, Matrix]:
    """Return the coefficients of fields, and the flat remainders u − mean − P(u − mean)."""
    space = basis.space
    rows = np.where(space.valid.ravel(), space.flat(fields), 0.0)
    if not np.isfinite(rows).all():
        raise FewsenseError("The fields have gaps at points that are not masked. Fill them first.")
    coefficients = basis.project(rows)
    return coefficients, rows - basis.mean - basis.combine(coefficients)


def inverse_root(gram: Matrix, columns: Matrix | None = None) -> Matrix:
    """Return W, or W @ columns, where W gram Wᵀ = I; dependent rows get no weight."""
    from scipy.linalg import lapack, solve_triangular

    columns = np.eye(len(gram)) if columns is None else columns
    sizes = np.sqrt(np.maximum(np.diagonal(gram), 0.0))[:, None]
    if not sizes.any():
        return columns[:0]
    sizes[sizes == 0] = 1.0
    factor, order, rank, _ = lapack.dpstrf(gram / sizes / sizes.T, tol=DEPENDENT, lower=True)
    kept = (columns / sizes)[order[:rank] - 1]
    return solve_triangular(factor[:rank, :rank], kept, lower=True, check_finite=False)


def spectrum(seen: Matrix) -> tuple[Vector, Matrix]:
    """Return ‖P_W v‖ for n orthonormal directions v (rows), the weakest first."""
    rows, modes = seen.shape
    _, values, directions = np.linalg.svd(
        np.pad(seen, ((0, max(modes - rows, 0)), (0, 0))), full_matrices=False
    )
    return values[::-1], directions[::-1]


def inf_sup(seen: Matrix) -> float:
    """Return β. Singular values keep the digits that eigenvalues of the square would lose."""
    rows, modes = seen.shape
    if rows < modes:  # some mode is unseen; the thin SVD would not show it
        return 0.0
    beta = float(np.linalg.svd(seen, compute_uv=False)[-1])
    return min(beta, 1.0) if beta > UNSEEN else 0.0


def unseen_energy(seen: Matrix) -> float:
    """Return r."""
    return max(seen.shape[1] - float(np.square(seen).sum()), 0.0)
