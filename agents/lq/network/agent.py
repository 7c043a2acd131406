"""An agent of a network. It learns each unknown system that it sees, and plays the optimal team's law for the models
that are in force. docs/networks.md says when a model comes into force, and who is told of it.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coseed.agents.lq.network.config import NetworkConfig
from coseed.agents.lq.network.member import Member
from coseed.agents.lq.network.models import Models
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.plant.lq.messages import DETECTED_AT, Answer, PeerMessage, Report, earliest, make_answer
from coseed.plant.lq.network.delay_line import DelayLine
from coseed.plant.lq.network.information import Sight
from coseed.plant.lq.network.routing import KeyframeMessage, ModelMessage
from coseed.runtime.faults import Fault
from coseed.runtime.protocols import Observation
from coseed.runtime.state import Saved


class NetworkAgent(Saved):
    """A group of agents, for a batch of replicas."""

    def __init__(self, config: NetworkConfig) -> None:
        network, group, count = config.network, config.group, config.replicas
        self._config, self._sight = config, (sight := Sight.of(network, group))
        signals, width = config.steady_states.signals if config.steady_states else 0, len(sight.columns)
        self._newest = np.tile(np.r_[np.zeros(width), 1.0, np.zeros(max(signals - 1, 0))], (count, 1))
        self._sent = np.r_[: width if config.input_is_observed else sight.states, width : width + signals]
        self._seen, self._seen_at = DelayLine(count, self._newest[0], sight.delays.max() + 1), np.zeros(count, np.int64)
        self.members = {
            k: Member(build(), network.unknown[k], sight, self._seen, network.learned, config.input_is_observed)
            for k, build in config.learners.items()
        }
        self._owned = [k for k in self.members if network.unknown[k].system in group]
        self._law, self._models = config.plan.law(group, count), Models(config, sight, self.members)
        self._inputs = np.zeros((count, width - sight.states))
        own = sight.find(network.model.states[-1] + network.model.inputs[[group.start, group.stop]])
        self._own = slice(*own - sight.states)
        ours = {"newest": self._newest, "seen": self._seen.rows, "seen at": self._seen_at}
        ours |= {f"read of {k}": member.read for k, member in self.members.items()}
        self._kept: dict[str, NDArray[Any]] = ours | self._models.kept | self._law.kept
        self._initial = {name: array[0].copy() for name, array in self._kept.items()}

    def act(self, observation: Observation) -> Answer:
        self.receive(observation, observation.step)
        return self.decide(observation.step, observation.mask)

    def receive(self, observation: Observation, now: int) -> None:
        (row, messages), step, arrived = observation.own, observation.step, observation.mask
        keyframes = {}
        for k, replicas, contents, *taken_at in messages:
            if taken_at:
                keyframes[k] = PeerMessage(replicas, (contents,))
            elif k in self._config.heard:
                heard = slice(None) if arrived is None else arrived[replicas]
                self._models.hear(k, replicas[heard], contents[heard])
        if arrived is None and self._seen_at.min() == step - 1:
            self._newest[:, self._sent] = row
            self._seen.at(step)[...], self._seen_at[...] = self._newest, step
        else:
            self._catch_up(step, row, np.ones(len(row), bool) if arrived is None else arrived)
        # The quickest way to find a NaN. The sum itself feeds no trajectory.
        has_gaps = bool(self.members) and math.isnan(np.vdot(self._seen.rows, self._seen.rows))
        for k, member in self.members.items():
            member.receive(step, now, arrived, keyframes.get(k), has_gaps)

    def _catch_up(self, step: int, row: Floats, arrived: Mask) -> None:
        """Take in the row where it has `arrived`, and mark the steps whose rows never did."""
        for missed in range(max(1, step + 1 - self._seen.rows.shape[1]), step):
            self._seen.at(missed)[arrived & (self._seen_at < missed)] = np.nan
        self._newest[np.ix_(arrived, self._sent)] = row[arrived]
        self._seen.at(step)[arrived], self._seen_at[arrived] = self._newest[arrived], step

    def decide(self, step: int, mask: Mask | None) -> Answer:
        states, width, models = self._sight.states, len(self._sight.columns), self._models
        is_new = models.bring_into_force(step, self._law)
        steady = models.steady_state(step, self._newest[:, width:])
        self._law.apply(step, self._newest[:, :states] - steady[:, :states], self._inputs)
        inputs, messages = self._inputs + steady[:, states:], list[ModelMessage | KeyframeMessage]()
        for k, member in self.members.items():
            if step <= member.delay:
                continue
            lead = models.lead(k, step, inputs[:, member.inputs])
            inputs[:, member.inputs], starting, keyframes = member.decide(step, mask, lead)
            if keyframes:
                messages.append(KeyframeMessage(k, keyframes.replicas, keyframes.arrays[0], step))
            if starting is not None:
                models.propose(k, starting, *member.proposal(starting))
                if k in self._config.sent:
                    messages.append(ModelMessage(k, starting, models.latest(k)[starting]))
        if step == 1 and not self.members:  # a told owner has nothing to learn
            messages += [ModelMessage(k, np.arange(len(inputs)), models.latest(k)) for k in sorted(self._config.sent)]
        return make_answer((inputs[:, self._own].copy(), tuple(messages), self._report(step, is_new)))

    def _report(self, step: int, is_new: bool) -> Report | None:
        reporting, ledger, is_last = self._config.reporting, None, step == self._config.reporting.final_step
        for member in self.members.values():
            law = member.agent.control_law
            is_new, law.is_unreported = is_new or law.is_unreported, False
        if reporting.ledger and (is_new or is_last):
            ledger = self.ledger().tobytes()
        final = self._final() if is_last and self._owned else {}
        if is_last and reporting.detection and self.members:
            final[DETECTED_AT] = reduce(earliest, [member.detected_at for member in self.members.values()])
        return Report(ledger, None, final or None) if ledger or final else None

    def ledger(self) -> Ints:
        """The ledger, as the network's recorder takes it."""
        hashes = self._models.hashes()
        draws = np.zeros_like(hashes)
        for k, member in self.members.items():
            draws[:, k] = member.draws
        exhausted = sum((self.members[k].exhausted for k in self._owned), np.zeros_like(self._seen_at))
        return np.column_stack([hashes, draws, exhausted])

    def _final(self) -> dict[str, Floats]:
        """The plant adds up the owners' arrays."""
        network = self._config.network
        final = {"unknown_model": np.zeros((len(self._newest), network.model_places.shape[1]))}
        for k in self._owned:
            final["unknown_model"][:, network.blocks[k]] = mean = self.members[k].mean()
            if (frames := self.members[k].agent.belief.tallies.get("frame_steps")) is not None:
                final.setdefault("frame_steps", np.zeros((len(frames), len(network.unknown))))[:, k] = frames
            if network.unknown[k].system == 0:
                final["model"] = mean[:, :, : network.model.d + network.model.m].copy()
                final["model_std"] = self.members[k].agent.posterior.deviations(np.arange(len(mean)))
        return final

    def apply_fault(self, fault: Fault, mask: Mask, step: int) -> None:
        for member in self.members.values():
            member.agent.apply_fault(fault, mask, max(1, step - member.delay))
        if fault.kind == "restart":
            for name, array in self._kept.items():
                array[mask] = self._initial[name]

    def state(self) -> dict[str, Any]:
        return {"kept": self._kept, "members": [member.agent.state() for member in self.members.values()]}

    def restore(self, state: dict[str, Any]) -> None:
        for name, array in self._kept.items():
            array[...] = state["kept"][name]
        for member, saved in zip(self.members.values(), state["members"], strict=True):
            member.agent.restore(saved)
