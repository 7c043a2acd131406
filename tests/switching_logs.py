"""Logs of episodes under random hand-overs, drawn with NumPy alone from a task's true tables."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from tests.switching_problems import dense_laws

COLUMNS = ["episode", "step", "state", "agent", "action", "cost", "next_state"]


def _pick(rng, chances):
    return (chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1))).sum(axis=1)


def successors(rng, world, states, actions):
    laws, targets, chances = world.transitions
    table = csr_array((chances, (laws, targets)))
    rows, passed = world.law_of[states, actions], np.append(0, table.data.cumsum())
    entries = np.searchsorted(passed, passed[table.indptr[rows]] + rng.random(len(rows)), "right") - 1
    return table.indices[np.minimum(entries, table.indptr[rows + 1] - 1)]


def random_log(world, team, episodes, seed, hand_over=1.0, noise=0.0):
    """In each step, with the chance `hand_over`, control goes to a random agent. `noise` is added to the costs."""
    rng, parts, agents = np.random.default_rng(seed), [], len(team.names)
    episode, state = np.arange(episodes), rng.choice(world.states, episodes, p=world.start)
    agent = rng.integers(agents, size=episodes)
    for step in range(world.horizon):
        episode, state, agent = (column[~world.terminal[state]] for column in (episode, state, agent))
        agent = np.where(rng.random(len(agent)) < hand_over, rng.integers(agents, size=len(agent)), agent)
        action = _pick(rng, team.policies[agent, state])
        cost = world.costs[state, action] + noise * rng.normal(size=len(state))
        following = successors(rng, world, state, action)
        parts.append((episode, np.full(len(state), step), state, np.array(team.names)[agent], action, cost, following))
        state = following
    log = pd.DataFrame(dict(zip(COLUMNS, map(np.concatenate, zip(*parts, strict=True)), strict=True)))
    return log.sort_values(["episode", "step"], ignore_index=True)


def log_study(log, world, team):
    """What the owner of the log knows: the horizon, and the agents' names and fees."""
    agents = [{"name": name, "cost": cost} for name, cost in zip(team.names, team.control_costs, strict=True)]
    keys = {"environment": {"log": log, "horizon": world.horizon}, "teams": [{"agents": agents}]}
    return {"kind": "switching", "switch_cost": team.switch_costs} | keys


def in_true_states(policy, world):
    """The policy's choices over the task's own numbers of the states."""
    return np.ascontiguousarray(policy.choices[..., [policy.column(state) for state in range(world.states)]])


def tables_study(world, team):
    agents = zip(team.names, team.policies, team.control_costs, strict=True)
    environment = {"transitions": dense_laws(world), "costs": world.costs, "horizon": 4, "start": world.start}
    return {
        "kind": "switching",
        "episodes": 20,
        "replicas": 3,
        "switch_cost": team.switch_costs,
        "environment": environment,
        "teams": [{"agents": [{"name": name, "policy": policy, "cost": cost} for name, policy, cost in agents]}],
    }
