"""The checks of an LQ arm, from the quickest to the slowest. Each imports only what it needs, so a refusal is quick."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from coseed.analysis.results import Solution
from coseed.attrdict import jsonable
from coseed.config.context import Context
from coseed.errors import InputError
from coseed.family import CheckedArm, Experiment
from coseed.lq.build_agents.roster import check_references
from coseed.lq.build_plant.systems import PlantSpec, build_system, plant_spec_of
from coseed.lq.footprint import Footprint
from coseed.lq.live.checks import check_live, record_bytes
from coseed.lq.names import check_names
from coseed.lq.solutions import LinearSolution, NetworkSolution
from coseed.lq.spec import LinearSpec

if TYPE_CHECKING:
    from coseed.lq.build_agents.factories import Factories
    from coseed.lq.build_agents.plan import AgentPlan
    from coseed.lq.build_plant.scenario import Scenario

_LARGE_FLEET = 1_000  # systems, above which it takes a while to pick a share of the agents


def _checked_plant(spec: LinearSpec, context: Context) -> PlantSpec:
    plant_spec = plant_spec_of(spec, context)
    check_names(spec, plant_spec)
    spec.check_information_structure()
    check_references(spec, plant_spec.sizes.systems)
    return plant_spec


def _checked_agents(spec: LinearSpec, plant_spec: PlantSpec, context: Context) -> Callable[[], AgentPlan]:
    """The plan of the agents. In a large fleet, what depends on whom a share picks is left until it is asked for."""
    from coseed.lq.build_agents.plan import AgentPlan
    from coseed.lq.build_agents.recipes import check_each_table

    build = partial(AgentPlan, spec, plant_spec, context)
    if not plant_spec.is_star:
        from coseed.lq.network.checks import checked_knowledge

        build = partial(build, checked_knowledge(spec, plant_spec, context))
    plan = cache(build)
    if plant_spec.sizes.systems > _LARGE_FLEET and any(table.share for table in (*spec.agents, *spec.faults)):
        check_each_table(spec, plant_spec, context.folder)
    else:
        plan()
    return plan


class _Solved(NamedTuple):
    kind: type[Solution]
    describe: Callable[[], dict[str, object]]
    scenario: Scenario
    factories: Factories
    experiment: Callable[[Footprint], Experiment]


def _star(spec: LinearSpec, plan: AgentPlan, context: Context) -> _Solved:
    system = build_system(spec, context)
    from coseed.lq.build_agents.star_factories import StarFactories
    from coseed.lq.build_plant.star_scenario import StarScenario
    from coseed.lq.solving import describe
    from coseed.lq.star_experiment import StarExperiment

    scenario = StarScenario(spec, system, context)
    factories = StarFactories(spec, scenario, plan)
    experiment = partial(StarExperiment, spec, scenario, plan, factories)
    return _Solved(LinearSolution, partial(describe, scenario), scenario, factories, experiment)


def _network(spec: LinearSpec, plan: AgentPlan, context: Context) -> _Solved:
    from coseed.lq.network.experiment import NetworkExperiment
    from coseed.lq.network.factories import NetworkFactories
    from coseed.lq.network.scenario import NetworkScenario
    from coseed.lq.network.solving import describe
    from coseed.lq.network.system import build_network

    scenario = NetworkScenario(spec, build_network(spec, plant_spec_of(spec, context), context), context)
    factories = NetworkFactories(spec, scenario, plan)
    experiment = partial(NetworkExperiment, spec, scenario, plan, factories)
    return _Solved(NetworkSolution, partial(describe, scenario), scenario, factories, experiment)


def _solved(spec: LinearSpec, plant_spec: PlantSpec, plan: AgentPlan, context: Context) -> _Solved:
    """The plant solved, with the checks of the prior and of the learners' options that need its solution."""
    from coseed.agents.lq.learners.catalog import LEARNERS

    solved = (_star if plant_spec.is_star else _network)(spec, plan, context)
    truths = solved.scenario.truth(range(1))[0].theta
    for recipe in plan.recipes_in_use:
        if recipe.options and recipe.kind in LEARNERS.values():  # users' code is run by its agent alone
            for config in solved.factories.learner_configs(recipe, truths):
                try:
                    recipe.kind(config, **recipe.options)
                except (TypeError, ValueError) as error:
                    raise InputError(f"{recipe.key}.options: {error}") from None
    return solved


def checked_solution(spec: LinearSpec, context: Context) -> tuple[Solution, list[str]]:
    """The arm's solution and any warnings, after all checks but that of whether a run would fit on this machine."""
    plant_spec = _checked_plant(spec, context)
    solved = _solved(spec, plant_spec, _checked_agents(spec, plant_spec, context)(), context)
    return solved.kind.from_json(jsonable(solved.describe())), solved.scenario.warnings


def check_arm(spec: LinearSpec, context: Context) -> CheckedArm:
    """Check all that the arm's keys and the sizes of its matrices decide."""
    plant_spec = _checked_plant(spec, context)
    footprint, actors = Footprint(spec, plant_spec.sizes), spec.actor_count(plant_spec.sizes.systems)
    footprint.check_least(groups=actors)
    check_live(spec, plant_spec.sizes)
    plan = _checked_agents(spec, plant_spec, context)

    def prepare() -> Experiment:
        footprint.check_least(len(plan().groups))
        *_, scenario, _, experiment = _solved(spec, plant_spec, plan(), context)
        if scenario.simulation and scenario.signals and not spec.live:
            scenario.simulation.try_out(spec.seed, scenario.limits, scenario.signals)
            if spec.seeds.mode == "state" and plan().learns:
                noise = plant_spec.noise.corner(plant_spec.sizes.d)
                scenario.simulation.check_randomness(spec, noise, scenario.limits, scenario.signals)
        return experiment(footprint)

    sizes = plant_spec.sizes
    seconds = spec.horizon * spec.replicas * (25 * (sizes.states + sizes.inputs) + (sizes.d + sizes.m) ** 2) * 1e-9
    return CheckedArm(actors, footprint.result_bytes + record_bytes(spec, sizes), seconds, prepare)
