"""The readings at neighbouring times: a Kalman filter and smoother on the leading coefficients."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fewsense.arrays import Array, Mask, Matrix, Vector
from fewsense.bases.basis import whitener
from fewsense.estimation.dynamics import Dynamics
from fewsense.estimation.opinion import Opinion
from fewsense.parallel import spans
from fewsense.priors.system import System

# Covariances that change by less than this share from step to step are reused.
SETTLED = 1e-5
# Longer series are smoothed in stretches that look this far ahead, to bound the memory.
STRETCH, LOOK_AHEAD = 2000, 200
# How much of the last sample's strangeness stays with the next.
PERSISTENCE = 0.6
# A sample whose squared innovation is past this, plus as much for each reading, breaks the series.
BREAK, BREAK_PER_READING = 25.0, 5.0
# The short stretches between frequent breaks fit any dynamics, so a break casts this much doubt.
AFTER_BREAK = 500.0


@dataclass(frozen=True, eq=False)
class _View:
    """One pattern of present readings, whitened against everything but the state."""

    present: Mask
    white: Matrix
    observed: Matrix
    tail: Matrix
    tail_doubt: float


@dataclass(frozen=True, eq=False)
class _Step:
    """The part of a filter step that does not depend on the readings' values."""

    view: _View
    before: Matrix
    precision: Matrix
    gain: Matrix
    after: Matrix
    following: Matrix


@dataclass
class Memory:
    """Where a filter stands after the samples that it has seen."""

    time: float = np.nan
    state: Vector | None = None
    step: _Step | None = None
    surprise: float = 1.0
    views: dict[bytes, _View] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Kalman:
    """The state is the leading modes; further ones are independent from sample to sample."""

    dynamics: Dynamics
    system: System

    def __call__(
        self, centred: Matrix, linked: Mask, memory: Memory | None = None, smooth: bool = True
    ) -> Opinion:
        """Return the coefficients, as a correction to zero; NaN marks a missing reading."""
        memory, count = memory or Memory(), len(centred)
        in_step, linked = linked, linked.copy()
        coefficients = np.empty((count, len(self.system.observed)))
        strangeness, doubt, unknown = np.empty((3, count))
        for span in spans(count, STRETCH):
            steps, states, surprises, pulls = self._filter(centred[span], linked[span], memory)
            covariances = [step.after for step in steps]
            if smooth:
                ahead = slice(span.stop, span.stop + LOOK_AHEAD)
                coming = linked[ahead].copy()
                later = self._filter(centred[ahead], coming, Memory(**vars(memory)))
                links = np.r_[linked[span][1:], coming, False]
                shifts, covariances = self._smooth(steps + later[0], pulls + later[3], links)
                states = states + shifts[: len(steps)]
                surprises = _spread_back(
                    np.append(surprises, later[2]), in_step[span.start + 1 : ahead.stop]
                )
            strangeness[span] = surprises[: len(steps)]
            coefficients[span] = self._coefficients(centred[span], steps, states)
            doubt[span], unknown[span] = self._doubts(steps, covariances)
        joined = linked | np.append(linked[1:], False) if smooth else linked
        return Opinion(coefficients, np.where(joined, strangeness, np.inf), doubt, unknown)

    def _filter(
        self, centred: Matrix, linked: Mask, memory: Memory
    ) -> tuple[list[_Step], Matrix, Vector, list[Vector]]:
        """Return each sample's step, state, running surprise and weighted innovation.

        A spike or a change of regime would be carried far in both directions, so `linked` is cut
        on both sides of a sample that the past does not explain.
        """
        steps, pulls = [], []
        states, surprises = (
            np.empty((len(centred), len(self.dynamics.sizes))),
            np.empty(len(centred)),
        )
        for index, (row, present) in enumerate(zip(centred, ~np.isnan(centred), strict=True)):
            view = self._view(present, memory)
            white = view.white @ row[present]
            memory.surprise = memory.surprise if linked[index] else 1.0
            linked[index] &= memory.state is not None
            state, step = self._predicted(view, memory, linked[index])
            innovation = white - view.observed @ state
            pull = step.precision @ innovation
            broken = linked[index] and innovation @ pull > BREAK + BREAK_PER_READING * len(pull)
            if broken:
                linked[index], (state, step) = False, self._predicted(view, memory, False)
                innovation, pull, memory.surprise = white, step.precision @ white, AFTER_BREAK
            if len(pull):
                surprise = float(innovation @ pull) / len(pull)
                memory.surprise = PERSISTENCE * memory.surprise + (1 - PERSISTENCE) * surprise
            states[index], surprises[index] = state + step.gain @ innovation, memory.surprise
            memory.state, memory.step = None if broken else states[index].copy(), step
            steps.append(step)
            pulls.append(pull)
        return steps, states, surprises, pulls

    def _predicted(self, view: _View, memory: Memory, linked: bool) -> tuple[Vector, _Step]:
        dynamics, last = self.dynamics, memory.step
        if not linked or last is None or memory.state is None:
            return np.zeros(len(dynamics.sizes)), self._step(view, np.eye(len(dynamics.sizes)))
        same = last.view is view and last.following is last.before
        step = last if same else self._step(view, last.following)
        return memory.state @ dynamics.transition + dynamics.drift, step

    def _step(self, view: _View, before: Matrix) -> _Step:
        transition, cross = self.dynamics.transition, view.observed @ before
        precision: Array = np.linalg.inv(cross @ view.observed.T + np.eye(len(cross)))
        gain = cross.T @ precision
        # Joseph's form stays positive when the readings are nearly exact.
        kept = np.eye(len(before)) - gain @ view.observed
        after = kept @ before @ kept.T + gain @ gain.T
        following = transition.T @ after @ transition + self.dynamics.disturbance
        settled = _settled(following, before)
        return _Step(view, before, precision, gain, after, before if settled else following)

    def _smooth(
        self, steps: list[_Step], pulls: list[Vector], links: Mask
    ) -> tuple[Matrix, list[Matrix]]:
        """Return what later readings add to each state, and the covariances (Bryson-Frazier)."""
        transition, size = self.dynamics.transition, len(self.dynamics.sizes)
        shifts, covariances = np.empty((len(steps), size)), []
        pull, weight, steady = np.zeros(size), np.zeros((size, size)), None
        for index in reversed(range(len(steps))):
            step, observed = steps[index], steps[index].view.observed
            if not links[index]:
                pull, weight, steady = np.zeros(size), np.zeros((size, size)), None
            shifts[index] = step.after @ pull
            pull = transition @ (pull + (pulls[index] - pull @ step.gain) @ observed)
            if step is steady:
                covariances.append(covariances[-1])
                continue
            covariances.append(step.after - step.after @ weight @ step.after)
            kept, seen = transition - transition @ (step.gain @ observed).T, observed @ transition.T
            earlier = kept @ weight @ kept.T + seen.T @ step.precision @ seen
            weight, steady = earlier, step if _settled(earlier, weight) else None
        return shifts, covariances[::-1]

    def _view(self, present: Mask, memory: Memory) -> _View:
        key = present.tobytes()
        if key not in memory.views:
            if len(memory.views) > 256:
                memory.views.clear()
            count, system = len(self.dynamics.sizes), self.system
            white = whitener(self._scatter[np.ix_(present, present)])
            tail = (white @ system.observed[count:, present].T) * system.prior.variances[count:]
            doubt = float(system.prior.variances[count:].sum() - np.square(tail).sum())
            memory.views[key] = _View(present, white, white @ self._observed[present], tail, doubt)
        return memory.views[key]

    def _coefficients(self, centred: Matrix, steps: list[_Step], states: Matrix) -> Matrix:
        tails = np.empty((len(steps), len(self.system.observed) - states.shape[1]))
        views = np.array([id(step.view) for step in steps])
        for view in {step.view for step in steps}:
            samples = np.flatnonzero(views == id(view))
            known = centred[np.ix_(samples, view.present)]
            tails[samples] = (known @ view.white.T - states[samples] @ view.observed.T) @ view.tail
        return np.hstack([states * self.dynamics.sizes, tails])

    def _doubts(self, steps: list[_Step], covariances: list[Matrix]) -> Matrix:
        """Return each sample's expected squared error, and what is unknown of its missing rows."""
        doubts, last = np.empty((2, len(steps))), (None, None)
        for index, (step, covariance) in enumerate(zip(steps, covariances, strict=False)):
            view = step.view
            if last[0] is not view or last[1] is not covariance:
                through = view.tail.T @ view.observed
                doubt = np.diagonal(covariance) @ self.dynamics.sizes**2 + view.tail_doubt
                doubt += np.sum(through * (through @ covariance)) + self._beyond_modes
                absent = self._observed[~view.present]
                left = np.sum(absent * (absent @ covariance), axis=1)
                left += np.diagonal(self._scatter)[~view.present]
                found = max(doubt, 1e-300), left @ self._reciprocals[~view.present]
            doubts[:, index], last = found, (view, covariance)  # type: ignore[assignment]
        return doubts

    @cached_property
    def _observed(self) -> Matrix:
        return self.system.observed[: len(self.dynamics.sizes)].T * self.dynamics.sizes

    @cached_property
    def _scatter(self) -> Matrix:
        count, system = len(self.dynamics.sizes), self.system
        tail = system.observed[count:]
        return (tail.T * system.prior.variances[count:]) @ tail + system.scatter

    @cached_property
    def _reciprocals(self) -> Vector:
        return 1 / np.diagonal(self.system.covariance)

    @cached_property
    def _beyond_modes(self) -> float:
        basis = self.system.prior.basis
        return 0.0 if basis.remainder is None else float(basis.space.weights @ basis.remainder)


def _settled(new: Matrix, old: Matrix) -> bool:
    sizes = np.sqrt(np.abs(np.diagonal(new)))
    return bool((np.abs(new - old) <= SETTLED * sizes * sizes[:, None]).all())


def _spread_back(surprises: Vector, links: Mask) -> Vector:
    """Return each sample's surprise or a faded later one, which the smoother carries back too."""
    spread = surprises.copy()
    for index in np.flatnonzero(links[: len(spread) - 1])[::-1]:
        spread[index] = max(spread[index], PERSISTENCE * spread[index + 1])
    return spread
