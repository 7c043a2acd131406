"""Estimates with 95% intervals. Replicas run along the first axis, and a diverged one is +infinity.

An interval is an array whose first axis is (low, high). NaN stands for what cannot be estimated.
"""

import warnings
from functools import cache
from typing import Any

import numpy as np
from scipy import stats

from coseed.runtime.arrays import Floats, Ints

QUANTILES = (0.05, 0.25, 0.75, 0.95)
_TAIL = 0.025
_RESAMPLES = 1_999
_FEWEST_TO_RESAMPLE = 10
_MOST_TO_RESAMPLE = 200
_GROWTH_WINDOWS = np.geomspace(0.1, 1, 5)  # their edges, as shares of the horizon
_SHORTEST_FOR_GROWTH = 20


def quantile(ordered: Floats, share: float) -> Floats:
    """Of sorted values. NumPy's own interpolation gives NaN next to an infinity."""
    place = share * (len(ordered) - 1)
    below, weight = int(place), place % 1
    with np.errstate(invalid="ignore"):
        value: Floats = (1 - weight) * ordered[below] + weight * ordered[below + 1] if weight else ordered[below]
    return value


@cache
def _median_rank(count: int) -> int:
    return int(stats.binom.ppf(_TAIL, count, 0.5))


def median_with_interval(values: Floats) -> tuple[Floats, Floats]:
    """The interval lies between two order statistics, and holds for any distribution. It needs six replicas."""
    ordered, rank = np.sort(values, axis=0), _median_rank(len(values))
    interval = ordered[[rank - 1, -rank]] if rank else np.full((2, *values.shape[1:]), np.nan)
    return quantile(ordered, 0.5), interval


def is_lopsided(heads: int, tails: int) -> bool:
    """Whether a fair coin is unlikely to fall so unevenly: the sign test."""
    return min(heads, tails) < _median_rank(heads + tails)


@cache
def _student(count: int) -> tuple[float, float]:
    """Student's quantile, and the level at which a bootstrap interval of normal data is as wide as his."""
    t = stats.t.isf(_TAIL, count - 1)
    return t, 1 - 2 * stats.norm.sf(t * np.sqrt(count / (count - 1)))


def _bootstrap(deviations: Floats) -> Floats:
    """The BCa interval for the mean of each column. Many replicas are first pooled into independent blocks."""
    if len(deviations) > _MOST_TO_RESAMPLE:
        starts = np.arange(_MOST_TO_RESAMPLE) * len(deviations) // _MOST_TO_RESAMPLE
        deviations = np.add.reduceat(deviations, starts) * (_MOST_TO_RESAMPLE / len(deviations))
    count = len(deviations)

    def means(picks: Ints, axis: int) -> Floats:  # counting the picks makes all columns one matrix product
        rows = picks.reshape(-1, picks.shape[axis])
        times = np.bincount((rows + count * np.arange(len(rows))[:, None]).ravel(), minlength=count * len(rows))
        totals: Floats = deviations.T @ times.reshape(-1, count).T
        return totals.reshape(-1, *picks.shape[:-1]) / int(picks.shape[axis])

    with warnings.catch_warnings(action="ignore", category=stats.DegenerateDataWarning):
        found = stats.bootstrap(
            (np.arange(count),), means, n_resamples=_RESAMPLES, confidence_level=_student(count)[1], rng=0
        )
    return np.array(found.confidence_interval)


def mean_with_interval(values: Floats, *, cautious: bool = False) -> tuple[Floats, Floats]:
    """A bootstrap interval, or Student's for a few replicas.

    `cautious` takes the wider of the two at each end. It suits differences, whose outliers may have either sign.
    """
    count, columns = len(values), values.reshape(len(values), -1)
    interval = np.full((2, columns.shape[1]), np.nan)
    with np.errstate(invalid="ignore"):
        mean = columns.mean(axis=0)
        spread = np.ptp(columns, axis=0)
    if count > 1:
        interval[:, spread == 0] = mean[spread == 0]
    if (varied := np.isfinite(spread) & (spread > 0)).any():
        deviations = (columns[:, varied] - mean[varied]) / spread[varied]  # scaled, since BCa cubes them
        reach = np.outer([-1, 1], _student(count)[0] * deviations.std(axis=0, ddof=1) / np.sqrt(count))
        if count >= _FEWEST_TO_RESAMPLE:
            found = _bootstrap(deviations)
            reach = np.array([np.fmin(found[0], reach[0]), np.fmax(found[1], reach[1])]) if cautious else found
        interval[:, varied] = mean[varied] + reach * spread[varied]
    return mean.reshape(values.shape[1:]), interval.reshape(2, *values.shape[1:])


def _known(interval: Floats) -> list[float] | None:
    return None if np.isnan(interval).any() else list(interval.tolist())


def _centres(mean: Any, interval: Floats, values: Floats) -> dict[str, Any]:
    median, around = median_with_interval(values)
    return {"mean": float(mean), "ci95": _known(interval), "median": float(median), "median_ci95": _known(around)}


def describe(values: Floats) -> list[dict[str, Any]]:
    """The centres, their intervals and the quantiles of each column."""
    means, intervals = mean_with_interval(values)
    described = []
    for column, mean, interval in zip(np.sort(values, axis=0).T, means, intervals.T, strict=True):
        finite = column[np.isfinite(column)]
        extras = {
            "mean_finite": float(finite.mean()) if len(finite) else None,
            "quantiles": {str(share): float(quantile(column, share)) for share in QUANTILES},
        }
        described.append(_centres(mean, interval, column) | extras)
    return described


def _influence_on_log_mean(values: Floats) -> Floats:
    """The jackknife's pseudo-values, centred. Unlike a derivative, they grow when one replica makes the whole mean."""
    with np.errstate(all="ignore"):
        pseudo = -(len(values) - 1) * np.log1p(-values / values.sum(axis=0))
        centred: Floats = pseudo - pseudo.mean(axis=0)
    return centred


def growth(steps: Ints, curves: Floats, round_off: float = 0.0) -> dict[str, Any]:
    """The exponent b with which the mean curve grows like a + c t^b over the last nine tenths of the run.

    It is fitted to what is gained in each window, so that the early transient a does not bias it. A window that gains
    no more than `round_off` has no growth.
    """
    unknown = {"exponent": None, "ci95": None}
    if steps[-1] < _SHORTEST_FOR_GROWTH or not np.isfinite(curves[:, -1]).all():
        return unknown
    places = np.interp(_GROWTH_WINDOWS * steps[-1], steps, np.arange(len(steps)))
    before, after = curves[:, np.floor(places).astype(int)], curves[:, np.ceil(places).astype(int)]
    gains = np.diff(before + places % 1 * (after - before), axis=1)
    means = gains.mean(axis=0)
    if means.min() <= round_off:
        return unknown
    times = np.log(_GROWTH_WINDOWS[1:]) - np.log(_GROWTH_WINDOWS[1:]).mean()
    weights = times / (times @ times)
    exponent = float(np.log(means) @ weights)
    influence = _influence_on_log_mean(gains) @ weights
    return {"exponent": exponent, "ci95": _known(exponent + mean_with_interval(influence, cautious=True)[1])}


def paired(values: Floats, references: Floats) -> list[dict[str, Any]]:
    """Each column's difference from its reference, and its ratio to it, replica by replica.

    The ratio's `mean` is the ratio of the means. A replica that diverged in both arms is a tie.
    """
    tied = values == references
    with np.errstate(all="ignore"):
        means, reference_means = values.mean(axis=0), references.mean(axis=0)
        influences = _influence_on_log_mean(values) - _influence_on_log_mean(references)
        centres, intervals = mean_with_interval(np.hstack([values - references, influences]), cautious=True)
        intervals, log_intervals = np.split(intervals.T, 2)
        differences = np.where(tied, 0.0, values - references)
        signed = (values < 0).any(axis=0) | (references < 0).any(axis=0)
        ratios = np.where(signed, np.nan, np.where(tied, 1.0, values / references))
        usable = (means > 0) & (reference_means > 0) & np.isfinite(means + reference_means)
        of_means = np.where(usable, means / reference_means, np.nan)
        return [
            {
                "difference": _centres(centres[k], intervals[k], differences[:, k]),
                "ratio": _centres(of_means[k], of_means[k] * np.exp(log_intervals[k]), ratios[:, k]),
            }
            for k in range(values.shape[1])
        ]
