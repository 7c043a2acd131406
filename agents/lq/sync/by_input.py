"""Keyframes in the low bits of u1: the leader spells each one out over a frame, with parity in between.

Every third word is parity, or every second with fewer than three inputs.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.agents.lq.belief import Belief
from coseed.agents.lq.sync.base import SyncPolicy
from coseed.agents.lq.sync.journal import Journal
from coseed.agents.lq.sync.keyframes import EVERYONE, Keyframes, Rows
from coseed.agents.lq.sync.low_bits import carrying, with_room
from coseed.agents.lq.sync.parity import Code, encode, rebuild, seal
from coseed.numerics.arrays import Floats, Halves, Ints, Mask, Words
from coseed.numerics.jit import allocating_kernel, bind, kernel, pinned


class _Line(NamedTuple):
    journal: Journal
    code: Code
    outgoing: Halves  # the leader's keyframes, a column each
    parity: Halves
    is_torn: Mask  # whether a follower's journal may have a hole that parity can fill
    is_unread: Mask  # whether it has yet to read the last frame


@kernel
def _send(step: int, age: int, action: Floats, line: _Line) -> None:
    """`age` is that of the frame, which begins with a parity word."""
    journal, spacing, m = line.journal, len(line.code.spacing), line.journal.u1.shape[1]
    for i in range(m):
        place, words = age * m + i, line.parity
        if place % spacing:
            words = line.outgoing[min(place - place // spacing - 1, len(line.outgoing) - 1)]
        else:
            encode(words, step, (step - 1) * m + i, journal, line.code)
        for r in range(len(action)):
            action[r, i] = carrying(action[r, i], words[r], journal.bounds[0, i], journal.bounds[1, i])


@allocating_kernel
def _mend(step: int, running: Mask, line: _Line) -> bool:
    is_torn = False
    for r in range(len(running)):
        line.is_torn[r] |= line.journal.steps[step % len(line.journal.steps), r] != step
        line.is_torn[r] = line.is_torn[r] and running[r] and rebuild(r, step, line.journal, line.code)
        is_torn |= line.is_torn[r]
    return is_torn


@kernel
def _collect(words: Halves, is_complete: Mask, taken_at: int, sums: Halves, line: _Line) -> None:
    """The keyframes of that step, where they are unread, are needed and have come whole.

    A follower needs none if its own had the same checksum and no input has surprised it since.
    """
    journal, spacing, m = line.journal, len(line.code.spacing), line.journal.u1.shape[1]
    for r in range(len(words)):
        is_complete[r], last = line.is_unread[r], words.shape[1] - 1
        for i in range(last if is_complete[r] else -1, -1, -1):
            place = i + i // (spacing - 1) + 1
            row = taken_at + 1 + place // m
            if journal.steps[row % len(journal.steps), r] != row:
                is_complete[r] = False
                break
            words[r, i] = journal.words[row % len(journal.steps), 2 * (place % m - m) - 1, r]
            if i == last and words[r, i] == sums[r] and journal.surprised_at[r] <= taken_at + 1:
                is_complete[r] = line.is_unread[r] = False
                break


class ByInput(SyncPolicy):
    """At the first step of each `frame`, all agents round their beliefs to what a keyframe holds.

    An agent can go back by `patience` steps to fill a hole in its `journal`. `kept` is what a checkpoint must save.
    """

    def __init__(self, belief: Belief, leads: bool, limits: Floats | None, longest_delay: int) -> None:
        super().__init__(belief, leads)
        (count, width), (_, m), _ = belief.inbox.shapes
        self.keyframes, code = Keyframes(belief, with_seed=True, rounded=True), Code.of(2 * (width + m) + 1, m)
        size, spacing = self.keyframes.size, len(code.spacing)
        self.frame, self.patience = -(-size * spacing // (m * (spacing - 1))), code.picks.shape[1]
        while self.frame * m % spacing:
            self.frame += 1
        bounds = with_room(np.array([[-np.inf] * m, [np.inf] * m]) if limits is None else limits)
        length = 2 * max(self.frame, self.patience) + longest_delay + 2
        self.journal = Journal.empty(belief.inbox, length, bounds)
        self._sums = np.zeros((2, count), np.uint32)  # of this agent's own last keyframes
        self._outgoing, flags = np.zeros((size * leads, count), np.uint32), np.zeros((2, count), bool)
        self._is_torn, self._is_unread = flags
        self.kept: dict[str, NDArray[Any]] = {"sums": self._sums, "outgoing": self._outgoing, "flags": flags}
        self.kept["surprised at"] = self.journal.surprised_at
        self._is_torn_anywhere, belief.tallies["frame_steps"] = True, np.full(count, float(self.frame))
        self._journal = pinned(self.journal)
        self._line = pinned(_Line(self.journal, code, self._outgoing, np.empty(count, np.uint32), *flags))
        self._seal = bind(seal, 0, self._journal)
        self._send = bind(_send, 0, 0, bounds, self._line)
        self._mend = bind(_mend, 0, flags[0], self._line)
        self._collect = bind(_collect, self._sums, flags[0], 0, self._sums[0], self._line)

    def seal(self, step: int) -> None:
        """Called when the leader has entered that step's observation in its journal."""
        self._seal(step, self._journal)

    def begin_frame(self, step: int, replicas: Rows = EVERYONE) -> None:
        """Called at the end of a frame's first step, which these replicas took, or took again."""
        words = self.keyframes.take(replicas, step)
        self._sums[(step - 1) // self.frame % 2, replicas] = words[:, -1]
        if self.leads:
            self._outgoing[:, replicas] = words.T

    def send(self, step: int, action: Floats) -> None:
        """Write this step's words into the leader's `action`."""
        self._send(step, (step - 1) % self.frame, action, self._line)

    def listen(self, step: int, running: Mask, has_come: bool) -> tuple[Ints, int, Words] | None:
        """Mend the journal. Returns the replicas that were wrong at or since the last keyframe, its step and belief.

        `has_come` says that every replica that is `running` has this step's observation.
        """
        frames, age = divmod(step - 1, self.frame)
        if age and has_come and not self._is_torn_anywhere:
            return None
        if frames and not age:
            self._is_unread[:] = running
        self._is_torn_anywhere = self._mend(step, running, self._line)
        if not self._is_unread.any():
            return None
        words, is_complete = np.empty((len(running), self.keyframes.size), np.uint32), np.empty(len(running), bool)
        taken_at = step - age - self.frame
        self._collect(words, is_complete, taken_at, self._sums[(frames - 1) % 2], self._line)
        self._is_unread &= self._is_torn & ~is_complete
        whole = np.flatnonzero(is_complete)
        wrong = whole[self.keyframes.are_whole(words[whole], taken_at)]
        return (wrong, taken_at, self.keyframes.beliefs(wrong, words[wrong])) if len(wrong) else None
