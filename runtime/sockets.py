"""Length-prefixed frames on TCP between the plant and the agents' processes.

An actor joins by sending its secret, which it got over a Ray call and which also says whose place it takes.
The plant sends nothing to a connection that has not, and stops listening once everybody has joined.
"""

import hmac
import secrets
import selectors
import socket
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from time import monotonic

from coseed.runtime.errors import ProcessLostError, RunError, StuckError

SECRET_BYTES = 32
MAX_FRAME_BYTES = 2**31 - 1
FIRST_STEP_ALLOWANCE = 10  # times the deadline: a first step may import and compile
_MAX_STRANGERS = 256
_CONNECT_SECONDS = 20
_LENGTH = struct.Struct("<I")


def new_secret() -> bytes:
    return secrets.token_bytes(SECRET_BYTES)


def stuck(name: str, step: int, seconds: float) -> StuckError:
    return StuckError(
        f"{name} gave no answer at step {step} within {seconds:g} s. If it is only slow, raise runtime.deadline."
    )


class Frames:
    """One end of a connection on which the two sides take turns, one frame at a time."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._socket = connection
        self._buffer = memoryview(bytearray(1 << 14))
        self.close = connection.close

    def set_deadline(self, seconds: float) -> None:
        # Python's own timeout would add a poll to every send and receive.
        timeval = struct.pack("ll", *divmod(max(1, int(seconds * 1e6)), 1_000_000))
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._socket.setsockopt(socket.SOL_SOCKET, option, timeval)

    def send(self, body: bytes) -> None:
        if len(body) > MAX_FRAME_BYTES:
            raise RunError("a message is larger than 2 GiB. Lower runtime.batch.")
        self._socket.sendall(_LENGTH.pack(len(body)) + body)

    def receive(self) -> memoryview:
        """The next frame, valid until the next call. Raises EOFError once the peer has closed."""
        filled = self._socket.recv_into(self._buffer)
        if filled < _LENGTH.size:
            filled = self._fill(filled, _LENGTH.size)
        end = _LENGTH.size + _LENGTH.unpack_from(self._buffer)[0]
        if filled != end:
            if filled > end or end > MAX_FRAME_BYTES + _LENGTH.size:
                raise ConnectionError("a frame of a wrong length")
            self._fill(filled, end)
        return self._buffer[_LENGTH.size : end]

    def _fill(self, filled: int, end: int) -> int:
        while filled < end:
            if filled == len(self._buffer):  # grows with what has arrived, not with what was announced
                self._buffer = memoryview(bytearray(self._buffer) + bytes(filled))
            received = self._socket.recv_into(self._buffer[filled:end])
            if not received:
                raise EOFError
            filled += received
        return filled


def serve(address: tuple[str, int], secret: bytes, respond: Callable[[memoryview], bytes]) -> None:
    """Join the plant and answer it until it hangs up or dies, which the driver hears of by itself."""
    try:
        connection = socket.create_connection(address, _CONNECT_SECONDS)
    except OSError as error:  # the plant may just have died, so the team tries again
        raise ProcessLostError(
            f"an agent could not reach the plant at {address[0]} ({error.strerror or error}); "
            'if only Ray\'s ports are open, set runtime.transport = "ray"'
        ) from None
    with suppress(EOFError, OSError), connection:
        frames = Frames(connection)
        connection.sendall(secret)
        send, receive = frames.send, frames.receive
        while True:
            send(respond(receive()))


class Listener:
    """Waits on one interface for the holders of some secrets."""

    def __init__(self, host: str) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._socket = socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)
        self._socket.setblocking(False)
        self.address: tuple[str, int] = self._socket.getsockname()[:2]

    def admit(self, expected: Sequence[bytes], names: Sequence[str], seconds: float) -> list[Frames]:
        """The connection of each secret's holder. Closes the listener and every other connection."""
        joined: dict[int, Frames] = {}
        greetings: dict[socket.socket, bytes] = {}
        stop = monotonic() + seconds
        with self._socket, selectors.DefaultSelector() as selector:

            def forget(connection: socket.socket) -> socket.socket:
                selector.unregister(connection)
                del greetings[connection]
                return connection

            selector.register(self._socket, selectors.EVENT_READ)
            while len(joined) < len(expected) and monotonic() < stop:
                ready = {key.fileobj for key, _ in selector.select(stop - monotonic())}
                for connection in [known for known in greetings if known in ready]:
                    greeting = _read_more(connection, greetings[connection])
                    if greeting and len(greeting) < SECRET_BYTES:
                        greetings[connection] = greeting
                        continue
                    places = [i for i, secret in enumerate(expected) if hmac.compare_digest(secret, greeting)]
                    if places and places[0] not in joined:
                        joined[places[0]] = Frames(forget(connection))
                    else:
                        forget(connection).close()
                if self._socket in ready:
                    if len(greetings) >= _MAX_STRANGERS + len(expected):
                        forget(next(iter(greetings))).close()
                    with suppress(BlockingIOError, ConnectionError):
                        connection = self._socket.accept()[0]
                        greetings[connection] = b""
                        selector.register(connection, selectors.EVENT_READ)
            for connection in list(greetings):
                forget(connection).close()
        if missing := [name for place, name in enumerate(names) if place not in joined]:
            for frames in joined.values():
                frames.close()
            raise StuckError(
                f"{missing[0]} did not reach the plant at {self.address[0]} within {seconds:g} s. If it is slow "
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


class SocketChannel:
    def __init__(self, connections: Sequence[Frames], names: Sequence[str], deadline: float) -> None:
        self._connections, self._names, self._deadline = connections, names, deadline
        self._slow_replies = dict.fromkeys(range(len(names)), 2)  # its greeting, then its first step
        for frames in connections:
            frames.set_deadline(deadline * FIRST_STEP_ALLOWANCE)

    def exchange(self, requests: Mapping[int, bytes], step: int) -> Iterator[memoryview]:
        connections = self._connections
        try:
            for actor, request in requests.items():
                connections[actor].send(request)
            for actor in requests:
                yield connections[actor].receive()
                if self._slow_replies:
                    self._count_reply(actor)
        except BlockingIOError:
            allowance = FIRST_STEP_ALLOWANCE if actor in self._slow_replies else 1
            raise stuck(self._names[actor], step, self._deadline * allowance) from None
        except (EOFError, OSError):
            raise ProcessLostError(f"{self._names[actor]} was lost at step {step}") from None

    def _count_reply(self, actor: int) -> None:
        left = self._slow_replies.pop(actor, 0) - 1
        if left > 0:
            self._slow_replies[actor] = left
        elif left == 0:
            self._connections[actor].set_deadline(self._deadline)

    def close(self) -> None:
        for frames in self._connections:
            frames.close()
