"""The `local` engine: a whole job in one process. That is this process, or a child for each of several groups."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Concatenate, cast

from coseed.errors import ProcessLostError, RunError, result_or_error
from coseed.runtime.checkpoint import Checkpoint
from coseed.runtime.engines.base import ONE_THREAD, POLL_SECONDS, P, ProcessGroup, T, Workload
from coseed.runtime.job import Job
from coseed.runtime.loop import Lockstep
from coseed.runtime.programs import Programs
from coseed.runtime.system.memory import available_memory, require_room
from coseed.runtime.user_code.shipping import ship, unship
from coseed.runtime.wire.host import Host
from coseed.runtime.wire.transport import DirectChannel, DirectTransport, EncodedTransport, Transport

_CHILD = "import sys; from coseed.runtime.engines.local import serve; serve(int(sys.argv[1]))"
_STANDARD_ERROR = 2


class LocalGroup:
    """The process group that is just this process."""

    _loop: Lockstep

    def __init__(self) -> None:
        self._programs = Programs()

    def start(self, job: Job, saved: Checkpoint | None) -> None:
        def host(names: dict[int, str]) -> Host:
            return Host({index: job.agents[index] for index in names}, names, saved.agents if saved else None)

        self.close()  # or two jobs would have to fit in memory at once
        self._programs.begin()
        plant, actors = job.plant(), job.agents_by_actor
        transport: Transport
        if getattr(plant, "zero_copy", False):
            transport = DirectTransport(host({index: name for names in actors for index, name in names.items()}))
        else:
            transport = EncodedTransport(DirectChannel([host(names) for names in actors]), actors)
        self._loop = Lockstep(plant, transport, saved)

    def call(self, method: Callable[Concatenate[Lockstep, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return method(self._loop, *args, **kwargs)

    def close(self) -> None:
        vars(self).pop("_loop", None)
        self._programs.close()


def _end_with_parent() -> None:
    os.read(0, 1)  # the parent holds the other end and never writes
    os._exit(1)


def serve(descriptor: int) -> None:
    """Answer the parent's calls until it dies, which ends this process even inside a stuck agent."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    pipe, group = Connection(descriptor), LocalGroup()
    with suppress(EOFError, OSError):
        while True:
            pipe.send(result_or_error("the plant", partial(lambda call: unship(call)(group), pipe.recv_bytes())))


class WorkerGroup:
    """The process group that is one child, which holds a `LocalGroup`."""

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, job: Job, saved: Checkpoint | None) -> None:
        self.in_child(lambda group: group.start(job, saved))

    def call(self, method: Callable[Concatenate[Lockstep, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self.in_child(lambda group: group.call(method, *args, **kwargs))

    def close(self) -> None:
        if self._child is not None:
            with self._child, self._pipe:
                self._child.kill()
            self._child = None

    def in_child(self, call: Callable[[LocalGroup], T]) -> T:
        """Starts the child if there is none."""
        if self._child is None:
            self._pipe, theirs = Pipe()
            with theirs:
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-u", "-c", _CHILD, str(theirs.fileno())],
                    stdin=subprocess.PIPE,
                    stdout=_STANDARD_ERROR,  # what an agent prints must not end up in --json
                    pass_fds=[theirs.fileno()],
                    env=ONE_THREAD | os.environ,
                    start_new_session=True,  # Ctrl-C goes to the driver, which ends its workers in order
                )
        request = ship(call)
        try:
            self._pipe.send_bytes(request)
            while not self._pipe.poll(POLL_SECONDS):
                if self._stopping.is_set():
                    raise CancelledError
            reply = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise ProcessLostError("a worker process was lost") from error
        if isinstance(reply, RunError):
            raise reply
        return cast(T, reply)


def check(workload: Workload) -> None:
    if workload.groups_asked > 1:
        require_room(workload.groups_asked, 1, available_memory())


@contextmanager
def process_groups(workload: Workload, stopping: threading.Event) -> Iterator[Sequence[ProcessGroup]]:
    check(workload)
    count = workload.groups_asked
    with closing(LocalGroup()) as here:
        yield [WorkerGroup(stopping) for _ in range(count)] if count > 1 else [here]
