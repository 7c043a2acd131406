"""The newest states and inputs that have reached a user's agent, from a star's observations or a network's."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from coseed.agents.lq.inbox import Inbox
from coseed.agents.lq.user.config import UserAgentConfig
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.runtime.faults import Fault, perturb
from coseed.runtime.protocols import Observation

Roundoffs = Sequence[tuple[Fault, Mask]]


class View:
    """A star's. Systems are counted from 1, and arrays have a row for each replica.

    `chosen` is the agent's own last input. `kept` is what a checkpoint needs beside that and the `inbox`.
    """

    def __init__(self, config: UserAgentConfig) -> None:
        self._config, count, model = config, len(config.replicas), config.model
        states, inputs = np.diff(model.states).tolist(), np.diff(model.inputs).tolist()
        self.inbox = Inbox(count, states[0], inputs[0], states[config.agent - 1], signals=len(model.signal_names))
        self.chosen, self._u1 = np.zeros((count, inputs[config.agent - 1])), np.zeros((count, inputs[0]))
        self.kept: Mapping[str, Any] = {"u1": self._u1}

    def __deepcopy__(self, memo: object) -> Self:
        """A copy that a user makes of an agent looks at the same observations."""
        return self

    def take(self, observation: Observation, roundoffs: Roundoffs, now: int) -> tuple[int, int]:
        """Returns the step at which a move of system 1 began, and for how many replicas the inbox now holds it."""
        (x1, u1, _), arrived = observation.shared, observation.mask
        for fault, struck in roundoffs:
            perturb(x1 := x1.copy(), fault, struck, now)
        own = x1[:, : self.inbox.state.shape[1]].copy() if observation.own is None else observation.own
        moves = self.inbox.take(observation.step, x1, u1, own, arrived)
        if u1 is not None:
            self._u1[... if arrived is None else arrived] = u1 if arrived is None else u1[arrived]
        return observation.step - 1, moves

    def state(self, system: int) -> Floats:
        return self.inbox.own if system == self._config.agent else self.inbox.state

    def input(self, system: int) -> Floats:
        """That of another agent, if inputs are observed."""
        return self._u1

    def arrived_at(self) -> Ints:
        """The step of the newest observation, or 0."""
        return self.inbox.seen_at

    def clear(self, mask: Mask) -> None:
        self.inbox.clear(mask)
        self.chosen = np.where(mask[:, None], 0.0, self.chosen)
        for array in self.kept.values():
            array[mask] = 0


class NetworkView(View):
    """A row has the seen systems' states, their inputs if those are observed, and the signals.

    Models that built-in owners send beside it are for built-in agents.
    """

    def __init__(self, config: UserAgentConfig) -> None:
        super().__init__(config)
        model, count, seen = config.model, len(config.replicas), np.array(list(config.sees)) - 1
        states, inputs = np.diff(model.states)[seen], np.diff(model.inputs)[seen] * config.input_is_observed
        self._ends = np.cumsum([0, *states, *inputs])
        self._places = {system: place for place, system in enumerate(config.sees)}
        self._row, self._at = np.zeros((count, self._ends[-1] + len(model.signal_names))), np.zeros(count, np.int64)
        self._unknown = np.flatnonzero(np.repeat([system in config.unknown for system in config.sees], states))
        self.kept = {"row": self._row, "at": self._at}

    def take(self, observation: Observation, roundoffs: Roundoffs, now: int) -> tuple[int, int]:
        row, arrived, delay = observation.own[0], observation.mask, self._config.sees.get(1)
        for fault, struck in roundoffs:
            row, states = row.copy(), row[:, self._unknown].copy()
            perturb(states, fault, struck, now)
            row[:, self._unknown] = states
        has_u1 = delay is not None and self._config.input_is_observed
        earlier = self.input(1).copy() if has_u1 and delay else None  # a late input comes with the state of its step
        np.copyto(self._row, row, where=True if arrived is None else arrived[:, None])
        self._at[... if arrived is None else arrived] = observation.step
        step, x1 = (0, self.inbox.state) if delay is None else (max(0, observation.step - delay), self.state(1))
        u1 = self.input(1).copy() if has_u1 and not delay else earlier
        x1, own = np.hstack([x1, self._row[:, self._ends[-1] :]]), self.state(self._config.agent).copy()
        return step - 1, self.inbox.take(step, x1, u1, own, arrived)

    def _part(self, place: int) -> Floats:
        return self._row[:, self._ends[place] : self._ends[place + 1]]

    def state(self, system: int) -> Floats:
        return self._part(self._places[system])

    def input(self, system: int) -> Floats:
        return self._part(len(self._places) + self._places[system])

    def arrived_at(self) -> Ints:
        return self._at
