"""The checks of an LQ arm, from the quickest to the slowest. Each imports only what it needs, so a refusal is quick."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.family import CheckedArm, Experiment
from coseed.lq.build_agents.roster import check_references
from coseed.lq.build_plant.systems import PlantSpec, build_system, plant_spec_of
from coseed.lq.footprint import Footprint
from coseed.lq.names import check_names
from coseed.lq.spec import LinearSpec
from coseed.numerics.keys import derive_keys

if TYPE_CHECKING:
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

    plan = cache(partial(AgentPlan, spec, plant_spec, context))
    if plant_spec.sizes.systems > _LARGE_FLEET and any(table.share for table in (*spec.agents, *spec.faults)):
        check_each_table(spec, plant_spec, context.folder)
    else:
        plan()
    return plan


def _solved(spec: LinearSpec, plan: AgentPlan, context: Context) -> Scenario:
    """The plant solved, with the checks of the prior and of the learners' options that need its solution."""
    from coseed.agents.lq.learners.catalog import LEARNERS
    from coseed.lq.build_plant.priors import true_optima
    from coseed.lq.build_plant.scenario import Scenario

    system = build_system(spec, context)
    scenario, optima = Scenario(spec, system, context), true_optima(spec, system, spec.seed, range(1))
    for recipe in plan.recipes_in_use:
        if recipe.options and recipe.kind in LEARNERS.values():  # users' code is run by its agent alone
            from coseed.lq.build_agents.factories import Factories

            coordinates = system.problem.coordinates_for(spec.learner.delta)
            factories, keys = Factories(spec, scenario, coordinates, plan), derive_keys(0, [0], "sampler")
            try:
                recipe.kind(factories.config(recipe, range(1), keys, scenario.truths(optima)), **recipe.options)
            except (TypeError, ValueError) as error:
                raise InputError(f"{recipe.key}.options: {error}") from None
    return scenario


def checked_scenario(spec: LinearSpec, context: Context) -> Scenario:
    """The arm's solved plant, after all checks but that of whether a run would fit on this machine."""
    plan = _checked_agents(spec, _checked_plant(spec, context), context)
    return _solved(spec, plan(), context)


def check_arm(spec: LinearSpec, context: Context) -> CheckedArm:
    """Check all that the arm's keys and the sizes of its matrices decide."""
    plant_spec = _checked_plant(spec, context)
    footprint, actors = Footprint(spec, plant_spec.sizes), spec.actor_count(plant_spec.sizes.systems)
    footprint.check_least(groups=actors)
    plan = _checked_agents(spec, plant_spec, context)

    def prepare() -> Experiment:
        footprint.check_least(len(plan().groups))
        scenario = _solved(spec, plan(), context)
        if scenario.simulation and scenario.signals:
            scenario.simulation.try_out(spec.seed, scenario.limits, scenario.signals)
        from coseed.lq.experiment import LinearExperiment

        return LinearExperiment(spec, scenario, plan(), footprint)

    return CheckedArm(actors, footprint.result_bytes, prepare)
