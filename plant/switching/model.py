"""The two-layer MDP (Balazadeh Meresht et al., section 4): an environment, and a team that acts in it.

Each step a switcher sees the state and the previous controller, and picks an agent, who picks the action.
The step costs c'(s, a) + c_c(d) + c_x(previous, d). The team's first agent holds control before step 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Floats, Mask
from coseed.plant.switching.numbering import Numbering
from coseed.plant.switching.seats import Seats

Indices = NDArray[np.int32]
Choices = NDArray[np.uint8]  # switching policies; the last three axes are (step, previous seat, state)
_BARRED = 1e300  # the cost of a switch between seats that do not follow each other


class Transitions(NamedTuple):
    """Distributions over successors, each called a law, as one entry for each non-zero probability."""

    laws: Indices
    successors: Indices
    probabilities: Floats


class Costs(NamedTuple):
    """What a switcher is told: c'(s, a), c_c(d), c_x(previous, next), and the states that end an episode."""

    environment: Floats
    control: Floats
    switch: Floats
    terminal: Mask


class Spaces(NamedTuple):
    """What a Gymnasium environment calls its states and actions."""

    states: Numbering
    actions: Numbering


class Stepped(NamedTuple):
    """An environment that has no exact tables, for this `reason`. `kind` is a subclass of `OwnSteps`."""

    kind: type
    spaces: Spaces
    reason: str


@dataclass(frozen=True, eq=False)
class Environment:
    """A finite environment. Action a in state s costs `costs[s, a]` and follows the law `law_of[s, a]`.

    An episode starts from the distribution `start`, and ends after `horizon` steps or in a terminal state.
    `tables.environment` builds one from a user's tables, and checks them. One that is `stepped` has only its sizes
    and its terminal state: its costs are 0, and it has no transitions.
    """

    costs: Floats
    law_of: Indices
    transitions: Transitions
    start: Floats
    terminal: Mask
    horizon: int
    stepped: Stepped | None = None

    @property
    def states(self) -> int:
        return int(self.costs.shape[0])

    @property
    def actions(self) -> int:
        return int(self.costs.shape[1])


class Change(NamedTuple):
    """From this `episode` on, an `agent` who has driven `after` steps in a row acts by this `policy`."""

    agent: int
    episode: int
    after: int
    policy: Floats


@dataclass(frozen=True, eq=False)
class Team:
    """Agents' names, policies p_d(a | s) as (agent, state, action), control costs and switch costs.

    Of an agent's `changes`, the last that applies holds. Switchers choose among the `seats`.
    """

    names: tuple[str, ...]
    policies: Floats
    control_costs: Floats
    switch_costs: Floats
    changes: tuple[Change, ...] = ()

    @cached_property
    def seats(self) -> Seats:
        counted = [0] * len(self.names)
        for agent, _, after, _ in self.changes:
            counted[agent] = max(counted[agent], after and after + 1)
        return Seats(counted)

    @property
    def seat_names(self) -> tuple[str, ...]:
        return self.seats.names(self.names)

    @property
    def phases(self) -> list[int]:
        """The episodes from which on the team is another, beginning with 0."""
        return sorted({0, *(change.episode for change in self.changes)})

    def at(self, episode: int) -> "Team":
        """The team that begins as this one is in that episode."""
        return replace(
            self, changes=tuple(each._replace(episode=max(0, each.episode - episode)) for each in self.changes)
        )

    def seat_policies(self) -> Floats:
        """Each seat's policy in the first episode."""
        if not self.changes:
            return self.policies
        seats, policies = self.seats, self.policies[self.seats.owner]
        for agent, episode, after, policy in self.changes:
            if not episode:
                policies[(seats.owner == agent) & (np.maximum(1, seats.run) > after)] = policy
        return np.asarray(policies)

    def costs_in(self, environment: Environment) -> Costs:
        """The costs with seats in place of agents."""
        seats, switch = self.seats, np.full((len(self.seats), len(self.seats)), _BARRED)
        np.put_along_axis(switch, seats.following, self.switch_costs[seats.owner], axis=1)
        return Costs(environment.costs, self.control_costs[seats.owner], switch, environment.terminal)


def switch_matrix(switch_cost: float | Floats, agents: int) -> Floats:
    """c_x over (previous, next). A number is charged for every change of controller."""
    if np.ndim(switch_cost) == 0:
        return np.asarray(switch_cost * (1 - np.eye(agents)))
    return np.array(switch_cost, np.float64, order="C")
