"""Small switching problems, and jobs that run them on the runtime alone."""

from functools import partial

import numpy as np

from coseed.agents.switching.drivers import TableDriver
from coseed.agents.switching.switcher import SwitcherConfig
from coseed.plant.switching import lane, tables
from coseed.plant.switching.model import Team, switch_matrix
from coseed.plant.switching.simulator import SwitchingPlant
from coseed.runtime import Job, Settings, derive_keys, run

LOCAL = Settings(engine="local")


def lane_team(sigma=2.0, control=0.2, switch=0.1):
    policies = np.array([lane.machine_driver(), lane.noisy_driver(sigma)])
    return Team(("machine", "human"), policies, np.array([0.0, control]), switch_matrix(switch, 2))


def random_problem(seed, states=6, actions=3, agents=2, horizon=4, terminal=()):
    """Costs of either sign that depend on the action, and a switch cost that is not symmetric."""
    rng = np.random.default_rng(seed)
    laws = rng.dirichlet(np.full(states, 0.4), (states, actions))
    costs = rng.uniform(-1, 1, (states, actions))
    environment = tables.environment(laws, costs, horizon, rng.dirichlet(np.ones(states)), terminal)
    policies = rng.dirichlet(np.full(actions, 0.6), (agents, states))
    fees = rng.uniform(0, 0.1, agents), rng.uniform(0, 0.1, (agents, agents))
    return environment, Team(tuple("abcde"[:agents]), policies, *fees)


def dense_laws(environment):
    """P[state, action, successor]."""
    table = np.zeros((environment.law_of.max() + 1, environment.states))
    np.add.at(table, environment.transitions[:2], environment.transitions.probabilities)
    return table[environment.law_of]


def switcher_config(environment, team, **told):
    return SwitcherConfig(environment.horizon, team.costs_in(environment), team.names, **told)


def job(environment, teams, switchers, marks, replicas, **sharing):
    """`switchers` holds a factory for each team, and `replicas` the replicas' numbers."""
    agents = []
    for number, (team, switcher) in enumerate(zip(teams, switchers, strict=True)):
        agents.append(switcher)
        for name, policy in zip(team.names, team.policies, strict=True):
            agents.append(partial(TableDriver, policy, derive_keys(0, replicas, name, number)))
    keys = [derive_keys(0, replicas, "environment", number) for number in range(len(teams))]
    return Job(partial(SwitchingPlant, environment, teams, keys, np.array(marks), **sharing), agents)


def play(environment, teams, switchers, marks, replicas=range(1), **sharing):
    """Each team's results. `switchers` are objects, which the caller can look into afterwards."""
    factories = [lambda switcher=switcher: switcher for switcher in switchers]
    result = run(job(environment, teams, factories, marks, replicas, **sharing), LOCAL).result
    names = ("team_regret", "cost", "switches", "control")
    return [{name.removeprefix("team_"): result[name][:, team] for name in names} for team in range(len(teams))]
