"""The rule that ends any search at a stability constant."""

from collections.abc import Sequence

import numpy as np

from fewsense.arrays import Matrix
from fewsense.bases import Basis
from fewsense.errors import FewsenseError
from fewsense.priors.stability import UNSEEN, Layouts, inf_sup
from fewsense.sensors import Sensors

# Without a count, the search gives up at this many sensors, or so many a mode if that is more.
MOST_SENSORS, MOST_A_MODE = 500, 10


class BetaTarget:
    """Says whether a layout has reached β, and refuses a target that is out of reach."""

    def __init__(self, beta: float, basis: Basis, candidates: Sensors, count: int | None) -> None:
        if not (isinstance(beta, int | float | np.number) and 0 < beta < 1):
            raise FewsenseError(f"until_beta must be above 0 and below 1, but got {beta!r}.")
        self.beta, self.layouts = float(beta), Layouts(basis, candidates)
        self.modes = len(self.layouts.basis)
        self.most = max(MOST_SENSORS, MOST_A_MODE * self.modes) if count is None else np.inf
        self.best = 0.0
        readings = self.layouts.basis.observe(candidates)
        sizes = np.linalg.norm(readings, axis=1)
        if sizes.min() <= UNSEEN * sizes.max() or _rank(readings / sizes[:, None]) < self.modes:
            raise self._refusal(
                "any layout, because some mixture of the modes reads as zero at every candidate",
                "Use fewer modes, more candidates, or averages of a smaller radius.",
            )

    def __call__(self, chosen: Sequence[int]) -> bool:
        if len(chosen) * self.layouts.candidates.width < self.modes:
            return False
        beta = inf_sup(self.layouts.seen(chosen))
        self.best = max(self.best, beta)
        if beta < self.beta and len(chosen) >= self.most:
            raise self._short(chosen, "To search further, give a larger number of sensors too.")
        return beta >= self.beta

    def verify(self, chosen: Sequence[int]) -> None:
        """Refuse a final layout that is short of the target."""
        if not self(chosen):
            raise self._short(chosen, "Or allow more sensors or more candidates.")

    def _short(self, chosen: Sequence[int], more: str) -> FewsenseError:
        return self._refusal(
            f"{len(chosen)} sensors", f"Lower until_beta or use fewer modes. {more}"
        )

    def _refusal(self, sensors: str, remedy: str) -> FewsenseError:
        return FewsenseError(
            f"β = {self.beta} for {self.modes} modes in the {self.layouts.candidates.space.norm} "
            f"norm was not reached with {sensors}. The best β found is {self.best:.6g}. {remedy}"
        )


def _rank(rows: Matrix) -> int:
    return int(np.linalg.matrix_rank(np.linalg.qr(rows.T, mode="r"), tol=UNSEEN))
