"""Length-prefixed frames between the plant and the agents' processes."""

import os
import select
import socket
import struct
from collections.abc import Iterator, Mapping, Sequence
from time import perf_counter

from coseed.runtime.errors import ProcessLostError, RunError, StuckError

MAX_FRAME_BYTES = 2**31 - 1
FIRST_STEP_ALLOWANCE = 10  # times the deadline: a first step may import and compile
_POLLING_SECONDS = 1e-3
_LONGEST_REST = 256  # frames
_LENGTH = struct.Struct("<I")


def stuck(name: str, step: int, seconds: float) -> StuckError:
    return StuckError(
        f"{name} gave no answer at step {step} within {seconds:g} s. If it is only slow, raise runtime.deadline."
    )


class Frames:
    """One end of a connection on which the two sides take turns, one frame at a time."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._socket = connection
        self._buffer = memoryview(bytearray(1 << 14))
        self.close = connection.close
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        self._poll, self._rest, self._penalty = poller.poll, 0.0, 0.0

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
        if self._rest > 0:
            self._rest -= 1
        elif not self._poll(0):
            self._stay_awake()
        filled = self._socket.recv_into(self._buffer)
        if filled < _LENGTH.size:
            filled = self._fill(filled, _LENGTH.size)
        end = _LENGTH.size + _LENGTH.unpack_from(self._buffer)[0]
        if filled != end:
            if filled > end or end > MAX_FRAME_BYTES + _LENGTH.size:
                raise ConnectionError("a frame of a wrong length")
            self._fill(filled, end)
        return self._buffer[_LENGTH.size : end]

    def _stay_awake(self) -> None:
        """Poll for a moment, offering the core to others: waking a sleeping core takes longer than a small step.

        Where frames are slow to come, or the machine is busy, that does not pay, and it is tried ever less often.
        """
        stop = perf_counter() + _POLLING_SECONDS
        while True:
            os.sched_yield()
            if perf_counter() > stop:
                self._rest = self._penalty = min(2 * self._penalty + 1, _LONGEST_REST)
                return
            if self._poll(0):
                self._penalty *= 0.99
                return

    def _fill(self, filled: int, end: int) -> int:
        while filled < end:
            if filled == len(self._buffer):  # grows with what has arrived, not with what was announced
                self._buffer = memoryview(bytearray(self._buffer) + bytes(filled))
            received = self._socket.recv_into(self._buffer[filled:end])
            if not received:
                raise EOFError
            filled += received
        return filled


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
