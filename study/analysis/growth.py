"""How fast an arm's cost grows late in the run, and whether the run is long enough to say."""

from typing import Any

import numpy as np

from coseed.analysis.statistics import known, median_with_interval
from coseed.numerics.arrays import Floats, Ints, Mask

_SHORTEST = 20
_STEADY, _ROUGHLY_STEADY = 0.95, 0.8  # the least that a ninth of the run gains, over the most that an earlier one did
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


def _running_away(ninths: Floats, finer: Floats) -> Mask:
    """The replicas whose rate is still rising at the end: all through the run, or steeply."""
    rising = (np.diff(ninths, axis=1) > 0).all(axis=1) & (ninths[:, -1] > _RISE * ninths[:, 3])
    away: Mask = rising | _surging(ninths) | _surging(finer)
    return away


def _linear(gains: Floats) -> Mask:
    """The replicas that gain all through the second half, at a rate that has not fallen since the first ninth.

    Chance keeps a few rates roughly steady, so that counts only far above the median rate, or in most replicas.
    """
    peaks, gaining = np.maximum.accumulate(gains, axis=1), gains[:, 3] > 0
    steady, roughly = (gaining & (gains >= share * peaks).all(axis=1) for share in (_STEADY, _ROUGHLY_STEADY))
    telling = (gains[:, -1] > _FAR_ABOVE * np.median(gains[:, -1])) | (roughly.mean() > 0.5)
    linear: Mask = steady | (roughly & telling)
    return linear


def _tallies(steps: Ints, curves: Floats, round_off: float) -> dict[str, int]:
    if not len(curves) or steps[-1] < _SHORTEST:
        return {"linear": 0, "runaway": 0}
    ninths, finer = (_gains(parts, steps, curves, round_off) for parts in (9, 27))
    away = _running_away(ninths, finer)
    return {"linear": int((_linear(ninths) & ~away).sum()), "runaway": int(away.sum())}


def _exponents(later: Floats, earlier: Floats, round_off: float) -> Floats:
    """Each replica's power of t, from what it has at two times of which one is three times the other."""
    with np.errstate(all="ignore"):
        return np.where(later > round_off, np.log(later / earlier) / np.log(3), -np.inf)


def growth(steps: Ints, curves: Floats, round_off: float = 0.0) -> dict[str, Any]:
    """The median of the exponents b with which the replicas' curves, which never fall, grow like a + c t^b.

    It compares what is gained from T/9 to T/3 and from there to T, so that a drops out. The transient is over once the
    total itself grows about as fast. Much slower, it is mostly early cost; faster, and the curve is still bending down.
    """
    alive = np.isfinite(curves[:, -1])
    tallies = _tallies(steps, curves[alive], round_off)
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
        return found | {"status": "superlinear" if of_total > 1 else "transient"}
    if np.isinf([exponent, *ends]).any() or not (
        of_total >= _SLOWEST_SETTLED and -_MARGIN <= exponent - of_total <= _LONGEST_LEAD
    ):
        return found | {"status": "transient"}
    return found | {"exponent": float(exponent), "ci95": known(ends + _MARGIN * np.array([-1, 1])), "status": "settled"}
