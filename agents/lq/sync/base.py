"""The seam for a way of staying in step."""

from coseed.agents.lq.belief import Belief
from coseed.numerics.arrays import Ints, Mask
from coseed.plant.lq.messages import PeerMessage


class SyncPolicy:
    """What an agent sends to its peers and does with what they send. This one relies on the common seed alone.

    `leads` is true for the agent that sets u1, the only one whose messages the plant relays.
    """

    def __init__(self, belief: Belief, leads: bool) -> None:
        self.belief, self.leads = belief, leads

    def incoming(self, message: PeerMessage, step: int, arrived: Mask | None) -> Ints | None:
        """Called with that step's message, before the next observation is taken in. Returns the replicas it changed."""
        return None

    def outgoing(self, step: int, starting: Ints | None) -> PeerMessage | None:
        """Called at the end of each step, with the replicas that started an episode in it."""
        return None
