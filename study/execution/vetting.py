"""Stopping users' code whose results depend on the batch, or on randomness that no seed governs.

The check is a rehearsal. One replica of an arm's first batch, and one of its last, are run beforehand to the horizon,
in a batch of their own and from an untouched copy of the code. The run must then give them the same trajectories.
Unless the run stays in this process, the rehearsals have processes of their own. If the code uses libraries,
`vetting_libraries` checks the rehearsals in turn.

Two trials go with it. A short one, for each class and set of options, stops most faulty code before any time is spent,
and tries its checkpoints. A long one runs a whole batch again where a rehearsal cannot settle the matter: if the code
has drawn numbers that no seed governs, if the rehearsal has failed, or if it differs by what may be round-off.
"""

import os
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from coseed.config.loading import Study
from coseed.errors import AgentError, StuckError
from coseed.execution.vetting_jobs import VettingJobs
from coseed.execution.vetting_libraries import Rehearsal, UncheckedError, first_unrepeatable
from coseed.family import Experiment
from coseed.numerics.arrays import Floats
from coseed.runtime.job import Job, Settings
from coseed.runtime.scheduler import Outcome, Task, run_tasks
from coseed.runtime.user_code.environment import environment_restored
from coseed.runtime.user_code.opened_files import Opened
from coseed.runtime.user_code.trials import (
    BATCHED,
    FAILED,
    REPEATED,
    SHORTEST,
    TRIAL,
    UNREPEATABLE,
    Comparison,
    Verdict,
)
from coseed.runtime.user_code.watch import CHANGED, GENERATORS, PLANT, UNSEEDED, VARIABLES

Batch = tuple[int, range]  # an arm, and some of its replicas
Changes = Mapping[int, Sequence[str]]  # what each watched agent has changed
OnOutcome = Callable[[int, Outcome], None]
_WIDE, _NARROW = range(4), range(1, 3)  # which differ in size, in their first and last replica, and in every row
WARNINGS = "warnings"  # the array that a batch gains if there are any
_TRIAL_STEPS = 100
_DOUBLE, _SINGLE = 1e-12, 1e-5  # relative gaps between actions that round-off may explain
_SAME_REGRET = 1e-6
_RANDOMNESS = f"{UNSEEDED}, or the clock"
_SHARED = "state that replicas share, such as a cache or an attribute that is changed in place"
_SALT = "the hash of a text, the order of a set of texts"
_INHERITED = "inherited"
_FINDINGS = {
    UNREPEATABLE: (
        "acts differently when it is run twice on the same data, once by way of a checkpoint",
        f"state that a checkpoint does not hold, {_RANDOMNESS}",
    ),
    BATCHED: (
        "acts differently for one replica in two different batches",
        f"{_SHARED}, rows that are mixed, or an unseeded draw when its module is imported",
    ),
    REPEATED: ("gave another result when a replica was run again", f"{_SHARED}, {_SALT}, {_RANDOMNESS}"),
    _INHERITED: (
        "gave another result when a replica was run again in a new process",
        f"{_SHARED}, which a library keeps from another replica, another arm or an earlier run, or else {_SALT}, "
        f"{_RANDOMNESS}",
    ),
}


class _Check(NamedTuple):
    """A trial of an arm, and what to do with its outcome if it ends without a finding."""

    arm: int
    job: Callable[[], Job]
    on_passed: Callable[[Outcome], None] = lambda outcome: None


def _rehearsed(first: range, last: range, rounds: bool) -> range:
    """A small batch, in reverse order, that has the last replica of both these batches.

    For code that `rounds` it has another size than they have, and two rows at least, since some cannot take one.
    """
    if apart := last[-1] - first[-1]:
        return range(last[-1] + apart * (rounds and len(first) == 2), first[-1] - 1, -apart)
    size = 2 if rounds else 1
    return first[::-1][:size] if len(first) > size else range(first.stop, first.start - size, -1)


def _next_to(batch: range) -> range:
    return range(batch.start + 1, batch.stop + 1, batch.step)


def _in_other_company(batch: range) -> tuple[range, range]:
    """Two batches of the same size, which keep only its first replica and only its last in their rows."""
    apart = len(batch)
    return range(batch[0], batch[0] + apart**2, apart), range(batch[-1], batch[-1] + apart**2, apart)[::-1]


def _is_round_off(regret: Floats, other: Floats) -> bool:
    with np.errstate(invalid="ignore"):  # a replica that has diverged
        steps, others = np.diff(regret, prepend=0), np.diff(other, prepend=0)
        return np.allclose(steps, others, _SAME_REGRET, _SAME_REGRET * np.median(np.abs(steps)))


class Vetting:
    """Runs batches that have the same `settings`, and hands over no outcome before it has been checked.

    To be made before any agent is built. `on_opened` is told the files that the code opens in each trial.
    """

    def __init__(
        self,
        study: Study,
        experiments: Sequence[Experiment],
        batches: Sequence[Batch],
        settings: Settings,
        on_opened: Callable[[Opened], None],
    ) -> None:
        self._study, self._batches, self._on_opened = study, batches, on_opened
        self._experiments = {arm: experiments[arm] for arm, _ in batches}
        self._is_here = settings.engine == "local" and min(settings.teams or 1, len(batches)) == 1
        self._jobs = VettingJobs(self._experiments, settings, self._is_here)
        actors = max(experiment.actors for experiment in self._experiments.values())
        settings = replace(settings, teams=1) if self._is_here else settings  # the trials run where the batches do
        self._run = partial(run_tasks, settings=settings, actors=actors)
        self._run_trials = partial(self._run, actors=1 if self._jobs.packs_trials else actors, afresh=True)
        shares_processes = self._is_here or len(self._experiments) > 1  # with the run, or with other arms' rehearsals
        self._through_libraries, self._deadline = shares_processes and self._jobs.uses_libraries(), settings.deadline
        self._rehearsed: dict[Batch, range] = {}
        self._rehearsals: dict[int, Outcome] = {}  # of the arms in which it has not failed
        self._opened, self._warned = Opened(), set[str]()
        self._notes: dict[int, str] = {}  # an arm's warning, and its trials' restarts, for its next batch
        self._restarts = dict.fromkeys(self._experiments, 0)

    def run(self, tasks: Sequence[Task], on_outcome: OnOutcome) -> None:
        """The engine's `run_tasks`, for a task a batch."""
        held: list[tuple[_Check, int, Outcome]] = []

        def release() -> None:
            self._run_checks([check for check, *_ in held])
            while held:
                _, index, outcome = held.pop(0)
                on_outcome(index, self._noted(self._batches[index][0], outcome))

        def take(index: int, outcome: Outcome) -> None:
            if check := self._long_trial(*self._batches[index], outcome):
                held.append((check, index, outcome))
                if self._is_here:  # other teams would have to end first, to leave room
                    release()
            else:
                on_outcome(index, self._noted(self._batches[index][0], outcome))

        jobs = [partial(self._jobs.batch, arm, task.job) for task, (arm, _) in zip(tasks, self._batches, strict=True)]
        checks = self._first_checks()
        undone = environment_restored if checks and self._is_here else nullcontext
        for together in [[check] for check in checks] if self._is_here else [checks]:
            with undone():
                self._run_checks(together)
        if self._through_libraries and self._rehearsals:
            self._check_libraries()
        try:
            with undone():  # for the checks of the next run
                self._run([replace(task, job=job) for task, job in zip(tasks, jobs, strict=True)], on_outcome=take)
        except AgentError as error:
            written = sorted(file for file, is_written in self._opened if is_written)
            if named := [file for file in written if os.path.basename(file) + "'" in str(error)]:
                error.args = (f"{error}\nAn extra call had written {named[0]}. coseed checks code by calling copies.",)
            raise
        release()

    def note_changes(self) -> None:
        """To be called when the run ends, so that the next run's copies are untouched by this one too."""
        self._jobs.code.note_changes()

    def _first_checks(self) -> list[_Check]:
        trials: dict[Hashable, _Check] = {}
        rehearsals, classes = [], set[frozenset[type]]()
        for arm, its_batches in groupby(self._batches, itemgetter(0)):
            experiment, batches = self._experiments[arm], list(its_batches)
            if not (users := experiment.users_agents.values()) or experiment.live:
                continue
            narrow = _rehearsed(batches[0][1], batches[-1][1], self._rounds(arm))
            self._rehearsed |= dict.fromkeys((batches[0], batches[-1]), narrow)
            if self._through_libraries and self._is_here:  # to leave in them what another replica would
                rehearsals.append(_Check(arm, partial(self._jobs.trial, arm, [_next_to(narrow)])))
            job = partial(self._jobs.trial, arm, [narrow])
            rehearsals.append(_Check(arm, job, partial(self._rehearsals.__setitem__, arm)))
            if all(agent.has_actions for agent in users):
                kinds, last = frozenset(agent.kind for agent in users), experiment.last_step
                steps = min(max(last // 30, SHORTEST) if kinds in classes else last, last, _TRIAL_STEPS)
                trials.setdefault((self._options(arm), self._study.arms[arm].variant), self._short_trial(arm, steps))
                classes.add(kinds)
        return [*trials.values(), *rehearsals]

    def _options(self, arm: int) -> Hashable:
        users, fingerprint = self._experiments[arm].users_agents.values(), self._study.context.fingerprint
        return frozenset((agent.kind, fingerprint(agent.options)) for agent in users)

    def _check_libraries(self) -> None:
        narrow, arms = {arm: batch for (arm, _), batch in self._rehearsed.items()}, sorted(self._rehearsals)
        job = partial(self._jobs.trial, elsewhere=True)
        rehearsals = [
            Rehearsal(job(arm, [_next_to(narrow[arm])]), job(arm, [narrow[arm]]), self._rehearsals[arm]) for arm in arms
        ]
        # The new process begins with another arm than the rehearsals did, and other options, to fill a cache anew.
        first = self._options(arms[0])
        order = sorted(range(len(arms)), key=lambda place: (self._options(arms[place]) == first, -place))
        try:
            if (place := first_unrepeatable(rehearsals, order, self._deadline)) is not None:
                raise self._error(arms[place], Verdict(_INHERITED), rehearsals[place].outcome.result[CHANGED])
        except UncheckedError as error:
            note = f"failed in a new process ({error}). Make such objects in your class's __init__, not before."
            self._notes = dict.fromkeys(arms, note) | self._notes

    def _rounds(self, arm: int) -> bool:
        return any(agent.rounds for agent in self._experiments[arm].users_agents.values())

    def _short_trial(self, arm: int, steps: int) -> _Check:
        comparisons = []
        for index, agent in self._experiments[arm].users_agents.items():
            comparisons.append(Comparison(index, 0, 1, BATCHED, _SINGLE if agent.rounds else _DOUBLE))
            comparisons.append(Comparison(index, 1, 2, UNREPEATABLE, _DOUBLE))
        comparisons.sort(key=lambda comparison: comparison.finding == BATCHED)  # which would follow from the other
        return _Check(arm, partial(self._jobs.trial, arm, [_WIDE, _NARROW, _NARROW], comparisons, steps))

    def _long_trial(self, arm: int, replicas: range, outcome: Outcome) -> _Check | None:
        """Hold a batch against its rehearsal. Returns the trial that it still needs, if any."""
        changed: Changes = outcome.result.get(CHANGED, {})
        is_due = any(name != VARIABLES for names in changed.values() for name in names)
        batches, comparisons = [replicas], []
        if (narrow := self._rehearsed.get((arm, replicas))) and (rehearsal := self._rehearsals.get(arm)):
            rows = [(replicas.index(replica), row) for row, replica in enumerate(narrow) if replica in replicas]
            run, rehearsed = outcome.result, rehearsal.result
            strayed = [(one, other) for one, other in rows if run["hash"][one] != rehearsed["hash"][other]]
            if strayed and not self._rounds(arm):
                raise self._error(arm, Verdict(REPEATED), changed, rehearsed[CHANGED])
            measure = "regret" if "regret" in run else "cost"
            if not all(_is_round_off(run[measure][one], rehearsed[measure][other]) for one, other in strayed):
                is_due, batches = True, [replicas, narrow, *_in_other_company(narrow)]
                # Round-off may depend on the size of a batch, and grow from there, but not on who else is in it.
                for index in self._experiments[arm].users_agents:
                    comparisons += [Comparison(index, 0, 1, BATCHED, _SINGLE, may_grow=True)]
                    comparisons += [Comparison(index, 1, other, BATCHED, _SINGLE) for other in (2, 3)]
        elif narrow:
            is_due = True

        def compare(again: Outcome) -> None:
            is_unexplained = bool(comparisons) and Verdict(*again.result[TRIAL]).is_exact
            if is_unexplained or not np.array_equal(again.result["hash"], outcome.result["hash"]):
                raise self._error(arm, Verdict(REPEATED), changed)

        return _Check(arm, partial(self._jobs.trial, arm, batches, comparisons), compare) if is_due else None

    def _run_checks(self, checks: Sequence[_Check]) -> None:
        """A trial that cannot be finished is no reason to stop the code, so it leaves a warning."""
        unjudged = dict(enumerate(checks))

        def judge(index: int, outcome: Outcome) -> None:
            (arm, _, on_passed), verdict = unjudged.pop(index), Verdict(*outcome.result[TRIAL])
            self._restarts[arm] += outcome.restarts
            self._opened.update(verdict.opened)
            self._on_opened(set(verdict.opened))
            if verdict.finding == FAILED:
                remedy = "Let the code run more than once, and in a batch of any size."
                self._notes.setdefault(arm, f"failed at step {verdict.step} ({verdict.error}). {remedy}")
            elif verdict.finding:
                raise self._error(arm, verdict, outcome.result[CHANGED])
            else:
                on_passed(outcome)

        try:
            if checks:
                self._run_trials([Task(check.job) for check in checks], on_outcome=judge)
        except StuckError:  # a step of a trial may take longer than one of a small batch
            self._notes |= {check.arm: "missed the deadline. Raise runtime.deadline." for check in unjudged.values()}

    def _noted(self, arm: int, outcome: Outcome) -> Outcome:
        """The outcome with its warnings, which stay with the results."""
        users, result = self._experiments[arm].users_agents, dict(outcome.result)
        notes = [
            f"{users[index].kind.__name__} uses {name}, which the study's seeds do not govern. Its batches came out "
            f"the same when run again, but other batches may not, and there are no checkpoints. {users[index].advice}"
            for index, names in result.pop(CHANGED, {}).items()
            for name in names
            if name in GENERATORS
        ]
        if arm in self._notes:
            notes.append(f"Whether the results depend on the batch is not known: a trial {self._notes.pop(arm)}")
        if notes := list(dict.fromkeys(notes)):
            result[WARNINGS] = np.array(notes)
        for note in notes:
            if note not in self._warned:
                self._warned.add(note)
                warnings.warn(note, stacklevel=1)
        restarts, self._restarts[arm] = self._restarts[arm], 0
        return replace(outcome, result=result, restarts=outcome.restarts + restarts)

    def _error(self, arm: int, verdict: Verdict, *changes: Changes) -> AgentError:
        """What was seen to change is a likelier cause than the usual one."""
        what, cause = _FINDINGS[str(verdict.finding)]
        suspect, changed = max((each for one in changes for each in one.items()), key=lambda each: len(each[1]))
        if generators := [name for name in changed if name != VARIABLES]:
            cause = f"its use of {' and '.join(generators)}, which the study's seeds do not govern"
        elif changed:
            cause = f"that it changes {VARIABLES}, in this run or an earlier one"
        elif any(is_written for _, is_written in self._opened):
            cause = f"that it reads back a file which it writes, or else {cause}"
        experiment, index = self._experiments[arm], verdict.agent if verdict.step else suspect
        agent = experiment.users_agents[index]
        name = "the simulator" if index == PLANT else experiment.job(range(1)).names[index]
        when = f" by step {verdict.step} of a trial" if verdict.step else ""
        where = f" (In arm {self._study.arms[arm].name!r}.)" if len(self._study.arms) > 1 else ""
        return AgentError(
            f"{name} was stopped{when}: {agent.title or agent.kind.__name__} {what}, so its results could not be "
            f"repeated. The likely cause is {cause}. {agent.advice}{where}"
        )
