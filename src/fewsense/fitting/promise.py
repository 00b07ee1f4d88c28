"""What a cross-validated model promises, in numbers and in plain words."""

import numpy as np

from fewsense.arrays import Indices, Vector
from fewsense.assessment.tuning import Tuning
from fewsense.estimation.blend import Blend
from fewsense.estimation.opinion import NONLINEAR
from fewsense.fitting.examples import Examples
from fewsense.model.validation import Validation


def validation_of(tuning: Tuning, blend: Blend, counts: Indices, squares: Vector) -> Validation:
    """Return the errors over the distance from the mean; `squares` are those by sensor count."""
    regimes = dict(zip(tuning.regimes, blend.regimes, strict=True))
    whole, linear = (regimes[names].mean_square / tuning.spread for names in (tuning.best, ()))
    return Validation(
        whole**0.5, linear**0.5, tuning.spread, counts, np.sqrt(squares / tuning.spread)
    )


def explained(tuning: Tuning, validation: Validation, examples: Examples) -> tuple[str, ...]:
    """Return a sentence for each ingredient that was kept, and the promise."""
    used = {name for names in tuning.regimes for name in names}
    modes = len(tuning.training.basis)
    notes = [f"Estimator: kriging on {modes} mode{'s' * (modes > 1)}."]
    if tuning.localisation is not None:
        unit = "km" if examples.space.geographic is not None else examples.space.units[0]
        rounded = float(f"{tuning.localisation.length:.2g}")
        reach = f"{rounded:,g} {unit or 'coordinate units'}"
        notes.append(f"Weak modes' correlations are faded out over {reach}.")
    if NONLINEAR in used:
        notes.append("The fields lie on a curved manifold, so a nonlinear decoder is added.")
    if used - {NONLINEAR}:
        notes.append("Readings at neighbouring times are used, where they keep the cadence.")
    held = "runs" if examples.groups is not None else "blocks of snapshots"
    promise = f"Expected error on new data, from held-out {held}: {validation.error:.3g}"
    promise += " of the distance from the mean field"
    if validation.linear_error > 1.01 * validation.error:
        promise += f" ({validation.linear_error:.3g} by kriging alone)"
    if validation.error < 1:
        return (*notes, promise + ".")
    doubt = "On held-out snapshots these sensors did no better than the mean field. Give more "
    doubt += "snapshots or more sensors before relying on them."
    return (*notes, promise + ".", doubt)
