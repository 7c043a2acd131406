"""Running jobs to their end: side by side where there is room, with checkpoints and restarts."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from queue import Empty, Queue, SimpleQueue
from time import monotonic
from typing import Any

from coseed.errors import AgentError, InputError, ProcessLostError, RunError, memory_explained
from coseed.runtime.checkpoint import Checkpoint, unseal
from coseed.runtime.engines import local
from coseed.runtime.engines.base import POLL_SECONDS, Engine, LiveGroup, ProcessGroup, Workload
from coseed.runtime.engines.ray import engine as ray_engine
from coseed.runtime.job import EngineName, Job, Settings
from coseed.runtime.live.record import Record
from coseed.runtime.loop import Lockstep
from coseed.runtime.system.signals import signals_held
from coseed.runtime.wire.codec import decode

ENGINES: Mapping[EngineName, Engine] = {"local": local, "ray": ray_engine}
TIME_SLICE_SECONDS = 0.25  # between reports of progress
_log = logging.getLogger("coseed")


@dataclass(frozen=True)
class Outcome:
    """What a finished job gives back.

    Attributes
    ----------
    result
        What the plant's ``result()`` returned. Lists have become tuples, and arrays are read-only.
    seconds : float
        The time spent on steps, without the start-up.
    processes : tuple of str
        The processes that held the plant or an agent, each as "host:pid".
    restarts : int
        How often the job started again because a process was lost.
    fork : bytes
        The checkpoint from which a longer job can go on, if a study asked for it and there is one.
    """

    result: Any
    seconds: float
    processes: tuple[str, ...]
    restarts: int = 0
    fork: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class Task:
    """A job that is made when its turn comes, and what to do with its progress and its checkpoints.

    `on_figures` is told the newest of what the plant has measured. A job that is `continuable` hands in its fork: the
    checkpoint at its end, or else just before the step `fork_at`, from which on a longer job would differ.
    """

    job: Callable[[], Job]
    on_step: Callable[[int], None] = lambda step: None
    on_checkpoint: Callable[[bytes], None] = lambda checkpoint: None
    last_checkpoint: Callable[[], bytes | None] = lambda: None
    on_figures: Callable[[Any], None] | None = None
    continuable: bool = False
    fork_at: int | None = None


@dataclass
class _UnstoppedError(Exception):
    """A live job took all its steps, but its machinery could not be stopped."""

    cause: str
    outcome: Outcome


def _drive_live(group: ProcessGroup, job: Job, task: Task, settings: Settings) -> Outcome:
    """It is never started again, so its checkpoints hold only what it has measured."""
    if not isinstance(group, LiveGroup):
        raise InputError('runtime.engine: a live plant needs a process of its own. Use "ray".')
    newest, record, saved_at = Checkpoint(None, {}, 0.0, 0), Record(), monotonic()

    def save() -> None:
        so_far: Any = newest.so_far
        task.on_checkpoint(newest._replace(so_far=so_far and so_far | record.arrays()).sealed())

    def on_news(step: int, so_far: Any) -> None:
        nonlocal newest, saved_at
        newest = newest._replace(step=step, so_far=so_far)
        task.on_step(step)
        if task.on_figures:
            task.on_figures(so_far)
        if monotonic() - saved_at >= settings.checkpoint_every:
            save()
            saved_at = monotonic()

    try:
        finished, restarts = group.run_live(job, on_news, record)
    except BaseException:
        save()
        raise
    result, seconds, processes, unstopped = decode(finished)
    outcome = Outcome(result, seconds, processes, restarts)
    if unstopped:
        raise _UnstoppedError(unstopped, outcome)
    return outcome


def _drive(group: ProcessGroup, task: Task, settings: Settings, stopping: threading.Event) -> Outcome:
    job, checkpoint = task.job(), task.last_checkpoint()
    if job.live:
        return _drive_live(group, job, task, settings)
    time_slice = min(TIME_SLICE_SECONDS, settings.checkpoint_every)
    restarts = 0
    while True:
        try:
            group.start(job, None if checkpoint is None else unseal(checkpoint))
            if task.continuable and task.fork_at is not None:
                group.call(Lockstep.fork_at, task.fork_at)
            saved_at = monotonic()
            while not stopping.is_set():
                step, over = group.call(Lockstep.advance, time_slice)
                task.on_step(step)
                if task.on_figures:
                    task.on_figures(group.call(Lockstep.so_far, -1))
                if over:
                    fork = group.call(Lockstep.fork) if task.continuable else b""
                    result, seconds, processes = decode(group.call(Lockstep.finish))
                    return Outcome(result, seconds, processes, restarts, fork)
                if monotonic() - saved_at >= settings.checkpoint_every:
                    if sealed := group.call(Lockstep.save):
                        checkpoint = sealed
                        task.on_checkpoint(checkpoint)
                    saved_at = monotonic()
            raise CancelledError
        except ProcessLostError as error:
            if restarts == settings.max_restarts:
                raise RunError(f"{error}. Its team has used all {restarts} of runtime.max_restarts.") from error
            restarts += 1
            origin = "last checkpoint" if checkpoint else "first step"
            _log.warning(
                "%s. Its team restarts from its %s (%d of %d).", error, origin, restarts, settings.max_restarts
            )
            group.close()


def check_resources(settings: Settings, actors: int, jobs: int) -> None:
    """Raise the InputError that `run_tasks` would. Starts no Ray, though it attaches to a cluster."""
    ENGINES[settings.engine].check(Workload(settings, actors, jobs))


@memory_explained()
def run_tasks(
    tasks: Sequence[Task],
    settings: Settings,
    actors: int,
    on_outcome: Callable[[int, Outcome], None],
    afresh: bool = False,
) -> None:
    """Run tasks of at most `actors` agent processes each, and hand over each outcome in this thread."""
    stopping, workload = threading.Event(), Workload(settings, actors, len(tasks), afresh)
    with ENGINES[settings.engine].process_groups(workload, stopping) as groups:
        if isinstance(groups[0], local.LocalGroup):  # in this thread, for debuggers and profilers
            for index, task in enumerate(tasks):
                on_outcome(index, _drive(groups[0], task, settings, stopping))
            return
        waiting: Queue[tuple[int, Task]] = Queue()
        for entry in enumerate(tasks):
            waiting.put(entry)
        ended: SimpleQueue[tuple[int, Outcome] | BaseException] = SimpleQueue()

        def work(group: ProcessGroup) -> None:
            """Only this thread touches the group, so nothing can start a process after it has closed it."""
            try:
                while not stopping.is_set():
                    index, task = waiting.get_nowait()
                    ended.put((index, _drive(group, task, settings, stopping)))
            except (Empty, CancelledError):
                pass
            except _UnstoppedError as error:
                ended.put(AgentError(error.cause))  # first, or the last outcome would end the wait as a success
                ended.put((index, error.outcome))
            except BaseException as error:
                ended.put(error)
            finally:
                group.close()

        pool, left = ThreadPoolExecutor(len(groups)), len(tasks)
        try:
            with signals_held():
                for group in groups:
                    pool.submit(work, group)
            while left:
                try:
                    report = ended.get(timeout=POLL_SECONDS)  # a signal that hits another thread wakes nobody
                except Empty:
                    continue
                if isinstance(report, BaseException):
                    raise report
                on_outcome(*report)
                left -= 1
        finally:
            # A thread that called Ray after its shutdown would start a new one, with none of our settings.
            with signals_held():
                stopping.set()
                pool.shutdown()
                while not ended.empty():  # what other groups finished meanwhile is not lost
                    if isinstance(report := ended.get(), tuple):
                        on_outcome(*report)


def run(job: Job, settings: Settings | None = None) -> Outcome:
    """Run one job to its end.

    Parameters
    ----------
    job : Job
        The factories of the plant and of its agents.
    settings : Settings, optional
        How and where to run it. By default the plant and each agent get an actor of their own, on a private Ray.

    Returns
    -------
    Outcome
        The plant's result, and how the run went.

    Raises
    ------
    InputError
        If the job cannot run with these settings.
    AgentError
        If an agent raised an exception, or gave no answer within the deadline.
    RunError
        If the plant raised an exception, or processes were lost more often than ``max_restarts`` allows.
    """
    outcomes: dict[int, Outcome] = {}
    run_tasks([Task(lambda: job)], settings or Settings(), len(job.agents_by_actor), outcomes.__setitem__)
    return outcomes[0]
