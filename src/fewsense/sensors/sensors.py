"""A set of sensor sites. A dictionary of candidates and a chosen layout are both this."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import Array, Indices, Mask, Matrix, non_negative, numbers, whole_number
from fewsense.errors import FewsenseError
from fewsense.parallel import spans
from fewsense.records import stored
from fewsense.sensors.averages import Kernel, local_averages
from fewsense.sensors.interpolation import point_values, positions_in
from fewsense.snapshots import Snapshots, tiling
from fewsense.space import Space


@stored("sensors")
@dataclass(frozen=True, eq=False)
class Sensors:
    """Sites that each give `width` readings: consecutive rows of `matrix` times the flat field.

    An empty row is a reading that the site does not take, so kinds of sensor can be mixed.
    """

    space: Space
    matrix: sparse.csr_array
    positions: Matrix
    width: int = 1

    @classmethod
    def points(cls, space: Space, indices: Any = None) -> "Sensors":
        """Return probes that read every component at the given points, or at all of them."""
        count, width = len(space.points), space.components
        if indices is None:
            entries, positions = np.arange(space.size), space.points
        else:
            indices = site_indices(indices, count, "point")
            entries, positions = site_rows(indices, width), space.points[indices]
        return cls(space, selection(entries, space.size), positions, width)

    @classmethod
    def at(cls, space: Space, coordinates: Any) -> "Sensors":
        """Return probes that read every component at any (count, dimensions) positions.

        The field is multilinear on a grid, and linear in the cells of a mesh or in the Delaunay
        cells of scattered points. Masked corners are left out and the rest share their weight.
        """
        positions = positions_in(space, coordinates, "The sensors' positions")
        return cls(space, point_values(space, positions), positions, space.components)

    @classmethod
    def averages(
        cls, space: Space, centres: Any = None, radius: Any = None, *, kernel: str | Kernel = "hat"
    ) -> "Sensors":
        """Return sensors that read each component's mean over a ball, around any or all points.

        Args:
            radius: in the coordinates' unit, or in km on the globe.
            kernel: "hat", "box", "bump", or a function of the distance over the radius.

        The weights add up to one at boundaries and masks too. A site whose centre is masked reads
        nothing and is never chosen.
        """
        centres = space.points if centres is None else positions_in(space, centres, "The centres")
        return cls(space, local_averages(space, centres, radius, kernel), centres, space.components)

    @classmethod
    def from_matrix(
        cls, space: Space, matrix: Any, positions: Any = None, *, width: int = 1
    ) -> "Sensors":
        """Return any functionals of the flat field, with `width` consecutive rows to a site.

        Without `positions`, a site is at the centre of the points that it reads.
        """
        width = whole_number(width, "width")
        rows = _functionals(matrix, space.size, width)
        if positions is None:
            positions = _centres(space, rows, width)
        positions = positions_in(space, positions, "positions")
        if len(positions) * width != rows.shape[0]:
            raise FewsenseError(
                f"Give a position for each of the {rows.shape[0] // width} sites; got "
                f"{len(positions)}."
            )
        return cls(space, rows, positions, width)

    def union(self, *others: "Sensors") -> "Sensors":
        """Return the sites of all, in order. Narrower sites are padded with empty rows."""
        parts, space = (self, *others), self.space
        for part in others:
            if part.space.size != space.size or not np.array_equal(part.space.points, space.points):
                raise FewsenseError("These sensors are in different spaces. Use one Space.")
        width = max(part.width for part in parts)
        matrix = sparse.vstack([part._padded(width) for part in parts], format="csr")
        return Sensors(space, matrix, np.vstack([part.positions for part in parts]), width)

    def _padded(self, width: int) -> sparse.csr_array:
        lengths = np.diff(self.matrix.indptr).reshape(-1, self.width)
        ends = np.pad(lengths, ((0, 0), (0, width - self.width))).cumsum()
        parts = (self.matrix.data, self.matrix.indices, np.append(0, ends))
        return sparse.csr_array(parts, shape=(len(ends), self.space.size))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, sites: Any) -> "Sensors":
        sites = np.arange(len(self))[sites] if isinstance(sites, slice) else sites
        sites = site_indices(sites, len(self), "site")
        rows, entries = site_rows(sites, self.width), self.entries
        matrix = self.matrix[rows] if entries is None else selection(entries[rows], self.space.size)
        return Sensors(self.space, matrix, self.positions[sites], self.width)

    @cached_property
    def entries(self) -> Indices | None:
        """The entry of the flat field that each row reads, if all are plain point values."""
        matrix = self.matrix
        plain = matrix.nnz == matrix.shape[0] and self.taken.all() and (matrix.data == 1).all()
        return matrix.indices if plain else None

    @cached_property
    def taken(self) -> Mask:
        """For each row, whether it reads anything."""
        return self.matrix.indptr[1:] > self.matrix.indptr[:-1]

    @cached_property
    def usable(self) -> Mask:
        """For each site, whether it reads something, and nothing at a masked point."""
        usable = np.asarray(self.taken.reshape(-1, self.width).any(axis=1))
        if not self.space.valid.all():
            touched = abs(self.matrix) @ (~self.space.valid.ravel()).astype(float)
            usable &= ~touched.reshape(-1, self.width).any(axis=1)
        return usable

    def apply(self, fields: Matrix) -> Matrix:
        """Return (fields, rows) readings of flat fields. The result may share their memory."""
        if self._is_identity:
            return fields
        if self.entries is not None:
            return fields.take(self.entries, axis=1)
        support, matrix = compressed(self.matrix)
        return (matrix @ fields.T[support]).T

    def read(self, fields: Any) -> Array:
        """Return ([samples,] sites[, width]) readings of one field or many."""
        single = False
        if isinstance(fields, Snapshots):
            values = read_rows(self.matrix, fields)
        else:
            single = self.space.is_one_field(np.shape(fields))
            values = self.apply(self.space.flat(fields))
        return self.shaped(values)[0] if single else self.shaped(values)

    def shaped(self, rows: Matrix) -> Array:
        """Return (samples, rows) readings by site, with NaN for those that are not taken."""
        return np.where(self.taken, rows, np.nan).reshape(len(rows), *self.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample's readings."""
        return (len(self), self.width) if self.width > 1 else (len(self),)

    def noise_levels(self, noise: Any) -> Matrix:
        """Return (sites, width) standard deviations from one number, or one a site or component."""
        levels = non_negative(noise, "noise")
        sites, width = len(self), self.width
        if levels.shape == (sites,):
            if sites == width and np.ptp(levels) > 0:
                raise FewsenseError(
                    f"{sites} noise levels could be one for each sensor or for each component. "
                    f"Give them the shape ({sites}, 1) for sensors or (1, {width}) for components."
                )
            levels = levels[:, None]
        try:
            return np.broadcast_to(levels, (sites, width))
        except ValueError:
            raise FewsenseError(
                f"noise has shape {levels.shape}. Give one number, or one for each of the {sites} "
                f"sensors or {width} component(s)."
            ) from None

    @cached_property
    def products(self) -> Array:
        """The (sites, width, width) inner products of each site's own Riesz representers."""
        if not self.space.coupled:
            return self.paired(self.representers())
        width, blocks = self.width, np.empty((len(self), self.width, self.width))
        for span in self.batches():
            some = self[span]
            whole = some.apply(some.representers()).reshape(2 * (len(some), width))
            blocks[span] = np.einsum("sisj->sij", whole)
        return blocks

    def paired(self, fields: sparse.csr_array) -> Array:
        """Return each site's (width, width) readings of its own rows of sparse fields."""
        width, blocks = self.width, np.empty((len(self), self.width, self.width))
        for i, j in np.ndindex(width, width):
            blocks[:, i, j] = fields[i::width].multiply(self.matrix[j::width]).sum(axis=1)
        return blocks

    def representers(self) -> Any:
        """Return the rows' Riesz representers: sparse under weights, dense under a matrix."""
        space = self.space
        if not space.coupled:
            return self.matrix @ sparse.diags_array(space.solve(np.ones(space.size)))
        dense = np.empty(self.matrix.shape)
        for span in self.batches():
            rows = slice(span.start * self.width, span.stop * self.width)
            dense[rows] = space.solve(self.matrix[rows].toarray())
        return dense

    def batches(self) -> list[slice]:
        """Return groups of sites whose dense representers fit in a few megabytes."""
        return spans(len(self), int(np.clip(2**19 // (self.space.size * self.width), 8, 128)))

    @cached_property
    def _is_identity(self) -> bool:
        entries, size = self.entries, self.space.size
        return entries is not None and len(entries) == size and bool((np.diff(entries) == 1).all())


def _functionals(matrix: Any, size: int, width: int) -> sparse.csr_array:
    if not sparse.issparse(matrix):
        matrix = np.atleast_2d(numbers(matrix, "The matrix of functionals"))
    if matrix.shape[1:] != (size,) or not matrix.shape[0] or matrix.shape[0] % width:
        raise FewsenseError(
            f"The matrix of functionals has shape {matrix.shape}. Give it {width} row(s) for each "
            f"site and a column for each of the {size} entries of the flat field."
        )
    rows = sparse.csr_array(matrix, copy=True)
    rows.data = numbers(rows.data, "The matrix of functionals")
    if not np.isfinite(rows.data).all():
        raise FewsenseError("The matrix of functionals has NaN or infinite entries. Correct them.")
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def _centres(space: Space, rows: sparse.csr_array, width: int) -> Matrix:
    """Return the mean position of what each site reads; longitudes are averaged as directions."""
    parts = (np.abs(rows.data), rows.indices // space.components, rows.indptr[::width])
    weights = sparse.csr_array(parts, shape=(rows.shape[0] // width, len(space.points)))
    totals = weights @ np.ones((len(space.points), 1))
    centres = weights @ space.points / np.where(totals > 0, totals, 1.0)
    if space.geographic is not None:
        longitudes = space.points[:, space.geographic[0]]
        mean = np.angle(weights @ np.exp(1j * np.radians(longitudes)), deg=True)
        centres[:, space.geographic[0]] = mean % 360 if longitudes.max() > 180 else mean
    return centres


def site_rows(sites: Any, width: int) -> Indices:
    """Return the rows that belong to the given sites."""
    return (np.asarray(sites, dtype=np.intp)[..., None] * width + np.arange(width)).ravel()


def site_indices(values: Any, count: int, what: str) -> Indices:
    """Return checked indices below `count`."""
    indices = np.atleast_1d(values)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise FewsenseError(f"Give {what} indices as a flat list of integers, not {values!r}.")
    outside = indices[(indices < 0) | (indices >= count)]
    if outside.size:
        raise FewsenseError(f"There is no {what} {outside[0]}. Use indices from 0 to {count - 1}.")
    return indices.astype(np.intp)


def selection(entries: Indices, size: int, weights: Any = 1.0) -> sparse.csr_array:
    """Return the functionals that read single entries of a flat field, times their weights."""
    count = len(entries)
    parts = (np.full(count, weights), entries, np.arange(count + 1))
    return sparse.csr_array(parts, shape=(count, size))


def read_rows(matrix: sparse.csr_array, snapshots: Snapshots) -> Matrix:
    """Return the (samples, rows) readings. Wide rows are applied where the snapshots are."""
    support, narrow = compressed(matrix)
    if len(support) <= max(2 * matrix.shape[0], tiling.SLAB_VALUES // max(snapshots.samples, 1)):
        return (narrow @ snapshots.at(support).T).T
    batch = partial(_read_batch, support, narrow)
    return snapshots.sweep_samples(batch, matrix.shape[0], label="Taking the readings")[1]


def _read_batch(
    support: Indices, narrow: sparse.csr_array, _: slice, rows: Matrix
) -> tuple[float, Matrix]:
    return 0.0, (narrow @ rows.T[support]).T


def compressed(matrix: sparse.csr_array) -> tuple[Indices, sparse.csr_array]:
    """Return the entries that some row reads, and the matrix over those alone."""
    if matrix.nnz > matrix.shape[1]:  # cheaper than sorting the many indices
        read = np.bincount(matrix.indices, minlength=matrix.shape[1]) > 0
        support, columns = np.flatnonzero(read), (np.cumsum(read) - 1)[matrix.indices]
    else:
        support, columns = np.unique(matrix.indices, return_inverse=True)
    shape = (matrix.shape[0], len(support))
    return support, sparse.csr_array((matrix.data, columns, matrix.indptr), shape=shape)
