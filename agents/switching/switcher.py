"""What all switchers share: what they are told, what they count, and when they plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from coseed.agents.switching.counts import TransitionCounts
from coseed.agents.switching.step_costs import StepCosts
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.switching.messages import SharedCounts, Steps, Tally
from coseed.plant.switching.model import Choices, Costs, Indices
from coseed.runtime.protocols import Observation
from coseed.runtime.state import Saved

Layer = Literal["environment", "agents", "one-layer"]  # what a row of counts is a distribution of


@dataclass(frozen=True)
class SwitcherConfig:
    """All that a switcher knows at the start. It holds no transition law, and no policy but the `known`.

    `law_of[s, a]` numbers the pairs that are declared to share a law, and `view_of[agent][s]` the states that
    look alike to an agent. `teams` is the number of teams whose counts it will hear of. `log` holds steps
    from before the run, which every replica starts from. If it `learns_costs`,
    `costs.environment` gives only the sizes.
    """

    horizon: int
    costs: Costs
    names: tuple[str, ...]
    known: Mapping[int, Floats] = field(default_factory=dict)
    law_of: Indices | None = None
    view_of: Mapping[int, Indices] = field(default_factory=dict)
    teams: int = 1
    log: Steps | None = None
    learns_costs: bool = False


@dataclass(frozen=True)
class Schedule:
    """When to plan again: once `every` episodes have passed and their number has grown by the share `growth`."""

    every: int = 1
    growth: float = 0.0

    def after(self, episode: int) -> int:
        return episode + max(self.every, int(episode * self.growth))


class LearningSwitcher(Saved):
    """Algorithm 1 of Balazadeh Meresht et al., for a batch of replicas. A subclass supplies `plan`.

    With `layers = 1` it counts successors by (state, agent) instead of by (state, action).
    """

    saved: ClassVar = {"transitions": "transitions", "choices": "choices", "due": "due"}

    def __init__(self, config: SwitcherConfig, replicas: int, schedule: Schedule, layers: int = 2) -> None:
        self.config, self.schedule = config, schedule
        self.layer: Layer = "environment" if layers == 2 else "one-layer"
        agents, (states, actions) = len(config.names), config.costs.environment.shape
        self.policy_shape = (replicas, config.horizon, agents, states)
        law_of = np.arange(states * actions).reshape(states, actions) if config.law_of is None else config.law_of
        if layers == 1:
            law_of = np.arange(agents * states).reshape(agents, states, 1)
        self.law_of = np.array(np.broadcast_to(law_of, (agents, states, actions)), np.int32, order="C")
        self.view_of = np.empty((agents, states), np.int32)
        views = 0
        for agent in range(agents):
            own = np.arange(states) if agent in config.known else config.view_of.get(agent, np.arange(states))
            self.view_of[agent] = views + own
            views += int(own.max()) + 1
        self.transitions = TransitionCounts(replicas, states, int(self.law_of.max()) + 1)
        self.choices = np.zeros((replicas, views, actions), np.int64)
        self.due = 0
        self.step_costs = StepCosts(replicas, config.costs, config.horizon) if config.learns_costs else None
        if self.step_costs:
            vars(self)["saved"] = {**self.saved, "step_costs": "step_costs"}

    def act(self, observation: Observation) -> tuple[Choices | None, int]:
        episode, shared = observation.shared
        if self.config.log is not None and not self.due:
            self.start_from(self.config.log)
        self.count(Steps(*observation.own), SharedCounts(*shared))
        if episode < self.due:
            return None, self.due
        self.due = self.schedule.after(episode)
        return self.plan(episode), self.due

    def start_from(self, log: Steps) -> None:
        """Count steps from before the run in every replica."""
        for replica in range(self.policy_shape[0]):
            self.count(log._replace(replica=np.full_like(log.state, replica)), SharedCounts(None, {}))

    def plan(self, episode: int) -> Choices:
        """Each replica's policy, after this many episodes."""
        raise NotImplementedError

    def known_views(self) -> list[tuple[slice, Floats]]:
        """The views of each agent whose policy is known, and that policy."""
        firsts = self.view_of[:, 0]
        return [(slice(firsts[agent], firsts[agent] + len(p)), p) for agent, p in self.config.known.items()]

    def estimated_policies(self) -> tuple[Ints, Floats]:
        """How often each (replica, view) was seen, and each action's share there: the true one, if it is known."""
        seen = np.einsum("rva->rv", self.choices)  # several times as quick as a sum over a short last axis
        shares = self.choices / np.maximum(1, seen)[..., None]
        for known, policy in self.known_views():
            shares[:, known] = policy
        return seen, shares

    def count(self, own: Steps, shared: SharedCounts) -> None:
        """Add a block's steps. Shared counts already include the team's own."""
        once = np.ones_like(own.state)
        if shared.environment is None:
            self.transitions.add(own.replica, self.law_of[own.controller, own.state, own.action], own.successor, once)
            if self.step_costs and own.cost is not None:
                self.step_costs.add(own.replica, own.state, own.action, once, np.column_stack([own.cost, own.cost**2]))
        else:
            seen = Tally(*shared.environment)
            self.transitions.add(seen.replica, self.law_of[0, seen.state, seen.action], seen.successor, seen.times)
            if self.step_costs and seen.costs is not None:
                self.step_costs.add(seen.replica, seen.state, seen.action, seen.times, seen.costs)
        private = np.array([name not in shared.agents for name in self.config.names], np.int64)
        views = self.view_of[own.controller, own.state]
        np.add.at(self.choices, (own.replica, views, own.action), private[own.controller])
        for agent in np.flatnonzero(private == 0):
            seen = Tally(*shared.agents[self.config.names[agent]])
            np.add.at(self.choices, (seen.replica, self.view_of[agent, seen.state], seen.action), seen.times)


class FixedSwitcher(Saved):
    """Follows given `policies`, such as "always the machine", each from the episode that is its key."""

    def __init__(self, policies: Mapping[int, Choices], replicas: int, episodes: int) -> None:
        self._policies, self._replicas, self._episodes = policies, replicas, episodes

    def act(self, observation: Observation) -> tuple[Choices | None, int]:
        policy = self._policies.get(observation.shared[0])
        return None if policy is None else np.repeat(policy[None], self._replicas, axis=0), self._episodes
