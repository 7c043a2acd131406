"""The seam for a way of staying in step."""

from coseed.agents.lq.belief import Belief
from coseed.numerics.arrays import Ints, Mask
from coseed.plant.lq.messages import PeerMessage


class SyncPolicy:
    """What an agent sends to its peers and does with what they send. This one relies on the common seed alone.

    `leads` is true for agent 1, the only one whose messages the plant relays.
    """

    def __init__(self, belief: Belief, leads: bool) -> None:
        self.belief, self.leads = belief, leads

    def incoming(self, message: PeerMessage, arrived: Mask | None) -> None:
        """Called with the previous step's message, before this step's observation is taken in."""

    def outgoing(self, step: int, starting: Ints | None) -> PeerMessage | None:
        """Called at the end of each step, with the replicas that started an episode in it."""
        return None
