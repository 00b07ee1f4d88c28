"""From the `basis` and `modes` options to the bases that placement and estimation use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from fewsense import bases
from fewsense.arrays import Matrix, whole_number
from fewsense.bases import Basis
from fewsense.bases.pod import holding, pod_modes, pod_spectrum, signed
from fewsense.bases.spectrum import Spectrum
from fewsense.bases.statistics import coefficients
from fewsense.errors import FewsenseError, unknown
from fewsense.fitting.examples import Examples
from fewsense.fitting.options import GAUSSIAN_PLACEMENTS, VALIDATED, Options
from fewsense.records import unchecked
from fewsense.snapshots import Snapshots
from fewsense.space import Space

Maker = Callable[[Snapshots, Space, int | None], Basis]

GENERIC: dict[str, Any] = {
    "fourier": bases.fourier,
    "cosine": bases.cosine,
    "wavelet": bases.wavelet,
    "rbf": bases.rbf,
}
# Kriging keeps this many modes, or as many as fit in this many values; the rest is pointwise.
MOST_MODES, MOST_MODE_VALUES = 200, 2**26
ENERGY_FOR_BETA = 0.99


@dataclass(frozen=True, eq=False)
class Modes:
    """The bases of one fit, each made when first needed.

    Attributes:
        readings: how many the layout will give, if that is known.
    """

    examples: Examples
    options: Options
    readings: int | None

    def __post_init__(self) -> None:
        basis, modes = self.options.basis, self.options.modes
        if isinstance(basis, str) and basis not in ("pod", "elm", *GENERIC):
            raise unknown("basis", basis, ("pod", "elm", *GENERIC))
        if not (isinstance(basis, str | Basis) or callable(basis)):
            raise FewsenseError(
                "basis is a name, a Basis, or a function (snapshots, space, modes)."
            )
        share = isinstance(modes, float) and 0 < modes < 1
        if modes is not None and not share:
            whole_number(modes, "modes, unless it is an energy share below 1,")
        if share and not self.is_pod:
            raise FewsenseError("Only POD modes can be counted by energy. Give a number of modes.")

    @property
    def is_pod(self) -> bool:
        return isinstance(self.options.basis, str) and self.options.basis == "pod"

    @cached_property
    def chosen(self) -> Basis:
        """The modes asked for: those that gappy, l1 and PBDW fit, and that qr and β are about."""
        if not self.is_pod:
            return self.learn(self.examples.survey.snapshots, self._count)
        return self.statistical.leading(self.leading)

    @cached_property
    def leading(self) -> int:
        """How many those are."""
        if not self.is_pod:
            return len(self.chosen)
        found, energy = self._spectrum, self._energy
        count = self._count if energy is None else holding(found.values**2 / found.total, energy)
        return min(count or len(found.values), len(found.values))

    @cached_property
    def statistical(self) -> Basis:
        """Orthonormal modes with uncorrelated coefficients, for kriging and for its placements."""
        examples = self.examples
        if self.is_pod:
            return pod_modes(examples.survey, examples.space, self._spectrum)
        turned = bases.learned(
            self.chosen, examples.survey.snapshots, rotate=True, centre=self.options.centred
        )
        return turned.leading(min(int(np.count_nonzero(turned.variances)), self._cap))

    @cached_property
    def coefficients(self) -> Matrix:
        """The snapshots in those modes."""
        if self.is_pod:
            return signed(self._spectrum.vectors).T * self._spectrum.values
        return coefficients(self.statistical, self.examples.survey.snapshots)

    def learn(self, snapshots: Snapshots, count: int | None) -> Basis:
        """Return this kind of basis from some of the snapshots."""
        kind, space, centre = self.options.basis, self.examples.space, self.options.centred
        whole = snapshots is self.examples.survey.snapshots
        if (
            count
            and not (isinstance(kind, Basis) or kind in GENERIC)
            and not (whole and self.options.modes)
        ):
            count = min(count, snapshots.samples - centre)
        if self.is_pod:
            return bases.pod(snapshots, space, count, centre=centre)
        if isinstance(kind, Basis):
            made = kind if kind.space is space else replace(kind, space=space, orthonormal=False)
            made = made.leading(count or len(made))
            if kind.mean.any():
                return made
        elif kind == "elm":
            return bases.elm(snapshots, space, count or 1, seed=self.options.seed, centre=centre)
        else:
            made = (
                GENERIC[kind](space, count)
                if isinstance(kind, str)
                else kind(snapshots, space, count)
            )
        mean = self.examples.survey.mean.ravel()
        if centre and not whole:
            mean = np.nan_to_num(snapshots.rows().mean(axis=0))
        return unchecked(made, mean=mean)

    @property
    def notes(self) -> tuple[str, ...]:
        asked, used = self.options.modes, self.options.method not in VALIDATED
        if self.is_pod and isinstance(asked, int) and asked > self.leading and used:
            return (f"The snapshots support only {self.leading} of the {asked} modes asked for.",)
        return ()

    @property
    def _energy(self) -> float | None:
        modes = self.options.modes
        if modes is None and self.is_pod and self.options.until_beta is not None:
            return ENERGY_FOR_BETA
        return modes if isinstance(modes, float) else None

    @property
    def _count(self) -> int | None:
        """The number of modes; by default what suits the readings, the method and the basis."""
        options, examples = self.options, self.examples
        if options.modes is not None or isinstance(options.basis, Basis):
            return None if self._energy else options.modes  # type: ignore[return-value]
        if self._energy:
            return None
        pivoted, values = options.criterion == "qr", int(examples.space.valid.sum())
        if options.method == "l1" and not pivoted and options.criterion in ("variance", "random"):
            stored = options.basis in ("pod", "elm", "rbf") or callable(options.basis)
            return min(self.readings or self._cap, values) if stored else None
        if self.readings is None:
            if options.method in VALIDATED and options.criterion in GAUSSIAN_PLACEMENTS:
                return min(self._cap, values) if not self.is_pod else 1
            raise FewsenseError("Without a number of sensors, this method needs modes=.")
        if pivoted or (self.is_pod and options.criterion in (*GAUSSIAN_PLACEMENTS, "random")):
            return min(self.readings, values)
        if options.method in VALIDATED and options.criterion in ("variance", "random"):
            return min(self._cap, values)
        return min(ceil(self.readings / 2), values)

    @property
    def _cap(self) -> int:
        fitting = min(MOST_MODES, MOST_MODE_VALUES // self.examples.space.size)
        return max(fitting, min(self.readings or 0, 5 * MOST_MODES), 1)

    @cached_property
    def _spectrum(self) -> Spectrum:
        """The modes asked for, and further ones only where something will use them."""
        options, count = self.options, self._count
        pivots_only = options.criterion == "qr" and (self.readings or np.inf) <= (count or 0)
        tail = options.method in VALIDATED or (
            options.criterion in (*GAUSSIAN_PLACEMENTS, "qr") and not pivots_only
        )
        # Kriging adds all modes up, so none has to be exact by itself.
        summed = options.method in VALIDATED and options.criterion in ("variance", "random")
        further = (
            max(self._cap, count or 0) if tail or (options.modes is None and not pivots_only) else 0
        )
        if summed and not self._energy:
            count = 1
        return pod_spectrum(self.examples.survey, self.examples.space, count, self._energy, further)
