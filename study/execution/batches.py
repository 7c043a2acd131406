"""Running the batches of a study that a store does not hold yet, and joining them into arms."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np

from coseed.analysis.standing import Watch, standing
from coseed.config.loading import Study
from coseed.config.sections import Spec
from coseed.execution import Progress
from coseed.execution.vetting import WARNINGS, Batch, Vetting
from coseed.family import Experiment
from coseed.runtime.engines.ray.session import ray_session
from coseed.runtime.job import Settings
from coseed.runtime.scheduler import Outcome, Task, check_resources
from coseed.runtime.user_code.opened_files import Opened
from coseed.storage.files import Arrays
from coseed.storage.folder import MemoryStore
from coseed.storage.stored_study import StoredArm


def batch_size(spec: Spec, experiment: Experiment, arms: int) -> int:
    """The size asked for; otherwise equal batches, as large as pays, and enough for every team asked for."""
    if spec.runtime.batch:
        return spec.runtime.batch
    count = max(-(-spec.replicas // experiment.largest_batch), -(-(spec.runtime.teams or 1) // arms))
    return -(-spec.replicas // count)


def check_room(study: Study, experiments: Sequence[Experiment], sizes: Sequence[int]) -> None:
    """Refuse a study that this machine or its cluster cannot run, before anything is written or replaced."""
    needs: dict[Settings, tuple[int, int]] = {}
    for arm, experiment, size in zip(study.arms, experiments, sizes, strict=True):
        actors, jobs = needs.get(settings := arm.spec.runtime.settings(), (0, 0))
        needs[settings] = max(actors, experiment.actors), jobs + -(-arm.spec.replicas // size)
    for settings, (actors, jobs) in needs.items():
        check_resources(settings, actors, jobs)


def _join(parts: Sequence[Arrays], occasional: tuple[str, ...]) -> Arrays:
    """Apart from the `occasional`, an array is left out unless all batches have it, with rows of one shape.

    A batch of an earlier version may lack one, and what users' agents offer may differ between replicas.
    """
    found = Counter((name, array.shape[1:]) for part in parts for name, array in part.items())
    names = [name for (name, _), count in found.items() if count == len(parts) or name.startswith(occasional)]
    joined = {name: np.concatenate([part[name] for part in parts if name in part]) for name in names}
    totals = {name: np.asarray(joined[name].sum()) for name in ("seconds", "restarts")}
    return joined | totals | {"processes": np.unique(joined["processes"])}


class Batches:
    """The batches of a study that are still to run. `on_arm` gets each arm's index and arrays once it is stored."""

    def __init__(
        self,
        study: Study,
        experiments: Sequence[Experiment],
        stored: Sequence[StoredArm],
        store: MemoryStore,
        on_arm: Callable[[int, Arrays], None],
    ) -> None:
        self._study, self._experiments, self._store, self._on_arm = study, experiments, store, on_arm
        unfinished = {index: arm for index, arm in enumerate(stored) if not store.has_finished(index, arm)}
        # An arm that is extended by replicas has its first ones in its file.
        self._kept = {index: arm.get("kept", 0) * store.has((index, None)) for index, arm in unfinished.items()}
        self._replicas = {
            index: [batch for batch in arm.batches if batch.start >= self._kept[index]]
            for index, arm in unfinished.items()
        }
        self._missing = {
            arm: {batch for batch in batches if not store.has((arm, batch.start))}
            for arm, batches in self._replicas.items()
        }
        self._stored, self._lock = stored, threading.RLock()  # each team reports from its own thread
        self._watch: Watch | None = None

    def run(self, progress: Progress, watch: Watch | None, on_opened: Callable[[Opened], None]) -> None:
        self._watch = watch
        groups: dict[Settings, list[Batch]] = {}
        for arm, missing in self._missing.items():
            if not missing:
                self._finish_arm(arm, {})
            for batch in sorted(missing, key=lambda batch: batch.start):
                groups.setdefault(self._study.arms[arm].spec.runtime.settings(), []).append((arm, batch))
        total = sum(self._experiments[arm].last_step * len(batch) for group in groups.values() for arm, batch in group)
        reached: dict[Batch, int] = {}
        done = 0

        def on_step(batch: Batch, step: int) -> None:
            nonlocal done
            with self._lock:
                done += (step - reached.get(batch, 0)) * len(batch[1])
                reached[batch] = step
                progress(done / total)

        vettings = {  # first, since compiling builds learners
            settings: Vetting(self._study, self._experiments, group, settings, on_opened)
            for settings, group in groups.items()
        }
        self._compile()
        with ExitStack() as stack:
            addresses = [settings.address for settings in groups if settings.engine == "ray"]
            may_repeat = any(self._experiments[arm].users_agents for arm in self._missing)
            if len(addresses) > 1 or (addresses and may_repeat):
                stack.enter_context(ray_session(addresses[0]))
            for settings, group in groups.items():
                tasks = [self._task(batch, partial(on_step, batch)) for batch in group]
                stack.callback(vettings[settings].note_changes)
                vettings[settings].run(tasks, partial(self._take, group))
        if done < total:  # a plant's last round may stand for many steps
            progress(1.0)

    def _compile(self) -> None:
        """Beforehand, if other processes will need the kernels, or to share a first run's wait among the cores."""
        from coseed.numerics.jit import has_compiled
        from coseed.runtime.compiling import compiled_side_by_side

        with compiled_side_by_side():
            for arm in self._missing:
                runtime, experiment = self._study.arms[arm].spec.runtime, self._experiments[arm]
                is_first_run = has_compiled() and not experiment.users_agents  # theirs is called alike in every run
                if runtime.engine == "ray" or (runtime.teams or 1) > 1 or is_first_run:
                    experiment.compile()

    def _task(self, batch: Batch, on_step: Callable[[int], None]) -> Task:
        (arm, replicas), store = batch, self._store
        part = (arm, replicas.start)
        job = partial(self._experiments[arm].job, replicas)
        saving = partial(store.save_checkpoint, part), partial(store.checkpoint, part)
        on_figures = self._watch and partial(self._show, arm, replicas)
        continuable = store.path is not None and self._stored[arm].is_continuable
        return Task(job, on_step, *saving, on_figures, continuable, self._experiments[arm].fork_at)

    def _show(self, arm: int, replicas: range, curves: Arrays | None) -> None:
        """Of the batches that run side by side, the first speaks for its arm."""
        with self._lock:
            if self._watch and replicas.start == min(batch.start for batch in self._missing[arm]):
                finished = self._stored[arm].spec.replicas - sum(map(len, self._missing[arm]))
                self._watch(standing(self._stored[arm], finished, curves))

    def _take(self, group: Sequence[Batch], index: int, outcome: Outcome) -> None:
        arm, replicas = group[index]
        arrays = outcome.result | {
            "seconds": np.array([outcome.seconds]),
            "restarts": np.array([outcome.restarts]),
            "processes": np.array(outcome.processes),
        }
        self._store.keep_fork((arm, replicas.start), outcome.fork, outcome.seconds)
        if len(self._missing[arm]) > 1:
            common = self._experiments[arm].arrays() if self._store.path and not replicas.start else {}
            self._store.write((arm, replicas.start), arrays | common)  # so that it can be read as it is
        else:
            self._finish_arm(arm, {replicas: arrays})
        with self._lock:
            self._missing[arm].remove(replicas)  # only now: other teams still hand in their work if that failed

    def _finish_arm(self, arm: int, at_hand: dict[range, Arrays]) -> None:
        store, batches, experiment = self._store, self._replicas[arm], self._experiments[arm]
        parts, common = [store.read((arm, None))] if self._kept[arm] else [], experiment.arrays()
        parts += [at_hand.get(batch) or store.read((arm, batch.start)) for batch in batches]
        parts = [{name: np.atleast_1d(part[name]) for name in part if name not in common} for part in parts]
        arrays = _join(parts, (WARNINGS, *experiment.occasional_arrays)) | common
        store.write((arm, None), arrays)
        for batch in batches:
            store.discard((arm, batch.start))
        self._on_arm(arm, arrays)
        if self._watch:
            with self._lock:
                self._watch(standing(self._stored[arm], len(arrays["hash"]), arrays))
