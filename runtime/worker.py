"""A whole `local` team in a child process, so that several teams can use several cores."""

import os
import subprocess
import sys
import traceback
from multiprocessing.connection import Connection, Pipe
from typing import Any

from coseed.runtime.errors import ProcessLostError, RunError
from coseed.runtime.job import Job
from coseed.runtime.ray_engine.session import ONE_THREAD
from coseed.runtime.shipping import ship, unship
from coseed.runtime.team import LocalTeam

_CHILD = "import sys; from coseed.runtime.worker import serve; serve(int(sys.argv[1]))"


def serve(descriptor: int) -> None:
    """Answer the parent's calls until it closes the pipe or dies."""
    pipe, team = Connection(descriptor), LocalTeam()
    try:
        while True:
            request = pipe.recv_bytes()
            try:
                method, arguments = unship(request)
                reply = getattr(team, method)(*arguments)
            except RunError as error:
                reply = error
            except Exception:
                reply = RunError(f"the plant failed:\n{traceback.format_exc().rstrip()}")
            pipe.send(reply)
    except (EOFError, OSError):
        return


class WorkerTeam:
    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, job: Job, saved: dict[str, Any] | None) -> None:
        if self._child is None:
            self._pipe, theirs = Pipe()
            with theirs:
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-c", _CHILD, str(theirs.fileno())],
                    pass_fds=[theirs.fileno()],
                    env=ONE_THREAD | os.environ,
                    start_new_session=True,  # Ctrl-C goes to the driver, which ends its workers in order
                )
        self._ask("start", job, saved)

    def call(self, method: str, *arguments: Any) -> Any:
        return self._ask("call", method, *arguments)

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.kill()
            child.wait()

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            self._pipe.send_bytes(ship((method, arguments)))
            reply = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise ProcessLostError("a team's process died") from error
        if isinstance(reply, RunError):
            raise reply
        return reply
