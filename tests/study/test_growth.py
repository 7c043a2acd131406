"""The growth exponent, on curves whose law is known and on the paper's plant."""

import numpy as np
import pytest

import coseed
from coseed.grid import recorded_steps
from coseed.growth import growth

pytestmark = pytest.mark.filterwarnings("error")
T = recorded_steps(5_000)


def noisy(rng, exponent, replicas):
    gains = np.diff(T**exponent, prepend=0) * rng.exponential(size=(replicas, len(T)))
    return gains.cumsum(axis=1) * rng.lognormal(0, 0.5, (replicas, 1))


@pytest.mark.parametrize("exponent", [0.4, 0.5, 1.0])
def test_an_early_cost_that_has_been_outgrown_does_not_bias_the_exponent(exponent):
    found = growth(T, np.array([[0.1], [0.2]]) * 5_000**exponent + T**exponent)
    assert (found["status"], found["exponent"]) == ("settled", pytest.approx(exponent, abs=0.005))


@pytest.mark.parametrize("curve", [1e4 + np.sqrt(T), T**0.2 + 0.01 * np.sqrt(T), T / (1 + T / 2_000)])
def test_no_exponent_is_given_in_the_transient(curve):
    assert growth(T, np.tile(curve, (10, 1))) == {"exponent": None, "ci95": None, "linear": 0, "status": "transient"}


def test_the_interval_covers():
    rng = np.random.default_rng(1)
    intervals = list(filter(None, (growth(T, noisy(rng, 0.5, 10))["ci95"] for _ in range(400))))
    assert len(intervals) > 200
    assert np.mean([low < 0.5 < high for low, high in intervals]) > 0.95


@pytest.mark.parametrize(
    "stuck", [0.01 * T, 1e4 + T, np.maximum(T - 2_000, 0), T * 10 + np.sin(T), T * 10 + 40 * np.sin(T)]
)
def test_one_linear_replica_shows_among_many_that_are_not(stuck):
    found = growth(T, np.vstack([stuck, noisy(np.random.default_rng(2), 0.5, 99)]))
    assert found["linear"] == 1
    assert found["ci95"][0] < 0.5 < found["ci95"][1] < 0.75


def test_a_linear_replica_shows_where_the_others_have_stopped_or_diverged():
    curves = np.vstack([0.2 * T, np.minimum(0.2 * T, 51.4), np.zeros((3, len(T)))])
    assert growth(T, curves) == {"exponent": None, "ci95": None, "linear": 1, "status": "stopped"}
    curves[-1, 50:] = np.inf
    assert growth(T, curves) == {"exponent": None, "ci95": None, "linear": 1, "status": "diverged"}
    assert growth(T, curves[-1:])["status"] == "diverged"


def test_the_papers_experiment_grows_as_the_square_root_but_not_yet_at_its_own_horizon():
    def growths(horizon):
        changes = {"horizon": horizon, "runtime.agents_per_actor": 3, "record.disagreement": False}
        results = coseed.run("ts-marl", engine="local", set=changes, arms=["common", "independent"])
        return [arm.summary["growth"] for arm in results]

    assert [(found["status"], found["exponent"]) for found in growths(10_000)] == [("transient", None)] * 2
    for found in growths(100_000):
        assert found["exponent"] == pytest.approx(0.5, abs=0.05)
        assert found["ci95"][0] < 0.5 < found["ci95"][1]
