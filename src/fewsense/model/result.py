"""Rebuilt fields with the user's labels."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fewsense import memory
from fewsense.arrays import Matrix
from fewsense.errors import FewsenseError, optional
from fewsense.estimation.estimate import Estimate
from fewsense.labels import Samples
from fewsense.labels.readings import Channels
from fewsense.model.quantities import functionals
from fewsense.progress import track
from fewsense.sensors import Sensors
from fewsense.snapshots import batches

EVERY = slice(None)
Maker = Callable[[slice], Matrix]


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
        return self.channels.layout.wrap(self._whole(self.estimate.flat_field), self.samples)

    @cached_property
    def std(self) -> Any:
        """The standard deviation of the error in `field`; None if there is no honest one."""
        make, layout = self.estimate.flat_std, self.channels.layout
        return None if make is None else layout.wrap(self._whole(make), self.samples, True)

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
        for span in self._batches:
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
            return self._with_flags(self._fields(self._chunked, self.samples))
        self._require(1 if self.estimate.flat_std is None else 2)
        return self._with_flags(self._fields(lambda make: make(EVERY), self.samples))

    def outline(self) -> xr.Dataset:
        """Return `to_dataset()` with fields of NaN that take no memory, for `batches` to fill."""
        blank = np.broadcast_to(np.nan, (len(self.estimate), self.estimate.sensors.space.size))
        return self._with_flags(self._fields(lambda _: blank, self.samples))

    def batches(self) -> Iterator[tuple[slice, xr.Dataset]]:
        """Yield ranges of samples with their NAME and NAME_std, a few megabytes at a time."""
        for span in track(self._batches, "Rebuilding the fields"):
            coords = {name: labels[span] for name, labels in self.samples.coords.items()}
            made = partial(_made, samples=span)
            yield span, self._fields(made, Samples(self.samples.dim, coords))

    @property
    def _batches(self) -> list[slice]:
        return batches(len(self.estimate), self.estimate.sensors.space.size)

    def _whole(self, make: Maker) -> Matrix:
        self._require(1)
        return make(EVERY)

    def _require(self, copies: int) -> None:
        memory.require(
            copies * len(self.estimate) * self.estimate.sensors.space.size,
            f"Holding {len(self.estimate):,} rebuilt fields at once",
            "Write them as .nc or .zarr, with fewsense.files.output.write_fields(result, path) or "
            "fewsense reconstruct, or use result.batches() or result.to_dataset(lazy=True).",
        )

    def _chunked(self, make: Maker) -> Any:
        dask, array = optional("dask", "dask"), optional("dask.array", "dask")
        size, shared = self.estimate.sensors.space.size, dask.delayed(make, traverse=False)
        task = dask.delayed(_made)
        pieces = [
            array.from_delayed(task(shared, span), (span.stop - span.start, size), np.float64)
            for span in self._batches
        ]
        return array.concatenate(pieces or [np.empty((0, size))])

    def _fields(self, made: Callable[[Maker], Any], samples: Samples) -> xr.Dataset:
        field, make_std = made(self.estimate.flat_field), self.estimate.flat_std
        std = None if make_std is None else made(make_std)
        return self.channels.layout.dataset_with_std(field, std, samples)

    def _with_flags(self, dataset: xr.Dataset) -> xr.Dataset:
        estimate = self.estimate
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


def _made(make: Maker, samples: slice) -> Matrix:
    return make(samples)
