"""Networks as a study gives them: the optimum, the excess cost, learning, and the same bits however they are run."""

import numpy as np
import pytest
from scipy.linalg import block_diag, solve_discrete_are

import coseed
from coseed.runtime.checkpoint import unseal
from coseed.runtime.engines.local import LocalGroup
from coseed.runtime.loop import Lockstep
from coseed.runtime.wire.codec import decode
from tests.lq_studies import digest, job_of, papers_study, run_one
from tests.networks import CASES, case, network_study, platoon

pytestmark = pytest.mark.filterwarnings("ignore:learner.messages")
PACKED = {"runtime.agents_per_actor": 100}
WITH_EVERYTHING = {
    "system.setpoint": [{"at": 1, "value": [3, 0, 2, 0, 2, 0]}, {"at": 30, "value": [3, 0, 4, 0, 2, 0]}],
    "system.offset": [0, 0.02, 0, -0.05, 0, 0.01],
    "system.disturbance": {"gain": [0, 0.1, 0, 0.1, 0, 0.1], "signal": np.sin(np.arange(3000) / 9)},
    "system.input_limits": [-3, 3],
}


@pytest.mark.parametrize("name", CASES)
def test_solve_gives_the_brute_force_optimum_and_the_centralized_one(name):
    solution = coseed.solve(network_study(case(name)))
    A, B, Q, R, W = (np.array(CASES[name][key]) for key in "ABQRW")
    assert solution.optimal_cost == pytest.approx(CASES[name]["J"], rel=1e-9)
    assert solution.centralized_cost == pytest.approx(np.trace(solve_discrete_are(A, B, Q, R) @ W), rel=1e-9)


def test_the_default_links_are_from_system_1_and_along_the_couplings():
    A = 0.5 * np.eye(5)
    A[2, 1] = A[3, 2] = A[2, 3] = A[4, 3] = 0.1
    system = {"A": A, "B": np.eye(5), "states": [1] * 5, "inputs": [1] * 5}
    assert coseed.solve(network_study(system)).links == [
        [1, 2, 0],
        [1, 4, 0],
        [2, 3, 0],
        [3, 4, 1],
        [4, 3, 1],
        [4, 5, 0],
    ]


def test_a_coupling_that_outruns_its_link_is_refused_with_the_link_that_mends_it():
    system = platoon() | {"links": [[1, 2, 0], [2, 3, 2]]}
    with pytest.raises(coseed.InputError, match=r"agent 3 sees it 2 steps late. Add the link \[2, 3, 1\]"):
        coseed.solve(network_study(system))
    coseed.solve(network_study(system | {"links": [*system["links"], [2, 3, 1]]}))


@pytest.mark.parametrize("count", [3, 16], ids=["nodes", "forest"])
def test_a_chain_of_parents_is_the_whole_system(count):
    whole = platoon([1.0] * count) | {"unknown": [1]}
    own = {"A": whole["A"][:2, :2], "B": whole["B"][:2, :1], "noise": 0.04}
    known = own | {"A1": whole["A"][2:4, :2], "count": count - 1, "parent": "previous"}
    chain = network_study(whole, PACKED) | {"unknown": own, "known": [known]}
    del chain["system"]
    assert digest(chain) == digest(network_study(whole, PACKED))
    exact = 0.04 * sum(
        np.trace(
            solve_discrete_are(
                whole["A"][2 * n :, 2 * n :], whole["B"][2 * n :, n:], np.eye(2 * (count - n)), np.eye(count - n)
            )[:2, :2]
        )
        for n in range(count)
    )
    assert coseed.solve(chain).optimal_cost == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize(
    ("parent", "message"), [(3, "system 3 cannot follow system 3"), ([1, 2], "systems 1 and 2 differ in size")]
)
def test_a_parent_comes_earlier_and_suits_the_matrices(parent, message):
    known = [{"A": 0.5, "B": 1}, {"A": 0.5, "B": 1, "count": 2, "parent": parent}]
    with pytest.raises(coseed.InputError, match=message):
        coseed.solve(papers_study({"known": known, "cost": {}}))


def test_the_links_of_a_star_leave_its_digest():
    star = case("star") | {"unknown": [1]}
    assert digest(network_study(star)) == digest(network_study(star | {"links": None}))


@pytest.mark.parametrize("name", ["diamond", "ring"])
def test_the_excess_is_the_centralized_price_of_leaving_the_optimal_path(name):
    A, B, Q, R = (np.array(CASES[name][key]) for key in "ABQR")
    study = network_study(case(name), {"record.trace": [0, 1]})
    told, learned = run_one(study, {"learner.name": "optimal"}), run_one(study)
    assert not told["excess"].any()
    P = solve_discrete_are(A, B, Q, R)
    S = R + B.T @ P @ B
    dx, du = (learned[key] - told[key] for key in ("trace_x", "trace_u"))
    gap = du + dx @ np.linalg.solve(S, B.T @ P @ A).T
    np.testing.assert_allclose(
        learned["trace_excess"], np.einsum("rti,ij,rtj->rt", gap, S, gap).cumsum(axis=1), 1e-9, 1e-12
    )
    np.testing.assert_array_equal(learned["excess"][:, -1], learned["trace_excess"][:, -1])


@pytest.mark.slow
def test_the_excess_has_the_regrets_expectation():
    study = network_study(platoon(delay=1), PACKED, horizon=400, replicas=300)
    told, learned = run_one(study, {"learner.name": "optimal"}), run_one(study)
    paired = learned["cost"][:, -1] - told["cost"][:, -1] - learned["excess"][:, -1]
    assert abs(paired.mean()) < 4 * paired.std() / len(paired) ** 0.5 < 0.05 * learned["excess"][:, -1].mean()
    late = told["cost"][:, -1] - told["cost"][:, np.searchsorted(told["steps"], 50)]
    steps = told["steps"][-1] - told["steps"][np.searchsorted(told["steps"], 50)]
    assert late.mean() / steps == pytest.approx(coseed.solve(study).optimal_cost, rel=0.015)


def test_set_points_add_the_best_steady_states_cost():
    system, goal, c = platoon(), np.array([3, 1, 2, 1, 2, 1]), np.array([0.1, 0.02, 0, -0.05, 0, 0.01])
    study = network_study(system, {"system.setpoint": goal, "system.offset": c, "learner.name": "optimal"}, 2000, 20)
    rest = np.hstack([np.eye(6) - system["A"], -system["B"]])
    wanted = np.append(goal, np.zeros(3))
    steady = wanted + np.linalg.lstsq(rest, c - rest @ wanted)[0]
    solution, plain = coseed.solve(study), coseed.solve(network_study(system))
    np.testing.assert_allclose(solution.steady_x + solution.steady_u, steady, atol=1e-12)
    assert solution.optimal_cost == pytest.approx(plain.optimal_cost + np.sum((steady - wanted) ** 2), rel=1e-12)
    arm = run_one(study, PACKED | {"system.x0": steady[:6]})
    assert arm["cost"][:, -1].mean() / 2000 == pytest.approx(solution.optimal_cost, rel=0.02)


@pytest.mark.parametrize("learner", ["recommended", "ts-marl", "certainty-equivalence"])
def test_every_learner_finds_the_rows_and_nears_the_optimum(learner):
    study = network_study(platoon(delay=1), PACKED | {"learner.name": learner}, horizon=3000, replicas=5)
    arm = run_one(study)
    late = (arm["excess"][:, -1] - arm["excess"][:, np.searchsorted(arm["steps"], 1500)]) / 1500
    assert np.median(late) < 0.03 * coseed.solve(study).optimal_cost
    rows, columns = arm["unknown_places"].T
    truth = np.hstack([study["system"]["A"], study["system"]["B"]])[rows, columns]
    np.testing.assert_array_equal(arm["unknown_truth"], truth)
    assert np.median(abs(arm["unknown_model"] - truth).max(axis=1)) < 0.15


def test_it_follows_set_points_within_limits_nearly_as_the_told_team_does():
    arm = run_one(network_study(platoon(delay=1), PACKED | WITH_EVERYTHING, horizon=3000, replicas=5))
    half = np.searchsorted(arm["steps"], 1500)
    ours, theirs = (arm[name][:, -1] - arm[name][:, half] for name in ("cost", "yardstick_cost"))
    assert np.median(ours / theirs) < 1.05
    assert arm.summary.peak_input <= 3


def test_without_messages_the_regret_is_linear_and_the_run_says_so():
    study = network_study(platoon((1.0, 1.0, 8.0)) | {"unknown": [3]}, PACKED, horizon=3000, replicas=5)
    late = []
    for messages in (True, False):
        with pytest.warns(UserWarning, match="system 3 is unknown, and matters to agents 1, 2, who cannot see it"):
            arm = run_one(study, {"learner.messages": messages})
        assert arm.summary.has_mark("model messages") == messages == (arm.summary.traffic.model_messages > 0)
        assert (arm["model_bytes"] == 8 * 2 * 5 * arm["model_messages"]).all()
        late.append(np.median(arm["excess"][:, -1] - arm["excess"][:, np.searchsorted(arm["steps"], 1500)]))
    assert late[1] > 3 * late[0]


@pytest.mark.parametrize("system", [platoon() | {"unknown": [1]}, case("ring")], ids=["root", "cycle"])
def test_no_message_is_sent_where_all_can_see_what_they_need(system, recwarn):
    arm = run_one(network_study(system))
    assert (arm.summary.marks, arm.summary.traffic.model_messages, len(recwarn)) == ([], 0, 0)


CASCADE = {"A": [[1, 0, 0], [0.5, 0.9, 0], [0, 0.5, 0.9]], "B": np.eye(3), "states": [1] * 3, "inputs": [1] * 3}


@pytest.mark.parametrize("unknown", [[1], [1, 2]])
def test_a_system_whose_cost_lies_far_downstream_is_learned(unknown):
    study = network_study(CASCADE | {"Q": np.diag([0, 0, 1]), "unknown": unknown}, PACKED, horizon=1000, replicas=4)
    arm = run_one(study)
    late = arm["excess"][:, -1] - arm["excess"][:, np.searchsorted(arm["steps"], 500)]
    assert (late < 0.1 * 500 * arm["optimal_cost"]).all()


def test_a_learner_counts_what_its_input_does_to_a_known_system():
    strong = {"B": [[1, 0, 0], [0, 1, 0], [0, 3, 1]], "Q": np.diag([1, 1, 100]), "unknown": [2]}
    arm = run_one(network_study(CASCADE | strong, PACKED, horizon=200, replicas=12))
    assert arm["excess"].max() < 200 * arm["optimal_cost"][0]


@pytest.mark.parametrize(
    ("A", "b"),
    [([[0.9, 0.2], [0.5, 0.999]], 0), ([[0.9, 0.2], [0.5, 1.05]], 0.01), ([[0.9, 0], [0.5, 0.999]], 0)],
    ids=["two-way", "unstable", "one-way"],
)
def test_learning_a_slow_system_with_a_weak_input_costs_less_than_controlling_it(A, b):
    rooms = {"A": A, "B": np.diag([1, b]), "states": [1, 1], "inputs": [1, 1], "unknown": [2]}
    arm = run_one(network_study(rooms, PACKED, horizon=2000, replicas=12))
    assert arm.summary.diverged == 0
    assert arm.summary.excess.median < 2000 * arm["optimal_cost"][0]


@pytest.mark.parametrize("pole", [1, 1.05])
def test_an_unknown_system_that_only_its_neighbour_can_hold_is_solved_but_not_learned(pole):
    tank = {"A": [[0.9, 0.2], [0.5, pole]], "B": [[1, 0], [0, 0]], "states": [1, 1], "inputs": [1, 1], "unknown": [2]}
    with pytest.raises(
        coseed.InputError, match=f"unknown system 2 .* own inputs moves the mode with eigenvalue {pole},"
    ):
        run_one(network_study(tank))
    assert run_one(network_study(tank, {"learner.name": "optimal"}))["excess"].max() < 1e-12


def test_a_prior_that_is_sure_and_right_costs_next_to_nothing():
    system = platoon(delay=1)
    prior = {"learner.prior_mean": np.hstack([system["A"], system["B"]]), "learner.prior_std": 1e-9}
    assert run_one(network_study(system, prior))["excess"].max() < 1e-4


def test_a_log_of_the_whole_plant_starts_every_owner():
    system, rng = platoon(), np.random.default_rng(0)
    u, x = rng.normal(size=(2000, 3)), np.zeros((2001, 6))
    for t in range(2000):
        u[t] += 0.3 * x[t, ::2] - x[t, 1::2]
        x[t + 1] = system["A"] @ x[t] + system["B"] @ u[t] + 0.2 * rng.normal(size=6)
    study = network_study(system, PACKED, horizon=300, replicas=5)
    cold, warm = run_one(study), run_one(study, {"learner.data": np.hstack([x[:-1], u])})
    assert warm.summary.excess.median < cold.summary.excess.median / 10


@pytest.mark.parametrize("back", [[], [[2, 1, 1], [3, 2, 1]]], ids=["one-way", "two-way"])
def test_the_excess_does_not_depend_on_units(back):
    system, x, u = platoon(delay=1), 10.0 ** np.array([3, -2, 0, 4, -3, 1]), 10.0 ** np.array([4, -3, 2])
    system["links"] += back
    scaled = system | {"A": x[:, None] * system["A"] / x, "B": x[:, None] * system["B"] / u}
    scaled |= {"Q": np.diag(x**-2), "R": np.diag(u**-2), "noise": np.diag(0.04 * x**2)}
    first, second = (run_one(network_study(each))["excess"][:, -1] for each in (system, scaled))
    np.testing.assert_allclose(first, second, rtol=1e-4)


FAULTS = [
    {"kind": "drop", "agent": 3, "rate": 0.1},
    {"kind": "delay", "agent": 2, "rate": 0.1, "steps": 2},
    {"kind": "restart", "agent": 2, "at": 20},
]
VARIANTS = {
    "plain": {},
    "everything": WITH_EVERYTHING,
    "no messages": {"learner.messages": False},
    "own seeds": {"learner.name": "ts-marl", "seeds.groups": [[1], [2, 3]], "seeds.sampler": "stream"},
    "faults": WITH_EVERYTHING | {"faults": FAULTS},
    "inferred": {"learner.input": "inferred"},
}


@pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)
def test_packing_batches_and_checkpoints_leave_the_bits(changes):
    study = network_study(platoon(delay=1), changes, horizon=40)
    arm = run_one(study)
    for other in (run_one(study, {"runtime.agents_per_actor": 2, "runtime.batch": 1}), run_one(study, PACKED)):
        for name in ("hash", "regret", "system_dissent", "model_bytes", "unknown_model"):
            np.testing.assert_array_equal(other[name], arm[name])
    job, group, saved = job_of(study), LocalGroup(), None
    for _ in range(4):
        group.start(job, saved)
        for _ in range(10):
            group.call(Lockstep.advance, 0)
        saved = unseal(group.call(Lockstep.save))
    result = decode(group.call(Lockstep.finish))[0]
    for name in ("hash", "regret", "system_dissent"):
        np.testing.assert_array_equal(result[name], arm[name])


def test_ray_gives_the_local_digest(reused_actors):
    study = network_study(platoon(delay=1), VARIANTS["faults"])
    assert digest(study, {"runtime.engine": "ray"}) == digest(study)


@pytest.mark.parametrize(
    "changes", [{}, {"learner.input": "inferred"}, WITH_EVERYTHING], ids=["plain", "inferred", "all"]
)
def test_agents_with_one_seed_agree_whatever_their_delays(changes):
    assert run_one(network_study(platoon(delay=1), changes)).summary.disagreed == 0


def test_a_fault_parts_the_agent_that_it_strikes():
    faults = [{"kind": "reseed", "agent": 3, "at": 20}]
    arm = run_one(network_study(platoon() | {"unknown": [1]}, {"learner.name": "ts-marl", "faults": faults}))
    assert (arm["disagreed_at"] > 20).all() and (arm["at_fault"] == 3).all()
    assert (arm["system_dissent"] > 0).tolist() == [[False, False, True]] * 2


@pytest.mark.slow
def test_an_unstable_chain_stays_bounded_over_100000_steps():
    A = 1.05 * np.eye(3) + 0.7 * np.eye(3, k=-1)
    system = {"A": A, "B": np.eye(3), "states": [1] * 3, "inputs": [1] * 3, "unknown": [1]}
    study = network_study(system | {"links": [[1, 2, 1], [2, 3, 1]]}, horizon=100_000, replicas=1)
    arm = run_one(study, {"runtime.agents_per_actor": 2})
    assert arm["excess"][0, -1] < 0.005 * arm["cost"][0, -1]


class Chain:
    def __init__(self):
        self.system = platoon()

    def reset(self, rng):
        self.rng, self.x = rng, np.zeros(6)
        return self.x

    def step(self, u):
        self.x = self.system["A"] @ self.x + self.system["B"] @ np.tanh(u / 3) * 3 + 0.2 * self.rng.normal(size=6)
        return self.x


def test_a_simulator_runs_a_network():
    arm = run_one(network_study(platoon(), PACKED | {"simulator": {"python": Chain}}, horizon=1500))
    half = np.searchsorted(arm["steps"], 750)
    ours, theirs = (arm[name][:, -1] - arm[name][:, half] for name in ("cost", "yardstick_cost"))
    assert (ours / theirs < 1.1).all()


def test_a_centralized_learner_is_scored_against_the_centralized_optimum():
    system = platoon(delay=1)
    P = solve_discrete_are(system["A"], system["B"], np.eye(6), block_diag(1, 1, 1))
    arm = run_one(network_study(system, {"learner.name": "centralized"}))
    assert arm["optimal_cost"] == pytest.approx(0.04 * np.trace(P))
    assert arm.summary.apart
