"""The ledger of a user's agent, from which the recorder tells whether agents agree."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from coseed.agents.lq.user.randomness import AgentRandomness
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.plant.lq.messages import DRAWS, EPISODE_START, EPISODES, GAIN_HASH, REPORTED_COLUMNS, Report


def _bits(gain: Floats | None) -> bytes:
    return b"" if gain is None else np.asarray(gain, float).tobytes()


class GainLedger:
    """The hash of each replica's gain, its episodes, which are the runs of steps with one gain, and its draws."""

    def __init__(self, replicas: int, randomness: AgentRandomness) -> None:
        self.table, self._randomness = np.zeros((replicas, REPORTED_COLUMNS), np.int64), randomness
        self._last: list[bytes | None] = [None] * replicas
        self._last_batch: bytes | None = None

    def note(self, step: int, gains: Floats | Sequence[Floats | None], mask: Mask | None) -> Report | None:
        """The report for the recorder, if any replica's gain has changed, even in place, or its draws have."""
        if has_moved := self._randomness.note_draws():
            self.table[:, DRAWS] = self._randomness.draws
        try:  # at once, since in most steps nothing has changed
            batch = gains.tobytes() if isinstance(gains, np.ndarray) else b"".join(gains)  # type: ignore[arg-type]
        except TypeError:  # not all are arrays in C order
            batch = b"".join(map(_bits, gains))
        if batch == self._last_batch:
            return Report(self.table.tobytes(), None) if has_moved else None
        current = list(map(_bits, gains))
        last, self._last, self._last_batch = self._last, list(current), batch
        for row, (now, before) in enumerate(zip(current, last, strict=True)):
            if now != before and (mask is None or mask[row]):
                entry, plain = self.table[row], (np.frombuffer(now) + 0.0).tobytes()  # the sum turns -0.0 into 0.0
                digest = int.from_bytes(blake2b(plain, digest_size=8).digest(), "little", signed=True)
                if entry[GAIN_HASH] != digest:
                    entry[GAIN_HASH], entry[EPISODE_START], entry[EPISODES] = digest, step, entry[EPISODES] + 1
        return Report(self.table.tobytes(), None)

    def state(self) -> Ints:
        return self.table[:, :DRAWS].copy()

    def restore(self, state: Ints) -> None:
        self.table[:, :DRAWS] = state
