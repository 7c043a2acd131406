"""Stopping users' code whose results depend on the batch, or on randomness that no seed governs.

A short trial comes before an arm's batches. If code that has passed it changes something that replicas share,
which may matter only later, one replica is run again to its end. Batched code is also rehearsed to its end in another
batch. If that gives other bits, a long trial tells round-off from rows that are mixed.
"""

import os
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from coseed.config.loading import Study
from coseed.errors import AgentError, StuckError
from coseed.execution.vetting_jobs import ExtraJobs
from coseed.family import Experiment
from coseed.runtime.job import Job, Settings
from coseed.runtime.scheduler import Outcome, Task, run_tasks
from coseed.runtime.user_code import trials
from coseed.runtime.user_code.opened_files import Opened
from coseed.runtime.user_code.watch import CHANGED, FILES, GENERATORS, UNSEEDED, VARIABLES, may_stray_unseen

Batch = tuple[int, range]  # an arm, and some of its replicas
Changes = Mapping[int, Sequence[str]]  # what each watched agent has changed
OnOutcome = Callable[[int, Outcome], None]
_UNKNOWN = "Whether the results depend on the batch is not known: the trial that precedes a run"
_RANDOMNESS = "a generator with no seed, such as np.random.default_rng(), or the clock"
_FINDINGS = {
    trials.UNREPEATABLE: ("acts differently when it is run twice on the same data", _RANDOMNESS),
    trials.UNSAVED: (
        "acts differently when it is run twice on the same data, once by way of a checkpoint",
        f"state that a checkpoint does not hold, or {_RANDOMNESS}",
    ),
    trials.BATCHED: (
        "acts differently for one replica in two different batches",
        "an attribute that is changed in place, rows that are mixed, or an unseeded draw when its module is imported",
    ),
}
_REPEATED = "gave another result when a replica was run again", f"state that replicas share, or {_RANDOMNESS}"
_EXTRA_CALLS = "coseed checks your code by calling copies of it, before and after a batch."


def _reason(what: str, cause: str, changed: Sequence[str]) -> str:
    """What was seen to change is a likelier cause than the usual one."""
    if generators := [name for name in changed if name in (*GENERATORS, UNSEEDED)]:
        cause = f"its use of {' and '.join(generators)}, which the study's seeds do not govern"
    elif list(changed) == [FILES]:
        cause = f"that it reads back a file which it writes, or else {cause}"
    elif changed:
        cause = f"that it changes {' and '.join(changed)}"
    return f"{what}, so its results could not be repeated. The likely cause is {cause}."


def _beside(replicas: range) -> tuple[range, range]:
    """This batch and one of another size, the wider first. Some code cannot take a batch of one."""
    if len(replicas) > 2:
        return replicas, replicas[-2:]
    return range(replicas.start, replicas.stop + 2), replicas


def _rehearsed(replicas: range) -> range:
    return next(batch for batch in _beside(replicas) if batch != replicas)


def _differ(replicas: range, hashes: Any, others: range, other_hashes: Any) -> bool:
    known = dict(zip(replicas, hashes, strict=True))
    return any(known.get(replica, value) != value for replica, value in zip(others, other_hashes, strict=True))


class _Check(NamedTuple):
    job: Callable[[], Job]
    judge: Callable[[Outcome], None]


class Vetting:
    """`on_opened` is told the files that the code opens in each trial."""

    def __init__(self, study: Study, experiments: Sequence[Experiment], on_opened: Callable[[Opened], None]) -> None:
        self._study, self._experiments, self._on_opened = study, experiments, on_opened
        self._jobs = ExtraJobs(experiments, [arm.spec.runtime.engine == "local" for arm in study.arms])
        self._done: set[Hashable] = set()
        self._doubted: set[Hashable] = set()
        self._notes: dict[int, list[str]] = {}  # an arm's warnings, and its trial's restarts, for its next batch
        self._restarts: dict[int, int] = {}
        self._rehearsals: dict[Batch, Any] = {}
        self._written: set[str] = set()  # by the trials

    def run_tasks(
        self, tasks: Sequence[Task], batches: Sequence[Batch], settings: Settings, actors: int, on_outcome: OnOutcome
    ) -> None:
        """The engine's `run_tasks`, which hands over no outcome before the code behind it has been checked."""
        run = partial(run_tasks, settings=settings, actors=actors)
        first = self._first_checks(batches)
        is_here = settings.engine == "local" and min(settings.teams or 1, len(first) + len(tasks)) == 1
        watched = [
            replace(task, job=partial(self._jobs.watched, arm, task.job, is_here))
            for task, (arm, _) in zip(tasks, batches, strict=True)
        ]
        held: list[tuple[list[_Check], Callable[[], None]]] = []

        def take(index: int, outcome: Outcome) -> None:
            changed = outcome.result.pop(CHANGED, {})

            def hand_over() -> None:
                on_outcome(index, self._noted(batches[index][0], outcome, changed))

            if not (checks := self._later_checks(*batches[index], outcome, changed, is_here)):
                hand_over()
            elif is_here:
                self._run_checks(run, [(checks, hand_over)])
            else:  # until the teams have ended, and left room for others
                held.append((checks, hand_over))

        self._run_after(run, first, watched, take)
        if held:
            self._run_checks(run, held)

    def _run_checks(self, run: Callable[..., None], held: Sequence[tuple[list[_Check], Callable[[], None]]]) -> None:
        """Each list of checks has a function to call once they have all passed."""
        flat = [(place, check) for place, (checks, _) in enumerate(held) for check in checks]
        left, verdicts = [len(checks) for checks, _ in held], list[AgentError]()

        def take(index: int, outcome: Outcome) -> None:
            place, check = flat[index]
            try:
                check.judge(outcome)
            except AgentError as error:
                verdicts.append(error)
                raise
            left[place] -= 1
            if not left[place]:
                held[place][1]()

        try:
            run([Task(check.job) for _, check in flat], on_outcome=take)
        except AgentError as error:
            if error not in verdicts:
                error.args = (f"{error}\nThe batch itself ran to its end; this arose in an extra call. {_EXTRA_CALLS}",)
            raise

    def _run_after(
        self, run: Callable[..., None], checks: list[tuple[int, _Check]], tasks: list[Task], take: OnOutcome
    ) -> None:
        """The first checks share the tasks' teams, so that they start no processes of their own."""
        unjudged = dict(enumerate(checks))
        early: list[tuple[int, Outcome]] = []

        def sort(index: int, outcome: Outcome) -> None:
            if index < len(checks):
                unjudged[index][1].judge(outcome)
                del unjudged[index]
            else:
                early.append((index - len(checks), outcome))
            while early and not unjudged:
                take(*early.pop(0))

        try:
            run([*(Task(check.job) for _, check in checks), *tasks], on_outcome=sort)
        except StuckError:
            if not unjudged:
                raise
            for arm, _ in unjudged.values():  # a step of a trial may take longer than one of a small batch
                self._give_up(arm, "missed the deadline. Raise runtime.deadline.")
            run(tasks, on_outcome=take)
        except AgentError as error:
            if named := [file for file in sorted(self._written) if os.path.basename(file) + "'" in str(error)]:
                error.args = (f"{error}\nAn extra call had written {named[0]}. {_EXTRA_CALLS}",)
            raise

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
            return min(max(experiment.last_step // 30, trials.SHORTEST), trials.LONGEST, experiment.last_step)
        if any(map(may_stray_unseen, classes)):
            self._doubted.add(classes)
        return min(trials.LONGEST, experiment.last_step)

    def _first_checks(self, batches: Sequence[Batch]) -> list[tuple[int, _Check]]:
        short, rehearsals = [], []
        for arm, its_batches in groupby(batches, itemgetter(0)):
            _, replicas = next(its_batches)
            if steps := self._plan_trial(arm):
                short.append((arm, _Check(partial(self._jobs.trial, arm, steps), partial(self._judge, arm))))
            is_long = self._experiments[arm].last_step > trials.LONGEST
            if is_long and self._rounds(arm) and self._is_first("rehearsal", self._classes(arm)):
                job = partial(self._jobs.rehearsal, arm, _rehearsed(replicas))
                rehearsals.append((arm, _Check(job, partial(self._keep_rehearsal, (arm, replicas)))))
        return short + rehearsals

    def _rounds(self, arm: int) -> bool:
        return any(agent.rounds for agent in self._experiments[arm].users_agents.values())

    def _keep_rehearsal(self, batch: Batch, outcome: Outcome) -> None:
        self._rehearsals[batch] = outcome.result

    def _judge(self, arm: int, outcome: Outcome) -> None:
        self._restarts[arm] = self._restarts.get(arm, 0) + outcome.restarts
        for finding, agent, step, details in outcome.result:
            if finding in _FINDINGS:
                raise self._error(arm, agent, f" by step {step} of a trial", _reason(*_FINDINGS[finding], details))
            if finding == trials.INCONSISTENT:
                raise self._error(arm, agent, " by a trial", details)
            if finding == trials.DOUBTFUL:
                self._doubted.add(self._classes(arm))
            elif finding == trials.FAILED:
                self._give_up(arm, f"failed at step {step} ({details}). Let the code run in a batch of any size.")
        opened = {one for finding, *_, files in outcome.result if finding == trials.OPENED for one in files}
        self._written |= {file for file, is_written in opened if is_written}
        self._on_opened(opened)

    def _give_up(self, arm: int, reason: str) -> None:
        """Of the trial. A repeat can still show whether the results differ from run to run."""
        self._notes[arm] = [f"{_UNKNOWN} {reason}"]
        self._doubted.add(self._classes(arm))

    def _later_checks(
        self, arm: int, replicas: range, outcome: Outcome, changed: Changes, is_here: bool
    ) -> list[_Check]:
        names, hashes = frozenset(name for names in changed.values() for name in names), outcome.result["hash"]
        rehearsed = self._rehearsals.pop((arm, replicas), None)
        strayed = rehearsed is not None and _differ(replicas, hashes, _rehearsed(replicas), rehearsed)
        has_matched = rehearsed is not None and not strayed
        repeats = [self._repeated(arm, replicas)] if self._needs_repeat(arm, names, is_here, has_matched) else []
        if names & {*GENERATORS, UNSEEDED}:  # any replica may have drawn
            repeats.append(replicas)
        checks = [
            _Check(
                partial(self._jobs.repeat, arm, again), partial(self._compare, arm, replicas, hashes, again, changed)
            )
            for again in dict.fromkeys(repeats)
        ]
        if strayed:
            checks.append(_Check(partial(self._jobs.long_trial, arm, _beside(replicas)), partial(self._judge, arm)))
        return checks

    def _needs_repeat(self, arm: int, names: frozenset[str], is_here: bool, has_matched: bool) -> bool:
        """In this process, each arm starts from the variables that the arms before it have left.

        A rehearsal that `has_matched` settles a mere doubt.
        """
        classes, heir = self._classes(arm), arm if is_here and VARIABLES in names else None
        is_due = bool(names or classes in self._doubted) and self._is_first(classes, names, heir)
        return is_due and (bool(names) or not has_matched)

    def _repeated(self, arm: int, replicas: range) -> range:
        """Another batch, or the same one for code whose last bits may vary with it.

        It ends with the same replica, so that a file which each replica writes in turn ends up as it was.
        """
        if self._rounds(arm):
            return replicas
        return replicas[-1:] if len(replicas) > 1 else range(replicas.start, replicas.start + 2)[::-1]

    def _compare(self, arm: int, replicas: range, hashes: Any, again: range, changed: Changes, repeat: Outcome) -> None:
        if _differ(replicas, hashes, again, repeat.result["hash"]):
            culprit = max(changed, key=lambda agent: len(changed[agent]))
            raise self._error(arm, culprit, "", _reason(*_REPEATED, changed[culprit]))

    def _noted(self, arm: int, outcome: Outcome, changed: Changes) -> Outcome:
        users, notes = self._experiments[arm].users_agents, self._notes.pop(arm, [])
        notes += [
            f"{users[index].kind.__name__} uses {name}, which the study's seeds do not govern. Its batches came out "
            f"the same when run again, but other batches may not, and there are no checkpoints. {users[index].advice}"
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
