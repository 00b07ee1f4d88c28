"""What examples teach any basis: a mean, the variance of each mode, and which modes matter."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fewsense.arrays import Matrix, Vector, whole_number
from fewsense.bases.basis import MOST_VALUES, Basis
from fewsense.bases.pod import masked_examples, pod
from fewsense.bases.survey import survey
from fewsense.bases.transforms import FEW_MODES
from fewsense.errors import FewsenseError
from fewsense.records import unchecked
from fewsense.snapshots import Snapshots
from fewsense.space import Space

PROJECTING = "Projecting the snapshots"


def learned(
    basis: Basis,
    snapshots: Any,
    *,
    keep: int | None = None,
    rotate: bool | None = None,
    centre: bool = True,
) -> Basis:
    """Return the basis with the snapshots' mean and variances, for kriging and for placement.

    Args:
        keep: keep only this many of the basis's functions, the most energetic first.
        rotate: whether to turn to the orthonormal modes of the same span whose coefficients are
            uncorrelated, most energetic first. By default, all but orthonormal bases are turned.
            Of a span too large to store, only the part that the snapshots reach is kept.
        centre: whether to remove the mean. If not, the variances are mean squares.
    """
    examples, space = masked_examples(snapshots, basis.space)
    surveyed, freedom = survey(examples, space, centre, gram=False), examples.samples - centre
    if not surveyed.fluctuations(space).any():
        raise FewsenseError("The snapshots are constant. Give examples that show the field vary.")
    basis = unchecked(
        basis if space is basis.space else replace(basis, space=space, orthonormal=False),
        mean=surveyed.mean.ravel(),
        field_variance=surveyed.variance.ravel() * (examples.samples / freedom),
        variances=None,
        novelty=None,
        missed=None,
    )
    if keep is not None:
        basis = _most_energetic(basis, examples, whole_number(keep, "keep"))
    if not basis.orthonormal if rotate is None else rotate:
        basis = _rotated(basis, examples, centre)
    sums, _ = examples.sweep_samples(partial(_squares_batch, basis), label=PROJECTING)
    squares, missed = np.split(sums, [len(basis)])
    squares[squares < 1e-26 * squares.max()] = 0.0  # rounding, along modes that no snapshot uses
    missed[~space.valid.ravel()] = 0.0
    return unchecked(basis, variances=squares / freedom, missed=missed / freedom)


def _squares_batch(basis: Basis, _: slice, rows: Matrix) -> tuple[Vector, None]:
    """Return the sums of squares of each coefficient, and then of what is missed at each entry."""
    best = basis.project(rows)
    missed = rows - basis.mean - basis.combine(best)
    return np.r_[np.square(best).sum(axis=0), np.square(missed).sum(axis=0)], None


def consecutive_folds(samples: int, folds: int) -> list[slice]:
    """Return blocks of snapshots, each of which leaves enough others to learn a basis from."""
    if samples < 3:
        raise FewsenseError(f"Cross-validation needs 3 snapshots or more, but got {samples}.")
    blocks = np.array_split(np.arange(samples), min(whole_number(folds, "folds", 2), samples))
    return [slice(block[0], block[-1] + 1) for block in blocks]


def coefficients(basis: Basis, examples: Snapshots) -> Matrix:
    """Return the coefficients of every snapshot's best approximation."""
    return examples.sweep_samples(partial(_projected_batch, basis), len(basis), label=PROJECTING)[1]


def _projected_batch(basis: Basis, _: slice, rows: Matrix) -> tuple[float, Matrix]:
    return 0.0, basis.project(rows)


def _most_energetic(basis: Basis, examples: Snapshots, count: int) -> Basis:
    """Rank the functions by the energy that each would capture alone.

    Coefficients would mislead: those of nearly dependent functions are huge and cancel.
    """
    captured, _ = examples.sweep_samples(partial(_captured_batch, basis), label=PROJECTING)
    # Transforms keep their unit norm, lest a mostly masked function win on the little it sees.
    stored = isinstance(basis.modes, np.ndarray)
    norms = basis.space.norms(basis.modes) ** 2 if stored else np.ones(len(basis))
    energies = np.divide(captured, norms, np.zeros(len(basis)), where=norms > 0)
    return basis.only(np.argsort(-energies, kind="stable")[:count])


def _captured_batch(basis: Basis, _: slice, rows: Matrix) -> tuple[Vector, None]:
    return np.square(basis.correlate(basis.space.apply(rows - basis.mean))).sum(axis=0), None


def _rotated(basis: Basis, examples: Snapshots, centre: bool) -> Basis:
    """Return the POD of the snapshots within the span, and then the rest of the span."""
    if len(basis) > max(examples.samples, min(FEW_MODES, MOST_VALUES // (4 * basis.space.size))):
        reached = np.linalg.qr(coefficients(basis, examples).T).Q.T
        modes = basis.combine(reached)
        basis = Basis(basis.space, modes, mean=basis.mean, field_variance=basis.field_variance)
    basis = basis.orthonormalised()
    inner = pod(
        coefficients(basis, examples), Space(np.arange(len(basis), dtype=float)), centre=centre
    )
    rest = np.linalg.qr(inner.modes.T, mode="complete").Q.T[len(inner) :]
    return Basis(
        basis.space,
        basis.combine(np.vstack([inner.modes, rest])),
        mean=basis.mean,
        field_variance=basis.field_variance,
        novelty=np.pad(inner.novelty, (0, len(rest))),
        orthonormal=True,
    )
