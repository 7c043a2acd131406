"""Speed and regret of the switching learners. Usage: python -m benchmarks.switching [SECTION...]

Every figure is over independent seeds, which are a study's replicas. docs/measurements.md has the output.
"""

from benchmarks.measuring import main, row, timed  # isort: skip

import tempfile
import time
from dataclasses import replace
from functools import partial

import numpy as np

import coseed
from coseed.plant.switching.exact import direct_control
from coseed.plant.switching.lane_states import CELL_COSTS, STATES
from coseed.runtime import Settings, run
from coseed.switching import switching_env
from tests.switching_traps import HELD_OUT, MORE_TRAPS, TRAPS, locked, one_state

SEEDS = 5
PUBLISHED = {"learner.radii": "published"}
ONE_LAYER = {"learner.name": "ucrl2"}
SAMPLING = {"learner.name": "psrl-mc"}
THEORY = {"learner.radii": "theory", "learner.replan_growth": 0.02}
DECLARED = {"environment.laws": True, "teams.agents.1.alike": True}
UNKNOWN_MACHINE = {"teams.agents.0.known": False}
NEVER_FORGETS = {"learner.detect_changes": False}
STEADY = one_state({"policy": [[0.6, 0.4]]}, {"policy": [[0.9, 0.1]]})
PRESETS = {"1 team": "switching", "10 teams": "switching-teams"}


def dense_plan(horizon, costs, laws, radii, drivers, driver_radii):
    """Theorem 1 in vectorised NumPy. `laws` is over (state * actions + action, successor)."""
    agents, states, actions = drivers.shape
    values, fees = np.zeros((agents, states)), costs.control + costs.switch
    kept, driver_kept = np.maximum(0, 1 - radii / 2), np.maximum(0, 1 - driver_radii / 2)
    policy, work = np.empty((horizon, agents, states), int), np.empty_like(laws)
    for step in reversed(range(horizon)):
        onward = np.zeros((agents, states * actions))
        for agent in range(agents if step < horizon - 1 else 0):
            # An expectation is the lowest value, plus each rise in value times the mass that stays above it.
            order = np.argsort(values[agent])
            np.cumsum(np.take(laws, order, axis=1, out=work, mode="clip"), axis=1, out=work)
            np.maximum(np.subtract(kept[:, None], work, out=work), 0, out=work)
            onward[agent] = values[agent].min() + work[:, :-1] @ np.diff(values[agent, order])
        action_values = costs.environment + onward.reshape(drivers.shape)
        order = np.argsort(action_values)
        ranked, below = np.take_along_axis(action_values, order, -1), np.take_along_axis(drivers, order, -1)
        above = np.maximum(0, driver_kept[..., None] - below.cumsum(-1)[..., :-1])
        totals = fees[..., None] + ranked[..., 0] + (np.diff(ranked) * above).sum(-1)
        policy[step], values = totals.argmin(axis=1), totals.min(axis=1)
    return policy, values


def dense_sets(switcher, episode):
    environment, team = switcher.confidence_sets(episode)
    starts, laws, counts = environment.columns
    table = np.zeros((len(starts) - 1, environment.visits.size))
    table[np.repeat(np.arange(len(table)), np.diff(starts)), laws[: starts[-1]]] = counts[: starts[-1]]
    drivers = team.centres[0, team.view_of], team.radii[0, team.view_of]
    return (table / np.maximum(1, environment.visits)).T.copy(), environment.radii[0], *drivers


def time_plans(seed, episodes=20_000):
    """The CPU seconds of a run's last plans, when the counts are fullest: coseed's, and the dense version's."""
    study = coseed.load("switching", PUBLISHED | {"episodes": episodes, "learner.replan_growth": 0.02})
    job = study.family.prepare(study.arms[0].spec, study.context).job(range(seed, seed + 1))
    switcher, timings = job.agents[0](), []
    plan, config = switcher.plan, switcher.config

    def timed_plan(episode):
        started = time.thread_time()
        policies = plan(episode)
        ours = time.thread_time() - started
        if episode >= 0.95 * episodes:
            sets = dense_sets(switcher, episode)
            started = time.thread_time()
            _, values = dense_plan(config.horizon, config.costs, *sets)
            timings.append((ours, time.thread_time() - started))
            np.testing.assert_allclose(switcher.values[0], values, atol=1e-9)
        return policies

    switcher.plan = timed_plan
    run(replace(job, agents=[lambda: switcher, *job.agents[1:]]), Settings(engine="local"))
    return np.median(timings, axis=0)


def planning():
    ours, dense = np.transpose([time_plans(seed) for seed in range(SEEDS)])
    print(f"Theorem 1 on the lane task: {1e3 * ours.mean():.2f} ms; dense NumPy: {1e3 * dense.mean():.0f} ms")
    print(f"Ratio: {dense.mean() / ours.mean():.0f}x (lowest seed {min(dense / ours):.0f}x)")


def regret(source, changes, seeds=SEEDS):
    """Each seed's total regret, in the first arm."""
    study = coseed.load(source, {"replicas": seeds, "runtime.teams": 2} | changes)
    (arm,) = coseed.run(study, engine="local", arms=[study.arms[0].name])
    return arm["regret"][:, -1]


def shown(regrets):
    digits = 0 if regrets.mean() >= 100 else 1
    return f"{regrets.mean():,.{digits}f} ± {regrets.std(ddof=1) / np.sqrt(len(regrets)):,.{digits}f}"


def radii():
    for name, preset in PRESETS.items():
        published = regret(preset, PUBLISHED)
        row(name, "published", shown(published), "")
        for label, changes in {"default": {}, "default, declared": DECLARED}.items():
            regrets = regret(preset, changes)
            row(name, label, shown(regrets), f"{published.mean() / regrets.mean():.2f}x lower")


def layers():
    learners = {
        "UCRL2-MC, theory": THEORY,
        "UCRL2, theory": THEORY | ONE_LAYER,
        "UCRL2, practical": ONE_LAYER,
        "UCRL2, published": PUBLISHED | ONE_LAYER,
        "UCRL2-MC, published, machine unknown": PUBLISHED | UNKNOWN_MACHINE,
        "Posterior sampling": SAMPLING,
        "Posterior sampling, declared": SAMPLING | DECLARED,
        "Default, machine unknown": UNKNOWN_MACHINE,
        "Default, machine unknown but the same": UNKNOWN_MACHINE | {"teams.agents.0.same": True},
        "Default, nothing shared": {"learner.share": False},
        "Default, nothing shared, machine unknown": UNKNOWN_MACHINE | {"learner.share": False},
        "The machine alone": {"learner.name": "alone", "learner.agent": "machine"},
        "The human alone": {"learner.name": "alone", "learner.agent": "human"},
    }
    row("Learner", *PRESETS)
    for label, changes in learners.items():
        row(label, *(shown(regret(preset, changes)) for preset in PRESETS.values()))


def study_of(environment, agents, switch_cost, episodes=5_000):
    keys = {"environment": environment, "teams": [{"agents": agents}], "switch_cost": switch_cost}
    return {"kind": "switching", "episodes": episodes, "replicas": SEEDS} | keys


def lane_task(sigma, control, switch):
    human = {"name": "human", "policy": "noisy", "sigma": sigma, "cost": control}
    return study_of({"name": "lane"}, [{"name": "machine", "policy": "machine", "known": True}, human], switch, 20_000)


def lake_task(name):
    """Each of two agents takes the best action 9 times in 10 in one half of the lake, and is lost in the other."""
    lake = {"gymnasium": name}
    world = switching_env(study_of(lake, [{"name": "any", "policy": "uniform"}], 0)).environment
    skilled = 0.9 * np.eye(4)[direct_control(world).optimal_policy()[0, 0]] + 0.025
    north = np.arange(world.states)[:, None] < world.states // 2
    halves = {"north": north, "south": ~north}
    return study_of(lake, [{"name": n, "policy": np.where(half, skilled, 0.25)} for n, half in halves.items()], 0.001)


def random_task(states, actions, agents, successors=5):
    rng = np.random.default_rng([states, actions, agents])
    state, action, _ = np.indices((states, actions, successors)).reshape(3, -1)
    chances = rng.dirichlet(np.ones(successors), states * actions).ravel()
    entries = np.column_stack([state, action, rng.integers(states, size=len(state)), chances])
    environment = {"transitions": {"entries": entries}, "costs": rng.random((states, actions))}
    policies = rng.dirichlet(np.full(actions, 0.5), (agents, states))
    team = [{"name": str(n), "policy": p, "cost": rng.uniform(0, 0.05)} for n, p in enumerate(policies)]
    return study_of(environment | {"horizon": 15, "start": np.full(states, 1 / states)}, team, 0.02)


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


def other_tasks():
    """Every learner plans at 2% growth."""
    tasks = {
        "Lane, sigma 0, fees 0.2 and 0.1": lane_task(0, 0.2, 0.1),
        "Lane, sigma 1, fees 0.5 and 0.5": lane_task(1, 0.5, 0.5),
        "Lane, sigma 5, no fees": lane_task(5, 0, 0),
        "FrozenLake 4x4": lake_task("FrozenLake-v1"),
        "FrozenLake 8x8": lake_task("FrozenLake8x8-v1"),
        "Random, 10 states, 2 actions, 2 agents": random_task(10, 2, 2),
        "Random, 50 states, 5 actions, 3 agents": random_task(50, 5, 3),
        "Random, 500 states, 3 actions, 4 agents": random_task(500, 3, 4),
        "Taxi": patchy_task("Taxi-v4", 40, 0.5),
        "Slippery cliff": patchy_task("CliffWalkingSlippery-v1", 60, 0.5),
        "A store's stock": stock_task(),
    }
    learners = {"Default": {}, "Published": PUBLISHED, "Theory": THEORY, "UCRL2": ONE_LAYER, "Sampling": SAMPLING}
    row("Task", "Best agent alone", *learners, "Default over the best")
    for label, task in tasks.items():
        (team,) = coseed.solve(task)["teams"]
        alone = (min(team["alone"].values()) - team["optimal_cost"]) * task["episodes"]
        regrets = [regret(task, changes | {"learner.replan_growth": 0.02}, 10) for changes in learners.values()]
        row(label, f"{alone:,.0f}", *map(shown, regrets), f"{regrets[0].mean() / min(map(np.mean, regrets[1:])):.2f}")


def worsening(task, agent, **new):
    """The task, with that agent changed half way."""
    agents = [dict(each) for each in task["teams"][0]["agents"]]
    agents[agent]["changes"] = [new | {"episode": task["episodes"] // 2}]
    return task | {"teams": [{"agents": agents}]}


def careless(task, agent):
    """Half way, the agent begins to take the action that it took least."""
    return worsening(task, agent, policy=task["teams"][0]["agents"][agent]["policy"].argmin(axis=1))


def changes():
    lane, lake, large_lake = lane_task(1, 0.1, 0.1), lake_task("FrozenLake-v1"), lake_task("FrozenLake8x8-v1")
    worst_cells = [int(np.argmax([CELL_COSTS.get(cell, -1) for cell in state.ahead])) for state in STATES]
    tasks = {
        "Lane, sigma 1 to 20": worsening(lane, 1, policy="noisy", sigma=20),
        "Lane, sigma 1 to the worst cell": worsening(lane, 1, policy=worst_cells),
        "FrozenLake 4x4, north gets lost": worsening(lake, 0, policy=lake["teams"][0]["agents"][0]["policy"][:, ::-1]),
        "FrozenLake 8x8, north gets lost": careless(large_lake, 0),
        "Random, 10 states": careless(random_task(10, 2, 2), 1),
        "Random, 50 states": careless(random_task(50, 5, 3), 1),
        "One state, errors from 10% to 70%": worsening(STEADY | {"episodes": 5_000}, 1, policy=[[0.3, 0.7]]),
    }
    row("Task", "Default", "Never forgets", "Lower by", "Without a change")
    for label, task in tasks.items():
        after = [late_regret(task, keys) for keys in ({}, NEVER_FORGETS)]
        steady = task | {"teams": [{"agents": [each | {"changes": []} for each in task["teams"][0]["agents"]]}]}
        ours, theirs = (regret(steady, keys, 10).mean() for keys in ({}, NEVER_FORGETS))
        row(label, *map(shown, after), f"{after[1].mean() / after[0].mean():.1f}x", f"{ours / theirs - 1:+.1%}")


def late_regret(task, changes):
    """Each seed's regret in the second half. That of the first is carried on from its last recorded points."""
    (arm,) = coseed.run(task | {"replicas": 10}, engine="local", set=changes)
    before = np.flatnonzero(arm["steps"] <= task["episodes"] // 2)[-2:]
    rate = np.diff(arm["regret"][:, before])[:, 0] / np.diff(arm["steps"][before])
    return arm["regret"][:, -1] - arm["regret"][:, before[1]] - rate * (task["episodes"] // 2 - arm["steps"][before[1]])


def traps():
    row("Task", "Locked", "Mean regret", "Highest regret")
    for label, task in (TRAPS | MORE_TRAPS | HELD_OUT).items():
        count, regrets = locked(task, 1_000, 20_000)
        row(label, str(count), f"{regrets.mean():,.{0 if regrets.mean() >= 100 else 1}f}", f"{regrets.max():,.0f}")


def whole_runs():
    """From the call to the written report, on ray, with its start-up."""
    for study in PRESETS.values():
        with tempfile.TemporaryDirectory() as folder:
            seconds = timed(partial(coseed.run, study, out=folder))
            stepping = sum(arm.summary["seconds"] for arm in coseed.open_results(folder))
            row(study, f"{seconds:.0f} s", f"{stepping:.0f} s stepping")


if __name__ == "__main__":
    main(planning, radii, layers, other_tasks, changes, traps, whole_runs)
