"""What every engine offers the scheduler. The study key `runtime.teams` is the number of its process groups."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar, runtime_checkable

from coseed.runtime.checkpoint import Checkpoint
from coseed.runtime.job import Job, Settings
from coseed.runtime.live.record import Record
from coseed.runtime.loop import Lockstep

P = ParamSpec("P")
T = TypeVar("T")
OnNews = Callable[[int, Any], None]  # the last step of a live plant, and what it has measured so far

POLL_SECONDS = 0.1  # how soon a wait notices that the run is being stopped
# Many small processes run slower if each starts a pool of BLAS threads.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class ProcessGroup(Protocol):
    """The processes that run one job at a time, and are reused for the next. For one thread at a time."""

    def start(self, job: Job, saved: Checkpoint | None) -> None:
        """Build the job's plant and agents, from a checkpoint if there is one."""

    def call(self, method: Callable[Concatenate[Lockstep, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a method of the job's loop, such as `Lockstep.advance`, in the plant's process."""

    def close(self) -> None:
        """End the processes. A later `start` makes new ones."""


@runtime_checkable
class LiveGroup(Protocol):
    """A process group whose plant can go on while its agents are busy or lost."""

    def run_live(self, job: Job, on_news: OnNews, record: Record) -> tuple[bytes, int]:
        """Run a live job to its end. Returns what `LiveRun.run` does, and how many actors were replaced.

        However it ends, what the plant has logged is added to the `record`.
        """


class Workload(NamedTuple):
    """How many jobs are to be run, and the most processes of agents that one of them has.

    Processes that are started `afresh` share nothing with others, not even Python's random salt for `hash`.
    """

    settings: Settings
    actors: int
    jobs: int
    afresh: bool = False

    @property
    def groups_asked(self) -> int:
        """The process groups that the settings ask for and the jobs can keep busy."""
        return min(self.settings.teams or 1, self.jobs)


class Engine(Protocol):
    """A source of process groups. Each engine is a module with these two functions."""

    def check(self, workload: Workload) -> None:
        """Raise the InputError that `process_groups` would, and start no process."""

    def process_groups(
        self, workload: Workload, stopping: threading.Event
    ) -> AbstractContextManager[Sequence[ProcessGroup]]:
        """At least one group, with no process started yet. Their waits end soon after `stopping` is set."""
