"""Whether the actuators' limits can hold the set-points."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from coseed.errors import InputError
from coseed.lq.build_plant.tables import Place
from coseed.lq.signal_spec import Change
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.schedule import Schedule
from coseed.plant.lq.model import Model, Sparse
from coseed.plant.lq.optimal.steady_state import SteadyStates
from coseed.plant.lq.signals import Signals

_BRIEF = 100  # a set-point that lasts less than this fraction of the run need not be held
_ROUNDING = 1e-8
_MERGE = "Merge opposed inputs, such as a heater and a cooler, into one with both signs."


class _Miss(NamedTuple):
    """A system whose best steady input is beyond its limits."""

    place: Place
    system: int
    need: str  # empty if other inputs can stand in, as a heater does for a cooler
    is_off: bool  # whether only inputs that are off stand in the way


def _stretches(signals: Signals, first: int, stop: int, horizon: int) -> list[tuple[int, int, Floats]]:
    """The start, length and mean signals of each long stretch with one set-point, or else of all these steps."""
    knots = signals.schedule.steps
    steps = np.append(first, knots[(first < knots) & (knots < stop)])
    values, lengths = signals.schedule.on(steps), np.diff(steps, append=stop)
    goals = values[:, np.unique(signals.setpoint.nonzero()[1])]
    firsts = np.flatnonzero(np.append(True, (goals[1:] != goals[:-1]).any(axis=1)))
    spans, sums = np.add.reduceat(lengths, firsts), np.add.reduceat(lengths[:, None] * values, firsts)
    long = [(steps[firsts[i]], spans[i], sums[i] / spans[i]) for i in np.flatnonzero(spans * _BRIEF >= horizon)]
    return long or [(first, stop - first, sums.sum(axis=0) / (stop - first))]


def _mean(schedule: Schedule, first: int, stop: int) -> Floats:
    steps = np.unique(np.clip(np.append(schedule.steps, [first, stop - 1]), first, stop - 1))
    values = schedule.on(steps)
    return np.asarray(values[0] + np.trapezoid(values - values[0], steps, axis=0) / max(1, stop - 1 - first))


def _nearest(B: Floats, wanted: Floats, limits: Floats) -> tuple[Floats, Ints]:
    """The input within the limits whose effect is nearest, and, if that falls short, -1 or 1 for each at a limit."""
    from scipy.optimize import lsq_linear

    units = np.maximum(abs(wanted), abs(np.clip(wanted, *limits)))
    units[units == 0] = np.where(np.isfinite(span := limits[1] - limits[0]), span, 1.0)[units == 0]
    sizes = abs(B * units).sum(axis=1, keepdims=True)
    effects = B * units / np.where(sizes > 0, sizes, 1)
    found = lsq_linear(effects, effects @ (wanted / units), limits / units, "bvls")
    return found.x * units, found.active_mask.astype(int) * (abs(found.fun).max() > _ROUNDING)


def _need(system: int, B: Floats, wanted: Floats, limits: Floats) -> tuple[str, bool]:
    """`_Miss.need` and `_Miss.is_off`. An input is off at a limit that keeps it from 0, or at 0."""
    sides = _nearest(B, wanted, limits)[1]
    if not sides.any():
        return "", False
    is_spent = sides * np.where(sides < 0, *limits) > 0
    index, lifted = int((is_spent if is_spent.any() else sides != 0).argmax()), limits.copy()
    lifted[:, index] = -np.inf, np.inf
    need = f"input {index + 1} of system {system + 1} must be {_nearest(B, wanted, lifted)[0][index]:.4g}"
    return f"{need}, but input_limits allow {limits[0, index]:g} to {limits[1, index]:g}", not is_spent.any()


@dataclass(frozen=True)
class Reach(ABC):
    """The steady inputs that a plant's set-points need, against its limits."""

    places: Sequence[Place]
    model: Model
    signals: Signals
    limits: Floats

    @abstractmethod
    def _wanted(self, theta: Floats, v: Floats) -> tuple[Floats, Floats]:
        """The whole steady input at which the team aims, and the size of the terms that each entry sums."""

    @abstractmethod
    def _effect(self, theta: Floats, system: int, inputs: slice) -> Floats:
        """How that system's inputs move the states."""

    @abstractmethod
    def _unaided(self, system: int) -> str:
        """Why its inputs do not make up for one another, or nothing if they do."""

    def _misses(self, theta: Floats, v: Floats) -> Iterator[_Miss]:
        model, limits, (wanted, sizes) = self.model, self.limits, self._wanted(theta, v)
        nearest = np.clip(wanted, *limits)
        is_beyond = abs(nearest - wanted) > _ROUNDING * sizes
        for place in self.places:
            inputs = place.first_input + np.flatnonzero(is_beyond[place.first_input :][: place.count * place.inputs])
            if place.inputs == 1:  # then one that is off, and one that is not, speak for a whole fleet
                inputs = inputs[np.unique(((wanted - nearest) * nearest)[inputs] > 0, return_index=True)[1]]
            systems = np.unique(np.searchsorted(model.inputs, inputs, "right") - 1)
            for system in systems.tolist() if place.table.setpoint is not None else ():
                u = slice(*model.inputs[system : system + 2])
                yield _Miss(place, system, *_need(system, self._effect(theta, system, u), wanted[u], limits[:, u]))

    def _is_scheduled(self, place: Place) -> bool:
        rows = self.signals.setpoint[place.first_state : place.first_state + place.count * place.states]
        return bool(rows.nonzero()[1].any()) or (isinstance(given := place.table.setpoint, list) and len(given) > 1)

    def check(self, theta: Schedule, changes: Sequence[Change], horizon: int) -> list[str]:
        """Refuse a set-point that the limits cannot hold. If a change or a set-back is the cause, return a warning."""
        warnings: dict[tuple[str, str], str] = {}  # the first for each set-point and cause
        begun = sorted((change.at, index) for index, change in enumerate(changes) if change.at <= horizon)
        ends = [change.until for change in changes if change.until and change.until <= horizon]
        cuts = sorted({1, *(at for at, _ in begun), *ends, horizon + 1})
        for first, stop in pairwise(cuts):
            past = [index for at, index in begun if at <= first]
            ramps = [index for index in past if (changes[index].until or 0) > first]
            for step, length, v in _stretches(self.signals, first, stop, horizon):
                last = step + length - 1
                misses = list(self._misses(theta.at(last) if ramps else _mean(theta, step, last + 1), v))
                unchanged = self._misses(_mean(theta, 1, cuts[1]), v) if past and misses else misses
                beyond_anyway = {miss.system for miss in unchanged if miss.need}
                for place, system, need, is_off in misses:
                    key = f"{place.key}.setpoint"
                    to_hold = f"{key}: to hold it from step {step:,}, {need}."
                    if not need:
                        if why := self._unaided(system):
                            text = f"{key}: system {system + 1} will settle short of it, since its steady input is"
                            warnings.setdefault((key, "clips"), f"{text} clipped and {why}. {_MERGE}")
                    elif system not in beyond_anyway:
                        text = f"changes.{(ramps or past)[-1]}: after it, {key} is out of reach. To hold that"
                        warnings.setdefault((key, "change"), f"{text} at step {last if ramps else step:,}, {need}.")
                    elif is_off and self._is_scheduled(place):
                        warnings.setdefault((key, "off"), f"{to_hold} That input will stay off meanwhile.")
                    elif length * _BRIEF >= horizon:
                        raise InputError(f"{to_hold} Move the set-point, or widen the limits.")
        return list(warnings.values())


@dataclass(frozen=True)
class StarReach(Reach):
    steady_states: SteadyStates

    def _wanted(self, theta: Floats, v: Floats) -> tuple[Floats, Floats]:
        model, steady = self.model, self.steady_states
        response, target = steady.response[model.states[-1] :], steady.target(theta)
        wanted = response @ steady.best(theta, v, self.limits)  # the known systems follow what system 1 can do
        wanted[: model.m] = response[: model.m] @ target @ v
        return wanted, abs(response @ target) @ abs(v)

    def _effect(self, theta: Floats, system: int, inputs: slice) -> Floats:
        model, states = self.model, slice(*self.model.states[system : system + 2])
        return np.asarray(model.B[states, inputs].toarray()) if system else theta[:, model.d : model.d + model.m]

    def _unaided(self, system: int) -> str:
        return "only agent 1's inputs make up for one another" * bool(system)


@dataclass(frozen=True)
class NetworkReach(Reach):
    """`dynamics` is the true [A B], and `steady_inputs` takes the signals to the best steady input."""

    dynamics: Sparse
    steady_inputs: Floats

    def _wanted(self, theta: Floats, v: Floats) -> tuple[Floats, Floats]:
        return self.steady_inputs @ v, abs(self.steady_inputs) @ abs(v)

    def _effect(self, theta: Floats, system: int, inputs: slice) -> Floats:
        return np.asarray(self.dynamics[:, self.model.states[-1] :][:, inputs].toarray())

    def _unaided(self, system: int) -> str:
        return "a network's inputs do not make up for one another"
