"""One mixture of the decoders, and the error that it made on held-out samples."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fewsense.arrays import Mask, Matrix, Vector
from fewsense.bases import Basis
from fewsense.estimation.opinion import NONLINEAR, Opinion
from fewsense.records import stored

LINEAR = "linear"


@stored("regime")
@dataclass(frozen=True, eq=False)
class Regime:
    """field = plain kriging + Σ weight · (what a decoder adds), where those decoders all apply.

    The error variance at a point is analytic · (kriging's own variance) + empirical ·
    (‖errors @ modes‖² + what the modes leave out), times a factor for the sample.

    Attributes:
        weights: by decoder. That of "linear" is the share of localised over plain kriging.
        errors: a square root of the held-out errors' covariance in the modes.
        quantities: takes the place of `empirical` for a mean or a flux, which has no analytic part.
        intercept: the factor of a sample that no decoder finds strange at all.
        slopes: by decoder, how much the factor grows for each unit of its strangeness.
        doubt: the usual doubt of the decoder that has one. More widens the error bars; less, as
            in a longer series than was held out, does not narrow them.
        mean_square: the held-out mean square error, with kriging's where this does not apply.
        typical: the square of the mean error where it does.
    """

    weights: dict[str, float]
    errors: Matrix
    analytic: float
    empirical: float
    quantities: float
    intercept: float
    slopes: dict[str, float]
    doubt: float
    mean_square: float
    typical: float

    def applies(self, opinions: Mapping[str, Opinion], limits: Mapping[str, float]) -> Mask:
        """Return the samples that none of this regime's decoders finds too strange."""
        return familiar([name for name in self.weights if name != LINEAR], opinions, limits)

    def factors(self, opinions: Mapping[str, Opinion]) -> Vector:
        """Return each sample's error variance over that of a typical one."""
        factors = np.full(len(opinions[LINEAR].strangeness), self.intercept)
        for name, slope in self.slopes.items():
            factors += slope * opinions[name].strangeness
        for name in self.weights:
            if (doubt := opinions[name].doubt) is not None:
                factors *= np.maximum(doubt / self.doubt, 1.0)
        return factors


def unexplained(basis: Basis) -> Vector:
    """Return the variance of the training fields that lies outside the modes."""
    if basis.missed is not None:
        return basis.missed
    return np.maximum(basis.field_variance - basis.spread(basis.variances), 0.0)


def familiar(
    names: list[str], opinions: Mapping[str, Opinion], limits: Mapping[str, float]
) -> Mask:
    """Return the samples within the named decoders' limits; curvature needs kriging's too."""
    within = np.ones(len(opinions[LINEAR].strangeness), bool)
    for name in [*names, LINEAR] if NONLINEAR in names else names:
        within &= name in opinions and opinions[name].strangeness <= limits[name]
    return within
