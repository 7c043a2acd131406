"""The LQ plant: tells each agent what information set (5) allows, and moves the true system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from coseed.numerics.arrays import Floats, Ints, Mask, Words
from coseed.numerics.jit import bind, pinned
from coseed.numerics.simd import WIDTH
from coseed.plant.lq.dynamics import Optima, Physics, Replicas, advance
from coseed.plant.lq.messages import BEACON
from coseed.plant.lq.recorder import Recorder
from coseed.plant.lq.scoring import ScoreWorkspace, score
from coseed.runtime.protocols import Round
from coseed.runtime.state import Saved


@dataclass(frozen=True)
class Wiring:
    """Who sees what. `seats` lists the systems (from 0) of each runtime agent; the rest is as in `Model`."""

    states: Ints
    inputs: Ints
    seats: Sequence[range]
    send_input: bool
    centralized: bool

    def traffic(self, steps: int) -> dict[str, Ints]:
        """Each agent's messages and payload in one replica of that many steps, without framing and beacons."""
        states, inputs = np.diff(self.states), np.diff(self.inputs)
        heard = inputs[0] * (steps - 1) * self.send_input
        seen = states + states[0] * (np.arange(len(states)) > 0)
        if self.centralized:
            seen, inputs = self.states[-1:], self.inputs[-1:]
        return {
            "messages": np.full(len(seen), 2 * steps),
            "bytes_received": 8 * (seen * steps + heard),
            "bytes_sent": 8 * inputs * steps,
        }


@dataclass(frozen=True)
class Recording:
    """`steps` are the points of the curves, the last being the horizon. `watched` systems' agents get curves
    of their own, and `traced` replicas (counted within the batch) are recorded at every step."""

    steps: Ints
    watched: Sequence[int]
    traced: Sequence[int]
    disagreement: bool


class Trace(Saved):
    """Every step of a few replicas."""

    saved: ClassVar = {"xu": "xu", "totals": "totals", "episode_start": "episode_start"}

    def __init__(self, recording: Recording, width: int) -> None:
        shape = (len(recording.traced), int(recording.steps[-1]))
        self.xu, self.totals = np.zeros((*shape, width)), np.zeros((2, *shape))
        self.episode_start = np.zeros((*shape, len(recording.watched)), np.int64)


class LinearPlant(Saved):
    zero_copy = True
    saved: ClassVar = {
        "step": "_step",
        "point": "_point",
        "xu": "_xu",
        "private": "_private",
        "totals": "_totals",
        "hashes": "_hashes",
        "diverged_at": "_diverged_at",
        "curves": "_curves",
        "beacon": "_beacon",
        "beacons": "_beacons",
        "recorder": "_recorder",
        "trace": "_trace",
    }

    def __init__(
        self,
        physics: Physics,
        optima: Optima,
        wiring: Wiring,
        recording: Recording,
        x0: Floats,
        noise_keys: Words,
        limits: Floats,
    ) -> None:
        count, states, inputs = len(noise_keys), wiring.states.tolist(), wiring.inputs.tolist()
        d, n = states[1], states[-1]
        self._recording, self._optima, self._n = recording, optima, n
        self._steps, self._traced = recording.steps.tolist(), list(recording.traced)
        self._step, self._point = 1, 0
        self._xu = xu = np.zeros((count, n + inputs[-1]))
        xu[:, :n] = x0
        self._private = np.zeros((count, n - d)) if wiring.centralized else xu[:, d:n].copy()
        self._totals = np.zeros((2, count))
        self._hashes, self._diverged_at = np.zeros(count, np.uint64), np.zeros(count, np.int64)
        self._curves = np.zeros((len(self._steps), 2, count))
        self._beacon: Any = None
        self._beacons = np.zeros((2, count), np.int64)
        self._masks: dict[int, Mask] | None = None
        self._recorder = Recorder(wiring.seats, recording.watched, len(self._steps), optima.theta, self._diverged_at)
        self._trace = Trace(recording, xu.shape[1])

        self._x1 = xu[:, :d]
        self._u1 = xu[:, n : n + inputs[1]] if wiring.send_input else None
        self._sensors = {
            index: xu[:, max(d, states[seat.start]) : states[seat.stop]]
            for index, seat in enumerate(wiring.seats)
            if seat.stop > 1
        }
        self._blind = dict.fromkeys(range(len(wiring.seats)))
        self._actuators = [xu[:, n + inputs[seat.start] : n + inputs[seat.stop]] for seat in wiring.seats]
        replicas = Replicas(
            xu,
            self._private,
            self._totals[0],
            self._totals[1],
            self._hashes,
            self._diverged_at,
            noise_keys,
            limits,
            np.empty(count * n),
            np.empty(n),
            np.empty((count, WIDTH, xu.shape[1])),
            np.empty((count, WIDTH, n - d)),
        )
        world = pinned(replicas), pinned(physics), pinned(optima)
        self._waiting = 0  # steps that are not scored yet
        self._moving = (*world, wiring.centralized)
        self._scoring = (*world, pinned(ScoreWorkspace.of(physics, optima)))
        self._advance, self._score = bind(advance, 0, 0, *self._moving), bind(score, 0, *self._scoring)

    def observe(self) -> Round | None:
        if self._point == len(self._steps):
            return None
        u1 = None if self._u1 is None or self._step == 1 else self._u1.copy()
        own: dict[int, Any] = self._blind.copy()
        for index, sensor in self._sensors.items():
            own[index] = sensor.copy()
        return Round(self._step, (self._x1.copy(), u1, self._beacon), own, self._masks)

    def step(self, answers: Mapping[int, Any]) -> None:
        step, reports = self._step, {}
        for index, (action, report) in answers.items():
            self._actuators[index][...] = action
            if report:
                reports[index] = report
        self._beacon = self._relay(reports[0][BEACON]) if 0 in reports and BEACON in reports[0] else None
        if self._recording.disagreement:
            self._recorder.note(step, reports)
        if self._traced:
            self._trace.xu[:, step - 1] = self._xu[self._traced]
        if self._advance(step, self._waiting, *self._moving):
            self._mask_diverged()
        self._waiting += 1
        recorded = step == self._steps[self._point]
        if self._waiting == WIDTH or recorded or self._traced:
            self._settle()
        if self._traced:
            self._trace.totals[:, :, step - 1] = self._totals[:, self._traced]
            self._trace.episode_start[:, step - 1] = self._recorder.episode_starts()[self._traced]
        if recorded:
            self._curves[self._point] = self._totals
            self._recorder.record(self._point, reports)
            self._point += 1
        self._step = step + 1

    def _settle(self) -> None:
        self._score(self._waiting, *self._scoring)
        self._waiting = 0

    def _relay(self, beacon: Any) -> Any:
        replicas, belief = beacon
        self._beacons[0][replicas] += 1
        self._beacons[1][replicas] += sum([part.nbytes for part in belief]) // len(replicas)
        return beacon

    def _mask_diverged(self) -> None:
        if self._diverged_at.any():
            self._masks = dict.fromkeys(self._blind, self._diverged_at == 0)

    def state(self) -> dict[str, Any] | None:
        self._settle()
        return super().state()

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._mask_diverged()

    def result(self) -> dict[str, Any]:
        """Arrays with a row for each replica; those of the trace have one for each traced replica."""
        regret, excess = self._curves.transpose(1, 2, 0)
        result = {
            "regret": regret,
            "excess": excess,
            "hash": self._hashes,
            "diverged_at": self._diverged_at,
            "optimal_cost": np.broadcast_to(self._optima.cost, len(regret)),
            "theta": np.broadcast_to(self._optima.theta, (len(regret), *self._optima.theta.shape[1:])),
            "beacons": self._beacons[0],
            "beacon_bytes": self._beacons[1],
            **self._recorder.result(self._recording.steps),
        }
        if self._traced:
            trace = self._trace
            over = np.isinf(np.roll(trace.totals[0], 1, axis=1)) & np.isinf(trace.totals[0])
            xu = np.where(over[:, :, None], np.nan, trace.xu)
            result |= {"trace_x": xu[:, :, : self._n], "trace_u": xu[:, :, self._n :]}
            result |= {"trace_regret": trace.totals[0], "trace_excess": trace.totals[1]}
            result["trace_episode_start"] = trace.episode_start
        return result
