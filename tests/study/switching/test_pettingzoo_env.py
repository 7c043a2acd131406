import numpy as np
import pytest
from pettingzoo.test import api_test, seed_test

from coseed.agents.switching.switcher import FixedSwitcher
from coseed.plant.switching import lane
from coseed.switching.pettingzoo_env import SWITCHER, SwitchingEnv
from tests.switching_problems import lane_team, play, random_problem

PROBLEMS = [(lane.environment(), lane_team()), random_problem(0, agents=3, terminal=[1])]


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice, such as that agents have different spaces
@pytest.mark.parametrize("problem", PROBLEMS)
def test_pettingzoos_own_tests_pass(problem):
    api_test(SwitchingEnv(*problem), num_cycles=200)
    seed_test(lambda: SwitchingEnv(*problem))


@pytest.mark.parametrize("problem", PROBLEMS)
def test_rewards_are_minus_the_costs_that_a_run_records(problem):
    environment, team = problem
    rng, agents = np.random.default_rng(0), len(team.names)
    actions = rng.integers(environment.actions, size=(agents, environment.states))
    team = type(team)(team.names, np.eye(environment.actions)[actions], team.control_costs, team.switch_costs)
    policy = rng.integers(agents, size=(environment.horizon, agents, environment.states), dtype=np.uint8)
    env, total = SwitchingEnv(environment, team), 0
    for episode in range(50):
        env.reset(seed=None if episode else 0)
        for agent in env.agent_iter():
            seen, reward, over, _, _ = env.last()
            total += reward * (agent == SWITCHER)
            env.step(None if over else int(policy[tuple(seen)] if agent == SWITCHER else actions[int(agent[-1]), seen]))
    (result,) = play(environment, [team], [FixedSwitcher({0: policy}, 1, 50)], [50])
    assert -total == pytest.approx(result["cost"][0, 0])


def test_an_action_outside_the_space_is_refused():
    env = SwitchingEnv(*PROBLEMS[0])
    env.reset()
    with pytest.raises(ValueError, match="switcher_0 cannot take the action -1"):
        env.step(-1)
