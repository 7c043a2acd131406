"""Starting from logs of system 1. However long they are, a few rows of regression say all that they say of it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from coseed.agents.lq.config import Log, LogSummary
from coseed.agents.lq.inbox import Regression
from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import product

_ENOUGH = 100  # steps beyond the number of unknowns, from which the size of the errors is known


def _table(log: Log, measured: Floats | None) -> Floats:
    """A row of regression for each move, followed by what the run's signals cannot express of its disturbances."""
    x, u, disturbance = log
    if measured is None:
        return np.hstack([x[1:], x[:-1], u])
    signals = np.ones((len(u), measured.shape[1]))
    for signal in range(1, measured.shape[1]):
        signals[:, signal] = disturbance[:, measured[:, signal].argmax()]
    return np.hstack([x[1:], x[:-1], u, signals[:, ::-1], disturbance - product(signals, measured.T)])


def summarized(logs: Sequence[Log], measured: Floats | None) -> LogSummary:
    """Rows with the same products of regressors, and of regressors and targets, as all moves of the logs have.

    They come from modified Gram-Schmidt, from the last column to the first, as a posterior takes them. `measured`
    turns the learned signals, if there are any, into the disturbances. One that is constant in the run may vary in a
    log. That effect is fitted first and then left out, since the run has no use for it.
    """
    d, left = logs[0].x.shape[1], np.vstack([_table(log, measured) for log in logs])
    unused = 0 if measured is None else len(measured)
    rows = np.zeros((left.shape[1] - d, left.shape[1]))
    for row in rows:
        column, left = left[:, -1:], left[:, :-1]
        row[left.shape[1]] = length = math.sqrt(product(column.T, column).item())
        if length:
            row[: left.shape[1]] = along = product(column.T / length, left)[0]
            left = left - column / length * along
    spare = len(left) - len(rows)
    errors = np.diag(product(left.T, left)) / spare if spare >= _ENOUGH else None
    return LogSummary(rows[unused:, : rows.shape[1] - unused].copy(), len(left), errors)


def replay(summary: LogSummary, regression: Regression, estimators: Sequence[Callable[[int], None]]) -> None:
    """Show every replica the summary's rows, as if each came from a step."""
    count = len(regression.replicas)
    for row in summary.rows:
        regression.replicas[:], regression.rows[:, : len(row)] = np.arange(count), row
        for learn in estimators:
            learn(count)
