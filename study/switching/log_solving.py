"""The policy that a study's log supports, and what `coseed.solve` says of it."""

import numpy as np

from coseed.agents.switching import log_estimates
from coseed.agents.switching.cautious import LoggedSteps, LogModel, Task
from coseed.attrdict import jsonable
from coseed.errors import InputError
from coseed.matrices.values import blaming
from coseed.plant.switching.model import Choices, switch_matrix
from coseed.plant.switching.policy import SwitchingPolicy
from coseed.switching.build_plant import MAX_CHOICES
from coseed.switching.log_file import Log
from coseed.switching.logs import endings, last_steps, numbered
from coseed.switching.results import SwitchingSolution
from coseed.switching.spec import SwitchingSpec

_DOUBTS = 5
_NEGLIGIBLE = 1e-4  # of the deviation of the episodes' costs


def _model(spec: SwitchingSpec, log: Log) -> tuple[tuple[str, ...], LoggedSteps, LogModel]:
    """The model's states are the log's, one that stands for any other, and the task's end."""
    (team,), states = spec.teams, len(log["states"]) + 2
    names, fees = tuple(agent.name for agent in team.agents), np.array([agent.cost for agent in team.agents])
    with blaming("environment.log"):
        steps = numbered(log, log["states"], log["actions"], names)
    horizon = spec.environment.horizon or int(steps.step.max()) + 1
    if (choices := horizon * len(names) * states) > MAX_CHOICES // 8:  # values take eight times the room
        raise InputError(
            f"environment.log: with its {states - 2:,} states, horizon x agents x states is {choices:,}, and the limit "
            f"is {MAX_CHOICES // 8:,}. Merge states, or shorten environment.horizon."
        )
    steps = steps._replace(successor=np.where(endings(log, horizon), states - 1, steps.successor))
    switch = switch_matrix(spec.switch_cost if team.switch_cost is None else team.switch_cost, len(names))
    task = Task(horizon, len(log["actions"]), np.arange(states) == states - 1, fees, switch)
    return names, steps, LogModel(steps, task)


def supported_policy(spec: SwitchingSpec, log: Log) -> SwitchingPolicy:
    names, _, model = _model(spec, log)
    return SwitchingPolicy(names, model.policy()[..., :-1].copy(), tuple(log["states"]))


def _usage(model: LogModel, policy: Choices, names: tuple[str, ...], states: list[str]) -> dict[str, object]:
    steps, switches = np.zeros(model.shape[1:]), 0.0
    for choices, (arriving, driving) in zip(policy, model.occupancies(policy), strict=True):
        steps += driving
        switches += arriving[choices != np.arange(len(names))[:, None]].sum()
    order = np.argsort(-steps.sum(axis=0), kind="stable")[: np.count_nonzero(steps.any(axis=0))]
    drivers = steps.argmax(axis=0)[order]
    return {
        "control_share": dict(zip(names, steps.sum(axis=1) / steps.sum(), strict=True)),
        "switches": switches,
        "drives_in": {name: [states[s] for s in order[drivers == agent]] for agent, name in enumerate(names)},
    }


def _more_data(
    model: LogModel, policy: Choices, names: tuple[str, ...], states: list[str], least: float
) -> list[dict[str, object]]:
    gains, agents = log_estimates.doubts(model, policy)
    return [
        {"state": states[s], "agent": names[agents[s]], "steps": int(model.seen[agents[s], s]), "gain": gains[s]}
        for s in np.argsort(-gains, kind="stable")[:_DOUBTS]
        if gains[s] > least
    ]


def describe_log(spec: SwitchingSpec, log: Log) -> SwitchingSolution:
    names, steps, model = _model(spec, log)
    policy, states, horizon = model.policy(), log["states"], model.task.horizon
    cost, each = log_estimates.costs(steps, model, policy)
    unknown = log_estimates.Interval(np.nan, -np.inf, np.inf)
    alone = {name: found if seen.any() else unknown for name, found, seen in zip(names, each, model.seen, strict=True)}
    team = {
        "optimal_cost": cost.estimate,
        "interval": cost[1:],
        "alone": {name: found.estimate for name, found in alone.items()},
        "alone_intervals": {name: found[1:] for name, found in alone.items()},
        **_usage(model, policy, names, states),
        "more_data": _more_data(
            model, policy, names, states, _NEGLIGIBLE * np.bincount(steps.episode, steps.cost).std()
        ),
        "exact": False,
    }
    ends, is_last = endings(log, horizon), last_steps(log)
    terminal = np.unique(numbered(log, states, log["actions"], names).successor[ends])
    read = {
        "episodes": int(is_last.sum()),
        "steps": len(is_last),
        "terminal": [states[state] for state in terminal],
        "cut_short": int((is_last & ~ends & (steps.step + 1 < horizon)).sum()),
    }
    sizes = {"states": len(states), "actions": len(log["actions"]), "horizon": horizon}
    return SwitchingSolution.from_json(jsonable({"optimal_cost": cost.estimate, **sizes, "log": read, "teams": [team]}))
