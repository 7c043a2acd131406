"""Numbers from 0 for the values of a discrete Gymnasium space, in the order of an array with an axis for each part."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def digits_of(value: Any) -> list[int]:
    """The whole numbers in a value, from left to right. A dict's are in the order in which it holds them."""
    if isinstance(value, Mapping | tuple | list | np.ndarray) and getattr(value, "ndim", True):
        return [
            digit for part in (value.values() if isinstance(value, Mapping) else value) for digit in digits_of(part)
        ]
    if value != int(value):
        raise ValueError(f"{value!r} is not a whole number")
    return [int(value)]


def _ends(space: Any) -> tuple[Any, Any]:
    """The values of a space whose digits are all lowest, and all highest."""
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return int(space.start), int(space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, space.dtype), np.ones(space.shape, space.dtype)
    if isinstance(space, spaces.Box) and space.low.dtype.kind in "iub":
        return space.low, space.high
    if isinstance(space, spaces.Tuple):
        low, high = zip(*map(_ends, space), strict=True)
        return low, high
    if isinstance(space, spaces.Dict):
        ends = {key: _ends(part) for key, part in space.items()}
        return {key: pair[0] for key, pair in ends.items()}, {key: pair[1] for key, pair in ends.items()}
    raise ValueError(f"{space!r:.80} is not discrete")


def _like(example: Any, digits: Iterator[int]) -> Any:
    if isinstance(example, dict):
        return {key: _like(part, digits) for key, part in example.items()}
    if isinstance(example, tuple):
        return tuple(_like(part, digits) for part in example)
    if isinstance(example, np.ndarray):
        return np.fromiter(digits, example.dtype, example.size).reshape(example.shape)
    return next(digits)


def _ordered(value: Any, example: Any) -> Any:
    """A value with its dicts in the order of the example's."""
    if isinstance(example, dict):
        return [_ordered(value[key], part) for key, part in example.items()]
    return [_ordered(*pair) for pair in zip(value, example, strict=True)] if isinstance(example, tuple) else value


class Numbering:
    """The values from `low` to `high`. Its `shape` has the size of each digit."""

    def __init__(self, low: Any, high: Any) -> None:
        self._example, self._lows = low, digits_of(low)
        self.shape = tuple(top - bottom + 1 for bottom, top in zip(self._lows, digits_of(high), strict=True))
        self.size = math.prod(self.shape)
        self.is_plain = type(low) is int and low == 0  # each value is its own number

    @classmethod
    def of(cls, space: Any) -> "Numbering":
        return cls(*_ends(space))

    def of_digits(self, digits: list[int]) -> int:
        number = 0
        for digit, low, size in zip(digits, self._lows, self.shape, strict=True):
            if not 0 <= digit - low < size:
                raise ValueError
            number = number * size + digit - low
        return number

    def number(self, value: Any) -> int:
        if self.is_plain and type(value) is int and 0 <= value < self.size:
            return value
        try:
            return self.of_digits(digits_of(_ordered(value, self._example)))
        except (ValueError, TypeError, LookupError, OverflowError):
            raise ValueError(f"{value!r:.60} is not from {self.value(0)!r} to {self.value(self.size - 1)!r}") from None

    def value(self, number: int) -> Any:
        if self.is_plain:
            return number
        digits = []
        for low, size in zip(self._lows[::-1], self.shape[::-1], strict=True):
            number, digit = divmod(number, size)
            digits.append(low + digit)
        return _like(self._example, reversed(digits))
