"""A process that outlives the driver just long enough to end what its Ray left, and to remove Ray's folder.

After a SIGKILL of the driver, two of Ray's helpers would stay for a minute, and the folder for ever. This file
runs as a script, so that the waiting process holds little more than an interpreter.
"""

import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

MARKER = "COSEED_RAY_FOLDER"  # in the environment of every process of an embedded Ray, and of no other
_SWEEPS = 200


@contextmanager
def watched_folder() -> Iterator[str]:
    """A private folder. However this block or this process ends, it goes, and so does each process marked with it."""
    from coseed.runtime.system.signals import ShieldedProcess  # not at the top, where the script would import it too

    # Ray puts unix sockets in the folder, so its path must be short whatever TMPDIR is.
    folder = f"/tmp/coseed-{os.getpid()}-{secrets.token_hex(4)}"
    janitor = ShieldedProcess(
        [sys.executable, "-P", __file__, folder, str(os.getpid())], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )
    try:
        os.mkdir(folder, 0o700)
        yield folder
    finally:
        janitor.communicate(b".")  # a fork of this process would hold the pipe open


def _kill_marked(folder: str, driver: int) -> bool:
    import psutil

    found = False
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != driver and process.environ().get(MARKER) == folder:
                process.kill()
                found = True
    return found


def _watch(folder: str, driver: int) -> None:
    sys.stdin.buffer.read(1)
    for _ in range(_SWEEPS):  # a process may start another just before it is killed
        if not _kill_marked(folder, driver):
            break
        time.sleep(0.05)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch(sys.argv[1], int(sys.argv[2]))
