"""A process that imports what actors need once, and forks each worker of an embedded Ray. For Linux.

A fork starts many times sooner, and shares most of its memory. Forks also have their code at the same addresses, so a
core's branch predictor stays right when they take turns on it, which nearly halves the time of a small round.
The server never sees a study. Ray runs this file in place of its worker's script, so little is imported at the top.
"""

import gc
import marshal
import os
import runpy
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module

SCRIPT = __file__
AFRESH = {"env_vars": {"COSEED_AFRESH": "1"}}  # the `runtime_env` of an actor that is not to be a fork
_SERVE = "--serve"
_PLAIN = "--runtime-env-hash=0"  # a worker that has no environment of its own
_STREAMS = (0, 1, 2)
_WORKER = "COSEED_RAY_WORKER"  # the module that Ray would have run
_SOCKET = "COSEED_FORK_SERVER"


@contextmanager
def fork_server(folder: str, worker: str, modules: Sequence[str]) -> Iterator[dict[str, str]]:
    """Yields the variables with which this script finds the server. Its socket is in the private `folder`."""
    from coseed.runtime.system.signals import ShieldedProcess

    with socket.socket(socket.AF_UNIX) as listener, open(os.devnull, "r+b") as nothing:
        listener.bind(path := os.path.join(folder, "forks"))
        listener.listen(socket.SOMAXCONN)
        command = [sys.executable, "-P", SCRIPT, _SERVE, worker, *modules]
        server = ShieldedProcess(command, stdin=listener.fileno(), stdout=nothing, stderr=nothing)
    with server:
        try:
            yield {_SOCKET: path, _WORKER: worker}
        finally:
            server.terminate()


def _serve(modules: Sequence[str]) -> socket.socket:
    """Returns only in a fork, with the connection of the script that has asked for it."""
    gc.disable()
    sys.path.insert(0, __file__.rsplit(os.sep, 5)[0])  # the driver's coseed, even if another is installed
    import_module("coseed")
    del sys.path[0]
    for name in modules:
        with suppress(ImportError):  # the worker will say so, if it needs the module
            import_module(name)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the dead need no waiting for
    with socket.socket(fileno=os.dup(0)) as listener:
        while True:
            caller = listener.accept()[0]
            if not os.fork():
                return caller
            caller.close()


def _take_over(caller: socket.socket) -> None:
    """Become what the caller would have been."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)  # Ray ends a worker's process group with it
    with caller, caller.makefile("rb") as rest:
        for stream, theirs in zip(_STREAMS, socket.recv_fds(caller, 1, len(_STREAMS))[1], strict=True):
            os.dup2(theirs, stream)
            os.close(theirs)
        sys.argv[:], environment = marshal.load(rest)
        os.environ.update(environment)
        import_module("numpy.random").seed()  # or all forks would draw the same unseeded numbers
        caller.sendall(b".")


def _hand_over() -> bool:
    """Whether a fork has taken this process's place."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as line:
        line.connect(os.environ[_SOCKET])
        socket.send_fds(line, [b"."], _STREAMS)
        line.sendall(marshal.dumps((sys.argv, dict(os.environ))))
        return bool(line.recv(1))
    return False


if __name__ == "__main__":
    if sys.argv[1] == _SERVE:
        _take_over(_serve(sys.argv[2:]))
    elif _PLAIN in sys.argv and _hand_over():
        sys.exit()
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(os.path.realpath(__file__))]
    sys.modules.pop(os.environ[_WORKER], None)
    runpy.run_module(os.environ[_WORKER], run_name="__main__", alter_sys=True)
