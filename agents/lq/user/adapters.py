"""A user's plain or batched agent as an agent of the runtime, with its faults, reports and checkpoints."""

import math
from collections import deque
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from coseed.agents.lq.returned import as_floats
from coseed.agents.lq.user.base import BatchedAgent, PlainAgent
from coseed.agents.lq.user.briefing import Briefing, KnownSystem, PublicModel, changeable_part
from coseed.agents.lq.user.gain_ledger import GainLedger
from coseed.agents.lq.user.randomness import AgentRandomness
from coseed.errors import AgentError
from coseed.numerics.arrays import Floats, Mask, Words
from coseed.runtime.faults import Fault, perturb
from coseed.runtime.protocols import Observation
from coseed.runtime.sampler import SamplerMode
from coseed.runtime.user_code.plain_data import NotPlainError, Packer, Unpacker

_CONTAINERS = (list, dict, set, deque, np.ndarray, np.random.Generator)
_BUFFERS = (np.ndarray, list)
_RETURNED, _INPUTS = "act returned {}", "a number for each of this agent's inputs"


@dataclass(frozen=True)
class UserAgentConfig:
    """All that an adapter is built from. `agent` counts from 1, and `prior` is the mean and the covariance."""

    kind: type
    options: dict[str, Any]
    model: PublicModel
    prior: tuple[Floats, Floats]
    agent: int
    horizon: int
    replicas: range
    keys: Words
    sampler: SamplerMode
    reports: bool


class Adapter:
    """Keeps the newest states that have arrived. The user's code gets only copies, which it may write into."""

    def __init__(self, assignment: UserAgentConfig) -> None:
        self._assignment, count, model = assignment, len(assignment.replicas), assignment.model
        self._width = int(model.inputs[assignment.agent] - model.inputs[assignment.agent - 1])
        self._x1 = np.zeros((count, model.states[1]))
        self._x = np.zeros((count, model.states[assignment.agent] - model.states[assignment.agent - 1]))
        self._seen_at = np.zeros(count, np.int64)
        self._all_seen_at = 0  # the step of every replica's x1, or 0 if they differ
        self._roundoffs: list[tuple[Fault, Mask]] = []
        self._everyone = np.ones(count, bool)
        self._randomness = AgentRandomness(assignment.keys, assignment.sampler)
        learn = getattr(assignment.kind, "learn", None)
        self._learns = learn not in (None, PlainAgent.learn, BatchedAgent.learn)
        self._briefings: dict[int | None, Briefing] = {}
        self.agents = self._build_all()
        reports = assignment.reports and hasattr(self.agents[0], "gain")
        self._ledger = GainLedger(count) if reports else None

    def _build(self, row: int | None) -> Any:
        given = self._assignment
        agent: Any = object.__new__(given.kind)
        briefing = self._briefings[row] = Briefing(
            given.model, given.prior, given.agent, given.horizon, self._randomness, row
        )
        if hasattr(agent, "__dict__"):
            vars(agent).update(deepcopy(self._class_data))
        given.kind.__init__(agent, briefing, **deepcopy(given.options))  # type: ignore[misc]
        return agent

    @cached_property
    def _class_data(self) -> dict[str, Any]:
        """The class's lists, dicts and arrays. Each object gets copies, so `self.history.append` stays its own."""
        members = {name: value for base in self._assignment.kind.__mro__[::-1] for name, value in vars(base).items()}
        return {name: value for name, value in members.items() if isinstance(value, _CONTAINERS) and name[:2] != "__"}

    def act(self, observation: Observation) -> Any:
        self.receive(observation, observation.step)
        return self.decide(observation.step, observation.mask)

    def receive(self, observation: Observation, now: int) -> None:
        self._randomness.turn_to(now)
        (x1, u1, _), step, arrived = observation.shared, observation.step, observation.mask
        x1, before = x1.copy(), self._x1
        for fault, struck in self._roundoffs:
            perturb(x1, fault, struck, now)
        x = x1 if observation.own is None else observation.own
        if arrived is None:
            moved = None if self._all_seen_at == step - 1 else self._seen_at == step - 1
            self._x1, self._x, self._all_seen_at = x1, x, step
            self._seen_at.fill(step)
        else:
            moved = arrived & (self._seen_at == step - 1)
            self._x1, self._x = np.where(arrived[:, None], x1, before), np.where(arrived[:, None], x, self._x)
            self._seen_at[arrived], self._all_seen_at = step, 0
        if self._learns and step > 1 and (moved is None or moved.any()):
            self._learn(step - 1, before.copy(), None if u1 is None else u1.copy(), x1.copy(), moved)

    def decide(self, step: int, mask: Mask | None) -> Any:
        self._randomness.turn_to(step)
        self._roundoffs.clear()
        actions = self._act(step, self._x1.copy(), self._x.copy(), mask)
        if not math.isfinite(np.vdot(actions, actions)):
            for row in np.flatnonzero(~np.isfinite(actions).all(axis=1))[:1]:
                raise AgentError(f"act returned {actions[row]} in {self._replica(row)}. Return finite numbers.")
        return actions, self._ledger and self._report(self._ledger, step, mask)

    def _replica(self, row: Any) -> str:
        return f"replica {self._assignment.replicas[row]}"

    def apply_fault(self, fault: Fault, mask: Mask, step: int) -> None:
        """A round-off changes the last bits of the x1 that arrives in this step."""
        if fault.kind == "skip":
            self._randomness.skip(mask, plain=None not in self._briefings)
        elif fault.kind == "reseed":
            self._randomness.reseed(mask, fault.keys, step)
        elif fault.kind == "roundoff":
            self._roundoffs.append((fault, mask.copy()))
        else:
            self._x1, self._x = (np.where(mask[:, None], 0.0, states) for states in (self._x1, self._x))
            self._seen_at[mask], self._all_seen_at = 0, 0
            self._randomness.turn_to(0)
            self._randomness.rewind(mask)
            self._restart(mask)

    def _given(self) -> dict[str, object]:
        """The objects that a restored adapter has made again by itself."""
        given: dict[str, object] = {f"briefing {row}": briefing for row, briefing in self._briefings.items()}
        given |= {f"agent {index}": agent for index, agent in enumerate(self.agents)}
        return given | {f"rng {row}": generator for row, generator in self._randomness.generators.items()}

    @property
    def _saves_itself(self) -> bool:
        return all(callable(getattr(self._assignment.kind, name, None)) for name in ("state", "restore"))

    def state(self) -> dict[str, Any] | None:
        randomness = self._randomness.state()
        if randomness is None:
            return None
        if self._saves_itself:
            agents = [agent.state() for agent in self.agents]
        else:
            slotted = any(getattr(base, "__slots__", ()) for base in self._assignment.kind.__mro__)
            agents = [None if slotted else vars(agent) for agent in self.agents]
        if any(agent is None for agent in agents):
            return None
        briefings = [changeable_part(briefing) for briefing in self._briefings.values()]
        try:
            packed = Packer(self._given(), (KnownSystem,)).pack((agents, briefings))
        except (NotPlainError, RecursionError):
            return None
        inbox, ledger = (self._x1, self._x, self._seen_at), self._ledger and self._ledger.state()
        return {"agents": packed, "dice": randomness, "inbox": inbox, "ledger": ledger}

    def restore(self, state: dict[str, Any]) -> None:
        self._randomness.restore(state["dice"])
        self._x1, self._x, self._seen_at = (part.copy() for part in state["inbox"])
        if self._ledger:
            self._ledger.restore(state["ledger"])
        agents, briefings = Unpacker(self._given(), (KnownSystem,)).unpack(state["agents"])
        for agent, briefing, attributes, members in zip(
            self.agents, self._briefings.values(), agents, briefings, strict=True
        ):
            vars(briefing).update(members)
            if self._saves_itself:
                agent.restore(attributes)
            else:
                agent.__dict__ = attributes

    def _build_all(self) -> list[Any]:
        raise NotImplementedError

    def _learn(self, step: int, x1: Floats, u1: Floats | None, next_x1: Floats, mask: Mask | None) -> None:
        raise NotImplementedError

    def _act(self, step: int, x1: Floats, x: Floats, mask: Mask | None) -> Floats:
        raise NotImplementedError

    def _report(self, ledger: GainLedger, step: int, mask: Mask | None) -> Any:
        raise NotImplementedError

    def _restart(self, mask: Mask) -> None:
        raise NotImplementedError


class PlainAdapter(Adapter):
    """One object of the user's for each replica."""

    def _build_all(self) -> list[Any]:
        return [self._build(row) for row in range(len(self._seen_at))]

    def _chosen(self, mask: Mask) -> list[Any]:
        return [self.agents[row] for row in np.flatnonzero(mask).tolist()]

    def _learn(self, step: int, x1: Floats, u1: Floats | None, next_x1: Floats, mask: Mask | None) -> None:
        agents = self.agents
        if mask is not None:
            agents, x1, u1, next_x1 = self._chosen(mask), x1[mask], None if u1 is None else u1[mask], next_x1[mask]
        moves = zip(agents, x1, repeat(None) if u1 is None else u1, next_x1, strict=False)
        for agent, before, applied, after in moves:
            agent.learn(step, before, applied, after)

    def _act(self, step: int, x1: Floats, x: Floats, mask: Mask | None) -> Floats:
        agents = self.agents
        if mask is not None:
            agents, x1, x = self._chosen(mask), x1[mask], x[mask]
        answers = [  # copies, since the next replica may write into the same buffer
            answer.copy() if isinstance(answer := agent.act(step, common, own), _BUFFERS) else answer
            for agent, common, own in zip(agents, x1, x, strict=False)
        ]
        shape = (len(answers), self._width)
        try:
            actions = as_floats(answers, shape, _RETURNED, _INPUTS)
        except AgentError:  # find the replica
            rows = np.flatnonzero(self._everyone if mask is None else mask)
            each = [
                as_floats(answer, shape[1:], f"{_RETURNED} in {self._replica(row)}", _INPUTS)
                for answer, row in zip(answers, rows, strict=True)
            ]
            actions = np.reshape(each, shape)
        if mask is None:
            return actions
        everyone = np.zeros((len(mask), self._width))
        everyone[mask] = actions
        return everyone

    def _report(self, ledger: GainLedger, step: int, mask: Mask | None) -> Any:
        return ledger.note(step, [agent.gain for agent in self.agents], mask)

    def _restart(self, mask: Mask) -> None:
        for row in np.flatnonzero(mask).tolist():
            self.agents[row] = self._build(row)


class BatchedAdapter(Adapter):
    def _build_all(self) -> list[Any]:
        return [self._build(None)]

    def _learn(self, step: int, x1: Floats, u1: Floats | None, next_x1: Floats, mask: Mask | None) -> None:
        for rows in (x1, u1, next_x1) if mask is not None else ():
            if rows is not None:
                rows[~mask] = 0  # type: ignore[operator]
        self.agents[0].learn(step, x1, u1, next_x1, self._everyone.copy() if mask is None else mask)

    def _act(self, step: int, x1: Floats, x: Floats, mask: Mask | None) -> Floats:
        actions = as_floats(self.agents[0].act(step, x1, x), (len(x1), self._width), _RETURNED, _INPUTS)
        if mask is not None:
            actions[~mask] = 0
        return actions

    def _report(self, ledger: GainLedger, step: int, mask: Mask | None) -> Any:
        gains, count = self.agents[0].gain, len(self._everyone)
        if gains is not None and np.shape(gains)[:1] != (count,):
            raise AgentError(f"gain has shape {np.shape(gains)}. Give it a row for each of the {count} replicas.")
        return ledger.note(step, [None] * count if gains is None else gains, mask)

    def _restart(self, mask: Mask) -> None:
        self.agents[0].restart(mask.copy())
