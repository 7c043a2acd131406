"""The script of the process that stands between a user's program and its host, and ends all that the program started.

It is nobody's child, so it outlasts a host that is killed, as every actor is in the end. The program inherits its
standard input and output. On a socket, the host sends `AT_ONCE` or `IN_A_WHILE` to end the program, or dies, which
counts as the latter. Once no process is left, it is sent a line that says how the program ended, which is empty if it
had to be killed, and then the end of its standard error.
"""

import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import suppress

AT_ONCE, IN_A_WHILE = b"!", b"."
_TAIL_BYTES = 2000
_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER


def _kill_group(leader: int) -> None:
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def _kill_when_told(control: int, leader: int, grace: float, killed: threading.Event) -> None:
    with suppress(OSError):
        time.sleep(0 if os.read(control, 1) == AT_ONCE else grace)
    killed.set()
    _kill_group(leader)


def _pass_on(errors: int, tail: bytearray) -> None:
    while chunk := os.read(errors, 1 << 16):
        tail[:] = (tail + chunk)[-_TAIL_BYTES:]
        with suppress(OSError):
            os.write(2, chunk)


def _kill_adopted() -> None:
    """Those that left the program's group. Each that dies may leave children of its own."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for name in filter(str.isdecimal, os.listdir("/proc")):
                with suppress(OSError), open(f"/proc/{name}/stat", "rb") as stat:
                    if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(name), signal.SIGKILL)
            os.wait()


def _supervise(control: int, grace: float, command: list[str]) -> bytes:
    os.set_inheritable(control, False)
    os.set_blocking(control, True)  # whatever the host's default timeout
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
    (errors, theirs), tail, killed = os.pipe(), bytearray(), threading.Event()
    try:
        leader = os.posix_spawnp(
            command[0],
            command,
            os.environ,
            file_actions=[(os.POSIX_SPAWN_DUP2, theirs, 2)],
            setpgroup=0,
            setsigmask=(),
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
        )
    except OSError as error:
        return f"could not be started on {os.uname().nodename} ({error.strerror})\n".encode()
    for descriptor in (0, 1, theirs):
        os.close(descriptor)
    threading.Thread(target=_kill_when_told, args=(control, leader, grace, killed), daemon=True).start()
    (reader := threading.Thread(target=_pass_on, args=(errors, tail), daemon=True)).start()
    while (ended := os.wait())[0] != leader:
        pass
    code, was_killed = os.waitstatus_to_exitcode(ended[1]), killed.is_set()
    _kill_group(leader)
    _kill_adopted()
    reader.join(grace)
    how = f"exited with status {code}" if code >= 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"{'' if was_killed else how}\n".encode() + tail


if __name__ == "__main__":
    if not os.fork():
        report = _supervise(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
        with suppress(OSError):
            os.write(int(sys.argv[1]), report)
    os._exit(0)
