"""How fast an arm's cost grows late in the run, and whether the run is long enough to say.

Both counts of replicas go by what each ninth of the run adds, and leave out the first ninth. A replica is *costly*
while it adds more than the optimal policy pays in all.

- A *runaway* is costly in the last ninth, and still speeds up. Either every ninth adds more than the one before, and
  the last 25% more than the fifth. Or each of the last three ninths, or 27ths, adds more than any before it, and the
  last adds 25% more than the one before and 10 times as much as any in the first half.
- Another replica is *linear* if no ninth adds under 95% of what an earlier one did. 80% will do if most replicas pass,
  or if its last rate is 5 times the median one. A noisy rate fails these tests, so one that is costly in the second
  half also counts if that half keeps 90% of the rate of the first: in the median replica, or in this one at 5 times
  the median rate.
"""

from typing import Literal

import numpy as np

from coseed.analysis.statistics import LAST_DIGITS, SHARE_THAT_MATTERS, known, median_with_interval
from coseed.attrdict import AttrDict
from coseed.numerics.arrays import Floats, Ints, Mask

_SHORTEST = 20
_STEADY, _ROUGHLY_STEADY = 0.95, 0.8  # the least that a ninth of the run gains, over the most that an earlier one did
_HELD = 0.9  # the typical rate of the second half, over that of the first
_FAR_ABOVE = 5
_RISE, _SURGE = 1.25, 10
# On the TS-MARL paper's plant the total follows t^0.2 for two decades, which no test of its shape tells from a law.
_SLOWEST_SETTLED = 0.28
_FASTEST_SETTLED = 1.15  # a stable loop costs a steady rate, so a higher power is no law that lasts
_LONGEST_LEAD = 0.3  # of the gains' exponent over the total's
_MARGIN = 0.05  # for what is left of the transient
_RISK = 0.01  # under 5%, since a study that is called settled by luck is one that strays


class Growth(AttrDict):
    """How fast an arm's cost grows late in the run.

    Attributes
    ----------
    of
        The cost that this is about: "excess" or, for switching, "regret".
    exponent
        The median over the replicas of the b in a + c t^b, so 0.5 for √T and 1 for linear growth. It compares the cost
        added from T/9 to T/3 with that added from T/3 to T. It is None unless the status is "settled".
    ci95
        An interval for the exponent: the median's at 99%, widened by 0.05 each way for what is left of the transient.
    linear
        How many replicas that did not diverge or run away keep adding cost at a steady rate or more.
    runaway
        How many replicas that did not diverge add more than the optimal cost at the end, and still speed up.
    status
        "settled" if from T/3 to T the total grows at least like t^0.28, and b is at most 0.05 below that power, 0.3
        above it, and 1.15. "diverged" if a replica diverged, and "runaway" if half of them run away. "superlinear" if b
        is above 1.15, and the total grows faster than t and is over 1% of the optimal total cost. "stopped" if the
        median replica adds nothing but round-off after T/3. Otherwise, and under 20 steps, it is "transient".
    """

    of: str
    exponent: float | None
    ci95: list[float] | None
    linear: int
    runaway: int
    status: Literal["settled", "transient", "stopped", "superlinear", "runaway", "diverged"]


def _at_each(parts: int, steps: Ints, curves: Floats) -> Floats:
    places = np.interp(np.arange(1, parts + 1) / parts * steps[-1], steps, np.arange(len(steps)))
    before, after = curves[:, np.floor(places).astype(int)], curves[:, np.ceil(places).astype(int)]
    totals: Floats = before + places % 1 * (after - before)
    return totals


def _gains(parts: int, steps: Ints, curves: Floats, round_off: float) -> Floats:
    """What each of so many equal parts of the run adds, after the first ninth."""
    gains = np.diff(_at_each(parts, steps, curves), axis=1)[:, parts // 9 - 1 :]
    return np.where(gains > round_off, gains, 0)


def _surging(gains: Floats) -> Mask:
    """The replicas whose last three parts each set a record. A step up to a steady rate can set two."""
    records = gains[:, -3:] > np.maximum.accumulate(gains, axis=1)[:, -4:-1]
    early = gains[:, : gains.shape[1] // 2].max(axis=1)
    surging: Mask = records.all(axis=1) & (gains[:, -1] > np.maximum(_RISE * gains[:, -2], _SURGE * early))
    return surging


def _running_away(ninths: Floats, finer: Floats, optimal_ninth: float) -> Mask:
    """The replicas whose rate is high and still rising at the end. Chance alone makes a few low rates rise."""
    rising = (np.diff(ninths, axis=1) > 0).all(axis=1) & (ninths[:, -1] > _RISE * ninths[:, 3])
    away: Mask = (rising | _surging(ninths) | _surging(finer)) & (ninths[:, -1] > optimal_ninth)
    return away


def _linear(gains: Floats, optimal_ninth: float) -> Mask:
    """The replicas that gain all through the second half, at a rate that has not fallen since the first ninth.

    Chance keeps a few rates roughly steady, so that counts only far above the median rate, or in most replicas.
    """
    peaks, gaining = np.maximum.accumulate(gains, axis=1), gains[:, 3] > 0
    steady, roughly = (gaining & (gains >= share * peaks).all(axis=1) for share in (_STEADY, _ROUGHLY_STEADY))
    telling = (gains[:, -1] > _FAR_ABOVE * np.median(gains[:, -1])) | (roughly.mean() > 0.5)
    early, late = np.median(gains[:, :4], axis=1), np.median(gains[:, 4:], axis=1)
    stands_out = (late >= _HELD * early) & (late > _FAR_ABOVE * np.median(late))
    stays_costly = (gains[:, 3:] > 0).all(axis=1) & (late > optimal_ninth)
    is_typical = np.median(late) >= _HELD * np.median(early) > 0
    linear: Mask = steady | (roughly & telling) | (stays_costly & (stands_out | is_typical))
    return linear


def _tallies(steps: Ints, curves: Floats, optimal_total: float) -> tuple[int, int]:
    """How many replicas grow at a linear rate, and how many run away."""
    if not len(curves) or steps[-1] < _SHORTEST:
        return 0, 0
    ninths, finer = (_gains(parts, steps, curves, LAST_DIGITS * optimal_total) for parts in (9, 27))
    away = _running_away(ninths, finer, optimal_total / 9)
    return int((_linear(ninths, optimal_total / 9) & ~away).sum()), int(away.sum())


def _exponents(later: Floats, earlier: Floats, round_off: float) -> Floats:
    """Each replica's power of t, from what it has at two times of which one is three times the other."""
    with np.errstate(all="ignore"):
        return np.where(later > round_off, np.log(later / earlier) / np.log(3), -np.inf)


def growth(steps: Ints, curves: Floats, optimal_total: float = 0.0, of: str = "regret") -> Growth:
    """The median of the exponents b with which the replicas' curves, which never fall, grow like a + c t^b.

    It compares what is gained from T/9 to T/3 and from there to T, so that a drops out. The transient is over once the
    total itself grows about as fast. Much slower, it is mostly early cost; faster, and the curve is still bending down.
    """
    alive, round_off = np.isfinite(curves[:, -1]), LAST_DIGITS * optimal_total
    linear, runaway = _tallies(steps, curves[alive], optimal_total)
    found = Growth(of=of, exponent=None, ci95=None, linear=linear, runaway=runaway, status="transient")
    if not alive.all() or 2 * runaway >= len(curves):
        found.status = "runaway" if alive.all() else "diverged"
        return found
    if steps[-1] < _SHORTEST:
        return found
    first, middle, last = _at_each(9, steps, curves)[:, [0, 2, 8]].T
    if np.median(last - middle) <= round_off:
        found.status = "stopped"
        return found
    exponent, ends = median_with_interval(_exponents(last - middle, np.maximum(middle - first, 0), round_off), _RISK)
    of_total, _ = median_with_interval(_exponents(last, middle, round_off))
    is_measured = of_total >= _SLOWEST_SETTLED and not np.isinf([exponent, *ends]).any()
    if exponent > _FASTEST_SETTLED:
        if of_total > 1 and np.median(last) > SHARE_THAT_MATTERS * optimal_total:
            found.status = "superlinear"
    elif is_measured and -_MARGIN <= exponent - of_total <= _LONGEST_LEAD:
        found.status, found.exponent, found.ci95 = "settled", float(exponent), known(ends + _MARGIN * np.array([-1, 1]))
    return found
