"""A team's checkpoint as bytes: a format mark, a checksum, and the state as msgpack."""

import logging
import re
import zlib
from typing import Any

from coseed.errors import InputError
from coseed.runtime.wire.codec import decode

_MARK = b"coseed checkpoint 1\n"


def _checksum(state: bytes) -> bytes:
    return zlib.crc32(state).to_bytes(4, "little")


def seal(state: bytes) -> bytes:
    return _MARK + _checksum(state) + state


def unseal(checkpoint: bytes) -> dict[str, Any] | None:
    """The state, or None if the bytes are damaged. Starting over gives the same result, so nothing is lost."""
    mark, checksum, state = (
        checkpoint[: len(_MARK)],
        checkpoint[len(_MARK) : len(_MARK) + 4],
        checkpoint[len(_MARK) + 4 :],
    )
    if checksum != _checksum(state) or not state or not re.fullmatch(rb"coseed checkpoint \d\n", mark):
        logging.getLogger("coseed").warning("a checkpoint is damaged, so its batch starts again from the first step.")
        return None
    if mark != _MARK:
        raise InputError("a checkpoint was written by a newer coseed. Upgrade coseed to resume this run.")
    saved: dict[str, Any] = decode(state)
    return saved
