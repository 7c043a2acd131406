"""The LQ plant: its dynamics, routing, scoring and recording, put together for the runtime."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.simd import WIDTH
from coseed.plant.lq.course import Course, span_ends
from coseed.plant.lq.dynamics import Dynamics
from coseed.plant.lq.messages import DETECTED_AT, Answer, Report, earliest
from coseed.plant.lq.routing import InformationStructure
from coseed.plant.lq.scoring import Scorer, ScoringModel
from coseed.runtime.protocols import Round
from coseed.runtime.state import Saved


@dataclass(frozen=True)
class Recording:
    """What is recorded of a run."""

    steps: Ints  # the points of the curves, the last being the horizon
    watched: Sequence[int]  # the systems whose agents get curves of their own
    traced: Sequence[int]  # the replicas, counted within the batch, that are recorded at every step
    disagreement: bool
    followed: Sequence[int] = ()  # the places in (x, u) whose course in the batch's first replica is kept
    earlier: Sequence[int] = ()  # the horizons of the runs that this one goes on from


class Trace(Saved):
    """Every step of a few replicas."""

    saved: ClassVar = {"xu": "xu", "totals": "totals", "episode_start": "episode_start"}
    growing: ClassVar = {"xu": 1, "totals": 2, "episode_start": 1}

    def __init__(self, recording: Recording, width: int) -> None:
        shape = (len(recording.traced), int(recording.steps[-1]))
        self.xu, self.totals = np.zeros((*shape, width)), np.zeros((2, *shape))
        self.episode_start = np.zeros((*shape, len(recording.watched)), np.int64)

    def result(self, states: int) -> dict[str, NDArray[np.generic]]:
        regret = self.totals[0]
        after_divergence = np.isinf(np.roll(regret, 1, axis=1)) & np.isinf(regret)
        xu = np.where(after_divergence[:, :, None], np.nan, self.xu)
        return {
            "trace_x": xu[:, :, :states],
            "trace_u": xu[:, :, states:],
            "trace_episode_start": self.episode_start,
        }


def _unless(diverged: Mask, array: Floats) -> Floats:
    return np.where(diverged, np.nan, array.T).T


def _joined(name: str, before: Floats | None, part: Floats) -> Floats:
    return part if before is None else earliest(before, part) if name == DETECTED_AT else before + part


class LinearPlant(Saved):
    """A `coseed.runtime.Plant` for the batch of replicas that `dynamics` makes."""

    zero_copy = True
    state_version = 3
    saved: ClassVar = {
        "step": "_step",
        "point": "_point",
        "curves": "_curves",
        "dynamics": "_dynamics",
        "router": "_router",
        "scorer": "_scorer",
        "recorder": "_recorder",
        "trace": "_trace",
        "course": "_course",
        "final": "_final",
    }
    curves: ClassVar = {"curves": 0}

    def __init__(
        self,
        dynamics: Callable[[], Dynamics],
        scoring: ScoringModel,
        information: InformationStructure,
        recording: Recording,
    ) -> None:
        self._scoring, self._recording = scoring, recording
        self._steps, self._traced = recording.steps.tolist(), list(recording.traced)
        self._step, self._point, self._unscored = 1, 0, 0
        self._dynamics = moving = dynamics()
        self.hashes, self.xu = moving.hashes, moving.xu
        self._router = information.router(moving.xu)
        self._scorer = Scorer(scoring, moving, information.centralized)
        self._curves = np.zeros((len(self._steps), *self._scorer.totals.shape))
        self.steps, ends = recording.steps, span_ends(self._steps[-1], recording.earlier)
        self._recorder = information.recorder(recording.watched, self.steps, moving.theta, moving.diverged_at)
        self._trace = Trace(recording, moving.peaks.shape[1])
        self._course = Course(moving.history.xu, moving.diverged_at, recording.followed, ends)
        self._final: dict[str, Floats] = {}

    def observe(self) -> Round | None:
        return None if self._point == len(self._steps) else self._router.observe(self._step)

    def step(self, answers: Mapping[int, Answer]) -> None:
        step, reports = self._step, self._router.deliver(answers)
        if self._recording.disagreement and (reports or self._recorder.is_split):
            self._recorder.note(step, reports)
        if self._dynamics.advance(step, self._unscored):
            self._router.keep_to(self._dynamics.diverged_at == 0)
        if self._traced:
            self._trace.xu[:, step - 1] = self._dynamics.history.xu[self._traced, 0, : self._trace.xu.shape[2]]
        self._unscored += 1
        is_recorded = step == self._steps[self._point]
        if self._unscored == WIDTH or is_recorded or self._traced:
            self._score(step)
        if self._traced:
            self._trace.totals[:, :, step - 1] = self._scorer.totals[:, self._traced]
            self._trace.episode_start[:, step - 1] = self._recorder.episode_starts()[self._traced]
        if is_recorded:
            self._curves[self._point] = self._scorer.totals
            self._record(self._point, reports)
            self._point += 1
        self._step = step + 1

    def _record(self, point: int, reports: Mapping[int, Report]) -> None:
        self._recorder.record(point, reports)
        for _, _, final in reports.values():  # each of a network's owners gives its part
            self._final |= {name: _joined(name, self._final.get(name), part) for name, part in (final or {}).items()}

    def _score(self, last: int) -> None:
        self._course.note(last, self._unscored)
        self._scorer.score(self._unscored)
        self._unscored = 0

    def state(self) -> dict[str, Any] | None:
        self._score(self._step - 1)
        return super().state()

    def upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Before version 3, the parts' arrays were stored side by side. Early states have no course."""
        parts = dict.fromkeys(("dynamics", "router", "scorer"), state) if version < 3 else {}
        return {"course": self._course.state(), "final": {}} | super().upgrade(state, version) | parts

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._point = int(np.searchsorted(self.steps, self._step))
        if self._point < len(self._steps):  # the state may be a shorter run's last, which knew no later signal
            self._final, self._dynamics.v[...] = {}, self._dynamics.signals.at(self._step)
        self._router.keep_to(self._dynamics.diverged_at == 0)

    def so_far(self, first: int) -> dict[str, NDArray[np.generic]]:
        steps, curves = self.steps[: self._point][first:], self._curves[: self._point][first:]
        return self._costs(curves.transpose(1, 2, 0), steps, slice(None)) | {"steps": steps}

    def result(self) -> dict[str, NDArray[np.generic]]:
        """Arrays with a row for each replica; those of the trace have one for each traced replica."""
        steps, traced = self._recording.steps, self._traced
        arrays = self._costs(self._curves.transpose(1, 2, 0), steps, slice(None))
        if traced:
            costs = self._costs(self._trace.totals, np.arange(1, steps[-1] + 1), traced)
            arrays |= {f"trace_{name}": cost for name, cost in costs.items() if cost.ndim > 1}
            arrays |= self._trace.result(self._dynamics.x.shape[1])
        arrays |= {name: _unless(self._dynamics.diverged_at > 0, array) for name, array in self._final.items()}
        if DETECTED_AT in self._final:
            arrays[DETECTED_AT] = self._final[DETECTED_AT].astype(np.int64)
        arrays |= self._router.result() | self._dynamics.result()
        return arrays | self._course.result() | self._recorder.result(steps)

    def _costs(self, totals: Floats, steps: Ints, replicas: slice | list[int]) -> dict[str, NDArray[np.generic]]:
        if not len(self._scoring.gain):
            return {"cost": totals[0]}
        optimal = np.broadcast_to(self._scoring.optimal_cost, len(self._dynamics.xu))[replicas]
        cost = totals[0] + optimal[:, None] * steps
        return {"cost": cost, "regret": totals[0], "excess": totals[1], "optimal_cost": optimal}
