"""Frames in shared memory, between the plant and one process on its machine. For Linux.

The memory has no name, so only those two can map it, and it is gone when they are. Since they take turns, one frame's
room serves both directions. Each side has a POSIX semaphore that the other posts once a frame is whole, which orders
the writes before the reads on any CPU. A side that goes to sleep says so, and is then sent a byte on the socket.
"""

import ctypes
import mmap
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from coseed.runtime.wire.connection import Connection
from coseed.runtime.wire.messages import checked_length

_SEMAPHORES, _ASLEEP, _LENGTH_AT, _BODY = (0, 32), (64, 65), 68, 72  # offsets, the plant's first
_FIRST_BYTES = 1 << 16
_CLOSE_ON_EXEC = 1
_libc = ctypes.PyDLL(None)  # none of these calls waits, so they keep the GIL


def new_memory() -> int:
    """The descriptor of an empty mailbox."""
    libc = ctypes.CDLL(None, use_errno=True)  # portable builds of Python lack os.memfd_create
    if (descriptor := libc.memfd_create(b"coseed", _CLOSE_ON_EXEC)) < 0:
        raise OSError(ctypes.get_errno(), "no shared memory can be made")
    os.ftruncate(descriptor, _FIRST_BYTES)
    with mmap.mmap(descriptor, 0) as memory:
        for offset in _SEMAPHORES:
            libc.sem_init(_pointer(memory, offset), True, 0)
    return int(descriptor)


def _pointer(memory: mmap.mmap, offset: int) -> object:
    """It does not pin the mapping, which may therefore grow."""
    return ctypes.byref(ctypes.c_char.from_address(ctypes.addressof(ctypes.c_char.from_buffer(memory, offset))))


class Mailbox(Connection):
    """A connection whose frames lie in the memory of a descriptor, which it closes."""

    def __init__(self, line: socket.socket, descriptor: int, crowd: int, *, is_plant: bool) -> None:
        super().__init__(line, crowd)
        self._sides = ours, theirs = int(not is_plant), int(is_plant)
        self._we_sleep, self._they_sleep = _ASLEEP[ours], _ASLEEP[theirs]
        try:
            self._memory = mmap.mmap(descriptor, 0)
        finally:
            os.close(descriptor)
        self._locate()

    def _fit(self, size: int) -> None:
        """Map all of the memory, and at least this much. Only the side whose turn it is may do so."""
        self._length.release()
        self._memory.resize(max(size, self._memory.size()))
        self._locate()

    def _locate(self) -> None:
        ours, theirs = (_pointer(self._memory, _SEMAPHORES[side]) for side in self._sides)
        self.is_waiting = partial(_libc.sem_trywait, ours)
        self._post: Callable[[], object] = partial(_libc.sem_post, theirs)
        self._length = memoryview(self._memory)[_LENGTH_AT:_BODY].cast("I")
        self._room = len(self._memory) - _BODY

    def send(self, body: bytes) -> None:
        memory, length = self._memory, len(body)
        if length > self._room:
            self._fit(_BODY + checked_length(body))
        self._length[0] = length
        memory[_BODY : _BODY + length] = body
        self._post()
        if memory[self._they_sleep]:
            self.socket.send(b".")

    def take(self) -> bytes:
        length = self._length[0]
        if length > self._room:
            self._fit(0)
        return self._memory[_BODY : _BODY + length]

    def doze(self, is_asleep: bool) -> None:
        self._memory[self._we_sleep] = is_asleep

    def wake(self) -> bytes | None:
        """Should a CPU let both sides miss each other's word, the frame is still found after the next nap."""
        has_ended = False
        with suppress(BlockingIOError):
            has_ended = not self.socket.recv(64)
        if (body := super().wake()) is None and has_ended:
            raise EOFError
        return body

    def close(self) -> None:
        super().close()
        self.is_waiting = self._post = self.socket.getsockname  # which raises, where the memory would be gone
        self._length.release()
        self._memory.close()
