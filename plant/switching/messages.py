"""What travels between the switching plant and its agents.

A switcher commits to a policy for some episodes. These do not depend on each other, so they run side by
side, as a block. A block takes one round of the switchers, then a round of the drivers for each step:

    to a switcher   own: its team's `Steps` in the last block       shared: (episode, `SharedCounts`)
    its answer      (policies over the replicas, or None for no change; the episode at which it next plans)
    to a driver     own: states over (replica, episode), NOBODY where it has no control
                    shared: (the block's first episode, step)
    its answer      actions over (replica, episode)

Episodes and steps count from 0. A driver who tires is sent its state plus the number of states for each step that it
has just driven in a row. Where the environment or a driver has a memory, a block is one episode.
"""

from typing import NamedTuple

from coseed.numerics.arrays import Floats
from coseed.plant.switching.model import Indices

NOBODY = -1


class Steps(NamedTuple):
    """One entry for each step that a team took."""

    replica: Indices
    state: Indices
    controller: Indices
    action: Indices
    successor: Indices
    cost: Floats | None = None  # of the environment, where the switcher is not told it


class Tally(NamedTuple):
    """How often each transition was seen. It tells neither the team, the episode nor the order."""

    replica: Indices
    state: Indices
    action: Indices
    successor: Indices
    times: Indices
    costs: Floats | None = None  # a row with the sums of those steps' costs and squared costs


class SharedCounts(NamedTuple):
    """All teams' counts: of the environment, if it is shared, and of each agent that is the same in all."""

    environment: Tally | None
    agents: dict[str, Tally]
