"""Proper orthogonal decomposition in the inner product of a space."""

from typing import Any

import numpy as np

from fewsense.arrays import Matrix, Vector, whole_number
from fewsense.bases.basis import Basis
from fewsense.bases.passes import mixtures
from fewsense.bases.spectrum import Spectrum, spectrum
from fewsense.bases.survey import Survey, survey
from fewsense.errors import FewsenseError
from fewsense.records import assembled
from fewsense.snapshots import Snapshots
from fewsense.space import Space


def pod(
    snapshots: Any,
    space: Space,
    modes: int | None = None,
    *,
    energy: float | None = None,
    centre: bool = True,
) -> Basis:
    """Return the orthonormal modes that capture most of the snapshots' energy.

    Args:
        snapshots: (samples, points[, components]). Points that are always NaN are masked.
        modes: how many to keep; fewer come back if the rank is lower. All by default.
        energy: keep the fewest modes that hold this share of the energy, such as 0.99.
        centre: whether to remove the mean first.

    Each mode has the sign that makes its largest coefficient among the snapshots positive.
    """
    examples, space = masked_examples(snapshots, space)
    if energy is None:
        asked = examples.samples if modes is None else whole_number(modes, "modes")
        examples.require_modes(min(asked, examples.samples, examples.size))
    surveyed = survey(examples, space, centre)
    return pod_modes(surveyed, space, pod_spectrum(surveyed, space, modes, energy))


def masked_examples(snapshots: Any, space: Space) -> tuple[Snapshots, Space]:
    """Return snapshots that fit the space, and the space with their NaN points masked."""
    if not isinstance(snapshots, Snapshots):
        values = snapshots if hasattr(snapshots, "dtype") else np.asarray(snapshots)
        if not space.is_one_field(tuple(values.shape[1:])):
            raise FewsenseError(
                f"The snapshots have shape {values.shape}, but the space has {len(space.points)} "
                f"points and {space.components} component(s). Put samples first; transpose them "
                "if they are columns."
            )
        snapshots = Snapshots.split(values, space.components)
    valid = space.valid & snapshots.present()
    return snapshots, space if (valid == space.valid).all() else space.masked(valid)


def pod_spectrum(
    surveyed: Survey,
    space: Space,
    modes: int | None = None,
    energy: float | None = None,
    further: int = 0,
) -> Spectrum:
    """Return the spectrum of the modes asked for, or of `further` modes if that is more."""
    if modes is not None and energy is not None:
        raise FewsenseError("Give either a number of modes or an energy share, not both.")
    if energy is not None and not 0 < energy <= 1:
        raise FewsenseError(f"The energy share must be above 0 and at most 1, but got {energy}.")
    count = surveyed.snapshots.samples if modes is None else whole_number(modes, "modes")

    def wanted(values: Vector, total: float) -> int:
        return count if energy is None else holding(values**2 / total, energy)

    return spectrum(surveyed, space, wanted, max(further, count if energy is None else 1))


def holding(shares: Vector, energy: float) -> int:
    """Return how many leading shares add up to `energy`; one more than there are if none do."""
    return int(np.searchsorted(np.cumsum(shares), energy * (1 - 1e-14))) + 1


def pod_modes(surveyed: Survey, space: Space, found: Spectrum) -> Basis:
    """Return the basis of a spectrum, in one pass over the snapshots."""
    mixing = signed(found.vectors) / found.values[:, None]
    if surveyed.centred:
        mixing -= mixing.mean(axis=1, keepdims=True)
    # Mixtures that sum to zero cancel the mean themselves, unless it dwarfs the smallest mode.
    offset = np.sqrt(surveyed.snapshots.samples * space.weights @ surveyed.mean.ravel() ** 2)
    subtract = space.coupled or offset > 1e4 * found.values[-1]
    modes = mixtures(surveyed, space, mixing, "Forming the modes", subtract)
    freedom = surveyed.snapshots.samples - surveyed.centred
    return assembled(
        Basis,
        space=space,
        modes=modes,
        mean=surveyed.mean.ravel(),
        variances=found.values**2 / freedom,
        field_variance=surveyed.variance.ravel() * (surveyed.snapshots.samples / freedom),
        novelty=_novelty(found, surveyed.centred),
        orthonormal=True,
    )


def signed(vectors: Matrix) -> Matrix:
    """Return the rows with their largest entry positive; the first such, in a near tie."""
    sizes = np.abs(vectors)
    largest = np.argmax(sizes >= (1 - 1e-6) * sizes.max(axis=1, keepdims=True), axis=1)
    return vectors * np.sign(vectors[np.arange(len(vectors)), largest])[:, None]


def _novelty(found: Spectrum, centred: bool) -> Vector:
    """Return the mean square, along each mode, of each snapshot's residual from the others.

    It is the leave-one-out residual of a ridge regression whose ridge is the first mode left out.
    """
    squares, ridge = found.vectors**2, found.floor**2
    damped = 1 / (found.values**2 + ridge)
    outside = 1 - centred / squares.shape[1] - squares.sum(axis=0)
    precision = damped @ squares + np.where(outside > 1e-9, outside, 0.0) / ridge
    return (found.values * damped) ** 2 * np.mean(squares / precision**2, axis=1)
