"""The planner of chains and trees, against SciPy's dense solution of every subtree."""

import pickle
from copy import copy

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov

from coseed.plant.lq.model import Model
from coseed.plant.lq.network import forest
from coseed.plant.lq.network.forest import forest_plan
from coseed.plant.lq.network.graph import Graph
from coseed.plant.lq.network.model import Hidden, Network
from coseed.plant.lq.optimal.assumptions import UnsolvableError


class Case:
    """A forest in dense matrices. A root's parent is -1."""

    def __init__(self, parents, d, m, unknown):
        self.parents, self.unknown, self.count = list(parents), unknown, len(parents)
        self.x, self.u = (np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]) for sizes in (d, m))
        n, k = sum(d), sum(m)
        self.A, self.B, self.Q, self.R, self.W = map(np.zeros, ((n, n), (n, k), (n, n), (k, k), (n, n)))
        self.links = [(parent, j, 0) for j, parent in enumerate(parents) if parent >= 0]

    def network(self):
        AB, n = np.hstack([self.A, self.B]), len(self.A)
        hidden = [Hidden(j, self.x[j], np.r_[self.x[j], n + self.u[j]]) for j in self.unknown]
        parameters = np.concatenate([[], *(AB[np.ix_(one.rows, one.columns)].ravel() for one in hidden)])
        for one in hidden:
            AB[one.rows] = 0
        bounds = (np.cumsum([0, *map(len, places)]) for places in (self.x, self.u))
        model = Model(*bounds, *map(sparse.csr_array, (AB[:, :n], AB[:, n:], self.Q, self.R, self.W)))
        return Network(model, Graph(self.count, np.array(self.links, int)), hidden), parameters

    def subtree(self, j):
        return [j, *(k for child, parent in enumerate(self.parents) if parent == j for k in self.subtree(child))]

    def regulator(self, systems):
        x, u = (np.concatenate([places[j] for j in systems]) for places in (self.x, self.u))
        A, B, Q, R = self.A[np.ix_(x, x)], self.B[np.ix_(x, u)], self.Q[np.ix_(x, x)], self.R[np.ix_(u, u)]
        P = solve_discrete_are(A, B, Q, R) if len(u) else solve_discrete_lyapunov(A.T, Q)
        K = -np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
        return x, u, P, K, A + B @ K

    def nodes(self):
        return [self.regulator(self.subtree(j)) for j in range(self.count)]

    def in_units(self, x, u):
        other = copy(self)
        other.A, other.B, other.W = x[:, None] * self.A / x, x[:, None] * self.B / u, x[:, None] * self.W * x
        other.Q, other.R = self.Q / x / x[:, None], self.R / u / u[:, None]
        return other


class DenseTeam:
    """Each system's noise is regulated by its whole subtree. Column j of `parts` is the state that is due to it."""

    def __init__(self, case):
        self.case, self.nodes, self.parts = case, case.nodes(), np.zeros((len(case.A), case.count))

    def inputs(self, state):
        surprise, inputs = np.nan_to_num(state - self.parts.sum(axis=1)), np.zeros(len(self.case.R))
        for j, (x, u, _, K, closed) in enumerate(self.nodes):
            self.parts[self.case.x[j], j] += surprise[self.case.x[j]]
            inputs[u] += K @ self.parts[x, j]
            self.parts[x, j] = closed @ self.parts[x, j]
        return inputs


def random_forest(seed, parents, unknown):
    rng = np.random.default_rng(seed)
    case = Case(parents, rng.integers(1, 4, len(parents)), rng.integers(1, 3, len(parents)), unknown)
    for j, parent in enumerate(parents):
        x, u = (np.r_[places[j], places[parent][: 9 * (parent >= 0)]] for places in (case.x, case.u))
        for M, rows, columns in (case.A, case.x[j], x), (case.B, case.x[j], u):
            M[np.ix_(rows, columns)] = 0.5 * rng.normal(size=(len(rows), len(columns)))
        for M, places in (case.Q, x), (case.R, u), (case.W, case.x[j]):
            factor = rng.normal(size=(len(places), len(places) + 2))
            M[np.ix_(places, places)] += factor @ factor.T
    return case


def vehicles(parents, masses=1.0):
    """Each has a gap to its parent and a speed. The leader's first state is its position."""
    count = len(parents)
    case = Case(parents, [2] * count, [1] * count, [0])
    for j, (parent, mass) in enumerate(zip(parents, np.broadcast_to(masses, count), strict=True)):
        case.A[2 * j : 2 * j + 2, 2 * j : 2 * j + 2] = [[1, -0.2], [0, 0.98]]
        case.B[2 * j : 2 * j + 2, j] = -0.02 / mass, 0.2 / mass
        if parent >= 0:
            case.A[2 * j, 2 * parent + 1] = 0.2
    case.Q, case.R, case.W = np.eye(2 * count), np.eye(count), 0.04 * np.eye(2 * count)
    return case


def binary(count):
    return (np.arange(count) - 1) // 2


def started(plan, parameters, group, replicas=1):
    law = plan.law(group, replicas)
    law.adopt(1, np.tile(parameters, (replicas, 1)), np.ones((replicas, len(plan.roots)), bool))
    return law


def inputs_of(law, step, state, size):
    inputs = np.empty((1, size))
    law.apply(step, state[None], inputs)
    return inputs[0]


def assert_is_the_dense_team(case, x_units=1.0, u_units=1.0, steps=40):
    rng, (n, k) = np.random.default_rng(0), case.B.shape
    network, parameters = case.in_units(x_units * np.ones(n), u_units * np.ones(k)).network()
    plan, dense = forest_plan(network, parameters), DenseTeam(case)
    costs = [
        np.sum(P[: len(x), : len(x)] * case.W[np.ix_(x, x)])
        for x, (_, _, P, _, _) in zip(case.x, dense.nodes, strict=True)
    ]
    optimum = plan.optimum(parameters)
    assert optimum.system_costs == pytest.approx(costs, rel=1e-9)
    assert optimum.cost == pytest.approx(sum(costs), rel=1e-9)
    assert optimum.centralized_cost == pytest.approx(np.sum(case.regulator(range(case.count))[2] * case.W), rel=1e-9)
    law, state = started(plan, parameters, range(case.count)), rng.normal(size=n)
    for step in range(1, steps):
        seen = np.where(rng.random(n) < 0.2 * (step % 5 == 0), np.nan, state)
        expected = dense.inputs(seen)
        inputs = inputs_of(law, step, seen * x_units, k) / u_units
        assert abs(inputs - expected).max() <= 1e-8 * abs(expected).max()
        state = case.A @ state + case.B @ inputs + rng.normal(size=n)
    return plan


SHAPES = {
    "alone": ([-1], [0]),
    "chain": (range(-1, 11), [0]),
    "tree": (binary(20), [0]),
    "known": (binary(6), []),
    "wide": ([-1] + [0] * 70, [0]),
    "out of order": ([4, -1, 0, 1, -1, 4, -1, 2], [1, 4]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_costs_and_inputs_are_the_dense_team_s(shape):
    assert_is_the_dense_team(random_forest(1, *SHAPES[shape]))


@pytest.mark.parametrize("seed", range(3))
def test_units_do_not_matter(seed):
    case, rng = random_forest(seed, [-1, 0, 1, 2, 3, 1, 5, 5, 0, 8], [0]), np.random.default_rng(seed)
    assert_is_the_dense_team(case, *(10 ** rng.uniform(-6, 6, size) for size in case.B.shape))


def test_a_long_platoon_needs_few_planning_states():
    plan = assert_is_the_dense_team(vehicles(range(-1, 31), np.linspace(0.6, 2, 32)))
    assert max(len(stage.gain) for stage in plan.stages) < 36


def test_a_state_that_the_cost_never_sees_does_no_harm():
    case = random_forest(2, range(-1, 4), [0])
    for x in [x[0] for x in case.x if len(x) > 1]:
        case.A[:, x] = case.Q[:, x] = case.Q[x] = 0
        case.A[x, x] = 0.5
    assert_is_the_dense_team(case)


def test_a_system_needs_no_input():
    case = vehicles(range(-1, 3))
    case.A, case.B, case.R = 0.9 * case.A, case.B[:, ::2], np.eye(2)
    case.u = np.split(np.arange(2), [1, 1, 2])
    assert_is_the_dense_team(case)


def test_equal_subtrees_share_their_matrices_and_unequal_ones_do_not():
    case = vehicles(binary(15))
    plan = assert_is_the_dense_team(case)
    assert len({id(stage.gain) for stage in plan.stages}) == 4
    case.A[14, 7], case.W[20, 20], case.Q[24, 24] = 0.3, 1, 2  # a tie, a noise and a cost, each under its own parent
    assert_is_the_dense_team(case)


def test_a_new_model_takes_over_and_one_without_a_solution_does_not():
    case, rng = random_forest(3, binary(7), [0]), np.random.default_rng(0)
    network, parameters = case.network()
    plan, dense, (n, k) = forest_plan(network, parameters), DenseTeam(case), case.B.shape
    law, untouched = started(plan, parameters, range(7), 2), started(plan, parameters, range(7))
    hopeless = np.eye(len(case.x[0]), len(case.x[0]) + len(case.u[0])).ravel() * 2
    case.B[case.x[0]] *= 1.5
    dense_later, inputs = case.nodes(), np.empty((2, k))
    for step in range(1, 12):
        if step == 4:
            law.adopt(step, np.tile(case.network()[1], (2, 1)), np.array([[False], [True]]))
            dense.nodes = dense_later
        if step == 8:
            law.adopt(step, np.tile(hopeless, (2, 1)), np.ones((2, 1), bool))
        state = rng.normal(size=n)
        law.apply(step, np.broadcast_to(state, (2, n)), inputs)
        assert inputs[1] == pytest.approx(dense.inputs(state), rel=1e-8, abs=1e-9)
        assert np.array_equal(inputs[0], inputs_of(untouched, step, state, k))
    with pytest.raises(UnsolvableError, match=r"system 1: .* not stabilizable"):
        plan.optimum(hopeless)


def test_every_group_finds_the_same_bits_and_keeps_all_its_state():
    case, rng = random_forest(4, *SHAPES["out of order"]), np.random.default_rng(0)
    network, parameters = case.network()
    plan, states = forest_plan(network, parameters), rng.normal(size=(10, len(case.A)))
    whole = started(plan, parameters, range(8))
    expected = [inputs_of(whole, step, state, len(case.R)) for step, state in enumerate(states, 1)]
    for group in [range(j, j + 1) for j in range(8)] + [range(2, 5)]:
        seen = network.graph.seen_by(group).systems
        x, u = (np.concatenate([places[j] for j in seen]) for places in (case.x, case.u))
        law = started(pickle.loads(pickle.dumps(plan)), parameters, group)
        for step, state in enumerate(states, 1):
            assert np.array_equal(inputs_of(law, step, state[x], len(u)), expected[step - 1][u])
            law, before = plan.law(group, 1), law
            for name, rows in law.kept.items():
                rows[:] = before.kept[name]
        assert sum(rows.nbytes for rows in law.kept.values()) <= plan.law_bytes(group)[1]
    assert plan.law_bytes(range(6, 7)) < plan.law_bytes(range(7, 8)) < plan.law_bytes(range(8))


def test_an_unstable_chain_stays_bounded_under_a_wrong_model_of_its_root():
    case, rng = vehicles(range(-1, 4)), np.random.default_rng(0)
    case.A *= 1.05
    network, parameters = case.network()
    law, state = started(forest_plan(network, parameters), parameters * 1.02, range(5)), np.zeros(10)
    for step in range(1, 3_000):
        state = case.A @ state + case.B @ inputs_of(law, step, state, 5) + 0.2 * rng.normal(size=10)
    assert abs(state).max() < 30


@pytest.mark.parametrize(
    "change",
    [
        lambda case: case.links.__setitem__(0, (0, 1, 1)),
        lambda case: case.links.append((2, 3, 0)),
        lambda case: case.links.append((3, 0, 0)),
        lambda case: case.A.__setitem__((6, 0), 0.1),
        lambda case: case.B.__setitem__((6, 0), 0.1),
        lambda case: case.Q.__setitem__(([2, 4], [4, 2]), 0.1),
        lambda case: case.R.__setitem__(([0, 3], [3, 0]), 0.1),
        lambda case: case.unknown.append(1),
    ],
    ids=["delay", "two parents", "cycle", "A skips", "B skips", "Q ties siblings", "R skips", "unknown child"],
)
def test_other_networks_are_declined(change):
    case = vehicles(binary(4))
    assert forest_plan(*case.network())
    change(case)
    assert forest_plan(*case.network()) is None


def test_a_cut_that_is_too_coarse_is_not_taken(monkeypatch):
    case, coarse = vehicles(range(-1, 15)), ((1e-3, 1.0), (1e-5, 1.1))
    monkeypatch.setattr(forest, "_ATTEMPTS", coarse + forest._ATTEMPTS)
    assert_is_the_dense_team(case)
    monkeypatch.setattr(forest, "_ATTEMPTS", coarse)
    assert forest_plan(*case.network()) is None


def test_a_plan_that_grows_too_large_is_given_up(monkeypatch):
    monkeypatch.setattr(forest, "_MOST_ENTRIES", 2_000)
    assert forest_plan(*vehicles(range(-1, 3)).network())
    assert forest_plan(*vehicles(range(-1, 15)).network()) is None


def test_a_known_system_without_a_solution_is_named():
    case = vehicles(range(-1, 4))
    case.B[:, 2] = 0
    with pytest.raises(UnsolvableError, match=r"system 3: .* not stabilizable"):
        forest_plan(*case.network())
