"""Numbers in a log that are no measurements: a logger's code for a missing value, or a sensor's glitch."""

import re
from collections.abc import Sequence

import numpy as np

from coseed.matrices.log_text import CUT
from coseed.matrices.series import Log
from coseed.numerics.arrays import Floats, Ints

_LARGEST = 1e100
_CODE = re.compile(r"-999+(\.9+|\.25)?|9999+(\.9+)?|999\.9+|-32768|32767|65535")
_SPIKE = 20  # times a column's median step
_MISFIT = 8  # standard errors
_NONLINEAR = 5  # times the true answer to a pulse, by which a linear model may miss it
_SPARE = 4  # moves beyond the number of unknowns, from which the size of the errors is known


def _is_code(column: Floats, value: float) -> bool:
    """A limit may be all nines too, but it has values near it or a twin of the other sign, and is often positive."""
    if not _CODE.fullmatch(f"{value:.7g}") or -value in column:
        return False
    rest = column[column != value]
    gap, spread = (abs(rest - value).min(), np.ptp(rest)) if len(rest) else (np.inf, 0)
    return bool(gap > spread / 10 if value < 0 else gap > 10 * spread > 0)


def check_values(log: Log) -> None:
    """Raises ValueError at a cell that is not finite, or that holds a code such as -9999."""
    if len(wrong := np.argwhere(~(abs(log.values) < _LARGEST))):
        raise ValueError(f"{log.cell(*wrong[0])} is no measurement. {CUT}")
    for place, column in enumerate(log.values.T):
        for row in (int(column.argmin()), int(column.argmax())):
            if _is_code(column, column[row]):
                raise ValueError(f"{log.cell(row, place)} looks like a logger's code for a missing value. {CUT}")


def _spikes(column: Floats) -> Floats:
    """How far each cell, or its run of equal cells, sticks out from both its neighbours, in median steps."""
    steps = np.diff(column)
    runs, steps = np.cumsum([0, *(steps != 0)]), steps[steps != 0]
    if not len(steps):
        return np.zeros(len(column))
    before, after = np.append(-steps[0], steps), np.append(steps, -steps[-1])
    heights = np.minimum(abs(before), abs(after)) * (before * after < 0) / np.median(abs(steps))
    return np.asarray(heights[runs])


def _misfits(regressors: Floats, targets: Floats, moves: Ints) -> Floats:
    """How far a linear model of all other moves misses each of these, or 0 where that may be chance."""
    Z, Y = np.delete(regressors, moves, 0), np.delete(targets, moves, 0)
    if (spare := len(Z) - Z.shape[1] - 1) < _SPARE:
        return np.zeros_like(targets[moves])
    scale = np.where(Z.std(0) > 0, Z.std(0), 1)
    Z, z = ((M - Z.mean(0)) / scale for M in (Z, regressors[moves]))
    Y, y = Y - Y.mean(0), targets[moves] - Y.mean(0)
    cov = np.linalg.inv(Z.T @ Z + 1e-10 * len(Z) * np.eye(Z.shape[1]))  # vast where the other moves show nothing
    model = cov @ (Z.T @ Y)
    variances = ((Y - Z @ model) ** 2).sum(0) / spare + 1e-12 * Y.var(0)
    errors = np.sqrt(np.outer(1 + ((z @ cov) * z).sum(1), np.where(variances > 0, variances, np.inf)))
    misses = abs(y - z @ model)
    return np.where(misses > _MISFIT * errors, misses, 0)


def wild_cell(x: Floats, drives: Sequence[Floats]) -> tuple[int, int] | None:
    """The row and column, in [x, *drives], of a spike that the rest of the log contradicts.

    A pulse of an input or a far first state is a spike too, but the states answer it as they answer everything else.
    """
    table = np.hstack([x, *(np.vstack([drive, drive[-1:]]) for drive in drives)])
    heights = np.column_stack([*map(_spikes, table.T)])
    heights[heights < _SPIKE] = 0
    # A move is in doubt for the cells that it starts from, and for the state that it ends in.
    involved = np.hstack([heights[:-1], heights[1:, : x.shape[1]]])
    if not len(moves := np.flatnonzero(involved.any(1))):
        return None
    is_pulse = ~heights[moves, : x.shape[1]].any(1, keepdims=True) & heights[moves].any(1, keepdims=True)
    allowed = _NONLINEAR * abs(x[moves + 1] - x[moves]) * is_pulse
    if not len(moves := moves[(_misfits(table[:-1], x[1:], moves) > allowed).any(1)]):
        return None
    later, column = divmod(int(involved[moves[0]].argmax()), table.shape[1])
    return int(moves[0]) + later, column
