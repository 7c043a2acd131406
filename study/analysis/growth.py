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

from typing import Any

import numpy as np

from coseed.analysis.statistics import LAST_DIGITS, SHARE_THAT_MATTERS, known, median_with_interval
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
    """Each of the last three parts sets a record. It takes three, since a step up to a steady rate can set two."""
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


def _tallies(steps: Ints, curves: Floats, optimal_total: float) -> dict[str, int]:
    if not len(curves) or steps[-1] < _SHORTEST:
        return {"linear": 0, "runaway": 0}
    ninths, finer = (_gains(parts, steps, curves, LAST_DIGITS * optimal_total) for parts in (9, 27))
    away = _running_away(ninths, finer, optimal_total / 9)
    return {"linear": int((_linear(ninths, optimal_total / 9) & ~away).sum()), "runaway": int(away.sum())}


def _exponents(later: Floats, earlier: Floats, round_off: float) -> Floats:
    """Each replica's power of t, from what it has at two times of which one is three times the other."""
    with np.errstate(all="ignore"):
        return np.where(later > round_off, np.log(later / earlier) / np.log(3), -np.inf)


def growth(steps: Ints, curves: Floats, optimal_total: float = 0.0) -> dict[str, Any]:
    """The median of the exponents b with which the replicas' curves, which never fall, grow like a + c t^b.

    It compares what is gained from T/9 to T/3 and from there to T, so that a drops out. The transient is over once the
    total itself grows about as fast. Much slower, it is mostly early cost; faster, and the curve is still bending down.
    """
    alive, round_off = np.isfinite(curves[:, -1]), LAST_DIGITS * optimal_total
    tallies = _tallies(steps, curves[alive], optimal_total)
    found: dict[str, Any] = {"exponent": None, "ci95": None, **tallies}
    if not alive.all():
        return found | {"status": "diverged"}
    if steps[-1] < _SHORTEST:
        return found | {"status": "transient"}
    if 2 * tallies["runaway"] >= len(curves):
        return found | {"status": "runaway"}
    first, middle, last = _at_each(9, steps, curves)[:, [0, 2, 8]].T
    if np.median(last - middle) <= round_off:
        return found | {"status": "stopped"}
    exponent, ends = median_with_interval(_exponents(last - middle, np.maximum(middle - first, 0), round_off), _RISK)
    of_total, _ = median_with_interval(_exponents(last, middle, round_off))
    if exponent > _FASTEST_SETTLED:
        matters = np.median(last) > SHARE_THAT_MATTERS * optimal_total
        return found | {"status": "superlinear" if of_total > 1 and matters else "transient"}
    if np.isinf([exponent, *ends]).any() or not (
        of_total >= _SLOWEST_SETTLED and -_MARGIN <= exponent - of_total <= _LONGEST_LEAD
    ):
        return found | {"status": "transient"}
    return found | {"exponent": float(exponent), "ci95": known(ends + _MARGIN * np.array([-1, 1])), "status": "settled"}
