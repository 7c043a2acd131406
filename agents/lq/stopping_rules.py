"""When each replica's episodes start: the two stopping rules (19), and the ledger that records them."""

from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.draws import mix
from coseed.numerics.jit import bind, kernel, pinned
from coseed.plant.lq.messages import EPISODE_START, EPISODES, EXHAUSTED, GAIN_HASH, LEDGER_COLUMNS

UNSTARTED = -1  # the previous length before the first episode


class _Clock(NamedTuple):
    ledger: Ints
    previous_length: Ints
    shrinkage: Floats
    starting: Ints


@kernel
def _start(step: int, running: Mask, shortest: int, clock: _Clock) -> int:
    count = 0
    for r in range(len(running)):
        length = step - clock.ledger[r, EPISODE_START]
        ended = length > clock.previous_length[r] or clock.shrinkage[r] < 0.5
        if running[r] and ended and (length >= shortest or clock.previous_length[r] == UNSTARTED):
            clock.ledger[r, EPISODE_START] = step
            clock.ledger[r, EPISODES] += 1
            clock.previous_length[r], clock.shrinkage[r] = length, 1.0
            clock.starting[count] = r
            count += 1
    return count


@kernel
def _hash_gains(replicas: Ints, gains: Floats, clock: _Clock) -> None:
    for r in replicas:
        running = np.uint64(0)
        for i in range(gains.shape[1]):
            for value in gains[r, i]:
                running = mix(running, np.float64(value).view(np.uint64))
        clock.ledger[r, GAIN_HASH] = np.int64(running)


class Episodes:
    """An episode ends when it is longer than the last one, or when the posterior's `shrinkage` is below a half.

    It lasts at least `shortest` steps. `is_unreported` says that the ledger has changed since it was last reported.
    """

    def __init__(self, shrinkage: Floats, shortest: int) -> None:
        count = len(shrinkage)
        self.ledger = np.zeros((count, LEDGER_COLUMNS), np.int64)
        self.previous_length = np.full(count, UNSTARTED)
        self.is_unreported = False
        self._shortest, self._everyone, self._starting = shortest, np.ones(count, bool), np.empty(count, np.int64)
        self._clock = pinned(_Clock(self.ledger, self.previous_length, shrinkage, self._starting))
        self._start = bind(_start, 0, self._everyone, 0, self._clock)
        self._hash_gains = bind(_hash_gains, self._starting, np.empty((0, 0, 0)), self._clock)

    def start(self, step: int, running: Mask | None) -> Ints | None:
        """The replicas that start an episode at this step, if there are any."""
        count = self._start(step, self._everyone if running is None else running, self._shortest, self._clock)
        return self._starting[:count] if count else None

    def limit(self, replicas: Ints, steps: int) -> None:
        """End the episodes that these replicas have just started after at most this many steps."""
        self.previous_length[replicas] = steps - 1

    def note_exhausted(self, replicas: Ints) -> None:
        self.ledger[replicas, EXHAUSTED] += 1

    def note_gains(self, replicas: Ints, gains: Floats) -> None:
        self._hash_gains(replicas, gains, self._clock)
        self.is_unreported = True
