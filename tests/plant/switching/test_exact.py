from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from coseed.agents.switching.switcher import FixedSwitcher
from coseed.plant.switching import lane
from coseed.plant.switching.exact import SwitchingMDP
from tests.switching_problems import dense_laws, lane_team, play, random_problem


def cost_over_all_paths(environment, team, policy):
    laws = dense_laws(environment)

    def onward(step, state, previous):
        if step == environment.horizon or environment.terminal[state]:
            return 0
        agent = policy[step, previous, state]
        total = team.control_costs[agent] + team.switch_costs[previous, agent]
        for action, successor in product(range(environment.actions), range(environment.states)):
            chance = team.policies[agent, state, action] * laws[state, action, successor]
            total += chance * (environment.costs[state, action] + onward(step + 1, successor, agent))
        return total

    return sum(chance * onward(0, state, 0) for state, chance in enumerate(environment.start))


@pytest.mark.parametrize("terminal", [(), (1,)])
@pytest.mark.parametrize("seed", range(3))
def test_evaluation_is_the_sum_over_all_paths(seed, terminal):
    environment, team = random_problem(seed, states=3, actions=2, agents=3, horizon=3, terminal=terminal)
    problem = SwitchingMDP(environment, team)
    policy = np.random.default_rng(seed).integers(3, size=problem.shape)
    assert problem.cost(policy) == pytest.approx(cost_over_all_paths(environment, team, policy), abs=1e-12)


@pytest.mark.parametrize(("seed", "agents", "horizon"), [(0, 2, 3), (1, 2, 3), (2, 2, 2), (3, 3, 1)])
def test_the_optimum_is_the_best_of_all_policies(seed, agents, horizon):
    problem = SwitchingMDP(*random_problem(seed, states=2, agents=agents, horizon=horizon))
    every = np.array(list(product(range(agents), repeat=np.prod(problem.shape)))).reshape(-1, *problem.shape)
    assert problem.cost(problem.optimal_policy()) == pytest.approx(min(map(problem.cost, every)), abs=1e-11)


@pytest.mark.parametrize("task", ["lane", "random"])
def test_evaluation_matches_rollouts(task):
    if task == "lane":
        environment, team = lane.environment(), lane_team()
    else:
        environment, team = random_problem(4, agents=3, terminal=[2])
    problem, replicas, episodes = SwitchingMDP(environment, team), 30, 2000
    policy = np.random.default_rng(0).integers(len(team.names), size=problem.shape).astype(np.uint8)
    switcher = FixedSwitcher({0: policy}, replicas, episodes)
    (measured,) = play(environment, [team], [switcher], [episodes], range(replicas))
    usage = problem.usage(policy)
    for name, exact in ("cost", problem.cost(policy)), ("switches", usage.switches), ("control", usage.steps):
        means = measured[name][:, -1] / episodes
        assert np.all(abs(means.mean(axis=0) - exact) < 4 * means.std(axis=0) / np.sqrt(replicas)), name
    gap = problem.cost(policy) - problem.cost(problem.optimal_policy())
    np.testing.assert_allclose(measured["regret"][:, -1], episodes * gap, rtol=1e-10)


def test_equal_agents_without_fees_never_switch():
    environment, team = random_problem(0)
    twins = replace(team, policies=team.policies[[0, 0]], control_costs=np.zeros(2), switch_costs=np.zeros((2, 2)))
    problem = SwitchingMDP(environment, twins)
    assert problem.usage(problem.optimal_policy()).switches == 0


@pytest.mark.parametrize("policy", [np.zeros((4, 2, 5), int), np.full((4, 2, 6), 2), np.full((4, 2, 6), -1)])
def test_a_policy_that_does_not_fit_is_refused(policy):
    with pytest.raises(ValueError, match="shape"):
        SwitchingMDP(*random_problem(0)).cost(policy)
