"""From the `basis` and `modes` options to the bases that placement and estimation use."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil
from typing import Any

import numpy as np

from fewsense import bases
from fewsense.arrays import Matrix, whole_number
from fewsense.bases import Basis
from fewsense.bases.pod import holding, pod_modes, pod_spectrum, signed
from fewsense.bases.spectrum import Spectrum
from fewsense.bases.statistics import coefficients
from fewsense.bases.survey import survey
from fewsense.errors import FewsenseError, unknown
from fewsense.fitting.examples import Examples
from fewsense.fitting.options import GAUSSIAN_PLACEMENTS, VALIDATED, Options
from fewsense.records import unchecked
from fewsense.snapshots import Snapshots

GENERIC: dict[str, Any] = {
    "fourier": bases.fourier,
    "cosine": bases.cosine,
    "wavelet": bases.wavelet,
    "rbf": bases.rbf,
}
# Kriging keeps this many modes, or as many as fit in this many values; the rest is pointwise.
MOST_MODES, MOST_MODE_VALUES = 200, 2**26
ENERGY_FOR_BETA = 0.99
PLAIN_PLACEMENTS = (*GAUSSIAN_PLACEMENTS, "random")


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
        """Return this kind of basis from all the snapshots or from some."""
        kind, space, centre = self.options.basis, self.examples.space, self.options.centred
        whole = snapshots is self.examples.survey.snapshots
        if isinstance(kind, Basis):
            made = kind if kind.space is space else replace(kind, space=space, orthonormal=False)
            made = made.leading(count or len(made))
        elif kind in GENERIC:
            made = GENERIC[kind](space, count)
        else:
            if count and not (whole and self.options.modes):  # only a user's count can be too many
                count = min(count, snapshots.samples - centre)
            learned: dict[Any, Any] = {
                "pod": bases.pod,
                "elm": partial(bases.elm, seed=self.options.seed),
            }
            make: Any = partial(learned[kind], centre=centre) if kind in learned else kind
            made = make(snapshots, space, count)
        if made.mean.any() or not centre:
            return made
        mean = self.examples.mean if whole else survey(snapshots, space, gram=False).mean
        return unchecked(made, mean=mean.ravel())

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
        options, readings = self.options, self.readings
        if self._energy or options.modes is not None or isinstance(options.basis, Basis):
            return None if self._energy else options.modes  # type: ignore[return-value]
        if options.method == "l1" and self._places_by_covariance:
            transform = options.basis in ("fourier", "cosine", "wavelet")
            count = None if transform else readings or self._cap
        elif self._only_summed:
            count = readings or self._cap if self.is_pod else self._cap
        elif readings is None:
            raise FewsenseError("Without a number of sensors, this method needs modes=.")
        elif options.criterion == "qr" or (self.is_pod and options.criterion in PLAIN_PLACEMENTS):
            count = readings
        else:  # twice as many readings as modes keep a fit stable
            count = ceil(readings / 2)
        return count and min(count, int(self.examples.space.valid.sum()))

    @property
    def _places_by_covariance(self) -> bool:
        """Whether the placement is indifferent to which modes count as the leading ones."""
        return self.options.criterion in ("variance", "random")

    @property
    def _only_summed(self) -> bool:
        """Whether the modes only add up to a covariance, so that none has to be exact by itself."""
        return self.options.method in VALIDATED and self._places_by_covariance

    @property
    def _cap(self) -> int:
        fitting = min(MOST_MODES, MOST_MODE_VALUES // self.examples.space.size)
        return max(fitting, min(self.readings or 0, 5 * MOST_MODES), 1)

    @cached_property
    def _spectrum(self) -> Spectrum:
        """The modes asked for, and further ones only where something will use them."""
        options, count = self.options, self._count
        beyond_pivots = options.criterion == "qr" and (self.readings or np.inf) > (count or 0)
        tail = (
            options.method in VALIDATED or options.criterion in GAUSSIAN_PLACEMENTS or beyond_pivots
        )
        choosing = options.modes is None and options.criterion != "qr"
        further = max(self._cap, count or 0) if tail or choosing else 0
        count = 1 if self._only_summed and not self._energy else count
        return pod_spectrum(self.examples.survey, self.examples.space, count, self._energy, further)
