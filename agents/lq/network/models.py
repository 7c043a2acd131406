"""An agent's models of the unknown systems: the latest, those in force, and the steady state that these imply."""

from collections.abc import Mapping

import numpy as np

from coseed.agents.lq.network.config import NetworkConfig
from coseed.agents.lq.network.member import Member
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.network.delay_line import DelayLine
from coseed.plant.lq.network.information import Sight
from coseed.plant.lq.network.team import TeamLaw

_ODD = 0x9E3779B97F4A7C15  # its powers spread a model's bits over a hash


class Models:
    """A model waits in a delay line, so that it comes into force at the same step for all who hold it.

    A row of that line has the vector of models, for each member whether its model is trusted and that model's own
    gain, and last the steady state of all that the group sees.
    """

    def __init__(self, config: NetworkConfig, sight: Sight, members: Mapping[int, Member]) -> None:
        network, count, size = config.network, config.replicas, len(config.models)
        self._config, self._sight, self._blocks = config, sight, network.blocks
        first, self._guides = [config.models], dict[int, Ints]()
        for k, member in members.items():
            first.append(member.first_guide(config.models[self._blocks[k]]))
            self._guides[k] = sum(map(len, first[:-1])) + np.arange(len(first[-1]))
        self._latest = np.tile(np.concatenate(first), (count, 1))
        self._in_force = np.full((count, size), np.nan)
        steady = self._latest.shape[1] + np.arange(len(sight.columns))
        oldest = max([sight.delays.max(), *config.waits])
        self._line = line = DelayLine(count, np.append(self._latest[0], 0.0 * steady), oldest)

        # A proposal enters the line at the step after it was made, which is late by its member's delay.
        ages, self._systems = np.zeros(size, np.int64), np.zeros(size, np.int64)
        for k, block in enumerate(self._blocks):
            ages[block], self._systems[block] = config.waits[k] - 1 - (members[k].delay if k in members else 0), k
        self._due, self._steady = line.tap(np.arange(size), ages), line.tap(steady, sight.delays)
        self._leads = {}
        for k, member in members.items():
            guide, x = self._guides[k], steady[member.states]
            waited = np.repeat([config.waits[k] - 1, member.delay], [len(guide), len(x)])
            self._leads[k] = line.tap(np.append(guide, x), waited)
        self._targets = np.zeros((count, config.steady_states.signals if config.steady_states else 0, len(steady)))
        self.kept = {"latest": self._latest, "line": line.rows, "in force": self._in_force, "targets": self._targets}

    def latest(self, k: int) -> Floats:
        return self._latest[:, self._blocks[k]]

    def hear(self, k: int, replicas: Ints, models: Floats) -> None:
        self._latest[replicas[:, None, None], self._blocks[k]] = models

    def propose(self, k: int, replicas: Ints, models: Floats, guides: Floats) -> None:
        self.hear(k, replicas, models)
        self._latest[replicas[:, None], self._guides[k]] = guides

    def bring_into_force(self, step: int, law: TeamLaw) -> bool:
        """Plan for the models that are due. Returns whether any is new."""
        self._line.at(step)[:, : self._latest.shape[1]] = self._latest
        due = self._due(step)
        differs = due != self._in_force
        if step > 1 and not differs.any():
            return False
        replicas, entries = differs.nonzero()
        changed = np.zeros((len(due), len(self._blocks)), bool)
        changed[replicas, self._systems[entries]] = True
        self._in_force[...] = due
        law.adopt(step, due[:, : self._config.network.bounds[-1]].copy(), changed)
        if steady_states := self._config.steady_states:
            last, target = None, None
            for r in np.flatnonzero(changed.any(axis=1) | (step == 1)):
                if last != (last := due[r].tobytes()):
                    target = steady_states.target(due[r])
                if target is not None:
                    self._targets[r] = target[:, self._sight.columns]
        return True

    def steady_state(self, step: int, signals: Floats) -> Floats:
        """That of each state and input that the group sees, at the step that its delay allows."""
        steady = self._line.at(step)[:, self._latest.shape[1] :]
        for i in range(self._targets.shape[1]):
            steady[...] = signals[:, i, None] * self._targets[:, i] + (steady if i else 0.0)
        return self._steady(step)

    def lead(self, k: int, step: int, inputs: Floats) -> Floats:
        """A member's rows for `follow`. It does so while both its latest model and the one in force are trusted."""
        lead = np.concatenate((self._leads[k](step), inputs), axis=1)
        lead[:, 0] *= self._latest[:, self._guides[k][0]]
        return lead

    def hashes(self) -> Ints:
        """Of each model in force, or 0 if the group is not meant to have it."""
        bits = self._in_force.view(np.uint64)
        mixed = (bits ^ (bits >> np.uint64(32))) * np.cumprod(np.full(bits.shape[1], _ODD, np.uint64))
        hashes = np.zeros((len(bits), len(self._blocks)), np.uint64)
        for k in self._config.held:
            hashes[:, k] = mixed[:, self._blocks[k]].sum(axis=(1, 2)) | np.uint64(1)
        return hashes.view(np.int64)
