"""Exact answers about a switching study: what `coseed solve` prints, and what the report's figures need."""

import math
from dataclasses import replace
from typing import NotRequired, TypedDict

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.plant.switching import lane
from coseed.plant.switching.exact import SwitchingMDP, direct_control
from coseed.plant.switching.model import Environment, Team, switch_matrix
from coseed.storage.files import Arrays
from coseed.switching.build_plant import SwitchingProblem
from coseed.switching.logs import names_in

_FIGURE_1_STARTS = (("no-car",), ("light", "heavy"))
_CONTROL_GRID, _SWITCH_GRID = np.array([0, 0.2, 0.4, 1, 2, 4]), np.array([0, 0.2, 1, 2, 4, 10])


class _Costs(TypedDict):
    optimal_cost: float
    alone: dict[str, float]
    best_driving: NotRequired[float]


def _costs(environment: Environment, team: Team) -> _Costs:
    problem = SwitchingMDP(environment, team)
    alone = {name: problem.cost(problem.alone(agent)) for agent, name in enumerate(team.names)}
    return {"optimal_cost": problem.cost(problem.optimal_policy()), "alone": alone}


def _without_fees(team: Team) -> Team:
    return replace(team, control_costs=0 * team.control_costs, switch_costs=0 * team.switch_costs)


def _optimal_usage(environment: Environment, team: Team) -> tuple[Floats, float]:
    """Each agent's share of the steps, and the switches in an episode."""
    problem = SwitchingMDP(environment, team)
    usage = problem.usage(problem.optimal_policy())
    return usage.steps / (usage.steps.sum() or 1), usage.switches


def _figure_1(horizon: int, team: Team) -> dict[str, _Costs]:
    """The lane task without fees, by the traffic at the start."""
    costs = {}
    for traffic in _FIGURE_1_STARTS:
        driving = direct_control(road := lane.environment(horizon, traffic))
        best = driving.cost(driving.optimal_policy())
        costs[" or ".join(traffic)] = _costs(road, _without_fees(team)) | {"best_driving": best}
    return costs


def describe(problem: SwitchingProblem) -> dict[str, object]:
    """The keys of `SwitchingSolution`. Costs are of one episode, and `optimal_cost` is the sum over the teams."""
    world, teams, total = problem.require_exact().environment, [], 0.0
    for lineup in problem.lineups:
        costs, (shares, switches) = _costs(world, lineup.team), _optimal_usage(world, lineup.team)
        usage = {"control_share": dict(zip(lineup.team.names, shares, strict=True)), "switches": switches}
        changes = [{"episode": first, **_costs(world, lineup.team.at(first))} for first in lineup.team.phases[1:]]
        exact = all(stage.exact for driver in lineup.drivers for stage in driver.stages)
        teams.append({**costs, **usage, "exact": exact} | ({"changes": changes} if changes else {}))
        total += costs["optimal_cost"]
    sizes = {"states": world.states, "actions": world.actions, "horizon": world.horizon}
    solution: dict[str, object] = {"optimal_cost": total, **sizes, "teams": teams}
    if problem.is_lane:
        solution["without_fees"] = _figure_1(world.horizon, problem.lineups[0].team)
    return solution


def human_of(team: Team) -> int:
    """The agent whose share of control is reported: the one named "human", or else the last."""
    return team.names.index("human") if "human" in team.names else len(team.names) - 1


def _round_number(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return max(step for step in (1, 2, 5) if step == 1 or step * power <= value) * power


def fee_arrays(problem: SwitchingProblem) -> Arrays:
    """The first team's optimal use of its human over a grid of the two costs, and Figure 1 of the lane task.

    The grid's unit is about what free switching gains, in a step, over the worst agent alone.
    """
    world, team = problem.environment, problem.lineups[0].team
    free, human = _costs(world, _without_fees(team)), human_of(team)
    unit = _round_number(max(1e-9, max(free["alone"].values()) - free["optimal_cost"]) / world.horizon)
    controls, switches = unit * _CONTROL_GRID, unit * _SWITCH_GRID
    shares, counts = np.empty((2, len(controls), len(switches)))
    for row, column in np.ndindex(shares.shape):
        fees = np.where(np.arange(len(team.names)) == human, controls[row], team.control_costs)
        priced = replace(team, control_costs=fees, switch_costs=switch_matrix(switches[column], len(fees)))
        each, counts[row, column] = _optimal_usage(world, priced)
        shares[row, column] = each[human]
    arrays = {
        "grid_control_costs": controls,
        "grid_switch_costs": switches,
        "grid_share": shares,
        "grid_switches": counts,
    }
    if problem.is_lane:
        starts = _figure_1(world.horizon, team).values()
        rows = [[*costs["alone"].values(), costs["optimal_cost"], costs["best_driving"]] for costs in starts]
        arrays["without_fees"] = np.array(rows)
    return arrays


def team_arrays(problem: SwitchingProblem) -> Arrays:
    """The teams' names, padded with "", and the first team's fees and optimal use of its human."""
    names = [lineup.team.names for lineup in problem.lineups]
    team, width = problem.lineups[0].team, max(map(len, names))
    human, counted = human_of(team), [lineup.team.seats.counted for lineup in problem.lineups]
    stepped = problem.environment.stepped
    arrays = {
        "observations": np.array(
            names_in(stepped.spaces[0]) if stepped and not stepped.spaces[0].is_plain else [], str
        ),
        "agents": np.array([[*each, *[""] * (width - len(each))] for each in names]),
        "human": np.array(human),
        "fees": np.array([team.control_costs[human], team.switch_costs[:, human].max()]),
        "counted": np.array([[*each, *[0] * (width - len(each))] for each in counted]),
    }
    if problem.inexact:
        return arrays
    shares, switches = _optimal_usage(problem.environment, team)
    return arrays | {"optimal_usage": np.array([shares[human], switches])}
