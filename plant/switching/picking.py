"""Drawing from many discrete distributions, with addressed random numbers."""

from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import kernel
from coseed.plant.switching.model import Indices


class Lotteries(NamedTuple):
    """Distribution i has the entries starts[i] to starts[i + 1], each with its cumulative probability."""

    starts: Ints
    outcomes: Indices
    cumulative: Floats


@kernel
def _accumulate(probabilities: Floats, starts: Ints) -> None:
    for row in range(len(starts) - 1):
        for entry in range(starts[row] + 1, starts[row + 1]):
            probabilities[entry] += probabilities[entry - 1]


def sparse_lotteries(rows: Indices, outcomes: Indices, probabilities: Floats) -> Lotteries:
    order = np.lexsort((outcomes, rows))
    starts = np.concatenate([[0], np.cumsum(np.bincount(rows))])
    cumulative = probabilities[order]
    _accumulate(cumulative, starts)
    return Lotteries(starts, outcomes[order], cumulative)


def dense_lotteries(table: Floats) -> Lotteries:
    rows, outcomes = np.nonzero(table)
    return sparse_lotteries(rows.astype(np.int32), outcomes.astype(np.int32), table[rows, outcomes])


@kernel
def pick(lotteries: Lotteries, row: int, uniform: float) -> int:
    """The outcome of distribution `row` at a quantile. It never has probability 0, whatever the rounding."""
    low, high = lotteries.starts[row], lotteries.starts[row + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if lotteries.cumulative[middle] < uniform else (low, middle)
    return lotteries.outcomes[low]  # type: ignore[no-any-return]
