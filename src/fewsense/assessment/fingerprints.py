"""Marks by which the examples are known again, so that no test passes them off as new."""

from hashlib import blake2b

import numpy as np

from fewsense.arrays import Array, Indices, Mask
from fewsense.sensors.sensors import site_rows
from fewsense.snapshots import Snapshots

# Model files hold fingerprints, so these and the hash are part of their format.
SITES, RUN, LEAST_VALUES = 4, 32, 4
UNKNOWN = 0


def fingerprints(snapshots: Snapshots, sites: Indices) -> Array:
    """Return a hash of each snapshot's float32 values at the points around the first sites.

    Those lie in the chunks that are read for the sensors anyway. The hash is `UNKNOWN` where too
    few of the values differ to tell one snapshot from another.
    """
    points = np.unique((sites[:SITES, None] + np.arange(RUN) - RUN // 2) % snapshots.points)
    with np.errstate(over="ignore"):
        values = snapshots.at(site_rows(points, snapshots.components)).astype("<f4")
    different = 1 + (np.diff(np.sort(values, axis=1), axis=1) > 0).sum(axis=1)
    rows = np.where(np.isnan(values), np.inf, values + 0.0).astype("<f4", order="C")
    hashes = np.frombuffer(b"".join(blake2b(row, digest_size=8).digest() for row in rows), "<u8")
    return np.where(different >= min(LEAST_VALUES, values.shape[1]), hashes, UNKNOWN)


def among(found: Array, examples: Array) -> Mask:
    """Return which snapshots are examples. Once any is, those that cannot be told count too."""
    seen = np.isin(found, examples) & (found != UNKNOWN)
    return seen | ((found == UNKNOWN) & seen.any())
