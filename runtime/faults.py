"""Simulated faults. They live in logical time, so a run with them is as reproducible as one without."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from coseed.numerics.arrays import Floats, Ints, Mask, Words
from coseed.numerics.draws import fill_uniforms, uniform
from coseed.numerics.jit import bind, kernel
from coseed.runtime.protocols import Agent, FaultKind, Observation
from coseed.runtime.state import state_of

_NEVER = -1


@kernel
def _mark_hits(hits: Mask, keys: Words, step: int, rate: float) -> bool:
    found = False
    for replica in range(len(keys)):
        hit = uniform(keys[replica], step, 0) < rate
        hits[replica] = hit
        found |= hit
    return found


@dataclass(frozen=True)
class Fault:
    """Strikes one agent with probability `rate` at each step from `first` to `last`, in each replica.

    `size` is the steps of a delay or the ulps of a round-off. `keys` are this fault's own, one a replica.
    """

    kind: FaultKind
    first: int
    last: int
    rate: float
    size: int
    keys: Words

    def strikes(self, row: int, last: int) -> list[int]:
        """The steps up to `last` at which it strikes the replica in that row."""
        hits, keys, steps = np.empty(1, bool), self.keys[row : row + 1], range(self.first, min(self.last, last) + 1)
        return [step for step in steps if _mark_hits(hits, keys, step, self.rate)]


@kernel
def _jitter(rows: Floats, coins: Floats, keys: Words, mask: Mask, step: int, size: float) -> None:
    for replica in range(len(rows)):
        if mask[replica]:
            fill_uniforms(coins, keys[replica], step, 1, 0)
            for i in range(len(coins)):
                rows[replica, i] *= 1 - size if coins[i] < 0.5 else 1 + size


def perturb(values: Floats, fault: Fault, mask: Mask, step: int) -> None:
    """Move each number of the masked replicas' rows up or down by about `fault.size` ulps, in place."""
    rows = values.reshape(len(values), -1, copy=False)
    _jitter(rows, np.empty(rows.shape[1]), fault.keys, mask, step, fault.size * 2.0**-52)


class FaultTarget(Agent, Protocol):
    """An agent that takes in observations apart from deciding, since either can happen without the other."""

    def receive(self, observation: Observation, now: int) -> None:
        """Take in an observation, perhaps of a step before `now`, for the replicas in its mask."""

    def decide(self, step: int, mask: Mask | None) -> Any:
        """Answer for the replicas in the mask, from what has arrived."""

    def apply_fault(self, fault: Fault, mask: Mask, step: int) -> None:
        """Undergo a skip, a reseed, a restart or a round-off."""

    def restore(self, state: Any) -> None: ...


def _distinct(steps: Ints) -> tuple[int, ...]:
    return tuple(sorted(set(steps.tolist())))


class FaultInjector:
    """An agent behind a faulty link. The link keeps order: a late observation holds up those behind it."""

    def __init__(self, factory: Callable[[], FaultTarget], faults: Sequence[Fault]) -> None:
        self.agent, self.faults = factory(), faults
        replicas = len(faults[0].keys)
        self._hits = np.empty(replicas, bool)
        self._mark_hits = bind(_mark_hits, self._hits, faults[0].keys, 0, 0.0)
        # Each observation, the step at which it is due in each replica, and those steps in order.
        self._waiting: list[tuple[Observation, Ints, tuple[int, ...]]] = []
        self._clear_at = np.zeros(replicas, np.int64)

    def act(self, observation: Observation) -> Any:
        step, hits = observation.step, self._hits
        delays: Any = 0
        dropped: Any = False
        on_time = not self._waiting
        for fault in self.faults:
            if fault.first <= step <= fault.last and self._mark_hits(hits, fault.keys, step, fault.rate):
                if fault.kind == "drop":
                    dropped, on_time = dropped | hits, False
                elif fault.kind == "delay":
                    delays, on_time = np.maximum(delays, hits * fault.size), False
                else:
                    self.agent.apply_fault(fault, hits, step)
        if on_time:
            self.agent.receive(observation, step)
        else:
            if observation.mask is not None:
                dropped = dropped | ~observation.mask
            due = np.where(dropped, _NEVER, np.maximum(self._clear_at, step + delays))
            np.maximum(self._clear_at, due, out=self._clear_at)
            self._waiting.append((observation, due, _distinct(due)))
            self._deliver(step)
        return self.agent.decide(step, observation.mask)

    def _deliver(self, step: int) -> None:
        for sent, due, steps in self._waiting:
            if step in steps:
                self.agent.receive(Observation(sent.step, sent.shared, sent.own, due == step), step)
        self._waiting = [(sent, due, steps) for sent, due, steps in self._waiting if steps[-1] > step]

    def state(self) -> dict[str, Any] | None:
        agent = state_of(self.agent)
        waiting = [(sent.step, sent.shared, sent.own, due) for sent, due, _ in self._waiting]
        return None if agent is None else {"agent": agent, "waiting": waiting, "clear_at": self._clear_at}

    def restore(self, state: dict[str, Any]) -> None:
        self.agent.restore(state["agent"])
        self._waiting = [(Observation(*sent), due, _distinct(due)) for *sent, due in state["waiting"]]
        self._clear_at[:] = state["clear_at"]
