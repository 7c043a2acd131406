"""No result depends on the units of states and inputs, unless the user's own prior does."""

from dataclasses import replace

import numpy as np
import pytest

import coseed
from coseed.agents.lq.learners import catalog
from tests.lq_studies import apart, random_system, run_one, study_of

LEARNERS = [name for name in catalog.LEARNERS if name != "optimal"]


def alone(horizon, replicas=20, **unknown):
    return {"kind": "lq", "horizon": horizon, "replicas": replicas, "unknown": unknown, "runtime": apart()}


def in_other_units(system, rng):
    """Each state and input is multiplied by its own factor from 1e-6 to 1e6."""
    x, u = (10 ** rng.uniform(-6, 6, size) for size in system.B.shape)
    A, B = system.A * np.outer(x, 1 / x), system.B * np.outer(x, 1 / u)
    Q, R, W = system.Q / np.outer(x, x), system.R / np.outer(u, u), system.W * np.outer(x, x)
    return replace(system, A=A, B=B, Q=Q, R=R, W=W)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    ("seed", "sizes", "cross"),
    [(0, [(3, 2)], "none"), (1, [(2, 3), (2, 1), (1, 1)], "all"), (2, [(1, 1)] * 40, "first"), (3, [(4, 1)], "none")],
)
def test_rescaling_states_and_inputs_leaves_the_excess_cost_alone(name, seed, sizes, cross):
    system = random_system(seed, sizes, cross)
    changes = {"learner.name": name, "runtime.agents_per_actor": 40}
    plain, scaled = (
        run_one(study_of(one, horizon=100, replicas=4), changes)["excess"]
        for one in (system, in_other_units(system, np.random.default_rng(seed)))
    )
    assert np.isfinite(plain).all()
    np.testing.assert_allclose(scaled, plain, rtol=1e-4)


def test_a_truck_costs_the_same_in_newtons_and_in_kilonewtons(ray):
    study = alone(3_000, B=[0, 2], sample_time=0.1, Q=[[1, 0], [0, 0]]) | {"runtime": {}}
    study["arms"] = {
        "kN": {"unknown": {"A": [[-0.005, 0.0333333], [0, -2]], "R": 1.11111e-3, "noise": [[1e-4, 0], [0, 0.09]]}},
        "N": {"unknown": {"A": [[-0.005, 3.33333e-5], [0, -2]], "R": 1.11111e-9, "noise": [[1e-4, 0], [0, 9e4]]}},
    }
    kilonewtons, newtons = (arm["excess"][:, -1] for arm in coseed.run(study))
    np.testing.assert_allclose(newtons, kilonewtons, rtol=1e-6)
    assert np.median(newtons) < 1, "no control at all costs 203"


def test_a_room_costs_the_same_in_millikelvins_and_megawatts():
    small = run_one(alone(5_000, A=0.998, B=1e4, Q=1e-6, R=1e5, noise=100))["excess"][:, -1]
    usual = run_one(alone(5_000, A=0.998, B=1e-5, Q=1, R=1e-7, noise=1e-4))["excess"][:, -1]
    np.testing.assert_allclose(small, usual, rtol=1e-6)
    assert np.median(usual) < 2.5


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_an_integrator_costs_the_same_with_its_position_in_km_or_mm(unit):
    metres = run_one(alone(2_000, A=[[1, 0.5], [0, 1]], B=[0, 1]))["excess"][:, -1]
    weights = {"Q": np.diag([unit**-2, 1]), "noise": np.diag([unit**2, 1])}
    other = run_one(alone(2_000, A=[[1, 0.5 * unit], [0, 1]], B=[0, 1], **weights))["excess"][:, -1]
    np.testing.assert_allclose(other, metres, rtol=1e-6)
    assert np.median(metres) < 618


def test_the_default_prior_gives_each_entry_variance_one_in_natural_units():
    seen = []

    class Watching(coseed.Learner):
        def model(self, episode):
            seen.append(episode.cov)
            return episode.mean

    W, Q, R = np.diag([4.0, 1e-4]), np.diag([2.0, 300]), np.diag([1e-3, 50])
    run_one(alone(1, 1, A=np.eye(2), B=np.eye(2), Q=Q, R=R, noise=W), {"learner.name": Watching})
    squared_units = [*np.diag(W), *(np.trace(Q @ W) / (2 * np.diag(R)))]
    np.testing.assert_allclose(seen[0], np.trace(W) / 2 * np.diag(1 / np.array(squared_units)))


class Idle(coseed.PlainAgent):
    def act(self, step, x1, x):
        return np.zeros(1)


def test_a_replica_runs_away_at_the_same_step_in_any_units():
    steps = [
        run_one(alone(60, 5, A=1.5, B=unit, Q=unit**-2, noise=unit**2), {"learner.name": Idle})["diverged_at"]
        for unit in (1, 1e-9, 1e15)
    ]
    assert steps[0].min() > 30, "a state must grow to a million times its usual size, and 1.5^34 is 1e6"
    assert np.array_equal(steps[0], steps[1])
    assert np.array_equal(steps[0], steps[2])


def test_a_far_first_state_is_no_runaway():
    arm = run_one(
        alone(50, 2, A=[[1, 0.1], [0, 1]], B=[0, 1], Q=np.diag([1, 0]), x0=[0, 1e13]), {"learner.name": "optimal"}
    )
    assert arm.summary["diverged"] == 0
