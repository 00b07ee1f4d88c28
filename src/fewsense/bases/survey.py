"""The first pass over the snapshots: checks, means, variances and inner products."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fewsense.arrays import Array, Indices, Mask, Matrix, Vector
from fewsense.errors import FewsenseError
from fewsense.parallel import spans
from fewsense.sensors.sensors import compressed
from fewsense.snapshots import Snapshots, tiling
from fewsense.snapshots.patches import Patch, summed
from fewsense.space import Space

# Past this many snapshots, the eigenvalues of their Gram matrix cost more than iterating.
LONGEST_GRAM = 2500
# The squares of larger values overflow when they are added up.
LARGEST = 1e150


class GapsError(FewsenseError):
    """Some points have values in some snapshots only."""


@dataclass(frozen=True, eq=False)
class Survey:
    """What one pass learns. Arrays over the field are (points, components), zero where masked.

    Attributes:
        mean: the field that was subtracted: the mean, or zero if the mean is kept.
        variance: the mean square about `mean`.
        grams: each component's inner products of the snapshots, where samples are the short side.
    """

    snapshots: Snapshots
    mean: Matrix
    variance: Matrix
    grams: list[Matrix] | None
    centred: bool

    def fluctuations(self, space: Space) -> Vector:
        """Return each component's root mean square variation; zero if it is only rounding."""
        cells = space.scaled(np.ones(space.components)).weights.reshape(self.mean.shape)
        variance = np.einsum("pc,pc->c", cells, self.variance)
        offset = np.einsum("pc,pc,pc->c", cells, self.mean, self.mean)
        varies = variance > (self.rounding**2) * offset
        return np.sqrt(np.divide(variance, cells.sum(0), np.zeros(len(varies)), where=varies))

    @property
    def rounding(self) -> float:
        """The relative size below which variation is an artefact of storage or summation."""
        return max(self.snapshots.precision, 1e-14)


def survey(snapshots: Snapshots, space: Space, centre: bool = True, gram: bool = True) -> Survey:
    """Read the snapshots once, and refuse those that no basis can be learned from."""
    if snapshots.samples < (2 if centre else 1):
        raise FewsenseError(
            f"There is {snapshots.samples} snapshot, so nothing shows how the field varies. Give "
            "at least two, along the first axis."
        )
    short = gram and snapshots.samples <= min(LONGEST_GRAM, space.size)
    weighted = short and not space.coupled
    cells = np.ones(len(space.points)) if space.inner is None or space.coupled else space.inner
    grams, rows = snapshots.sweep(
        partial(_survey_block, centre=centre, gram=weighted),
        space.valid,
        np.broadcast_to(np.sqrt(cells)[:, None], space.valid.shape),
        rows=2,
        label="Reading the snapshots",
    )
    mean, variance = rows.reshape(2, *space.valid.shape)
    if short and space.coupled:
        grams = coupled_grams(snapshots, space, mean)
    return Survey(snapshots, mean, variance, grams if short else None, centre)


def centred(values: Array, mean: Vector, valid: Mask) -> Matrix:
    """Return a block minus its mean in float64, with zero at masked points."""
    block = np.subtract(values, mean, dtype=np.float64)
    if not valid.all():
        np.copyto(block, 0.0, where=~valid)
    return block


def coupled_grams(
    snapshots: Snapshots, space: Space, mean: Matrix, mixing: Matrix | None = None
) -> list[Matrix]:
    """Return each component's X G Xᵀ for a sparse G, of the snapshots or of mixtures of them."""
    pieces = []
    for span in spans(len(space.points), max(tiling.SLAB_VALUES // 4 // snapshots.samples, 512)):
        touched, rows = compressed(space.inner[span])
        own = np.arange(span.start, span.stop)
        points = np.union1d(touched, own)  # a masked or fixed point may have no entry
        places = np.searchsorted(points, own), np.searchsorted(points, touched)
        pieces.append(Patch(points, (rows, places, mean[points], space.valid[points])))
    work = partial(_coupled_patch, mixing)
    return list(summed(snapshots, work, pieces, "Forming inner products"))


def _coupled_patch(
    mixing: Matrix | None,
    values: Matrix,
    rows: Any,
    places: tuple[Indices, Indices],
    mean: Matrix,
    valid: Mask,
) -> Array:
    """Return the share of some rows of G, given the values at every point that they touch."""
    values = centred(values, mean.ravel(), valid.ravel())
    values = (values if mixing is None else mixing @ values).reshape(-1, *valid.shape)
    own, touched = places
    parts = np.moveaxis(values, -1, 0)
    return np.array([part[:, own] @ (rows @ part.T[touched]) for part in parts])


def _survey_block(
    values: Array, valid: Mask, roots: Vector, centre: bool, gram: bool
) -> tuple[Any, Matrix]:
    rows = np.zeros((2, len(valid)))
    keep: Any = slice(None)
    if not valid.all():
        keep = np.flatnonzero(valid)
        # A point that the first snapshot masks must be NaN in all. The space may mask others.
        if not np.isnan(values[:, ~valid & np.isnan(values[0])]).all():
            raise _not_finite(values)
    samples = len(values)
    block = np.array(values[:, keep], dtype=np.float64, order="C")
    with np.errstate(invalid="ignore", over="ignore"):
        if centre:
            mean = np.ones(samples) @ block / samples
            block -= mean
            rows[0, keep] = mean
        rows[1, keep] = np.einsum("ij,ij->j", block, block) / samples
    if not np.isfinite(rows[1]).all():
        raise _not_finite(values)
    if not gram:
        return 0.0, rows
    if (roots != 1).any():
        block *= roots[keep]
    return block @ block.T, rows


def _not_finite(values: Array) -> FewsenseError:
    huge = np.abs(values, dtype=np.float64) > LARGEST
    if huge.any():
        sample, point = np.argwhere(huge)[0]
        return FewsenseError(
            f"Snapshot {sample} holds the value {values[sample, point]}, which is infinite or too "
            "large to be data. Replace it with NaN if it marks a missing value, or correct it."
        )
    return GapsError(
        "Some points are NaN in some snapshots but not in all. Fill the gaps with fs.fill, or set "
        "those points to NaN in every snapshot to mask them."
    )
