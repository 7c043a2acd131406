"""Estimates against NumPy and SciPy, and intervals against the truth of made-up data."""

import numpy as np
import pytest
from scipy import stats

from coseed.analysis.statistics import describe, mean_at_least, median_with_interval, paired, ruin, sign_test

TRIALS = 2_000  # a coverage of 95% is then measured to within 1.5%, at three standard errors


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def coverage(intervals, truth):
    low, high = intervals
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("count", [1, 2, 5, 10, 50, 500])
def test_the_bound_on_a_mean_holds_whatever_the_tails(rng, count):
    size = count, TRIALS
    for values, mean in (
        (rng.pareto(1.1, size), 10),
        (rng.uniform(size=size), 0.5),
        (rng.uniform(size=size) < 0.04, 0.04),
    ):
        assert np.mean(mean_at_least(values.astype(float)) <= mean) > 0.945


def test_the_bound_on_a_mean_is_markovs_for_one_replica_and_binomial_for_two_outcomes():
    assert mean_at_least(np.array([40.0])) == pytest.approx(40 * 0.05)
    chance = stats.binomtest(7, 100, alternative="greater").proportion_ci(1 - 0.05 / 100).low
    assert mean_at_least(np.repeat([0.0, 4_000], [93, 7])) == pytest.approx(4_000 * chance)


def test_ruined_replicas_are_counted_even_where_the_median_is_zero():
    found = ruin(np.repeat([0, 51.4, 4_000, np.inf], [60, 33, 6, 1]), optimal_total=6_000)
    assert (found["replicas"], found["above"]) == (7, 60)
    found = ruin(np.repeat([50, 400, 4_000], [90, 3, 7]), optimal_total=6_000)
    assert (found["replicas"], found["above"]) == (7, 500)
    assert found["share_ci95"] == pytest.approx(stats.binomtest(7, 100).proportion_ci())


@pytest.mark.parametrize("count", [6, 50, 500])
def test_the_interval_of_the_ruined_share_covers(rng, count):
    intervals = [ruin(values, 0)["share_ci95"] for values in rng.lognormal(0, 2, (300, count))]
    assert coverage(np.transpose(intervals), stats.norm.sf(np.log(10) / 2)) > 0.95


@pytest.mark.parametrize("count", [6, 7, 50, 501])
def test_the_interval_of_a_median_covers_whatever_the_tails(rng, count):
    values = rng.standard_cauchy((count, TRIALS))
    medians, intervals = median_with_interval(values)
    assert medians == pytest.approx(np.median(values, axis=0))
    assert 0.94 < coverage(intervals, 0) < 0.995
    assert tuple(intervals[:, 0]) == stats.quantile_test(values[:, 0]).confidence_interval()


def test_the_sign_test_is_scipys():
    assert sign_test(0, 0) == 1
    for heads, tails in np.ndindex(8, 8):
        assert sign_test(heads + 1, tails) == pytest.approx(stats.binomtest(heads + 1, heads + 1 + tails).pvalue)


def test_quantiles_are_numpys_and_a_mean_has_no_interval(rng):
    values = rng.lognormal(size=37)
    found = describe(values, signed=False)
    assert found["quantiles"] == pytest.approx({key: np.quantile(values, float(key)) for key in found["quantiles"]})
    assert (found["mean"], found["ci95"], found["worst"]) == (values.mean(), None, values.max())
    assert 0 < found["mean_at_least"] < values.mean()
    assert describe(values, signed=True)["mean_at_least"] is None


@pytest.mark.filterwarnings("error")
def test_a_diverged_replica_counts_as_infinite():
    found = describe(np.array([1.0, 2, 3, 4, 5, np.inf, np.inf]), signed=False)
    assert (found["mean"], found["mean_at_least"], found["mean_finite"]) == (np.inf, np.inf, 3)
    assert (found["median"], found["median_ci95"]) == (4, [1, np.inf])
    assert (found["quantiles"]["0.25"], found["quantiles"]["0.75"]) == (2.5, np.inf)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7.0], (7, None, 7, None, 7)),
        ([7.0] * 20, (7, None, 7, [7, 7], 7)),
        ([np.inf] * 20, (np.inf, None, np.inf, [np.inf, np.inf], None)),
    ],
)
def test_data_without_spread(values, expected):
    found = describe(np.array(values), signed=False)
    assert tuple(found[key] for key in ("mean", "ci95", "median", "median_ci95", "mean_finite")) == expected


def test_paired_intervals_cover_and_gain_from_the_pairing(rng):
    references = rng.lognormal(0, 0.7, (TRIALS, 50))
    values = references * 1.5 * rng.lognormal(0, 0.1, references.shape)
    intervals = np.transpose([pair["ratio"]["median_ci95"] for pair in map(paired, values, references)])
    assert 0.94 < coverage(intervals, 1.5) < 0.98
    assert np.ptp(intervals[:, 0]) < np.ptp(paired(values[1], references[0])["ratio"]["median_ci95"]) / 4


def test_a_ratio_of_signed_values_is_not_given():
    found = paired(np.arange(-9.0, 3), np.ones(12))
    assert np.isnan([found["ratio"]["mean"], found["ratio"]["median"]]).all()
    assert found["difference"]["median"] == -4.5
