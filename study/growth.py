"""How fast an arm's cost grows late in the run, and whether the run is long enough to say."""

from typing import Any

import numpy as np

from coseed.runtime.arrays import Floats, Ints
from coseed.statistics import known, median_with_interval

_SHORTEST = 20
_STEADY, _ROUGHLY_STEADY = 0.95, 0.8  # the least that a ninth of the run gains, over the most that an earlier one did
_FAR_ABOVE = 5
# On the TS-MARL paper's plant the total follows t^0.2 for two decades, which no test of its shape tells from a law.
_SLOWEST_SETTLED = 0.28
_LONGEST_LEAD = 0.3  # of the gains' exponent over the total's
_MARGIN = 0.05  # for what is left of the transient
_RISK = 0.01  # under 5%, since a study that is called settled by luck is one that strays


def _at_each_ninth(steps: Ints, curves: Floats) -> Floats:
    places = np.interp(np.arange(1, 10) / 9 * steps[-1], steps, np.arange(len(steps)))
    before, after = curves[:, np.floor(places).astype(int)], curves[:, np.ceil(places).astype(int)]
    totals: Floats = before + places % 1 * (after - before)
    return totals


def _linear(totals: Floats, round_off: float) -> int:
    """The replicas that gain all through the second half, at a rate that has not fallen since the first ninth.

    Chance keeps a few rates roughly steady, so that counts only far above the median rate, or in most replicas.
    """
    if not len(totals):
        return 0
    gains = np.diff(totals, axis=1)
    gains[gains <= round_off] = 0
    peaks, gaining = np.maximum.accumulate(gains, axis=1), gains[:, 3] > 0
    steady, roughly = (gaining & (gains >= share * peaks).all(axis=1) for share in (_STEADY, _ROUGHLY_STEADY))
    telling = (gains[:, -1] > _FAR_ABOVE * np.median(gains[:, -1])) | (roughly.mean() > 0.5)
    return int(np.count_nonzero(steady | (roughly & telling)))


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
    totals, long_enough = _at_each_ninth(steps, curves[alive]), steps[-1] >= _SHORTEST
    found = {"exponent": None, "ci95": None, "linear": _linear(totals, round_off) if long_enough else 0}
    if not alive.all():
        return found | {"status": "diverged"}
    if not long_enough:
        return found | {"status": "transient"}
    first, middle, last = totals[:, [0, 2, 8]].T
    if np.median(last - middle) <= round_off:
        return found | {"status": "stopped"}
    exponent, ends = median_with_interval(_exponents(last - middle, np.maximum(middle - first, 0), round_off), _RISK)
    of_total, _ = median_with_interval(_exponents(last, middle, round_off))
    if np.isinf([exponent, *ends]).any() or not (
        of_total >= _SLOWEST_SETTLED and -_MARGIN <= exponent - of_total <= _LONGEST_LEAD
    ):
        return found | {"status": "transient"}
    return found | {"exponent": float(exponent), "ci95": known(ends + _MARGIN * np.array([-1, 1])), "status": "settled"}
