"""Rebuilt fields with the user's labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import call
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fewsense.errors import FewsenseError, optional
from fewsense.estimation.estimate import Estimate
from fewsense.labels import Layout, Samples
from fewsense.labels.batched import Batched, Maker, unused_name
from fewsense.labels.readings import Channels
from fewsense.model.quantities import functionals
from fewsense.sensors import Sensors
from fewsense.snapshots import batches


@dataclass(frozen=True, eq=False, repr=False)
class Result(Batched):
    """What `Model.reconstruct` returns. `field` and `std` are computed when first asked for."""

    estimate: Estimate
    channels: Channels
    samples: Samples
    aimed_names: tuple[str, ...] = ()
    aimed: Sensors | None = None

    _ways_out = "use .batches() or .to_dataset(lazy=True)"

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
        for span in batches(*self._shape):
            values[span] = rows.apply(estimate.flat_field(span))
        table = pd.DataFrame(values, self.samples.index(), list(names))
        if estimate.functional_std is not None:
            table[[f"{name}_std" for name in names]] = estimate.functional_std(rows)
        return table

    def to_dataset(self, *, lazy: bool = False) -> xr.Dataset:
        """Return each variable NAME beside NAME_std, and the flag `unfamiliar`.

        If `lazy`, the fields are Dask arrays that rebuild a batch of samples when it is needed.
        """
        if lazy:
            return self._completed(self._fields(self._chunked, self.samples))
        return super().to_dataset()

    @property
    def _layout(self) -> Layout:
        return self.channels.layout

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.estimate), self.estimate.sensors.space.size

    @property
    def _makers(self) -> tuple[Maker, Maker | None]:
        return self.estimate.flat_field, self.estimate.flat_std

    def _chunked(self, make: Maker) -> Any:
        dask, array = optional("dask", "dask"), optional("dask.array", "dask")
        size, shared = self.estimate.sensors.space.size, dask.delayed(make, traverse=False)
        task = dask.delayed(call)
        pieces = [
            array.from_delayed(task(shared, span), (span.stop - span.start, size), np.float64)
            for span in batches(*self._shape)
        ]
        return array.concatenate(pieces or [np.empty((0, size))])

    def _completed(self, dataset: xr.Dataset) -> xr.Dataset:
        estimate = self.estimate
        if self.aimed is not None:
            table = self.quantities()
            for name, values in table.items():
                dataset[unused_name(str(name), dataset)] = (self.samples.dim, values.to_numpy())
        if estimate.flat_unfamiliar is not None:
            attrs = {"long_name": "1 where the readings are unlike the training data"}
            flags = estimate.flat_unfamiliar.astype("i1")
            dataset[unused_name("unfamiliar", dataset)] = (self.samples.dim, flags, attrs)
        return dataset

    def __repr__(self) -> str:
        return (
            f"<fewsense.Result of {len(self.estimate)} sample(s): field, std, suspect, unfamiliar>"
        )
