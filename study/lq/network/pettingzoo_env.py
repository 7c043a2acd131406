"""A network as a PettingZoo environment, whose observations follow the links."""

import numpy as np

from coseed.config.context import Context
from coseed.lq.build_plant.scenario import Scenario
from coseed.lq.build_plant.systems import plant_spec_of
from coseed.lq.network.checks import check_keys
from coseed.lq.network.scenario import NetworkScenario
from coseed.lq.network.system import build_network
from coseed.lq.pettingzoo_env import LinearEnv, Observations
from coseed.plant.lq.dynamics import TrueSystem
from coseed.plant.lq.network.routing import NetworkInformation
from coseed.plant.lq.scoring import ScoringModel


class NetworkEnv(LinearEnv):
    def _set_up(self, context: Context) -> tuple[Scenario, list[int]]:
        learner = self._spec.learner.model_copy(update={"name": "optimal"})  # a centralized one would link everybody
        check_keys(spec := self._spec.model_copy(update={"learner": learner}))
        scenario = NetworkScenario(spec, build_network(spec, plant_spec_of(spec, context), context), context)
        network, model, signals = scenario.network, scenario.network.model, scenario.signals
        agents = [range(n, n + 1) for n in range(model.systems)]
        seen = agents, self._sends_input, False, len(signals.names) if signals else 0
        information = NetworkInformation(model.states, model.inputs, *seen, network=network, audiences=())
        constant, sent = sum(model.B.shape), map(information.sent, agents)
        self._sent = [(ages[columns != constant], columns[columns != constant]) for columns, ages in sent]
        self._network, self._oldest = scenario, max(ages.max() for ages, _ in self._sent)
        return scenario, [len(ages) for ages, _ in self._sent]

    def _truth(self, replica: range) -> tuple[TrueSystem, ScoringModel]:
        return self._network.truth(replica)

    def _totals(self) -> dict[str, float]:
        cost, network = float(self._scorer.totals[0, 0]), self._network
        return {"regret": cost - self._steps * network.optimal_cost} if network.is_exact else {"cost": cost}

    def _observe(self) -> Observations:
        row = self._dynamics.xu
        earlier = self._past[:-1] if self._steps else np.zeros((self._oldest, row.shape[1]))
        self._past: np.ndarray = np.vstack([row, earlier])  # by age
        return {agent: self._past[sent] for agent, sent in zip(self.possible_agents, self._sent, strict=True)}
