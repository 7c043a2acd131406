"""State-space objects, whole systems and initial states."""

import control
import numpy as np
import pytest
from scipy import signal
from scipy.io import savemat

import coseed
from coseed.storage.stored_study import resolve, restore
from tests.lq_studies import digest, random_system, run_one, study_of

BASE = {"kind": "lq", "horizon": 30, "replicas": 2, "learner": {"name": "optimal"}, "runtime": {"engine": "local"}}
CART = np.array([[0.0, 1], [0, 0]]), np.array([[0.0], [1]]), np.eye(2), np.zeros((2, 1))
HELD = {"A": [[1, 0.5], [0, 1]], "B": [0.125, 0.5]}  # the double integrator over half a second
SIZES = [(2, 1), (1, 1), (3, 2), (1, 1)]


def cost(**tables):
    return coseed.solve(BASE | tables)["optimal_cost"]


def whole(system, **changes):
    states, inputs = zip(*SIZES, strict=True)
    A, B, Q, R, noise, *_ = vars(system).values()
    return {"A": A, "B": B, "Q": Q, "R": R, "noise": noise, "states": states, "inputs": inputs} | changes


@pytest.mark.parametrize(
    "table",
    [
        {"model": control.ss(*CART), "sample_time": 0.5},
        {"model": control.c2d(control.ss(*CART), 0.5)},
        {"model": control.c2d(control.ss(*CART), 0.5), "sample_time": 0.5},
        {"model": signal.StateSpace(*CART), "sample_time": 0.5},
        {"model": signal.StateSpace(*CART).to_discrete(0.5)},
        {"model": signal.dlti(HELD["A"], np.c_[HELD["B"]], *CART[2:])},
        {"A": CART[0], "B": CART[1], "sample_time": 0.5},
    ],
)
def test_a_model_is_its_zero_order_hold(table):
    expected = np.trace(control.dlqr(HELD["A"], np.c_[HELD["B"]], np.eye(2), 1)[1])
    assert cost(unknown=table) == pytest.approx(expected, rel=1e-12)
    assert cost(unknown=HELD, known=[table | {"count": 2}]) == pytest.approx(3 * expected, rel=1e-12)
    assert cost(system=table | {"states": [2], "inputs": [1]}) == pytest.approx(expected, rel=1e-12)


def test_a_continuous_known_system_holds_its_couplings():
    gain = (np.exp(-2 * 0.5) - 1) / -2
    continuous = {"A": -2, "B": 1, "A1": [3, 0], "B1": 4, "sample_time": 0.5}
    discrete = {"A": np.exp(-1), "B": gain, "A1": [3 * gain, 0], "B1": 4 * gain}
    assert cost(unknown=HELD, known=[continuous]) == pytest.approx(cost(unknown=HELD, known=[discrete]), rel=1e-12)


def test_a_file_can_be_the_model(tmp_path):
    savemat(tmp_path / "rig.mat", HELD | {"nested": HELD})
    np.savez(tmp_path / "rig.npz", **HELD)
    for model in ("rig.mat", "rig.mat:nested", "rig.npz"):
        assert cost(unknown={"model": str(tmp_path / model)}) == cost(unknown=HELD)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"model": control.ss(*CART)}, "unknown.sample_time: the model is continuous"),
        ({"model": signal.StateSpace(*CART)}, "unknown.sample_time: the model is continuous"),
        ({"model": control.ss(*CART, 0.1), "sample_time": 0.5}, "unknown.sample_time: .*dt = 0.1"),
        ({"model": control.ss(*CART, None)}, "unknown.model: its dt is None"),
        ({"model": control.tf(1, [1, 1])}, "unknown.model: a TransferFunction is not a state-space model"),
        ({"model": control.ss(*CART, 0.1), "A": 1}, "unknown.A: model gives it"),
        ({"model": "A.csv"}, "unknown.model: only a .mat"),
        ({"A": 1e3, "B": 1, "sample_time": 1e3}, "unknown.sample_time: the state overflows"),
        ({"A": [[0, 1], [1, 0], [0, 1]], "B": [0, 1]}, "unknown.A: .*header=False"),
    ],
)
def test_a_doubtful_model_is_refused(table, message):
    with pytest.raises(coseed.InputError, match=message):
        cost(unknown=table)


@pytest.mark.parametrize("cross", ["none", "all"])
def test_a_whole_system_runs_as_its_blocks_do(cross):
    system = random_system(1, SIZES, cross)
    blocks = study_of(system, horizon=30)
    together = {key: blocks[key] for key in BASE} | {"system": whole(system)}
    assert digest(together) == digest(blocks)


def test_a_continuous_whole_system_is_held_exactly():
    system = random_system(2, SIZES)
    held = control.c2d(control.ss(system.A, system.B, np.eye(7), 0), 0.3)
    by_control = cost(system=whole(system, A=None, B=None, model=held))
    assert cost(system=whole(system, sample_time=0.3)) == pytest.approx(by_control, rel=1e-10)


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("A", (0, 2), r"system.links: system 2 acts on system 1 .* never sees it. Add the link \[2, 1, 1\]"),
        ("A", (6, 3), "system 3 acts on system 4"),
        ("B", (2, 4), "system 4 acts on system 2"),
        ("noise", ([0, 2], [2, 0]), "system.noise: .* systems 2 and 1 share noise"),
    ],
)
def test_a_whole_systems_structure_is_checked(name, entry, message):
    table = whole(random_system(1, SIZES))
    table[name][entry] = 1e-6
    table["links"] = [[1, target, 0] for target in range(2, len(SIZES) + 1)]
    with pytest.raises(coseed.InputError, match=message):
        cost(system=table)


def test_a_whole_systems_sizes_are_checked():
    system = random_system(1, SIZES)
    for tables, message in [
        ({"system": whole(system, states=[2, 1, 3, 2])}, "system.states: the sizes add up to 8, but A has 7 rows"),
        ({"system": whole(system, inputs=[2, 3])}, "system.inputs: it lists 2 systems"),
        ({"system": whole(system), "unknown": HELD}, r"unknown: \[system\] gives the whole plant"),
        ({}, "unknown: this key is required"),
    ]:
        with pytest.raises(coseed.InputError, match=message):
            cost(**tables)


def test_a_cost_that_is_asymmetric_by_rounding_is_its_symmetric_part():
    rounded = cost(unknown=HELD | {"Q": [[2, 0.33333], [0.33334, 1]]})
    assert rounded == pytest.approx(cost(unknown=HELD | {"Q": [[2, 0.333335], [0.333335, 1]]}), rel=1e-12)


def test_the_initial_state_costs_what_the_riccati_equation_says():
    """Without noise, the optimal controller's total cost is x0'Px0."""
    x0, P = np.array([3.0, -1]), control.dlqr(HELD["A"], np.c_[HELD["B"]], np.eye(2), 1)[1]
    arm = run_one(BASE | {"horizon": 200, "unknown": HELD | {"x0": x0, "noise": 0}})
    np.testing.assert_allclose(arm["regret"][:, -1], x0 @ P @ x0, rtol=1e-10)


def test_every_system_starts_from_its_x0():
    known = [{"A": 0.5, "B": 1, "x0": [4, 5, 6]}, HELD | {"x0": [[7, 8], [9, 10]]}, HELD | {"x0": [11, 12]}]
    traced = BASE | {"record": {"trace": [0]}}
    arm = run_one(traced | {"unknown": HELD | {"x0": [[2], [3]]}, "known": known})
    np.testing.assert_array_equal(arm["trace_x"][0, 0], np.arange(2, 13))
    arm = run_one(traced | {"system": whole(random_system(1, SIZES), x0=range(7))})
    np.testing.assert_array_equal(arm["trace_x"][0, 0], np.arange(7))


def test_everything_survives_being_stored(tmp_path):
    (tmp_path / "A.csv").write_text("0,1\n0.0,1.0\n0.0,0.0\n")
    large = {"A": 0.5 * np.eye(25), "B": np.eye(25), "states": [1] * 25, "inputs": [1] * 25, "x0": np.ones(25)}
    arms = {
        "object": {"unknown": {"model": control.ss(*CART), "sample_time": 0.5}},
        "file": {"unknown": {"A": str(tmp_path / "A.csv"), "B": [0, 1], "sample_time": 0.5}},
        "whole": {"system": large},
    }
    study = coseed.load(BASE | {"arms": arms})
    document, inputs = resolve(study, [{"batch": 2}] * 3, [0] * 3, {})
    (tmp_path / "A.csv").unlink()
    first, again = ([arm.summary["digest"] for arm in coseed.run(s)] for s in (study, restore(document, inputs)))
    assert first == again
    assert first[0] == first[1] != first[2]
    assert inputs
