"""What a switching study adds to the results: the keys of an arm's summary, its arrays, and the keys of a solution.

To add a summary key, declare it on `SwitchingSummary` and compute it in `measurements`. results.json and summary.csv
then have it. A method `cost_columns` of `SwitchingFamily` would show it in the tables too.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coseed.analysis.results import ArmResult, Solution
from coseed.analysis.statistics import Estimate
from coseed.analysis.summary import ArmSummary
from coseed.attrdict import AttrDict
from coseed.numerics.arrays import Floats
from coseed.storage.files import Arrays


class HumanUsage(AttrDict):
    """How the first team used its human, who is the agent named "human", or else its last.

    Attributes
    ----------
    name
        The agent's name.
    control_cost
        Its cost for a step in control.
    switch_cost
        The largest cost of a switch to it.
    share
        Its share of the steps, over the last tenth of the run.
    switches
        The team's switches in an episode, over the same time.
    """

    name: str
    control_cost: float
    switch_cost: float
    share: float
    switches: float


class SwitchingSummary(ArmSummary):
    """What an arm of a switching study came to.

    Attributes
    ----------
    total_cost
        The cost incurred by the last episode, summed over the teams.
    last_cost
        The exact cost of an episode under the last policies, summed over the teams, as the mean over the replicas. It
        is None if the arm has no regret.
    human
        How the first team used its human.
    """

    total_cost: Estimate
    last_cost: float | None
    human: HumanUsage


def measurements(arrays: Arrays) -> dict[str, Any]:
    """The keys of `SwitchingSummary`."""
    steps, name = arrays["steps"], str(arrays["agents"][0, arrays["human"]])
    last_tenth = [int(np.searchsorted(steps, 0.9 * steps[-1], "right")) - 1, len(steps) - 1]
    (share,), (switches,) = usage(arrays, last_tenth)
    control_cost, switch_cost = arrays["fees"]
    human = HumanUsage(name=name, control_cost=control_cost, switch_cost=switch_cost, share=share, switches=switches)
    return {"last_cost": arrays["last_cost"].sum(axis=1).mean() if "last_cost" in arrays else None, "human": human}


def usage(arrays: Arrays, points: Sequence[int]) -> tuple[Floats, Floats]:
    """The first team's share of human control and switches per episode, between recorded points (-1: the start)."""

    def gains(totals: Floats) -> Floats:
        return np.diff(np.insert(totals, 0, 0, axis=0)[np.add(points, 1)], axis=0)

    control, switches = (gains(arrays[name][:, 0].mean(axis=0)) for name in ("control", "switches"))
    share = control[:, arrays["human"]] / np.maximum(control.sum(axis=1), 1e-300)
    return share, switches / gains(arrays["steps"])


class SwitchingArmResult(ArmResult):
    """The results of an arm of a switching study.

    R counts the replicas, and P the recorded points. The arrays without an axis of teams are of the first team.
    An arm without regret lacks all that is exact or optimal. That is worked out for the agents as they are at the end.

    Attributes
    ----------
    total_cost : ndarray of shape (R, P)
        The running total of the cost incurred by all teams.
    team_regret, cost, switches : ndarray of shape (R, teams, P)
        Running totals of the regret, of the cost incurred, and of the switches.
    control : ndarray of shape (R, teams, P, agents)
        Running totals of the steps that each agent drove.
    last_cost, team_optimal_cost : ndarray of shape (R, teams)
        The exact cost of an episode under the last policy, and under the optimal one.
    team_hash : ndarray of shape (R, teams)
        The hash of each team's trajectory.
    policy : ndarray of shape (R, teams, step, previous agent, state)
        The last policy, as `SwitchingPolicy` holds it.
    agents : ndarray of shape (teams, agents)
        The agents' names, padded with "".
    counted : ndarray of shape (teams, agents)
        The most steps in a row that are counted of each agent, or 0 if it never tires.
    observations : ndarray of shape (states,)
        The observation that each state's number stands for, as text. It is empty where the two are the same.
    kept_episodes : ndarray of shape (2, episodes)
        The episodes whose paths are kept, early and late in the run, counted from 0.
    kept_states, kept_controllers : ndarray of shape (R, teams, 2, episodes, step)
        Their states, and the agents in control.
    human : ndarray of shape ()
        The human's index in `agents`.
    fees, optimal_usage : ndarray of shape (2,)
        The human's control and switch cost, and its share and the switches in an episode under the optimal policy.
    grid_control_costs, grid_switch_costs : ndarray of shape (6,)
        A range of those two costs.
    grid_share, grid_switches : ndarray of shape (6, 6)
        The optimal policy's share and switches, with a row for each control cost and a column for each switch cost.
    without_fees : ndarray of shape (2, agents + 2)
        For the lane task, the costs of each agent alone, of optimal switching and of the best driving, without control
        and switch costs. The first row starts without cars, and the second in traffic.
    """


class Doubt(AttrDict):
    """A state in which more data would help.

    Attributes
    ----------
    state, agent
        The state as the log calls it, and the agent to watch there.
    steps
        The steps of that agent in that state which the log has.
    gain
        Roughly how much an episode would save, on average, if it were certain who is best there.
    """

    state: str
    agent: str
    steps: int
    gain: float


class LogSummary(AttrDict):
    """How a log was read.

    Attributes
    ----------
    episodes, steps
        Their numbers.
    terminal
        The states in which the task came to its end.
    cut_short
        The episodes that stop before the horizon in another state. The task is taken to have gone on unrecorded.
    """

    episodes: int
    steps: int
    terminal: list[str]
    cut_short: int


class TeamSolution(AttrDict):
    """The exact costs of one team's episode, and how its optimal policy uses the agents.

    Attributes
    ----------
    optimal_cost
        The cost of optimal switching.
    alone
        The cost of each agent alone, by name.
    control_share
        Each agent's share of the steps under the optimal policy, by name.
    switches
        The optimal policy's switches in an episode.
    exact
        False if some agent's policy was estimated, by calling it or from a log, so that these values are estimates too.
    interval, alone_intervals
        From a log only: 95% intervals for the true cost of the policy that it supports, and of each agent alone. A log
        of under ten episodes gives no bounds, and an agent that it lacks has no cost.
    drives_in
        From a log only: the states in which each agent mostly has control, from the most visited.
    more_data
        From a log only: up to five states in which more data would help most.
    changes
        The `optimal_cost` and `alone` from each `episode` on in which an agent changes. It is there only if one does.
    """

    optimal_cost: float
    alone: dict[str, float]
    control_share: dict[str, float]
    switches: float
    exact: bool
    interval: list[float]
    alone_intervals: dict[str, list[float]]
    drives_in: dict[str, list[str]]
    more_data: list[Doubt]
    changes: list[AttrDict]


class SwitchingSolution(Solution):
    """The exact costs of a switching study, for a known environment and known agents, or those that its log suggests.

    Attributes
    ----------
    states, actions, horizon
        The environment's numbers of states, of actions, and of steps in an episode.
    teams
        The costs of each team.
    log
        From a log only: how it was read.
    without_fees
        For the lane task only, by the traffic at the start: the first team's `optimal_cost` and `alone` without control
        and switch costs, and the cost of the `best_driving`.
    """

    states: int
    actions: int
    horizon: int
    teams: list[TeamSolution]
    log: LogSummary
    without_fees: dict[str, AttrDict]
