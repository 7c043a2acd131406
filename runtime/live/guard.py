"""A process that stops a live plant's machinery if the plant's own process dies, even together with its driver.

This file also runs as that process's script, which imports nothing heavy while it only waits. The guard holds the lock
of a file for as long as it lives. It removes the file once the machinery is at rest, or else writes there why not.
"""

import fcntl
import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from tempfile import mkstemp

UNCONFIRMED = "the plant was lost, and nothing confirms that its stop() was called. Check it, and stop it by hand."
_POLL_SECONDS = 0.05


class Guard:
    """Watches this process until it is dismissed. `machinery` is a shipped `Machinery`."""

    def __init__(self, machinery: bytes) -> None:
        from coseed.runtime.system.signals import orphan  # not at the top, where the script would import it too

        lock, self.file = mkstemp(prefix="coseed-stop-")
        with open(lock, "rb"):
            fcntl.flock(lock, fcntl.LOCK_EX)
            silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
            pipe = orphan(["-P", __file__, self.file], pass_fds=[lock], **silent).stdin
        assert pipe is not None
        self._pipe = pipe
        pickle.dump((sys.path, machinery), pipe)
        pipe.flush()

    def dismiss(self) -> None:
        with suppress(OSError, ValueError), self._pipe:
            self._pipe.write(b".")


def is_on_this_machine(file: str) -> bool:
    """Of a guard that is still watching."""
    return os.access(file, os.R_OK)


def failure_of(file: str, seconds: float) -> str | None:
    """Wait, on its machine, for the guard of this file to end. Returns why the machinery may still run, if so."""
    with suppress(FileNotFoundError), open(file, encoding="utf-8") as left:
        for _ in range(1 + int(seconds / _POLL_SECONDS)):
            with suppress(BlockingIOError):
                fcntl.flock(left, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.remove(file)
                return left.read() or UNCONFIRMED
            time.sleep(_POLL_SECONDS)
        return UNCONFIRMED
    return None


def _watch(file: str) -> None:
    sys.path[:], machinery = pickle.load(sys.stdin.buffer)
    if not sys.stdin.buffer.read(1):
        from coseed.errors import result_or_error
        from coseed.runtime.user_code.shipping import unship

        if error := result_or_error("the lost plant's stop()", lambda: unship(machinery).recover()):
            with open(file, "w", encoding="utf-8") as left:
                left.write(str(error))
            return
    os.remove(file)


if __name__ == "__main__" and not os.fork():
    _watch(sys.argv[1])
