"""The beacon: agent 1 sends its whole belief, and the others take it over."""

from coseed.agents.lq.belief import Belief
from coseed.agents.lq.sync.base import SyncPolicy
from coseed.numerics.arrays import Ints, Mask
from coseed.plant.lq.messages import EPISODES, PeerMessage


class Beacon(SyncPolicy):
    """Sent at the start of one episode in `every`."""

    def __init__(self, belief: Belief, leads: bool, every: int) -> None:
        super().__init__(belief, leads)
        self._every = every

    def incoming(self, message: PeerMessage, arrived: Mask | None) -> None:
        if self.leads:
            return
        replicas, rows = message
        if arrived is not None:
            heard = arrived[replicas]
            replicas, rows = replicas[heard], tuple([part[heard] for part in rows])
        self.belief.adopt(replicas, rows)

    def outgoing(self, step: int, starting: Ints | None) -> PeerMessage | None:
        if starting is None or not self.leads:
            return None
        due = starting[self.belief.episodes.ledger[starting, EPISODES] % self._every == 0]
        return PeerMessage(due, self.belief.rows(due)) if len(due) else None
