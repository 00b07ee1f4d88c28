"""What cross-validation promised for a model."""

from dataclasses import dataclass

from fewsense.arrays import Indices, Vector
from fewsense.records import stored


@stored("validation")
@dataclass(frozen=True, eq=False)
class Validation:
    """Held-out errors, as shares of the distance from the mean field.

    Attributes:
        error: of the whole estimator.
        linear_error: of kriging alone, which is what remains when a reading is missing.
        spread: the mean square of that distance, in the space's weights.
        counts, errors: kriging's error with each number of greedily placed sensors.
    """

    error: float
    linear_error: float
    spread: float
    counts: Indices
    errors: Vector
