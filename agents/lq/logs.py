"""Starting from logs of system 1. However long they are, a few rows of regression say all that they say of it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from coseed.agents.lq.config import Log, LogSummary
from coseed.agents.lq.inbox import Regression
from coseed.numerics.linalg import product


def summarized(logs: Sequence[Log], has_offset: bool) -> LogSummary:
    """Rows with the same products of regressors, and of regressors and targets, as all moves of the logs have.

    They come from modified Gram-Schmidt, from the last column to the first, as a posterior takes them.
    """
    d, tables = logs[0].x.shape[1], []
    for x, u, disturbance in logs:
        tables.append(np.hstack([x[1:], x[:-1], u, disturbance[:, ::-1], np.ones((len(u), int(has_offset)))]))
    left = np.vstack(tables)
    rows = np.zeros((left.shape[1] - d, left.shape[1]))
    for row in rows:
        column, left = left[:, -1:], left[:, :-1]
        row[left.shape[1]] = length = math.sqrt(product(column.T, column).item())
        if length:
            row[: left.shape[1]] = along = product(column.T / length, left)[0]
            left = left - column / length * along
    return LogSummary(rows, len(left))


def replay(summary: LogSummary, regression: Regression, learn: Callable[[int], None]) -> None:
    """Show every replica the summary's rows, as if each came from a step."""
    count = len(regression.replicas)
    for row in summary.rows:
        regression.replicas[:], regression.rows[:, : len(row)] = np.arange(count), row
        learn(count)
