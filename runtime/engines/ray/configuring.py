"""Putting Ray's settings in force for a while, whether or not Ray has read them before."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest import mock

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0"}
# Ray turns variables into these constants when it is imported, which the user may have done already.
_READ_AT_IMPORT: dict[str, Any] = {
    "ENABLE_RAY_CLUSTER": False,  # or it swaps a loopback address that it is given for this machine's outward one
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False,  # or, under `uv run`, workers start in a new environment without coseed
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": True,
}


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def configured(environment: Mapping[str, str]) -> Iterator[None]:
    """Ray, imported, with this environment in force even if it was imported or used before."""
    from ray import _raylet
    from ray._private import ray_constants

    with _environment({**_QUIET, **environment}), mock.patch.multiple(ray_constants, **_READ_AT_IMPORT):
        _raylet.Config.initialize("")
        _raylet.AuthenticationTokenLoader.instance().reset_cache()
        yield
