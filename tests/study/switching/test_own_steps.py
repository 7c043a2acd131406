"""Gymnasium environments without exact tables, and Q-tables and functions as drivers."""

from collections import defaultdict

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import coseed
from coseed.plant.switching.numbering import Numbering
from coseed.switching import SwitchingPolicy, learned_policy

pytestmark = pytest.mark.filterwarnings("ignore:.*scored by the cost incurred")
LEFT, DOWN, RIGHT, UP = range(4)
ACROSS = [DOWN] * 8 + [RIGHT, DOWN, DOWN, DOWN, RIGHT, RIGHT, RIGHT, RIGHT]


def study(source, *policies, episodes=10, replicas=2, teams=1, **keys):
    agents = [{"name": str(seat), "policy": policy} for seat, policy in enumerate(policies)]
    sizes = {"kind": "switching", "episodes": episodes, "replicas": replicas}
    return sizes | {"environment": {"gymnasium": source} | keys, "teams": [{"agents": agents, "count": teams}]}


def run(task, **changes):
    return coseed.run(task, engine="local", set=changes).arms[0]


class Doors(gymnasium.Env):
    """The door that matches the light pays 1 on average. An episode is two doors."""

    observation_space = spaces.Dict(light=spaces.Discrete(2, start=5), turn=spaces.MultiBinary(1))
    action_space = spaces.Discrete(2, start=-1)

    def __init__(self, noise=0.5):
        self.noise = noise

    def _look(self):
        self.light = int(self.np_random.integers(2))
        return {"turn": np.array([self.turn % 2], np.int8), "light": 5 + self.light}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.turn = 0
        return self._look(), {}

    def step(self, action):
        reward, self.turn = (action + 1 == self.light) + self.noise * self.np_random.normal(), self.turn + 1
        return self._look(), reward, self.turn == 2, False, {}


def test_a_learned_policy_is_asked_with_the_environment_s_own_observations(tmp_path):
    learned_policy(run(study(Doors, lambda seen: -1, lambda seen: 0, episodes=100, replicas=1, horizon=2))).save(
        tmp_path / "policy"
    )
    policy = SwitchingPolicy.load(tmp_path / "policy")
    assert [policy.controller({"turn": np.zeros(1), "light": np.int64(light)}) for light in (5, 6)] == ["0", "1"]
    with pytest.raises(coseed.InputError, match="there is no state '1'"):
        policy.controller(1)


def always(observation, door):
    return door


@pytest.mark.parametrize("learner", [{}, {"learner.name": "psrl-mc"}, {"learner.radii": "published"}])
def test_a_learner_finds_the_best_driver_from_the_rewards_alone(learner):
    task = study(Doors, lambda seen: -1, lambda seen: 0, episodes=150, teams=2, horizon=3)
    arm = run(task, **learner, **{"learner.replan_growth": 0.1})
    assert "regret" not in arm
    assert arm.summary.total_cost.mean / (2 * 150) < -1.7  # either driver alone has -1, and the best switching -2


class Tolls(gymnasium.Wrapper):
    """Each episode's steps cost 1 more than the last one's, and it is cut short after three."""

    toll = 0

    def reset(self, **options):
        self.toll, self.steps = self.toll + 1, 0
        return self.env.reset(**options)

    def step(self, action):
        state, reward, terminated, _, info = self.env.step(action)
        self.steps += 1
        return state, reward - self.toll, terminated, self.steps == 3, info


def tolled(name="FrozenLake-v1"):
    return Tolls(gymnasium.make(name, is_slippery=False))


@pytest.mark.parametrize("source", [tolled(), tolled, f"{__name__}:tolled"])
def test_a_wrapper_keeps_its_state_from_one_episode_to_the_next(source):
    with pytest.warns(match="leaves out the wrapper Tolls"):
        arm = run(study(source, ACROSS))
    assert arm["total_cost"][:, -1].tolist() == [3 * 55] * 2


def test_blackjack_costs_what_gymnasiums_own_loop_pays_for_each_form_of_a_driver():
    game, returns = gymnasium.make("Blackjack-v1"), []
    for episode in range(1500):
        (hand, _), over = game.reset(seed=None if episode else 0), False
        while not over:
            hand, reward, over, _, _ = game.step(int(hand[0] < 20))
        returns.append(reward)
    dense, sparse = np.zeros((32, 11, 2, 2)), defaultdict(lambda: np.zeros(2))
    dense[:20, ..., 1] = 0.3
    sparse |= {hand: dense[hand] for hand in np.ndindex(20, 11, 2)}
    pairs = {(hand, 1): 0.3 for hand in sparse}
    forms = lambda hand: int(hand[0] < 20), {"q": dense}, {"q": sparse}, {"q": pairs}
    alone = {"learner.name": "alone", "learner.agent": "0"}
    arms = [run(study("Blackjack-v1", form, episodes=20, horizon=12), **alone) for form in forms]
    assert len({arm.summary.digest for arm in arms}) == 1
    arm = run(study("Blackjack-v1", {"q": dense}, episodes=100, replicas=15, horizon=12), **alone)
    assert arm.summary.total_cost.mean / 100 == pytest.approx(-np.mean(returns), abs=0.1)
    assert np.mean(returns) < -0.25


@pytest.mark.parametrize(
    "policy", [ACROSS, np.eye(4)[ACROSS], {"q": np.eye(4)[ACROSS] - 7}, ACROSS.__getitem__, lambda state: ACROSS[state]]
)
def test_a_driver_needs_no_row_for_the_end(policy):
    assert coseed.solve(study("FrozenLake-v1", policy, options={"is_slippery": False}))["optimal_cost"] == -1


def test_on_ray_it_gives_the_local_results_in_any_batch(ray):
    task = study(wrappers.StickyAction(Doors(), 0.2), always, "uniform", replicas=3, horizon=2)
    task["teams"][0]["agents"][0]["options"] = {"door": 0}
    (arm,) = coseed.run(task, engine="ray", set={"runtime.agents_per_actor": 3})
    assert arm.summary.digest == run(task, **{"runtime.batch": 1}).summary.digest


class Unseeded(Doors):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.random.default_rng().random(), *rest


class Astray(Doors):
    def step(self, action):
        return {"light": 9, "turn": [0]}, 0.0, False, False, {}


@pytest.mark.parametrize(
    ("source", "message"),
    [(Unseeded, "Unseeded gave another result.*no seed"), (Astray, "Astray failed in step 0 of episode 0.*'light': 9")],
)
def test_an_environment_at_fault_is_stopped(source, message):
    with pytest.raises(coseed.AgentError, match=message):
        run(study(source, "uniform", horizon=2))


def test_each_value_of_a_space_has_its_own_number():
    parts = spaces.MultiDiscrete([2, 3], start=[-1, 4]), spaces.Box(1, 2, (2, 1), np.int8), Doors.observation_space
    numbering = Numbering.of(space := spaces.Tuple(parts))
    values = [numbering.value(number) for number in range(numbering.size)]
    assert all(map(space.contains, values))
    assert [numbering.number(value) for value in values] == list(range(6 * 4 * 4))
