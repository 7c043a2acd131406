"""Policies from logs, their intervals, and `Switcher`. Usage: python -m benchmarks.switching_logs [SECTION...]

No constant was chosen on these tasks. docs/measurements.md has the output.
"""

from benchmarks.measuring import duration, main, row  # isort: skip

from functools import cache
from time import thread_time

import numpy as np
from scipy.sparse import csr_array

import coseed
from benchmarks.switching import lake_task, lane_task, patchy_task, random_task, regret, shown, stock_task
from coseed.plant.switching.exact import SwitchingMDP
from coseed.switching import Switcher, optimal_policy
from coseed.switching.build_plant import build_team
from tests.switching_logs import in_true_states, log_study, random_log
from tests.switching_traps import small_random


def built(task):
    study = coseed.load({"episodes": 1, "replicas": 1} | task)
    return build_team(study.arms[0].spec, study.context, 0)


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


def more_data():
    """The share of a thin log's remaining regret that goes if the policy is put right in five states."""
    row("Task", "The five named", "The five most visited", "The five least visited")
    for label in ("Lane, sigma 1, fees 0.5 and 0.5", "Taxi", "Random, 50 states, 3 agents"):
        world, team = built(tasks()[label])
        exact, gains = SwitchingMDP(world, team), []
        best = exact.optimal_policy()
        for seed in range(30):
            log = random_log(world, team, 200, seed)
            study, visited = coseed.load(log_study(log, world, team)), log.state.value_counts().index
            named = [int(doubt.state) for doubt in coseed.solve(study).teams[0].more_data]
            policy = in_true_states(optimal_policy(study), world)
            mended = (np.isin(np.arange(world.states), some) for some in (named, visited[:5], visited[-5:]))
            gains.append([exact.cost(policy) - exact.cost(np.where(mask, best, policy)) for mask in (*mended, True)])
        *parts, whole = np.sum(gains, axis=0)
        row(label, *(f"{part / whole:.0%}" for part in parts))


def warm_start():
    row("Task", "Cold", "From a log")
    for label in ("Lane, sigma 1, fees 0.5 and 0.5", "Taxi", "Random, 50 states, 3 agents"):
        task = tasks()[label] | {"episodes": 1_000}
        row(label, shown(regret(task, {})), shown(regret(task, {"learner.data": random_log(*built(task), 1_000, 0)})))


def play(switcher, world, team, episodes, rng):
    """Drive in the true task. Returns the regret, and the CPU seconds of a `choose` and of an `observe`."""
    exact, (laws, targets, chances) = SwitchingMDP(world, team), world.transitions
    table, best = csr_array((chances, (laws, targets))), exact.cost(exact.optimal_policy())
    drivers, total, spent, last = dict(zip(team.names, team.policies.cumsum(axis=2), strict=True)), 0.0, [], None
    for state in rng.choice(world.states, episodes, p=world.start).tolist():
        if not np.array_equal(last, policy := switcher.policy.choices):
            last, excess = policy, exact.cost(policy) - best
        total, episode = total + excess, switcher.episodes
        while switcher.episodes == episode:
            first = thread_time()
            agent = switcher.choose(state)
            second = thread_time()
            action = int(drivers[agent][state, :-1].searchsorted(rng.random()))
            low, high = table.indptr[world.law_of[state, action] :][:2]
            following = int(table.indices[low + table.data[low : high - 1].cumsum().searchsorted(rng.random())])
            step = state, agent, action, world.costs[state, action], following, world.terminal[following]
            third = thread_time()
            switcher.observe(*step)
            spent.append((second - first, thread_time() - third))
            state = following
    return total, *np.mean(spent, axis=0)


def switcher_for(world, team, **told):
    fees = dict(zip(team.names, team.control_costs, strict=True))
    return Switcher(world.states, world.actions, fees, world.horizon, switch_cost=team.switch_costs, **told)


def own_loop(episodes=1_000):
    row("Task", "A study", "Told the costs", "Told nothing", "With another team's counts", "choose", "observe")
    for label in ("Lane, sigma 1, fees 0.5 and 0.5", "Taxi", "Random, 50 states, 3 agents"):
        (world, team), runs = built(task := tasks()[label]), []
        for rng in map(np.random.default_rng, range(5)):
            told, first, second = (switcher_for(world, team, costs=costs) for costs in (world.costs, None, None))
            runs.append([play(switcher, world, team, episodes, rng) for switcher in (told, first)])
            second.learn_from(first.counts(), "first")
            runs[-1].append(play(second, world, team, episodes, rng))
        regrets, *times = np.transpose(runs)
        study = regret(task, {"episodes": episodes, "teams.0.agents.0.known": False})
        row(label, shown(study), *map(shown, regrets), *(duration(each[1].mean()) for each in times))


if __name__ == "__main__":
    main(gap, small_tasks, coverage, thin_coverage, more_data, warm_start, own_loop)
