"""Theorem 1's backward induction, with Bernstein's bound in place of each minimum over an L1 ball.

An L1 ball is as wide around a rare outcome as around a common one. One that is wide enough not to write off a
good agent therefore hides a bad agent's rare failures. Bernstein's bound follows the spread of the outcomes seen.
If n draws of the cost to go, counted from the cheapest possible, have the mean mu and the variance v, it is

    max(0, mu - sqrt(2 v x / n + (u mu / n)²)),

where x is the level, and u the part of it that is spent on a cheap outcome that has not come up yet.
"""

import math
from typing import NamedTuple

import numpy as np

from coseed.agents.switching.counts import Columns
from coseed.agents.switching.step_costs import TOLD
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import allocating_kernel, inline_kernel, kernel
from coseed.plant.switching.exact import add_fees, choose_controllers
from coseed.plant.switching.model import Choices, Costs, Indices


class EnvironmentBounds(NamedTuple):
    """Agent d's action a in s follows `law_of[d, s, a]`, and is bounded at the level `levels[replica, s]`.

    Only what a level has above `allowance` goes to successors that were never seen.
    """

    law_of: Indices
    columns: Columns
    visits: Ints
    levels: Floats
    allowance: float
    costs: Floats = TOLD


class AgentBounds(NamedTuple):
    """Agent d in state s acts like `centres[replica, view_of[d, s]]`, within the radius `radii[replica, d, s]`."""

    view_of: Indices
    centres: Floats
    radii: Floats


@inline_kernel
def lowest_mean(mean: float, square: float, radius: float, unseen: float) -> float:
    """A lower bound on the mean of a variable that is never negative, from the two moments seen.

    The radius, level / draws, is for chance among the outcomes seen. `unseen` is the probability that the cheapest
    outcome may have without having come up.
    """
    variance = max(0.0, square - mean * mean)
    return max(0.0, mean - math.sqrt(2 * radius * variance + (unseen * mean) ** 2))


@kernel
def _successor_moments(moments: Floats, values: Floats, columns: Columns) -> float:
    """The lowest value. Fills `moments[law]` with the sums of its successors' excess over that, and of its square."""
    starts, laws, counts = columns
    cheapest = values[0]
    for value in values:
        cheapest = min(cheapest, value)
    moments.fill(0.0)
    for successor in range(len(values)):
        excess = values[successor] - cheapest
        for entry in range(np.uint64(starts[successor]), np.uint64(starts[successor + 1])):
            law, total = np.uint32(laws[entry]), counts[entry] * excess
            moments[law, 0] += total
            moments[law, 1] += total * excess
    return float(cheapest)


@inline_kernel
def _lowest_over_actions(action_values: Floats, centre: Floats, radius: float) -> float:
    cheapest, mean, square = action_values[0], 0.0, 0.0
    for value in action_values:
        cheapest = min(cheapest, value)
    for action in range(len(centre)):
        excess = action_values[action] - cheapest
        mean += centre[action] * excess
        square += centre[action] * excess * excess
    return float(cheapest + lowest_mean(mean, square, radius, radius))


@allocating_kernel
def plan_by_bounds(
    policies: Choices, values: Floats, costs: Costs, environment: EnvironmentBounds, team: AgentBounds
) -> None:
    """Fill each replica's policy, and `values[replica, previous, s]` with v_1. A row never seen has moments of 0."""
    replicas, horizon, agents, states = policies.shape
    moments, weights = np.empty((environment.visits.shape[1], 2)), np.empty(environment.visits.shape[1])
    driven, action_values = np.empty((agents, states)), np.empty(costs.environment.shape[1])
    starts, laws, counts = environment.columns
    for replica in range(replicas):
        columns = Columns(starts[replica * states :], laws, counts)
        step_costs = environment.costs[replica] if len(environment.costs) else costs.environment
        for law in range(len(weights)):
            weights[law] = 1 / max(1, environment.visits[replica, law])
        cheapest = 0.0
        moments.fill(0.0)
        for step in range(horizon - 1, -1, -1):
            for agent in range(agents):
                if step < horizon - 1:
                    cheapest = _successor_moments(moments, values[replica, agent], columns)
                for state in range(states):
                    level = environment.levels[replica, state]
                    unseen = max(0.0, level - environment.allowance)
                    for action in range(len(action_values)):
                        row = np.uint32(environment.law_of[agent, state, action])
                        weight = weights[row]
                        mean, square = moments[row, 0] * weight, moments[row, 1] * weight
                        onward = lowest_mean(mean, square, level * weight, unseen * weight)
                        action_values[action] = step_costs[state, action] + (cheapest + onward)
                    centre = team.centres[replica, np.uint32(team.view_of[agent, state])]
                    radius = team.radii[replica, agent, state]
                    driven[agent, state] = _lowest_over_actions(action_values, centre, radius)
            choose_controllers(policies[replica, step], driven, costs)
            add_fees(values[replica], policies[replica, step], driven, costs)
