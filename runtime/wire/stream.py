"""Carrying frames between the plant and the agents' processes, on sockets or pipes."""

import os
import select
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import FileIO
from math import inf
from time import perf_counter
from weakref import WeakSet

from coseed.runtime.wire.messages import FRAME_LENGTH, MAX_FRAME_BYTES, framed
from coseed.runtime.wire.transport import NoReplyError

_POLLING_SECONDS = 1e-3
_NAP_SECONDS = 0.1
_LONGEST_REST = 256  # frames
_HEADER_BYTES = FRAME_LENGTH.size
_ends: WeakSet[FileIO] = WeakSet()


def _close_ends() -> None:
    """A child that an agent forks would keep its connection open, and so hide the agent's death."""
    for end in _ends:
        end.close()


os.register_at_fork(after_in_child=_close_ends)


class Frames:
    """One end of a connection on which the two sides take turns, one frame at a time.

    It owns its two descriptors: those of a socket, or of a pipe for each direction.
    """

    def __init__(self, incoming: int, outgoing: int) -> None:
        for descriptor in (incoming, outgoing):
            os.set_blocking(descriptor, False)
            os.set_inheritable(descriptor, False)
        self.descriptors = incoming, outgoing
        self._incoming, self._outgoing = FileIO(incoming, "r"), FileIO(outgoing, "w")
        _ends.update((self._incoming, self._outgoing))
        self._read: Callable[[memoryview], int | None] = self._incoming.readinto
        self._write: Callable[[bytes | memoryview], int | None] = self._outgoing.write
        self._buffer = memoryview(bytearray(1 << 14))
        self._rest = self._penalty = 0.0
        self.deadline = inf  # the seconds of silence after which a call raises BlockingIOError

    def close(self) -> None:
        self._incoming.close()
        self._outgoing.close()

    def send(self, body: bytes) -> None:
        frame = framed(body)
        sent = self._write(frame) or 0
        while sent < len(frame):
            self._sleep(self._outgoing, select.POLLOUT)
            sent += self._write(memoryview(frame)[sent:]) or 0

    def receive(self) -> memoryview:
        """The next frame, valid until the next call. Raises EOFError once the peer has closed."""
        filled = self._read(self._buffer) or self._stay_awake()
        if filled < _HEADER_BYTES:
            filled = self._fill(filled, _HEADER_BYTES, len(self._buffer))
        end = _HEADER_BYTES + FRAME_LENGTH.unpack_from(self._buffer)[0]
        if filled != end:
            if filled > end or end > MAX_FRAME_BYTES + _HEADER_BYTES:
                raise ConnectionError("a frame of a wrong length")
            self._fill(filled, end, end)
        return self._buffer[_HEADER_BYTES:end]

    def _stay_awake(self) -> int:
        """Poll for a moment, offering the core to others: waking a sleeping core takes longer than a small step.

        Where frames are slow to come, or the machine is busy, that does not pay, and it is tried ever less often.
        """
        if self._rest > 0:
            self._rest -= 1
            return 0
        stop = perf_counter() + _POLLING_SECONDS
        while True:
            os.sched_yield()
            if perf_counter() > stop:
                self._rest = self._penalty = min(2 * self._penalty + 1, _LONGEST_REST)
                return 0
            if (filled := self._read(self._buffer)) is not None:
                self._penalty *= 0.99
                return filled

    def _fill(self, filled: int, least: int, most: int) -> int:
        while filled < least:
            if filled == len(self._buffer):  # grows with what has arrived, not with what was announced
                self._buffer = memoryview(bytearray(self._buffer) + bytes(filled))
            self._sleep(self._incoming, select.POLLIN)
            received = self._read(self._buffer[filled:most])
            if received == 0:
                raise EOFError
            filled += received or 0
        return filled

    def _sleep(self, end: FileIO, event: int) -> None:
        # Naps are counted, not timed, so that a suspended job does not wake up past its deadline.
        poller, naps = select.poll(), 0
        poller.register(end, event)
        while not poller.poll(1000 * _NAP_SECONDS):
            naps += 1
            if naps * _NAP_SECONDS >= self.deadline:
                raise BlockingIOError


class SocketChannel:
    """The channel that has a connection to each actor."""

    def __init__(self, connections: Sequence[Frames]) -> None:
        self._connections = connections

    def exchange(self, requests: Mapping[int, bytes], seconds: float) -> Iterator[memoryview]:
        connections = self._connections
        try:
            for actor, request in requests.items():
                frames = connections[actor]
                frames.deadline = seconds
                frames.send(request)
            for actor in requests:
                yield connections[actor].receive()
        except (EOFError, OSError) as error:
            raise NoReplyError(actor, lost=not isinstance(error, BlockingIOError)) from None

    def close(self) -> None:
        for frames in self._connections:
            frames.close()
