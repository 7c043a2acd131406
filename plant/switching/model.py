"""The two-layer MDP (Balazadeh Meresht et al., section 4): an environment, and a team that acts in it.

Each step a switcher sees the state and the previous controller, and picks an agent, who picks the action.
The step costs c'(s, a) + c_c(d) + c_x(previous, d). The team's first agent holds control before step 1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Floats, Mask

Indices = NDArray[np.int32]
Choices = NDArray[np.uint8]  # switching policies; the last three axes are (step, previous agent, state)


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


@dataclass(frozen=True, eq=False)
class Environment:
    """A finite environment. Action a in state s costs `costs[s, a]` and follows the law `law_of[s, a]`.

    An episode starts from the distribution `start`, and ends after `horizon` steps or in a terminal state.
    `tables.environment` builds one from a user's tables, and checks them.
    """

    costs: Floats
    law_of: Indices
    transitions: Transitions
    start: Floats
    terminal: Mask
    horizon: int

    @property
    def states(self) -> int:
        return int(self.costs.shape[0])

    @property
    def actions(self) -> int:
        return int(self.costs.shape[1])


@dataclass(frozen=True, eq=False)
class Team:
    """Agents' names, policies p_d(a | s) as (agent, state, action), control costs and switch costs."""

    names: tuple[str, ...]
    policies: Floats
    control_costs: Floats
    switch_costs: Floats

    def costs_in(self, environment: Environment) -> Costs:
        return Costs(environment.costs, self.control_costs, self.switch_costs, environment.terminal)


def switch_matrix(switch_cost: float | Floats, agents: int) -> Floats:
    """c_x over (previous, next). A number is charged for every change of controller."""
    if np.ndim(switch_cost) == 0:
        return np.asarray(switch_cost * (1 - np.eye(agents)))
    return np.array(switch_cost, np.float64, order="C")
