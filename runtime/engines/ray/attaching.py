"""Checks before attaching to a cluster. Ray itself would retry a wrong address for minutes."""

import os
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from coseed.errors import InputError
from coseed.runtime.engines.ray import compat

_PATIENCE_SECONDS = 5
_HEAD_SECONDS = 20
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_HTTP2_SETTINGS = b"\x04"  # the type of a server's first frame, in its fourth byte
_NO_HEAD = "what answers there is no Ray head. Give the --port of `ray start --head`, usually 6379."


def _refusal(address: str, problem: str) -> InputError:
    return InputError(f"runtime.address: {address}: {problem}")


def _host_and_port(address: str) -> tuple[str, int]:
    """Raises ValueError for anything but HOST:PORT."""
    parts = urlsplit(f"//{address}")
    if not parts.hostname or not parts.port or parts.netloc != address:
        raise ValueError(address)
    return parts.hostname, parts.port


def check_reachable(address: str) -> None:
    try:
        connection = socket.create_connection(_host_and_port(address), _PATIENCE_SECONDS)
    except ValueError:
        raise _refusal(address, "this is not HOST:PORT. Give the head node's, like 10.0.0.1:6379, or 'auto'.") from None
    except OSError as error:
        problem = f"nothing answers there ({error.strerror or error}). Check that the cluster is up, and its port."
        raise _refusal(address, problem) from None
    with connection, suppress(OSError):  # a head speaks gRPC, which the dashboard, a likely mistake, does not
        if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
            return
        connection.sendall(_HTTP2_GREETING)
        if connection.recv(4)[3:] == _HTTP2_SETTINGS:
            return
    raise _refusal(address, _NO_HEAD)


def _why_unauthenticated(head: str) -> str:
    """Ray raises one error for a wrong token, and for a token where the cluster wants none."""
    from ray.exceptions import RayError

    remedy = "Put the cluster's in RAY_AUTH_TOKEN, or its file in RAY_AUTH_TOKEN_PATH."
    if os.environ["RAY_AUTH_MODE"].lower() != "token":
        return f"the cluster asks for a token, but RAY_AUTH_MODE turns tokens off. Unset it. {remedy}"
    with suppress(RayError, OSError), compat.configured({"RAY_AUTH_MODE": "disabled"}):
        compat.cluster_node_ids(head, _HEAD_SECONDS)
        return "the cluster has no authentication. If you trust its network, set RAY_AUTH_MODE=disabled here too."
    return f"the token is missing or wrong. {remedy}"


def check_cluster(address: str) -> None:
    """Refuse a cluster that this process cannot join. Call it inside `compat.configured`."""
    from ray.exceptions import AuthenticationError, RayError

    with suppress(*compat.MISSING):
        try:
            head = compat.head_address(address)
        except ConnectionError:
            raise _refusal(address, "no Ray runs on this machine. Start one, or give HOST:PORT.") from None
        try:
            nodes = compat.cluster_node_ids(head, _HEAD_SECONDS)
        except AuthenticationError:
            raise _refusal(address, _why_unauthenticated(head)) from None
        except (RayError, OSError):
            raise _refusal(address, _NO_HEAD) from None
        if not nodes & compat.local_node_ids():
            raise _refusal(address, "this machine is not a node of that cluster. Run coseed on one, such as the head.")
