"""Who is who in a team: each agent's seed, faults and learner, and which agents can share one object.

Agents are counted from 0 here, and from 1 in the study file.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from coseed.errors import InputError
from coseed.lq.agent_spec import Selection
from coseed.lq.spec import LinearSpec
from coseed.numerics.keys import derive_keys

_WATCHED = 12


def _seed_groups(spec: LinearSpec) -> list[list[int]]:
    return (spec.seeds.groups or []) if spec.seeds.mode in (None, "groups") else []


def check_references(spec: LinearSpec, agents: int) -> None:
    """That the agents and the replicas which the arm names exist."""
    grouped = [number for group in _seed_groups(spec) for number in group]
    named = {"seeds.groups": grouped, "record.agents": spec.record.agents or []}
    for table, selections in (("faults", spec.faults), ("agents", spec.agents)):
        named |= {f"{table}.{index}.agent": selection.numbers for index, selection in enumerate(selections)}
    for key, numbers in named.items():
        if (highest := max(numbers, default=0)) > agents:
            raise InputError(f"{key}: there is no agent {highest}. Name one from 1 to {agents}.")
    if repeated := [number for number, times in Counter(grouped).items() if times > 1]:
        raise InputError(f"seeds.groups: agent {repeated[0]} comes twice. Put it in one group.")
    if (highest := max(spec.record.trace, default=0)) >= spec.replicas:
        raise InputError(f"record.trace: there is no replica {highest}. Name one from 0 to {spec.replicas - 1}.")


def watched_count(spec: LinearSpec, agents: int) -> int:
    return min(_WATCHED, agents) if spec.record.agents is None else len({1, *spec.record.agents})


class Roster:
    """`seed_owners[n]` is the agent whose seed agent n uses. `faults` and `overrides` hold positions in the
    study's lists, for the agents that have any. The spec must have passed `check_references`."""

    def __init__(self, spec: LinearSpec, agents: int) -> None:
        self._spec, self.agents = spec, agents
        self.faults = self._by_agent("faults", spec.faults)
        self.overrides = self._by_agent("agents", spec.agents)

    @cached_property
    def seed_owners(self) -> Sequence[int]:
        if self._spec.seeds.mode == "independent":
            return range(self.agents)
        if not (groups := _seed_groups(self._spec)):
            return [0] * self.agents
        owners = [-1] * self.agents
        for group in groups:
            first = min(group, default=1) - 1
            for number in group:
                owners[number - 1] = first
        rest = owners.index(-1) if -1 in owners else 0  # the agents in no group form one more
        return [rest if owner < 0 else owner for owner in owners]

    def _by_agent(self, table: str, selections: Sequence[Selection]) -> dict[int, list[int]]:
        chosen: dict[int, list[int]] = {}
        for index, selection in enumerate(selections):
            if selection.agent is None:
                lots = derive_keys(self._spec.seed, range(self.agents), f"share of {table}", index)[:, 0]
                agents = np.argsort(lots, kind="stable")[: selection.count(self.agents)].tolist()
            else:
                agents = [number - 1 for number in selection.numbers]
            for agent in sorted(set(agents)):
                chosen.setdefault(agent, []).append(index)
        return chosen

    @cached_property
    def watched(self) -> list[int]:
        """The agents that get curves: those asked for, or else agent 1, the odd ones out, then the lowest."""
        if self._spec.record.agents is not None:
            return sorted({0, *(number - 1 for number in self._spec.record.agents)})
        odd = sorted({*self.faults, *self.overrides})[: _WATCHED - 3]
        candidates = dict.fromkeys([0, *odd, *sorted(set(self.seed_owners))[:_WATCHED], *range(self.agents)[:_WATCHED]])
        return sorted(list(candidates)[:_WATCHED])

    def actors(self, alone: Callable[[int], bool], knowledge: Callable[[int], object]) -> list[list[range]]:
        """For each actor, its groups: runs of neighbours who are bound to believe the same (Lemma 3).

        An agent for which `alone` holds runs code that promises no such thing, and has a group to itself.
        """

        def kind(agent: int) -> object:
            apart = agent in self.faults or alone(agent)
            return agent if apart else (self.seed_owners[agent], self.overrides.get(agent), knowledge(agent))

        size, actors = self._spec.runtime.packing, []
        for first in range(0, self.agents, size):
            runs = (list(run) for _, run in itertools.groupby(range(self.agents)[first : first + size], kind))
            actors.append([range(run[0], run[-1] + 1) for run in runs])
        return actors
