"""Estimates against NumPy and SciPy, and intervals against the truth of made-up data."""

import numpy as np
import pytest
from scipy import stats

from coseed.grid import recorded_steps
from coseed.statistics import describe, growth, is_lopsided, mean_with_interval, median_with_interval, paired

TRIALS = 2_000  # a coverage of 95% is then measured to within 1.5%, at three standard errors


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def coverage(intervals, truth):
    low, high = intervals
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("count", [2, 5, 10, 50, 1_050])
def test_the_interval_of_a_normal_mean_covers(rng, count):
    _, intervals = mean_with_interval(rng.normal(1_000, 3, (count, TRIALS)))
    assert 0.93 < coverage(intervals, 1_000) < 0.97


def test_the_interval_of_a_skewed_mean_nearly_covers_and_leans_upward(rng):
    means, intervals = mean_with_interval(rng.lognormal(0, 1, (50, TRIALS)))
    assert 0.9 < coverage(intervals, np.exp(0.5)) < 0.97
    assert np.median((intervals[1] - means) / (means - intervals[0])) > 1.3


@pytest.mark.parametrize("count", [150, 3_010])
def test_the_interval_is_that_of_a_plain_bootstrap(rng, count):
    values = rng.exponential(size=count)
    plain = np.array(stats.bootstrap((values,), np.mean, n_resamples=4_000, batch=500, rng=2).confidence_interval)
    assert mean_with_interval(values)[1] == pytest.approx(plain, abs=0.1 * np.ptp(plain))


@pytest.mark.parametrize("count", [6, 7, 50, 501])
def test_the_interval_of_a_median_covers_whatever_the_tails(rng, count):
    values = rng.standard_cauchy((count, TRIALS))
    medians, intervals = median_with_interval(values)
    assert medians == pytest.approx(np.median(values, axis=0))
    assert 0.94 < coverage(intervals, 0) < 0.995
    assert tuple(intervals[:, 0]) == stats.quantile_test(values[:, 0]).confidence_interval()


def test_the_sign_test_is_scipys():
    for heads, tails in np.ndindex(14, 14):
        assert is_lopsided(heads, tails) == (heads + tails > 0 and stats.binomtest(heads, heads + tails).pvalue < 0.05)


def test_quantiles_are_numpys_and_the_same_data_give_the_same_answer(rng):
    values = rng.lognormal(size=(37, 1))
    (found,) = describe(values)
    assert found["quantiles"] == pytest.approx({key: np.quantile(values, float(key)) for key in found["quantiles"]})
    assert [found] == describe(values.copy())


def test_a_diverged_replica_counts_as_infinite():
    (found,) = describe(np.array([[1.0], [2], [3], [4], [5], [np.inf], [np.inf]]))
    assert (found["mean"], found["ci95"], found["mean_finite"]) == (np.inf, None, 3)
    assert (found["median"], found["median_ci95"]) == (4, [1, np.inf])
    assert (found["quantiles"]["0.25"], found["quantiles"]["0.75"]) == (2.5, np.inf)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7.0], (7, None, 7, None, 7)),
        ([7.0] * 20, (7, [7, 7], 7, [7, 7], 7)),
        ([np.inf] * 20, (np.inf, None, np.inf, [np.inf, np.inf], None)),
    ],
)
def test_data_without_spread(values, expected):
    (found,) = describe(np.array(values)[:, None])
    assert tuple(found[key] for key in ("mean", "ci95", "median", "median_ci95", "mean_finite")) == expected


@pytest.mark.filterwarnings("error")
def test_huge_values_do_not_overflow(rng):
    values = rng.lognormal(size=30)
    assert mean_with_interval(1e200 * values)[1] == pytest.approx(1e200 * mean_with_interval(values)[1])


@pytest.mark.parametrize("exponent", [0.25, 0.5, 1.0])
def test_the_growth_exponent_ignores_an_early_transient(exponent):
    steps = recorded_steps(5_000)
    found = growth(steps, np.array([[1e4], [30]]) + 3 * steps**exponent)
    assert found["exponent"] == pytest.approx(exponent, abs=0.005)


def test_the_interval_of_the_growth_exponent_covers(rng):
    steps = recorded_steps(5_000)
    gains = np.diff(np.sqrt(steps), prepend=0) * rng.exponential(size=(400, 30, len(steps)))
    curves = gains.cumsum(axis=2) * rng.lognormal(0, 0.5, (400, 30, 1))
    assert 0.91 < coverage(np.transpose([growth(steps, study)["ci95"] for study in curves]), 0.5) < 0.99


def test_an_exponent_that_one_replica_makes_is_not_called_sure(rng):
    steps = recorded_steps(5_000)
    curves = np.vstack([1e6 * steps, rng.lognormal(size=(29, 1)) * np.sqrt(steps)])
    found = growth(steps, curves)
    assert found["exponent"] == pytest.approx(1, abs=0.01)
    assert found["ci95"][0] < 0.5


@pytest.mark.parametrize("curves", [np.zeros((3, 100)), np.full((3, 100), np.inf)])
def test_flat_and_diverged_curves_have_no_exponent(curves):
    assert growth(np.arange(1, 101), curves) == {"exponent": None, "ci95": None}


def test_paired_intervals_cover_and_gain_from_the_pairing(rng):
    references = rng.lognormal(0, 0.7, (50, TRIALS))
    values = references * 1.5 * rng.lognormal(0, 0.1, references.shape)
    found, of_means = paired(values, references), 1.5 * np.exp(0.1**2 / 2)

    def intervals(kind, key):
        return np.transpose([pair[kind][key] for pair in found])

    assert 0.93 < coverage(intervals("ratio", "ci95"), of_means) < 0.98
    assert 0.94 < coverage(intervals("ratio", "median_ci95"), 1.5) < 0.98
    assert 0.93 < coverage(intervals("difference", "ci95"), (of_means - 1) * np.exp(0.7**2 / 2)) < 0.98
    unpaired = paired(values[::-1], references)
    assert np.ptp(found[0]["ratio"]["ci95"]) < np.ptp(unpaired[0]["ratio"]["ci95"]) / 4


def test_a_ratio_of_signed_values_is_not_given():
    (found,) = paired(np.arange(-9.0, 3)[:, None], np.ones((12, 1)))
    assert np.isnan([found["ratio"]["mean"], found["ratio"]["median"]]).all()
    assert found["difference"]["median"] == -4.5
