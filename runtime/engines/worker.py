"""A whole `local` team in a child process, so that several teams can use several cores."""

import os
import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any

from coseed.errors import ProcessLostError, RunError, result_or_error
from coseed.runtime.engines.local import POLL_SECONDS, LocalGroup
from coseed.runtime.engines.ray.session import ONE_THREAD
from coseed.runtime.job import Job
from coseed.runtime.user_code.shipping import ship, unship

_CHILD = "import sys; from coseed.runtime.engines.worker import serve; serve(int(sys.argv[1]))"
_STANDARD_ERROR = 2


def _end_with_parent() -> None:
    os.read(0, 1)  # the parent holds the other end and never writes
    os._exit(1)


def serve(descriptor: int) -> None:
    """Answer the parent's calls until it dies, which ends this process even inside a stuck agent."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    pipe, team = Connection(descriptor), LocalGroup()

    def answer(request: bytes) -> Any:
        method, arguments = unship(request)
        return getattr(team, method)(*arguments)

    with suppress(EOFError, OSError):
        while True:
            pipe.send(result_or_error("the plant", partial(answer, pipe.recv_bytes())))


class WorkerGroup:
    """For one thread at a time. Every wait ends soon after `stopping` is set."""

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, job: Job, saved: dict[str, Any] | None) -> None:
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
        self._ask("start", job, saved)

    def call(self, method: str, *arguments: Any) -> Any:
        return self._ask("call", method, *arguments)

    def close(self) -> None:
        if self._child is not None:
            with self._child, self._pipe:
                self._child.kill()
            self._child = None

    def _ask(self, method: str, *arguments: Any) -> Any:
        request = ship((method, arguments))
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
        return reply
