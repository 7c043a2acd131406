import numpy as np
import pytest

from coseed.agents.lq.config import Prior
from coseed.agents.lq.inbox import Regression
from coseed.agents.lq.posterior import Posterior
from coseed.agents.lq.rotations import absorb
from coseed.numerics.keys import derive_keys
from coseed.runtime.sampler import Sampler
from tests.lq_studies import definite

FIRST = np.zeros(1, np.int64)


def posterior_of(prior, replicas):
    d, p = prior.mean.shape
    return Posterior(prior, Regression.empty(replicas, d, p - d))


def learn(posterior, z, target):
    rows, weight = np.concatenate([target, z], dtype=float)[None], np.array([1 / posterior.noise_level])
    absorb(posterior.factors, posterior.weights, FIRST, rows, weight)
    return weight[0] * posterior.noise_level


def moments(posterior):
    (mean,), (spread,) = posterior.describe(FIRST)
    return mean, spread.T @ spread


def test_updates_equal_bayesian_regression():
    rng = np.random.default_rng(0)
    prior = Prior(rng.normal(size=(2, 5)), definite(rng, 5), definite(rng, 2))
    posterior, w = posterior_of(prior, 1), np.trace(prior.noise) / 2
    Z, X = rng.normal(size=(30, 5)), rng.normal(size=(30, 2))
    shrinkage = np.prod([learn(posterior, z, x) for z, x in zip(Z, X, strict=True)])
    cov = np.linalg.inv(np.linalg.inv(prior.cov) + Z.T @ Z / w)
    np.testing.assert_allclose(moments(posterior)[1], cov, atol=1e-13)
    np.testing.assert_allclose(moments(posterior)[0], (prior.mean @ np.linalg.inv(prior.cov) + X.T @ Z / w) @ cov)
    assert shrinkage == pytest.approx(np.linalg.det(cov) / np.linalg.det(prior.cov))


def test_samples_are_matrix_normal():
    rng, count = np.random.default_rng(1), 40_000
    prior = Prior(rng.normal(size=(2, 3)), definite(rng, 3), 7 * definite(rng, 2))
    samples = posterior_of(prior, count).sample(np.arange(count), Sampler(derive_keys(0, range(count), "test")), 1, 0)
    expected = np.kron(prior.noise / (np.trace(prior.noise) / 2), prior.cov)
    np.testing.assert_allclose(samples.mean(0), prior.mean, atol=0.03)
    np.testing.assert_allclose(np.cov(samples.reshape(count, -1).T), expected, atol=0.03 * expected.max())


def test_trap_covariance_stays_definite_after_huge_regressors():
    posterior = posterior_of(Prior(np.zeros((1, 2)), np.eye(2), np.eye(1)), 1)
    for z in ([1e9, 2e9], [3e9, 1e9]):
        learn(posterior, z, [0])
    np.testing.assert_allclose(moments(posterior)[1], [[2e-19, -2e-19], [-2e-19, 4e-19]], rtol=1e-12)


TRAP_NORMALS = np.random.Generator(np.random.PCG64(0)).standard_normal(6)


def test_trap_a_sample_is_the_cholesky_factor_times_normals():
    posterior, sampler = (
        posterior_of(Prior(np.zeros((1, 6)), np.eye(6), np.eye(1)), 1),
        Sampler(derive_keys(0, [0], "")),
    )
    learn(posterior, np.ones(6), [0])
    factor = posterior.describe(FIRST)[1][0].T
    expected = [0.11640356583711034, -0.13999528360748872, 0.5775297758427815]
    expected += [-0.047638348203604616, -0.6061387816500114, 0.3056058512606252]
    np.testing.assert_allclose(factor @ TRAP_NORMALS, expected, rtol=1e-13)
    np.testing.assert_allclose(posterior.sample(FIRST, sampler, 1, 0)[0, 0], factor @ sampler.normals(0, 6, 1))


@pytest.mark.parametrize("variances", [[1 + 1e-12, 1], [1, 1 + 1e-12]])
def test_trap_a_sample_is_continuous_in_the_covariance(variances):
    posterior = posterior_of(Prior(np.zeros((1, 2)), np.diag(variances), np.eye(1)), 1)
    sampler = Sampler(derive_keys(0, [0], ""))
    np.testing.assert_allclose(posterior.sample(FIRST, sampler, 1, 0)[0, 0], sampler.normals(0, 2, 1), rtol=1e-11)
