"""Stopping users' code whose results depend on the batch, or on randomness that no seed governs.

A short trial comes before an arm's batches. If code that has passed it changes something that replicas share,
which may matter only later, one replica is run again to its end.
"""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from coseed.family import Experiment
from coseed.loading import Study
from coseed.runtime import trial
from coseed.runtime.engine import Outcome, Task, run_tasks
from coseed.runtime.errors import AgentError, StuckError
from coseed.runtime.job import Job, Settings
from coseed.runtime.opening import Opened
from coseed.runtime.shipping import copied
from coseed.runtime.watch import CHANGED, GENERATORS, WatchedAgent, WatchedPlant, may_stray_unseen
from coseed.user_code import imported_again

Batch = tuple[int, range]  # an arm, and some of its replicas
Changes = Mapping[int, Sequence[str]]  # what each watched agent has changed
OnOutcome = Callable[[int, Outcome], None]
_UNKNOWN = "Whether the results depend on the batch is not known: the trial that precedes a run"
_RANDOMNESS = "a generator with no seed, such as np.random.default_rng(), or the clock"
_FINDINGS = {
    trial.UNREPEATABLE: ("acts differently when it is run twice on the same data", _RANDOMNESS),
    trial.UNSAVED: (
        "acts differently when it is run twice on the same data, once by way of a checkpoint",
        f"state that a checkpoint does not hold, or {_RANDOMNESS}",
    ),
    trial.BATCHED: (
        "acts differently for one replica in two different batches",
        "an attribute that is changed in place, rows that are mixed, or an unseeded draw when its module is imported",
    ),
}
_REPEATED = "gave another result when a replica was run again", f"state that replicas share, or {_RANDOMNESS}"


def _reason(what: str, cause: str, changed: Sequence[str]) -> str:
    """What was seen to change is a likelier cause than the usual one."""
    if generators := [name for name in changed if name in GENERATORS]:
        cause = f"its use of {' and '.join(generators)}, which the study's seeds do not govern"
    elif changed:
        cause = f"that it changes {' and '.join(changed)}"
    return f"{what}, so its results could not be repeated. The likely cause is {cause}."


class Vetting:
    """`on_opened` is told the files that the code opens in each trial."""

    def __init__(self, study: Study, experiments: Sequence[Experiment], on_opened: Callable[[Opened], None]) -> None:
        self._study, self._experiments, self._on_opened = study, experiments, on_opened
        self._done: set[Hashable] = set()
        self._doubted: set[Hashable] = set()
        self._notes: dict[int, list[str]] = {}  # an arm's warnings, and its trial's restarts, for its next batch
        self._restarts: dict[int, int] = {}
        self._second_imports: dict[type, type] = {}

    def run_tasks(
        self, tasks: Sequence[Task], batches: Sequence[Batch], settings: Settings, actors: int, on_outcome: OnOutcome
    ) -> None:
        """The engine's `run_tasks`, which hands over no outcome before the code behind it has been checked."""
        run = partial(run_tasks, settings=settings, actors=actors)
        arms = [arm for arm, _ in batches]
        watched = [
            replace(task, job=partial(self._watched, arm, task.job)) for task, arm in zip(tasks, arms, strict=True)
        ]
        held: list[tuple[int, Outcome, Changes]] = []

        def take(index: int, outcome: Outcome) -> None:
            changed = outcome.result.pop(CHANGED, {})
            if self._needs_repeat(arms[index], changed):
                held.append((index, outcome, changed))
            else:
                on_outcome(index, self._noted(arms[index], outcome, changed))

        def take_repeat(place: int, repeat: Outcome) -> None:
            index, outcome, changed = held[place]
            self._compare(*batches[index], outcome, repeat, changed)
            on_outcome(index, self._noted(arms[index], outcome, changed))

        self._run_after_trials(run, watched, arms, take)
        if held:
            run([Task(partial(self._repeat, *batches[index])) for index, *_ in held], on_outcome=take_repeat)

    def _run_after_trials(self, run: Callable[..., None], tasks: list[Task], arms: list[int], take: OnOutcome) -> None:
        """Trials share the tasks' teams, so that they start no processes of their own."""
        tried = [(arm, steps) for arm in dict.fromkeys(arms) if (steps := self._plan_trial(arm))]
        unjudged = {arm for arm, _ in tried}
        early: list[tuple[int, Outcome]] = []

        def sort(index: int, outcome: Outcome) -> None:
            if index < len(tried):
                self._judge(tried[index][0], outcome)
                unjudged.remove(tried[index][0])
            else:
                early.append((index - len(tried), outcome))
            while early and not unjudged:
                take(*early.pop(0))

        try:
            run([*(Task(partial(self._trial, *each)) for each in tried), *tasks], on_outcome=sort)
        except StuckError:
            if not unjudged:
                raise
            for arm in unjudged:  # a step of a trial may take longer than one of a small batch
                self._give_up(arm, "missed the deadline. Raise runtime.deadline.")
            run(tasks, on_outcome=take)

    def _classes(self, arm: int) -> frozenset[type]:
        return frozenset(agent.kind for agent in self._experiments[arm].users_agents.values())

    def _is_first(self, *key: Hashable) -> bool:
        is_first = key not in self._done
        self._done.add(key)
        return is_first

    def _plan_trial(self, arm: int) -> int:
        """Its steps. A sweep's later arms get a shorter trial, and only if their classes have other options."""
        experiment = self._experiments[arm]
        agents = experiment.users_agents.values()
        options = frozenset((agent.kind, self._study.context.fingerprint(agent.options)) for agent in agents)
        if not agents or not self._is_first(options, self._study.arms[arm].variant):
            return 0
        if not self._is_first(classes := self._classes(arm)):
            return min(max(experiment.last_step // 30, trial.SHORTEST), trial.LONGEST, experiment.last_step)
        self._second_imports |= {kind: again for kind in classes if (again := imported_again(kind)) is not kind}
        if any(map(may_stray_unseen, classes)):
            self._doubted.add(classes)
        return min(trial.LONGEST, experiment.last_step)

    def _own_job(self, arm: int, replicas: range, imports: Mapping[type, type]) -> tuple[Job, dict[int, type]]:
        """A job with a copy of the user's code, and the copies of the classes."""
        job, users = self._experiments[arm].job(replicas), self._experiments[arm].users_agents
        copies = copied({index: (job.agents[index], agent.kind) for index, agent in users.items()}, imports)
        agents = [copies[index][0] if index in copies else agent for index, agent in enumerate(job.agents)]
        return replace(job, agents=agents), {index: kind for index, (_, kind) in copies.items()}

    def _watchers(self, arm: int, job: Job) -> set[int]:
        """The first agent of each class in each process."""
        users, is_local = self._experiments[arm].users_agents, self._study.arms[arm].spec.runtime.engine == "local"
        firsts: dict[Hashable, int] = {}
        for process, seats in enumerate(job.seating):
            for index in (index for index in seats if index in users):
                firsts.setdefault((users[index].kind, None if is_local else process), index)
        return set(firsts.values())

    def _trial(self, arm: int, steps: int) -> Job:
        wide, _ = self._own_job(arm, trial.WIDE, self._second_imports)
        narrow, kinds = self._own_job(arm, trial.NARROW, {})
        users, watchers = self._experiments[arm].users_agents, self._watchers(arm, wide)
        if solos := {index: agent.trial for index, agent in users.items() if agent.trial}:
            agents: list[Any] = [object] * len(wide.agents)
            for index, solo in solos.items():
                agents[index] = partial(trial.Solo, solo, wide.agents[index], narrow.agents[index])
            return replace(wide, plant=partial(trial.SoloPlant, list(solos)), agents=agents)
        pairs = [
            partial(trial.TriedPair, *both, kinds[i] if i in watchers else None, users[i].rounds, (steps + 1) // 2)
            if i in users
            else partial(trial.Pair, *both)
            for i, both in enumerate(zip(wide.agents, narrow.agents, strict=True))
        ]
        return replace(wide, plant=partial(trial.TrialPlant, wide.plant, narrow.plant, steps), agents=pairs)

    def _judge(self, arm: int, outcome: Outcome) -> None:
        self._restarts[arm] = outcome.restarts
        for finding, agent, step, details in outcome.result:
            if finding in _FINDINGS:
                raise self._error(arm, agent, f" by step {step} of a trial", _reason(*_FINDINGS[finding], details))
            if finding == trial.INCONSISTENT:
                raise self._error(arm, agent, " by a trial", details)
            if finding == trial.DOUBTFUL:
                self._doubted.add(self._classes(arm))
            elif finding == trial.FAILED:
                self._give_up(arm, f"failed at step {step} ({details}). Let the code run in a batch of any size.")
        self._on_opened({one for finding, *_, files in outcome.result if finding == trial.OPENED for one in files})

    def _give_up(self, arm: int, reason: str) -> None:
        """Of the trial. A repeat can still show whether the results differ from run to run."""
        self._notes[arm] = [f"{_UNKNOWN} {reason}"]
        self._doubted.add(self._classes(arm))

    def _watched(self, arm: int, make: Callable[[], Job]) -> Job:
        job, users = make(), self._experiments[arm].users_agents
        if not users:
            return job
        agents, watchers = list(job.agents), self._watchers(arm, job)
        for index in watchers:
            agents[index] = partial(WatchedAgent, agents[index], users[index].kind, users[index].shared)
        return replace(job, plant=partial(WatchedPlant, job.plant, sorted(watchers)), agents=agents)

    def _needs_repeat(self, arm: int, changed: Changes) -> bool:
        classes, names = self._classes(arm), frozenset(name for names in changed.values() for name in names)
        return bool(names or classes in self._doubted) and self._is_first(classes, names)

    def _repeated(self, arm: int, replicas: range) -> range:
        """Another batch, or the same one for code whose last bits may vary with it.

        It ends with the same replica, so that a file which each replica writes in turn ends up as it was.
        """
        if any(agent.rounds for agent in self._experiments[arm].users_agents.values()):
            return replicas
        return replicas[-1:] if len(replicas) > 1 else range(replicas.start, replicas.start + 2)[::-1]

    def _repeat(self, arm: int, replicas: range) -> Job:
        return self._own_job(arm, self._repeated(arm, replicas), self._second_imports)[0]

    def _compare(self, arm: int, replicas: range, outcome: Outcome, repeat: Outcome, changed: Changes) -> None:
        hashes = dict(zip(replicas, outcome.result["hash"], strict=True))
        again = zip(self._repeated(arm, replicas), repeat.result["hash"], strict=True)
        if any(hashes.get(replica, value) != value for replica, value in again):
            culprit = max(changed, key=lambda agent: len(changed[agent]))
            raise self._error(arm, culprit, "", _reason(*_REPEATED, changed[culprit]))

    def _noted(self, arm: int, outcome: Outcome, changed: Changes) -> Outcome:
        users, notes = self._experiments[arm].users_agents, self._notes.pop(arm, [])
        notes += [
            f"{users[index].kind.__name__} uses {name}, which the study's seeds do not govern. A replica that was run "
            f"again came out the same, but others may not, and there are no checkpoints. {users[index].advice}"
            for index, names in changed.items()
            for name in names
            if name in GENERATORS
        ]
        notes = list(dict.fromkeys(notes))
        for note in filter(self._is_first, notes):
            warnings.warn(note, stacklevel=1)
        result = outcome.result | ({"warnings": np.array(notes)} if notes else {})
        return replace(outcome, result=result, restarts=outcome.restarts + self._restarts.pop(arm, 0))

    def _error(self, arm: int, index: int, when: str, reason: str) -> AgentError:
        experiment = self._experiments[arm]
        agent, name = experiment.users_agents[index], experiment.job(range(1)).names[index]
        where = f" (In arm {self._study.arms[arm].name!r}.)" if len(self._study.arms) > 1 else ""
        return AgentError(f"{name} was stopped{when}: {agent.kind.__name__} {reason} {agent.advice}{where}")
