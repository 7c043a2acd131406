from copy import deepcopy

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.utils import parallel_to_aec

import coseed
from tests.lq_studies import papers_study, random_system, run_one, study_of

MIXED = study_of(random_system(0, [(2, 1), (1, 1), (3, 2)], "all"), horizon=20)
ALONE = {"kind": "lq", "horizon": 20, "replicas": 1, "unknown": {"A": 2, "B": 1}, "diverge_at": 100}


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice against unbounded and unequal spaces
@pytest.mark.parametrize("study", [MIXED, ALONE, papers_study({"learner.input": "inferred"}, horizon=20)])
def test_pettingzoos_own_tests_pass(study):
    parallel_api_test(coseed.pettingzoo_env(study), num_cycles=50)
    parallel_seed_test(lambda: coseed.pettingzoo_env(study))
    api_test(parallel_to_aec(coseed.pettingzoo_env(study)), num_cycles=50)
    seed_test(lambda: parallel_to_aec(coseed.pettingzoo_env(study)), num_cycles=20)


@pytest.mark.parametrize("draw", ["fixed", "prior"])
def test_episodes_replay_a_studys_replicas(draw):
    changes = {"seed": 7, "record.trace": [0, 1], "unknown.draw": draw, "learner.name": "optimal"}
    arm, env = run_one(MIXED, changes), coseed.pettingzoo_env(MIXED, set={"unknown.draw": draw})
    for replica, seed in enumerate([7, None]):
        (seen, _), total, previous = env.reset(seed), 0, [0]
        for x, u in zip(arm["trace_x"][replica], arm["trace_u"][replica], strict=True):
            np.testing.assert_array_equal(env.state(), x)
            np.testing.assert_array_equal(seen["agent_1"], [*x[:2], *previous])
            np.testing.assert_array_equal(seen["agent_3"], [*x[:2], *previous, *x[3:]])
            seen, rewards, ended, cut, infos = env.step(dict(zip(env.agents, np.split(u, [1, 2]), strict=True)))
            total, previous = total + rewards["agent_2"], u[:1]
        assert (env.agents, ended["agent_1"], cut["agent_1"]) == ([], False, True)
        assert infos["agent_1"] == {name: arm[name][replica, -1] for name in ("regret", "excess")}
        assert -total - 20 * arm["optimal_cost"][replica] == pytest.approx(arm["regret"][replica, -1])


def test_divergence_terminates_and_bad_actions_are_refused():
    env = coseed.pettingzoo_env(ALONE)
    env.reset()
    for actions in ({}, {"agent_1": [1, 2]}, {"agent_1": np.nan}):
        with pytest.raises(ValueError, match="agent_1 cannot take"):
            env.step(actions)
    _, rewards, ended, cut, infos = env.step({"agent_1": 1000})
    assert [one["agent_1"] for one in (rewards, ended, cut)] == [-1e6, True, False]
    assert infos["agent_1"]["regret"] == np.inf


def test_the_same_call_gives_a_switching_environment():
    assert coseed.pettingzoo_env("switching").possible_agents == ["switcher_0", "driver_0", "driver_1"]


def test_a_copy_plays_on_like_the_original_and_leaves_it_alone():
    def play(env, steps):
        actions = {agent: np.ones(env.action_space(agent).shape) for agent in env.agents}
        return [env.step(actions) for _ in range(steps)]

    env, undisturbed = (coseed.pettingzoo_env(papers_study(), set={"horizon": 12}) for _ in range(2))
    env = deepcopy(env)  # before its first episode
    for each in (env, undisturbed):
        each.reset(seed=1)
        play(each, 3)
    rest = play(undisturbed, 9)
    np.testing.assert_equal(play(deepcopy(env), 9), rest)
    np.testing.assert_equal(play(env, 9), rest)
