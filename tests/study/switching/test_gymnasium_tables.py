import gymnasium
import numpy as np
import pytest

import coseed
from coseed.plant.switching.exact import SwitchingMDP, direct_control
from coseed.plant.switching.model import Team
from coseed.runtime import InputError
from coseed.switching.build_plant import build_problem


def from_gymnasium(source, horizon=None, options=None):
    environment = {"gymnasium": source, "horizon": horizon, "options": options}
    teams = [{"agents": [{"name": "any", "policy": "uniform"}]}]
    study = coseed.load({"kind": "switching", "episodes": 1, "replicas": 1, "environment": environment, "teams": teams})
    return build_problem(study.arms[0].spec, study.context).environment


def test_the_exact_cost_is_minus_gymnasiums_mean_return():
    lake, world = gymnasium.make("FrozenLake-v1"), from_gymnasium("FrozenLake-v1")
    assert (world.states, world.actions, world.horizon) == (17, 4, 100)
    driving = direct_control(world)
    actions = driving.optimal_policy()[0, 0]
    problem = SwitchingMDP(world, Team(("only",), np.eye(4)[actions][None], np.zeros(1), np.zeros((1, 1))))
    returns = []
    for episode in range(1000):
        (state, _), over, cut = lake.reset(seed=None if episode else 0), False, False
        while not (over or cut):
            state, reward, over, cut, _ = lake.step(int(actions[state]))
        returns.append(reward)
    assert -problem.cost(problem.alone(0)) == pytest.approx(np.mean(returns), abs=0.05)
    assert np.mean(returns) > 0.6


@pytest.mark.parametrize(
    ("source", "options", "cost"),
    [
        ("FrozenLake-v1", {"is_slippery": False}, -1),
        (gymnasium.make("CliffWalking-v1"), None, 13),  # its goal is not absorbing, but it terminates
    ],
)
def test_shortest_paths_have_their_known_costs(source, options, cost):
    driving = direct_control(from_gymnasium(source, 20, options))
    assert driving.cost(driving.optimal_policy()) == cost


@pytest.mark.parametrize(
    ("source", "message"),
    [("CartPole-v1", "Discrete spaces"), ("FrozenPond-v1", "cannot be made"), ("CliffWalking-v1", "horizon")],
)
def test_other_environments_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        from_gymnasium(source)
