"""The ledger of a user's agent, from which the recorder tells whether agents agree."""

from hashlib import blake2b
from typing import Any

import numpy as np

from coseed.plant.lq.messages import EPISODE_START, EPISODES, GAIN_HASH, LEDGER, LEDGER_COLUMNS
from coseed.runtime.arrays import Mask


def _bits(gain: Any) -> bytes:
    return b"" if gain is None else (np.asarray(gain, float) + 0.0).tobytes()  # the sum turns -0.0 into 0.0


class GainLedger:
    """An episode is a run of steps with the same gain. A gain may have been changed in place."""

    def __init__(self, replicas: int) -> None:
        self._ledger = np.zeros((replicas, LEDGER_COLUMNS), np.int64)
        self._last: list[bytes | None] = [None] * replicas
        self._last_batch: bytes | None = None

    def note(self, step: int, gains: Any, mask: Mask | None) -> dict[str, bytes] | None:
        """The report for the recorder, if any replica's gain has changed."""
        if isinstance(gains, np.ndarray):
            batch, self._last_batch = self._last_batch, gains.tobytes()
            if batch == self._last_batch:
                return None
        try:
            current = [gain.tobytes() for gain in gains]
        except AttributeError:
            current = [_bits(gain) for gain in gains]
        last, self._last = self._last, list(current)
        if current == last:
            return None
        for row, (now, before) in enumerate(zip(current, last, strict=True)):
            if now != before and (mask is None or mask[row]):
                entry = self._ledger[row]
                digest = int.from_bytes(blake2b(_bits(gains[row]), digest_size=8).digest(), "little", signed=True)
                if entry[GAIN_HASH] != digest:
                    entry[GAIN_HASH], entry[EPISODE_START], entry[EPISODES] = digest, step, entry[EPISODES] + 1
        return {LEDGER: self._ledger.tobytes()}

    def state(self) -> Any:
        return self._ledger

    def restore(self, state: Any) -> None:
        self._ledger[...] = state
