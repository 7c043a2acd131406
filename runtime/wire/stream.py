"""Frames over TCP, between machines."""

import select
import socket
from io import FileIO

from coseed.runtime.wire.connection import Connection
from coseed.runtime.wire.messages import FRAME_LENGTH, MAX_FRAME_BYTES, framed

_HEADER_BYTES = FRAME_LENGTH.size


class Stream(Connection):
    """A connection whose socket carries the frames."""

    def __init__(self, line: socket.socket) -> None:
        super().__init__(line)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._file = FileIO(line.fileno(), "r+", closefd=False)  # which returns None where the socket would raise
        self._buffer, self._filled, self._unsent = memoryview(bytearray(1 << 14)), 0, memoryview(b"")

    def send(self, body: bytes) -> None:
        if not self.offer(body):
            naps = self._naps(select.POLLOUT)
            while not self.flush():
                next(naps)

    def offer(self, body: bytes) -> bool:
        self._unsent = memoryview(framed(body))
        return self.flush()

    def flush(self) -> bool:
        self._unsent = self._unsent[self._file.write(self._unsent) or 0 :]
        return not self._unsent

    def is_waiting(self) -> bool:
        if self._filled == len(self._buffer):  # grows with what has arrived, not with what was announced
            self._buffer = memoryview(bytearray(self._buffer) + bytes(self._filled))
        if (received := self._file.readinto(self._buffer[self._filled :])) == 0:
            raise EOFError
        filled = self._filled = self._filled + (received or 0)
        if filled < _HEADER_BYTES:
            return True
        end = _HEADER_BYTES + FRAME_LENGTH.unpack_from(self._buffer)[0]
        if filled > end or end > MAX_FRAME_BYTES + _HEADER_BYTES:
            raise ConnectionError("a frame of a wrong length")
        return bool(filled < end)

    def take(self) -> bytes:
        end, self._filled = self._filled, 0
        return bytes(self._buffer[_HEADER_BYTES:end])

    def close(self) -> None:
        self._file.close()
        super().close()
