"""An LQ arm's plant solved, and the checks and warnings that need the solution."""

import numpy as np

from coseed.agents.lq.learners.catalog import LEARNERS
from coseed.agents.lq.learners.thompson import Optimal
from coseed.config.context import Context
from coseed.errors import InputError
from coseed.lq.build_agents.factories import Factories
from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_plant.priors import true_optima
from coseed.lq.build_plant.systems import System, build_system, plant_spec_of
from coseed.lq.experiment import LinearExperiment
from coseed.lq.footprint import check_least
from coseed.lq.spec import LinearSpec
from coseed.lq.weighing import fitting_batch
from coseed.numerics.keys import derive_keys
from coseed.plant.lq.optimal.planning import Planner, PlanningModel


def _check_learners(spec: LinearSpec, system: System, team: AgentPlan, factories: Factories) -> None:
    """What shows only once the plant is solved."""
    theta = system.optimum.theta
    if spec.draws_plants:
        true_optima(spec, system, spec.seed, range(1))
    for recipe in team.played:
        if recipe.options and recipe.kind in LEARNERS.values():  # users' code is run by its agent alone
            knowledge = factories.config(recipe, range(1), derive_keys(0, [0], "sampler"), theta[None])
            try:
                recipe.kind(knowledge, **recipe.options)
            except (TypeError, ValueError) as error:
                raise InputError(f"{recipe.key}.options: {error}") from None


def check_learners(spec: LinearSpec, system: System, context: Context) -> None:
    """What `prepare_arm` checks of the learners, for `solve`."""
    team, coordinates = AgentPlan(spec, system.plant_spec, context), system.problem.coordinates_for(spec.learner.delta)
    _check_learners(spec, system, team, Factories(spec, system.problem, coordinates, team))


def _warnings(spec: LinearSpec, system: System, team: AgentPlan, planning: PlanningModel) -> list[str]:
    theta = system.optimum.theta
    warnings = [*system.warnings] + [
        f"faults.{index}.at: step {fault.at} is past the horizon, so this fault never strikes."
        for index, fault in enumerate(spec.faults)
        if (fault.at or 1) > spec.horizon
    ]
    if spec.learner.beacon and team.objects:
        warnings.append("learner.beacon: plain and batched agents neither send a beacon nor follow one.")
    planner = Planner(planning, theta.shape, 1, spec.learner.delta)
    learns = any(recipe.kind is not Optimal and not recipe.whole for recipe in team.played)
    if learns and not spec.draws_plants and len(planner.adopt(np.zeros(1, np.int64), theta[None])):
        warnings.append(
            f"learner.delta: the true plant's optimal closed loop is not within {spec.learner.delta}, so it "
            "lies outside the prior's support and accurate samples will be rejected. Raise delta."
        )
    return warnings


def prepare_arm(spec: LinearSpec, context: Context) -> LinearExperiment:
    """For an arm that has passed `check_arm`."""
    plant_spec = plant_spec_of(spec, context)
    sizes, team = plant_spec.sizes, AgentPlan(spec, plant_spec, context)
    seats, objects = len(team.seats), team.objects
    check_least(spec, sizes, seats, objects, team.roster.faults)

    system = build_system(spec, context)
    coordinates = system.problem.coordinates_for(spec.learner.delta)
    factories = Factories(spec, system.problem, coordinates, team)
    _check_learners(spec, system, team, factories)
    batch = fitting_batch(spec, system, team, factories, coordinates.planning.B.shape)
    return LinearExperiment(spec, system, team, factories, batch, _warnings(spec, system, team, coordinates.planning))
