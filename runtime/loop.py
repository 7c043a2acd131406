"""The one loop that every engine runs, in the plant's process, and the checkpoint from which it can go on."""

import logging
import re
import zlib
from collections.abc import Mapping
from time import perf_counter
from typing import NamedTuple

from coseed.errors import InputError
from coseed.runtime.protocols import TOO_NEW, Plant, restore_to, state_of
from coseed.runtime.wire.codec import Message, decode, encode
from coseed.runtime.wire.host import process_name
from coseed.runtime.wire.transport import Transport

_MARK = b"coseed checkpoint 1\n"


class Checkpoint(NamedTuple):
    """A job at rest after `step`, with its stepping time so far. Stored as a format mark, a CRC-32 and msgpack."""

    plant: Message
    agents: Mapping[int, Message]
    seconds: float
    step: int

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


class Lockstep:
    """The loop of a plant and its agents. It runs in time slices, between which the job is at rest and can be saved."""

    def __init__(self, plant: Plant, transport: Transport, saved: Checkpoint | None) -> None:
        self._plant, self._transport = plant, transport
        self._seconds, self._step = 0.0, 0
        if saved:
            restore_to(plant, saved.plant)
            self._seconds, self._step = saved.seconds, saved.step
        self._processes = transport.processes() | {process_name()}

    def advance(self, seconds: float) -> tuple[int, bool]:
        """Run for about this long. Returns the last step taken, and whether the run is over."""
        observe, step, exchange = self._plant.observe, self._plant.step, self._transport.exchange
        started = perf_counter()
        stop = started + seconds
        while (round := observe()) is not None:
            step(exchange(round))
            self._step = round.step
            if perf_counter() > stop:
                break
        self._seconds += perf_counter() - started
        return self._step, round is None

    def save(self) -> bytes | None:
        """A sealed checkpoint, or None if the plant or an agent cannot be saved."""
        plant, agents = state_of(self._plant), self._transport.save()
        if plant is None or any(state is None for state in agents.values()):
            return None
        return Checkpoint(plant, agents, self._seconds, self._step).sealed()

    def finish(self) -> bytes:
        """The encoded result, the stepping time and the processes that took part."""
        self._transport.close()
        return encode((self._plant.result(), self._seconds, sorted(self._processes)))
