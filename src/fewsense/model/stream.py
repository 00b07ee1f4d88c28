"""Live use: one sample at a time, with no look at the future."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fewsense.estimation.kalman import Memory
from fewsense.model.result import Result

if TYPE_CHECKING:
    from fewsense.model.model import Model


@dataclass(frozen=True, eq=False)
class Stream:
    """Remembers the readings so far. A gap in the times, or no time, starts it afresh."""

    model: "Model"
    _memory: Memory = field(default_factory=Memory, repr=False)

    def update(self, readings: Any, time: Any = None) -> Result:
        """Return the field for the next sample, or for the next few."""
        return self.model.rebuilt(readings, time, self._memory)
