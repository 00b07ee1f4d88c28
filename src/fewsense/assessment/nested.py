"""Placement repeated inside each fold, which shows what a layout owes to hindsight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewsense.arrays import Indices, Matrix, Vector
from fewsense.assessment.folds import Sketch, Training
from fewsense.assessment.trials import Trial, trials
from fewsense.parallel import in_threads
from fewsense.priors import Prior
from fewsense.priors.localised import Localisation
from fewsense.sensors import Sensors

# Takes a prior, the candidates and their noise, and returns the chosen ones.
Placer = Callable[[Prior, Sensors, Matrix], Indices]


@dataclass(frozen=True, eq=False)
class Nested:
    """The same search, run without each fold's samples (`blind`) and with them (`informed`)."""

    blind: list[Trial]
    informed: list[Trial]

    @classmethod
    def of(cls, training: Training, candidates: Sensors, noise: Matrix, placer: Placer) -> "Nested":
        """Run the search on a shortlist of candidates."""
        sketch = Sketch(training, candidates)
        bases = [sketch.basis, *sketch.bases]
        whole, *own = in_threads(lambda b: placer(Prior.kriging(b), sketch.sensors, noise), bases)

        def tried(layouts: Sequence[Indices]) -> list[Trial]:
            sensors = [sketch.sensors[chosen] for chosen in layouts]
            return trials(sketch, sensors, [noise[chosen] for chosen in layouts])

        return cls(tried(own), tried([whole] * len(own)))

    def hindsight(self, localisation: Localisation | None) -> float:
        """Return the factor by which a layout that saw samples understates their squared error."""
        blind, informed = (
            sum(t.loss(localisation) for t in each) for each in (self.blind, self.informed)
        )
        return max(blind / informed, 1.0) ** 2 if informed else 1.0

    def curve(self, localisation: Localisation | None) -> tuple[Indices, Vector]:
        """Return some sensor counts, and kriging's held-out mean square error with each."""
        most = min(len(trial.sensors) for trial in self.blind)
        counts = np.unique(np.geomspace(1, most, 12).round().astype(int))
        samples = sum(len(trial.samples) for trial in self.blind)

        def loss(count: int) -> float:
            fewer = [
                replace(t, sensors=t.sensors[:count], noise=t.noise[:count]) for t in self.blind
            ]
            return sum(float(trial.squares(localisation).sum()) for trial in fewer) / samples

        return counts, np.array([loss(count) for count in counts])
