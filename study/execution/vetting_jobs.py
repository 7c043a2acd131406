"""The jobs by which users' code is vetted. Each gets a copy of the code as it was when the run began."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from coseed.family import Experiment
from coseed.runtime.job import Job
from coseed.runtime.user_code import trials
from coseed.runtime.user_code.shipping import copied
from coseed.runtime.user_code.sources import forget, yet_to_import
from coseed.runtime.user_code.watch import Variables, WatchedAgent, WatchedPlant
from coseed.user_code.modules import imported_again


def _afresh(modules: frozenset[str], job: str, factory: Callable[[], Any]) -> Any:
    forget(modules, job)
    return factory()


class ExtraJobs:
    """To be made before any agent is built. `is_local` says of each arm whether one process holds all its agents."""

    def __init__(self, experiments: Sequence[Experiment], is_local: Sequence[bool]) -> None:
        self._experiments, self._is_local = experiments, is_local
        kinds = list(dict.fromkeys(agent.kind for each in experiments for agent in each.users_agents.values()))
        self._late_modules = yet_to_import()
        self._variables = {kind: Variables(kind) for kind in kinds}
        self._untouched = dict(zip(kinds, copied(kinds), strict=True))
        self._imported_again = self._untouched | {
            kind: again for kind in kinds if (again := imported_again(kind)) is not kind
        }

    def _with_fresh_modules(self, job: Job) -> Job:
        """A module that is imported inside a function is no part of a copy, and would outlive its job."""
        if not self._late_modules:
            return job
        afresh = partial(_afresh, self._late_modules, uuid4().hex)
        return replace(job, agents=[partial(afresh, agent) for agent in job.agents])

    def _copy(self, arm: int, job: Job, classes: Mapping[type, type]) -> tuple[Job, dict[int, type]]:
        """The job with copies of these classes, and each agent's copy."""
        users = self._experiments[arm].users_agents
        copies = copied({index: (job.agents[index], agent.kind) for index, agent in users.items()}, classes)
        agents = [copies[index][0] if index in copies else agent for index, agent in enumerate(job.agents)]
        return replace(job, agents=agents), {index: kind for index, (_, kind) in copies.items()}

    def _watchers(self, arm: int, job: Job) -> set[int]:
        """The first agent of each class in each process."""
        users = self._experiments[arm].users_agents
        firsts: dict[Hashable, int] = {}
        for process, seats in enumerate(job.agents_by_actor):
            for index in (index for index in seats if index in users):
                firsts.setdefault((users[index].kind, None if self._is_local[arm] else process), index)
        return set(firsts.values())

    def watched(self, arm: int, make: Callable[[], Job], is_here: bool) -> Job:
        """A job of the run itself. In this process it has the user's own variables, which the user may want to read."""
        job, users = make(), self._experiments[arm].users_agents
        if not users:
            return job
        watched: Mapping[int, type | Variables] = {index: agent.kind for index, agent in users.items()}
        if is_here:
            watched = {index: self._variables[agent.kind] for index, agent in users.items()}
        elif any(self._variables[kind].have_changed() for kind in {agent.kind for agent in users.values()}):
            job, watched = self._copy(arm, job, self._untouched)
        agents, watchers = list(job.agents), self._watchers(arm, job)
        for index in watchers:
            agents[index] = partial(WatchedAgent, agents[index], watched[index], users[index].shared)
        plant = partial(WatchedPlant, job.plant, sorted(watchers))
        return self._with_fresh_modules(replace(job, plant=plant, agents=agents))

    def _both(self, arm: int, wide: range, narrow: range) -> tuple[Job, Job, dict[int, type]]:
        job = self._experiments[arm].job
        return self._copy(arm, job(wide), self._imported_again)[0], *self._copy(arm, job(narrow), self._untouched)

    def trial(self, arm: int, steps: int) -> Job:
        wide, narrow, kinds = self._both(arm, trials.WIDE, trials.NARROW)
        users, watchers = self._experiments[arm].users_agents, self._watchers(arm, wide)
        agents: list[Any] = [object] * len(wide.agents)
        if solos := {index: agent.trial for index, agent in users.items() if agent.trial}:
            for index, solo in solos.items():
                agents[index] = partial(trials.Solo, solo, wide.agents[index], narrow.agents[index])
            return self._with_fresh_modules(replace(wide, plant=partial(trials.SoloPlant, list(solos)), agents=agents))
        for index, both in enumerate(zip(wide.agents, narrow.agents, strict=True)):
            agents[index] = partial(trials.Pair, *both)
            if agent := users.get(index):
                watched, saves_itself = kinds[index] if index in watchers else None, hasattr(agent.kind, "restore")
                agents[index] = partial(trials.TriedPair, *both, watched, agent.rounds, saves_itself, (steps + 1) // 2)
        plant = partial(trials.TrialPlant, wide.plant, narrow.plant, steps)
        return self._with_fresh_modules(replace(wide, plant=plant, agents=agents))

    def long_trial(self, arm: int, batches: tuple[range, range]) -> Job:
        wide, narrow, _ = self._both(arm, *batches)
        users = self._experiments[arm].users_agents
        agents = [
            partial(trials.LongPair, *both, batches) if index in users else partial(trials.Pair, *both)
            for index, both in enumerate(zip(wide.agents, narrow.agents, strict=True))
        ]
        plant = partial(trials.TrialPlant, wide.plant, narrow.plant, self._experiments[arm].last_step, batches)
        return self._with_fresh_modules(replace(wide, plant=plant, agents=agents))

    def repeat(self, arm: int, replicas: range) -> Job:
        return self._with_fresh_modules(self._copy(arm, self._experiments[arm].job(replicas), self._imported_again)[0])

    def rehearsal(self, arm: int, replicas: range) -> Job:
        """A repeat that comes first, and whose failure is for the run itself to report."""
        job = self.repeat(arm, replicas)
        agents = [partial(trials.Attempt, agent) for agent in job.agents]
        return replace(job, plant=partial(trials.AttemptPlant, job.plant), agents=agents)
