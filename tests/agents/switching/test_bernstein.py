import numpy as np
import pytest
from scipy import stats

from coseed.agents.switching.bernstein import AgentBounds, EnvironmentBounds, lowest_mean, plan_by_bounds
from coseed.agents.switching.counts import TransitionCounts
from tests.switching_problems import dense_laws, random_problem


@pytest.mark.parametrize("chance", [0.002, 0.05, 0.5, 0.9, 0.99])
def test_the_bound_at_the_full_level_is_rarely_above_a_coins_mean(chance):
    level = np.log(20_000)
    for draws in (1, 3, 10, 30, 100, 1000):
        heads = np.arange(draws + 1)
        bounds = np.array([lowest_mean(mean, mean, level / draws, level / draws) for mean in heads / draws])
        assert stats.binom.pmf(heads[bounds > chance], draws, chance).sum() < 1e-3
    assert bounds[round(1000 * chance)] > chance - 5 * np.sqrt(chance * (1 - chance) / 1000) - 0.01


def bound(values, chances, radius, unseen):
    excess = values - values.min(axis=-1, keepdims=True)
    mean = (chances * excess).sum(axis=-1)
    variance = (chances * (excess - mean[..., None]) ** 2).sum(axis=-1)
    return values.min(axis=-1) + np.maximum(0, mean - np.hypot(np.sqrt(2 * radius * variance), unseen * mean))


@pytest.mark.parametrize("seed", range(4))
def test_the_planner_matches_dense_numpy(seed):
    environment, team = random_problem(seed, states=7, agents=3, horizon=5, terminal=[2])
    rng = np.random.default_rng(seed)
    draws, levels, radii = rng.integers(0, 30, (7, 3)), rng.uniform(0, 3, 7), rng.uniform(0, 0.3, (3, 7))
    draws[0, 0] = 0
    seen = rng.multinomial(draws, dense_laws(environment))
    expected, n = np.zeros((3, 7)), np.maximum(1, draws)
    for _ in range(5):
        widths = levels[:, None] / n, np.maximum(0, levels[:, None] - 1) / n
        onward = bound(expected[:, None, None], seen / n[..., None], *widths)
        driven = bound(environment.costs + onward, team.policies, radii, radii)
        expected = ((team.control_costs + team.switch_costs)[..., None] + driven).min(axis=1) * ~environment.terminal

    counts, (state, action, successor) = TransitionCounts(1, 7, 21), np.nonzero(seen)
    counts.add(0 * state, 3 * state + action, successor, seen[state, action, successor])
    values = np.zeros((1, 3, 7))
    plan_by_bounds(
        np.empty((1, 5, 3, 7), np.uint8),
        values,
        team.costs_in(environment),
        EnvironmentBounds(np.array([environment.law_of] * 3), counts.columns, counts.visits, levels[None], 1.0),
        AgentBounds(np.arange(21, dtype=np.int32).reshape(3, 7), team.policies.reshape(1, 21, 3), radii[None]),
    )
    np.testing.assert_allclose(values[0], expected, atol=1e-7)
