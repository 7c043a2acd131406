"""Who sees what: information set (5), and the router that sends each agent that and nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.plant.lq.messages import Answer, PeerMessage, Report, make_common
from coseed.plant.lq.recorder import Recorder
from coseed.runtime.protocols import Round
from coseed.runtime.state import Saved


@dataclass(frozen=True)
class InformationStructure:
    """Every agent sees x1, the `signals`, the last u1 if `input_is_observed`, and its own systems' states.

    `groups` lists the systems (from 0) of each agent object. `states` and `inputs` are as in `Model`.
    """

    states: Ints
    inputs: Ints
    groups: Sequence[range]
    input_is_observed: bool
    centralized: bool
    signals: int = 0

    def traffic(self, steps: int) -> dict[str, Ints]:
        """Each agent's messages and payload in one replica of that many steps, without framing and peer messages."""
        states, inputs = np.diff(self.states), np.diff(self.inputs)
        heard = inputs[0] * (steps - 1) * self.input_is_observed
        seen = states + states[0] * (np.arange(len(states)) > 0)
        if self.centralized:
            seen, inputs = self.states[-1:], self.inputs[-1:]
        return {
            "messages": np.full(len(seen), 2 * steps),
            "bytes_received": 8 * ((seen + self.signals) * steps + heard),
            "bytes_sent": 8 * inputs * steps,
        }

    def router(self, xu: Floats) -> "Router":
        return StarRouter(self, xu)

    def recorder(self, watched: Sequence[int], steps: Ints, thetas: Floats, diverged_at: Ints) -> Recorder:
        return Recorder(self.groups, watched, steps, thetas, diverged_at)


class Router(Saved, ABC):
    """Reads observations from the rows (x, u, v) of `xu`, writes actions into them, and relays the agents' messages.

    `relayed` counts those messages for each replica, and then their bytes.
    """

    def __init__(self, information: InformationStructure, xu: Floats) -> None:
        inputs, u = information.inputs.tolist(), xu[:, information.states[-1] :]
        self._actuators = [u[:, inputs[group.start] : inputs[group.stop]] for group in information.groups]
        self._everyone: dict[int, Floats | None] = dict.fromkeys(range(len(information.groups)))
        self._masks: dict[int, Mask] | None = None
        self._mail: Any = ()
        self.relayed = np.zeros((2, len(xu)), np.int64)

    @abstractmethod
    def observe(self, step: int) -> Round: ...

    def deliver(self, answers: Mapping[int, Answer]) -> dict[int, Report]:
        """Apply the actions, and return the reports of the agents that made one."""
        reports, self._mail = {}, ()
        for index, (action, message, report) in answers.items():
            self._actuators[index][...] = action
            if report:
                reports[index] = report
            if message:
                self._relay(index, message)
        return reports

    @abstractmethod
    def _relay(self, sender: int, message: Any) -> None:
        """Count the message, and put it in the `_mail` for the next step."""

    def keep_to(self, running: Mask) -> None:
        """Address only these replicas from now on."""
        self._masks = None if running.all() else dict.fromkeys(self._everyone, running)

    def result(self) -> dict[str, Ints]:
        return {"beacons": self.relayed[0], "beacon_bytes": self.relayed[1]}


class StarRouter(Router):
    """Only agent 1's messages are relayed, and they go to all."""

    saved: ClassVar = {"beacon": "_mail", "beacons": "relayed"}

    def __init__(self, information: InformationStructure, xu: Floats) -> None:
        super().__init__(information, xu)
        states, inputs, groups = information.states.tolist(), information.inputs.tolist(), information.groups
        x, u, width = xu[:, : states[-1]], xu[:, states[-1] :], states[-1] + inputs[-1]
        x1_and_v = np.r_[: states[1], width : xu.shape[1]]
        self._x1 = partial(xu.take, x1_and_v, 1) if information.signals else x[:, : states[1]].copy
        self._u1 = u[:, : inputs[1]] if information.input_is_observed else None
        self._sensors = [
            (index, x[:, states[max(1, group.start)] : states[group.stop]])
            for index, group in enumerate(groups)
            if group.stop > 1
        ]

    def observe(self, step: int) -> Round:
        u1 = None if self._u1 is None or step == 1 else self._u1.copy()
        own = self._everyone.copy()
        for index, sensor in self._sensors:
            own[index] = sensor.copy()
        return Round(step, make_common((self._x1(), u1, self._mail or None)), own, self._masks)

    def _relay(self, sender: int, message: PeerMessage) -> None:
        if sender == 0:
            replicas, arrays = self._mail = message
            self.relayed[0][replicas] += 1
            self.relayed[1][replicas] += sum([array.nbytes for array in arrays]) // len(replicas)
