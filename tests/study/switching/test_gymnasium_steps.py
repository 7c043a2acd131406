"""The environment that is solved is the one that was passed: its wrappers, its limits and what `step` does."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import coseed

UNIFORM = [{"agents": [{"name": "one", "policy": "uniform"}]}]


def study(source, teams=UNIFORM, **keys):
    environment = {"gymnasium": source} | keys
    return {"kind": "switching", "episodes": 20, "replicas": 1, "environment": environment, "teams": teams}


def cost(source, **keys):
    return coseed.solve(study(source, **keys))["optimal_cost"]


def uniform_cost(table, horizon, reward=lambda reward: reward):
    values = dict.fromkeys(table, 0.0)
    for _ in range(horizon):
        values = {
            state: np.mean([sum(p * (values[to] * (not end) - reward(r)) for p, to, r, end in a) for a in row.values()])
            for state, row in table.items()
        }
    return values[0]


def lake(name="FrozenLake-v1", **options):
    return gymnasium.make(name, **options)


def test_reward_wrappers_are_applied_from_the_innermost():
    wrapped = wrappers.TransformReward(lake(), lambda reward: 10 * reward - 0.1)
    assert cost(wrapped, horizon=20) == pytest.approx(0.6230698953975665, rel=1e-12)
    clipped = wrappers.ClipReward(wrappers.RecordEpisodeStatistics(wrapped), -1, 2)
    expected = uniform_cost(wrapped.unwrapped.P, 20, lambda reward: min(2, 10 * reward - 0.1))
    assert cost(clipped, horizon=20) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("source", "keys", "steps"),
    [
        (wrappers.TimeLimit(lake(), 7), {}, 7),
        (wrappers.TimeLimit(lake(max_episode_steps=9), 50), {}, 9),
        (wrappers.TimeLimit(FrozenLakeEnv(), 8), {}, 8),
        (wrappers.TimeLimit(lake(), 12), {"horizon": 6}, 6),
        ("FrozenLake-v1", {"horizon": 120}, 120),
    ],
)
def test_an_episode_ends_at_the_first_time_limit(source, keys, steps):
    assert cost(source, **keys) == pytest.approx(uniform_cost(FrozenLakeEnv().P, steps), rel=1e-12)


class Bonus(gymnasium.Wrapper):
    """Differs only at the goal, which a random walk on the large lake hardly ever reaches."""

    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, 2 * reward, *rest


class Impatient(gymnasium.Wrapper):
    def step(self, action):
        state, reward, terminated, _, info = self.env.step(action)
        return state, reward, terminated, state == 9, info


class Late(gymnasium.Wrapper):
    """From step `first` of an episode on, `change` has a say in (reward, terminated, truncated)."""

    def __init__(self, env, first, change=lambda *outcome: outcome):
        super().__init__(env)
        self.first, self.change = first, change

    def reset(self, **options):
        self.steps = 0
        return self.env.reset(**options)

    def step(self, action):
        state, *outcome, info = self.env.step(action)
        self.steps += 1
        return state, *(self.change(*outcome) if self.steps >= self.first else outcome), info


NARROW = ["HHHH", "HSFH", "HHGH"]  # every action may end the episode


class Elsewhere(FrozenLakeEnv):
    def reset(self, **options):
        super().reset(**options)
        self.s = 2
        return self.s, {}


class Grippy(FrozenLakeEnv):
    """It moves as P allows, but slips less."""

    def step(self, action):
        _, self.s, reward, terminated = self.P[self.s][action][self.np_random.choice(3, p=[0.25, 0.5, 0.25])]
        return self.s, reward, terminated, False, {}


FICKLE = {"is_rainy": False, "fickle_passenger": True}


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        ("Taxi-v4", {"options": FICKLE | {"fickle_probability": 1.0}, "horizon": 14}, "P leaves out.*fickle_passenger"),
        ("Taxi-v4", {"options": FICKLE | {"fickle_probability": 0.02}}, "P leaves out.*fickle_passenger"),
        (lake("Taxi-v4", is_rainy=True, fickle_passenger=True), {}, "P leaves out.*fickle_passenger"),
        (
            wrappers.RecordEpisodeStatistics(Bonus(lake("FrozenLake8x8-v1"))),
            {},
            "^environment.gymnasium: .*Bonus.*reward 2",
        ),
        (wrappers.StickyAction(lake(), 0.01), {}, "wrapper StickyAction.*carried out"),
        (wrappers.TransformAction(lake(), lambda action: 3 - action, None), {}, "wrapper TransformAction"),
        (wrappers.NormalizeReward(lake()), {}, "wrapper NormalizeReward"),
        (wrappers.FlattenObservation(lake()), {}, "wrapper FlattenObservation.*not one of its states"),
        (wrappers.TransformObservation(lake(), lambda state: state // 2, None), {}, "wrapper TransformObservation"),
        (wrappers.TransformReward(lake(), lambda reward: np.random.default_rng().random()), {}, "TransformReward"),
        (Impatient(lake()), {}, "wrapper Impatient.*truncated"),
        (Late(lake(), 1, lambda r, end, cut: (r - cut, end, cut)), {}, "wrapper Late.*reward -1"),
        (Late(lake(), 99, lambda r, end, cut: (r, end, True)), {}, "wrapper Late.*truncated after 99"),
        (Late(lake(), 100, lambda r, end, cut: (r, True, cut)), {}, "wrapper Late.*ended the episode"),
        (Late(lake(), 80, lambda r, end, cut: (r / 2, end, cut)), {}, "wrapper Late.*reward 0.5"),
        (Late(lake(), 900, lambda r, end, cut: (r, end, True)), {"horizon": 1000}, "Late.*truncated after 900"),
        (Late(lake(desc=NARROW), 50, lambda r, end, cut: (r - 1, end, cut)), {}, "Late.*checked for only"),
        (Elsewhere(), {"horizon": 9}, "Elsewhere.*starts in state 2"),
        (Grippy(), {"horizon": 9}, "Grippy.*stated probabilities"),
        (wrappers.TimeLimit(lake(), 5), {"horizon": 20}, "environment.horizon: .*TimeLimit.* after 5"),
        ("FrozenLake-v1", {"options": {"max_episode_steps": 5}, "horizon": 20}, "environment.horizon: .* after 5"),
        ("FrozenLake-v1", {"options": {"map_name": None}}, "another table P each time"),
        ("FrozenLake-v1", {"options": {"desc": np.array(["SF", "FG"])}}, "environment.options: .*cannot be stored"),
        (lake(), {"options": {"is_slippery": False}}, "environment.options: .*already made"),
        (lake(), {"terminal": [3]}, "environment.terminal: .*already made"),
        (lake(), {"costs": np.ones(17)}, "environment.costs: .*already made"),
        (lake(), {"horizon": 0}, "environment.horizon: 0 is not allowed"),
    ],
)
def test_what_the_table_leaves_out_is_refused_by_name(source, keys, message):
    with pytest.raises(coseed.InputError, match=message):
        cost(source, **keys)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FrozenLake8x8-v1", {"success_rate": 0.9, "render_mode": "human"}),
        ("CliffWalkingSlippery-v1", {"render_mode": "rgb_array_list"}),
        ("Taxi-v4", {"is_rainy": True}),
        ("Taxi-v4", FICKLE | {"fickle_probability": 0.0}),
    ],
)
def test_gymnasiums_own_tables_pass(name, options):
    expected = uniform_cost(lake(name, **options).unwrapped.P, 15)
    assert cost(name, options=options, horizon=15, start=0) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("source", [Late(lake(), 1), wrappers.RecordEpisodeStatistics(lake(desc=["SH", "HG"]))])
def test_a_wrapper_that_only_records_passes(source):
    assert cost(source) == pytest.approx(uniform_cost(source.unwrapped.P, 100), rel=1e-12)


def test_the_users_environment_is_left_as_it_was():
    used, twin = (wrappers.RecordEpisodeStatistics(lake()) for _ in range(2))
    assert used.reset(seed=5) == twin.reset(seed=5)
    cost(used)
    assert used.np_random.bit_generator.state == twin.np_random.bit_generator.state
    assert (used.episode_count, used.unwrapped.s, used.unwrapped.lastaction) == (0, 0, None)


def test_a_tuple_among_the_options_is_accepted():
    options = {"reward_schedule": (5, -3, -0.1)}
    assert cost("FrozenLake-v1", options=options, horizon=12) == pytest.approx(3.052261543273926, rel=1e-12)


class Homing:
    def __init__(self, home):
        self.home = home

    def act(self, state, rng):
        return 1 if divmod(state, 4) == self.home else 2


@pytest.mark.parametrize(
    "environment",
    [
        {"source": wrappers.TimeLimit(wrappers.TransformReward(lake(), lambda reward: reward - 0.1), 6)},
        {"source": "FrozenLake-v1", "options": {"reward_schedule": (5, np.int64(-3), -0.1)}, "horizon": 6},
    ],
)
def test_such_a_study_resumes_with_its_wrappers_and_tuples(environment, tmp_path, blank_report):
    homing = study(teams=[{"agents": [{"name": "one", "policy": Homing, "options": {"home": (0, 0)}}]}], **environment)
    by_table = study(teams=[{"agents": [{"name": "one", "policy": [1] + [2] * 16}]}], **environment)

    def interrupt(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        coseed.run(homing, engine="local", out=tmp_path, progress=interrupt)
    (resumed,), (whole,) = coseed.resume(tmp_path), coseed.run(by_table, engine="local")
    assert resumed.summary["digest"] == whole.summary["digest"]
    assert np.array_equal(resumed["cost"], whole["cost"])
