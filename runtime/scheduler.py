"""Running jobs to their end: side by side where there is room, with checkpoints and restarts."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from queue import Empty, Queue, SimpleQueue
from time import monotonic
from typing import Any

from coseed.errors import InputError, ProcessLostError, RunError, memory_explained
from coseed.runtime.checkpoint import seal, unseal
from coseed.runtime.engines.local import POLL_SECONDS, LocalGroup, ProcessGroup
from coseed.runtime.engines.ray.session import is_connected, ray_session
from coseed.runtime.job import Job, Settings
from coseed.runtime.system.memory import RAY_BYTES, available_memory, require_room
from coseed.runtime.system.signals import signals_held
from coseed.runtime.wire.codec import decode

TIME_SLICE_SECONDS = 0.25  # between reports of progress
_log = logging.getLogger("coseed")


@dataclass(frozen=True)
class Outcome:
    """The plant's result, the stepping time, and the processes that held agents or the plant."""

    result: Any
    seconds: float
    processes: tuple[str, ...]
    restarts: int = 0


@dataclass(frozen=True)
class Task:
    """A job that is made when its turn comes, and what to do with its progress and its checkpoints."""

    job: Callable[[], Job]
    on_step: Callable[[int], None] = lambda step: None
    on_checkpoint: Callable[[bytes], None] = lambda checkpoint: None
    last_checkpoint: Callable[[], bytes | None] = lambda: None


def _drive(team: ProcessGroup, task: Task, settings: Settings, stopping: threading.Event) -> Outcome:
    job, checkpoint = task.job(), task.last_checkpoint()
    time_slice = min(TIME_SLICE_SECONDS, settings.checkpoint_every)
    restarts = 0
    while True:
        try:
            team.start(job, None if checkpoint is None else unseal(checkpoint))
            saved_at = monotonic()
            while not stopping.is_set():
                step, over = team.call("advance", time_slice)
                task.on_step(step)
                if over:
                    result, seconds, processes = decode(team.call("finish"))
                    return Outcome(result, seconds, processes, restarts)
                if monotonic() - saved_at >= settings.checkpoint_every:
                    if state := team.call("save"):
                        checkpoint = seal(state)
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
            team.close()


def _check_this_machine(settings: Settings, actors: int, jobs: int) -> None:
    teams = min(settings.teams or 1, jobs)
    if settings.engine == "local":
        if teams > 1:
            require_room(teams, 1, available_memory())
    elif settings.address is None and not is_connected():
        if not isinstance(settings.placement, str):
            raise InputError("runtime.placement: it names nodes, but there is no cluster. Give one with --address.")
        require_room(teams, 1 + actors, available_memory() - RAY_BYTES)


@contextmanager
def _teams(settings: Settings, actors: int, jobs: int, stopping: threading.Event) -> Iterator[Sequence[ProcessGroup]]:
    _check_this_machine(settings, actors, jobs)
    teams: Sequence[ProcessGroup]
    with ExitStack() as stack:
        if settings.engine == "ray":
            stack.enter_context(ray_session(settings.address))
            from coseed.runtime.engines.ray.groups import ray_groups

            teams = ray_groups(settings, 1 + actors, jobs, stopping)
        elif (count := min(settings.teams or 1, jobs)) > 1:
            from coseed.runtime.engines.worker import WorkerGroup

            teams = [WorkerGroup(stopping) for _ in range(count)]
        else:
            teams = [LocalGroup()]
        yield teams


def check_resources(settings: Settings, actors: int, jobs: int) -> None:
    """Raise the InputError that `run_tasks` would. Starts no Ray, though it attaches to a cluster."""
    if settings.address is None and not is_connected():
        _check_this_machine(settings, actors, jobs)
    else:
        with _teams(settings, actors, jobs, threading.Event()):
            pass


@memory_explained()
def run_tasks(
    tasks: Sequence[Task], settings: Settings, actors: int, on_outcome: Callable[[int, Outcome], None]
) -> None:
    """Run tasks of at most `actors` agent processes each, and hand over each outcome in this thread."""
    stopping = threading.Event()
    with _teams(settings, actors, len(tasks), stopping) as teams:
        if isinstance(teams[0], LocalGroup):  # in this thread, for debuggers and profilers
            for index, task in enumerate(tasks):
                on_outcome(index, _drive(teams[0], task, settings, stopping))
            return
        waiting: Queue[tuple[int, Task]] = Queue()
        for entry in enumerate(tasks):
            waiting.put(entry)
        ended: SimpleQueue[tuple[int, Outcome] | BaseException] = SimpleQueue()

        def work(team: ProcessGroup) -> None:
            """Only this thread touches the team, so nothing can start a process after it has closed it."""
            try:
                while not stopping.is_set():
                    index, task = waiting.get_nowait()
                    ended.put((index, _drive(team, task, settings, stopping)))
            except (Empty, CancelledError):
                pass
            except BaseException as error:
                ended.put(error)
            finally:
                team.close()

        pool, left = ThreadPoolExecutor(len(teams)), len(tasks)
        try:
            with signals_held():
                for team in teams:
                    pool.submit(work, team)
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
                while not ended.empty():  # what other teams finished meanwhile is not lost
                    if isinstance(report := ended.get(), tuple):
                        on_outcome(*report)


def run(job: Job, settings: Settings | None = None) -> Outcome:
    """Run one job to its end. By default each agent and the plant get a Ray actor of their own."""
    outcomes: dict[int, Outcome] = {}
    run_tasks([Task(lambda: job)], settings or Settings(), len(job.seating), outcomes.__setitem__)
    return outcomes[0]
