"""A word in the lower half of each entry of u1. It moves the input by about a millionth."""

import numpy as np

from coseed.agents.lq.sync.keyframes import rounded
from coseed.numerics.arrays import Floats
from coseed.numerics.jit import inline_kernel

_TINY = 2.0**-200  # stands for zero, whose lower half would make a subnormal number that hardware may flush
_ROOM = 2.0**-19  # of an input's size
_HALF = np.uint64(32)


def _inside(limits: Floats, rooms: float) -> Floats:
    room = rooms * (_ROOM * abs(np.where(np.isfinite(limits), limits, 0.0)) + _TINY)
    return limits + room * [[1], [-1]]


def with_room(limits: Floats) -> Floats:
    """The rows of lows and highs between which an input stays within `limits` whatever word it carries."""
    return ((_inside(limits, 1).view(np.uint64) + 2**31) >> _HALF << _HALF).view(np.float64)


def near(limits: Floats) -> Floats:
    """The rows of lows and highs beyond which an input that carries a word is as near to a limit as it gets."""
    return _inside(limits, 2)


@inline_kernel
def carrying(planned: float, word: np.uint32, low: float, high: float) -> float:
    """`low` and `high` come from `with_room`."""
    value = min(max(planned, low), high)
    value = _TINY if abs(value) < _TINY else value
    return float(np.uint64(rounded(value) | np.uint64(word)).view(np.float64))
