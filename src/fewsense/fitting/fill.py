"""fill(): example fields without their gaps, labelled as they came."""

from dataclasses import dataclass
from typing import Any

from fewsense.arrays import whole_number
from fewsense.errors import FewsenseError, unknown
from fewsense.estimation.filling import patchwork
from fewsense.estimation.filling.fill import METHODS
from fewsense.labels import Layout, describe_with_samples
from fewsense.labels.batched import Batched, Maker
from fewsense.labels.layout import Samples
from fewsense.snapshots import Snapshots
from fewsense.snapshots.scheduler import is_lost


@dataclass(frozen=True, eq=False, repr=False)
class Filled(Batched):
    """Fields with their gaps filled. Observed values are as they were, with a `std` of zero.

    Attributes:
        notes: how much was filled, by which method, and how well that did on hidden values.
    """

    layout: Layout
    samples: Samples
    values: Snapshots
    deviations: Snapshots
    notes: tuple[str, ...]

    @property
    def _layout(self) -> Layout:
        return self.layout

    @property
    def _shape(self) -> tuple[int, int]:
        return self.values.samples, self.values.size

    @property
    def _makers(self) -> tuple[Maker, Maker]:
        if is_lost(self.values.parts[0]):
            raise FewsenseError(
                "The filled fields were kept on the cluster, and went when its client closed. Fill "
                "them again, and write them or take .field and .std while the client is open."
            )
        return self.values.rows, self.deviations.rows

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
    if method not in (methods := ["auto", *METHODS]):
        raise unknown("method", method, methods)
    seed = whole_number(seed, "seed", 0)
    layout, examples, samples = describe_with_samples(snapshots, points)
    patchwork.require_memory(examples)
    clock = samples.clock(times, examples.samples)
    space = layout.space(examples, valid=examples.counts()[1] > 0)
    return Filled(layout, samples, *patchwork.filled(examples, space, clock, method, seed))
