"""A temporary folder that goes even if its process is killed, as every actor is in the end.

This file also runs as the script of the process that waits for that.
"""

import os
import shutil
import subprocess
import sys
import weakref
from contextlib import suppress
from tempfile import mkdtemp
from typing import IO


def _remove(path: str, waiting: IO[bytes]) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError), waiting:
        waiting.write(b".")  # a fork of this process would hold the pipe open


class ScratchFolder:
    """The folder at `path` lasts as long as this object."""

    def __init__(self) -> None:
        from coseed.runtime.system.signals import orphan  # not at the top, where the script would import it

        self.path = mkdtemp(prefix="coseed-files-")
        starter = orphan(["-I", "-S", __file__, self.path], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        assert starter.stdin is not None
        weakref.finalize(self, _remove, self.path, starter.stdin)


if __name__ == "__main__" and not os.fork():
    sys.stdin.buffer.read(1)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
