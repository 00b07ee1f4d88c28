"""What examples teach any basis: a mean, the variance of each mode, and which modes matter."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fewsense.arrays import Matrix, whole_number
from fewsense.bases.basis import MOST_VALUES, Basis
from fewsense.bases.pod import masked_examples, pod
from fewsense.bases.survey import survey
from fewsense.bases.transforms import FEW_MODES
from fewsense.errors import FewsenseError
from fewsense.progress import track
from fewsense.records import unchecked
from fewsense.snapshots import Snapshots
from fewsense.snapshots import batches as batch_ranges
from fewsense.space import Space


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
    surveyed, freedom = survey(examples, space, centre), examples.samples - centre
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
    squares, missed = np.zeros(len(basis)), np.zeros(space.size)
    for rows in batches(examples):
        best = basis.project(rows)
        squares += np.square(best).sum(axis=0)
        missed += np.square(rows - basis.mean - basis.combine(best)).sum(axis=0)
    squares[squares < 1e-26 * squares.max()] = 0.0  # rounding, along modes that no snapshot uses
    missed[~space.valid.ravel()] = 0.0
    return unchecked(basis, variances=squares / freedom, missed=missed / freedom)


def batches(examples: Snapshots) -> Iterator[Matrix]:
    """Yield whole flat snapshots, a few tens of megabytes at a time."""
    for group in track(batch_ranges(examples.samples, examples.size), "Projecting snapshots"):
        yield examples.rows(group)


def coefficients(basis: Basis, examples: Snapshots) -> Matrix:
    """Return the coefficients of every snapshot's best approximation."""
    return np.vstack([basis.project(rows) for rows in batches(examples)])


def _most_energetic(basis: Basis, examples: Snapshots, count: int) -> Basis:
    """Rank the functions by the energy that each would capture alone.

    Coefficients would mislead: those of nearly dependent functions are huge and cancel.
    """
    space = basis.space
    captured = sum(
        np.square(basis.correlate(space.apply(rows - basis.mean))).sum(axis=0)
        for rows in batches(examples)
    )
    # Transforms keep their unit norm, lest a mostly masked function win on the little it sees.
    stored = isinstance(basis.modes, np.ndarray)
    norms = space.norms(basis.modes) ** 2 if stored else np.ones(len(basis))
    energies = np.divide(captured, norms, np.zeros(len(basis)), where=norms > 0)
    return basis.only(np.argsort(-energies, kind="stable")[:count])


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
