"""fill(): example fields without their gaps, labelled as they came."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from fewsense.estimation.filling.fill import FILL_COPIES, Filling, fill_gaps
from fewsense.labels import Layout, describe_with_samples
from fewsense.labels.layout import Samples


@dataclass(frozen=True, eq=False, repr=False)
class Filled:
    """Fields with their gaps filled."""

    layout: Layout
    samples: Samples
    filling: Filling

    @cached_property
    def field(self) -> Any:
        """The observed values as they were, and estimates in the gaps."""
        return self.layout.wrap(self.filling.values, self.samples)

    @cached_property
    def std(self) -> Any:
        """The standard deviation of each value's error: zero where it was observed."""
        return self.layout.wrap(self.filling.std, self.samples, std=True)

    @property
    def notes(self) -> tuple[str, ...]:
        """How much was filled, by which method, and how well that did on hidden values."""
        return self.filling.notes

    def to_dataset(self) -> xr.Dataset:
        """Return each variable NAME beside NAME_std."""
        return self.layout.dataset_with_std(self.filling.values, self.filling.std, self.samples)

    def __repr__(self) -> str:
        return f"<fewsense.Filled: field, std. {' '.join(self.notes)}>"


def fill(
    snapshots: Any, *, points: Any = None, times: Any = None, method: str = "auto", seed: int = 0
) -> Filled:
    """Fill the NaNs in example fields. Points that are NaN in every snapshot stay so.

    Args:
        points: the coordinates, (points, dimensions), if the snapshots do not carry them.
        times: one for each sample, if the snapshots do not carry them and are not in order.
        method: "gappy", "points" or "snapshots"; "auto" blends them by their measured errors.
        seed: decides which values are hidden to measure the methods.
    """
    layout, examples, samples = describe_with_samples(snapshots, points)
    values = examples.rows(copies=FILL_COPIES)
    seen = ~np.isnan(values).all(axis=0).reshape(-1, examples.components)
    clock = samples.clock(times, len(values))
    space = layout.space(examples, valid=seen)
    return Filled(layout, samples, fill_gaps(space, values, clock, method, seed))
