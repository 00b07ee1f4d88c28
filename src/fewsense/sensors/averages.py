"""Local averages ∫u(y) φ(|y − x| / ε) dy / ∫φ, as sparse functionals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Matrix, Vector, non_negative
from fewsense.errors import FewsenseError, unknown
from fewsense.parallel import spans
from fewsense.progress import track
from fewsense.sensors.interpolation import interpolation, means, refuse_outside
from fewsense.space import Space
from fewsense.space.grids import KM_PER_DEGREE
from fewsense.space.meshes import Mesh

Kernel = Callable[[Vector], Any]

MOST_WEIGHTS = 200_000_000
# Distances this close to the radius are on the rim, whatever their rounding.
RIM = 1e-9
# Samples along each side of a ball that the points do not resolve, in 1, 2 and 3 dimensions.
SAMPLES = {1: 24, 2: 10, 3: 6}

KERNELS: dict[str, Kernel] = {
    "hat": lambda reach: 1 - reach,
    "box": lambda reach: np.where(reach < 1, 1.0, 0.5),  # the trapezoidal rule at the rim
    "bump": lambda reach: np.exp(-1 / np.maximum(1 - reach**2, 1 / 700)) * (reach < 1),
}


def local_averages(
    space: Space, centres: Matrix, radius: float, kernel: str | Kernel
) -> sparse.csr_array:
    """Return a functional for each centre and component; empty where the centre is masked."""
    from scipy.spatial import KDTree

    if not callable(kernel) and kernel not in KERNELS:
        raise unknown("kernel", kernel, KERNELS)
    profile = kernel if callable(kernel) else KERNELS[kernel]
    if not (isinstance(radius, int | float | np.number) and 0 < radius < np.inf):
        raise FewsenseError(
            f"radius must be one number above zero, but got {radius!r}. It is in the coordinates' "
            "unit, or in km on the globe. Use Sensors.at for point values, and Sensors.union for "
            "several radii."
        )
    tree, embedded = KDTree(space.embed(space.points)), space.embed(centres)
    _check_size(tree, embedded, radius, space.components)
    pieces = []
    for span in track(spans(len(centres), 1024), "Averaging", -(-len(centres) // 1024)):
        weights = _nodal(tree, embedded[span], radius, profile) * space.volumes
        weights = _resolved(space, centres[span], radius, profile, sparse.csr_array(weights))
        refuse_outside(space, centres[span], weights.sum(axis=1) == 0)
        pieces.append(means(space, weights, space.valid[tree.query(embedded[span])[1]]))
    return sparse.vstack(pieces, format="csr")


def _check_size(tree: Any, centres: Matrix, radius: float, components: int) -> None:
    some = centres[:: len(centres) // 100 + 1]
    each = tree.query_ball_point(some, radius, return_length=True).mean() * components
    if each * len(centres) > MOST_WEIGHTS:
        raise FewsenseError(
            f"{len(centres):,} averages over about {each:,.0f} values each are more than the limit "
            f"of {MOST_WEIGHTS:,} weights. Use fewer centres or a smaller radius."
        )


def _heights(profile: Kernel, reach: Vector) -> Vector:
    heights = non_negative(profile(np.where(reach > 1 - RIM, 1.0, reach)), "The kernel")
    if heights.shape not in {(), reach.shape} or (
        reach.size and (reach < 0.5).any() > heights.any()
    ):
        raise FewsenseError(
            "A kernel takes an array of distances over the radius, from 0 to 1, and returns a "
            "weight for each, not all zero."
        )
    return np.broadcast_to(heights, reach.shape)


def _nodal(tree: Any, centres: Matrix, radius: float, profile: Kernel) -> sparse.csr_array:
    """Return the kernel's height at the points of each ball."""
    pairs = type(tree)(centres).sparse_distance_matrix(
        tree, radius * (1 + RIM), output_type="ndarray"
    )
    parts = (_heights(profile, pairs["v"] / radius), (pairs["i"], pairs["j"]))
    return sparse.csr_array(parts, shape=(len(centres), tree.n))


def _resolved(
    space: Space, centres: Matrix, radius: float, profile: Kernel, weights: sparse.csr_array
) -> sparse.csr_array:
    """Return the weights, with balls that hold few points integrated over the interpolant."""
    counts = (weights > 0).sum(axis=1)
    varying = np.flatnonzero(np.ptp(space.points, axis=0))
    few = counts <= 3 ** len(varying)
    if not few.any():
        return weights
    geometry = space.geometry
    if geometry is None or len(varying) > 3 or (isinstance(geometry, Mesh) and geometry.curved):
        few, offsets = counts == 0, np.zeros((1, centres.shape[1]))  # a ball would leave a surface
    else:
        offsets = _ball(varying, centres.shape[1])
    if not few.any():
        return weights
    samples = centres[few, None] + radius * offsets / _unit_lengths(space, centres[few])[:, None]
    heights = _heights(profile, np.linalg.norm(offsets, axis=1))
    mixing = sparse.kron(sparse.eye_array(len(centres), format="csr")[:, few], heights[None])
    sampled = mixing @ interpolation(space, samples.reshape(-1, centres.shape[1]))
    return sparse.csr_array(weights * (sampled.sum(axis=1) == 0)[:, None] + sampled)


def _ball(varying: Any, dimensions: int) -> Matrix:
    """Return the midpoints of a lattice in the unit ball of the coordinates that vary."""
    count = SAMPLES[len(varying)]
    offsets = np.zeros((count ** len(varying), dimensions))
    lattice = np.indices((count,) * len(varying)).reshape(len(varying), -1).T
    offsets[:, varying] = (2 * lattice + 1) / count - 1
    return offsets[np.linalg.norm(offsets, axis=1) < 1]


def _unit_lengths(space: Space, centres: Matrix) -> Matrix:
    """Return the distance that one unit of each coordinate covers at each centre."""
    lengths = np.ones(centres.shape)
    if space.geographic is not None:
        longitude, latitude = space.geographic
        lengths[:, latitude] = KM_PER_DEGREE
        lengths[:, longitude] = KM_PER_DEGREE * np.cos(np.radians(centres[:, latitude]))
    return lengths
