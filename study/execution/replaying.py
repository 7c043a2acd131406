"""Running one replica of a stored run again, and holding it against what was stored."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from coseed.attrdict import AttrDict
from coseed.config.loading import Study, select_arms
from coseed.config.sections import ALL_AGENTS
from coseed.errors import AgentError, InputError
from coseed.execution.data_files import DataFiles
from coseed.execution.running import with_users_code
from coseed.family import Experiment
from coseed.runtime.job import Job
from coseed.runtime.stepping import Stepper, Transcript
from coseed.runtime.user_code.variables import Variables
from coseed.runtime.user_code.watch import VARIABLES, watching
from coseed.storage.files import Arrays, read_arrays
from coseed.storage.layout import arm_file, batch_files
from coseed.storage.stored_study import StoredStudy, read_inputs, read_study, restore, upgrades
from coseed.user_code.modules import UsersCode

_UNKNOWN = "a fix in coseed that its changelog lists under results that change"
_UNREPEATABLE = "your code cannot be repeated, as when it reads the clock or replicas share its state"


class Replay(AttrDict):
    """One replica of a stored run, run again.

    Attributes
    ----------
    arm, replica
        Which it is.
    hash, stored_hash
        The hash of its trajectory now and then, as 16 hex digits. The second is None if the run never finished it.
    matches
        Whether the two are equal and the `agent`, if there is one, answered alone as it did in the team. It is None if
        only the stored hash is missing.
    causes
        Unless the hashes are equal, the likely reasons for that.
    differs_by
        If they are not, the first recorded step or episode at which the cost differs by more than round-off, or None.
    batch
        How many replicas were run. Code of yours that computes for a whole batch may need that batch for its last bits.
    agent
        The name of the agent that was run alone, or None. Agents that are packed into one object run together.
    calls
        How many observations it was sent.
    strayed_at
        The first step at which it answered otherwise than in the team, or None.
    """

    arm: str
    replica: int
    hash: str
    stored_hash: str | None
    matches: bool | None
    causes: list[str]
    differs_by: int | None
    batch: int
    agent: str | None
    calls: int
    strayed_at: int | None


def _arm_index(stored: StoredStudy, name: str | None) -> int:
    names = [arm.name for arm in stored.arms]
    arms = stored.arms if name is None else select_arms(stored.arms, [name])
    if name not in names and len(arms) > 1:
        raise InputError(f"--arm: there are {len(arms):,} arms to choose from. Name one, such as {arms[0].name!r}.")
    return names.index(name if name in names else arms[0].name)


def _index_of(experiment: Experiment, agent: int) -> int:
    agents = experiment.groups[-1].stop
    if not 1 <= agent <= agents:
        raise InputError(f"--agent: there is no agent {agent}. Name one from 1 to {agents:,}.")
    return next(index for index, group in enumerate(experiment.groups) if agent - 1 in group)


class StoredReplica:
    """One replica of the run in a folder, which is only read. Nothing is imported or run before `replay`."""

    def __init__(self, folder: Path, arm: str | None, replica: int) -> None:
        self._folder, self._stored, self._replica = folder, read_study(folder), replica
        self._index = _arm_index(self._stored, arm)
        self._arm = self._stored.arms[self._index]
        if replica not in range(count := self._arm.spec.replicas):
            raise InputError(f"--replica: there is no replica {replica}. Name one from 0 to {count - 1:,}.")
        self._batch = next(batch for batch in self._arm.batches if replica in batch)

    def _row(self, names: list[str]) -> Arrays:
        """The replica's part of its arm's file or else of its batch's, and nothing if it was never finished."""
        files = (arm_file(self._index), 0), (batch_files(self._index, self._batch.start)[0], self._batch.start)
        for name, first in files:
            if (self._folder / name).exists():
                arrays = read_arrays(self._folder / name, ["hash"], [*names, "steps"])
                steps = arrays.pop("steps", [self._arm.length])[-1]
                if steps == self._arm.length and self._replica - first < len(arrays["hash"]):  # or it is being extended
                    return {key: array[self._replica - first] for key, array in arrays.items()}
        return {}

    def replay(self, agent: int | None, stop_at: int | None) -> Replay:
        study = restore(self._stored, read_inputs(self._folder, self._stored))
        with with_users_code(replace(study, arms=[study.arms[self._index]])) as (study, code):
            spec, family = study.arms[0].spec, study.family
            if agent is not None and spec.runtime.packing == ALL_AGENTS:
                spec = spec.with_runtime(agents_per_actor=1)
            experiment = family.prepare(spec, study.context)
            experiment.go_on_from(self._arm.get("earlier", ()))
            if stop_at is not None and not 0 <= stop_at <= experiment.last_step:
                last = experiment.last_step
                raise InputError(f"--stop-at: the run has no {family.unit} {stop_at}. It ends at {last:,}.")
            index = None if agent is None else _index_of(experiment, agent)
            changes = list(self._changes(experiment, study, code))
            return self._compared(experiment, self._row(list(family.measures)), changes, index, stop_at)

    def _job(self, experiment: Experiment, batch: range) -> Job:
        if not experiment.live:
            return experiment.job(batch)
        if not (record := self._row(list(experiment.live.recorded))):
            raise InputError(f"--replica: replica {self._replica} was live and never finished, so it has no record.")
        return experiment.live.replay(self._replica, record)

    def _compared(
        self, experiment: Experiment, then: Arrays, changes: list[str], index: int | None, stop_at: int | None
    ) -> Replay:
        users = experiment.users_agents
        changed = watching(Variables([user.kind for user in users.values()]))
        kind = users[index].kind if index is not None and index in users else None
        # Products over a batch may round in another way for another number of rows.
        may_round = len(self._batch) > 1 and any(user.rounds for user in users.values())
        for batch in [range(self._replica, self._replica + 1), *[self._batch] * may_round]:
            job = self._job(experiment, batch)
            transcript = None if index is None else Transcript(job, index)
            try:
                arrays = Stepper(transcript.job if transcript else job).result()
            except AgentError:
                if transcript and stop_at is not None:  # what led up to a failure is worth a look
                    transcript.run_alone(stop_at, kind)
                raise
            now = {key: arrays[key][batch.index(self._replica)] for key in ("hash", *then) if key in arrays}
            if not (differs := bool(then) and now["hash"] != then["hash"]):
                break
        causes = changes + [_use_of(name) for name in changed()] or [_UNREPEATABLE] * bool(users) + [_UNKNOWN]
        if transcript and stop_at is not None and all(seen.step < stop_at for seen in transcript.observations):
            raise InputError(f"--stop-at: {transcript.name} is not called at {stop_at} or later. Stop sooner.")
        strayed_at = transcript.run_alone(stop_at, kind) if transcript else None
        return Replay(
            arm=self._arm.name,
            replica=self._replica,
            hash=f"{int(now['hash']):016x}",
            stored_hash=f"{int(then['hash']):016x}" if then else None,
            matches=False if differs or strayed_at is not None else bool(then) or None,
            causes=causes if differs else [],
            differs_by=_departure(then, now, experiment) if differs else None,
            batch=len(batch),
            agent=transcript.name if transcript else None,
            calls=len(transcript.observations) if transcript else 0,
            strayed_at=strayed_at,
        )

    def _changes(self, experiment: Experiment, study: Study, code: UsersCode) -> Iterator[str]:
        """What is no longer as it was when the run began."""
        stored = self._stored
        if stored.get("revisions", [0] * len(stored.arms))[self._index] != experiment.revision:
            yield "its learner has been mended since the run"
        files = code.changed_since({name: stored.code[name] for name in code.checksums() if name in stored.code})
        files += DataFiles(study.context.folder, stored.get("data", {})).changed()
        yield from (f"{file} has been edited since the run" for file in files)
        yield from upgrades(stored)


def _use_of(name: str) -> str:
    return f"your code changes {name}" if name == VARIABLES else f"your code uses {name}, which the seeds do not govern"


def _departure(then: Arrays, now: Arrays, experiment: Experiment) -> int | None:
    alike = [np.isclose(then[name], now[name], 1e-9, 0, equal_nan=True) for name in now.keys() - {"hash"}]
    points = np.flatnonzero(~np.all(alike, axis=0))
    return int(experiment.arrays()["steps"][points[0]]) if len(points) else None
