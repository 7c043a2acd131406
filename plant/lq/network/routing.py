"""The router of a network, which sends each agent what its links allow, when they allow it, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.network.delay_line import DelayLine
from coseed.plant.lq.network.information import Audience, Sight
from coseed.plant.lq.network.model import Network
from coseed.plant.lq.network.recorder import NetworkRecorder
from coseed.plant.lq.routing import InformationStructure, Router
from coseed.runtime.protocols import Round


class ModelMessage(NamedTuple):
    """An owner's newest model of its system, which is at the place `unknown` among the unknown ones."""

    unknown: int
    replicas: Ints
    models: Floats


class KeyframeMessage(NamedTuple):
    """An owner's belief at the end of a step. It reaches those who see the system, along with its next state."""

    unknown: int
    replicas: Ints
    words: NDArray[np.generic]
    step: int


@dataclass(frozen=True, kw_only=True)
class NetworkInformation(InformationStructure):
    """A group is sent a row with its `Sight` and the signals, and then the model messages that it is to hear."""

    network: Network
    audiences: Sequence[Audience]

    def sent(self, group: range) -> tuple[Ints, Ints]:
        """The columns of the plant's row (x, u, v) that a group is sent, and their ages."""
        sight = Sight.of(self.network, group)
        seen = slice(None if self.input_is_observed else sight.states)
        signals = self.states[-1] + self.inputs[-1] + np.arange(self.signals)
        return np.append(sight.columns[seen], signals), np.append(sight.ages[seen], 0 * signals)

    def traffic(self, steps: int) -> dict[str, Ints]:
        agents = self.groups if self.centralized else [range(n, n + 1) for n in range(len(self.states) - 1)]
        seen = np.array([len(self.sent(agent)[0]) for agent in agents])
        return super().traffic(steps) | {"bytes_received": 8 * seen * steps}

    def router(self, xu: Floats) -> Router:
        return NetworkRouter(self, xu)

    def recorder(self, watched: Sequence[int], steps: Ints, thetas: Floats, diverged_at: Ints) -> NetworkRecorder:
        owners = [hidden.system for hidden in self.network.unknown]
        return NetworkRecorder(self.groups, owners, watched, steps, thetas, diverged_at)


class NetworkRouter(Router):
    """`relayed` counts the model messages of all owners, and `_beacons` their keyframes."""

    saved: ClassVar = {
        "past": "_past.rows",
        "mail": "_mail",
        "messages": "relayed",
        "keyframes": "_keyframes",
        "beacons": "_beacons",
    }

    def __init__(self, information: NetworkInformation, xu: Floats) -> None:
        super().__init__(information, xu)
        groups = information.groups
        sent = [information.sent(group) for group in groups]
        self._xu, self._past = xu, DelayLine(len(xu), np.zeros(xu.shape[1]), max(ages.max() for _, ages in sent))
        self._taps = [self._past.tap(*each) for each in sent]
        self._heard = [{k for k, audience in enumerate(information.audiences) if audience.hears(g)} for g in groups]
        self._keyframes: tuple[KeyframeMessage, ...] = ()  # that are under way
        self._beacons, self._delays = np.zeros_like(self.relayed), list[dict[int, int]]()
        for group in groups:
            sight, unknown = Sight.of(information.network, group), information.network.unknown
            seen = [k for k, audience in enumerate(information.audiences) if audience.learns(group)]
            self._delays.append({k: int(sight.delays[sight.find(unknown[k].columns[:1])[0]]) for k in seen})

    def observe(self, step: int) -> Round:
        self._past.at(step)[...] = self._xu
        own = {
            index: (tap(step), tuple([message for message in self._mail if message[0] in heard]))
            for index, (tap, heard) in enumerate(zip(self._taps, self._heard, strict=True))
        }
        if self._keyframes:
            for index, delays in enumerate(self._delays):
                due = [each for each in self._keyframes if delays.get(each[0]) == step - 1 - each[3]]
                own[index] = own[index][0], (*own[index][1], *due)
            self._keyframes = tuple([each for each in self._keyframes if step - each[3] < self._past.rows.shape[1] + 1])
        return Round(step, None, own, self._masks)

    def _relay(self, sender: int, message: Sequence[Any]) -> None:
        self._mail += tuple([each for each in message if len(each) == len(ModelMessage._fields)])
        self._keyframes += tuple([each for each in message if len(each) == len(KeyframeMessage._fields)])
        for _, replicas, contents, *step in message:
            (self._beacons if step else self.relayed)[:, replicas] += [[1], [contents[0].nbytes]]

    def result(self) -> dict[str, Ints]:
        return {
            "beacons": self._beacons[0],
            "beacon_bytes": self._beacons[1],
            "model_messages": self.relayed[0],
            "model_bytes": self.relayed[1],
        }
