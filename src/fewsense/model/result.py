"""Rebuilt fields with the user's labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fewsense.errors import FewsenseError
from fewsense.estimation.estimate import Estimate
from fewsense.labels import Samples
from fewsense.labels.readings import Channels
from fewsense.model.quantities import functionals
from fewsense.parallel import spans
from fewsense.sensors import Sensors
from fewsense.snapshots import SLAB_VALUES

EVERY = slice(None)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `Model.reconstruct` returns. `field` and `std` are computed when first asked for."""

    estimate: Estimate
    channels: Channels
    samples: Samples
    aimed_names: tuple[str, ...] = ()
    aimed: Sensors | None = None

    @cached_property
    def field(self) -> Any:
        """The fields, shaped and labelled like the training data, NaN at masked points."""
        return self.channels.layout.wrap(self.estimate.flat_field(EVERY), self.samples)

    @cached_property
    def std(self) -> Any:
        """The standard deviation of the error in `field`; None if there is no honest one."""
        make = self.estimate.flat_std
        return None if make is None else self.channels.layout.wrap(make(EVERY), self.samples, True)

    @property
    def suspect(self) -> Any:
        """(samples, sensors): the readings that were left out as faulty."""
        return self.channels.wrap(np.atleast_2d(self.estimate.suspect), self.samples)

    @property
    def unfamiliar(self) -> Any:
        """(samples,): the samples whose readings are unlike the training data."""
        flags, layout = self.estimate.unfamiliar, self.channels.layout
        if layout.kind == "array" or self.samples.single:
            return flags
        array = xr.DataArray(flags, self.samples.coords, self.samples.dim)
        return array.to_pandas() if layout.kind == "frame" else array

    def quantities(self, quantities: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Return linear quantities as columns NAME and NAME_std; by default those aimed at.

        Each is a region, for its mean, or a weight for each point, for the weighted sum.
        """
        estimate, names, rows = self.estimate, self.aimed_names, self.aimed
        space = estimate.sensors.space
        if quantities:
            names, rows = tuple(quantities), functionals(self.channels.layout, space, quantities)
        if rows is None:
            raise FewsenseError('The model aims at no quantity. Name some: {"mean": region}.')
        values = np.empty((len(estimate), len(names)))
        for span in spans(len(estimate), max(SLAB_VALUES // space.size, 1)):
            values[span] = rows.apply(estimate.flat_field(span))
        table = pd.DataFrame(values, self.samples.index(), list(names))
        if estimate.functional_std is not None:
            table[[f"{name}_std" for name in names]] = estimate.functional_std(rows)
        return table

    def to_dataset(self) -> xr.Dataset:
        """Return each variable NAME beside NAME_std, and the flag `unfamiliar`."""
        layout, estimate = self.channels.layout, self.estimate
        dataset = layout.dataset(estimate.flat_field(EVERY), self.samples)
        if estimate.flat_std is not None:
            stds = layout.dataset(estimate.flat_std(EVERY), self.samples, std=True)
            dataset.update({f"{name}_std": std.variable for name, std in stds.items()})
        if self.aimed is not None:
            table = self.quantities()
            dataset.update({name: (self.samples.dim, table[name].values) for name in table})
        if estimate.flat_unfamiliar is not None:
            attrs = {"long_name": "1 where the readings are unlike the training data"}
            dataset["unfamiliar"] = (self.samples.dim, estimate.flat_unfamiliar.astype("i1"), attrs)
        return dataset

    def __repr__(self) -> str:
        return (
            f"<fewsense.Result of {len(self.estimate)} sample(s): field, std, suspect, unfamiliar>"
        )
