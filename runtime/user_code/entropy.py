"""Counting the generators that are made with no seed, at the place where they ask the system for one."""

import random
import sys
from functools import cache
from types import FrameType
from typing import Any

import numpy as np

_made = 0


def _count(frame: FrameType | None) -> None:
    """A copy, and a RandomState with a seed, ask too, and throw the answer away. So may a library as it is imported."""
    global _made
    if frame and "RandomState" in frame.f_code.co_names:
        return
    is_ours = True
    while frame and not (module := frame.f_globals.get("__name__", "")).startswith("coseed."):
        if module in ("copy", "numpy.random._pickle") or frame.f_code.co_filename.startswith("<frozen importlib"):
            return
        is_ours, frame = is_ours and module == "random", frame.f_back
    _made += not is_ours


@cache
def _listen() -> None:
    """Neither NumPy nor Python raises an audit event for this."""
    bits: Any = np.random.bit_generator
    plain_bits, plain_seed = bits.randbits, random.Random.seed

    def randbits(count: int) -> Any:
        _count(sys._getframe().f_back)
        return plain_bits(count)

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None:
            _count(sys._getframe().f_back)
        plain_seed(self, a, version)

    bits.randbits, random.Random.seed = randbits, seed  # type: ignore[method-assign]


def unseeded_generators() -> int:
    """How many this process has made, since this was first asked."""
    _listen()
    return _made
