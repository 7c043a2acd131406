"""The exact planner, against stored cases, least squares over all linear teams, and its own agents run apart."""

import json
import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import block_diag, solve_discrete_are, solve_discrete_lyapunov

from coseed.errors import InputError
from coseed.plant.lq.model import Model
from coseed.plant.lq.network.graph import Graph
from coseed.plant.lq.network.model import Hidden, Network
from coseed.plant.lq.network.nodes import NodePlan
from coseed.plant.lq.optimal.assumptions import UnsolvableError

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


class Case:
    """A network with its true matrices. Links count systems from 1, and `unknown` from 0."""

    def __init__(self, states, inputs, links, A, B, Q, R, W, unknown=(0,), **_):
        self.A, self.B, self.Q, self.R, self.W = (np.array(M, float) for M in (A, B, Q, R, W))
        self.count, self.delays = len(states), least_delays(len(states), links)
        self.of_x, self.of_u = (np.repeat(range(self.count), sizes) for sizes in (states, inputs))
        known, hidden, self.parameters = np.hstack([self.A, self.B]), [], np.empty(0)
        for system in unknown:
            rows = np.flatnonzero(self.of_x == system)
            columns = np.flatnonzero(self.delays[system, np.r_[self.of_x, self.of_u]] <= 1)[::-1]
            hidden.append(Hidden(system, rows, columns))
            self.parameters = np.r_[self.parameters, known[np.ix_(rows, columns)].ravel()]
            known[rows] = 0
        matrices = map(sparse.csr_array, (*np.hsplit(known, [len(self.A)]), self.Q, self.R, self.W))
        model = Model(np.cumsum([0, *states]), np.cumsum([0, *inputs]), *matrices)
        self.graph = Graph(self.count, np.array(links, int).reshape(-1, 3) - [1, 1, 0])
        self.plan = pickle.loads(pickle.dumps(NodePlan(Network(model, self.graph, hidden))))

    def told_team(self):
        law = self.plan.law(range(self.count), 1)
        law.adopt(1, self.parameters[None], np.zeros((1, len(self.plan.network.unknown)), bool))
        return law


def least_delays(count, links):
    """To each agent, by row, from each system."""
    delays = np.where(np.eye(count), 0, np.inf)
    for _ in range(count):
        for source, target, delay in links:
            delays[target - 1] = np.minimum(delays[target - 1], delays[source - 1] + delay)
    return delays


def random_matrices(seed, radius=0.5):
    """Delays of 0 to 3, and a system without inputs now and then. Every third graph has a cycle without delay."""
    rng = np.random.default_rng(seed)
    count = rng.integers(3, 6)
    states, inputs = rng.integers(1, 3, count), rng.choice([0, 1, 1, 1, 2], count) if radius < 1 else [1] * count
    pairs = [(j + 1, i + 1) for j in range(count) for i in range(count) if i != j and rng.random() < 0.35]
    links = [(*pair, rng.integers(4)) for pair in pairs] + [(1, 2, 0), (2, 1, 0)] * (seed % 3 == 0)
    near = least_delays(count, links) <= 1
    of_x, of_u = np.repeat(range(count), states), np.repeat(range(count), inputs)
    A, B = (rng.normal(size=(len(of_x), len(of))) * near[np.ix_(of_x, of)] for of in (of_x, of_u))

    def weight(size):
        root = rng.normal(size=(size, size))
        return root @ root.T / max(size, 1) + 0.3 * np.eye(size)

    A *= radius / abs(np.linalg.eigvals(A)).max()
    Q, R, W = weight(len(of_x)), weight(len(of_u)), block_diag(*map(weight, states))
    return {"states": states, "inputs": inputs, "links": links, "A": A, "B": B, "Q": Q, "R": R, "W": W}


def brute_force(case, horizon=30):
    """Each system's cost, by least squares over the inputs that may answer its noise. A must be well damped."""
    powers = [np.linalg.matrix_power(case.A, k) for k in range(horizon + 1)]
    free = np.vstack(powers)
    forced = sum(np.kron(np.eye(horizon + 1, horizon, -k - 1), powers[k] @ case.B) for k in range(horizon))
    Q = block_diag(*[case.Q] * horizon, solve_discrete_lyapunov(case.A.T, case.Q))
    of_inputs, cross = forced.T @ Q @ forced + np.kron(np.eye(horizon), case.R), forced.T @ Q @ free
    costs = []
    for system in range(case.count):
        allowed = (np.arange(horizon)[:, None] >= case.delays[case.of_u, system]).ravel()
        P = free.T @ Q @ free - cross[allowed].T @ np.linalg.solve(of_inputs[np.ix_(allowed, allowed)], cross[allowed])
        costs.append(np.sum((P * case.W)[case.of_x == system]))
    return costs


@pytest.mark.parametrize("name", CASES)
def test_the_stored_cases_are_matched(name):
    stored = CASES[name]
    case = Case(**stored)
    optimum = case.plan.optimum(case.parameters)
    assert optimum.cost == pytest.approx(stored["J"], abs=1e-9)
    assert optimum.centralized_cost == pytest.approx(stored["J_centralized"], abs=1e-9)
    np.testing.assert_allclose(optimum.P, solve_discrete_are(case.A, case.B, case.Q, case.R), atol=1e-9)
    assert len(set(case.plan.layout.stages)) == stored["nodes"]


@pytest.mark.parametrize("seed", range(18))
def test_each_systems_cost_is_the_least_that_the_links_allow(seed):
    case = Case(**random_matrices(seed), unknown=range(seed % 4))
    np.testing.assert_allclose(case.plan.optimum(case.parameters).system_costs, brute_force(case), rtol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_the_cost_does_not_depend_on_units(seed):
    given, rng = random_matrices(seed, radius=1.3), np.random.default_rng(seed)
    x, u = (10 ** rng.uniform(-6, 6, (size, 1)) for size in given["B"].shape)
    factors = {"A": x / x.T, "B": x / u.T, "Q": 1 / (x * x.T), "R": 1 / (u * u.T), "W": x * x.T}
    cases = Case(**given), Case(**given | {name: given[name] * factor for name, factor in factors.items()})
    plain, scaled = (case.plan.optimum(case.parameters).cost for case in cases)
    assert scaled == pytest.approx(plain, rel=1e-8)


@pytest.mark.parametrize("given", [*CASES.values(), *(random_matrices(seed, 1.2) for seed in range(6))])
def test_the_laws_lyapunov_cost_is_the_optimum(given):
    """The closed loop's matrix is read off the law, by a step from each unit vector of the plant's and its state."""
    case = Case(**given)
    law, (n, m) = case.told_team(), case.B.shape
    z, sums, u = law.kept["z"], law.kept["sums"], np.zeros((1, m))
    law.apply(1, np.zeros((1, n)), u)
    columns = []
    for unit in np.eye(n + z.size + sums.shape[2]):
        x, z[0], sums[0, 1] = np.split(unit, [n, n + z.size])
        law.apply(2, x[None], u)
        columns.append(np.r_[u[0], case.A @ x + case.B @ u[0], z[0], sums[0, 0]])
    gain, closed = np.vsplit(np.transpose(columns), [m])
    X = solve_discrete_lyapunov(closed, block_diag(case.W, 0 * closed[n:, n:]), "bilinear")
    cost = np.sum(case.Q * X[:n, :n]) + np.sum(case.R * (gain @ X @ gain.T))
    assert cost == pytest.approx(case.plan.optimum(case.parameters).cost, rel=1e-8)


def test_the_listed_gains_give_each_systems_cost():
    case = Case(**CASES["diamond"])
    costs = case.plan.optimum(case.parameters).system_costs
    for system, gains in enumerate(case.plan.gains(case.parameters)):
        X, cost = case.W * (case.of_x == system), 0
        for age in range(200):
            members, part = gains[min(age, len(gains) - 1)]
            assert members.tolist() == np.flatnonzero(case.delays[:, system] <= age).tolist()
            K = np.zeros(case.B.T.shape)
            K[np.ix_(np.isin(case.of_u, members), np.isin(case.of_x, members))] = part
            cost += np.sum((case.Q + K.T @ case.R @ K) * X)
            X = (case.A + case.B @ K) @ X @ (case.A + case.B @ K).T
        assert cost == pytest.approx(costs[system], rel=1e-10)


def run_group(case, group, states, models, changes, replicas=slice(None), restart=None):
    """A group's inputs by the step that they belong to, and NaN for those that it cannot know.

    It is given nonsense for the steps before the first, and for the systems that no seen system reaches.
    """
    states, models, changes = (array[:, replicas] for array in (states, models, changes))
    law, lags = case.plan.law(group, states.shape[1]), case.delays[list(group)].min(axis=0)
    x, u = (np.flatnonzero(np.isfinite(lags[of])) for of in (case.of_x, case.of_u))
    x_lags, u_lags = lags[case.of_x[x]].astype(int), lags[case.of_u[u]].astype(int)
    network, reached = case.plan.network, np.isfinite(case.delays[:, np.isfinite(lags)]).any(axis=1)
    told = np.repeat([reached[hidden.system] for hidden in network.unknown], np.diff(network.bounds))
    inputs, out = np.full((*states.shape[:2], len(case.of_u)), np.nan), np.empty((states.shape[1], len(u)))
    for t in range(len(states)):
        if t == restart:
            for array in law.kept.values():
                array[:] = 0
        if changes[t].any() or t in (0, restart):
            law.adopt(t + 1, np.where(told, models[t], 7.0), changes[t] | (t == restart))
        law.apply(t + 1, np.where(t >= x_lags, states[np.maximum(t - x_lags, 0), :, x].T, 9.0), out)
        begun = t >= u_lags
        assert not out[:, ~begun].any()
        inputs[t - u_lags[begun], :, u[begun]] = out.T[begun]
    assert case.plan.law_bytes(group)[1] * len(out) == sum(array.nbytes for array in law.kept.values())
    return inputs


def switching(case, seed, steps=40):
    """States with gaps, and models that change often and are now and then unsolvable. Replica 1 copies 0's models."""
    rng, bounds = np.random.default_rng(seed), case.plan.network.bounds
    states = rng.normal(size=(steps, 3, len(case.A)))
    states[rng.random(states.shape) < 0.05] = np.nan
    changes = rng.random((steps, 3, len(bounds) - 1)) < 0.25
    models = case.parameters + 0.1 * rng.normal(size=(steps, 3, bounds[-1]))
    models[rng.random((steps, 3)) < 0.15] = np.inf
    changes[:, 1], models[:, 1] = changes[:, 0], models[:, 0]
    for t in range(1, steps):
        models[t] = np.where(np.repeat(changes[t], np.diff(bounds), axis=1), models[t], models[t - 1])
    return states, models, changes


@pytest.mark.parametrize("seed", range(12))
def test_every_group_and_batch_gets_the_same_bits_while_the_models_switch(seed):
    case = Case(**random_matrices(seed, 0.9), unknown=[0, 2][: 1 + seed % 2])
    story = switching(case, seed)
    team = run_group(case, range(case.count), *story)
    assert np.isfinite(team).all()
    for group in [*(range(agent, agent + 1) for agent in range(case.count)), range(1, 3)]:
        alone = run_group(case, group, *story)
        assert not np.isnan(alone[:, :, np.isin(case.of_u, group)]).any()
        assert np.where(np.isnan(alone), team, alone).tobytes() == team.tobytes()
    assert run_group(case, range(case.count), *story, replicas=[1]).tobytes() == team[:, [1]].tobytes()


@pytest.mark.parametrize("group", [range(5), range(2, 3)])
@pytest.mark.parametrize("restart", [None, 6])
def test_a_new_model_gives_the_law_of_a_team_that_began_with_it(group, restart):
    case, rng = Case(**CASES["ring"], unknown=[0, 3]), np.random.default_rng(0)
    states, changes = rng.normal(size=(20, 1, 5)), np.zeros((20, 1, 2), bool)
    states[3 if restart else 0 : 6] = 0  # a restart forgets all but the states that are still on their way
    true = np.tile(case.parameters, (20, 1, 1))
    learnt = true.copy()
    learnt[:6] *= 0.5
    expected = run_group(case, group, states[6:], true[6:], changes[6:])
    changes[6], changes[9], learnt[9:] = not restart, True, np.nan
    np.testing.assert_array_equal(run_group(case, group, states, learnt, changes, restart=restart)[6:], expected)


def test_a_missing_state_counts_as_predicted():
    case = Case(**CASES["diamond"])
    laws, x, (u, guessed) = (case.told_team(), case.told_team()), np.ones((1, 6)), np.empty((2, 1, 5))
    for step in range(1, 8):
        laws[0].apply(step, x, u)
        laws[1].apply(step, x if step == 1 else x * np.nan, guessed)
        np.testing.assert_allclose(guessed, u, atol=1e-13)
        x = x @ case.A.T + u @ case.B.T


def test_agents_apart_hold_an_unstable_chain_for_100_000_steps():
    """Rebuilt noise would blow up with the plant's open loop, and unequal copies with the controller's."""
    A, B = [[1.5, 0], [-2, 1.5]], [[1, 0], [0.5, 1]]
    case = Case([1, 1], [1, 1], [(1, 2, 0)], A, B, np.eye(2), np.diag([1, 10]), np.eye(2))
    assert (case.A + case.B @ case.plan.gains(case.parameters)[0][0].K)[1, 1] > 1.4  # the controller's own pole
    steps, laws = 100_000, [case.plan.law(range(agent, agent + 1), 1) for agent in range(2)]
    for law in laws:
        law.adopt(1, case.parameters[None], np.ones((1, 1), bool))
    noise, copies = np.random.default_rng(0).normal(size=(steps, 2)), np.zeros((steps, 1, 1))
    path, dynamics = np.zeros((steps + 1, 1, 4)), np.hstack([A, B])
    for t, (now, then) in enumerate(pairwise(path)):
        laws[0].apply(t + 1, now[:, :1], copies[t])
        laws[1].apply(t + 1, now[:, :2], now[:, 2:])
        then[0, :2] = dynamics @ now[0] + noise[t]
    assert copies.tobytes() == path[:-1, :, 2].tobytes()
    cost = np.sum(path**2 * [1, 1, 1, 10]) / steps
    assert cost == pytest.approx(case.plan.optimum(case.parameters).cost, rel=0.02)


def test_systems_that_cannot_be_stabilized_without_help_are_named():
    """Agent 1 could hold system 3, but does not see its noise."""
    A, B = np.diag([0.5, 0.5, 2]), [[1, 0, 0], [0, 1, 0], [1, 0, 0]]
    case = Case([1] * 3, [1] * 3, [(1, 2, 0), (2, 3, 0), (3, 2, 2)], A, B, *[np.eye(3)] * 3)
    for solve in (case.plan.optimum, case.plan.gains):
        with pytest.raises(UnsolvableError, match=r"systems 2, 3: \(A, B\) is not stabilizable"):
            solve(case.parameters)


@pytest.mark.parametrize(
    ("count", "delay", "message"),
    [
        (2_001, 0, "2,001 systems .* limit is 2,000"),
        (2, 10**9, "1,000,000,002 stages .* limit is 100,000"),
        (1_000, 0, "multiplications to solve, and the limit"),
        (200, 1, "gains, and the limit"),
        (150, [10_000] + [0] * 148, "sums kept over its delays, and the limit"),
    ],
)
def test_a_chain_that_is_too_large_is_refused(count, delay, message):
    bounds, links = np.arange(count + 1), np.column_stack(np.broadcast_arrays(range(count - 1), range(1, count), delay))
    model = Model(bounds, bounds, *[sparse.eye_array(count, format="csr")] * 5)
    with pytest.raises(InputError, match=message):
        NodePlan(Network(model, Graph(count, links), []))
