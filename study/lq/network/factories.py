"""The factories of a network's agents. This is where each is given what it may know."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from coseed.agents.lq.config import AgentConfig, Reporting
from coseed.agents.lq.learners.thompson import Optimal
from coseed.agents.lq.network.agent import NetworkAgent
from coseed.agents.lq.network.config import NetworkConfig
from coseed.agents.lq.user.config import PublicModel, Unknown
from coseed.lq.build_agents.factories import Factories, Knowledge
from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_agents.recipes import AgentRecipe
from coseed.lq.network.members import LonePlant
from coseed.lq.network.public import public_model, seen_logs
from coseed.lq.network.scenario import NetworkScenario
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.numerics.schedule import Schedule
from coseed.runtime.faults import FaultTarget


class NetworkFactories(Factories):
    def __init__(self, spec: LinearSpec, scenario: NetworkScenario, plan: AgentPlan) -> None:
        super().__init__(spec, plan)
        self._scenario, self._first = scenario, dict[AgentRecipe, Floats]()
        self._unknown: dict[AgentRecipe, dict[int, Unknown]] = {}
        self.reports &= not plan.users_agent_count  # models are what is compared, and whole agents report none

    @cached_property
    def plants(self) -> list[LonePlant]:
        """One for each unknown system."""
        scenario = self._scenario
        return [LonePlant(self._spec, scenario, hidden) for hidden in scenario.network.unknown]

    def first_models(self, recipe: AgentRecipe) -> Floats:
        if recipe not in self._first:
            network = self._scenario.network
            self._first[recipe] = models = np.zeros(network.model_places.shape[1])
            for plant, block in zip(self.plants, network.blocks, strict=True):
                models[block] = plant.first_model(recipe)
        return self._first[recipe]

    def _built_in(
        self, recipe: AgentRecipe, systems: range, replicas: range, truths: Schedule
    ) -> Callable[[], FaultTarget]:
        spec, scenario, is_told = self._spec, self._scenario, recipe.kind is Optimal
        audiences, owners = scenario.audiences, [hidden.system for hidden in scenario.network.unknown]
        learned = [k for k, audience in enumerate(audiences) if audience.learns(systems)]
        heard = frozenset(
            k for k, audience in enumerate(audiences) if spec.learner.messages and audience.hears(systems)
        )
        learners, observed = {}, spec.learner.input == "observed"
        for k in () if is_told else learned:
            config = self.plants[k].config(recipe, self.keys(systems, replicas, owners[k]))
            learners[k] = self._learning_agent(recipe, config, owners[k] in systems)
        return partial(
            NetworkAgent,
            self._public(
                systems,
                len(replicas),
                models=scenario.true_models if is_told else self.first_models(recipe),
                learners=learners,
                heard=frozenset() if is_told else heard,
                sent=frozenset(k for k in self.senders if owners[k] in systems),
                held=heard | {*learned},
                input_is_observed=observed,
                reporting=Reporting(
                    self.reports, final_step=spec.horizon, detection=observed and self._foresees_inputs
                ),
            ),
        )

    def _knowledge(self, recipe: AgentRecipe, agent: int) -> Knowledge:
        network = self._scenario.network
        systems, delays = network.graph.seen_by([agent - 1])
        sees = dict(zip((systems + 1).tolist(), delays.tolist(), strict=True))
        return Knowledge(self._public_model, self.unknown(recipe), sees, seen_logs(self._logs, network.model, systems))

    @cached_property
    def _public_model(self) -> PublicModel:
        return public_model(self._scenario)

    def unknown(self, recipe: AgentRecipe) -> dict[int, Unknown]:
        """What a user's agent is told of each unknown system."""
        if recipe not in self._unknown:
            network = self._scenario.network
            each = zip(network.unknown, self.plants, network.blocks, strict=True)
            self._unknown[recipe] = {hidden.system + 1: plant.unknown(recipe, at) for hidden, plant, at in each}
        return self._unknown[recipe]

    def learner_configs(self, recipe: AgentRecipe, truths: Schedule) -> list[AgentConfig]:
        keys = self.keys(range(1), range(1))
        return [] if recipe.kind is Optimal else [plant.config(recipe, keys) for plant in self.plants]

    @cached_property
    def _foresees_inputs(self) -> bool:
        """Whether all who see a system can work out its input, for which they need every model that its owner has."""
        return not (self._spec.is_centralized or self.unheard or self.users_systems)

    @cached_property
    def users_systems(self) -> set[int]:
        """The unknown systems that users' whole agents run."""
        unknown = self._scenario.network.unknown
        return {k for k, hidden in enumerate(unknown) if self._plan.recipe(hidden.system).is_users_agent}

    @cached_property
    def _unseen(self) -> list[int]:
        return [k for k, audience in enumerate(self._scenario.audiences) if len(audience.recipients)]

    @cached_property
    def senders(self) -> list[int]:
        """The unknown systems whose owners send their models. A team that is told them all has no need to."""
        sends = self._spec.learner.messages and self._plan.learns
        return [k for k in self._unseen if sends and k not in self.users_systems]

    @cached_property
    def unheard(self) -> list[int]:
        """Those that matter to some agent who neither sees them nor is sent their models."""
        return sorted({*self._unseen} - {*self.senders})

    def yardstick(self, replicas: range, truths: Schedule) -> Callable[[], NetworkAgent]:
        scenario = self._scenario
        everyone = range(scenario.network.model.systems)
        told = self._public(everyone, len(replicas), models=scenario.true_models, input_is_observed=False)
        return partial(NetworkAgent, told)

    @cached_property
    def _public(self) -> Callable[..., NetworkConfig]:
        scenario = self._scenario
        waits = np.array([audience.wait for audience in scenario.audiences], np.int64)
        return partial(NetworkConfig, scenario.network, scenario.system.plan, scenario.steady_states, waits)
