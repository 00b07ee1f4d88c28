"""PBDW's two choices, made from example fields: how many modes, and how much to trust readings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fewsense.arrays import Matrix, Vector, non_negative, whole_number
from fewsense.bases import Basis, pod
from fewsense.bases.pod import masked_examples, pod_spectrum
from fewsense.bases.statistics import PROJECTING, consecutive_folds
from fewsense.bases.survey import Survey, survey
from fewsense.errors import FewsenseError
from fewsense.priors import Prior
from fewsense.priors.residuals import Riesz
from fewsense.priors.stability import inf_sup, left_out, orthonormal_for, stability
from fewsense.priors.system import System
from fewsense.progress import track
from fewsense.sensors import Sensors
from fewsense.space import Space

# The scales tried, as multiples of the one at which residual and noise read equally loud.
SCALES = np.geomspace(1e-4, 1e10, 57)


@dataclass(frozen=True, eq=False)
class ModeChoice:
    """β and the root mean square of dist(u, V_n), for n = 1, 2, … and given sensors."""

    betas: Vector
    distances: Vector

    @property
    def bounds(self) -> Vector:
        """The estimated error bound for each n."""
        unbounded = np.full(len(self.betas), np.inf)
        return np.divide(self.distances, self.betas, unbounded, where=self.betas > 0)

    @property
    def modes(self) -> int:
        """The n with the smallest bound."""
        return int(np.argmin(self.bounds)) + 1


def held_out_distances(basis: Basis, fields: Any) -> Vector:
    """Return the root mean square of dist(u, mean + V_n) for n = 1, 2, …, over unseen fields."""
    whole = basis.orthonormalised()
    examples, _ = masked_examples(fields, basis.space)
    batch = partial(_distances_batch, whole)
    outside, coefficients = examples.sweep_samples(batch, len(whole), label=PROJECTING)
    inside = [
        np.square(coefficients - coefficients @ frame @ frame.T).sum()
        for frame in _frames(basis, whole)
    ]
    return np.sqrt((outside + np.array(inside)) / examples.samples)


def _distances_batch(basis: Basis, _: slice, rows: Matrix) -> tuple[float, Matrix]:
    coefficients, rest = left_out(basis, rows)
    return np.square(basis.space.norms(rest)).sum(), coefficients


def cross_validated_distances(
    snapshots: Any, space: Space, modes: int, *, folds: int = 5, centre: bool = True
) -> Vector:
    """Return those distances for POD, with each block of consecutive snapshots left out in turn."""
    examples, space = masked_examples(snapshots, space)
    return surveyed_distances(survey(examples, space, centre), space, modes, folds)


def surveyed_distances(surveyed: Survey, space: Space, modes: int, folds: int = 5) -> Vector:
    """Return `cross_validated_distances` from the snapshots' coordinates in their own POD.

    Those keep every inner product, so the folds need no further pass. Where the Gram matrix was too
    large to form, what lies beyond a few times as many modes counts as left out by every fold.
    """
    samples, modes = surveyed.snapshots.samples, whole_number(modes, "modes")
    blocks = consecutive_folds(samples, folds)
    most = samples if surveyed.grams is not None else min(max(3 * modes, 200), samples)
    found = pod_spectrum(surveyed, space, modes, further=most)
    rows, small = found.vectors.T * found.values, Space(np.arange(len(found.values), dtype=float))
    beyond = max(found.total - found.values @ found.values, 0.0) if len(found.values) == most else 0
    squares = np.full(modes, beyond, float)
    for block in track(blocks, "Cross-validating the modes", len(blocks)):
        basis = pod(np.delete(rows, block, axis=0), small, modes, centre=surveyed.centred)
        distances = held_out_distances(basis, rows[block])
        squares += len(rows[block]) * np.pad(distances, (0, modes - len(distances)), "edge") ** 2
    return np.sqrt(squares / samples)


def choose_modes(basis: Basis, sensors: Sensors, distances: Any) -> ModeChoice:
    """Return the bound dist / β for each number of leading modes, and the best number.

    More modes bring V_n closer to the fields and lower β. `distances` has one entry for each n.
    """
    distances = np.atleast_1d(non_negative(distances, "distances"))[: len(basis)]
    if distances.ndim != 1 or not len(distances):
        raise FewsenseError("Give one distance for each number of modes, from 1 upwards.")
    basis = basis.leading(len(distances))
    found = stability(basis, sensors)
    betas = np.array([inf_sup(found.seen @ frame) for frame in _frames(basis, found.basis)])
    if not betas.any():
        raise FewsenseError("These sensors do not see even the first mode, so β = 0. Move them.")
    return ModeChoice(betas, distances)


def choose_scale(basis: Basis, sensors: Sensors, noise: Any, fields: Any) -> float:
    """Return the scale for `Prior.pbdw` with the least expected error on unseen fields.

    The error is in the space's norm, for readings with the standard deviation `noise`. Without
    noise the estimate does not depend on the scale.
    """
    basis, variances = orthonormal_for(basis, sensors), sensors.noise_levels(noise).ravel() ** 2
    gram, observed = Riesz().between(sensors, sensors), basis.observe(sensors)
    if not variances[sensors.taken].any():
        return 1.0
    # PBDW reproduces V_n, so only what the modes leave out, and the noise, cause an error.
    examples, batch = masked_examples(fields, basis.space)[0], partial(_rest_batch, basis, sensors)
    _, readings = examples.sweep_samples(batch, len(gram), label=PROJECTING)
    moments = readings.T @ readings / len(readings)

    def error(scale: float) -> float:
        """E ‖r − Φa − Ωw‖², less ‖r‖², where Ω holds the representers and ⟨r, Φ⟩ = 0."""
        system = System(Prior.pbdw(basis, scale), observed, scale * gram, variances)
        gain = system.gain
        weights = scale * system.misfit(np.eye(len(gain)), gain)
        mixed = gain @ observed @ weights.T
        products = gain @ gain.T + mixed + mixed.T + weights @ gram @ weights.T
        return float(np.sum(products * (moments + np.diag(variances)) - 2 * weights * moments))

    return float(min(SCALES * variances[sensors.taken].sum() / np.trace(gram), key=error))


def _rest_batch(basis: Basis, sensors: Sensors, _: slice, rows: Matrix) -> tuple[float, Matrix]:
    return 0.0, sensors.apply(left_out(basis, rows)[1])


def _frames(basis: Basis, whole: Basis) -> Iterator[Matrix]:
    """Yield, for each n, orthonormal columns that span the first n modes in terms of `whole`."""
    from scipy.linalg import orth

    if whole is basis:
        yield from (np.eye(len(basis), count) for count in range(1, len(basis) + 1))
        return
    coordinates = whole.project(basis.combine(np.eye(len(basis))) + whole.mean)
    sizes = np.linalg.norm(coordinates, axis=1, keepdims=True)
    coordinates /= np.where(sizes > 0, sizes, 1.0)
    yield from (orth(coordinates[:count].T, 1e-7) for count in range(1, len(basis) + 1))
