"""Example fields wherever they are stored, read a block at a time."""

from fewsense.snapshots.scheduler import active_client
from fewsense.snapshots.snapshots import Snapshots, batches
from fewsense.snapshots.tiling import SLAB_VALUES

__all__ = ["SLAB_VALUES", "Snapshots", "active_client", "batches"]
