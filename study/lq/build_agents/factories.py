"""The factories of an arm's agents, as far as a star and a network have them in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.agent import LearningAgent
from coseed.agents.lq.config import AgentConfig, Log
from coseed.agents.lq.healing_agent import Healing, HealingAgent
from coseed.agents.lq.prediction import OwnSystems
from coseed.agents.lq.sync.base import SyncPolicy
from coseed.agents.lq.sync.by_message import ByMessage
from coseed.agents.lq.user.adapters import BatchedAdapter, PlainAdapter
from coseed.agents.lq.user.config import PublicModel, Unknown, UserAgentConfig
from coseed.analysis.recorded_steps import recorded_steps
from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_agents.recipes import AgentRecipe
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Words
from coseed.numerics.keys import derive_keys
from coseed.numerics.schedule import Schedule
from coseed.runtime.faults import Fault, FaultInjector, FaultTarget
from coseed.runtime.protocols import Agent


@lru_cache(maxsize=64)
def _shared_keys(seed: int, replicas: range, purpose: str, owner: int) -> Words:
    """Agents with one seed get one array, which then travels once."""
    return derive_keys(seed, replicas, purpose, owner)


class Knowledge(NamedTuple):
    """What a user's agent is told of the plant, as in `UserAgentConfig`."""

    model: PublicModel
    unknown: Mapping[int, Unknown]
    sees: Mapping[int, int]
    logs: tuple[Log, ...]


class Factories(ABC):
    """`steps` are the recorded ones, and `reports` says whether agents report their gains."""

    def __init__(self, spec: LinearSpec, plan: AgentPlan) -> None:
        self._spec, self._plan, self._roster = spec, plan, plan.roster
        self.record_after(())
        # A whole agent's gain has a layout of its own, so it cannot be compared with a learner's.
        self.reports = spec.record.disagreement and plan.users_agent_count in (0, len(plan.groups))

    def record_after(self, earlier: Sequence[int]) -> None:
        self.steps = recorded_steps(self._spec.horizon, earlier)
        self._snapshot_steps = frozenset(self.steps.tolist())

    def agent(self, recipe: AgentRecipe, systems: range, replicas: range, truths: Schedule) -> Callable[[], Agent]:
        """`truths` reach only an agent that has a privilege."""
        factory: Callable[[], FaultTarget]
        if recipe.is_users_agent:
            config = self._user_config(recipe, systems.stop, replicas, self.keys(systems, replicas))
            factory = partial(BatchedAdapter if recipe.batched else PlainAdapter, config)
        else:
            factory = self._built_in(recipe, systems, replicas, truths)
        faults = self._faults(systems.start, replicas)
        return partial(FaultInjector, factory, faults) if faults else factory

    def _user_config(self, recipe: AgentRecipe, agent: int, replicas: range, keys: Words) -> UserAgentConfig:
        return UserAgentConfig(
            kind=recipe.kind,
            options=recipe.options,
            agent=agent,
            input_is_observed=self._spec.learner.input == "observed",
            horizon=self._spec.horizon,
            replicas=replicas,
            keys=keys,
            sampler=self._spec.seeds.sampler,
            reports=self.reports,
            **self._knowledge(recipe, agent)._asdict(),
        )

    @cached_property
    def _logs(self) -> tuple[Log, ...]:
        logs = self._spec.learner.data or ()
        beside = (log.u[:, :0] if log.disturbance is None else log.disturbance for log in logs)
        return tuple(Log(log.x, log.u, disturbance) for log, disturbance in zip(logs, beside, strict=True))

    def keys(self, systems: range, replicas: range, unknown: int = 0) -> Words:
        """Those of the sampler with which these systems' agents learn that `unknown` system."""
        if self._spec.seeds.mode == "state":
            return np.zeros((len(replicas), 2), np.uint64)
        purpose = f"sampler {unknown + 1}" if unknown else "sampler"
        return _shared_keys(self._spec.seed, replicas, purpose, self._roster.seed_owners[systems.start] + 1)

    def _learning_agent(
        self, recipe: AgentRecipe, config: AgentConfig, leads: bool, own: OwnSystems | None = None
    ) -> Callable[[], LearningAgent]:
        """With the study's way of staying in step."""
        spec, learner = self._spec, partial(recipe.kind, **deepcopy(recipe.options))
        config = replace(config, seed_from_state=spec.seeds.mode == "state")
        if spec.heal != "off":
            healing = Healing(spec.heal == "input", spec.beacon_every, min(spec.longest_delay, spec.horizon), own)
            return partial(HealingAgent, config, learner, healing, leads)
        sync = partial(ByMessage, episodes=spec.beacon_every, with_seed=False) if spec.beacon_every else SyncPolicy
        return partial(LearningAgent, config, learner, sync, leads)

    @abstractmethod
    def _built_in(
        self, recipe: AgentRecipe, systems: range, replicas: range, truths: Schedule
    ) -> Callable[[], FaultTarget]: ...

    @abstractmethod
    def _knowledge(self, recipe: AgentRecipe, agent: int) -> Knowledge: ...

    @abstractmethod
    def learner_configs(self, recipe: AgentRecipe, truths: Schedule) -> list[AgentConfig]:
        """What that recipe's learner would be built from in one replica, for each system that it may learn."""

    @abstractmethod
    def yardstick(self, replicas: range, truths: Schedule) -> Callable[[], Agent]:
        """The team that is told the model, as one object."""

    def _faults(self, agent: int, replicas: range) -> list[Fault]:
        spec, faults = self._spec, []
        for index in self._roster.faults.get(agent, ()):
            fault = spec.faults[index]
            first = fault.at or 1
            last = fault.until or (first if fault.rate is None else spec.horizon)
            keys = derive_keys(spec.seed, replicas, f"fault {index}", agent + 1)
            faults.append(Fault(fault.kind, first, last, 1.0 if fault.rate is None else fault.rate, fault.size, keys))
        return faults
