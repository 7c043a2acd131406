"""Waiting for frames between the plant and the agents' processes, whatever carries them."""

import os
import select
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import inf
from os import sched_yield
from time import perf_counter
from weakref import WeakSet

from coseed.runtime.wire.transport import NoReplyError

_POLLING_SECONDS, _SECONDS_EACH = 1e-3, 1e-4  # and more for each actor, since a round gives them all a turn
_NAP_SECONDS = 0.1
_LONGEST_REST = 256  # frames
_sockets: WeakSet[socket.socket] = WeakSet()


def _close_sockets() -> None:
    """A child that an agent forks would keep its connection open, and so hide the agent's death."""
    for each in _sockets:
        each.close()


os.register_at_fork(after_in_child=_close_sockets)


class Connection(ABC):
    """One end of a connection on which the two sides take turns, one frame at a time.

    It owns a socket, which wakes it when it sleeps, and which ends when the peer does. Whatever reads raises EOFError
    from then on. Only `send` and `receive` wait. `crowd` is the number of actors that share the plant's cores.
    """

    is_waiting: Callable[[], object]  # false once, when a whole frame has come, which must then be taken

    def __init__(self, line: socket.socket, crowd: int = 0) -> None:
        line.setblocking(False)
        _sockets.add(line)
        self.socket = line
        self.deadline = inf  # the seconds of silence after which a wait raises BlockingIOError
        self._patience, self._rest, self._penalty = _POLLING_SECONDS + crowd * _SECONDS_EACH, 0, 0.0

    @abstractmethod
    def send(self, body: bytes) -> None: ...

    def offer(self, body: bytes) -> bool:
        """Begin to send. If that returns False, `flush` must do the rest as the socket makes room."""
        self.send(body)
        return True

    def flush(self) -> bool:
        return True

    @abstractmethod
    def take(self) -> bytes: ...

    def doze(self, is_asleep: bool) -> None:  # noqa: B027
        """Say whether the next frame must make the socket readable."""

    def wake(self) -> bytes | None:
        """The next frame if all of it is here, for when the socket may be readable."""
        return None if self.is_waiting() else self.take()

    def close(self) -> None:
        self.socket.close()

    def receive(self) -> bytes:
        """Poll for a moment, offering the core to others: waking a sleeping core takes longer than a small step.

        Where frames are slow to come, or the machine is busy, that does not pay, and it is tried ever less often.
        """
        if self._rest:
            self._rest -= 1
            return self._sleep_for_frame()
        is_waiting, stop = self.is_waiting, perf_counter() + self._patience
        while sched_yield() or perf_counter() < stop:  # type: ignore[func-returns-value]
            if not is_waiting():
                self._penalty *= 0.99
                return self.take()
        self._penalty = min(2 * self._penalty + 1, _LONGEST_REST)
        self._rest = int(self._penalty)
        return self._sleep_for_frame()

    def _sleep_for_frame(self) -> bytes:
        self.doze(True)
        naps = self._naps(select.POLLIN)
        while (body := self.wake()) is None:
            next(naps)
        self.doze(False)
        return body

    def _naps(self, event: int) -> Iterator[None]:
        # Naps are counted, not timed, so that a suspended job does not wake up past its deadline.
        poller, naps = select.poll(), 0
        poller.register(self.socket, event)
        while naps * _NAP_SECONDS < self.deadline:
            naps = 0 if poller.poll(1000 * _NAP_SECONDS) else naps + 1
            yield
        raise BlockingIOError


class SocketChannel:
    """The channel that has a connection to each actor."""

    def __init__(self, connections: Sequence[Connection]) -> None:
        self._connections = connections

    def exchange(self, requests: Mapping[int, bytes], seconds: float) -> Iterator[bytes]:
        connections = self._connections
        try:
            for actor, request in requests.items():
                connection = connections[actor]
                connection.deadline = seconds
                connection.send(request)
            for actor in requests:
                connection = connections[actor]
                yield connection.receive() if connection.is_waiting() else connection.take()
        except (EOFError, OSError) as error:
            raise NoReplyError(actor, lost=not isinstance(error, BlockingIOError)) from None

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
