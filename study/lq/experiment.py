"""One arm of an LQ study as jobs for the runtime."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from coseed.agents.lq.horizon import has_read_horizon
from coseed.agents.lq.learners.catalog import revision_of
from coseed.agents.lq.user.base import PlainAgent
from coseed.lq.build_agents.factories import Factories
from coseed.lq.build_agents.plan import AgentPlan, users_agents
from coseed.lq.build_plant.scenario import Scenario
from coseed.lq.continuing import obstacle
from coseed.lq.followed import Followed
from coseed.lq.live.jobs import LiveJobs
from coseed.lq.spec import FAULT_SIZES, FaultSpec, LinearSpec
from coseed.lq.yardstick import YARDSTICK, WithYardstick
from coseed.numerics.keys import derive_keys
from coseed.plant.lq.dynamics import Dynamics, LinearDynamics
from coseed.plant.lq.external.dynamics import SimulatedDynamics
from coseed.plant.lq.external.instances import Blueprint, at_rest
from coseed.plant.lq.routing import InformationStructure
from coseed.plant.lq.simulator import LinearPlant, Recording
from coseed.runtime.job import Job
from coseed.runtime.protocols import Plant
from coseed.runtime.user_code.watch import PLANT
from coseed.storage.files import Arrays


def _warnings(spec: LinearSpec, scenario: Scenario, plan: AgentPlan) -> list[str]:
    warnings = [*scenario.warnings] + [
        f"faults.{index}.at: step {fault.at} is past the horizon, so this fault never strikes."
        for index, fault in enumerate(spec.faults)
        if (fault.at or 1) > spec.horizon
    ]
    warnings += [
        f"faults.{index}.{key}: only a {kind} uses this key. To strike for several steps, give at and until."
        for index, fault in enumerate(spec.faults)
        for kind, key in FAULT_SIZES.items()
        if fault.kind != kind and getattr(fault, key) != FaultSpec.model_fields[key].default
    ]
    if spec.learner.beacon and plan.users_agent_count:
        warnings.append("learner.beacon: plain and batched agents neither send a beacon nor follow one.")
    return warnings


class LinearExperiment:
    """A solved LQ arm, as `coseed.family.Experiment` describes it."""

    occasional_arrays: tuple[str, ...] = ("trace_", "course_")  # `job` asks some batches only to record them
    largest_batch: int
    fork_at: int | None = None
    _earlier: Sequence[int] = ()

    def __init__(
        self,
        spec: LinearSpec,
        scenario: Scenario,
        plan: AgentPlan,
        factories: Factories,
        structure: Callable[..., InformationStructure] = InformationStructure,
    ) -> None:
        self._spec, self._scenario, self._plan, self._factories = spec, scenario, plan, factories
        model, observed = scenario.system.model, spec.learner.input == "observed"
        seen = plan.groups, observed, spec.is_centralized, len(scenario.signals.names) if scenario.signals else 0
        self._information = structure(model.states, model.inputs, *seen)
        self._followed = Followed(model, plan.roster.watched)
        self.last_step, self.actors, self.apart = spec.horizon, len(plan.actors), spec.is_centralized
        self.marks, self.warnings = plan.marks(scenario.is_exact), _warnings(spec, scenario, plan)
        self.revision = sum(revision_of(recipe.kind) for recipe in plan.recipes_in_use)
        self.users_agents = users_agents(plan)
        self.groups: Sequence[range] = plan.groups
        self.yardstick = YARDSTICK if spec.has_model and not scenario.is_exact else None
        self._period, self._blueprint = spec.period, None
        if simulation := scenario.simulation:
            self._period, self._blueprint = spec.period or simulation.period, simulation.blueprint
            self.users_agents |= {PLANT: simulation.code}
        self.live = LiveJobs(spec, scenario, plan, self._job) if spec.live else None
        self._has_twin = not (self.live and simulation)  # there is only one rig
        self.yardstick = self.yardstick if self._has_twin else None

    def _with_twin(self, recording: Recording) -> Callable[..., Plant] | None:
        """What runs the plant beside a twin whose team is told the model, if the arm needs one."""
        return WithYardstick if self.yardstick else None

    def obstacle(self, shorter: Self, arrays: Arrays, agents: Iterable[object]) -> str | None:
        if self.users_agents and any(map(has_read_horizon, agents)):
            return "an agent of yours has read the horizon"
        if self._spec.longest_delay > shorter.last_step:
            return "a fault's delay is longer than the run has been"
        return obstacle(self._scenario, shorter._scenario, arrays)

    def go_on_from(self, earlier: Sequence[int]) -> None:
        self._earlier = earlier
        self._factories.record_after(earlier)

    def job(self, replicas: range) -> Job:
        return self.live.job(replicas) if self.live else self._job(replicas, self._blueprint)

    def _job(self, replicas: range, blueprint: Blueprint | None, kind: Callable[..., LinearPlant] = LinearPlant) -> Job:
        spec, plan, factories = self._spec, self._plan, self._factories
        traced = [replicas.index(replica) for replica in sorted(set(spec.record.trace)) if replica in replicas]
        followed = self._followed.columns if replicas.start == 0 else []
        recording = Recording(factories.steps, plan.roster.watched, traced, factories.reports, followed, self._earlier)
        scenario, noise_keys = self._scenario, derive_keys(spec.seed, replicas, "noise")
        (system, scoring), groups = scenario.truth(replicas), plan.groups
        conditions, model = scenario.conditions, scenario.system.model
        dynamics: Callable[..., Dynamics] = partial(LinearDynamics, system, conditions, model.m, noise_keys)
        if blueprint:
            dynamics = partial(SimulatedDynamics, blueprint, conditions, model.d, model.m, replicas, noise_keys)
        plant: Callable[[], Plant] = (ours := partial(kind, dynamics, scoring, self._information, recording))
        if self._has_twin and (with_twin := self._with_twin(recording)):
            whole = replace(self._information, groups=[range(plan.roster.agents)], input_is_observed=False)
            dynamics = partial(dynamics, title="the yardstick's simulator") if blueprint else dynamics
            twin = partial(LinearPlant, dynamics, scoring, whole, Recording(factories.steps, [], traced, False, []))
            team = factories.yardstick(replicas, system.theta)
            plant = partial(with_twin, ours, twin, team)
        agents = [factories.agent(plan.recipe(group.start), group, replicas, system.theta) for group in groups]
        numbers = iter(range(len(agents)))
        names = [
            f"agent {group.stop}" if len(group) == 1 else f"agents {group.start + 1}-{group.stop}" for group in groups
        ]
        return Job(plant, agents, [[next(numbers) for _ in actor] for actor in plan.actors], names)

    def compile(self) -> None:
        roster, one = self._plan.roster, range(1)
        self._job(one, self._blueprint and at_rest(self._blueprint.states)).plant()
        truths = self._scenario.truth(one)[0].theta
        kinds = [(group.start in roster.faults, *roster.overrides.get(group.start, ())) for group in self._plan.groups]
        for group in dict(zip(kinds, self._plan.groups, strict=True)).values():
            recipe = self._plan.recipe(group.start)
            if recipe.is_users_agent:  # the kernels are the adapter's
                recipe = replace(recipe, kind=PlainAgent, options={})
            with suppress(Exception):  # the agent's own process reports it, with its name
                self._factories.agent(recipe, group, one, truths)()

    def _carrying_inputs(self) -> int:
        """The entries of the input whose low bits may carry keyframes."""
        return self._scenario.system.model.m

    def arrays(self) -> Arrays:
        traffic = self._information.traffic(self._spec.horizon)
        return {
            "steps": self._factories.steps,
            "watched": np.array(self._plan.roster.watched) + 1,
            "traced": np.array(sorted(set(self._spec.record.trace)), np.int64),
            "step_seconds": np.array(self._period or np.nan),
            "system_states": np.diff(self._information.states),
            "system_inputs": np.diff(self._information.inputs),
            "known_counts": np.array([fleet.count for fleet in self._scenario.system.plant_spec.fleets], np.int64),
            "hidden_bytes": np.array(4 * self._spec.horizon * self._carrying_inputs() * (self._spec.heal == "input")),
            **self._followed.arrays(self._spec, self._scenario, self._earlier),
            **traffic,
            **(self.live.arrays(traffic) if self.live else {}),
        }
