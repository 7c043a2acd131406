"""One system's part of the public model, as dense arrays."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from coseed.agents.lq.user.config import PublicModel, UserAgentConfig
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.sparse import Rows


def dense(M: Rows, rows: slice, columns: slice) -> Floats:
    starts = M.starts[rows.start : rows.stop + 1].astype(np.int64)
    row = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    column, values = M.columns[starts[0] : starts[-1]].astype(np.int64), M.values[starts[0] : starts[-1]]
    inside = (columns.start <= column) & (column < columns.stop)
    block = np.zeros((len(starts) - 1, columns.stop - columns.start))
    block[row[inside], column[inside] - columns.start] = values[inside]
    return block


@dataclass(frozen=True)
class KnownSystem:
    """What is known of one system, x' = Ax + Bu + A1 x1 + B1 u1 + w, as dense arrays.

    On a network, `Briefing.coupling` says how other systems drive it.

    Attributes
    ----------
    states, inputs
        Its place in the whole system's x and u.
    A, B
        Its own dynamics. They are None for an unknown system.
    A1, B1
        How system 1's state and input drive it. They are None for system 1, and for an unknown system.
    Q, R
        Its diagonal blocks of the cost's weights.
    noise
        The covariance of its w.
    local_gain
        The gain that would be optimal for it alone, for u = Kx. It is zero if there is none, or if the system is
        unknown.
    columns
        The columns of the whole [A B] in which an unknown system's rows have entries: its own states, its own inputs,
        and then the states and the inputs that act on it. This and the rest are None for a known system.
    prior_mean, prior_cov, prior_std, initial_gain, initial_input
        As the briefing has them for system 1. The prior is of those columns.
    """

    states: slice
    inputs: slice
    A: Floats | None
    B: Floats | None
    A1: Floats | None
    B1: Floats | None
    Q: Floats
    R: Floats
    noise: Floats
    local_gain: Floats
    columns: Ints | None = None
    prior_mean: Floats | None = None
    prior_cov: Floats | None = None
    prior_std: Floats | None = None
    initial_gain: Floats | None = None
    initial_input: Floats | None = None


def place_of(model: PublicModel, number: int) -> tuple[slice, slice]:
    """Where a system lies in x and in u."""
    if not 1 <= number < len(model.states):
        raise IndexError(f"there is no system {number}. Name one from 1 to {len(model.states) - 1}.")
    x, u = (slice(*bounds[number - 1 : number + 1].tolist()) for bounds in (model.states, model.inputs))
    return x, u


def known_system(config: UserAgentConfig, number: int) -> KnownSystem:
    model = config.model
    (x, u), (x1, u1), hidden = place_of(model, number), place_of(model, 1), config.unknown.get(number)
    A, B = (None, None) if hidden else (dense(model.A, x, x), dense(model.B, x, u))
    A1, B1 = (None, None) if hidden or number == 1 else (dense(model.A, x, x1), dense(model.B, x, u1))
    weights = dense(model.Q, x, x), dense(model.R, u, u), dense(model.noise, x, x), dense(model.local_gain, u, x)
    if not hidden:
        return KnownSystem(x, u, A, B, A1, B1, *weights)
    columns, prior, gain, first_input, _ = deepcopy(hidden)
    return KnownSystem(x, u, A, B, A1, B1, *weights, columns, prior.mean, prior.cov, prior.std, gain, first_input)
