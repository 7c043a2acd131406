"""A user's program as a process that answers each frame on its standard input with one on its standard output."""

import hashlib
import logging
import os
import select
import shlex
import socket
import subprocess
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import lru_cache
from io import FileIO
from typing import Any, NamedTuple

from coseed.errors import AgentError, ProgramLostError, StuckError
from coseed.runtime.system import supervisor
from coseed.runtime.system.signals import orphan
from coseed.runtime.wire.codec import MalformedMessageError, Message, decode, encoder
from coseed.runtime.wire.messages import FRAME_LENGTH, framed

GRACE_SECONDS = 2.0  # for a program to exit, once its input is closed
_SHARE_OF_DEADLINE = 0.9  # so that the program's host, which has its standard error, speaks before the plant does
_NAP_SECONDS = 0.1
_NAPS_BEFORE_HINT = 50
_MAP_OR_NIL = {*range(0x80, 0x90), 0xDE, 0xDF, 0xC0}  # how an answer begins in msgpack, and no line of ASCII does
_HEADER = FRAME_LENGTH.size
_SHOWN_BYTES = 80
_FLUSH = "It must flush its standard output after each frame."
_owner = ContextVar[ExitStack | None]("owner", default=None)
_log = logging.getLogger("coseed")


@lru_cache(256)
def _checksum(file: str, *version: int) -> str:
    with open(file, "rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def checksum(file: str) -> str | None:
    with suppress(OSError):
        status = os.stat(file)
        return _checksum(file, status.st_ino, status.st_size, status.st_ctime_ns)
    return None


class Command(NamedTuple):
    """How to start a program. `files` has the checksums of those that its `words` name, by their whole paths."""

    words: tuple[str, ...]
    folder: str
    files: Mapping[str, str | None]
    deadline: float

    def __str__(self) -> str:
        return f"`{shlex.join(self.words)}`"

    def check_files(self) -> None:
        """That every batch, on every node, runs the same program."""
        for file in (file for file, then in self.files.items() if checksum(file) != then):
            if checksum(file) is None:
                raise AgentError(f"{self} needs {file}, which {socket.gethostname()} lacks. Put it on every node.")
            raise AgentError(
                f"{file} on {socket.gethostname()} is not as the run found it when it began. Keep one version of it. "
                f"If {self} writes this file, name it in options, or within a word such as --log=FILE."
            )


class Programs(ExitStack):
    """Those of one job. Closing this ends them, even if a traceback or a cycle of references still holds them."""

    def begin(self) -> None:
        """End the last job's, and own those that this thread starts from now on."""
        self.close()
        self.callback(_owner.set, _owner.get())
        _owner.set(self)


def _ending(control: socket.socket, order: bytes) -> tuple[str, str]:
    """How the program ended, and its last words. No process of it is left afterwards."""
    report = b""
    with suppress(OSError):  # it may be over already
        control.send(order)
    with suppress(OSError), control:
        while chunk := control.recv(1 << 16):
            report += chunk
    how, _, errors = report.decode(errors="replace").partition("\n")
    return how, errors.strip()


def _end(control: socket.socket, requests: FileIO, answers: FileIO) -> None:
    requests.close()
    with answers:
        _ending(control, supervisor.IN_A_WHILE)


class Program:
    """A running program. It lasts as long as this object, and no longer than this process."""

    def __init__(self, command: Command) -> None:
        command.check_files()
        self._command, self._encode, self._has_answered = command, encoder(), False
        self._control, theirs = socket.socketpair()
        script = ["-I", "-S", supervisor.__file__, str(theirs.fileno()), str(GRACE_SECONDS)]
        with theirs:
            starter = orphan(
                [*script, *command.words],
                bufsize=0,
                stdout=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                cwd=command.folder if os.path.isdir(command.folder) else None,  # another node may not have it
            )
        assert isinstance(starter.stdin, FileIO) and isinstance(starter.stdout, FileIO)
        self._requests, self._answers = starter.stdin, starter.stdout
        self.end = weakref.finalize(self, _end, self._control, self._requests, self._answers)
        if owner := _owner.get():
            owner.callback(self.end)
        os.set_blocking(self._requests.fileno(), False)
        self._poller = select.poll()
        self._poller.register(self._answers, select.POLLIN)

    def failure(self, what: str, kind: type[AgentError] = AgentError, order: bytes = supervisor.AT_ONCE) -> AgentError:
        """End the program, and say what it has done wrong. If it is given a while, its own end says more."""
        how, errors = _ending(self._control, order)
        self.end()
        if order == supervisor.IN_A_WHILE:
            what, kind = f"{how}." if how else what, ProgramLostError
        last_words = f"Its standard error ends with:\n{errors}" if errors else "Its standard error is empty."
        return kind(f"{self._command} {what} {last_words}")

    def ask(self, request: Message) -> dict[str, Any] | None:
        received = self._exchange(memoryview(framed(self._encode(request))))
        self._has_answered = True
        try:
            answer: dict[str, Any] | None = decode(memoryview(received)[_HEADER:])
        except MalformedMessageError as error:
            raise self.failure(f"sent a frame that is {error}. See docs/reference/protocol.md.") from None
        return answer

    def _exchange(self, unsent: memoryview) -> bytearray:
        received, seconds, naps = bytearray(), _SHARE_OF_DEADLINE * self._command.deadline, 0
        while True:
            if unsent:
                unsent = self._send(unsent)
            # Naps are counted, not timed, so that a suspended job does not wake up past its deadline.
            if not (ready := dict(self._poller.poll(1000 * _NAP_SECONDS))):
                naps += 1
                if naps * _NAP_SECONDS >= seconds:
                    what = f"sent only {bytes(received[:_SHOWN_BYTES])!r}" if received else "gave no answer"
                    remedy = f"{_FLUSH} If it is only slow, raise runtime.deadline."
                    raise self.failure(f"{what} within {seconds:g} s. {remedy}", StuckError)
                if naps == _NAPS_BEFORE_HINT and not self._has_answered:
                    _log.warning("%s has yet to answer its first request. %s", self._command, _FLUSH)
            elif self._answers.fileno() in ready:
                received += (chunk := self._answers.read(1 << 16))
                if self._is_whole(received, is_all=not chunk):
                    return received

    def _send(self, unsent: memoryview) -> memoryview:
        """What the pipe had no room for."""
        try:
            unsent = unsent[self._requests.write(unsent) or 0 :]
        except BrokenPipeError:
            raise self.failure("closed its standard input.", order=supervisor.IN_A_WHILE) from None
        self._poller.register(self._requests, select.POLLOUT)
        if not unsent:
            self._poller.unregister(self._requests)
        return unsent

    def _is_whole(self, received: bytearray, is_all: bool) -> bool:
        end = None
        if len(received) > _HEADER:  # text, read as a length, would be waited for until the deadline
            end = _HEADER + FRAME_LENGTH.unpack_from(received)[0] if received[_HEADER] in _MAP_OR_NIL else 0
        if end is not None and len(received) > end:
            raise self.failure(
                f"wrote {bytes(received[end : end + _SHOWN_BYTES])!r} {'after its answer' if end else 'as its answer'}."
                " Its standard output must hold one frame with a map for each request, so print to standard error."
            )
        if is_all:
            raise self.failure("closed its standard output.", order=supervisor.IN_A_WHILE)
        return len(received) == end
