"""Every private name of Ray that coseed uses. They are tested on the oldest and on the newest Ray that it supports.

The embedded Ray refuses to start without those that keep it private:
    ENABLE_RAY_CLUSTER, Node.start_api_server, Node.start_monitor, Config.initialize, AuthenticationTokenLoader
Without these, a run goes on, and is only less tidy:
    ConsolePopen, print_worker_logs, RAY_ENABLE_UV_RUN_RUNTIME_ENV
Without these, actors start later and take turns more slowly:
    default_worker, pydantic_compat, usage_lib, Node.start_raylet, Node._ray_params
Without these, a failure to attach is told in Ray's own words:
    canonicalize_bootstrap_address, find_node_ids, GcsClient, ensure_token_if_auth_enabled
"""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, TextIO

from coseed.errors import RunError
from coseed.runtime.system.signals import ShieldedProcess
from coseed.runtime.system.surroundings import set_variables

MISSING = (ImportError, AttributeError, TypeError)  # what a name raises once Ray has moved it or changed its arguments
# Newer Rays have these defaults. Without the second, older ones hide GPUs from actors, and warn that this will change.
_DEFAULTS = {"RAY_AUTH_MODE": "token", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
_CONSTANTS = "ray._private.ray_constants"
_NODE = "ray._private.node:Node"
_SERVICES = "ray._private.services"
_WORKER = "ray._private.worker"
WORKER_MODULE = "ray._private.workers.default_worker"
# What each worker would import only later.
WORKER_IMPORTS = ("ray._common.pydantic_compat", "ray._common.usage.usage_lib", "pydantic.v1")
_FIRST_TO_FORK = (2, 61)
_RAYLET_POLLS, _POLL_SECONDS = 200, 0.01


def nothing(*_: object, **__: object) -> None:
    pass


@contextmanager
def replaced(owner: str, name: str, value: object) -> Iterator[None]:
    """Set an attribute of the module or class with that dotted name for a while. It must exist."""
    target = resolve_name(owner)
    before = getattr(target, name)
    setattr(target, name, value)
    try:
        yield
    finally:
        setattr(target, name, before)


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables for a while. None removes one."""
    before = {name: os.environ.get(name) for name in changes}
    set_variables(changes)
    try:
        yield
    finally:
        set_variables(before)


def _read_environment() -> None:
    """Ray keeps the settings and the token that it first saw."""
    resolve_name("ray._raylet:Config.initialize")("")
    resolve_name("ray._raylet:AuthenticationTokenLoader.instance")().reset_cache()


def _relay(print_logs: Callable[..., None], batch: Mapping[str, object], stream: TextIO | None, *rest: object) -> None:
    """Pass on what actors print, unless the driver's stream is missing or closed.

    Ray's own notices are dropped: a page for each lost process, which we report, and a warning of many workers.
    """
    if stream is not None and (batch.get("pid") != "raylet" or batch.get("is_err")):
        with suppress(OSError, ValueError):
            print_logs(batch, stream, *rest)


@contextmanager
def configured(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Ray, imported, with these variables in force even if it was used before. Needs none of the private names."""
    defaults = {name: os.environ.get(name, value) for name, value in _DEFAULTS.items()}
    with environment(defaults | {"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}):  # or SIGTERM prints a crash report
        resolve_name("ray")
    with environment({"RAY_USAGE_STATS_ENABLED": "0", **defaults, **variables}), ExitStack() as stack:
        with suppress(*MISSING):
            _read_environment()
        with suppress(*MISSING):  # or Ray swaps a loopback address that it is given for this machine's outward one
            stack.enter_context(replaced(_CONSTANTS, "ENABLE_RAY_CLUSTER", False))
        with suppress(*MISSING):  # or, under `uv run`, workers start in a new environment without coseed
            stack.enter_context(replaced(_CONSTANTS, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        with suppress(*MISSING):
            relay = partial(_relay, resolve_name(f"{_WORKER}:print_worker_logs"))
            stack.enter_context(replaced(_WORKER, "print_worker_logs", relay))
        yield


@contextmanager
def confined() -> Iterator[None]:
    """Inside `configured`, a Ray that this process starts stays on loopback. Raises RunError if that is not certain."""
    import ray

    with ExitStack() as stack:
        try:
            _read_environment()
            stack.enter_context(replaced(_CONSTANTS, "ENABLE_RAY_CLUSTER", False))
            # The dashboard's process asks cloud metadata addresses where it runs, even when it is turned off.
            stack.enter_context(replaced(_NODE, "start_api_server", nothing))
            # The autoscaler has nothing to scale, and where loopback is ::1 it serves metrics on every interface.
            stack.enter_context(replaced(_NODE, "start_monitor", nothing))
            if (address := ray.util.get_node_ip_address()) not in ("127.0.0.1", "::1"):
                raise ValueError(f"it would listen on {address}")
        except (*MISSING, ValueError) as error:
            raise RunError(
                f"coseed cannot keep Ray {ray.__version__} on loopback ({error}), so it starts none. "
                "Upgrade coseed, install an older Ray, attach to a cluster, or use the local engine."
            ) from error
        with suppress(*MISSING):  # or a driver whose Ray was signalled first waits a minute for it, and is aborted
            stack.enter_context(replaced(_SERVICES, "ConsolePopen", ShieldedProcess))
        yield


def can_fork_workers() -> bool:
    """Ray 2.55 reads a worker's job from the environment when it is imported, so that a fork never joins."""
    import ray

    return sys.platform == "linux" and tuple(map(int, ray.__version__.split(".")[:2])) >= _FIRST_TO_FORK


@contextmanager
def workers_run_by(script: str) -> Iterator[None]:
    """A Ray that this process starts runs this script in place of `WORKER_MODULE`."""

    def start_raylet(node: Any, *arguments: object, **options: object) -> None:
        with suppress(*MISSING):
            node._ray_params.worker_path = script
        start(node, *arguments, **options)
        with suppress(*MISSING, OSError):  # Ray itself looks for the raylet only once a second
            head = resolve_name("ray._raylet:GcsClient")(address=node.gcs_address)
            for _ in range(_RAYLET_POLLS):
                if head.get_all_node_info():
                    break
                time.sleep(_POLL_SECONDS)

    with ExitStack() as stack:
        with suppress(*MISSING):
            start = resolve_name(f"{_NODE}.start_raylet")
            if find_spec(WORKER_MODULE):
                stack.enter_context(replaced(_NODE, "start_raylet", start_raylet))
        yield


def head_address(address: str) -> str:
    """The HOST:PORT that Ray takes this address for. Raises ConnectionError if "auto" finds none."""
    return str(resolve_name(f"{_SERVICES}:canonicalize_bootstrap_address")(address))


def cluster_node_ids(head: str, seconds: float) -> set[str]:
    """Asks the head without joining. Raises AuthenticationError, another RayError or OSError."""
    setup = "ray._private.authentication.authentication_token_setup"
    resolve_name(f"{setup}:ensure_token_if_auth_enabled")(create_token_if_missing=False)
    client = resolve_name("ray._raylet:GcsClient")(address=head)
    return {node.hex() for node in client.get_all_node_info(timeout=seconds)}


def local_node_ids() -> set[str]:
    return set(resolve_name(f"{_SERVICES}:find_node_ids")())
