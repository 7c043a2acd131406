"""The connections of a live plant, on which it neither waits to write nor waits for the rest of a frame."""

import os
import select
import selectors
from collections.abc import Iterator
from contextlib import suppress

from coseed.runtime.wire.messages import FRAME_LENGTH, framed
from coseed.runtime.wire.stream import Frames

_CHUNK_BYTES = 1 << 16


class SocketLink:
    """The `Link` that has a connection to each actor."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._connections: dict[int, Frames] = {}
        self._received: dict[int, bytearray] = {}
        self._unsent: dict[int, memoryview] = {}

    def attach(self, actor: int, end: Frames) -> None:
        self._connections[actor], self._received[actor] = end, bytearray()
        self._selector.register(end.descriptors[0], selectors.EVENT_READ, actor)

    def detach(self, actor: int) -> None:
        frames = self._connections.pop(actor)
        self._unsent.pop(actor, None)
        for descriptor in frames.descriptors:
            with suppress(KeyError):
                self._selector.unregister(descriptor)
        frames.close()

    def send(self, actor: int, request: bytes) -> None:
        if rest := self._write(actor, memoryview(framed(request))):
            self._unsent[actor] = rest
            self._selector.register(self._connections[actor].descriptors[1], selectors.EVENT_WRITE, actor)

    def _write(self, actor: int, data: memoryview) -> memoryview:
        """What is left of it."""
        try:
            return data[os.write(self._connections[actor].descriptors[1], data) :]
        except BlockingIOError:
            return data
        except OSError:  # reading will show that the actor is lost
            return data[:0]

    def poll(self, seconds: float) -> Iterator[tuple[int, bytes | None]]:
        if seconds:
            select.select([self._selector.fileno()], [], [], seconds)  # its own wait is in whole milliseconds
        for key, _ in self._selector.select(0):
            if (actor := key.data) not in self._connections:
                continue
            if key.events == selectors.EVENT_WRITE:
                if rest := self._write(actor, self._unsent.pop(actor)):
                    self._unsent[actor] = rest
                else:
                    self._selector.unregister(key.fd)
                continue
            try:
                chunk = os.read(key.fd, _CHUNK_BYTES)
            except OSError:
                chunk = b""
            received, header = self._received[actor], FRAME_LENGTH.size
            received += chunk
            if not chunk:
                yield actor, None
            elif len(received) >= header and len(received) >= header + FRAME_LENGTH.unpack_from(received)[0]:
                self._received[actor] = bytearray()
                yield actor, bytes(received[header:])

    def close(self) -> None:
        for actor in list(self._connections):
            self.detach(actor)
        self._selector.close()
