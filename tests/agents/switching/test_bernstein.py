import numpy as np
import pytest
from scipy import stats

from coseed.agents.switching.bernstein import AgentBounds, EnvironmentBounds, lowest_over_actions, plan_by_bounds
from coseed.agents.switching.counts import TransitionCounts
from tests.switching_problems import dense_laws, random_problem


@pytest.mark.parametrize("chance", [0.002, 0.05, 0.5, 0.9, 0.99])
def test_the_bound_at_the_full_level_is_rarely_above_a_coins_mean(chance):
    level = np.log(20_000)
    for draws in (1, 3, 10, 30, 100, 1000):
        heads = np.arange(draws + 1)
        centres = (np.column_stack([draws - heads, heads]) + 0.75) / (draws + 1.5)  # under the weakest prior
        bounds = np.array([lowest_over_actions(np.arange(2.0), p, 1 / (draws + 2.5), level, 0, 0) for p in centres])
        assert stats.binom.pmf(heads[bounds > chance], draws, chance).sum() < 1e-3
    assert bounds[round(1000 * chance)] > chance - 5 * np.sqrt(chance * (1 - chance) / 1000) - 0.01


def moments(values, chances):
    """The cheapest value, and the mean and variance of the excess over it."""
    excess = values - values.min(axis=-1, keepdims=True)
    mean = (chances * excess).sum(axis=-1)
    return values.min(axis=-1), mean, (chances * (excess - mean[..., None]) ** 2).sum(axis=-1)


@pytest.mark.parametrize("seed", range(4))
def test_the_planner_matches_dense_numpy(seed):
    environment, team = random_problem(seed, states=7, agents=3, horizon=5, terminal=[2])
    rng, policies = np.random.default_rng(seed), team.policies
    draws, typical = rng.integers(0, 30, (7, 3)), rng.random(7)
    levels, weights = rng.uniform(0, 3, (3, 7)), rng.uniform(0, 0.3, (3, 7))
    draws[0, 0] = 0
    seen = rng.multinomial(draws, dense_laws(environment))
    expected, inverse = np.zeros((3, 7)), (draws > 0) / np.maximum(1, draws)
    for _ in range(5):
        cheapest, onward, spread = moments(expected[:, None, None], seen * inverse[..., None])
        untried = (inverse**2 * onward).sum(axis=(1, 2), keepdims=True) / (inverse**2).sum() * typical[:, None]
        action_values = environment.costs + cheapest + np.where(draws, onward, untried)
        best, mean, variance = moments(action_values, policies)
        variance = weights * variance + (policies**2 * spread * inverse).sum(axis=-1)
        unseen = (policies * onward * np.clip((levels[..., None] - 1) * inverse, 0, 1)).sum(axis=-1)
        unseen += mean * np.minimum(1, 0.75 * levels * weights)
        bound = best + mean - np.hypot(np.sqrt(2 * levels * variance), unseen)
        driven = np.maximum(bound, (environment.costs + cheapest).min(axis=-1))
        expected = ((team.control_costs + team.switch_costs)[..., None] + driven).min(axis=1) * ~environment.terminal

    counts, (state, action, successor) = TransitionCounts(1, 7, 21), np.nonzero(seen)
    counts.add(0 * state, 3 * state + action, successor, seen[state, action, successor])
    values, firsts, views = np.zeros((1, 3, 7)), np.zeros((1, 21, 3)), np.arange(21, dtype=np.int32).reshape(3, 7)
    plan_by_bounds(
        np.empty((1, 5, 3, 7), np.uint8),
        values,
        firsts,
        team.costs_in(environment),
        EnvironmentBounds(np.array([environment.law_of] * 3), counts.columns, counts.visits, typical[None], 1.0),
        AgentBounds(views, policies.reshape(1, 21, 3), weights.reshape(1, 21), levels[None]),
    )
    np.testing.assert_allclose(values[0], expected, atol=1e-7)
    np.testing.assert_allclose(firsts.reshape(3, 7, 3), action_values, atol=1e-7)
