"""What a learned decoder adds to the linear estimate."""

from dataclasses import dataclass

from fewsense.arrays import Indices, Matrix, Vector

NONLINEAR, SMOOTHED, FILTERED = "nonlinear", "smoothed", "filtered"


@dataclass(frozen=True, eq=False)
class Opinion:
    """One row for each sample.

    Attributes:
        correction: what to add to the coefficients of plain kriging.
        strangeness: how unlike its training data the decoder finds the sample; infinite where it
            has no opinion.
        doubt: the squared error that the decoder expects, where that differs among samples.
        unknown: the variance that is left in the missing readings, each over its prior variance.
    """

    correction: Matrix
    strangeness: Vector
    doubt: Vector | None = None
    unknown: Vector | None = None

    def __getitem__(self, samples: Indices) -> "Opinion":
        return Opinion(*(None if each is None else each[samples] for each in vars(self).values()))  # type: ignore[arg-type]
