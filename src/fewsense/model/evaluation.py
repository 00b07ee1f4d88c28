"""A model's scores on fields whose truth is known."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fewsense.arrays import Mask, Vector
from fewsense.assessment.fingerprints import among, fingerprints
from fewsense.assessment.metrics import scores_beside
from fewsense.errors import FewsenseError
from fewsense.snapshots import Snapshots

if TYPE_CHECKING:
    from fewsense.model.model import Model


def evaluation(
    model: "Model", truth: Snapshots, times: Vector | None, noisy: bool, seed: int
) -> pd.DataFrame:
    """Return the table of `Model.evaluate`."""
    if not truth.samples:
        raise FewsenseError("There are no fields to evaluate on. Check their selection.")
    random = np.random.default_rng(seed) if noisy else None
    own, others = scores_beside(
        model.estimator, model.linear, model.chance, truth, model.mean, times, random
    )
    columns = {
        "error": own.error,
        "random_error": np.median(others, axis=0),
        "rmse": own.rmse,
        "mean_field_rmse": own.spread,
        "coverage": own.coverage,
    }
    return pd.DataFrame(columns, index=pd.Index(model.layout.components, name="variable"))


def examples_among(model: "Model", fields: Snapshots) -> Mask:
    """Return which of the fields the model was fitted on."""
    return among(fingerprints(fields, model.points), model.fingerprints)
