"""Small switching tasks in which an unlucky start makes a worse agent look the best."""

import numpy as np

import coseed


def _study(transitions, costs, horizon, agents, switch_cost=0, teams=1, **environment):
    environment |= {"transitions": transitions, "costs": costs, "horizon": horizon}
    lineup = {"agents": [{"name": str(seat)} | agent for seat, agent in enumerate(agents)], "count": teams}
    return {"kind": "switching", "environment": environment, "teams": [lineup], "switch_cost": switch_cost}


def _erring(rate, states=1, **keys):
    return {"policy": [[1 - rate, rate]] * states} | keys


def one_state(*agents, costs=(0, 1), horizon=1, **keys):
    return _study(np.ones((1, len(costs), 1)), [costs], horizon, agents, **keys)


def two_roads(teams=1):
    """Each agent is known to take its own road. The roads lead to a costly state 50% and 38% of the time."""
    transitions = np.zeros((3, 2, 3))
    transitions[0, :, 1:], transitions[1:, :, 0] = [[0.5, 0.5], [0.62, 0.38]], 1
    return _study(transitions, [0, 0, 1], 2, [_erring(rate, 3, known=True) for rate in (0, 1)], teams=teams)


def corridor(length):
    """The first agent leaves at once. The second walks on, to a gamble that is cheaper than leaving."""
    loss, out = length + 1, length + 2
    transitions, costs = np.zeros((out + 1, 2, out + 1)), np.zeros((out + 1, 2))
    for state in range(length):
        transitions[state, 0, out] = transitions[state, 1, state + 1] = 1
    transitions[length, :, loss:], transitions[loss, :, out] = [0.3, 0.7], 1
    costs[:length, 0], costs[loss] = 0.55, 1
    agents = [_erring(0, out + 1, known=True), _erring(0.9, out + 1)]
    return _study(transitions, costs, length + 2, agents, 0.03, terminal=out)


def fan(states):
    """Only the first step matters, and many states follow it."""
    transitions, costs = np.zeros((states, 2, states)), np.zeros((states, 2))
    transitions[..., 1:], costs[0, 1] = 1 / (states - 1), 1
    return _study(transitions, costs, 2, [_erring(0.5, states, known=True), _erring(0.35, states)])


def jackpot(chance, prize):
    """The second agent pays 0.2 for a small chance of a prize, so it looks the worse until it first wins."""
    transitions = np.zeros((3, 2, 3))
    transitions[0, :, 1:], transitions[1:, :, 0] = [[1, 0], [1 - chance, chance]], 1
    return _study(transitions, [[0, 0.2], [0, 0], [-prize, -prize]], 2, [_erring(0, 3, known=True), _erring(1, 3)])


def small_random(seed):
    """2 to 6 states and steps, and 2 or 3 actions and agents. With an odd seed, the first agent is known."""
    rng = np.random.default_rng([77, seed])
    states, actions, agents, horizon = (int(rng.integers(2, top)) for top in (7, 4, 4, 7))
    team = [
        {"policy": rng.dirichlet(np.full(actions, 0.7), states), "cost": rng.uniform(0, 0.05)} for _ in range(agents)
    ]
    team[0]["known"] = bool(seed % 2)
    transitions, costs = rng.dirichlet(np.full(states, 0.5), (states, actions)), rng.random((states, actions)) ** 2
    return _study(transitions, costs, horizon, team, float(rng.choice([0, 0.02, 0.1])))


AUTOPILOT = _erring(0.5, known=True)
TRAPS = {
    "One state, errors of 50% and 30%": one_state(AUTOPILOT, _erring(0.3)),
    "Errors of 50% and 46%": one_state(AUTOPILOT, _erring(0.46)),
    "Three unknown agents": one_state(_erring(0.5), _erring(0.6), _erring(0.38)),
    "Fees, over three steps": one_state(AUTOPILOT, _erring(0.25, cost=0.05), horizon=3, switch_cost=0.3),
    "A rare failure that costs 50": one_state(
        {"policy": [[0.6, 0.4, 0]], "known": True}, {"policy": [[0.7, 0.28, 0.02]]}, costs=(0, 1, 50)
    ),
    "Bad luck in the transitions": two_roads(),
    "The same, for three teams that share": two_roads(teams=3),
    "A gain five steps away": corridor(5),
    "One choice among 30 states": fan(30),
}
MORE_TRAPS = {
    "Errors of 90% and 80%": one_state(_erring(0.9, known=True), _erring(0.8)),
    "Errors of 10% and 5%": one_state(_erring(0.1, known=True), _erring(0.05)),
    "Six unknown agents": one_state(*map(_erring, (0.5, 0.5, 0.45, 0.6, 0.45, 0.3))),
    "A prize won 1 time in 20": jackpot(0.05, 10),
    "A prize won 1 time in 100": jackpot(0.01, 50),
} | {f"Random, seed {seed}": small_random(seed) for seed in range(6)}
# The practical radii were chosen without these.
HELD_OUT = {
    "Errors of 70% and 55%": one_state(_erring(0.7, known=True), _erring(0.55)),
    "A prize won 1 time in 50": jackpot(0.02, 25),
    "A gain eight steps away": corridor(8),
} | {f"Random, seed {seed}": small_random(seed) for seed in (6, 7)}


def locked(task, replicas, episodes, changes=None):
    """The number of replicas in which a team's regret, over the second half of the run, is nearer to that of the
    best agent that is not optimal alone than to 0. Also each replica's total regret.
    """
    study = task | {"replicas": replicas, "episodes": episodes}
    team = coseed.solve(study, set=changes)["teams"][0]
    gap = min(excess for cost in team["alone"].values() if (excess := cost - team["optimal_cost"]) > 1e-9)
    (arm,) = coseed.run(study, engine="local", set=changes)
    middle = np.searchsorted(arm["steps"], episodes // 2)
    rates = (arm["team_regret"][..., -1] - arm["team_regret"][..., middle]) / (episodes - arm["steps"][middle])
    return int((rates > gap / 2).any(axis=1).sum()), arm["regret"][:, -1]
