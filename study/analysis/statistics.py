"""Estimates with 95% intervals. Replicas run along the first axis, and a diverged one is +infinity.

Everything here rests on ranks and counts, so it holds whatever the distribution. A mean has no such interval: a replica
too rare to have been seen can make all of it. An interval is an array whose first axis is (low, high), and NaN stands
for what cannot be estimated. SciPy is imported on first use, since refusing a bad study must not wait for it.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

import numpy as np

from coseed.attrdict import AttrDict
from coseed.numerics.arrays import Floats, Ints, Mask

QUANTILES = (0.05, 0.25, 0.75, 0.95)
RISK = 0.05
LAST_DIGITS = 1e-14  # the share of the optimal policy's total cost that may be round-off
SHARE_THAT_MATTERS = 0.01  # of the same
_RUINED_OVER_MEDIAN = 10


class Centre(AttrDict):
    """The mean and the median of a quantity over the replicas.

    Attributes
    ----------
    mean
        The mean over the replicas that ran. Of a ratio, it is the ratio of the means.
    ci95
        Always None. No interval holds for a mean, since a replica too rare to have been seen can make most of it.
    median
        The median. A ratio has none if a replica's value is negative.
    median_ci95
        The low and high end of a 95% interval for the median. It needs six replicas.
    """

    mean: float | None
    ci95: None
    median: float | None
    median_ci95: Sequence[float | None] | None


class Estimate(Centre):
    """What a cost came to at the last step, over the replicas. A diverged replica counts as infinite.

    Attributes
    ----------
    mean_at_least
        A 95% lower bound on the true mean. It is None for a cost that can be negative, such as LQ regret.
    mean_finite
        The mean over the replicas that did not diverge.
    quantiles
        The quantiles "0.05", "0.25", "0.75" and "0.95".
    worst
        The highest value of any replica.
    """

    mean_at_least: float | None
    mean_finite: float | None
    quantiles: dict[str, float | None]
    worst: float | None


class Ruin(AttrDict):
    """The replicas that diverged, or cost over 10 times the median and over 1% of the optimal total cost.

    It goes by the excess cost or, for switching, the regret. Without an exact optimum it goes by the plain cost.

    Attributes
    ----------
    replicas
        How many there are.
    above
        The threshold on the cost.
    share_ci95
        A 95% interval for the chance that a replica is ruined. It needs six replicas.
    """

    replicas: int
    above: float | None
    share_ci95: list[float] | None


class Paired(AttrDict):
    """One arm's cost against another's, replica by replica.

    Attributes
    ----------
    difference
        The arm's cost less the reference's.
    ratio
        The arm's cost over the reference's.
    """

    difference: Centre
    ratio: Centre


def quantile(ordered: Floats, share: float) -> Floats:
    """A quantile of sorted values. NumPy's own interpolation gives NaN next to an infinity."""
    place = share * (len(ordered) - 1)
    below, weight = int(place), place % 1
    with np.errstate(invalid="ignore"):
        value: Floats = (1 - weight) * ordered[below] + weight * ordered[below + 1] if weight else ordered[below]
    return value


@cache
def _median_rank(count: int, risk: float) -> int:
    return bisect_left(range(count // 2), risk, key=lambda heads: sign_test(heads, count - heads))


def median_with_interval(values: Floats, risk: float = RISK) -> tuple[Floats, Floats]:
    """The median, and an interval between two order statistics. It needs six replicas, and more for a lower risk."""
    ordered, count = np.sort(values, axis=0), len(values)
    rank = _median_rank(count, RISK) and max(1, _median_rank(count, risk))
    interval = ordered[[rank - 1, -rank]] if rank else np.full((2, *values.shape[1:]), np.nan)
    return quantile(ordered, 0.5), interval


def sign_test(heads: int, tails: int) -> float:
    """The chance that a fair coin falls at least so unevenly."""
    from scipy.special import betainc  # scipy.stats takes ten times as long to import

    return min(1.0, 2 * float(betainc(max(heads, tails, 1), min(heads, tails) + 1, 0.5)))


def _least_chance(hits: Ints, count: int, risk: float) -> Floats:
    """Clopper and Pearson's lower bound on the chance of what happened `hits` times in `count`."""
    from scipy.special import betaincinv

    return np.where(hits > 0, betaincinv(hits, count - hits + 1, risk), 0.0)


@cache
def _least_chances_to_reach(count: int) -> Floats:
    """Lower bounds on the chance of reaching each of so many sorted values. They share the risk."""
    return _least_chance(np.arange(count, 0, -1), count, RISK / count)


def mean_at_least(values: Floats) -> Floats:
    """A lower bound on the mean of what cannot be negative: the area under a lower bound on its survival function."""
    with np.errstate(invalid="ignore"):
        rises = np.diff(np.sort(values, axis=0), axis=0, prepend=0)
        return np.where(np.isinf(values).any(axis=0), np.inf, _least_chances_to_reach(len(values)) @ rises)


def known(interval: Floats) -> list[float] | None:
    return None if np.isnan(interval).any() else list(interval.tolist())


def _centre(mean: float, values: Floats) -> Centre:
    median, around = median_with_interval(values)
    return Centre(mean=float(mean), ci95=None, median=float(median), median_ci95=known(around))


def describe(values: Floats, *, signed: bool) -> Estimate:
    """The centres and the tails. `signed` says that the measure can be negative, even if no replica's is."""
    ordered, finite = np.sort(values), values[np.isfinite(values)]
    with np.errstate(invalid="ignore"):  # regret is -infinity where only the yardstick diverged
        mean = values.mean()
    return Estimate(
        **_centre(mean, values),
        mean_at_least=None if signed else float(mean_at_least(values)),
        mean_finite=float(finite.mean()) if len(finite) else None,
        quantiles={str(share): float(quantile(ordered, share)) for share in QUANTILES},
        worst=float(ordered[-1]),
    )


def ruin_threshold(median: float | Floats, optimal_total: float) -> float:
    """A cost that is far above the typical replica's, and enough to matter even where that is zero."""
    return float(max(_RUINED_OVER_MEDIAN * float(median), SHARE_THAT_MATTERS * optimal_total))


def is_ruined(values: Floats, threshold: float) -> Mask:
    return (values > threshold) | np.isinf(values)


def ruin(values: Floats, optimal_total: float) -> Ruin:
    """How many replicas are ruined. The interval for their share allows for the doubt about the median, too."""
    count, (median, ends) = len(values), median_with_interval(values)
    threshold, share = ruin_threshold(median, optimal_total), None
    if known(ends):
        most, fewest = (is_ruined(values, ruin_threshold(end, optimal_total)).sum() for end in ends)
        low, not_high = _least_chance(np.array([fewest, count - most]), count, RISK / 2).tolist()
        share = [low, 1 - not_high]
    return Ruin(replicas=int(is_ruined(values, threshold).sum()), above=threshold, share_ci95=share)


def unpaired(values: Floats, references: Floats) -> Paired:
    """The difference and the ratio of two independent samples' medians, and of their means.

    Each median's interval takes half of the risk, so these hold whatever the shapes of the two distributions.
    """
    (ours, our_ends), (theirs, their_ends) = (median_with_interval(each, RISK / 2) for each in (values, references))
    is_enough = _median_rank(min(len(values), len(references)), RISK / 2) > 0
    with np.errstate(all="ignore"):
        tops, bottoms = np.r_[values.mean(), ours, our_ends], np.r_[references.mean(), theirs, their_ends[::-1]]
        ratios = np.where(min(values.min(), references.min()) < 0, np.nan, tops / bottoms)
        centres = [
            Centre(mean=mean, ci95=None, median=median, median_ci95=known(np.array(ends)) if is_enough else None)
            for mean, median, *ends in ((tops - bottoms).tolist(), ratios.tolist())
        ]
    return Paired(difference=centres[0], ratio=centres[1])


def paired(values: Floats, references: Floats) -> Paired:
    """The difference from the reference, and the ratio to it, replica by replica.

    The ratio's `mean` is the ratio of the means. A replica that diverged in both arms is a tie.
    """
    tied, means = values == references, np.array([values.mean(), references.mean()])
    with np.errstate(all="ignore"):
        differences = np.where(tied, 0.0, values - references)
        ratios = np.where(min(values.min(), references.min()) < 0, np.nan, np.where(tied, 1.0, values / references))
        of_means = means[0] / means[1] if means.min() > 0 and np.isfinite(means).all() else np.nan
        return Paired(difference=_centre(means[0] - means[1], differences), ratio=_centre(of_means, ratios))
