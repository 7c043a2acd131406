"""The one place that starts Ray. A plain `ray.init()` listens on every interface and calls cloud addresses."""

import gc
import logging
import os
import secrets
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from coseed.errors import InputError, RunError
from coseed.runtime.engines.base import ONE_THREAD
from coseed.runtime.engines.ray import compat
from coseed.runtime.engines.ray.attaching import check_cluster, check_reachable
from coseed.runtime.engines.ray.fork_server import SCRIPT, fork_server
from coseed.runtime.engines.ray.janitor import MARKER, watched_folder
from coseed.runtime.system.signals import signals_held

if TYPE_CHECKING:
    from coseed.runtime.engines.ray.actors import Handle

_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps to loopback; despite its name, on Linux too
    "RAY_AUTH_MODE": "token",
    "RAY_RUNTIME_ENV_HOOK": None,  # the workers are to have this process's own environment
    "RAY_worker_niceness": "0",
    "RAY_task_events_report_interval_ms": "0",  # only a dashboard would show them, and the last ones delay the end
    # What the object store cannot hold goes to disk, and Ray would refuse one that is 95% full, whatever is left.
    "RAY_local_fs_capacity_threshold": "1",
    "SPT_NOENV": "1",  # or a process that sets its title wipes the janitor's marker
}
_OBJECT_STORE_BYTES = 512 * 2**20  # it carries factories, checkpoints and results only
_LOG_LAG_SECONDS = 1.0
# The fork server imports the first, and as much of the second as this process has needed.
_IN_EVERY_ACTOR = (*compat.WORKER_IMPORTS, "coseed.runtime.engines.ray.actors", "coseed.numerics.jit")
_IN_SOME_ACTORS = ("coseed.plant.", "coseed.agents.")


@dataclass
class Connection:
    """This process's one connection to Ray."""

    is_ours: bool = False  # a session made it, and not the user
    address: str | None = None
    borrowers: int = 0  # the sessions that use it without having made it
    spares: tuple[list["Handle"], list["Handle"]] | None = None  # with `keep_actors`, idle ones for plants and agents
    environment: dict[str, str] | None = None  # this process's own, when it had started an embedded Ray


connection = Connection()
_turn = threading.Condition()  # guards the start and the end of a session


def require_ray() -> None:
    if not find_spec("ray"):
        raise InputError(
            'runtime.engine: Ray is not installed, so run `pip install ray`, or use --engine local (engine="local").'
        )


def is_connected() -> bool:
    return bool((ray := sys.modules.get("ray")) and ray.is_initialized())


@contextmanager
def loopback_ray() -> Iterator[str]:
    """While this is open, a Ray started by this process stays on loopback. Yields the folder of its files.

    When it closes, every process that was started inside it is ended.
    """
    with watched_folder() as folder:
        threads = {name: os.environ.get(name, count) for name, count in ONE_THREAD.items()}
        own = {"RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_TMPDIR": folder, MARKER: folder}
        with compat.configured(_EMBEDDED | threads | own), compat.confined():
            yield folder


def _connect(stack: ExitStack, address: str, store_bytes: int | None = None) -> None:
    import ray

    # Ray cannot undo half a start, so signals wait for its end, and Ray may not take SIGTERM over meanwhile.
    with signals_held(), ExitStack() as starting:
        if threading.current_thread() is threading.main_thread():
            starting.enter_context(compat.replaced("signal", "signal", compat.nothing))
        starting.enter_context(compat.replaced("faulthandler", "enable", compat.nothing))  # needs an open sys.stderr
        stack.callback(ray.shutdown)
        # Ray ends the whole process if another thread frees one of its references during the shutdown, and the
        # error of a lost process leaves some in garbage.
        stack.callback(gc.collect)
        try:
            ray.init(address, include_dashboard=False, object_store_memory=store_bytes, logging_level=logging.ERROR)  # noqa: TID251
        except Exception as error:  # Ray raises the bare kind too
            raise RunError(f"could not {'start Ray' if store_bytes else f'attach to {address}'}: {error}") from error


def _await_printed(folder: str) -> None:
    """Ray relays what actors print by polling their logs, and would drop the last lines."""
    for log in Path(folder).glob("ray/session_latest/logs/worker-*"):
        with log.open("rb") as lines:
            if not all(line.startswith(b":") for line in lines):  # Ray's own headers
                time.sleep(_LOG_LAG_SECONDS)
                return


def _embed(stack: ExitStack) -> None:
    folder = stack.enter_context(loopback_ray())
    with ExitStack() as starting:
        if compat.can_fork_workers():
            modules = [*_IN_EVERY_ACTOR, *(name for name in list(sys.modules) if name.startswith(_IN_SOME_ACTORS))]
            variables = stack.enter_context(fork_server(folder, compat.WORKER_MODULE, modules))
            starting.enter_context(compat.environment(variables))
            starting.enter_context(compat.workers_run_by(SCRIPT))
        _connect(stack, "local", _OBJECT_STORE_BYTES)
    del os.environ[MARKER]  # what the user starts from here on is not ours to end
    stack.callback(_await_printed, folder)
    connection.environment = dict(os.environ)
    stack.callback(setattr, connection, "environment", None)


def _attach(stack: ExitStack, address: str) -> None:
    address = os.environ.get("RAY_ADDRESS") or address if address == "auto" else address
    if address != "auto":
        check_reachable(address)
    stack.enter_context(compat.configured({}))
    check_cluster(address)
    _connect(stack, address)


@contextmanager
def _full_disk_explained() -> Iterator[None]:
    from ray.exceptions import ObjectStoreFullError, OutOfDiskError

    try:
        yield
    except (ObjectStoreFullError, OutOfDiskError) as error:
        raise RunError(
            "a model, a checkpoint or a result fits neither in Ray's object store nor on the disk of its temporary "
            "folder. Free some space in /tmp, lower runtime.batch, or use the local engine."
        ) from error


def _open(stack: ExitStack, address: str | None, keep_actors: bool) -> None:
    if address is None:
        _embed(stack)
    else:
        _attach(stack, address)
    connection.is_ours, connection.address, connection.spares = True, address, ([], []) if keep_actors else None

    @stack.callback
    def _close() -> None:
        _turn.wait_for(lambda: not connection.borrowers)  # Ray dies with the thread that started it
        connection.is_ours, connection.spares = False, None


def _borrow(stack: ExitStack, address: str | None) -> None:
    if connection.is_ours and address not in (None, connection.address):
        raise InputError(
            f"runtime.address: this process is connected to another Ray than {address}. "
            "Run this study outside that ray_session(), or give the session the address."
        )
    connection.borrowers += 1

    @stack.callback
    def _give_back() -> None:
        connection.borrowers -= 1
        _turn.notify_all()


@contextmanager
def ray_session(address: str | None = None, *, keep_actors: bool = False) -> Iterator[None]:
    """A context in which this process is connected to Ray. Runs inside it share that Ray, which saves seconds each.

    If you have called ``ray.init`` yourself, that connection is used as it is, and left up.

    Parameters
    ----------
    address : str, optional
        The head of a cluster to attach to, as HOST:PORT, or "auto" for ``$RAY_ADDRESS`` or else this machine's Ray.
        Without it, a private Ray is started, which listens on loopback only and ends with the context.
    keep_actors : bool
        Whether runs also hand their actors on to later runs, until the context ends. Only on a private Ray.

    Raises
    ------
    InputError
        If Ray is not installed, or the cluster cannot be joined.
    RunError
        If a private Ray cannot be started, or cannot be kept on loopback.
    """
    require_ray()
    stack = ExitStack()
    try:
        with _turn:
            if keep_actors and (address is not None or is_connected()):
                raise InputError("keep_actors: only a session that starts its own Ray can keep actors. Leave it out.")
            if is_connected():
                _borrow(stack, address)
            else:
                _open(stack, address, keep_actors)
        with _full_disk_explained():
            yield
    finally:
        with signals_held(), _turn:
            stack.close()
