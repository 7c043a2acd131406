from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

from coseed.agents.switching.counts import TransitionCounts
from coseed.agents.switching.optimism import (
    AgentSets,
    EnvironmentSets,
    lowest_over_actions,
    lowest_over_successors,
    plan_optimistically,
)
from coseed.plant.switching.exact import SwitchingMDP
from tests.switching_problems import dense_laws, random_problem


def linear_program(values, centre, radius):
    """min p . values over the distributions p with |p - centre| <= e and sum(e) <= radius."""
    eye, zeros, ones = np.eye(len(values)), np.zeros(len(values)), np.ones(len(values))
    bounds = np.block([[eye, -eye], [-eye, -eye], [zeros, ones]])
    return linprog([*values, *zeros], bounds, [*centre, *-centre, min(radius, 2)], [[*ones, *zeros]], [1]).fun


def counted(dense):
    """Sparse counts from dense ones over (law, successor)."""
    counts = TransitionCounts(1, dense.shape[1], len(dense))
    law, successor = np.array(np.nonzero(dense), np.int32)
    counts.add(0 * law, law, successor, dense[law, successor].astype(np.int32))
    return counts


def plan(environment, team, seen, radii, centres, agent_radii, shuffle=0):
    """The policy and v_1(s, first agent), from counts over (state, action, successor)."""
    agents, states, actions = centres.shape
    counts = counted(seen.reshape(-1, states))
    law_of = np.array([environment.law_of] * agents)
    views = np.arange(agents * states, dtype=np.int32).reshape(agents, states)
    policy, values = (
        np.empty((1, environment.horizon, agents, states), np.uint8),
        np.zeros((1, agents, states)),
    )
    order = np.random.default_rng(shuffle).permutation(states).astype(np.int32)
    plan_optimistically(
        policy,
        values,
        np.tile(order, (*policy.shape[:3], 1)),
        team.costs_in(environment),
        EnvironmentSets(law_of, counts.columns, counts.visits, radii.reshape(1, -1)),
        AgentSets(views, centres.reshape(1, -1, actions), agent_radii.reshape(1, -1)),
    )
    return policy[0], values[0, 0]


@pytest.mark.parametrize("seed", range(12))
def test_the_inner_minima_match_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    outcomes, radii = rng.integers(1, 9), np.array([0, 0.05, 0.4, 1.1, 1.9, 2, 7])
    values = rng.normal(size=outcomes) if seed % 2 else rng.integers(-1, 2, outcomes).astype(float)  # with ties
    seen = rng.multinomial(rng.integers(1, 20, len(radii)), rng.dirichlet(np.full(outcomes, 0.5), len(radii)))
    balls = list(zip(seen / seen.sum(axis=1, keepdims=True), radii, strict=True))
    expected = [linear_program(values, *ball) for ball in balls]

    assert [lowest_over_actions(values.copy(), *ball) for ball in balls] == pytest.approx(expected, abs=1e-9)
    counts, order, found = counted(seen), np.argsort(values).astype(np.int32), np.empty(len(radii))
    lowest_over_successors(found, found.copy(), order, values[order], counts.columns, counts.visits[0], radii)
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_the_planner_matches_brute_force(seed):
    """A ball over two outcomes is a segment, and the cost is linear in each, so its ends are all to try."""
    environment, team = random_problem(seed, states=2, actions=2, horizon=2)
    rng = np.random.default_rng(seed)
    seen, radii, agent_radii = rng.integers(1, 9, (2, 2, 2)), *rng.uniform(0, 1.2, (2, 2, 2))
    _, values = plan(environment, team, seen, radii, team.policies, agent_radii)

    def ends(centres, radii):
        signs = np.array(list(product((-1, 1), repeat=4))).reshape(-1, 2, 2)
        first = np.clip(centres[..., 0] + signs * radii / 2, 0, 1)
        return np.stack([first, 1 - first], axis=-1)

    laws, drivers = ends(seen / seen.sum(axis=2, keepdims=True), radii), ends(team.policies, agent_radii)
    fees = team.control_costs + team.switch_costs
    for state in range(2):
        costs = []
        for agent, *following in product(range(2), repeat=3):
            last = fees[agent, following] + (drivers[:, following, [0, 1]] * environment.costs).sum(axis=-1)
            action_values = environment.costs[state] + np.einsum("ias,js->ija", laws[:, state], last)
            costs.append(fees[0, agent] + np.einsum("ka,ija->ijk", drivers[:, agent, state], action_values).min())
        assert values[state] == pytest.approx(min(costs), abs=1e-11)


def test_the_planner_matches_theorem_1_by_linear_programs():
    environment, team = random_problem(7, states=4, actions=3, agents=3, horizon=3, terminal=[3])
    rng = np.random.default_rng(0)
    seen, radii, agent_radii = (
        rng.integers(0, 4, (4, 3, 4)) + np.eye(4, dtype=int)[0],
        rng.random((4, 3)),
        rng.random((3, 4)),
    )
    centres, values = seen / seen.sum(axis=2, keepdims=True), np.zeros((3, 4))
    for _ in range(3):
        driven = np.zeros((3, 4))
        for agent, state in product(range(3), range(3)):
            onward = [linear_program(values[agent], *ball) for ball in zip(centres[state], radii[state], strict=True)]
            ball = team.policies[agent, state], agent_radii[agent, state]
            driven[agent, state] = linear_program(environment.costs[state] + onward, *ball)
        values = ((team.control_costs + team.switch_costs)[..., None] + driven).min(axis=1) * ~environment.terminal
    assert plan(environment, team, seen, radii, team.policies, agent_radii)[1] == pytest.approx(values[0], abs=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_the_plan_is_optimistic_when_the_truth_lies_in_the_sets(seed):
    environment, team = random_problem(seed, states=30, agents=3, horizon=6)
    rng, laws, problem = np.random.default_rng(seed), dense_laws(environment), SwitchingMDP(environment, team)
    optimal, gaps = problem.values(problem.optimal_policy()), []
    for samples in (3, 300, 3 * 10**8):
        seen, centres = rng.multinomial(samples, laws), rng.multinomial(samples, team.policies) / samples
        radii = abs(seen / samples - laws).sum(axis=2), abs(centres - team.policies).sum(axis=2)
        gaps.append(optimal - plan(environment, team, seen, radii[0], centres, radii[1])[1])
    assert np.min(gaps) > -1e-12
    assert np.max(gaps[-1]) < 0.01 < np.min(gaps[0])


def test_a_plan_does_not_depend_on_the_order_that_the_last_one_left():
    environment, team = random_problem(0, states=150)
    environment.costs[:] = environment.costs.round()
    seen = np.random.default_rng(0).multinomial(20, dense_laws(environment))
    sets = (seen, np.full((150, 3), 0.3), team.policies, np.full((2, 150), 2.0))
    assert np.array_equal(plan(environment, team, *sets, 1)[1], plan(environment, team, *sets, 2)[1])
