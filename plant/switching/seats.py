"""Seats: who has control, and for how many steps in a row, as far as that matters.

An agent who never tires has one seat, numbered like the agent. One who tires gets a further seat for each step in a row
that is counted, and moves along them while it keeps control. Seats are then the agents of an ordinary switching
problem, in which some switches are barred.
"""

from collections.abc import Sequence

import numpy as np

MAX_SEATS = 256  # a policy holds each choice in a byte


class Seats:
    """`counted[agent]` is the most steps in a row that are told apart, or 0 if the agent never tires.

    `owner[seat]` is in its step number `run[seat]` in a row, from 1. Giving control to an agent leads to the seat
    `following[seat, agent]`.
    """

    def __init__(self, counted: Sequence[int]) -> None:
        agents = range(len(counted))
        seats = [(agent, 0) for agent in agents] + [(agent, 1 + n) for agent in agents for n in range(counted[agent])]
        self.counted, self._numbers = tuple(counted), {seat: number for number, seat in enumerate(seats)}
        self.owner, self.run = np.array(seats, np.int32).T.copy()
        self.following = np.array(
            [[self.number(agent, 1 + run * (agent == owner)) for agent in agents] for owner, run in seats], np.uint8
        )

    def __len__(self) -> int:
        return len(self.owner)

    def number(self, agent: int, run: int) -> int:
        """The seat of an agent who has had control for so many steps in a row."""
        return self._numbers[agent, min(run, self.counted[agent])]

    def names(self, agents: Sequence[str]) -> tuple[str, ...]:
        return tuple(agents[agent] + f", step {run} in a row" * bool(run) for agent, run in self._numbers)
