"""J and K against 57-digit arithmetic, under cheap control and in any units, on both paths and in agents' solves."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.linalg import block_diag

import coseed
from coseed.lq.build_plant.systems import build_system
from coseed.numerics.riccati.doubling import by_doubling
from coseed.numerics.riccati.solve import solve_riccati, workspace
from coseed.plant.lq.optimal import truncation
from coseed.plant.lq.optimal.planning import Planner, regulator
from coseed.plant.lq.optimal.reduction import with_identity
from coseed.plant.lq.optimal.solution import Problem
from tests import precise
from tests.lq_studies import definite, papers_study, random_system, run_one, study_of
from tests.paper import System
from tests.precise import error, in_units

PRICES = [1, 1e-4, 1e-8, 1e-12, 1e-14]
COSTS = ["optimal_cost", "auxiliary_cost", "centralized_cost"]
BASE = {"kind": "lq", "horizon": 5, "replicas": 1, "runtime": {"engine": "local"}}


def units(rng, size):
    """From 1e-6 to 1e6: anywhere between, at the ends, or all alike."""
    return (
        10.0
        ** [rng.uniform(-6, 6, size), rng.choice([-6, 6], size), np.full(size, rng.integers(-6, 7))][rng.integers(3)]
    )


def system_of(study):
    loaded = coseed.load(study)
    return build_system(loaded.arms[0].spec, loaded.context)


def assert_gain(K, exact, x, u):
    """In the given units, and in those before `x` and `u`."""
    assert error(K, exact) < 1e-8
    assert error(K / u[:, None] * x, exact / u[:, None] * x) < 1e-8


def assert_optimum(system, x, u):
    found, exact = coseed.solve(study_of(system)), precise.optimum(system)
    assert [found[key] for key in COSTS] == pytest.approx([exact[key] for key in COSTS], rel=1e-8, abs=0)
    assert_gain(np.array(found["K"]), exact["K"], x, u)
    return found


def fleet(seed, price):
    """Twelve known systems with the dynamics and weights of one or two, and each with its own couplings."""
    rng = np.random.default_rng(seed)
    kinds = [(1, 1), (2, 1)][: rng.integers(1, 3)]
    system = random_system(seed, [tuple(rng.integers(1, 3, 2)), *kinds * (12 // len(kinds))])
    A, B, Q, R, _, xs, us = vars(system).values()
    for n in range(1 + len(kinds), len(xs)):
        x, u, like_x, like_u = xs[n], us[n], xs[n - len(kinds)], us[n - len(kinds)]
        A[x, x], B[x, u], Q[x, x], R[u, u] = A[like_x, like_x], B[like_x, like_u], Q[like_x, like_x], R[like_u, like_u]
    x, u = (units(rng, size) for size in B.shape)
    return in_units(replace(system, R=price * R), x, u), x, u


@pytest.mark.parametrize("R", [1e-12, 1e-14])
def test_the_boeing_747_under_cheap_control(R):
    found = coseed.solve("boeing747", set={"known": [], "unknown.R": R})
    assert found["optimal_cost"] == pytest.approx(28.4332617426, rel=1e-10)


@pytest.mark.parametrize("price", [*PRICES, 1e-16, 1e6])
def test_random_plants_in_any_units(price):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        n, m, step = rng.integers(1, 6), rng.integers(1, 4), [1, 1, 1e-2, 1e-4][seed % 4]
        A, B = (step < 1) * np.eye(n) + step * rng.normal(size=(n, n)), step * rng.normal(size=(n, m))
        x, u = units(rng, n), units(rng, m)
        given = A * x[:, None] / x, B * x[:, None] / u, definite(rng, n) / np.outer(x, x)
        given += (price * definite(rng, m) / np.outer(u, u),)
        found, (P, K) = solve_riccati(*(M[None] for M in given)), precise.regulator(*given)
        assert found.solved[0]
        assert error(found.P[0] * np.outer(x, x), P * np.outer(x, x)) < 1e-8
        assert_gain(found.K[0], K, x, u)


@pytest.mark.parametrize("price", PRICES)
def test_teams_with_cross_terms_in_any_units(price):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        system = random_system(seed, rng.integers(1, 4, (3, 2)), ["none", "first", "all"][seed % 3])
        x, u = (units(rng, size) for size in system.B.shape)
        assert_optimum(in_units(replace(system, R=price * system.R), x, u), x, u)


@pytest.mark.parametrize("price", PRICES)
def test_fleets_in_any_units(price):
    paths = [assert_optimum(*fleet(seed, price))["path"] for seed in range(4)]
    assert "reduced" in paths


@cache
def eighty_scalars():
    system = random_system(0, [(1, 1)] * 81)
    return system, coseed.solve(study_of(system))


@pytest.mark.parametrize("unit", [1e4, 1e6])
def test_80_scalar_systems_in_unequal_units(unit):
    system, exact = eighty_scalars()
    x, u = np.resize([1, unit, 1 / unit], 81), np.ones(81)
    found = coseed.solve(study_of(in_units(system, x, u)))
    assert found["path"] == "reduced"
    assert [found[key] for key in COSTS] == pytest.approx([exact[key] for key in COSTS], rel=1e-8)
    assert_gain(np.array(found["K"]), np.array(exact["K"]) / x, x, u)


@pytest.mark.parametrize("learner", ["ts-marl", "recommended"])
def test_a_run_on_a_balanced_reduction_equals_that_in_plain_units(learner):
    system, rng = random_system(0, [(1, 1)] * 41), np.random.default_rng(0)
    scaled = in_units(system, *10 ** rng.uniform(-6, 6, (2, 41)))
    assert coseed.solve(study_of(scaled))["path"] == "reduced"
    plain, found = (run_one(study_of(each, horizon=60), {"learner.name": learner}) for each in (system, scaled))
    for name in ("regret", "excess"):
        assert error(found[name], plain[name]) < 1e-7


def test_the_auxiliary_cost_of_nearly_unstabilizable_systems():
    """The value is that of doubling in 120 digits on all 217 states."""
    known = [{"count": 12, "random": {"states": 18, "seed": 2, "A": [0.5, 1.05]}}]
    found = coseed.solve(BASE | {"unknown": {"A": 1.01, "B": 1}, "known": known})
    assert found["auxiliary_cost"] == pytest.approx(6_110_408.675, rel=1e-9)


def copies(seed, sizes, price, count):
    """A study with `count` copies of each known system, and its optimum: they act as one, of `count` times the cost."""
    rng, system = np.random.default_rng(seed), random_system(seed, sizes)
    system = in_units(replace(system, R=price * system.R), *(units(rng, size) for size in system.B.shape))
    study = study_of(system)
    del study["cost"]
    for table, x, u in zip([study["unknown"], *study["known"]], system.xs, system.us, strict=True):
        table |= {"Q": system.Q[x, x].copy(), "R": system.R[u, u].copy()} | ({"count": count} if x.start else {})
    system.Q[sizes[0][0] :] *= count
    system.R[sizes[0][1] :] *= count
    return study, precise.optimum(system)


@pytest.mark.parametrize("price", [1, 1e-8, 1e-14])
def test_fleets_too_large_for_the_dense_path(price):
    for seed in range(2):
        study, exact = copies(seed, [(2, 1), (1, 1), (2, 1)], price, 1024)
        found = coseed.solve(study)
        assert [found[key] for key in COSTS[:2]] == pytest.approx([exact[key] for key in COSTS[:2]], rel=1e-8)
        assert error(found["K11"], exact["K"][:1, :2]) < 1e-8


def test_a_large_fleet_whose_reduction_is_inaccurate_is_refused():
    """Three inputs that are next to free share one state, and their shares cancel to a few digits."""
    with pytest.raises(coseed.InputError, match=r"^known: the reduction .* loses too many digits"):
        coseed.solve(copies(0, [(1, 1), (1, 3), (2, 3)], 1e-14, 1024)[0])


def agents_gain(problem, sample):
    coordinates, (d, width) = problem.coordinates, sample.shape
    planner = Planner(coordinates.planning, sample.shape, 1)
    assert not len(planner.adopt(np.arange(1), sample[None]))
    T, U = with_identity(d, coordinates.V), with_identity(width - d, coordinates.L)
    return problem.local.K + U.T @ planner.gains[0].T @ T


@pytest.mark.parametrize("price", PRICES)
def test_an_agents_gain_for_a_sample(price):
    for seed in range(4, 6):
        system, x, u = fleet(seed, price)
        solved, d, m = system_of(study_of(system)), system.xs[0].stop, system.us[0].stop
        shift = 0.3 * np.random.default_rng(seed).normal(size=(d, d + m)) * x[:d, None] / np.r_[x[:d], u[:m]]
        sample = solved.optimum.theta + shift
        system.A[:d, :d], system.B[:d, :m] = np.hsplit(sample, [d])
        assert_gain(
            agents_gain(solved.problem, sample), precise.regulator(system.A, system.B, system.Q, system.R)[1], x, u
        )


def convoy(masses, coupling):
    """A mass on a spring, and vehicles that feel its speed. The gains between two vehicles are faint."""
    A = block_diag([[0.98, 0.01], [-3.97, 0.976]], *[[[1, 0.1], [0, 0.998]]] * len(masses))
    A[2::2, 1] = -coupling
    B = block_diag([[5e-6], [1e-3]], *([[0.005 / mass], [0.1 / mass]] for mass in masses))
    Q, R = np.diag([1e6, 1e2] + [1.0, 1.0] * len(masses)), np.diag([1e-2] + [1e-6] * len(masses))
    W = np.diag([1e-10, 1e-6] + [1e-4, 4e-4] * len(masses))
    return System(A, B, Q, R, W, *([slice(n * i, n * i + n) for i in range(len(R))] for n in (2, 1)))


@pytest.mark.parametrize("coupling", [1e-1, 1e-4])
@pytest.mark.parametrize(("masses", "path"), [([1000, 15000], "dense"), ([1000, 15000] * 4, "reduced")])
def test_units_that_make_a_faint_gain_the_largest(masses, path, coupling):
    """Units are powers of two, which rescale the reference exactly. Each vehicle has one for all its numbers."""
    system, rng = convoy(masses, coupling), np.random.default_rng(0)
    sampled = replace(system, B=system.B * np.r_[1.25, np.ones(len(masses))])
    exact = [precise.regulator(each.A, each.B, each.Q, each.R)[1] for each in (system, sampled)]
    for _ in range(8):
        u = 2.0 ** rng.choice([-20, -10, 0, 10, 20], len(system.R), p=[0.35, 0.1, 0.1, 0.1, 0.35])
        x = np.repeat(u, 2)
        study, other = study_of(in_units(system, x, u)), in_units(sampled, x, u)
        found, played = (
            coseed.solve(study),
            agents_gain(system_of(study).problem, np.hstack([other.A[:2, :2], other.B[:2, :1]])),
        )
        assert found["path"] == path
        for K, plain in zip((np.array(found["K"]), played), exact, strict=True):
            assert_gain(K, plain * u[:, None] / x, x, u)


@pytest.mark.parametrize(
    ("coupling", "exponent", "cost"),
    [(1e-1, 14, "0x1.19b5aa90a7e65p-8"), (1e-1, 18, "0x1.19b5aa90a85f5p-8"), (1e-4, -10, "0x1.19636add04af5p-8")],
)
def test_a_reduction_that_proves_accurate_keeps_the_bits_of_version_0_1_0(coupling, exponent, cost):
    """Their gains are off by 1e-9 to 4e-9."""
    u = 2.0 ** np.r_[0, [exponent, -exponent] * 4]
    found = coseed.solve(study_of(in_units(convoy([1000, 15000] * 4, coupling), np.repeat(u, 2), u)))
    assert found["auxiliary_cost"].hex() == cost


def test_doubling_keeps_its_bits_where_it_proves_accurate():
    near_misses = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        A, B, Q, R = rng.normal(size=(3, 3)), rng.normal(size=(3, 1)), np.eye(3), 10 ** rng.uniform(-9, -6, (1, 1))
        P, K, closed = np.empty((3, 3)), np.empty((1, 3)), np.empty((3, 3))
        assert by_doubling(P, K, closed, A, B, Q, R, np.ones(3), workspace(3, 1))
        found = solve_riccati(A[None], B[None], Q[None], R[None])
        exact_P, exact_K = precise.regulator(A, B, Q, R)
        assert error(found.K[0], exact_K) < 1e-8
        worst = max(abs(P / exact_P - 1).max(), abs(K / exact_K - 1).max())
        if worst < 9e-9:
            assert np.array_equal(found.P[0], P) and np.array_equal(found.K[0], K)
            near_misses += worst > 1e-9
    assert near_misses >= 10


@pytest.mark.parametrize("table", ["unknown", "known"])
def test_noise_in_a_direction_of_little_cost(table):
    """An error of P that is within the tolerance would put this cost off by 1e-6."""
    A, B, R = [[1, -0.875], [-0.625, 1.75]], [[-0.875], [0.625]], 2.0**-34
    Q, noise = np.array([[1, -1], [-1, 1]]) + 2.0**-12 * np.eye(2), np.ones((2, 2)) + 2.0**-20 * np.eye(2)
    system = {"A": A, "B": B, "Q": Q, "R": R, "noise": noise}
    unknown, known = (system, []) if table == "unknown" else ({"A": 0, "B": 1}, [system])
    found = coseed.solve(BASE | {"unknown": unknown, "known": known})
    cost = found["known_costs"][0] if known else found["optimal_cost"]
    assert cost == pytest.approx(np.sum(precise.regulator(A, B, Q, R)[0] * noise), rel=1e-8, abs=0)


@pytest.mark.parametrize("price", [1, 1e-8])
def test_coordinates_from_a_nominal_parameter_give_the_true_gain(price):
    system, x, u = fleet(1, price)
    solved = system_of(study_of(system))
    theta = solved.optimum.theta
    public = Problem(solved.problem.model, theta * np.random.default_rng(0).normal(size=theta.shape))
    assert public.coordinates.reduced
    assert_gain(agents_gain(public, theta), precise.optimum(system)["K"], x, u)


@pytest.mark.parametrize(("count", "states", "Q"), [(30, 2, 1), (100, 3, 1), (150, 2, 1e-3)])
def test_ordinary_fleets_need_no_second_solve(count, states, Q, monkeypatch):
    """It would change bits, or at least make every episode several times as slow."""
    monkeypatch.delattr(truncation, "balanced_units")
    solved = system_of(papers_study({"known": [{"random": {"states": states}, "count": count, "Q": Q}]}))
    assert regulator(solved.problem.coordinates.planning, solved.optimum.theta).error < 1e-10


def with_one_in_other_units(unit, **fleet):
    odd = {"A": 0.5, "B": unit, "A1": [unit, 0, 0], "Q": unit**-2, "noise": unit**2}
    return system_of(papers_study({"known": [{"Q": 1e-3} | fleet, odd]}))


@pytest.mark.parametrize(("unit", "states", "count", "R"), [(1e3, 1, 600, 1e-6), (1e4, 2, 300, 1)])
def test_one_system_in_far_off_units_needs_no_second_solve(unit, states, count, R, monkeypatch):
    monkeypatch.delattr(truncation, "balanced_units")
    solved = with_one_in_other_units(unit, random={"states": states}, count=count, R=R)
    assert regulator(solved.problem.coordinates.planning, solved.optimum.theta).error < 1e-10


def test_a_fleet_with_one_system_in_tiny_units_keeps_the_bits_of_version_0_1_0(monkeypatch):
    """Its gain is off by 1e-11, which a shorter span than its own is enough to show."""
    sizes, plain = [], truncation.truncations
    monkeypatch.setattr(truncation, "truncations", lambda *given: sizes.append((made := plain(*given))[0]) or made)
    solved = with_one_in_other_units(1e-6, random={"states": 2}, count=300)
    assert solved.optimum.auxiliary_cost.hex() == "0x1.4adfe0d61f484p+5"
    own, check = sizes
    assert check < own


def test_the_shorter_span_does_not_confirm_a_gain_that_is_off():
    """The reduction in the given units is off by 5e-8."""
    fleet = {"random": {"states": 1}, "count": 600, "R": 1e-6}
    plain, tiny = (with_one_in_other_units(unit, **fleet) for unit in (1, 1e-6))
    exact, K = (agents_gain(each.problem, each.optimum.theta) for each in (plain, tiny))
    x = np.r_[np.ones(K.shape[1] - 1), 1e-6]
    assert_gain(K, exact / x, x, np.ones(len(K)))


def test_truncations_that_will_be_rejected_are_not_refined(monkeypatch):
    refined = []

    def noting(model, theta):
        found = regulator(model, theta)
        refined.append(not np.array_equal(found.P, found.refined_P))
        return found

    monkeypatch.setattr(truncation, "regulator", noting)
    with_one_in_other_units(1e6, random={"states": 2}, count=300)
    assert len(refined) > 4 and sum(refined) == 1


@pytest.mark.parametrize("table", ["unknown", "known"])
@pytest.mark.parametrize("verdict", ["not stabilizable", "not detectable", "solvable"])
def test_the_checks_of_assumptions_do_not_depend_on_units(verdict, table):
    """The last mode is not stable. It is hidden from B or from Q, or B barely moves it, and then states are mixed."""
    for seed in range(12):
        rng = np.random.default_rng(seed)
        n = rng.integers(2, 6)
        A, B, C = rng.integers(-20, 21, (n, n)) / 64, rng.integers(1, 64, (n, 2)) / 64, np.eye(n)
        if verdict == "not detectable":
            A[:, -1] = C[-1] = 0
        else:
            A[-1], B[-1] = 0, (verdict == "solvable") / 1024
        A[-1, -1] = rng.choice([1, -1, 1.5])
        mix = np.eye(n) + seed % 2 * np.tril(rng.integers(-1, 2, (n, n)), -1)
        back, x, u = np.linalg.inv(mix).round(), units(rng, n), units(rng, 2)
        A, B, C = mix @ A @ back, mix @ B, C @ back
        system = {"A": A * x[:, None] / x, "B": B * x[:, None] / u, "Q": C.T @ C / np.outer(x, x)}
        system |= {"R": np.diag(u**-2), "noise": np.diag(x**2)}
        unknown, known = (system, []) if table == "unknown" else ({"A": 0, "B": 1}, [system])
        study = BASE | {"unknown": unknown, "known": known}
        if verdict == "solvable":
            exact = np.trace(precise.regulator(A, B, C.T @ C, np.eye(2))[0]) + len(known)
            assert coseed.solve(study)["optimal_cost"] == pytest.approx(exact, rel=1e-8)
        else:
            with pytest.raises(coseed.InputError, match=f"^{table}.* is {verdict}"):
                coseed.solve(study)
