"""The growth exponent, on curves whose law is known and on the paper's plant."""

import numpy as np
import pytest

import coseed
from coseed.analysis.growth import growth
from coseed.analysis.recorded_steps import recorded_steps
from coseed.cli.terminal import print_results

pytestmark = pytest.mark.filterwarnings("error")
T = recorded_steps(5_000)
NOTHING = {"of": "regret", "exponent": None, "ci95": None, "linear": 0, "runaway": 0}


def noisy(rng, exponent, replicas):
    gains = np.diff(T**exponent, prepend=0) * rng.exponential(size=(replicas, len(T)))
    return gains.cumsum(axis=1) * rng.lognormal(0, 0.5, (replicas, 1))


@pytest.mark.parametrize("exponent", [0.4, 0.5, 1.0])
def test_an_early_cost_that_has_been_outgrown_does_not_bias_the_exponent(exponent):
    found = growth(T, np.array([[0.1], [0.2]]) * 5_000**exponent + T**exponent)
    assert (found["status"], found["exponent"]) == ("settled", pytest.approx(exponent, abs=0.005))


@pytest.mark.parametrize("curve", [1e4 + np.sqrt(T), T**0.2 + 0.01 * np.sqrt(T), T / (1 + T / 2_000)])
def test_no_exponent_is_given_in_the_transient(curve):
    assert growth(T, np.tile(curve, (10, 1))) == NOTHING | {"status": "transient"}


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
    assert (found["linear"], found["runaway"]) == (1, 0)
    assert found["ci95"][0] < 0.5 < found["ci95"][1] < 0.75


def test_a_linear_replica_shows_where_the_others_have_stopped_or_diverged():
    curves = np.vstack([0.2 * T, np.minimum(0.2 * T, 51.4), np.zeros((3, len(T)))])
    assert growth(T, curves) == NOTHING | {"linear": 1, "status": "stopped"}
    curves[-1, 50:] = np.inf
    assert growth(T, curves) == NOTHING | {"linear": 1, "status": "diverged"}
    assert growth(T, curves[-1:])["status"] == "diverged"


RUNAWAYS = [1.008**T, 1.0005**T, T**1.5, T**2.0, 1e9 + 1.002**T, np.sqrt(T) + 1.02 ** (T - 4_300.0)]


@pytest.mark.parametrize("curve", RUNAWAYS)
def test_a_runaway_has_no_exponent_and_shows_as_a_minority(curve):
    for unit in (1, 1e-20):
        assert growth(T, unit * np.tile(curve, (10, 1))) == NOTHING | {"runaway": 10, "status": "runaway"}
    found = growth(T, np.vstack([curve, noisy(np.random.default_rng(2), 0.5, 99)]))
    assert (found["runaway"], found["linear"], found["status"]) == (1, 0, "settled")


def test_a_late_cost_that_has_stopped_rising_is_no_runaway():
    starts = np.arange(0, 5_000, 37)[:, None]
    steady, bursts = np.maximum(T - starts, 0), 1e6 * (starts < T)
    assert growth(T, np.sqrt(T) + np.vstack([steady, bursts]))["runaway"] == 0
    assert growth(T, noisy(np.random.default_rng(3), 1.0, 2_000))["runaway"] == 0


def test_a_steady_cost_that_starts_late_has_no_exponent():
    found = growth(T, np.tile(np.maximum(T - 1_500.0, 0), (10, 1)))
    assert found == NOTHING | {"linear": 10, "status": "superlinear"}


@pytest.mark.parametrize("curve", RUNAWAYS)
def test_a_rise_that_stays_far_below_the_optimal_cost_is_neither_runaway_nor_superlinear(curve):
    curves = np.tile(curve, (10, 1))
    assert growth(T, curves, 1e3 * curve[-1])["status"] == "transient"
    assert growth(T, curves, 1e3 * curve[-1])["runaway"] == 0
    assert growth(T, curves, curve[-1] - curve[-12])["runaway"] == 10


def test_a_noisy_rate_that_stays_above_the_optimal_cost_is_linear():
    rng = np.random.default_rng(4)
    rates = 2 * np.repeat(rng.lognormal(0, 0.5, (100, 20)), 250, axis=1)  # the optimal cost is 1 a step
    stuck, healthy = rates.cumsum(axis=1)[:, T - 1], (rates / np.sqrt(np.arange(1, 5_001))).cumsum(axis=1)[:, T - 1]
    assert growth(T, stuck, 5_000)["linear"] == 100
    assert growth(T, 1e3 * healthy, 5_000)["linear"] == 0
    assert 5 <= growth(T, np.vstack([stuck[:10], healthy]), 5_000)["linear"] <= 10


def test_the_words_for_a_zone_with_a_sure_prior_and_for_a_healthy_satellite():
    def of(plant, learner=(), **changes):
        study = {"kind": "lq", "horizon": 2_000, "replicas": 50, "unknown": plant, "learner": dict(learner)}
        return coseed.run(study | changes, engine="local").arms[0].summary["growth"]

    A, B = np.array([[0.847, 0.1145], [0.00916, 0.98866]]), np.array([[5.528e-4], [2.829e-6]])
    zone = {"A": A, "B": B, "Q": np.diag([1.0, 0]), "R": 1e-6, "noise": np.diag([2.5e-3, 1e-4])}
    spread = np.diag([5.2e-7, 1.3e-5, 1.04e-12])
    right = of(zone, {"prior_mean": np.hstack([A, B]), "prior_cov": spread})
    assert right["status"] != "superlinear" and right["runaway"] == 0
    in_kilowatts = {"name": "ts-marl", "prior_mean": np.hstack([A, B / 1e3]), "prior_cov": 1e-4 * spread}
    assert of(zone, in_kilowatts)["linear"] > 25
    satellite = {"A": [[1, 0.5], [0, 1]], "B": [[0.0025], [0.01]], "Q": 1e6, "R": 400, "noise": 1e-10}
    assert of(satellite, replicas=400, seed=3)["runaway"] == 0


def test_the_table_says_when_a_loop_runs_away(capsys):
    # The gain stays near zero, so the state's variance grows exponentially, linearly or not at all.
    learner = {"name": "ts-marl", "prior_mean": [[0.5, 0]], "prior_cov": 1e-30}
    study = {"kind": "lq", "horizon": 2_000, "replicas": 40, "unknown": {"A": 1, "B": 1}, "learner": learner}
    results = coseed.run(study | {"sweep": {"unknown.A": [1.004, 1, 0.9]}}, engine="local")
    unstable, marginal, stable = (arm.summary["growth"] for arm in results)
    assert unstable == NOTHING | {"of": "excess", "runaway": 40, "status": "runaway"}
    assert (marginal["status"], marginal["exponent"]) == ("superlinear", None)
    assert stable["runaway"] == 0 and stable["ci95"][0] < 1 < stable["ci95"][1]
    print_results(results)
    shown = capsys.readouterr().out
    assert "40 runaway" in shown and "running away: its cost grows faster than linearly" in shown


@pytest.mark.slow
def test_the_papers_experiment_grows_as_the_square_root_but_not_yet_at_its_own_horizon():
    def growths(horizon):
        changes = {"horizon": horizon, "runtime.agents_per_actor": 3, "record.disagreement": False}
        results = coseed.run("ts-marl", engine="local", set=changes, arms=["common", "independent"])
        return [arm.summary["growth"] for arm in results]

    assert [(found["status"], found["exponent"]) for found in growths(10_000)] == [("transient", None)] * 2
    for found in growths(100_000):
        assert found["exponent"] == pytest.approx(0.5, abs=0.05)
        assert found["ci95"][0] < 0.5 < found["ci95"][1]
