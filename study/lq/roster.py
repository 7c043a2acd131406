"""Who is who in a team: each agent's seed, faults and learner, and which agents can share one object.

Agents are counted from 0 here, and from 1 in the study file.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from coseed.lq.spec import FamilySpec, Selection
from coseed.runtime.errors import InputError
from coseed.runtime.keys import derive_keys

_WATCHED = 12


class Roster:
    """`seed_owners[n]` is the agent whose seed agent n uses. `faults` and `overrides` hold positions in the
    study's lists, for the agents that have any."""

    def __init__(self, spec: FamilySpec, agents: int) -> None:
        self._spec, self.agents = spec, agents
        self.seed_owners = self._seed_owners()
        self.faults = self._by_agent("faults", spec.faults)
        self.overrides = self._by_agent("agents", spec.agents)

    def _checked(self, key: str, numbers: Sequence[int]) -> list[int]:
        for number in numbers:
            if number > self.agents:
                raise InputError(f"{key}: there is no agent {number}. Name one from 1 to {self.agents}.")
        return [number - 1 for number in numbers]

    def _seed_owners(self) -> Sequence[int]:
        seeds = self._spec.seeds
        if seeds.mode == "independent":
            return range(self.agents)
        if seeds.mode == "common" or not seeds.groups:
            return [0] * self.agents
        owners = [-1] * self.agents
        for group in seeds.groups:
            first = min(group, default=1) - 1
            for agent in self._checked("seeds.groups", group):
                if owners[agent] >= 0:
                    raise InputError(f"seeds.groups: agent {agent + 1} comes twice. Put it in one group.")
                owners[agent] = first
        rest = owners.index(-1) if -1 in owners else 0  # the agents in no group form one more
        return [rest if owner < 0 else owner for owner in owners]

    def _by_agent(self, table: str, selections: Sequence[Selection]) -> dict[int, list[int]]:
        chosen: dict[int, list[int]] = {}
        for index, selection in enumerate(selections):
            if selection.agent is None:
                assert selection.share is not None
                lots = derive_keys(self._spec.seed, range(self.agents), f"share of {table}", index)[:, 0]
                count = max(round(selection.share * self.agents), selection.share > 0)
                agents = np.argsort(lots, kind="stable")[:count].tolist()
            else:
                agents = self._checked(f"{table}.{index}.agent", np.atleast_1d(selection.agent).tolist())
            for agent in sorted(set(agents)):
                chosen.setdefault(agent, []).append(index)
        return chosen

    def watched(self) -> list[int]:
        """The agents that get curves: those asked for, or else agent 1, the odd ones out, then the lowest."""
        if self._spec.record.agents is not None:
            return sorted({0, *self._checked("record.agents", self._spec.record.agents)})
        odd = sorted({*self.faults, *self.overrides})[: _WATCHED - 3]
        candidates = dict.fromkeys([0, *odd, *sorted(set(self.seed_owners))[:_WATCHED], *range(self.agents)[:_WATCHED]])
        return sorted(list(candidates)[:_WATCHED])

    def actors(self, alone: Callable[[int], bool]) -> list[list[range]]:
        """For each actor, its seats: runs of neighbours who are bound to believe the same (Lemma 3).

        An agent for which `alone` holds runs code that promises no such thing, and has a seat to itself.
        """

        def kind(agent: int) -> object:
            apart = agent in self.faults or alone(agent)
            return agent if apart else (self.seed_owners[agent], self.overrides.get(agent))

        size, actors = self._spec.runtime.agents_per_actor, []
        for first in range(0, self.agents, size):
            runs = (list(run) for _, run in itertools.groupby(range(self.agents)[first : first + size], kind))
            actors.append([range(run[0], run[-1] + 1) for run in runs])
        return actors
