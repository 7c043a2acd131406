"""A user's plain or batched agent as an agent of the runtime, with its faults, reports and checkpoints."""

import math
from abc import ABC, abstractmethod
from collections import deque
from copy import deepcopy
from functools import cached_property
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from coseed.agents.lq.horizon import noted, unnoticed_horizon
from coseed.agents.lq.return_checks import as_floats
from coseed.agents.lq.user.base import BatchedAgent, PlainAgent
from coseed.agents.lq.user.briefing import Briefing
from coseed.agents.lq.user.config import UserAgentConfig
from coseed.agents.lq.user.gain_ledger import GainLedger
from coseed.agents.lq.user.known_system import KnownSystem
from coseed.agents.lq.user.offers import offered
from coseed.agents.lq.user.randomness import AgentRandomness
from coseed.agents.lq.user.views import NetworkView, View
from coseed.errors import AgentError
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.plant.lq.messages import Answer, Report, make_answer
from coseed.runtime.faults import Fault
from coseed.runtime.protocols import Observation
from coseed.runtime.user_code.plain_data import NotPlainError, pack, unpack

T = TypeVar("T", bound=np.generic)
_CONTAINERS = (list, dict, set, deque, np.ndarray, np.random.Generator)
_BUFFERS = (np.ndarray, list)
_RETURNED, _INPUTS = "act returned {}", "a number for each of this agent's inputs"


def _spread(rows: NDArray[T], replicas: Ints | Mask, count: int) -> NDArray[T]:
    """These replicas' rows, with zeros for the others."""
    everyone = np.zeros((count, *rows.shape[1:]), rows.dtype)
    everyone[replicas] = rows
    return everyone


class Adapter(ABC):
    """The host of one agent's objects of a user's class, its `agents`. It hands them only copies of its arrays."""

    def __init__(self, config: UserAgentConfig) -> None:
        self._config, count, model = config, len(config.replicas), config.model
        self._width = int(model.inputs[config.agent] - model.inputs[config.agent - 1])
        d, m = int(model.states[1]), int(model.inputs[1])
        self.is_on_network = model.links is not None
        self._view = (NetworkView if self.is_on_network else View)(config)
        self.inbox = self._view.inbox
        self._move = np.split(self.inbox.regression.rows[:, : 2 * d + m], [d, 2 * d], axis=1)
        self._last_step = unnoticed_horizon(config)
        self._roundoffs: list[tuple[Fault, Mask]] = []
        self._everyone = np.ones(count, bool)
        self.randomness = AgentRandomness(config.keys, config.sampler)
        learn = getattr(config.kind, "learn", None)
        self._learns = learn not in (None, PlainAgent.learn, BatchedAgent.learn)
        self._briefings: dict[int | None, Briefing] = {}
        rows = [None] if isinstance(self, BatchedAdapter) else range(count)
        self.agents = [self._build(row) for row in rows]
        reports = config.reports and hasattr(self.agents[0], "gain")
        self._ledger = GainLedger(count, self.randomness) if reports else None

    def _build(self, row: int | None) -> Any:
        """A new object for the replica in this row, or for all rows."""
        agent: Any = object.__new__(self._config.kind)
        briefing = self._briefings[row] = Briefing(self._config, self.randomness, row, self._view)
        if hasattr(agent, "__dict__"):
            vars(agent).update(deepcopy(self._class_data))
        agent.__init__(briefing, **deepcopy(self._config.options))
        return agent

    @cached_property
    def _class_data(self) -> dict[str, object]:
        """The class's lists, dicts and arrays. Each object gets copies, so `self.history.append` stays its own."""
        members = {name: value for base in self._config.kind.__mro__[::-1] for name, value in vars(base).items()}
        return {name: value for name, value in members.items() if isinstance(value, _CONTAINERS) and name[:2] != "__"}

    def act(self, observation: Observation) -> Answer:
        self.receive(observation, observation.step)
        return self.decide(observation.step, observation.mask)

    def receive(self, observation: Observation, now: int) -> None:
        self.randomness.turn_to(now)
        step, count = self._view.take(observation, self._roundoffs, now)
        if count and self._learns:
            replicas = None if count == len(self._everyone) else self.inbox.regression.replicas[:count]
            next_x1, x1, u1 = self._move if replicas is None else [part[:count] for part in self._move]
            self._learn(
                step, x1.copy(), u1.copy() if self._config.input_is_observed else None, next_x1.copy(), replicas
            )

    def decide(self, step: int, mask: Mask | None) -> Answer:
        self.randomness.turn_to(step)
        self._roundoffs.clear()
        actions = self._act(step, self.inbox.state.copy(), self.inbox.own.copy(), mask)
        if not math.isfinite(np.vdot(actions, actions)) and not np.isfinite(actions).all():
            row = np.argmin(np.isfinite(actions).all(axis=1))
            raise AgentError(f"act returned {actions[row]} in {self._replica(row)}. Return finite numbers.")
        report = self._ledger.note(step, self.gains(), mask) if self._ledger else None
        self._view.chosen = actions
        if step == self._last_step and (final := offered(self.agents, isinstance(self, BatchedAdapter), self._config)):
            report = Report(report.ledger if report else None, None, final)
        return make_answer((actions, None, report))

    def note_applied(self, inputs: Floats | None) -> None:
        for row, briefing in self._briefings.items():
            briefing.applied = None if inputs is None else np.array(inputs if row is None else inputs[row])

    def _replica(self, row: int | np.integer) -> str:
        return f"replica {self._config.replicas[row]}"

    def apply_fault(self, fault: Fault, mask: Mask, step: int) -> None:
        """A round-off changes the last bits of the x1 that arrives in this step."""
        match fault.kind:
            case "skip":
                self.randomness.skip(mask, plain=isinstance(self, PlainAdapter))
            case "reseed":
                self.randomness.reseed(mask, fault.keys, step)
            case "roundoff":
                self._roundoffs.append((fault, mask.copy()))
            case "restart":
                self._view.clear(mask)
                self.randomness.turn_to(0)
                self.randomness.rewind(mask)
                self._restart(mask)
            case kind:
                raise NotImplementedError(f"a user's agent has no response to the fault {kind!r}")

    def given(self) -> dict[str, object]:
        """The objects that a restored adapter has made again by itself."""
        given: dict[str, object] = {f"briefing {row}": briefing for row, briefing in self._briefings.items()}
        given |= {f"agent {index}": agent for index, agent in enumerate(self.agents)}
        return given | {f"rng {row}": generator for row, generator in self.randomness.generators.items()}

    @property
    def _saves_itself(self) -> bool:
        return all(callable(getattr(self._config.kind, name, None)) for name in ("state", "restore"))

    def state(self) -> dict[str, object] | None:
        randomness = self.randomness.state()
        if randomness is None:
            return None
        if self._saves_itself:
            agents = [agent.state() for agent in self.agents]
        else:
            slotted = any(getattr(base, "__slots__", ()) for base in self._config.kind.__mro__)
            agents = [None if slotted else vars(agent) for agent in self.agents]
        if any(agent is None for agent in agents):
            return None
        briefings = [vars(briefing) for briefing in self._briefings.values()]
        try:
            packed = pack((agents, briefings), self.given(), KnownSystem)
        except (NotPlainError, RecursionError):
            return None
        inbox, ledger = (self.inbox.state, self.inbox.own, self.inbox.seen_at), self._ledger and self._ledger.state()
        state = {"agents": packed, "dice": randomness, "inbox": inbox, "ledger": ledger, "signals": self.inbox.signals}
        return state | {"view": self._view.kept, "chosen": self._view.chosen} | noted(self._config)

    def restore(self, state: dict[str, Any]) -> None:
        self.randomness.restore(state["dice"])
        vars(self._config).update(noted(state))
        self.inbox.state[...], self.inbox.own[...], self.inbox.seen_at[...] = state["inbox"]
        self.inbox.signals[...] = state.get("signals", 0.0)  # format 1 had none
        self._view.chosen = np.array(state.get("chosen", self._view.chosen))  # nor had it these
        for name, array in state.get("view", {}).items():
            self._view.kept[name][...] = array
        if self._ledger:
            self._ledger.restore(state["ledger"])
        agents, briefings = unpack(state["agents"], self.given(), KnownSystem)
        for agent, briefing, attributes, members in zip(
            self.agents, self._briefings.values(), agents, briefings, strict=True
        ):
            vars(briefing).update(members)
            if self._saves_itself:
                agent.restore(attributes)
            else:
                agent.__dict__ = attributes

    @abstractmethod
    def _learn(self, step: int, x1: Floats, u1: Floats | None, next_x1: Floats, replicas: Ints | None) -> None:
        """Tell a move of system 1, with a row for each of these replicas. None stands for all."""

    @abstractmethod
    def _act(self, step: int, x1: Floats, x: Floats, mask: Mask | None) -> Floats:
        """The inputs of all replicas, with zeros outside the mask."""

    @abstractmethod
    def gains(self) -> Floats | list[Floats | None]:
        """Each replica's `gain`."""

    @abstractmethod
    def _restart(self, mask: Mask) -> None:
        """Make the user's code forget all about these replicas."""


class PlainAdapter(Adapter):
    """One object of the user's for each replica."""

    def _learn(self, step: int, x1: Floats, u1: Floats | None, next_x1: Floats, replicas: Ints | None) -> None:
        agents = self.agents if replicas is None else [self.agents[row] for row in replicas.tolist()]
        moves = zip(agents, x1, repeat(None) if u1 is None else u1, next_x1, strict=False)
        for agent, before, applied, after in moves:
            agent.learn(step, before, applied, after)

    def _act(self, step: int, x1: Floats, x: Floats, mask: Mask | None) -> Floats:
        agents = self.agents
        if mask is not None:
            agents, x1, x = [agents[row] for row in np.flatnonzero(mask).tolist()], x1[mask], x[mask]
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
        return actions if mask is None else _spread(actions, mask, len(mask))

    def gains(self) -> Floats | list[Floats | None]:
        return [agent.gain for agent in self.agents]

    def _restart(self, mask: Mask) -> None:
        for row in np.flatnonzero(mask).tolist():
            self.agents[row] = self._build(row)


class BatchedAdapter(Adapter):
    """One object of the user's for all replicas."""

    def _learn(self, step: int, x1: Floats, u1: Floats | None, next_x1: Floats, replicas: Ints | None) -> None:
        mask = self._everyone.copy()
        if replicas is not None:
            mask = _spread(mask[replicas], replicas, len(mask))
            x1, next_x1 = _spread(x1, replicas, len(mask)), _spread(next_x1, replicas, len(mask))
            u1 = None if u1 is None else _spread(u1, replicas, len(mask))
        self.agents[0].learn(step, x1, u1, next_x1, mask)

    def _act(self, step: int, x1: Floats, x: Floats, mask: Mask | None) -> Floats:
        actions = as_floats(self.agents[0].act(step, x1, x), (len(x1), self._width), _RETURNED, _INPUTS)
        if mask is not None:
            actions[~mask] = 0
        return actions

    def gains(self) -> Floats | list[Floats | None]:
        gains, count = self.agents[0].gain, len(self._everyone)
        if gains is not None and np.shape(gains)[:1] != (count,):
            raise AgentError(f"gain has shape {np.shape(gains)}. Give it a row for each of the {count} replicas.")
        return [None] * count if gains is None else gains

    def _restart(self, mask: Mask) -> None:
        self.agents[0].restart(mask.copy())
