"""Policies from logs, their intervals, and `Switcher`. Usage: python -m benchmarks.switching_logs [SECTION...]

No constant was chosen on these tasks. docs/measurements.md has the output.
"""

from benchmarks.measuring import main, row  # isort: skip

from functools import cache

import numpy as np

import coseed
from benchmarks.switching import lake_task, lane_task, random_task, regret, shown, study_of
from coseed.plant.switching.exact import SwitchingMDP, direct_control
from coseed.switching import optimal_policy, switching_env
from coseed.switching.build_plant import build_team
from tests.switching_logs import in_true_states, log_study, random_log
from tests.switching_traps import small_random


def built(task):
    study = coseed.load({"episodes": 1, "replicas": 1} | task)
    return build_team(study.arms[0].spec, study.context, 0)


def patchy_task(name, horizon, fee):
    """The autopilot is lost in a random third of the states. The operator errs 1 time in 10 anywhere, for a fee."""
    environment = {"gymnasium": name, "horizon": horizon}
    world = switching_env(study_of(environment, [{"name": "any", "policy": "uniform"}], 0)).environment
    best = np.eye(world.actions)[direct_control(world).optimal_policy()[0, 0]]
    is_lost = np.random.default_rng(0).random((world.states, 1)) < 1 / 3
    autopilot = {"name": "autopilot", "policy": np.where(is_lost, 1 / world.actions, best)}
    operator = {"name": "operator", "policy": 0.9 * best + 0.1 / world.actions, "cost": fee}
    return study_of(environment, [autopilot, operator], fee / 4)


def stock_task(room=20):
    """A store orders 0 to 8 items a day. The rule is good while stock is high, and the buyer while it is low."""
    stock, order, demand = np.indices((room + 1, 9, 9))
    held = np.minimum(room, stock + order)
    costs = (0.1 * held + 2 * np.maximum(0, demand - held) + (order > 0)).mean(axis=2)
    entries = np.column_stack([*(a.ravel() for a in (stock, order, np.maximum(0, held - demand))), [1 / 9] * held.size])
    levels = np.arange(room + 1)
    guesses = np.exp(-0.5 * (np.arange(9) - np.clip(11 - levels, 0, 8)[:, None]) ** 2)
    buyer = {"name": "buyer", "policy": guesses / guesses.sum(axis=1, keepdims=True), "cost": 0.1}
    environment = {"transitions": {"entries": entries}, "costs": costs, "horizon": 30, "start": 10}
    return study_of(environment, [{"name": "rule", "policy": 3 * (levels < 6)}, buyer], 0.05)


@cache
def tasks():
    return {
        "Lane, sigma 0, fees 0.2 and 0.1": lane_task(0, 0.2, 0.1),
        "Lane, sigma 1, fees 0.5 and 0.5": lane_task(1, 0.5, 0.5),
        "Lane, sigma 5, no fees": lane_task(5, 0, 0),
        "FrozenLake 8x8": lake_task("FrozenLake8x8-v1"),
        "Taxi": patchy_task("Taxi-v4", 40, 0.5),
        "Slippery cliff": patchy_task("CliffWalkingSlippery-v1", 60, 0.5),
        "A store's stock": stock_task(),
        "Random, 10 states, 2 agents": random_task(10, 2, 2),
        "Random, 50 states, 3 agents": random_task(50, 5, 3),
        "Random, 500 states, 4 agents": random_task(500, 3, 4),
    }


def logged(label, world, team, episodes, seed):
    """A study of one log. On the lake the table's cost is an average, but a log holds what each step really paid."""
    log = random_log(world, team, episodes, seed)
    if "Lake" in label:
        log["cost"] = -1.0 * ((log.next_state == world.states - 1) & paid(world, log, seed))
    return coseed.load(log_study(log, world, team))


def paid(world, log, seed):
    """Whether a step that ends the episode reached the goal, rather than a hole."""
    laws, successors, chances = world.transitions
    ending = np.bincount(laws, chances * (successors == world.states - 1))[world.law_of[log.state, log.action]]
    return np.random.default_rng([seed, 1]).random(len(log)) * ending < -world.costs[log.state, log.action]


def closed(label, task, episodes, logs):
    """For each log, the share of the gap that its policy closes. Without a gap, that is 1, or -1 for any loss."""
    world, team = built(task)
    exact = SwitchingMDP(world, team)
    alone = min(exact.cost(exact.alone(agent)) for agent in range(len(team.names)))
    gap = alone - exact.cost(exact.optimal_policy())
    policies = (optimal_policy(logged(label, world, team, episodes, seed)) for seed in range(logs))
    gains = np.array([alone - exact.cost(in_true_states(policy, world)) for policy in policies]).round(12)
    return gains / gap if gap > 1e-9 else np.where(gains < 0, -1.0, 1.0)


def cells(shares):
    return f"{np.median(shares):.0%}", f"{np.mean(shares < 0):.0%}"


def gap():
    row("Task", "Closed, 1,000 episodes", "Worse", "Closed, 100 episodes", "Worse")
    for label, task in tasks().items():
        row(label, *cells(closed(label, task, 1_000, 60)), *cells(closed(label, task, 100, 60)))


def small_tasks():
    small = (np.array([closed("", small_random(seed), count, 10) for seed in range(40)]) for count in (1_000, 100))
    row("40 small random tasks, together", *(cell for shares in small for cell in cells(shares)))


def coverage(episodes=1_000, logs=60):
    row("Task", "Policy", "Agents alone", "Half width / RMS error")
    for label, task in tasks().items():
        world, team = built(task)
        exact, misses, widths = SwitchingMDP(world, team), [], []
        for seed in range(logs):
            study = logged(label, world, team, episodes, seed)
            (found,) = coseed.solve(study).teams
            policies = [in_true_states(optimal_policy(study), world), *map(exact.alone, range(len(team.names)))]
            low, high = np.transpose([found.interval, *found.alone_intervals.values()])
            misses.append((low + high) / 2 - [*map(exact.cost, policies)])
            widths.append((high - low) / 2)
        holds, ratio = np.abs(misses) <= widths, np.mean(widths, axis=0) / np.sqrt(np.mean(np.square(misses), axis=0))
        row(label, f"{holds[:, 0].mean():.0%}", f"{holds[:, 1:].mean():.0%}", f"{ratio[0]:.1f}")


def thin_coverage():
    coverage(100)


def warm_start():
    row("Task", "Cold", "From a log")
    for label in ("Lane, sigma 1, fees 0.5 and 0.5", "Taxi", "Random, 50 states, 3 agents"):
        task = tasks()[label] | {"episodes": 1_000}
        row(label, shown(regret(task, {})), shown(regret(task, {"learner.data": random_log(*built(task), 1_000, 0)})))


if __name__ == "__main__":
    main(gap, small_tasks, coverage, thin_coverage, warm_start)
