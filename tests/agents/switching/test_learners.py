from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from coseed.agents.switching.practical import PracticalSwitcher
from coseed.agents.switching.psrl import SamplingSwitcher, draw_gamma
from coseed.agents.switching.switcher import Schedule
from coseed.agents.switching.ucrl import OptimisticSwitcher, Radii
from coseed.plant.switching import lane
from coseed.plant.switching.exact import SwitchingMDP
from coseed.runtime import derive_keys
from tests.switching_problems import lane_team, play, random_problem, switcher_config

GROWTH = Schedule(growth=0.05)


def learner(name, told, replicas, episodes, rule="practical"):
    if name == "psrl-mc":
        return SamplingSwitcher(told, derive_keys(0, range(replicas), "switcher"), GROWTH)
    layers = 1 if name == "ucrl2" else 2
    if rule == "practical":
        return PracticalSwitcher(told, replicas, GROWTH, episodes, layers=layers)
    return OptimisticSwitcher(told, replicas, GROWTH, Radii(rule, episodes), layers)


@pytest.mark.parametrize("name", ["ucrl2-mc", "ucrl2", "psrl-mc"])
@pytest.mark.parametrize("seed", [10, 11, 12])
def test_every_learner_ends_far_better_than_any_agent_alone(name, seed):
    environment, team = random_problem(seed, states=12, agents=3, horizon=6, terminal=[0])
    switcher = learner(name, switcher_config(environment, team), 4, 4000)
    (result,) = play(environment, [team], [switcher], [3000, 4000], range(4))
    problem = SwitchingMDP(environment, team)
    alone = min(problem.cost(problem.alone(agent)) for agent in range(3)) - problem.cost(problem.optimal_policy())
    assert np.diff(result["regret"]).mean() / 1000 < alone / 10


def test_at_the_theoretical_radii_the_machine_keeps_control_and_the_plan_is_optimistic():
    road, team = lane.environment(), lane_team()
    switcher = learner("ucrl2-mc", switcher_config(road, team, known={0: team.policies[0]}), 1, 2000, "theory")
    (result,) = play(road, [team], [switcher], [2000])
    assert result["control"][0, -1].tolist() == [20_000, 0]
    assert result["regret"][0, -1] == pytest.approx(2000 * (9.40556881 - 4.14058275))
    problem = SwitchingMDP(road, team)
    assert np.all(switcher.values[0, 0] <= problem.values(problem.optimal_policy()))


def test_the_radii_follow_their_formulas():
    visits = np.array([[0, 1, 25, 400]])
    theory = np.sqrt(2 * (7 * np.log(500) + np.log(4 / 0.1) + 7 * np.log(2)) / visits[0, 1:])
    for rule, layer, episode, multiplier in [
        ("theory", "agents", 51, 1),
        ("published", "environment", 51, 0.1),
        ("published", "one-layer", 3000, 0.05),
        ("published", "environment", 6000, 0.01),
        ("published", "agents", 7, 0.7),
        ("published", "agents", 51, 0.1),
    ]:
        radii = Radii(rule, 6000).of(layer, visits, 6, episode, 500)[0]
        assert radii == pytest.approx([np.inf, *multiplier * theory])


def test_plans_come_on_the_stated_schedule():
    assert [Schedule().after(7), Schedule(every=50).after(100), Schedule(growth=0.02).after(1000)] == [
        8,
        150,
        1020,
    ]
    environment, team = random_problem(0)
    switcher, planned = learner("ucrl2-mc", switcher_config(environment, team), 1, 9000), []
    switcher.schedule, plan = Schedule(every=4000), switcher.plan
    switcher.plan = lambda episode: planned.append(episode) or plan(episode)
    play(environment, [team], [switcher], [9000])
    assert planned == [0, 4000, 8000]


def test_teams_pool_the_environment_and_the_same_agent_but_no_other():
    environment, team = random_problem(0)
    teams = [team, replace(team, names=("other", "b"))]
    one, two = (learner("ucrl2-mc", switcher_config(environment, each), 1, 101) for each in teams)
    one.schedule = two.schedule = Schedule(every=10)
    results = play(environment, teams, [one, two], [100, 101], share_environment=True, same=["b"])
    control = np.array([result["control"][0, 0] for result in results])
    assert one.transitions.visits.sum() == 2 * 100 * environment.horizon
    assert np.array_equal(one.transitions.visits, two.transitions.visits)
    for switcher, own in zip((one, two), control, strict=True):
        assert switcher.choices.reshape(2, -1).sum(axis=1).tolist() == [own[0], control[:, 1].sum()]


@pytest.mark.parametrize("shape", [1, 2, 40])
def test_gamma_draws_have_their_distribution(shape):
    key = derive_keys(0, [0], "test")[0]
    draws = [draw_gamma(shape, key, 0, index) for index in range(20_000)]
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 0.001


def test_posterior_draws_have_the_dirichlets_moments():
    environment, team = random_problem(0, states=4, actions=2)
    switcher = learner("psrl-mc", switcher_config(environment, team, known={1: team.policies[1]}), 2, 1)
    switcher.transitions.add(*np.array([[1, 1, 0], [3, 3, 3], [0, 2, 1], [3, 1, 9]], np.int32))
    switcher.choices[1, 0] = [4, 0]
    laws, drivers = [], []
    for episode in range(4000):
        policies, (law, successor, chance) = switcher.draw(1, episode)
        laws.append(np.bincount(successor[law == 3], chance[law == 3], 4))
        drivers.append(policies[0, 0])
    assert np.array_equal(policies[1], team.policies[1])
    for draws, weights in (laws, [3.25, 0.25, 1.25, 0.25]), (drivers, [5, 1]):
        np.testing.assert_allclose(np.mean(draws, axis=0), stats.dirichlet.mean(weights), atol=0.01)
        np.testing.assert_allclose(np.var(draws, axis=0), stats.dirichlet.var(weights), rtol=0.15)
