"""Fields and their standard deviations that may be too many to hold at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from fewsense import memory
from fewsense.arrays import Matrix
from fewsense.labels.layout import Layout, Samples
from fewsense.progress import track
from fewsense.snapshots import batches

EVERY = slice(None)
# Returns the flat fields of a range of samples.
Maker = Callable[[slice], Matrix]


class Batched(ABC):
    """Labelled fields that are made when asked for: all at once, or a batch at a time."""

    samples: Samples
    # How to get at fields that do not fit in memory.
    _ways_out = "use .batches()"

    @property
    @abstractmethod
    def _layout(self) -> Layout: ...

    @property
    @abstractmethod
    def _shape(self) -> tuple[int, int]:
        """The number of samples, and the length of a flat field."""

    @property
    @abstractmethod
    def _makers(self) -> tuple[Maker, Maker | None]:
        """What makes the fields, and their standard deviations if there are any."""

    @cached_property
    def field(self) -> Any:
        """The fields, shaped and labelled like the examples, NaN at masked points."""
        self._require(1)
        return self._layout.wrap(self._makers[0](EVERY), self.samples)

    @cached_property
    def std(self) -> Any:
        """The standard deviation of the error in `field`; None if there is no honest one."""
        if (make := self._makers[1]) is None:
            return None
        self._require(1)
        return self._layout.wrap(make(EVERY), self.samples, std=True)

    def to_dataset(self) -> xr.Dataset:
        """Return each variable NAME beside NAME_std."""
        self._require(1 if self._makers[1] is None else 2)
        return self._completed(self._fields(lambda make: make(EVERY), self.samples))

    def outline(self) -> xr.Dataset:
        """Return `to_dataset()` with fields of NaN that take no memory, for `batches` to fill."""
        blank = np.broadcast_to(np.nan, self._shape)
        return self._completed(self._fields(lambda _: blank, self.samples))

    def batches(self) -> Iterator[tuple[slice, xr.Dataset]]:
        """Yield ranges of samples with their NAME and NAME_std, a few megabytes at a time."""
        for span in track(batches(*self._shape), "Forming the fields"):
            yield span, self._batch(span)

    def _batch(self, span: slice) -> xr.Dataset:
        coords = {name: labels[span] for name, labels in self.samples.coords.items()}
        return self._fields(lambda make: make(span), Samples(self.samples.dim, coords))

    def _fields(self, values: Callable[[Maker], Any], samples: Samples) -> xr.Dataset:
        """Return each variable NAME, beside NAME_std if there is one."""
        field, std = self._makers
        dataset = self._layout.dataset(values(field), samples)
        if std is not None:
            stds = self._layout.dataset(values(std), samples, std=True)
            for name, each in stds.items():
                dataset[unused_name(f"{name}_std", dataset)] = each.variable
        return dataset

    def _completed(self, dataset: xr.Dataset) -> xr.Dataset:
        """Return the dataset with whatever else belongs to each sample."""
        return dataset

    def _require(self, copies: int) -> None:
        count, size = self._shape
        memory.require(
            copies * count * size,
            f"Holding {count:,} fields at once",
            "Write them as .nc or .zarr, with fs.write_fields or from the command line, or "
            f"{self._ways_out}.",
        )


def unused_name(name: str, dataset: xr.Dataset) -> str:
    """Return the name, with underscores after it if the user's own variables have taken it."""
    while name in dataset.variables:
        name += "_"
    return name
