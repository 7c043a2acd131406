"""The factories of a star's agents. This is where each agent is given what it may know."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from coseed.agents.lq.config import (
    NO_LOG,
    AgentConfig,
    AgentGroup,
    LogSummary,
    Prior,
    Privileges,
    Reporting,
    Tracking,
)
from coseed.agents.lq.learners.thompson import Optimal
from coseed.agents.lq.logs import summarized
from coseed.agents.lq.prediction import OwnSystems
from coseed.agents.lq.user.config import PublicModel, Unknown
from coseed.lq.build_agents.factories import Factories, Knowledge
from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_agents.recipes import AgentRecipe
from coseed.lq.build_agents.tracking import initial_input, tracking_of
from coseed.lq.build_plant.priors import prior_of
from coseed.lq.build_plant.star_scenario import StarScenario
from coseed.lq.spec import LinearSpec
from coseed.lq.yardstick import ToldAgent
from coseed.numerics.arrays import Words
from coseed.numerics.schedule import Schedule
from coseed.numerics.sparse import diagonal_block, rows_of
from coseed.runtime.faults import FaultTarget
from coseed.runtime.protocols import Agent


class StarFactories(Factories):
    def __init__(self, spec: LinearSpec, scenario: StarScenario, plan: AgentPlan) -> None:
        super().__init__(spec, plan)
        self._scenario, self._problem = scenario, scenario.system.problem
        self.coordinates = self._problem.coordinates_for(spec.learner.delta)
        self._tracking = tracking_of(scenario, self._problem.model, self.coordinates)
        self._initial_input = initial_input(spec, scenario, np.arange(self._problem.model.m))
        self._priors: dict[AgentRecipe, Prior] = {}

    def _built_in(
        self, recipe: AgentRecipe, systems: range, replicas: range, truths: Schedule
    ) -> Callable[[], FaultTarget]:
        config = self.config(recipe, systems, self.keys(systems, replicas), truths)
        may_miss = self._spec.heal != "off" and systems.start > 0 and systems.start in self._roster.faults
        return self._learning_agent(recipe, config, 0 in systems, self._own_systems(systems) if may_miss else None)

    def _own_systems(self, systems: range) -> OwnSystems:
        model, signals, ends = self._problem.model, self._scenario.signals, [systems.start, systems.stop]
        x, u = slice(*model.states[ends]), slice(*model.inputs[ends])
        A, B = model.A[x], model.B[x]
        drive = signals.drive[x] if signals else A[:, :0]
        dynamics = sparse.hstack([A[:, : model.d], B[:, : model.m], drive, A[:, x], B[:, u]])
        return OwnSystems(rows_of(dynamics), self._scenario.limits[:, u].copy())

    def learner_configs(self, recipe: AgentRecipe, truths: Schedule) -> list[AgentConfig]:
        return [self.config(recipe, range(1), self.keys(range(1), range(1)), truths)]

    @cached_property
    def _public_model(self) -> PublicModel:
        model = self._problem.model
        matrices = (model.A, model.B, model.Q, model.R, model.noise, self._problem.local.K)
        signals, none = self._scenario.signals, model.A[:, :0]
        names, terms = (signals.names, (signals.setpoint, signals.drive)) if signals else ([], (none, none))
        A, B, Q, R, noise, gains, goals, drives = map(rows_of, (*matrices, *terms))
        return PublicModel(
            model.states, model.inputs, self._scenario.limits, names, A, B, Q, R, noise, gains, goals, drives
        )

    @cached_property
    def _log_summary(self) -> LogSummary:
        return summarized(self._logs, self._scenario.measured)

    def _prior(self, recipe: AgentRecipe) -> Prior:
        if recipe not in self._priors:
            planning = self.coordinates.planning
            self._priors[recipe] = prior_of(recipe.prior, planning, recipe.noise, not recipe.is_users_agent)
        return self._priors[recipe]

    def _knowledge(self, recipe: AgentRecipe, agent: int) -> Knowledge:
        model = self._problem.model
        columns = np.r_[: model.d, model.states[-1] : model.states[-1] + model.m]
        first = Unknown(columns, self._prior(recipe), recipe.initial_gain, self._initial_input)
        return Knowledge(self._public_model, {1: first}, {1: 0, agent: 0}, self._logs)

    def config(self, recipe: AgentRecipe, systems: range, keys: Words, truths: Schedule | None = None) -> AgentConfig:
        spec, is_told = self._spec, recipe.kind is Optimal
        is_watched = self.reports and any(system in systems for system in self._roster.watched)
        snapshot_steps = self._snapshot_steps if is_watched else frozenset()
        d, m = self._problem.model.d, self._problem.model.m
        detects = spec.learner.input == "observed" and systems.stop > 1 and not spec.is_centralized
        limits = self._scenario.limits[:, :m].copy()
        return AgentConfig(
            planning=self.coordinates.planning,
            estimate_dynamics=self.coordinates.dynamics,
            group=self._group(systems),
            prior=self._prior(recipe),
            horizon=spec.horizon,
            keys=keys,
            sampler=spec.seeds.sampler,
            delta=1.0 if is_told else spec.learner.delta,
            attempts=spec.learner.attempts,
            input_memory=spec.input_memory,
            tracking=self._tracking_of(systems),
            input_limits=limits if np.isfinite(limits).any() else None,
            log=NO_LOG if is_told or not self._logs else self._log_summary,
            reporting=Reporting(self.reports, snapshot_steps, spec.horizon, detects),
            privileges=Privileges(
                truths=truths if is_told else None,
                oracle=truths.values[0, :, :, : d + m] if truths and spec.learner.support == "oracle" else None,
                summary=self.coordinates.V.T.copy() if spec.is_centralized else None,
            ),
            initial_gain=recipe.initial_gain,
            initial_input=self._initial_input,
        )

    def yardstick(self, replicas: range, truths: Schedule) -> Callable[[], Agent]:
        """Of the arm's own agents it keeps only what they can see."""
        recipe, keys = self._plan.recipe(0), np.zeros((len(replicas), 2), np.uint64)
        told = replace(recipe, kind=Optimal, options={}, initial_gain=None, noise=np.eye(self._problem.model.d))
        config = self.config(told, range(self._problem.model.systems), keys, truths)
        config = replace(config, reporting=Reporting(), privileges=replace(config.privileges, oracle=None))
        return partial(ToldAgent, config, Optimal)

    def _tracking_of(self, systems: range) -> Tracking | None:
        model, whole = self._problem.model, self._tracking
        inputs = slice(*(model.inputs[[max(1, systems.start), systems.stop]] - model.m))
        return whole and replace(whole, to_known=whole.to_known[:, inputs].copy())

    def _group(self, systems: range) -> AgentGroup:
        model, bounds = self._problem.model, [max(1, systems.start), systems.stop]
        (first, stop), inputs = model.states[bounds] - model.d, slice(*(model.inputs[bounds] - model.m))
        local_gain = diagonal_block(self._problem.local_gain, inputs, first)
        return AgentGroup(systems, int(stop - first), local_gain, self.coordinates.L[:, inputs].copy())
