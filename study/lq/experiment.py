"""One arm of an LQ study as jobs for the runtime."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from coseed.agents.lq.learners.catalog import revision_of
from coseed.agents.lq.user.base import PlainAgent
from coseed.lq.build_agents.factories import Factories
from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_agents.users_agents import users_agents
from coseed.lq.build_plant.priors import true_optima
from coseed.lq.build_plant.systems import System
from coseed.lq.build_plant.true_system import true_system
from coseed.lq.spec import LinearSpec
from coseed.numerics.keys import derive_keys
from coseed.plant.lq.routing import InformationStructure
from coseed.plant.lq.simulator import LinearPlant, Recording
from coseed.runtime.job import Job
from coseed.storage.files import Arrays


class LinearExperiment:
    def __init__(
        self, spec: LinearSpec, system: System, team: AgentPlan, factories: Factories, batch: int, warnings: list[str]
    ) -> None:
        self._spec, self._system, self._team, self._factories = spec, system, team, factories
        model, observed = system.problem.model, spec.learner.input == "observed"
        self._information = InformationStructure(model.states, model.inputs, team.seats, observed, spec.is_centralized)
        self.last_step, self.actors, self.largest_batch = spec.horizon, len(team.actors), batch
        self.marks, self.warnings = team.marks(), warnings
        self.revision = sum(revision_of(recipe.kind) for recipe in team.played)
        self.users_agents = users_agents(team)

    def job(self, replicas: range) -> Job:
        spec, team, factories = self._spec, self._team, self._factories
        optima, seats = true_optima(spec, self._system, spec.seed, replicas), team.seats
        traced = [replica - replicas.start for replica in sorted(set(spec.record.trace)) if replica in replicas]
        recording = Recording(factories.steps, team.roster.watched, traced, factories.reports)
        system = true_system(self._system, optima, spec.diverge_at)
        scoring = self._system.problem.scoring_model(optima, spec.is_centralized)
        plant = partial(
            LinearPlant, system, scoring, self._information, recording, derive_keys(spec.seed, replicas, "noise")
        )
        owners = [team.roster.seed_owners[seat.start] for seat in seats]
        keys = {owner: derive_keys(spec.seed, replicas, "sampler", owner + 1) for owner in set(owners)}
        agents = [
            factories.agent(team.recipe(seat.start), seat, replicas, keys[owner], system.theta)
            for seat, owner in zip(seats, owners, strict=True)
        ]
        numbers = iter(range(len(agents)))
        names = [f"agent {seat.stop}" if len(seat) == 1 else f"agents {seat.start + 1}-{seat.stop}" for seat in seats]
        return Job(plant, agents, [[next(numbers) for _ in actor] for actor in team.actors], names)

    def compile(self) -> None:
        if self._spec.runtime.engine == "local" and (self._spec.runtime.teams or 1) == 1:
            return
        roster, one, keys = self._team.roster, range(1), derive_keys(0, [0], "sampler")
        self.job(one).plant()
        truths = self._system.optimum.theta[None]
        kinds = [(seat.start in roster.faults, *roster.overrides.get(seat.start, ())) for seat in self._team.seats]
        for seat in dict(zip(kinds, self._team.seats, strict=True)).values():
            recipe = self._team.recipe(seat.start)
            if recipe.whole:  # the kernels are the adapter's
                recipe = replace(recipe, kind=PlainAgent, options={})
            with suppress(Exception):  # the agent's own process reports it, with its name
                self._factories.agent(recipe, seat, one, keys, truths)()

    def arrays(self) -> Arrays:
        return {
            "steps": self._factories.steps,
            "watched": np.array(self._team.roster.watched) + 1,
            "traced": np.array(sorted(set(self._spec.record.trace)), np.int64),
            **self._information.traffic(self._spec.horizon),
        }
