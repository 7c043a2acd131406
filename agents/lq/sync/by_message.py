"""Keyframes in messages: the leader sends its whole belief at once, and the others take it over."""

import numpy as np

from coseed.agents.lq.belief import Belief
from coseed.agents.lq.sync.base import SyncPolicy
from coseed.agents.lq.sync.keyframes import EVERYONE, Keyframes
from coseed.numerics.arrays import Ints, Mask
from coseed.plant.lq.messages import EPISODES, PeerMessage

FRAME = 8  # steps


class ByMessage(SyncPolicy):
    """Sends a keyframe in every `FRAME` steps or else, as a beacon, at the start of one in so many `episodes`.

    Nothing is rounded, so a team that is in step is left as it is.
    """

    def __init__(self, belief: Belief, leads: bool, episodes: int = 0, with_seed: bool = True) -> None:
        super().__init__(belief, leads)
        self._episodes, self.keyframes = episodes, Keyframes(belief, with_seed)

    def incoming(self, message: PeerMessage, step: int, arrived: Mask | None) -> Ints | None:
        if self.leads:
            return None
        replicas, arrays = message
        if arrived is not None:
            heard = arrived[replicas]
            replicas, arrays = replicas[heard], tuple([part[heard] for part in arrays])
        if len(arrays) > 1:  # a beacon from an old checkpoint
            self.belief.adopt(replicas, arrays)
            return None
        own = self.keyframes.take(EVERYONE if len(replicas) == len(self.belief.inbox.state) else replicas, step)
        if np.array_equal(own, arrays[0]):
            return None
        words = np.array(arrays[0])
        is_new = (own != words).any(axis=1) & self.keyframes.are_whole(words, step)
        wrong: Ints = replicas[is_new]
        self.keyframes.load(wrong, self.keyframes.beliefs(wrong, words[is_new]))
        return wrong

    def outgoing(self, step: int, starting: Ints | None) -> PeerMessage | None:
        if not self.leads or (starting is None if self._episodes else step % FRAME != 1):
            return None
        if self._episodes and starting is not None:
            due = starting[self.belief.episodes.ledger[starting, EPISODES] % self._episodes == 0]
        else:  # a leader that waits for an observation may yet change its mind
            due = np.flatnonzero(self.belief.inbox.seen_at == step)
        if not len(due):
            return None
        return PeerMessage(
            due, (self.keyframes.take(EVERYONE if len(due) == len(self.belief.inbox.state) else due, step),)
        )
