"""The one place that starts Ray. A plain `ray.init()` listens on every interface and calls cloud addresses.

Every patch of a private name here raises if Ray renames its target, so Ray never starts without it.
"""

import faulthandler
import gc
import logging
import os
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from coseed.errors import InputError, RunError
from coseed.runtime.engines.ray.attaching import check_cluster, check_reachable
from coseed.runtime.engines.ray.configuring import configured
from coseed.runtime.engines.ray.janitor import MARKER, watched_folder
from coseed.runtime.system import signals
from coseed.runtime.system.signals import ShieldedProcess, signals_held

# Many small processes run slower if each starts a pool of BLAS threads.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps to loopback; despite its name, on Linux too
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",
    # What the object store cannot hold goes to disk, and Ray would refuse one that is 95% full, whatever is left.
    "RAY_local_fs_capacity_threshold": "1",
    "SPT_NOENV": "1",  # or a process that sets its title wipes the janitor's marker
}
_OBJECT_STORE_BYTES = 512 * 2**20  # it carries factories, checkpoints and results only
_LOG_LAG_SECONDS = 1.0
_REGISTERING_SECONDS = 1.0

_turn = threading.Condition()  # guards the two below, and the start and the end of a session
_open: list[str | None] = []  # the address of the session that this module has open, if it has one
_borrowers: list[None] = []  # an entry for each run that uses a connection that it did not make
SPARES: list[list[Any]] = []  # with `keep_actors`, the idle actors for plants and those for agents


def _nothing(*_: Any, **__: Any) -> None:
    pass


def _once_registered(get_node: Callable[[str, str], Any], address: str, node: str) -> Any:
    """Ray sleeps for a whole second if a new node has not registered at its first look."""
    from ray._raylet import GcsClient

    client, stop = GcsClient(address), time.monotonic() + _REGISTERING_SECONDS
    while time.monotonic() < stop and node not in [known.hex() for known in client.get_all_node_info()]:
        time.sleep(0.02)
    return get_node(address, node)


def _unshielding(folder: str) -> dict[str, str]:
    """The environment in which each new worker calls `unshield`, though it cannot yet be sure to find coseed."""
    Path(folder, "coseed_signals.py").symlink_to(signals.__file__)
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), folder])),
        "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR": "coseed_signals.unshield",
    }


@contextmanager
def loopback_ray() -> Iterator[str]:
    """While this is open, a Ray started by this process stays on loopback. Yields a folder for its files.

    When it closes, every process that was started inside it is ended.
    """
    with watched_folder() as folder:
        threads = {name: os.environ.get(name, count) for name, count in ONE_THREAD.items()}
        own = {"RAY_AUTH_TOKEN": secrets.token_hex(32), MARKER: folder}
        with configured(_EMBEDDED | threads | own | _unshielding(folder)):
            from ray._private import services
            from ray._private.node import Node

            # The dashboard's process asks cloud metadata addresses where it runs, even when it is turned off.
            # The monitor is the autoscaler, which has nothing to scale here.
            with (
                mock.patch.multiple(Node, start_api_server=_nothing, start_monitor=_nothing),
                mock.patch.object(services, "get_node", partial(_once_registered, services.get_node)),
                # A driver whose Ray was ended first waits a minute for it, and is then aborted.
                mock.patch.object(services, "ConsolePopen", ShieldedProcess),
            ):
                yield folder


def _relay(print_logs: Callable[..., None], lines: Any, stream: Any, *options: Any) -> None:
    """What an actor prints is dropped if the driver's stream is missing or closed."""
    if stream is not None:
        with suppress(OSError, ValueError):
            print_logs(lines, stream, *options)


def _connect(stack: ExitStack, address: str, **options: Any) -> None:
    import ray
    from ray._private import utils, worker

    stack.enter_context(mock.patch.object(worker, "print_worker_logs", partial(_relay, worker.print_worker_logs)))
    with (
        signals_held(),  # Ray cannot undo half a start
        mock.patch.object(utils, "set_sigterm_handler", _nothing),
        mock.patch.object(faulthandler, "enable", _nothing),  # it needs sys.stderr to be an open file
        # It prints a page for each lost process, and warns of more workers than cores. We report losses.
        mock.patch.object(worker, "listen_error_messages", _nothing),
    ):
        stack.callback(ray.shutdown)
        # Ray ends the whole process if another thread frees one of its references during the shutdown, and the
        # error of a lost process leaves some in garbage.
        stack.callback(gc.collect)
        try:
            ray.init(address, logging_level=logging.ERROR, **options)  # noqa: TID251
        except Exception as error:  # Ray raises the bare kind too
            raise RunError(f"could not {'start Ray' if options else f'attach to {address}'}: {error}") from error


def _await_printed(folder: str) -> None:
    """Ray relays what actors print by polling their logs, and would drop the last lines."""
    for log in Path(folder).glob("session_latest/logs/worker-*"):
        with log.open("rb") as lines:
            if not all(line.startswith(b":") for line in lines):  # Ray's own headers
                time.sleep(_LOG_LAG_SECONDS)
                return


def _embed(stack: ExitStack) -> None:
    folder = stack.enter_context(loopback_ray())
    options = {"object_store_memory": _OBJECT_STORE_BYTES, "_temp_dir": folder}
    _connect(stack, "local", include_dashboard=False, _skip_env_hook=True, **options)
    del os.environ[MARKER]  # what the user starts from here on is not ours to end
    stack.callback(_await_printed, folder)


def _attach(stack: ExitStack, address: str) -> None:
    address = os.environ.get("RAY_ADDRESS") or address if address == "auto" else address
    if address != "auto":
        check_reachable(address)
    stack.enter_context(configured({}))
    _connect(stack, check_cluster(address))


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


def is_connected() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def ray_session(address: str | None = None, *, keep_actors: bool = False) -> Iterator[None]:
    """Be connected to Ray: to the caller's own connection, to `address`, or to a new Ray on loopback.

    Runs inside one session share its Ray, which saves a few seconds each. With `keep_actors`, on a new Ray,
    they also share their actors, which then stay until the session ends.
    """
    stack = ExitStack()
    try:
        with _turn:
            if keep_actors and (address is not None or is_connected()):
                raise InputError("keep_actors: only a session that starts its own Ray can keep actors. Leave it out.")
            if not is_connected():
                _attach(stack, address) if address is not None else _embed(stack)
                _open.append(address)
                stack.callback(_open.clear)
                SPARES.extend([[], []] if keep_actors else [])
                stack.callback(SPARES.clear)
                # Ray dies with the thread that started it, so that thread waits for runs in other threads.
                stack.callback(_turn.wait_for, lambda: not _borrowers)
            elif address is not None and _open not in ([], [address]):
                raise InputError(
                    f"runtime.address: this process is connected to another Ray than {address}. "
                    "Run this study outside that ray_session(), or give the session the address."
                )
            else:
                _borrowers.append(None)
                stack.callback(_turn.notify_all)
                stack.callback(_borrowers.pop)
        with _full_disk_explained():
            yield
    finally:
        with signals_held(), _turn:
            stack.close()
