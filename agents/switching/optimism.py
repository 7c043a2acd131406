"""Theorem 1 of Balazadeh Meresht et al.: backward induction with two nested minima over L1 balls.

The lowest expectation within distance r of a distribution moves mass r / 2 to the cheapest outcome, from the
dearest outcomes first.
"""

from typing import NamedTuple

import numpy as np

from coseed.agents.switching.counts import Columns
from coseed.agents.switching.step_costs import TOLD
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import allocating_kernel, inline_kernel, kernel
from coseed.plant.switching.exact import add_fees, choose_controllers
from coseed.plant.switching.model import Choices, Costs, Indices

_SHELL_GAPS = (460_316, 90_927, 17_961, 3_548, 701, 132, 23, 4, 1)


class EnvironmentSets(NamedTuple):
    """A ball around the counts of each (replica, law). Agent d's action a in s follows `law_of[d, s, a]`."""

    law_of: Indices
    columns: Columns
    visits: Ints
    radii: Floats
    costs: Floats = TOLD


class AgentSets(NamedTuple):
    """A ball around `centres[replica, view]`, where agent d in state s has the view `view_of[d, s]`."""

    view_of: Indices
    centres: Floats
    radii: Floats


@kernel
def _presort(order: Indices, values: Floats, room: Indices) -> None:
    """Deal the states into as many equal ranges of value, keeping their order within each."""
    before, ranges, places = room[0], room[1], room[2]
    lowest = highest = values[0]
    for value in values:
        lowest, highest = min(lowest, value), max(highest, value)
    scale = (len(order) - 1) / (highest - lowest)
    if not 0 < scale < np.inf:
        return
    for place in range(len(order)):
        before[place], places[place] = order[place], 0
    for state in range(len(order)):
        ranges[state] = min(np.uint32((values[state] - lowest) * scale), len(order) - 1)
        places[np.uint32(ranges[state])] += 1
    total = 0
    for place in range(len(order)):
        places[place], total = total, total + places[place]
    for state in before:
        chosen = np.uint32(ranges[np.uint32(state)])
        order[np.uint32(places[chosen])] = state
        places[chosen] += 1


@kernel
def _sort_states(order: Indices, ranked: Floats, values: Floats) -> None:
    """Shell sort by (value, state). The order that it starts from affects only its speed."""
    for place in range(len(order)):
        ranked[place] = values[np.uint32(order[place])]
    for gap in _SHELL_GAPS:
        for start in range(gap, len(order)):
            value, state, place = ranked[np.uint32(start)], order[np.uint32(start)], start
            while place >= gap:
                before = np.uint32(place - gap)
                if ranked[before] < value or (ranked[before] == value and order[before] < state):
                    break
                ranked[np.uint32(place)], order[np.uint32(place)] = ranked[before], order[before]
                place -= gap
            ranked[np.uint32(place)], order[np.uint32(place)] = value, state


@kernel
def lowest_over_successors(
    onward: Floats, room: Floats, order: Indices, ranked: Floats, columns: Columns, visits: Ints, radii: Floats
) -> None:
    """For every law at once, min E[v(s')] over its ball.

    `order` holds the states from the cheapest, and `ranked` their v. In that order, each law keeps its counts
    until it has no room left.
    """
    starts, laws, counts = columns
    for law in range(len(onward)):
        onward[law], room[law] = 0.0, visits[law] * max(0.0, 1 - radii[law] / 2)
    for place in range(len(order)):
        successor, excess = np.uint32(order[place]), ranked[place] - ranked[0]
        for entry in range(np.uint64(starts[successor]), np.uint64(starts[successor + 1])):
            row, count = np.uint32(laws[entry]), float(counts[entry])
            kept = count if count < room[row] else room[row]
            room[row] -= kept
            onward[row] += kept * excess
    cheapest = ranked[0]
    for law in range(len(onward)):
        onward[law] = cheapest + onward[law] / max(1.0, float(visits[law]))


@inline_kernel
def lowest_over_actions(action_values: Floats, centre: Floats, radius: float) -> float:
    """min E[q(a)] over one ball. Overwrites `action_values`."""
    total, cheapest, moved = 0.0, action_values[0], radius / 2
    for action in range(len(centre)):
        total += centre[action] * action_values[action]
        cheapest = min(cheapest, action_values[action])
    if moved >= 1:
        return float(cheapest)
    while moved > 0:
        dearest, highest = 0, action_values[0]
        for action in range(1, len(centre)):
            dearest = action if action_values[action] > highest else dearest
            highest = max(highest, action_values[action])
        if not highest > cheapest:
            break
        total -= min(moved, centre[dearest]) * (highest - cheapest)
        moved -= centre[dearest]
        action_values[dearest] = cheapest
    return total


@kernel
def _drive(
    driven: Floats, action_values: Floats, onward: Floats, costs: Floats, law_of: Indices, sets: AgentSets
) -> None:
    """The lowest cost to go from each state if one agent drives now. `sets` are that agent's, in one replica."""
    view_of, centres, radii = sets
    for state in range(len(driven)):
        for action in range(len(action_values)):
            action_values[action] = costs[state, action] + onward[np.uint32(law_of[state, action])]
        view = np.uint32(view_of[state])
        driven[state] = lowest_over_actions(action_values, centres[view], radii[view])


@allocating_kernel
def plan_optimistically(
    policies: Choices, values: Floats, orders: Indices, costs: Costs, environment: EnvironmentSets, team: AgentSets
) -> None:
    """Fill each replica's policy, and `values[replica, previous, s]` with v_1.

    `orders[replica, step, agent]` are permutations of the states, kept from one plan to the next.
    """
    replicas, horizon, agents, states = policies.shape
    onward, room = np.empty(environment.visits.shape[1]), np.empty(environment.visits.shape[1])
    driven, ranked = np.empty((agents, states)), np.empty(states)
    sorting = np.empty((3, states), np.int32)
    action_values = np.empty(costs.environment.shape[1])
    starts, laws, counts = environment.columns
    for replica in range(replicas):
        columns = Columns(starts[replica * states :], laws, counts)
        visits, radii = environment.visits[replica], environment.radii[replica]
        step_costs = environment.costs[replica] if len(environment.costs) else costs.environment
        onward.fill(0.0)
        for step in range(horizon - 1, -1, -1):
            for agent in range(agents):
                if step < horizon - 1:
                    order = orders[replica, step, agent]
                    _presort(order, values[replica, agent], sorting)
                    _sort_states(order, ranked, values[replica, agent])
                    lowest_over_successors(onward, room, order, ranked, columns, visits, radii)
                sets = AgentSets(team.view_of[agent], team.centres[replica], team.radii[replica])
                _drive(driven[agent], action_values, onward, step_costs, environment.law_of[agent], sets)
            choose_controllers(policies[replica, step], driven, costs)
            add_fees(values[replica], policies[replica, step], driven, costs)
