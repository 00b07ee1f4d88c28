"""How a user's fields are shaped and labelled: the reversible step to flat fields."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fewsense.arrays import Array, Vector, non_negative
from fewsense.bases.survey import GapsError
from fewsense.errors import FewsenseError, listed, unknown
from fewsense.labels import geometry
from fewsense.labels.containers import bare, fields_of, frame_array
from fewsense.labels.geometry import Coordinate
from fewsense.labels.matching import matched, storage
from fewsense.labels.times import is_time, seconds
from fewsense.labels.units import check_unit
from fewsense.records import stored
from fewsense.snapshots import Snapshots
from fewsense.space import Space


@stored("variable")
@dataclass(frozen=True, eq=False)
class Variable:
    """A named field, with the labels of its components if it has an axis for them."""

    name: str | None
    attrs: dict[str, Any]
    components: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Samples:
    """The labels along the sample axis of some fields or readings."""

    dim: str
    coords: dict[Any, Any] = field(default_factory=dict)
    single: bool = False

    @classmethod
    def along(cls, data: xr.DataArray | xr.Dataset, dim: Any, single: bool = False) -> "Samples":
        """Return the labels that `data` has along one dimension."""
        coords = {name: c.variable for name, c in data.coords.items() if c.dims == (dim,)}
        return cls(str(dim), coords, single)

    def index(self) -> pd.Index | None:
        """Return the labels as a table's index, if there are any."""
        labels = self.coords.get(self.dim)
        return None if labels is None else labels.to_index().rename(self.dim)

    def times(self) -> Vector | None:
        """Return the samples' times as numbers, if their labels are times."""
        for name in sorted(self.coords, key=lambda name: name != self.dim):
            values = self.coords[name].values
            if is_time(name, values) and values.dtype.kind not in "US":
                return seconds(values, len(values))
        return None

    def clock(self, given: Any, count: int) -> Vector | None:
        """Return the times given for so many samples, or else those of the labels."""
        return self.times() if given is None else seconds(given, count)


@stored("layout")
@dataclass(frozen=True, eq=False)
class Layout:
    """Everything about the training fields but their values.

    Attributes:
        kind: "array", "dataarray", "dataset" or "frame".
        sizes: the length of each spatial dimension, in order.
        coords: the coordinates that all samples share.
        given: the coordinates that the user gave beside the fields, if any.
    """

    kind: str
    sample_dim: str
    sizes: dict[str, int]
    variables: tuple[Variable, ...]
    component_dim: str | None = None
    coords: dict[str, Coordinate] = field(default_factory=dict)
    given: dict[str, Coordinate] | None = None
    calendar: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())

    @cached_property
    def components(self) -> tuple[str, ...]:
        """A name for each component of the flat field."""
        names: list[str] = []
        for variable in self.variables:
            prefix = f"{variable.name}_" if len(self.variables) > 1 else ""
            labels = [prefix + label for label in variable.components or ()]
            names += labels or [variable.name or "field"]
        return tuple(names)

    @cached_property
    def owners(self) -> tuple[Variable, ...]:
        """The variable of each component."""
        return tuple(v for v in self.variables for _ in v.components or " ")

    @cached_property
    def units(self) -> tuple[str, ...]:
        """The unit of each component, or ""."""
        return tuple(str(owner.attrs.get("units", "")) for owner in self.owners)

    def components_named(self, name: object) -> list[int]:
        """Return the components that a name means: one, or all those of a vector."""
        names = zip(self.components, (owner.name for owner in self.owners), strict=True)
        found = [c for c, own in enumerate(names) if str(name) in own]
        if not found:
            raise unknown("variable", name, self.components)
        return found

    @property
    def stations(self) -> Array | None:
        """The points' own names, where they are scattered and have them."""
        for coord in self.coords.values():
            named = coord.dims == tuple(self.sizes) and len(self.sizes) == 1
            if named and coord.values.dtype.kind == "U" and pd.Index(coord.values).is_unique:
                return coord.values
        return None

    @property
    def located(self) -> bool:
        """Whether distances mean anything: not for named stations that were only counted off."""
        if self.given is not None or self.stations is None:
            return True
        return set(geometry.positions(self.coords, self.sizes)) != set(self.sizes)

    def space(self, examples: Snapshots, weights: Any = None, valid: Any = None) -> Space:
        """Return the space of the fields, by default masked where the first example is NaN."""
        axes = self.given or geometry.positions(self.coords, self.sizes)
        attrs = [axis.attrs for axis in axes.values()]
        globe = geometry.geographic(list(axes), attrs)
        if weights is not None:
            weights = self.per_point(weights, "weights")
        elif geometry.WEIGHTS in self.coords:
            weights = self.coords[geometry.WEIGHTS].over(self.sizes).ravel()
        elif globe is not None:
            lon, lat = (list(axes.values())[index] for index in globe)
            weights = geometry.globe_weights(lon, lat, self.sizes)
        valid = examples.present() if valid is None else valid
        if not valid.any(axis=0).all():
            empty = np.array(self.components)[~valid.any(axis=0)]
            raise GapsError(f"{listed(empty)} is NaN everywhere. Check the selection that made it.")
        if weights is not None:
            weights = non_negative(np.where(valid.any(axis=1), weights, 0.0), "weights")
            weights = weights / (weights[weights > 0].mean() if weights.any() else 1.0)
        points = np.stack([axis.over(self.sizes) for axis in axes.values()], -1, dtype=np.float64)
        gridded = len(self.sizes) > 1 or (len(axes) == 1 and self.given is None)
        return Space(
            points.reshape(-1, len(axes)),
            weights,
            components=len(self.components),
            valid=valid,
            shape=self.shape if gridded else None,
            names=tuple(axes),
            units=tuple(str(each.get("units", "")) for each in attrs),
            geographic=globe,
        )

    def per_point(self, values: Any, name: str) -> Array:
        """Return one value for each point, from a flat, grid-shaped or labelled array."""
        if isinstance(values, pd.Series) and self.kind == "frame":
            values = xr.DataArray(values.to_numpy(), [(*self.sizes, values.index)])
        if isinstance(values, xr.DataArray) and set(values.dims) <= set(self.sizes):
            values = matched(values, self.coords, self.sizes, name)
            return (
                Coordinate(tuple(map(str, values.dims)), values.values, {}).over(self.sizes).ravel()
            )
        if np.shape(values) not in (self.shape, (prod(self.shape),)):
            raise FewsenseError(
                f"{name} has shape {np.shape(values)}. Give one value for each point: shape "
                f"{self.shape}, or a DataArray over {listed(self.sizes)}."
            )
        return np.ravel(values)

    def needed(self, unread: Sequence[str]) -> list[Variable]:
        """Return the variables that have any other component than these."""
        read = [
            v for v, name in zip(self.owners, self.components, strict=True) if name not in unread
        ]
        return [variable for variable in self.variables if variable in read]

    def examples(self, fields: Any, unread: Sequence[str] = ()) -> tuple[Snapshots, Samples]:
        """Return further fields on the same points, matched by their labels if they have any.

        Labelled fields may lack the variables whose components are all `unread`; those are NaN.
        """
        if isinstance(fields, pd.DataFrame | pd.Series) and self.kind != "array":
            fields = frame_array(fields, next(iter(self.sizes)))
        if self.kind != "array" and isinstance(fields, xr.DataArray | xr.Dataset):
            return self._labelled_examples(fields, self.needed(unread))
        values, count = bare(fields), len(self.components)
        tails = [(count,)] if count > 1 else [(), (1,)]
        shapes = [(*grid, *tail) for grid in (self.shape, (prod(self.shape),)) for tail in tails]
        single = values.shape in shapes
        if not single and values.shape[1:] not in shapes:
            raise FewsenseError(
                f"The fields have shape {values.shape}, but one field of this model has shape "
                f"{shapes[0]}. Put samples first; transpose them if they are columns."
            )
        values = values[None] if single else values
        parts = [values[..., c] for c in range(count)] if count > 1 else [values]
        return Snapshots.of(parts), Samples(self.sample_dim, single=single)

    def _labelled_examples(
        self, fields: xr.DataArray | xr.Dataset, needed: list[Variable]
    ) -> tuple[Snapshots, Samples]:
        arrays = [_picked(fields, variable, len(needed)) for variable in needed]
        extra = [dim for dim in arrays[0].dims if dim not in {*self.sizes, self.component_dim}]
        if len(extra) > 1 or any(not set(self.sizes) <= set(array.dims) for array in arrays):
            raise FewsenseError(
                f"The fields have dimensions {listed(arrays[0].dims)}, but the model has "
                f"{listed(self.sizes)} and one for samples. Rename or select the others."
            )
        dim, parts = extra[0] if extra else self.sample_dim, {}
        for variable, array in zip(needed, arrays, strict=True):
            sizes = dict(self.sizes)
            if variable.components is not None:
                sizes[str(self.component_dim)] = len(variable.components)
            array = matched(
                array if extra else array.expand_dims(dim), self.coords, sizes, "fields"
            )
            array = array.transpose(dim, *sizes)
            pieces = [array[..., c] for c in range(len(variable.components or ()))] or [array]
            parts[variable] = [storage(piece) for piece in pieces]
        blank = np.broadcast_to(np.nan, pieces[0].shape)
        every = [parts.get(v) or [blank] * len(v.components or " ") for v in self.variables]
        return Snapshots.of(list(chain(*every))), Samples.along(array, dim, single=not extra)

    def wrap(self, flat: Any, samples: Samples, std: bool = False) -> Any:
        """Return (samples, size) values shaped and labelled like the training fields."""
        values = flat.reshape(len(flat), *self.shape, len(self.components))
        if self.kind == "array":
            values = values if self.variables[0].components else values[..., 0]
            return values[0] if samples.single else values
        dataset = self.dataset(flat, samples, std)
        dataset = dataset.isel({samples.dim: 0}) if samples.single else dataset
        if self.kind == "dataset":
            return dataset
        array = next(iter(dataset.values()))
        array.name = self.variables[0].name
        if self.kind == "frame":
            return array.to_pandas().rename_axis(
                **({} if samples.single else {"columns": None})  # type: ignore[call-overload]
            )
        return array

    def dataset(self, flat: Any, samples: Samples, std: bool = False) -> xr.Dataset:
        """Return (samples, size) values as a Dataset, whatever the training fields were."""
        values = flat.reshape(len(flat), *self.shape, len(self.components))
        dims, arrays, start = (samples.dim, *self.sizes), {}, 0
        for variable in self.variables:
            name, count = variable.name or "field", len(variable.components or " ")
            attrs = _std_attrs(name, variable.attrs) if std else dict(variable.attrs)
            if variable.components is None:
                arrays[name] = xr.Variable(dims, values[..., start], attrs)
            else:
                part = values[..., start : start + count]
                arrays[name] = xr.Variable((*dims, self.component_dim), part, attrs)
            start += count
        return xr.Dataset(arrays, self._shared).assign_coords(samples.coords)

    @cached_property
    def _shared(self) -> xr.Coordinates:
        coords = (self.given if self.kind == "array" else None) or self.coords
        return xr.Coordinates({name: (c.dims, c.values, c.attrs) for name, c in coords.items()})


def _picked(fields: xr.DataArray | xr.Dataset, variable: Variable, count: int) -> xr.DataArray:
    if isinstance(fields, xr.DataArray):
        if count > 1:
            raise FewsenseError("This model has several variables. Give them all, in a Dataset.")
        array = fields
    elif variable.name in fields:
        array = fields[variable.name]
    elif variable.name is None and len(arrays := fields_of(fields)) == 1:
        array = arrays[0]
    else:
        raise FewsenseError(
            f"The fields have no variable {variable.name!r}, only {listed(fields)}. Rename one."
        )
    check_unit(array.attrs.get("units"), variable.attrs.get("units"))
    return array


def _std_attrs(name: str, attrs: dict[str, Any]) -> dict[str, Any]:
    described = {"long_name": f"standard deviation of the error in {attrs.get('long_name', name)}"}
    if "standard_name" in attrs:
        described["standard_name"] = f"{attrs['standard_name']} standard_error"
    return described | {key: attrs[key] for key in ("units",) if key in attrs}
