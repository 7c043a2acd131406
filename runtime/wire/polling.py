"""The connections of a live plant, on which it neither waits to write nor waits for the rest of a frame."""

import select
import selectors
from collections.abc import Iterator
from contextlib import suppress
from selectors import EVENT_READ, EVENT_WRITE

from coseed.runtime.wire.connection import Connection


class SocketLink:
    """The `Link` that has a connection to each actor."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._connections: dict[int, Connection] = {}

    def attach(self, actor: int, end: Connection) -> None:
        self._connections[actor] = end
        end.doze(True)
        self._selector.register(end.socket, EVENT_READ, actor)

    def detach(self, actor: int) -> None:
        connection = self._connections.pop(actor)
        self._selector.unregister(connection.socket)
        connection.close()

    def send(self, actor: int, request: bytes) -> None:
        with suppress(OSError):  # reading will show that the actor is lost
            if not (connection := self._connections[actor]).offer(request):
                self._selector.modify(connection.socket, EVENT_READ | EVENT_WRITE, actor)

    def poll(self, seconds: float) -> Iterator[tuple[int, bytes | None]]:
        if seconds:
            select.select([self._selector.fileno()], [], [], seconds)  # its own wait is in whole milliseconds
        for key, events in self._selector.select(0):
            if (connection := self._connections.get(actor := key.data)) is None:
                continue
            try:
                if events & EVENT_WRITE and connection.flush():
                    self._selector.modify(connection.socket, EVENT_READ, actor)
                reply = connection.wake()
            except (EOFError, OSError):
                yield actor, None
            else:
                if reply is not None:
                    yield actor, reply

    def close(self) -> None:
        for actor in list(self._connections):
            self.detach(actor)
        self._selector.close()
