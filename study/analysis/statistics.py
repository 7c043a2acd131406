"""Estimates with 95% intervals. Replicas run along the first axis, and a diverged one is +infinity.

Everything here rests on ranks and counts, so it holds whatever the distribution. A mean has no such interval: a replica
too rare to have been seen can make all of it. An interval is an array whose first axis is (low, high), and NaN stands
for what cannot be estimated.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy import stats

from coseed.numerics.arrays import Floats

QUANTILES = (0.05, 0.25, 0.75, 0.95)
RISK = 0.05
LAST_DIGITS = 1e-14  # the share of the optimal policy's total cost that may be round-off
SHARE_THAT_MATTERS = 0.01  # of the same
_RUINED_OVER_MEDIAN = 10


def quantile(ordered: Floats, share: float) -> Floats:
    """Of sorted values. NumPy's own interpolation gives NaN next to an infinity."""
    place = share * (len(ordered) - 1)
    below, weight = int(place), place % 1
    with np.errstate(invalid="ignore"):
        value: Floats = (1 - weight) * ordered[below] + weight * ordered[below + 1] if weight else ordered[below]
    return value


@cache
def _median_rank(count: int, risk: float) -> int:
    return int(stats.binom.ppf(risk / 2, count, 0.5))


def median_with_interval(values: Floats, risk: float = RISK) -> tuple[Floats, Floats]:
    """The interval lies between two order statistics. It needs six replicas, and more for a lower risk."""
    ordered, count = np.sort(values, axis=0), len(values)
    rank = _median_rank(count, RISK) and max(1, _median_rank(count, risk))
    interval = ordered[[rank - 1, -rank]] if rank else np.full((2, *values.shape[1:]), np.nan)
    return quantile(ordered, 0.5), interval


def sign_test(heads: int, tails: int) -> float:
    """The chance that a fair coin falls at least so unevenly."""
    return min(1.0, 2 * float(stats.binom.cdf(min(heads, tails), heads + tails, 0.5)))


def _least_chance(hits: Any, count: int, risk: float) -> Any:
    """Clopper and Pearson's lower bound on the chance of what happened `hits` times in `count`."""
    return np.nan_to_num(stats.beta.ppf(risk, hits, count - hits + 1))


@cache
def _least_chances_to_reach(count: int) -> Floats:
    """For each of the sorted values. They share the risk, so that all hold at once."""
    chances: Floats = _least_chance(np.arange(count, 0, -1), count, RISK / count)
    return chances


def mean_at_least(values: Floats) -> Floats:
    """A lower bound on the mean of what cannot be negative: the area under a lower bound on its survival function."""
    with np.errstate(invalid="ignore"):
        rises = np.diff(np.sort(values, axis=0), axis=0, prepend=0)
        return np.where(np.isinf(values).any(axis=0), np.inf, _least_chances_to_reach(len(values)) @ rises)


def known(interval: Floats) -> list[float] | None:
    return None if np.isnan(interval).any() else list(interval.tolist())


def _centres(mean: Any, values: Floats) -> dict[str, Any]:
    median, around = median_with_interval(values)
    return {"mean": float(mean), "ci95": None, "median": float(median), "median_ci95": known(around)}


def describe(values: Floats, *, signed: bool) -> dict[str, Any]:
    """The centres and the tails. `signed` says that the measure can be negative, even if no replica's is."""
    ordered, finite = np.sort(values), values[np.isfinite(values)]
    return _centres(values.mean(), values) | {
        "mean_at_least": None if signed else float(mean_at_least(values)),
        "mean_finite": float(finite.mean()) if len(finite) else None,
        "quantiles": {str(share): float(quantile(ordered, share)) for share in QUANTILES},
        "worst": float(ordered[-1]),
    }


def ruin_threshold(median: Any, optimal_total: float) -> float:
    """Far above the typical replica's cost, and enough to matter even where that is zero."""
    return float(max(_RUINED_OVER_MEDIAN * median, SHARE_THAT_MATTERS * optimal_total))


def is_ruined(values: Floats, threshold: float) -> Any:
    return (values > threshold) | np.isinf(values)


def ruin(values: Floats, optimal_total: float) -> dict[str, Any]:
    """How many replicas are ruined. The interval for their share allows for the doubt about the median, too."""
    count, (median, ends) = len(values), median_with_interval(values)
    threshold, share = ruin_threshold(median, optimal_total), None
    if known(ends):
        most, fewest = (is_ruined(values, ruin_threshold(end, optimal_total)).sum() for end in ends)
        low, not_high = _least_chance(np.array([fewest, count - most]), count, RISK / 2).tolist()
        share = [low, 1 - not_high]
    return {"replicas": int(is_ruined(values, threshold).sum()), "above": threshold, "share_ci95": share}


def paired(values: Floats, references: Floats) -> dict[str, Any]:
    """The difference from the reference, and the ratio to it, replica by replica.

    The ratio's `mean` is the ratio of the means. A replica that diverged in both arms is a tie.
    """
    tied, means = values == references, np.array([values.mean(), references.mean()])
    with np.errstate(all="ignore"):
        differences = np.where(tied, 0.0, values - references)
        ratios = np.where(min(values.min(), references.min()) < 0, np.nan, np.where(tied, 1.0, values / references))
        of_means = means[0] / means[1] if means.min() > 0 and np.isfinite(means).all() else np.nan
        return {"difference": _centres(means[0] - means[1], differences), "ratio": _centres(of_means, ratios)}
