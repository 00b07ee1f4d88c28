"""Readings with sensor names on them: out of a model, and back in."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, cycle
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fewsense.arrays import Array, Mask, numbers
from fewsense.errors import FewsenseError, listed
from fewsense.labels.layout import Layout, Samples
from fewsense.labels.units import check_unit


@dataclass(frozen=True, eq=False)
class Channels:
    """The readings of one sample: each sensor's name, and which components it takes."""

    layout: Layout
    names: tuple[str, ...]
    taken: Mask

    @cached_property
    def columns(self) -> list[str]:
        """A table's column names: "s01", or "s01:u" where there are several components."""
        components = self.layout.components
        if len(components) == 1:
            return list(self.names)
        every = [f"{name}:{component}" for name in self.names for component in components]
        return [column for column, taken in zip(every, self.taken, strict=True) if taken]

    @cached_property
    def unread(self) -> list[str]:
        """The components that no sensor takes."""
        taken = self.taken.reshape(len(self.names), -1).T
        return [n for n, rows in zip(self.layout.components, taken, strict=True) if not rows.any()]

    def table(self, values: Array, samples: Samples) -> pd.DataFrame:
        """Return (samples, sensors[, components]) readings with a column for each."""
        rows = values.reshape(len(values), len(self.taken))[:, self.taken]
        return pd.DataFrame(rows, index=samples.index(), columns=self.columns)

    def wrap(self, values: Array, samples: Samples) -> Any:
        """Return (samples, sensors[, components]) values, labelled if the fields were."""
        layout = self.layout
        if layout.kind == "array":
            return values[0] if samples.single else values
        dims, coords = [samples.dim, "sensor"], {**samples.coords, "sensor": list(self.names)}
        if values.ndim == 3:
            dims.append("component")
            coords["component"] = list(layout.components)
        measured = values.dtype.kind == "f" and len(set(layout.units)) == 1 and layout.units[0]
        attrs = {"units": layout.units[0]} if measured else {}
        array = xr.DataArray(values, coords, dims, attrs=attrs)
        array = array[0] if samples.single else array
        return array.to_pandas() if layout.kind == "frame" else array

    def ordered(self, readings: Any) -> tuple[Array, Samples]:
        """Return readings in the order of the sites: bare ones as they are, others by name."""
        if isinstance(readings, xr.Dataset):
            readings = self._stacked(readings)
        if isinstance(readings, xr.DataArray):
            return self._from_array(readings)
        if isinstance(readings, Mapping):
            scalars = all(np.ndim(value) == 0 for value in readings.values())
            if not scalars and len({np.shape(value) for value in readings.values()}) > 1:
                raise FewsenseError("The sensors' readings differ in length. Pad them with NaN.")
            readings = pd.Series(dict(readings)) if scalars else pd.DataFrame(dict(readings))
        if isinstance(readings, pd.Series):
            values, _ = self._from_table(readings.to_frame().T)
            return values[0], Samples(self.layout.sample_dim, single=True)
        if isinstance(readings, pd.DataFrame):
            return self._from_table(readings)
        return self._from_bare(readings), Samples(self.layout.sample_dim)

    def _from_bare(self, readings: Any) -> Any:
        """Let readings of mixed kinds come without the components that no sensor takes."""
        shape = (len(self.names), len(self.layout.components))
        if len(self.columns) == len(self.taken) or shape[1] == 1 or np.shape(readings) == shape:
            return readings
        if np.shape(readings)[-1:] != (len(self.columns),) or np.ndim(readings) > 2:
            return readings
        values = np.full((*np.shape(readings)[:-1], len(self.taken)), np.nan)
        values[..., self.taken] = numbers(readings, "Readings")
        return values.reshape(*values.shape[:-1], *shape)

    def _from_table(self, table: pd.DataFrame) -> tuple[Array, Samples]:
        headers = [":".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in table.columns]
        picked = table.iloc[:, _order(headers, self.columns, "sensor")]
        if isinstance(stated := table.attrs.get("units"), Mapping):  # from a file's headers
            units = compress(cycle(self.layout.units), self.taken)
            for column, unit in zip(self.columns, units, strict=True):
                check_unit(stated.get(column), unit, f"The readings of {column}")
        values: Array = np.full((len(table), len(self.taken)), np.nan)
        values[:, self.taken] = numbers(picked.to_numpy(na_value=np.nan), "Readings")
        width = len(self.layout.components)
        values = values.reshape(len(table), len(self.names), width) if width > 1 else values
        dim = self.layout.sample_dim
        if isinstance(table.index, pd.RangeIndex) and table.index.name is None:
            return values, Samples(dim, {}) if table.index.start == 0 else _indexed(table, "sample")
        return values, _indexed(table, dim)

    def _stacked(self, readings: xr.Dataset) -> xr.DataArray:
        components = self.layout.components
        blank = next(iter(readings.values())).drop_attrs() * np.nan
        readings = readings.assign({name: blank for name in self.unread if name not in readings})
        _order([str(name) for name in readings], components, "variable")
        for name, units in zip(components, self.layout.units, strict=True):
            check_unit(readings[name].attrs.get("units"), units)
        return readings[list(components)].to_dataarray("component").drop_attrs(deep=False)

    def _from_array(self, array: xr.DataArray) -> tuple[Array, Samples]:
        components = self.layout.components
        if len(set(self.layout.units)) == 1:
            check_unit(array.attrs.get("units"), self.layout.units[0])
        if "sensor" not in array.dims:
            raise FewsenseError(
                f"Labelled readings need a dimension 'sensor', but have {listed(array.dims)}. "
                "Rename one, or give a bare array in the order of model.sites."
            )
        if self.layout.component_dim in array.dims:
            array = array.rename({self.layout.component_dim: "component"})
        for dim, names in (("sensor", self.names), ("component", components)):
            if dim in array.indexes:
                array = array.isel({dim: _order([str(v) for v in array[dim].values], names, dim)})
        if len(components) == 1 and array.sizes.get("component") == 1:
            array = array.squeeze("component", drop=True)
        inner = [dim for dim in ("sensor", "component") if dim in array.dims]
        array = array.transpose(..., *inner)
        if array.ndim == len(inner):
            return array.values, Samples(self.layout.sample_dim, single=True)
        return array.values, Samples.along(array, array.dims[0])


def _indexed(table: pd.DataFrame, dim: str) -> Samples:
    """Return a table's index as sample labels; only a time index may pass for the time axis."""
    index = table.index
    dated = len(index) and hasattr(index[0], "year")
    name = dim if dated and dim != "sample" else str(index.name or ("time" if dated else "sample"))
    return Samples(name, {name: xr.Variable(name, index)})


def _order(given: list[str], wanted: Any, what: str) -> list[int]:
    """Return where each wanted name stands among the given ones, which must be the same names."""
    places = {name: place for place, name in enumerate(given)}
    strangers = [name for name in given if name not in set(wanted)]
    if strangers:
        raise FewsenseError(
            f"Unknown {what} {listed(strangers)} in the readings. The model has {listed(wanted)}; "
            "rename or drop the others."
        )
    if len(places) < len(given):
        repeated = {name for name in given if given.count(name) > 1}
        raise FewsenseError(f"The readings have {what} {listed(repeated)} twice. Keep one.")
    absent = [name for name in wanted if name not in places]
    if absent:
        raise FewsenseError(
            f"The readings lack {what} {listed(absent)}. Add it, with NaN if it gave no reading."
        )
    return [places[name] for name in wanted]
