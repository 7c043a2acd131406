"""A seed that nobody configures: the agents take it from the first noisy state that all of them observe."""

from typing import NamedTuple

import numpy as np

from coseed.agents.lq.inbox import Inbox
from coseed.agents.lq.stopping_rules import UNSTARTED, Episodes
from coseed.numerics.arrays import Floats, Ints, Mask, Words
from coseed.numerics.draws import philox
from coseed.numerics.jit import bind, kernel, pinned
from coseed.runtime.sampler import Sampler

_GRID = 2.0**-16  # of the noise's standard deviation: fine enough for one state, and blind to a change of units


class _Latch(NamedTuple):
    is_latched: Mask
    cursors: Words
    previous_length: Ints
    state: Floats
    seen_at: Ints
    grids: Floats


@kernel
def _latch(latch: _Latch) -> None:
    for r in range(len(latch.state)):
        if latch.is_latched[r] or latch.seen_at[r] < 2:  # the first state is given, so it has no randomness
            continue
        key = latch.cursors[r]
        for i in range(len(latch.grids)):
            if latch.grids[i] > 0:
                cell = np.float64(np.rint(latch.state[r, i] / latch.grids[i]) + 0.0)
                key[0], key[1], _, _ = philox(key, 1, int(cell.view(np.int64)), i)
        latch.is_latched[r], latch.previous_length[r] = True, UNSTARTED


class StateSeed:
    """Stirs x1 into the sampler's key, once, and ends the episode that was begun without it.

    `kept` is what this adds to the belief, so a restart loses the seed.
    """

    def __init__(self, noise: Floats, sampler: Sampler, inbox: Inbox, episodes: Episodes) -> None:
        is_latched, grids = np.zeros(len(inbox.state), bool), _GRID * np.sqrt(np.diag(noise))
        self.kept = {"is latched": is_latched, "key": sampler.cursors[:, :2]}
        self._arrays = pinned(
            _Latch(is_latched, sampler.cursors, episodes.previous_length, inbox.state, inbox.seen_at, grids)
        )
        self._latch = bind(_latch, self._arrays)

    def observe(self, rows: int) -> None:
        self._latch(self._arrays)
