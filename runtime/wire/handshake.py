"""How the agents' processes reach the plant, and how it keeps others out.

An actor joins by sending its secret, which is new for each job, which it got over a Ray call, and
which also says whose place it takes. The plant listens on its node's address only, sends nothing to a connection that
has shown no secret, and stops listening once everybody has joined.
On Linux, an actor on the plant's machine shows its secret on an abstract unix socket instead. It is then handed
the shared memory of a mailbox of its own.
"""

import errno
import hmac
import resource
import secrets
import selectors
import socket
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from time import monotonic
from typing import NamedTuple

from coseed.errors import ProcessLostError, RunError, StuckError
from coseed.runtime.wire.connection import Connection
from coseed.runtime.wire.mailbox import Mailbox, new_memory
from coseed.runtime.wire.messages import SECRET_BYTES
from coseed.runtime.wire.stream import Stream

_CROWD = struct.Struct("I")  # the number of actors, which comes with a mailbox
_MAX_STRANGERS = 256
_CONNECT_SECONDS = 20
_OTHER_FILES = 1024  # that the plant's process may have open, strangers included


class Address(NamedTuple):
    """Where a plant listens. `nearby` names an abstract unix socket, which only the same machine finds."""

    host: str
    port: int
    nearby: str | None


def new_secret() -> bytes:
    return secrets.token_bytes(SECRET_BYTES)


def _connect(address: Address) -> socket.socket:
    if address.nearby:
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(address.nearby) == 0:
            return connection
        connection.close()
    return socket.create_connection(address[:2], _CONNECT_SECONDS)


def _welcome(line: socket.socket, crowd: int) -> Connection:
    """The plant's end. If the actor has died meanwhile, the first round says so."""
    if line.family != socket.AF_UNIX:
        return Stream(line)
    memory = new_memory()
    with suppress(OSError):
        socket.send_fds(line, [_CROWD.pack(crowd)], [memory])
    return Mailbox(line, memory, crowd, is_plant=True)


def _enter(line: socket.socket, secret: bytes) -> Connection:
    line.sendall(secret)
    if line.family != socket.AF_UNIX:
        return Stream(line)
    crowd, memories, *_ = socket.recv_fds(line, _CROWD.size, 1)
    if not memories:
        raise EOFError
    return Mailbox(line, memories[0], _CROWD.unpack(crowd)[0], is_plant=False)


def serve(address: Address, secret: bytes, respond: Callable[[bytes], bytes]) -> None:
    """Join the plant and answer it until it hangs up or dies, which the driver hears of by itself."""
    try:
        connection = _connect(address)
    except OSError as error:  # the plant may just have died, so the job starts again
        raise ProcessLostError(
            f"an agent could not reach the plant at {address.host} ({error.strerror or error}); "
            'if only Ray\'s ports are open, set runtime.transport = "ray"'
        ) from None
    with suppress(EOFError, OSError), connection, closing(_enter(connection, secret)) as end:
        send, receive = end.send, end.receive
        while True:
            send(respond(receive()))


@contextmanager
def _room_for(actors: int) -> Iterator[None]:
    """Each actor takes two descriptors, and a node from `ray start` keeps its shell's low soft limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2 * actors + _OTHER_FILES)), hard))
    try:
        yield
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
        raise RunError(
            f"the plant may open {hard:,} files, which is too few for {actors:,} actors. "
            "Raise runtime.agents_per_actor, or `ulimit -Hn` on its node."
        ) from None


class Listener:
    """The plant's listening sockets, on one interface, until the holders of some secrets have joined."""

    def __init__(self, host: str) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._servers = [socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)]
        nearby = f"\0coseed-{secrets.token_hex(16)}" if sys.platform == "linux" else None
        if nearby:
            self._servers.append(socket.socket(socket.AF_UNIX))
            self._servers[1].bind(nearby)
            self._servers[1].listen(socket.SOMAXCONN)
        self.address = Address(host, self._servers[0].getsockname()[1], nearby)

    def admit(self, expected: Sequence[bytes], names: Sequence[str], seconds: float) -> list[Connection]:
        """The connection of each secret's holder. Closes the listener and every other connection."""
        joined: dict[int, Connection] = {}
        greetings: dict[socket.socket, bytes] = {}
        stop = monotonic() + seconds
        with _room_for(len(expected)), ExitStack() as stack, selectors.DefaultSelector() as selector:

            def forget(connection: socket.socket) -> socket.socket:
                selector.unregister(connection)
                del greetings[connection]
                return connection

            for server in self._servers:
                stack.enter_context(server).setblocking(False)
                selector.register(server, selectors.EVENT_READ)
            while len(joined) < len(expected) and monotonic() < stop:
                ready = {key.fileobj for key, _ in selector.select(stop - monotonic())}
                for connection in [known for known in greetings if known in ready]:
                    greeting = _read_more(connection, greetings[connection])
                    if greeting and len(greeting) < SECRET_BYTES:
                        greetings[connection] = greeting
                        continue
                    places = [i for i, secret in enumerate(expected) if hmac.compare_digest(secret, greeting)]
                    if places and places[0] not in joined:
                        joined[places[0]] = _welcome(forget(connection), len(expected))
                    else:
                        forget(connection).close()
                for server in (server for server in self._servers if server in ready):
                    if len(greetings) >= _MAX_STRANGERS + len(expected):
                        forget(next(iter(greetings))).close()
                    with suppress(BlockingIOError, ConnectionError):
                        connection = server.accept()[0]
                        greetings[connection] = b""
                        selector.register(connection, selectors.EVENT_READ)
            for connection in list(greetings):
                forget(connection).close()
        if missing := [name for place, name in enumerate(names) if place not in joined]:
            for end in joined.values():
                end.close()
            raise StuckError(
                f"{missing[0]} did not reach the plant at {self.address.host} within {seconds:g} s. If it is slow "
                'to build, raise runtime.deadline; if only Ray\'s ports are open, set runtime.transport = "ray".'
            )
        return [joined[place] for place in range(len(expected))]


def _read_more(connection: socket.socket, greeting: bytes) -> bytes:
    """The greeting so far, or nothing if the connection has ended."""
    try:
        more = connection.recv(SECRET_BYTES - len(greeting))
    except OSError:
        return b""
    return more and greeting + more
