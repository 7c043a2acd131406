"""Running jobs to their end: side by side where there is room, with checkpoints and restarts."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from time import monotonic
from typing import Any

from coseed.runtime.checkpoint import seal, unseal
from coseed.runtime.codec import decode
from coseed.runtime.errors import ProcessLostError, RunError
from coseed.runtime.job import Job, Settings
from coseed.runtime.team import LocalTeam, Team

LEG_SECONDS = 0.25  # between reports of progress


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


def _drive(team: Team, task: Task, settings: Settings, stopping: threading.Event) -> Outcome:
    job, checkpoint = task.job(), task.last_checkpoint()
    leg = min(LEG_SECONDS, settings.checkpoint_every)
    restarts = 0
    while True:
        try:
            team.start(job, unseal(checkpoint) if checkpoint else None)
            saved_at = monotonic()
            while not stopping.is_set():
                step, over = team.call("advance", leg)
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
            team.close()
            if stopping.is_set() or restarts == settings.max_restarts:
                raise RunError(f"{error}, after {restarts} restarts (runtime.max_restarts)") from error
            restarts += 1


@contextmanager
def _teams(settings: Settings, actors: int, jobs: int) -> Iterator[Sequence[Team]]:
    teams: Sequence[Team]
    with ExitStack() as stack:
        if settings.engine == "ray":
            from coseed.runtime.ray_engine.teams import ray_teams

            teams = stack.enter_context(ray_teams(settings, actors, jobs))
        elif (count := min(settings.teams or 1, jobs)) > 1:
            from coseed.runtime.worker import WorkerTeam

            teams = [WorkerTeam() for _ in range(count)]
        else:
            teams = [LocalTeam()]
        for team in teams:
            stack.callback(team.close)
        yield teams


def run_tasks(
    tasks: Sequence[Task], settings: Settings, actors: int, on_outcome: Callable[[int, Outcome], None]
) -> None:
    """Run tasks of at most `actors` agent processes each, and hand over each outcome in this thread."""
    stopping = threading.Event()
    with _teams(settings, actors, len(tasks)) as teams:
        if isinstance(teams[0], LocalTeam):  # in this thread, for debuggers and profilers
            for index, task in enumerate(tasks):
                on_outcome(index, _drive(teams[0], task, settings, stopping))
            return
        idle: SimpleQueue[Team] = SimpleQueue()
        for team in teams:
            idle.put(team)

        def drive(task: Task) -> Outcome:
            team = idle.get()
            try:
                if stopping.is_set():
                    raise CancelledError
                return _drive(team, task, settings, stopping)
            finally:
                idle.put(team)

        pool = ThreadPoolExecutor(len(teams))
        pending = {pool.submit(drive, task): index for index, task in enumerate(tasks)}
        try:
            for future in as_completed(pending):
                on_outcome(pending.pop(future), future.result())
        finally:
            stopping.set()
            for team in teams:
                team.close()  # wakes a thread that waits for a stuck agent
            pool.shutdown(cancel_futures=True)


def run(job: Job, settings: Settings | None = None) -> Outcome:
    """Run one job to its end. By default each agent and the plant get a Ray actor of their own."""
    outcomes: dict[int, Outcome] = {}
    run_tasks([Task(lambda: job)], settings or Settings(), len(job.seating), outcomes.__setitem__)
    return outcomes[0]
