"""An arm whose plant is a network."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from coseed.agents.lq.learners.thompson import Optimal
from coseed.errors import InputError
from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_plant.priors import StatedPrior, wrong_entries
from coseed.lq.experiment import LinearExperiment
from coseed.lq.footprint import Footprint
from coseed.lq.network.factories import NetworkFactories
from coseed.lq.network.scenario import NetworkScenario
from coseed.lq.spec import LinearSpec
from coseed.lq.yardstick import WithYardstick
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.sparse import Rows
from coseed.plant.lq.messages import Answer
from coseed.plant.lq.model import Model
from coseed.plant.lq.network.excess import Excess
from coseed.plant.lq.network.information import Sight
from coseed.plant.lq.network.routing import NetworkInformation
from coseed.plant.lq.simulator import LinearPlant, Recording
from coseed.runtime.protocols import Agent, Plant
from coseed.storage.files import Arrays

_MEMBER_BYTES = 60_000  # of a learner's objects


class _AgainstOptimum(WithYardstick):
    """The twin's team is the optimal one, so the distance from its path gives the excess cost."""

    saved: ClassVar = {**WithYardstick.saved, "excess": "_excess", "step": "_step"}

    def __init__(
        self,
        model: Model,
        cost: Rows,
        optimal_cost: float,
        P: Floats,
        recording: Recording,
        plant: Callable[[], LinearPlant],
        twin: Callable[[], LinearPlant],
        team: Callable[[], Agent],
    ) -> None:
        super().__init__(plant, twin, team)
        self._model, self._optimal_cost, self._recording, self._step = model, optimal_cost, recording, 0
        rest = P - model.Q if P.size else P
        self._excess = Excess(self._plant.xu, self._twin.xu, cost, rest, recording.steps, list(recording.traced))

    def step(self, answers: Mapping[int, Answer]) -> None:
        super().step(answers)
        self._step += 1
        self._excess.note(self._step)

    def so_far(self, first: int) -> dict[str, NDArray[np.generic]]:
        arrays = self._plant.so_far(first)
        steps, cost = arrays["steps"].astype(np.int64), arrays["cost"]
        excess = np.where(np.isinf(cost), np.inf, self._excess.curve[:, np.searchsorted(self._excess.steps, steps)])
        return arrays | {"regret": np.subtract(cost, self._optimal_cost * steps), "excess": excess}

    def result(self) -> dict[str, NDArray[np.generic]]:
        arrays, model, steps = self._plant.result(), self._model, self._recording.steps
        curves = {"": (self._excess.curve, steps), "trace_": (self._excess.traces, np.arange(1, steps[-1] + 1))}
        for name, (excess, at) in curves.items():
            if (cost := arrays.get(f"{name}cost")) is not None:
                arrays[f"{name}regret"] = np.subtract(cost, self._optimal_cost * at)
                arrays[f"{name}excess"] = np.where(np.isinf(cost), np.inf, excess)
        shares, firsts = np.hsplit(self._excess.shares, [model.states[-1]]), (model.states[:-1], model.inputs[:-1])
        by_system = np.add(*(np.add.reduceat(*part, axis=1) for part in zip(shares, firsts, strict=True)))
        by_system[arrays["diverged_at"] != 0] = np.nan
        return arrays | {"optimal_cost": np.full(len(by_system), self._optimal_cost), "system_excess": by_system}


def _listed(agents: Ints) -> str:
    more = f" and {len(agents) - 4:,} more" * (len(agents) > 4)
    return f"agent{'s' * (len(agents) > 1)} {', '.join(map(str, agents[:4] + 1))}{more}"


class NetworkExperiment(LinearExperiment):
    def __init__(
        self,
        spec: LinearSpec,
        scenario: NetworkScenario,
        plan: AgentPlan,
        factories: NetworkFactories,
        footprint: Footprint,
    ) -> None:
        network, self._network_scenario = scenario.network, scenario
        structure = partial(NetworkInformation, network=network, audiences=scenario.audiences)
        super().__init__(spec, scenario, plan, factories, structure)
        for recipe in plan.recipes_in_use:  # which checks each system's prior
            factories.unknown(recipe) if recipe.is_users_agent else factories.learner_configs(recipe, scenario.theta)
        self._check_inferred_inputs()
        for k, plant in enumerate(factories.plants if plan.learns else ()):
            if k not in factories.users_systems:
                plant.check_stabilizable()
        self.revision += plan.learns  # for the way in which a learner counts its parents
        self.marks += ["model messages: owners tell agents that cannot see their systems"] * bool(factories.senders)
        self.warnings += self._unseen_systems(factories) if plan.learns or plan.users_agent_count else []
        self.warnings += self._false_beliefs(factories)
        sizes = [self._bytes_of(group) for group in (*plan.groups, range(network.model.systems))]
        self.largest_batch = footprint.fitting_batch(len(plan.groups), *map(sum, zip(*sizes, strict=True)))

    def _check_inferred_inputs(self) -> None:
        model = self._network_scenario.network.model
        for system, _, columns in self._network_scenario.network.unknown if self._plan.learns else ():
            has_others = np.count_nonzero(columns >= model.states[-1]) > np.diff(model.inputs)[system]
            if has_others and self._spec.learner.input == "inferred":
                raise InputError(
                    f"learner.input: another agent's input acts on the unknown system {system + 1}, and cannot be "
                    'worked out. Use "observed".'
                )

    def _unseen_systems(self, factories: NetworkFactories) -> list[str]:
        """One system speaks for all, and one whose model is not sent goes first."""
        scenario = self._network_scenario
        for k in (*factories.unheard, *factories.senders):
            system, recipients = scenario.network.unknown[k].system + 1, _listed(scenario.audiences[k].recipients)
            cause = f"learner.messages: system {system} is unknown, and matters to {recipients}, who cannot see it. "
            cause += "Without messages the regret grows linearly"
            if k in factories.senders:
                return [f"{cause}, so each such system's agent sends its model once an episode."]
            return [cause + ", and a whole agent of your own sends none" * (k in factories.users_systems) + "."]
        return []

    def _false_beliefs(self, factories: NetworkFactories) -> list[str]:
        """Where the study tells the learners what is not so. The first system with an unsafe gain speaks for all."""
        recipes = [recipe for recipe in self._plan.recipes_in_use if recipe.kind is not Optimal]
        if not (recipes and factories.plants):
            return []
        places, found = self._network_scenario.network.places.T, []
        truth = self._network_scenario.true_models[None, None, : len(places)]
        for recipe in recipes:
            mean, std = np.hstack([np.reshape(plant.stated(recipe), (2, -1)) for plant in factories.plants])[:, None]
            found.append(wrong_entries(StatedPrior(mean, None, std), truth, places[None]))
        unsafe = [warning for plant in factories.plants for warning in plant.unsafe_gain()]
        return [*filter(None, dict.fromkeys(found)), *unsafe[:1]]

    def _bytes_of(self, group: range) -> tuple[int, int]:
        """Roughly what a group takes: once, and for each replica."""
        scenario = self._network_scenario
        sight, (once, each) = Sight.of(scenario.network, group), scenario.system.plan.law_bytes(group)
        pairs = zip(scenario.network.unknown, scenario.audiences, strict=True)
        members = [len(hidden.columns) for hidden, audience in pairs if audience.learns(group)]
        signals, waits = self._information.signals, [audience.wait for audience in scenario.audiences]
        line = (max([sight.delays.max(), *waits]) + 3) * (3 * len(sight.columns) + 2 * len(scenario.true_models))
        numbers = line + signals * len(sight.columns) + sum(16 * (width + signals + 4) ** 2 for width in members)
        return once + _MEMBER_BYTES * len(members) + 8 * line, each + 8 * int(numbers)

    def _with_twin(self, recording: Recording) -> Callable[..., Plant] | None:
        scenario = self._network_scenario
        if not scenario.is_exact:
            return WithYardstick
        model, optimum = scenario.system.model, scenario.system.optimum
        return partial(_AgainstOptimum, model, scenario.cost, scenario.optimal_cost, optimum.P, recording)

    def _carrying_inputs(self) -> int:
        network = self._network_scenario.network
        return (
            int(np.diff(network.model.inputs)[[hidden.system for hidden in network.unknown]].sum()) * self._plan.learns
        )

    def arrays(self) -> Arrays:
        scenario = self._network_scenario
        return super().arrays() | {
            "links": scenario.network.graph.links + np.array([1, 1, 0]),
            "unknown_systems": np.array([hidden.system + 1 for hidden in scenario.network.unknown], np.int64),
            "unknown_places": scenario.network.model_places.T,
            "unknown_truth": scenario.true_models,
            **({"input_limits": scenario.limits} if scenario.has_limits else {}),
        }
