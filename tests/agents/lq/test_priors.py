"""The default learner trusts a prior that is right, and outgrows one that is not."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal

from coseed.agents.lq.learners.recommended import Recommended
from tests.agents.lq.test_units import alone
from tests.lq_studies import definite, digest, run_one

TRUTH = np.array([[1.0246, 0.05041, 0.001255], [0.988, 1.0246, 0.05041]])
PENDULUM = alone(500, A=TRUTH[:, :2], B=TRUTH[:, 2], noise=[[1e-6, 0], [0, 1e-4]], x0=[0.1, 0])


def late_rate(arm):
    """Each replica's excess cost a step in the second half, as a share of J."""
    steps, excess = arm["steps"], arm["excess"]
    half = np.searchsorted(steps, steps[-1] // 2)
    return (excess[:, -1] - excess[:, half]) / (steps[-1] - steps[half]) / arm.summary["optimal_cost"]


@pytest.mark.parametrize("name", ["recommended", "certainty-equivalence"])
def test_a_prior_that_is_sure_and_right_costs_next_to_nothing(name):
    changes = {"learner": {"name": name, "prior_mean": TRUTH, "prior_cov": 1e-14}, "replicas": 200}
    assert run_one(PENDULUM, changes)["excess"].max() < 1e-6


def test_knowing_b_exactly_lowers_the_median_and_does_not_ruin_the_mean():
    """A room and its wall, in K and W. The wall's mode is barely reached, and at first it may look unstable."""
    plant = {"A": [[-1 / 1800, 1 / 2400], [1 / 30_000, -1 / 25_000]], "B": [2e-6, 0], "sample_time": 300}
    room = alone(1000, **plant, Q=[[1, 0], [0, 0]], R=1e-6, noise=[[2.5e-3, 0], [0, 1e-4]]) | {"replicas": 200}
    nothing = run_one(room)
    prior = {"prior_mean": nothing["theta"][0] * [0, 0, 1], "prior_cov": np.diag([0.52, 13, 1e-16])}
    without, with_b = (arm["excess"][:, -1] for arm in (nothing, run_one(room, {"learner": prior})))
    assert np.median(with_b) < np.median(without) and with_b.mean() < 2 * without.mean()


def test_a_rough_datasheet_helps():
    room = alone(1000, A=0.988, B=3e-5, Q=4, R=1e-6, noise=0.01) | {"replicas": 100}
    datasheet = {"prior_mean": [0.98, 4e-5], "prior_cov": np.diag([0.02, 2.5e-5]) ** 2}
    without, with_it = (run_one(room, {"learner": prior}).summary["excess"]["median"] for prior in ({}, datasheet))
    assert with_it < without / 2


def test_certainty_equivalence_probes_less_the_surer_it_is():
    changes = {"learner.name": "certainty-equivalence", "learner.prior_mean": TRUTH, "unknown.x0": 0}
    changes |= {"horizon": 1, "record.trace": [0]}
    first = [run_one(PENDULUM, changes | {"learner.prior_cov": cov})["trace_u"].item() for cov in (1e-3, 1e-6, 1e-14)]
    assert 0.1 > abs(first[0]) > 10 * abs(first[1]) > 1e4 * abs(first[2]) > 0


@pytest.mark.parametrize(
    "mean", [0, TRUTH * [1, 1, -1], TRUTH * [1, 1, 5], TRUTH * [1, 1, 0], TRUTH * [[1], [0.5]]], ids=range(5)
)
def test_a_prior_that_is_sure_and_wrong_is_outgrown(mean):
    arm = run_one(PENDULUM, {"learner": {"prior_mean": mean, "prior_cov": 1e-14}, "horizon": 4_000})
    assert arm.summary["diverged"] == 0
    assert np.quantile(late_rate(arm), 0.9) < 0.1


@pytest.mark.parametrize(
    ("unknown", "prior"),
    [
        ({"A": 0.998, "B": 1e4, "Q": 1e-6, "R": 1e5, "noise": 100}, {"prior_cov": 1}),
        ({"A": 0.9, "B": 1}, {"prior_mean": [0.9, 0], "prior_cov": 1e-12}),
        ({"A": [[1, 0.5], [0, 1]], "B": [0, 1], "R": 1e-8}, {}),
        ({"A": [[1, 0.1], [0, 0.95]], "B": [0.005, 0.1], "noise": [[1e-10, 0], [0, 1e-3]], "R": 0.1}, {}),
    ],
    ids=["megawatts", "no effect", "cheap input", "quiet state"],
)
def test_a_prior_that_is_too_tight_is_outgrown(unknown, prior):
    arm = run_one(alone(10_000, **unknown), {"learner": prior})
    assert arm.summary["diverged"] == 0
    assert np.median(late_rate(arm)) < 0.2


def test_a_widened_column_gets_the_variance_that_makes_the_data_most_likely():
    """B is a thousand times what the prior allows. The posterior is checked against the normal equations."""
    W, seen = definite(np.random.default_rng(0), 2), {}

    class Watching(Recommended):
        def gain(self, episode):
            seen.update(step=episode.step, mean=episode.mean, cov=episode.cov, added=episode.notes["added"])
            return episode.gain

        def model_batch(self, *arguments):
            self.probes[:] = [[1e-3]]
            return super().model_batch(*arguments)

    study = alone(12, 1, A=[[0.5, 0.2], [0, 0.3]], B=[2e3, -1e3], noise=W)
    arm = run_one(study, {"learner.name": Watching, "record.trace": [0]})
    x, u = arm["trace_x"][0, : seen["step"]], arm["trace_u"][0, : seen["step"]]
    Z, w = np.hstack([x, u])[:-1], np.trace(W) / 2
    natural = w / np.array([*np.diag(W), w])
    prior = natural + seen["added"]
    np.testing.assert_allclose(seen["cov"], np.linalg.inv(np.diag(1 / prior) + Z.T @ Z / w), rtol=1e-6)
    np.testing.assert_allclose(seen["mean"], x[1:].T @ Z / w @ seen["cov"], rtol=1e-6)

    def misfit(log_variance):
        steps = np.eye(len(Z)) + Z * [*prior[:2], np.exp(log_variance)] @ Z.T / w
        return -multivariate_normal(cov=np.kron(steps, W)).logpdf(x[1:].ravel())

    assert prior[2] == pytest.approx(np.exp(minimize_scalar(misfit, bounds=(5, 18)).x), rel=1e-3)


def test_an_input_of_unknown_effect_starts_small_and_grows_by_degrees():
    arm = run_one(alone(15, 1, A=3, B=1, R=4, x0=1e3), {"record.trace": [0]})
    u = abs(arm["trace_u"][0, :, 0])
    assert u[0] == pytest.approx(1e-4 / 2), "the natural unit is sqrt(QW / R)"
    past = np.sqrt(np.cumsum(u**2)[:-1])
    assert (u[1:] <= 3.001 * np.maximum(8 * past, np.minimum(70 * past, 0.25))).all(), "the gain's part, and the probe"
    assert u.max() > 1e4


@pytest.mark.parametrize("R", 10.0 ** -np.arange(15))
def test_no_price_of_control_makes_the_first_inputs_ruinous(R):
    """An input of one natural unit would cost 1 / R, and a step of the optimal law costs about 1."""
    excess = run_one(alone(50, 100, A=0.9, B=1, R=R))["excess"][:, -1]
    assert np.isfinite(excess).all()
    assert np.median(excess) < max(1e5, 1e-7 / R)


def test_a_strong_input_is_not_mistaken_for_an_unstable_plant():
    assert np.quantile(run_one(alone(100, 500, A=0.9, B=1, R=0.01))["excess"][:, -1], 0.9) < 500


def test_a_widening_that_proves_needless_is_taken_back():
    seen = []

    class Watching(Recommended):
        def gain_batch(self, posterior, sampler, replicas, step, planner):
            variances = np.sum(posterior.describe(replicas)[1][:, :, 1] ** 2, axis=1)
            seen.extend(zip(replicas, self.notes["added"][replicas, 1], variances, strict=True))
            return super().gain_batch(posterior, sampler, replicas, step, planner)

    run_one(alone(6, 500, A=0.5, B=0.1), {"learner.name": Watching})
    widened = {replica for replica, added, _ in seen if added > 1}
    later = [variance for replica, added, variance in seen if replica in widened and not added]
    assert len(later) > 2 * len(widened) > 0
    assert max(later) < 1.001, "the natural variance"


@pytest.mark.parametrize("R", [1e-8, 1e-14])
def test_round_off_in_the_posterior_does_not_stop_the_run(R):
    A = [[-1 / 62, 0, 1 / 23, 0], [0, -1 / 90, 0, 1 / 30], [0, 0, -1 / 23, 0], [0, 0, 0, -1 / 30]]
    B, Q = [[250, 0], [0, 190], [0, 143], [94, 0]], np.diag([1e4, 1e4, 0, 0])
    arm = run_one(alone(100, A=A, B=B, sample_time=2, Q=Q, R=R, noise=1e-6), {"diverge_at": 1e30})
    assert np.isfinite(arm["excess"]).all()


def test_a_widened_prior_survives_packing_batches_and_checkpoints():
    study = alone(60, 4, A=[[1, 0.5], [0, 1]], B=[0, 1], R=1e-6) | {"known": [{"A": 0.9, "B": 1, "A1": [1, 0]}]}
    changes = [{}, {"runtime.batch": 1}, {"runtime.agents_per_actor": 2}, {"learner.beacon": 1}]
    assert len({digest(study, change) for change in changes}) == 1
