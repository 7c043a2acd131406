"""Theorem 1's backward induction, with Bernstein's bound in place of each minimum over an L1 ball.

An L1 ball is as wide around a rare outcome as around a common one. One that is wide enough not to write off a
good agent therefore hides a bad agent's rare failures. Bernstein's bound follows the spread of the outcomes seen.
An agent's cost to go from a state is taken to be

    mu - sqrt(2 x v + u²),

where mu is its estimate, v the variance of that estimate, and x the level. The errors of the agent's policy and of each
action's law are independent, so their variances add. u is for a cheap action or successor that has not come up yet: a
row of n draws may lose a multiple of x / n of its mean, counted from the cheapest.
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

_UNSEEN_ACTIONS = 0.75  # the share of a level that is spent on them


class EnvironmentBounds(NamedTuple):
    """Agent d's action a in s follows `law_of[d, s, a]`. Only a level above `allowance` goes to unseen successors.

    A law never tried is like those seldom tried, with the share `typical[replica, s]`, and else the best possible.
    """

    law_of: Indices
    columns: Columns
    visits: Ints
    typical: Floats
    allowance: float
    costs: Floats = TOLD


class AgentBounds(NamedTuple):
    """Agent d in state s has the view `view_of[d, s]`, and is bounded at the level `levels[replica, d, s]`.

    It acts like `centres[replica, view]`, which rests on 1 / `weights[replica, view]` draws.
    """

    view_of: Indices
    centres: Floats
    weights: Floats
    levels: Floats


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


@kernel
def _to_estimates(moments: Floats, weights: Floats) -> float:
    """Turn each law's sums into its mean and the variance of that mean. Returns the mean of those seldom tried.

    As in Good and Turing's estimate, these say most about a law never tried: what drivers avoid is often worse.
    """
    total = seldom = 0.0
    for law in range(len(weights)):
        weight, mean = weights[law], moments[law, 0] * weights[law]
        moments[law, 0], moments[law, 1] = mean, max(0.0, moments[law, 1] * weight - mean * mean) * weight
        total, seldom = total + weight * weight * mean, seldom + weight * weight
    return total / seldom if seldom else 0.0


@kernel
def _fill_chances(chances: Floats, sums: Floats, law_of: Indices, view_of: Indices, centres: Floats) -> None:
    """For one agent, the chance of the law that each (state, action) follows. Several actions may have one law."""
    for state in range(len(view_of)):
        for action in range(centres.shape[1]):
            sums[law_of[state, action]] = 0.0
        for action in range(centres.shape[1]):
            sums[law_of[state, action]] += centres[view_of[state], action]
        for action in range(centres.shape[1]):
            chances[state, action] = sums[law_of[state, action]]


@inline_kernel
def lowest_over_actions(
    action_values: Floats, centre: Floats, weight: float, level: float, variance: float, unseen: float
) -> float:
    """The bound on one agent's cost to go. `variance` and `unseen` are what the laws contribute to v and u."""
    cheapest, mean, square = action_values[0], 0.0, 0.0
    for value in action_values:
        cheapest = min(cheapest, value)
    for action in range(len(centre)):
        excess = action_values[action] - cheapest
        mean += centre[action] * excess
        square += centre[action] * excess * excess
    variance += weight * max(0.0, square - mean * mean)
    unseen += mean * min(1.0, _UNSEEN_ACTIONS * level * weight)
    return float(cheapest + (mean - math.sqrt(2 * level * variance + unseen * unseen)))


@allocating_kernel
def plan_by_bounds(
    policies: Choices, values: Floats, firsts: Floats, costs: Costs, environment: EnvironmentBounds, team: AgentBounds
) -> None:
    """Fill each replica's policy, and `values[replica, previous, s]` with v_1.

    `firsts[replica, view, action]` gets the cost to go of each action in step 1, in one of the view's states.
    """
    replicas, horizon, agents, states = policies.shape
    moments, weights = np.empty((environment.visits.shape[1], 2)), np.empty(environment.visits.shape[1])
    driven, action_values = np.zeros((agents, states)), np.empty(costs.environment.shape[1])
    chances, (starts, laws, counts) = np.empty(environment.law_of.shape), environment.columns
    for replica in range(replicas):
        columns, centres = Columns(starts[replica * states :], laws, counts), team.centres[replica]
        step_costs = environment.costs[replica] if len(environment.costs) else costs.environment
        for agent in range(agents):
            _fill_chances(chances[agent], weights, environment.law_of[agent], team.view_of[agent], centres)
        for law in range(len(weights)):
            visits = environment.visits[replica, law]
            weights[law] = 1 / visits if visits else 0.0
        cheapest = usual = 0.0
        moments.fill(0.0)
        for step in range(horizon - 1, -1, -1):
            for agent in range(agents):
                if step < horizon - 1:
                    cheapest = _successor_moments(moments, values[replica, agent], columns)
                    usual = _to_estimates(moments, weights)
                for state in range(states):
                    view, level = np.uint32(team.view_of[agent, state]), team.levels[replica, agent, state]
                    untried = usual * environment.typical[replica, state]
                    spare = max(0.0, level - environment.allowance)
                    variance, unseen, floor = 0.0, 0.0, step_costs[state, 0]
                    for action in range(len(action_values)):
                        row, cost = np.uint32(environment.law_of[agent, state, action]), step_costs[state, action]
                        action_values[action] = cost + (cheapest + (moments[row, 0] if weights[row] else untried))
                        variance += centres[view, action] * chances[agent, state, action] * moments[row, 1]
                        unseen += centres[view, action] * moments[row, 0] * min(1.0, spare * weights[row])
                        floor = min(floor, cost)
                    for action in range(0 if step else len(action_values)):
                        firsts[replica, view, action] = action_values[action]
                    weight = team.weights[replica, view]
                    bound = lowest_over_actions(action_values, centres[view], weight, level, variance, unseen)
                    driven[agent, state] = max(bound, floor + cheapest)
            choose_controllers(policies[replica, step], driven, costs)
            add_fees(values[replica], policies[replica, step], driven, costs)
