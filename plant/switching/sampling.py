"""Drawing from many discrete distributions, with addressed random numbers."""

from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import kernel
from coseed.plant.switching.model import Indices


class Distributions(NamedTuple):
    """Discrete distributions. The i-th has the entries starts[i] to starts[i + 1], with cumulative probabilities."""

    starts: Ints
    outcomes: Indices
    cumulative: Floats


@kernel
def _accumulate(probabilities: Floats, starts: Ints) -> None:
    for row in range(len(starts) - 1):
        for entry in range(starts[row] + 1, starts[row + 1]):
            probabilities[entry] += probabilities[entry - 1]


def sparse_distributions(rows: Indices, outcomes: Indices, probabilities: Floats) -> Distributions:
    """A distribution for each row, from entries in any order."""
    order = np.lexsort((outcomes, rows))
    starts = np.concatenate([[0], np.cumsum(np.bincount(rows))])
    cumulative = probabilities[order]
    _accumulate(cumulative, starts)
    return Distributions(starts, outcomes[order], cumulative)


def dense_distributions(table: Floats) -> Distributions:
    """A distribution for each row of a table of probabilities."""
    rows, outcomes = np.nonzero(table)
    return sparse_distributions(rows.astype(np.int32), outcomes.astype(np.int32), table[rows, outcomes])


@kernel
def pick(table: Distributions, row: int, uniform: float) -> int:
    """The outcome of distribution `row` at a quantile. It never has probability 0, whatever the rounding."""
    low, high = table.starts[row], table.starts[row + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if table.cumulative[middle] < uniform else (low, middle)
    return table.outcomes[low]  # type: ignore[no-any-return]
