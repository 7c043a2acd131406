"""The one place that starts Ray. A plain `ray.init()` listens on every interface and calls cloud addresses."""

import logging
import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from coseed.runtime.errors import InputError, RunError

# Many small processes run slower if each starts a pool of BLAS threads.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, it works on Linux
_OBJECT_STORE_BYTES = 512 * 2**20  # it carries factories and results only
# The token must not change within a process: Ray reads it once.
_TOKEN = secrets.token_hex(32)


@contextmanager
def loopback_ray() -> Iterator[str]:
    """While this is open, a Ray started by this process stays on loopback. Yields a folder for its files."""
    with ExitStack() as stack:
        # Ray puts unix sockets in the folder, so its path must be short whatever TMPDIR is.
        folder = tempfile.mkdtemp(prefix="coseed-", dir="/tmp")
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        stack.enter_context(mock.patch.dict(os.environ, _QUIET))
        from ray._private import node, ray_constants

        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN)}
        os.environ.update(_LOOPBACK_ONLY | token | {"RAY_worker_niceness": "0"})
        os.environ.update(ONE_THREAD | os.environ)
        # This process read the variable when it imported Ray, which a user may have done long ago.
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # The dashboard's process asks cloud metadata addresses where it runs, even when it is turned off.
        # Both patches raise if Ray renames their target, so Ray never starts without them.
        stack.enter_context(mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None))
        yield folder


@contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Be connected to Ray: to the caller's own connection, to `address`, or to a new Ray on loopback.

    Runs inside one session share its Ray, which saves a few seconds each.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    options: dict[str, Any]
    with ExitStack() as stack:
        if address is None:
            folder = stack.enter_context(loopback_ray())
            options = {
                "include_dashboard": False,
                "object_store_memory": _OBJECT_STORE_BYTES,
                "_temp_dir": folder,
            }
        elif address == "local" or "://" in address:
            raise InputError(f"runtime.address: {address!r} is not a running cluster. Give HOST:PORT or 'auto'.")
        else:
            stack.enter_context(mock.patch.dict(os.environ, _QUIET))
            options = {}
        import ray

        if threading.current_thread() is threading.main_thread():
            on_terminate = signal.getsignal(signal.SIGTERM)
            stack.callback(signal.signal, signal.SIGTERM, on_terminate)  # Ray installs its own
        stack.callback(ray.shutdown)
        try:
            ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **options)  # noqa: TID251
        except (OSError, ValueError, ray.exceptions.RayError) as error:
            raise RunError(f"could not {f'attach to {address}' if address else 'start Ray'}: {error}") from error
        yield
