"""The checkpoint of a whole job, and its bytes. state.py has the state of one plant or agent."""

import logging
import re
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from coseed.errors import InputError
from coseed.runtime.state import TOO_NEW
from coseed.runtime.wire.codec import Message, decode, encode

_MARK = b"coseed checkpoint 1\n"


class Checkpoint(NamedTuple):
    """A job at rest after `step`, with its stepping time so far. Stored as a format mark, a CRC-32 and msgpack.

    `so_far` is what the plant had measured by then, and `fork` the sealed checkpoint at the job's fork, if it is past.
    """

    plant: Message
    agents: Mapping[int, Message]
    seconds: float
    step: int
    so_far: Message = None
    fork: bytes | None = None

    def sealed(self) -> bytes:
        body = encode(self._asdict())
        return _MARK + _checksum(body) + body


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")


def unseal(sealed: bytes) -> Checkpoint | None:
    """The checkpoint, or None if the bytes are damaged. Starting over gives the same result, so nothing is lost."""
    start = len(_MARK)
    mark, checksum, body = sealed[:start], sealed[start : start + 4], sealed[start + 4 :]
    if checksum != _checksum(body) or not body or not re.fullmatch(rb"coseed checkpoint \d\n", mark):
        logging.getLogger("coseed").warning("a checkpoint is damaged, so its batch starts again from the first step.")
        return None
    if mark != _MARK:
        raise InputError(TOO_NEW)
    return Checkpoint(**decode(body))
