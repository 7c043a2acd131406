"""A [system] table: the whole system's matrices, checked against the structure of equations (1) and (2)."""

from typing import NamedTuple

import numpy as np

from coseed.lq.models import sampled
from coseed.lq.shapes import dynamics, shaped, symmetric
from coseed.lq.spec import MAX_SIZE, WholeSystem
from coseed.runtime.arrays import Floats, Ints, Mask
from coseed.runtime.errors import InputError

MAX_WHOLE_SIZE = 2_000  # states, or inputs
_ROUNDING = 1e-13  # of a matrix's largest entry: what a discretization leaves where a zero belongs


class Whole(NamedTuple):
    """`states` and `inputs` are the bounds of the systems' blocks."""

    states: Ints
    inputs: Ints
    A: Floats
    B: Floats
    Q: Floats
    R: Floats
    noise: Floats
    x0: Floats


def _owners(key: str, sizes: list[int], total: int, what: str) -> Ints:
    """The system, from 0, of each state or input."""
    if sum(sizes) != total:
        raise InputError(f"system.{key}: the sizes add up to {sum(sizes)}, but {what}. Give each system's number.")
    if max(sizes) > MAX_SIZE:
        raise InputError(f"system.{key}: a system has {max(sizes)}, and the limit is {MAX_SIZE}. Reduce the model.")
    return np.repeat(np.arange(len(sizes)), sizes)


def _check_zeros(name: str, M: Floats, allowed: Mask, rows: Ints, columns: Ints, cause: str, rule: str) -> None:
    for i, j in np.argwhere(~allowed & (abs(M) > _ROUNDING * abs(M).max()))[:1]:
        raise InputError(
            f"system.{name}: entry [{i + 1}, {j + 1}] is {M[i, j]:g}, so {cause.format(columns[j] + 1, rows[i] + 1)}. "
            f"{rule} Make it 0, or merge or reorder the systems in states and inputs."
        )


def read_whole(table: WholeSystem) -> Whole:
    assert table.A is not None and table.B is not None
    A, B = dynamics("system", table.A, table.B, MAX_WHOLE_SIZE)
    n, k = B.shape
    if len(table.states) != len(table.inputs):
        raise InputError(
            f"system.inputs: it lists {len(table.inputs)} systems, and states {len(table.states)}. Make them agree."
        )
    x, u = (
        _owners("states", table.states, n, f"A has {n} rows"),
        _owners("inputs", table.inputs, k, f"B has {k} columns"),
    )
    noise = symmetric("system.noise", table.noise, n, "like A", definite=False)
    own, by_state, by_input = x[:, None] == x, (x[:, None] == x) | (x == 0), (x[:, None] == u) | (u == 0)
    rule = "Only system 1 may act on another."
    _check_zeros("A", A, by_state, x, x, "the state of system {} moves system {}", rule)
    _check_zeros("B", B, by_input, x, u, "the input of agent {} moves system {}", rule)
    _check_zeros("noise", noise, own, x, x, "systems {} and {} share noise", "Their noises must be independent.")
    A, B = sampled("system", A * by_state, B * by_input, table.sample_time)
    return Whole(
        np.cumsum([0, *table.states]),
        np.cumsum([0, *table.inputs]),
        np.where(by_state, A, 0.0),
        np.where(by_input, B, 0.0),
        symmetric("system.Q", table.Q, n, "like A", definite=False),
        symmetric("system.R", table.R, k, "for the columns of B", definite=True),
        np.where(own, noise, 0.0),
        shaped("system.x0", table.x0.squeeze(), n, 1, "one number a state").ravel(),
    )
