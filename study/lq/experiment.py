"""One arm of an LQ study as jobs for the runtime."""

import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from coseed.agents.lq.learners.catalog import LEARNERS, revision_of
from coseed.agents.lq.learners.thompson import Optimal
from coseed.agents.lq.user.base import PlainAgent
from coseed.lq.build_agents.factories import Factories
from coseed.lq.build_agents.plan import AgentPlan, users_agents
from coseed.lq.build_agents.recipes import AgentRecipe
from coseed.lq.build_plant.priors import true_optima, wrong_entries
from coseed.lq.build_plant.scenario import Scenario
from coseed.lq.export.law import law_arrays
from coseed.lq.followed import Followed
from coseed.lq.footprint import Footprint
from coseed.lq.spec import FAULT_SIZES, FaultSpec, LinearSpec
from coseed.lq.yardstick import YARDSTICK, WithYardstick
from coseed.numerics.arrays import Floats
from coseed.numerics.keys import derive_keys
from coseed.numerics.schedule import Schedule
from coseed.plant.lq.dynamics import Dynamics, LinearDynamics
from coseed.plant.lq.external.dynamics import SimulatedDynamics
from coseed.plant.lq.external.instances import Blueprint, at_rest
from coseed.plant.lq.optimal.planning import PlanningModel, regulator
from coseed.plant.lq.routing import InformationStructure
from coseed.plant.lq.simulator import LinearPlant, Recording
from coseed.runtime.job import Job
from coseed.runtime.protocols import Plant
from coseed.runtime.state import state_of
from coseed.runtime.user_code.watch import PLANT
from coseed.runtime.wire.codec import encode
from coseed.storage.files import Arrays


def _bytes_of(factories: Factories, recipe: AgentRecipe, truths: Schedule) -> tuple[int, int]:
    """The bytes of an agent, and of each replica's state in it. The nearest built-in learner stands for a user's."""
    kind = next((kind for kind in recipe.kind.__mro__ if kind in LEARNERS.values()), LEARNERS["ts-marl"])

    def build(replicas: range) -> object:
        keys = derive_keys(0, replicas, "sampler")
        return factories.agent(replace(recipe, kind=kind, options={}), range(1), replicas, keys, truths)()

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


def _unsafe_gain(theta: Floats, K: Floats) -> list[str]:
    A, B = np.hsplit(theta, [len(theta)])
    radius, negated = (abs(np.linalg.eigvals(A + sign * B @ K)).max() for sign in (1, -1))
    remedy = "Negate it, since the law is u1 = K x1." if negated < 1 else "The state will grow until the data show it."
    growing = f"learner.initial_gain: it does not stabilize system 1, as A + BK has the spectral radius {radius:.4g}."
    return [f"{growing} {remedy}"] if radius > 1 + 1e-4 else []  # rounding moves a repeated pole at 1 that far


def _warnings(spec: LinearSpec, scenario: Scenario, plan: AgentPlan, planning: PlanningModel) -> list[str]:
    theta = scenario.system.optimum.theta
    warnings = [*scenario.system.warnings] + [
        f"faults.{index}.at: step {fault.at} is past the horizon, so this fault never strikes."
        for index, fault in enumerate(spec.faults)
        if (fault.at or 1) > spec.horizon
    ]
    warnings += [
        f"changes.{index}.at: step {change.at} is past the horizon, so this change never comes."
        for index, change in enumerate(spec.changes)
        if change.at > spec.horizon
    ]
    warnings += [
        f"faults.{index}.{key}: only a {kind} uses this key. To strike for several steps, give at and until."
        for index, fault in enumerate(spec.faults)
        for kind, key in FAULT_SIZES.items()
        if fault.kind != kind and getattr(fault, key) != FaultSpec.model_fields[key].default
    ]
    if spec.learner.beacon and plan.users_agent_count:
        warnings.append("learner.beacon: plain and batched agents neither send a beacon nor follow one.")
    learns = any(recipe.kind is not Optimal and not recipe.is_users_agent for recipe in plan.recipes_in_use)
    is_given = spec.has_model and not spec.draws_plants
    if learns and is_given and not regulator(planning, theta, spec.learner.delta).solved:
        warnings.append(
            f"learner.delta: the true plant's optimal closed loop is not within {spec.learner.delta}, so it "
            "lies outside the prior's support and accurate samples will be rejected. Raise delta."
        )
    if is_given:
        priors = (recipe.prior for recipe in plan.recipes_in_use if recipe.kind is not Optimal)
        warnings += filter(None, dict.fromkeys(wrong_entries(prior, scenario.theta.values) for prior in priors))
        gains = [recipe.initial_gain for recipe in plan.recipes_in_use if recipe.initial_gain is not None]
        warnings += _unsafe_gain(theta, gains[0]) if gains else []
    return warnings


class LinearExperiment:
    """A solved LQ arm, as `coseed.family.Experiment` describes it."""

    occasional_arrays: tuple[str, ...] = ("trace_", "course_")  # `job` asks some batches only to record them

    def __init__(self, spec: LinearSpec, scenario: Scenario, plan: AgentPlan, footprint: Footprint) -> None:
        self._scenario, system = scenario, scenario.system
        coordinates = system.problem.coordinates_for(spec.learner.delta)
        self._spec, self._system, self._plan = spec, system, plan
        self._factories = Factories(spec, scenario, coordinates, plan)
        model, observed = system.problem.model, spec.learner.input == "observed"
        seen = plan.groups, observed, spec.is_centralized, len(scenario.signals.names) if scenario.signals else 0
        self._information = InformationStructure(model.states, model.inputs, *seen)
        self._coordinates, self._followed = coordinates, Followed(model, plan.roster.watched)
        self.last_step, self.actors, self.apart = spec.horizon, len(plan.actors), spec.is_centralized
        planned = coordinates.planning.B.shape
        self.largest_batch = footprint.largest_batch(len(plan.groups), plan.users_agent_count, planned, self._measure)
        self.marks = plan.marks(scenario.is_exact)
        self.warnings = _warnings(spec, scenario, plan, coordinates.planning)
        self.revision = sum(revision_of(recipe.kind) for recipe in plan.recipes_in_use)
        self.users_agents = users_agents(plan)
        self.yardstick = YARDSTICK if spec.has_model and not scenario.is_exact else None
        self._period, self._blueprint = spec.period, None
        if simulation := scenario.simulation:
            self._period, self._blueprint = spec.period or simulation.period, simulation.blueprint
            self.users_agents |= {PLANT: simulation.code}

    def _measure(self) -> list[tuple[int, int]]:
        truths = self._scenario.truths([self._system.optimum])
        return [
            _bytes_of(self._factories, recipe, truths)
            for recipe in self._plan.recipes_in_use
            if not recipe.is_users_agent
        ]

    def job(self, replicas: range) -> Job:
        return self._job(replicas, self._blueprint)

    def _job(self, replicas: range, blueprint: Blueprint | None) -> Job:
        spec, plan, factories = self._spec, self._plan, self._factories
        optima, groups = true_optima(spec, self._system, spec.seed, replicas), plan.groups
        traced = [replicas.index(replica) for replica in sorted(set(spec.record.trace)) if replica in replicas]
        followed = self._followed.columns if replicas.start == 0 else []
        recording = Recording(factories.steps, plan.roster.watched, traced, factories.reports, followed)
        scenario, noise_keys = self._scenario, derive_keys(spec.seed, replicas, "noise")
        system, scoring = scenario.true_system(optima), scenario.scoring_model(optima, spec.is_centralized)
        conditions, model = scenario.conditions, self._system.problem.model
        dynamics: Callable[..., Dynamics] = partial(LinearDynamics, system, conditions, model.m, noise_keys)
        if blueprint:
            dynamics = partial(SimulatedDynamics, blueprint, conditions, model.d, model.m, replicas, noise_keys)
        plant: Callable[[], Plant] = (ours := partial(LinearPlant, dynamics, scoring, self._information, recording))
        if self.yardstick:
            whole = replace(self._information, groups=[range(plan.roster.agents)], input_is_observed=False)
            dynamics = partial(dynamics, title="the yardstick's simulator") if blueprint else dynamics
            twin = partial(LinearPlant, dynamics, scoring, whole, Recording(factories.steps, [], traced, False, []))
            team = factories.yardstick(plan.recipe(0), np.zeros_like(noise_keys), system.theta)
            plant = partial(WithYardstick, ours, twin, team)
        owners = [plan.roster.seed_owners[group.start] for group in groups]
        keys = {owner: derive_keys(spec.seed, replicas, "sampler", owner + 1) for owner in set(owners)}
        agents = [
            factories.agent(plan.recipe(group.start), group, replicas, keys[owner], system.theta)
            for group, owner in zip(groups, owners, strict=True)
        ]
        numbers = iter(range(len(agents)))
        names = [
            f"agent {group.stop}" if len(group) == 1 else f"agents {group.start + 1}-{group.stop}" for group in groups
        ]
        return Job(plant, agents, [[next(numbers) for _ in actor] for actor in plan.actors], names)

    def compile(self) -> None:
        roster, one, keys = self._plan.roster, range(1), derive_keys(0, [0], "sampler")
        self._job(one, self._blueprint and at_rest(self._blueprint.states)).plant()
        truths = self._scenario.truths([self._system.optimum])
        kinds = [(group.start in roster.faults, *roster.overrides.get(group.start, ())) for group in self._plan.groups]
        for group in dict(zip(kinds, self._plan.groups, strict=True)).values():
            recipe = self._plan.recipe(group.start)
            if recipe.is_users_agent:  # the kernels are the adapter's
                recipe = replace(recipe, kind=PlainAgent, options={})
            with suppress(Exception):  # the agent's own process reports it, with its name
                self._factories.agent(recipe, group, one, keys, truths)()

    def arrays(self) -> Arrays:
        return {
            "steps": self._factories.steps,
            "watched": np.array(self._plan.roster.watched) + 1,
            "traced": np.array(sorted(set(self._spec.record.trace)), np.int64),
            "step_seconds": np.array(self._period or np.nan),
            "system_states": np.diff(self._information.states),
            "system_inputs": np.diff(self._information.inputs),
            "known_counts": np.array([fleet.count for fleet in self._system.plant_spec.fleets], np.int64),
            **self._followed.arrays(self._spec, self._scenario),
            **law_arrays(self._spec, self._scenario, self._coordinates, self._plan),
            **self._information.traffic(self._spec.horizon),
        }
