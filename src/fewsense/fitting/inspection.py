"""What a data set holds, before anything is fitted to it."""

from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from fewsense.arrays import Mask
from fewsense.bases.pod import holding, pod_spectrum
from fewsense.bases.survey import survey
from fewsense.errors import FewsenseError
from fewsense.estimation.filling import patchwork
from fewsense.labels import describe
from fewsense.snapshots import Snapshots
from fewsense.space import Space

SHARES = (0.9, 0.99, 0.999)
MOST_MODES = 200
_ONE_POINT = (
    "It has values at one point only, so it is one sensor's readings and no example field. Give "
    "readings to reconstruct; fit needs fields over many points."
)


@dataclass(frozen=True)
class Inspection:
    """One variable.

    Attributes:
        masked: how many points never have a value.
        gaps: the share of missing values at the other points.
        spectrum: the energy share of the first POD modes, with any gaps taken as the mean.
        problem: why nothing can be fitted to it, if so.
        has_values: for each point, whether a sensor there would read anything.
    """

    name: str
    units: str
    samples: int
    sample_dim: str
    sizes: dict[str, int]
    coordinates: tuple[str, ...] = ()
    masked: int = 0
    gaps: float = 0.0
    spectrum: tuple[float, ...] = ()
    modes_needed: dict[str, str] = field(default_factory=dict)
    suggested_sensors: int = 0
    problem: str | None = None
    has_values: Mask = field(default_factory=lambda: np.zeros(0, bool), repr=False, compare=False)


def inspect_fields(fields: xr.Dataset) -> list[Inspection]:
    """Return a description of each variable."""
    return [_inspect(array) for array in fields.values()]


def suggested_fit(found: list[Inspection]) -> tuple[list[str], int]:
    """Return variables that one kind of probe can read together, if any, and a number of probes."""
    usable = [each for each in found if each.problem is None]
    if not usable:
        return [], 0
    first, *others = usable
    together, shared = [first], first.has_values
    for each in others:
        count = max(other.suggested_sensors for other in (*together, each))
        if each.sizes == first.sizes and (shared & each.has_values).sum() >= count:
            together.append(each)
            shared = shared & each.has_values
    return [each.name for each in together], max(each.suggested_sensors for each in together)


def _inspect(array: xr.DataArray) -> Inspection:
    sizes = {str(dim): array.sizes[dim] for dim in array.dims[1:]}
    units = str(array.attrs.get("units", ""))
    found = Inspection(str(array.name), units, len(array), str(array.dims[0]), sizes)
    try:
        layout, examples = describe(array)
        _, counts = examples.counts()
        seen = counts > 0
        space = layout.space(examples, valid=seen)
        found = replace(
            found,
            coordinates=space.names,
            masked=int((~seen.any(axis=1)).sum()),
            gaps=float(1 - counts[seen].mean() / len(array)),
            has_values=np.asarray(seen.all(axis=1)),
        )
        if found.has_values.sum() == 1:
            return replace(found, problem=_ONE_POINT)
        shares = _energy_shares(examples, space, found.gaps > 0)
    except FewsenseError as error:
        return replace(found, problem=str(error))
    needed = {f"{share:.1%}".replace(".0", ""): holding(shares, share) for share in SHARES}
    return replace(
        found,
        spectrum=tuple(shares[:6].tolist()),
        modes_needed={k: f"over {n - 1}" if n > len(shares) else str(n) for k, n in needed.items()},
        suggested_sensors=min(
            int(np.clip(needed["99%"] + 2, 5, 30)), len(space.points) - found.masked
        ),
    )


def _energy_shares(examples: Snapshots, space: Space, gaps: bool) -> np.ndarray:
    if gaps:
        examples = patchwork.anomalies(examples)
    found = pod_spectrum(survey(examples, space), space, 1, further=MOST_MODES)
    return found.values**2 / found.total
