"""The jobs of an arm that runs users' code: its batches under watch, and its trials, on untouched copies."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from coseed.family import Experiment
from coseed.runtime.job import Job, Settings
from coseed.runtime.user_code.plant_trials import UsersTrialPlant
from coseed.runtime.user_code.shipping import copied
from coseed.runtime.user_code.sources import forget, top_of, yet_to_import
from coseed.runtime.user_code.trials import Comparison, Copies, TrialPlant
from coseed.runtime.user_code.variables import UntouchedCode, Variables
from coseed.runtime.user_code.watch import PLANT, WatchedAgent, WatchedPlant
from coseed.user_code.modules import imported_again

T = TypeVar("T")


def _afresh(modules: frozenset[str], job: str, factory: Callable[[], T]) -> T:
    forget(modules, job)
    return factory()


class VettingJobs:
    """To be made before any agent is built. `is_here` says that all jobs run in this process."""

    def __init__(self, experiments: Mapping[int, Experiment], settings: Settings, is_here: bool) -> None:
        self._experiments, self._is_local, self._is_here = experiments, settings.engine == "local", is_here
        self.packs_trials = settings.placement == "together"  # into one actor, as each takes a second to start
        classes = list({agent.kind: None for each in experiments.values() for agent in each.users_agents.values()})
        # Where no new process can load it afresh, a class that is installed has to be copied like any other.
        packages = {top_of(kind.__module__) for kind in classes if is_here} - {"coseed"}
        self.code = UntouchedCode(classes, packages)
        self._imported_again, self._late_modules = imported_again(classes), yet_to_import()

    def uses_libraries(self) -> bool:
        """Whether the code may depend on state that its copies share. A simulator's files hold an FMU's C."""
        simulators = [each.users_agents.get(PLANT) for each in self._experiments.values()]
        has_files = any(simulator and simulator.files for simulator in simulators)
        return has_files or bool(self.code.libraries) or self.code.is_salted

    def _copy(self, arm: int, job: Job, classes: Mapping[int, type]) -> tuple[Job, dict[int, type]]:
        """The job with these copies of the user's classes, and each agent's class among them."""
        users = self._experiments[arm].users_agents
        factories: dict[int, Callable[[], Any]] = {PLANT: job.plant, **dict(enumerate(job.agents))}
        copies = copied({index: (factories[index], agent.kind) for index, agent in users.items()}, classes)
        plant = copies[PLANT][0] if PLANT in copies else job.plant
        agents = [copies[index][0] if index in copies else agent for index, agent in enumerate(job.agents)]
        return replace(job, plant=plant, agents=agents), {index: kind for index, (_, kind) in copies.items()}

    def _watched(self, job: Job, code: Mapping[int, type | Variables]) -> Job:
        """The first agent of each class in each process keeps the watch."""
        firsts: dict[Hashable, int] = {}
        for process, members in enumerate(job.agents_by_actor):
            for index in sorted(members.keys() & code.keys()):
                firsts.setdefault((code[index], None if self._is_local else process), index)
        agents, plant = list(job.agents), partial(WatchedPlant, job.plant, sorted(firsts.values()), code.get(PLANT))
        for index in firsts.values():
            agents[index] = partial(WatchedAgent, agents[index], code[index])
        if self._late_modules:  # what is imported inside a function is no part of a copy, and would outlive its job
            afresh = partial(_afresh, self._late_modules, uuid4().hex)
            agents, plant = [partial(afresh, agent) for agent in agents], partial(afresh, plant)
        return replace(job, plant=plant, agents=agents)

    def batch(self, arm: int, make: Callable[[], Job]) -> Job:
        """A job of the run itself. In this process it has the user's own variables, which the user may want to read."""
        job, users = make(), self._experiments[arm].users_agents
        if not users or job.live:
            return job
        if self._is_here:
            return self._watched(job, dict.fromkeys(users, self.code))
        if self.code.have_changed():
            return self._watched(*self._copy(arm, job, self.code.copies()[0]))
        return self._watched(job, {index: agent.kind for index, agent in users.items()})

    def trial(
        self,
        arm: int,
        batches: Sequence[range],
        comparisons: Sequence[Comparison] = (),
        steps: int | None = None,
        elsewhere: bool = False,
    ) -> Job:
        """Each batch has its own copy of the code, unless it occurs twice. Then the second goes by a checkpoint."""
        jobs: dict[range, Job] = {}
        for batch in dict.fromkeys(batches):
            classes, modules = self.code.copies()
            if self._imported_again and not jobs:
                classes = classes | copied(self._imported_again)
            jobs[batch], kinds = self._copy(arm, self._experiments[arm].job(batch), classes)
        modules = modules if self._is_here and not elsewhere else {}  # another process has its own
        rebuilt_at = (steps + 1) // 2 if steps else None
        agents = [
            partial(Copies, factories, modules, rebuilt_at if index in kinds else None)
            for index, factories in enumerate(zip(*(jobs[batch].agents for batch in batches), strict=True))
        ]
        trial = partial(UsersTrialPlant, modules=modules, rebuilt_at=rebuilt_at) if PLANT in kinds else TrialPlant
        plant = partial(trial, [jobs[batch].plant for batch in batches], batches, comparisons, steps)
        actors = [range(len(agents))] if self.packs_trials else jobs[batches[0]].actors
        return self._watched(replace(jobs[batches[0]], plant=plant, agents=agents, actors=actors), kinds)
