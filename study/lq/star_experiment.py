"""An arm whose plant is the paper's star."""

import tracemalloc
from dataclasses import replace
from functools import partial

from coseed.agents.lq.learners.catalog import LEARNERS
from coseed.agents.lq.learners.thompson import Optimal
from coseed.lq.build_agents.factories import Factories
from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_agents.recipes import AgentRecipe
from coseed.lq.build_agents.star_factories import StarFactories
from coseed.lq.build_plant.priors import unsafe_gain, wrong_entries
from coseed.lq.build_plant.star_scenario import StarScenario
from coseed.lq.experiment import LinearExperiment
from coseed.lq.export.law import law_arrays
from coseed.lq.footprint import Footprint
from coseed.lq.spec import LinearSpec
from coseed.numerics.schedule import Schedule
from coseed.plant.lq.optimal.planning import PlanningModel, regulator
from coseed.runtime.state import state_of
from coseed.runtime.wire.codec import encode
from coseed.storage.files import Arrays


def _bytes_of(factories: Factories, recipe: AgentRecipe, truths: Schedule) -> tuple[int, int]:
    """The bytes of an agent, and of each replica's state in it. The nearest built-in learner stands for a user's."""
    kind = next((kind for kind in recipe.kind.__mro__ if kind in LEARNERS.values()), LEARNERS["ts-marl"])

    def build(replicas: range) -> object:
        return factories.agent(replace(recipe, kind=kind, options={}), range(1), replicas, truths)()

    pair = build(range(2))  # also loads the kernels, which all agents share
    tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        before = tracemalloc.get_traced_memory()[0]
        single = build(range(1))
        size = tracemalloc.get_traced_memory()[0] - before
    finally:
        if not tracing:
            tracemalloc.stop()
    return size, len(encode(state_of(pair))) - len(encode(state_of(single)))


def _warnings(spec: LinearSpec, scenario: StarScenario, plan: AgentPlan, planning: PlanningModel) -> list[str]:
    theta, warnings = scenario.system.theta, []
    is_given = spec.has_model and not spec.draws_plants
    if plan.learns and is_given and not regulator(planning, theta, spec.learner.delta).solved:
        warnings.append(
            f"learner.delta: the true plant's optimal closed loop is not within {spec.learner.delta}, so it "
            "lies outside the prior's support and accurate samples will be rejected. Raise delta."
        )
    if is_given:
        priors = (recipe.prior for recipe in plan.recipes_in_use if recipe.kind is not Optimal)
        warnings += filter(None, dict.fromkeys(wrong_entries(prior, scenario.theta.values) for prior in priors))
        gains = [recipe.initial_gain for recipe in plan.recipes_in_use if recipe.initial_gain is not None]
        warnings += unsafe_gain(theta, gains[0]) if gains else []
    return warnings


class StarExperiment(LinearExperiment):
    def __init__(
        self, spec: LinearSpec, scenario: StarScenario, plan: AgentPlan, factories: StarFactories, footprint: Footprint
    ) -> None:
        super().__init__(spec, scenario, plan, factories)
        planning, truths = factories.coordinates.planning, scenario.truths([scenario.system.optimum])
        self._law_arrays = partial(law_arrays, spec, scenario, factories.coordinates, plan)
        self.warnings += _warnings(spec, scenario, plan, planning)

        def measure() -> list[tuple[int, int]]:
            return [_bytes_of(factories, recipe, truths) for recipe in plan.recipes_in_use if not recipe.is_users_agent]

        self.largest_batch = footprint.largest_batch(
            len(plan.groups), plan.users_agent_count, planning.B.shape, measure
        )

    def arrays(self) -> Arrays:
        return super().arrays() | self._law_arrays()
