"""A prior for each entry of [A B], and states without noise of their own."""

import numpy as np
import pytest
from scipy.linalg import block_diag

import coseed
from coseed.agents.lq.entries import descend
from coseed.agents.lq.learners import catalog
from tests.agents.lq.test_posterior import FIRST, learn
from tests.agents.lq.test_priors import PENDULUM, TRUTH, late_rate
from tests.agents.lq.test_seams import Forgetting, control
from tests.agents.lq.test_units import LEARNERS, alone
from tests.lq_studies import definite, digest, job_of, run_one

KICK = np.array([0.125, 0.5, -1])
NOISES = {
    "diagonal": np.diag([1e-2, 4, 0.3]),
    "full": definite(np.random.default_rng(1), 3),
    "two blocks": np.array([[2, 0, 0.9], [0, 0.1, 0], [0.9, 0, 1]]),
    "a state without": block_diag(0, [[1, 0.5], [0.5, 2]]),
    "rank one": np.outer(KICK, KICK),
}
CART = {"A": [[1, 0.1], [0, 0.95]], "B": [0, 0.1], "noise": np.diag([0, 1e-3])}
CART_PRIOR = {"prior_mean": [[1, 0.1, 0], [0, 1, 0]], "prior_std": [[0, 0, 0], [0, 0.2, 0.3]]}


def brute_force(mean, cov, Z, Y, W):
    """The Gaussian of all entries of [A B], row by row, conditioned on all data at once."""
    H = np.kron(np.eye(len(mean)), Z)
    gain = cov @ H.T @ np.linalg.pinv(H @ cov @ H.T + np.kron(W, np.eye(len(Z))), rcond=1e-13, hermitian=True)
    return (mean.ravel() + gain @ (Y.T.ravel() - H @ mean.ravel())).reshape(mean.shape), cov - gain @ H @ cov


def trained(W, rows, by_columns=False):
    """An agent that has seen some data, and the mean and the covariance that its posterior should have."""
    rng = np.random.default_rng(rows)
    mean, std = rng.normal(size=(3, 5)), rng.uniform(0.1, 2, (3, 5)) * (rng.random((3, 5)) < 0.7)
    prior = {"prior_cov": definite(rng, 5)} if by_columns else {"prior_std": std}
    study = alone(1, 1, A=np.eye(3) / 2, B=np.eye(3, 2), noise=W)
    agent = job_of(study | {"learner": {"name": "ts-marl", "prior_mean": mean, **prior}}).agents[0]()
    cov = np.kron(np.diag(np.diag(W)) * 3 / np.trace(W), *prior.values()) if by_columns else np.diag(std.ravel() ** 2)
    Z, theta = rng.normal(size=(rows, 5)), rng.multivariate_normal(mean.ravel(), cov).reshape(3, 5)
    values, vectors = np.linalg.eigh(W)
    Y = Z @ theta.T + rng.normal(size=(rows, 3)) * np.sqrt(values * (values > 1e-12)) @ vectors.T
    for z, y in zip(Z, Y, strict=True):
        learn(agent.posterior, z, y)
    return agent, *brute_force(mean, cov, Z, Y, W)


@pytest.mark.parametrize("rows", [0, 2, 30])
@pytest.mark.parametrize("noise", NOISES)
def test_the_posterior_is_the_bayesian_regression_on_all_entries(noise, rows):
    agent, mean, cov = trained(NOISES[noise], rows)
    np.testing.assert_allclose(agent.posterior.describe(FIRST)[0][0], mean, atol=1e-6)
    np.testing.assert_allclose(agent.posterior.deviations(FIRST).ravel() ** 2, np.diag(cov), atol=1e-7)


def test_a_column_covariance_serves_each_row_under_singular_noise():
    agent, mean, _ = trained(NOISES["rank one"], 3, by_columns=True)
    np.testing.assert_allclose(agent.posterior.describe(FIRST)[0][0], mean, atol=1e-6)


@pytest.mark.parametrize("noise", ["two blocks", "rank one"])
def test_samples_and_the_optimists_model_follow_the_joint_covariance(noise):
    agent, mean, cov = trained(NOISES[noise], 3)
    draws = np.array([agent.posterior.sample(FIRST, agent.belief.sampler, step, 0).ravel() for step in range(4000)])
    scale = np.sqrt(abs(np.diag(cov))) + 1e-3
    assert abs((np.cov(draws.T) - cov) / np.outer(scale, scale)).max() < 0.1
    assert abs((draws.mean(axis=0) - mean.ravel()) / scale).max() < 0.07
    model, slope = np.zeros((1, 3, 5)), np.random.default_rng(0).normal(size=15)
    descend(model, slope.reshape(1, 3, 5), 2.0, FIRST, agent.posterior.entries.arrays)
    np.testing.assert_allclose(model.ravel(), mean.ravel() - 2 * cov @ slope / np.sqrt(slope @ cov @ slope), atol=1e-6)


@pytest.mark.parametrize("name", ["recommended", "ts-marl", "optimistic", "certainty-equivalence"])
def test_exact_entries_are_exact_in_every_mean_and_sample_whatever_the_data_say(name):
    stated, std, seen = TRUTH * [[1, 2, 0], [1, 1, -3]], np.array([[0, 0, 0], [0, 1e-7, 1e-7]]), []

    class Watching(catalog.LEARNERS[name]):
        def model_batch(self, posterior, sampler, replicas, step, attempt):
            seen.extend(models := super().model_batch(posterior, sampler, replicas, step, attempt))
            seen.extend([*posterior.describe(replicas)[0], *posterior.sample(replicas, sampler, step, 5)])
            return models

    learner = {"name": Watching, "prior_mean": stated, "prior_std": std}
    with pytest.warns(UserWarning, match=r"fixes entry \[1, 2\] of \[A B\] at 0.10082, .* 0.05041 .* 1 more"):
        run_one(PENDULUM, {"learner": learner, "replicas": 2, "horizon": 100})
    assert all(np.array_equal(model[std == 0], stated[std == 0]) for model in seen)
    assert seen[-1][1, 2] > 0 > stated[1, 2], "the entries that may move have moved"


def test_a_sure_and_wrong_entry_is_outgrown_beside_wide_and_exact_ones():
    learner = {"prior_mean": TRUTH * [[1, 1, 1], [1, 1, -1]], "prior_std": [[0, 0, 1], [0, 0.1, 1e-7]]}
    arm = run_one(PENDULUM, {"learner": learner, "horizon": 2_000})
    assert np.quantile(late_rate(arm), 0.9) < 0.1


@pytest.mark.parametrize("name", LEARNERS)
def test_a_prior_that_is_all_exact_plays_the_optimum(name):
    changes = {"learner": {"name": name, "prior_mean": TRUTH, "prior_std": 0}, "replicas": 2, "horizon": 50}
    assert run_one(PENDULUM, changes)["excess"].max() < 1e-15


def test_knowing_the_structure_lowers_the_cost():
    study = alone(500, 50, **CART)
    without, with_it = (np.median(run_one(study, {"learner": prior})["excess"][:, -1]) for prior in ({}, CART_PRIOR))
    assert with_it < without / 2


QUIET_PLANTS = {  # the first state is the one without noise
    "position": CART | {"Q": np.diag([1, 0])},
    "actuator": {"A": [[0.7, 0], [0.2, 0.95]], "B": [0.3, 0], "noise": np.diag([0, 1e-2]), "Q": np.diag([0, 10])},
    "pushed": {"A": [[1, 0.5], [0, 1]], "B": KICK[:2], "noise": np.outer(KICK[:2], KICK[:2]), "Q": np.eye(2)},
}


def in_unit(plant, unit):
    x = np.array([unit, 1])
    A, B, Q, W = (np.array(plant[key]) for key in ("A", "B", "Q", "noise"))
    return {"A": A * np.outer(x, 1 / x), "B": B * x, "Q": Q / np.outer(x, x), "noise": W * np.outer(x, x)}


@pytest.mark.parametrize("name", ["recommended", "ts-marl", "optimistic", "certainty-equivalence"])
@pytest.mark.parametrize("has_prior", [False, True])
@pytest.mark.parametrize("plant", QUIET_PLANTS)
def test_a_plant_with_singular_noise_is_learned_alike_in_any_unit(plant, has_prior, name):
    arms = []
    for unit in (1, 3e-7, 7e5):
        scaled, learner = in_unit(QUIET_PLANTS[plant], unit), {"name": name}
        if has_prior:
            theta = np.column_stack([scaled["A"], scaled["B"]])
            learner |= {"prior_mean": theta * [[1, 1, 1.3], [1, 0.9, 1.3]], "prior_std": theta * [[0, 0, 1], [0, 1, 1]]}
        arms.append(run_one(alone(600, 5, **scaled), {"learner": learner}))
    assert np.median(late_rate(arms[0])) < 0.2
    for other in arms[1:]:
        np.testing.assert_allclose(other["excess"], arms[0]["excess"], rtol=1e-4, atol=1e-12)


def test_a_truck_whose_engine_has_no_noise_reaches_its_speed_alike_in_newtons_and_kilonewtons():
    regrets = []
    for unit in (1, 1e-3):
        plant = {"A": [[0.8, 0], [3.3e-6, 0.9995]], "B": [0.2, 0], "noise": np.diag([0, 1e-4]), "Q": np.diag([0, 1])}
        plant = in_unit(plant, unit) | {"R": 1e-9, "x0": [0, 24], "setpoint": [0, 25], "offset": [0, -0.005]}
        arm = run_one(alone(2_000, 5, **plant, input_limits=[-2e4, 2e4]))
        regrets.append(arm["regret"][:, -1])
    late = [np.diff(arm[name][:, [np.searchsorted(arm["steps"], 1_000), -1]]) for name in ("regret", "cost")]
    assert np.median(late[0] / late[1]) < 0.1
    np.testing.assert_allclose(*regrets, rtol=1e-4)


def test_a_learners_own_estimator_keeps_the_exact_entries():
    arm = run_one(alone(200, 2, **CART), {"learner": CART_PRIOR | {"name": Forgetting}})
    assert (arm["model"][:, 0] == [1, 0.1, 0]).all() and not arm["model_std"][:, 0].any()
    np.testing.assert_allclose(arm["model"][:, 1], [[0, 0.95, 0.1]] * 2, atol=0.05)


def test_a_checkpoint_holds_what_was_added_to_the_entries():
    study = alone(9, 1, A=0.9, B=2) | {"learner": {"prior_mean": [0.9, -2], "prior_std": [0, 1e-6]}}
    with pytest.warns(UserWarning, match="fixes entry .1, 1. .* at 0.9, but the plant's is 0.5"):
        run_one(study, {"changes": [{"at": 5, "A": 0.5}]})
    agent, blank = (job_of(study).agents[0]() for _ in range(2))
    control(agent, [2.0] * 200)
    blank.restore(agent.state())
    np.testing.assert_allclose(blank.posterior.describe(FIRST)[0], [[[0.9, 2]]], atol=0.2)


def test_plants_are_drawn_with_their_exact_entries():
    thetas = run_one(alone(1, 200, **CART, draw="prior"), {"learner": CART_PRIOR})["theta"]
    assert (thetas[:, 0] == [1, 0.1, 0]).all()
    np.testing.assert_allclose(thetas[:, 1].std(axis=0), [0, 0.2, 0.3], rtol=0.2)


def test_the_entries_survive_packing_batches_and_beacons_and_an_agent_may_have_its_own():
    study = alone(60, 4, **CART) | {"known": [{"A": 0.9, "B": 1, "A1": [1, 0]}]}
    study["learner"] = {"prior_mean": [[1, 0.1, 0], [0, 1, -0.1]], "prior_std": [[0, 0, 0], [0, 0.2, 1e-4]]}
    changes = [{}, {"runtime.batch": 1}, {"runtime.agents_per_actor": 2}, {"learner.beacon": 1}]
    assert len({digest(study, change) for change in changes}) == 1
    agents = [{"agent": 2, "prior_cov": 1}], [{"agent": 2, "prior_std": 1}]
    assert [run_one(study, {"agents": tables}).summary["disagreed"] for tables in ([], *agents)] == [0, 4, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learner": {"prior_std": 1, "prior_cov": 1}}, "learner.prior_std: prior_cov says"),
        ({"agents": [{"agent": 1, "prior_std": 1, "prior_cov": 1}]}, "agents.0.prior_std: prior_cov says"),
        ({"learner.prior_std": [[0, 0, 0], [0, -1, 0]]}, r"learner.prior_std: entry \[2, 2\] is -1"),
        ({"learner.prior_std": np.ones((3, 2))}, "must be 2 x 3, like .A B.. Transpose it"),
        ({"unknown.draw": "prior"}, "unknown.draw: state 1 has no noise"),
        ({"unknown": {"A": np.eye(20), "B": np.eye(20), "noise": np.ones((20, 20))}}, "ties 20 states together"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(coseed.InputError, match=message):
        run_one(alone(1, 1, **CART), changes)
