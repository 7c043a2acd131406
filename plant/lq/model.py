"""The model of equations (1) to (7), less the unknown parameter: all of it is public knowledge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.linalg import cholesky
from coseed.numerics.sparse import Rows, rows_of

Sparse = Any  # scipy.sparse.csr_array, which has no type stubs


@dataclass(frozen=True)
class KnownSystems:
    """Known systems of one size. Every matrix has a leading axis, one entry a system.

    A1 and B1 take the state and the input of the `parents`, counted from 0: one for all systems, or one for each.
    """

    A: Floats
    B: Floats
    A1: Floats
    B1: Floats
    Q: Floats
    R: Floats
    noise: Floats
    parents: Ints = field(default_factory=lambda: np.zeros(1, np.int64))


@dataclass(frozen=True)
class Model:
    """x' = Ax + Bu + w at the cost x'Qx + u'Ru, where what is hidden of A and B is left at zero.

    System n + 1 has the states `states[n] : states[n + 1]`, and its agent has the inputs likewise.
    """

    states: Ints
    inputs: Ints
    A: Sparse
    B: Sparse
    Q: Sparse
    R: Sparse
    noise: Sparse

    @property
    def systems(self) -> int:
        return len(self.states) - 1

    @property
    def d(self) -> int:
        """The number of system 1's states."""
        return int(self.states[1])

    @property
    def m(self) -> int:
        """The number of agent 1's inputs."""
        return int(self.inputs[1])

    def by_size(self, first: int = 0) -> Iterator[tuple[Ints, Ints, Ints]]:
        """For each size of system from `first` on: those systems, and a row of state and input indices each."""
        sizes = np.column_stack([np.diff(self.states), np.diff(self.inputs)])[first:]
        for size in np.unique(sizes, axis=0):
            members = first + np.flatnonzero((sizes == size).all(axis=1))
            states, inputs = self.states[members, None], self.inputs[members, None]
            yield members, states + np.arange(size[0]), inputs + np.arange(size[1])

    @cached_property
    def dynamics(self) -> Rows:
        """[A B], for kernels."""
        return rows_of(sparse.hstack([self.A, self.B]))

    @cached_property
    def noise_factor(self) -> Rows:
        """The Cholesky factor of the noise's covariance, for kernels."""
        factors = [(cholesky(gather(self.noise, x, x)), x, x) for _, x, _ in self.by_size()]
        return rows_of(scatter(self.noise.shape, factors))

    def known_costs_are_coupled(self) -> bool:
        """Whether the cost has a cross term between two known systems."""
        for weight, bounds in ((self.Q, self.states), (self.R, self.inputs)):
            row, column = (np.searchsorted(bounds, index, "right") for index in weight.nonzero())
            if np.any((row != column) & (row > 1) & (column > 1)):
                return True
        return False


def _grid(rows: Ints, columns: Ints) -> Sequence[Ints]:
    return np.broadcast_arrays(rows[:, :, None], columns[:, None, :])


def gather(M: Sparse, rows: Ints, columns: Ints) -> Floats:
    """The stack of blocks M[rows[i], columns[i]]."""
    row, column = _grid(rows, columns)
    return np.asarray(M[row.ravel(), column.ravel()]).reshape(row.shape)


def scatter(shape: tuple[int, int], stacks: Sequence[tuple[Floats, Ints, Ints]]) -> Sparse:
    """The matrix that has each stack's blocks at the rows and columns given with it."""
    if not stacks:
        return sparse.csr_array(shape)
    parts = [(blocks, *_grid(rows, columns)) for blocks, rows, columns in stacks]
    values, row, column = (np.concatenate([part[i].ravel() for part in parts]) for i in range(3))
    matrix = sparse.csr_array((values, (row.astype(np.int32), column.astype(np.int32))), shape)
    matrix.eliminate_zeros()
    return matrix


def assemble(Q1: Floats, R1: Floats, noise1: Floats, known: Sequence[KnownSystems]) -> Model:
    """The model with a block-diagonal cost. Use `dataclasses.replace` to give it a Q and R with cross terms."""
    d, m = len(Q1), len(R1)
    sizes = [(1, d, m), *(group.B.shape for group in known)]
    counts = [size[0] for size in sizes]
    states, inputs = (np.cumsum([0, *np.repeat([size[i] for size in sizes], counts)]) for i in (1, 2))
    x1, u1 = np.arange(d)[None], np.arange(m)[None]
    A, B = [], []
    Q, R, noise = [(Q1[None], x1, x1)], [(R1[None], u1, u1)], [(noise1[None], x1, x1)]
    for group, first in zip(known, np.cumsum(counts), strict=False):
        count, size, width = group.B.shape
        x = states[first : first + count, None] + np.arange(size)
        u = inputs[first : first + count, None] + np.arange(width)
        A += [(group.A, x, x), (group.A1, x, states[group.parents, None] + np.arange(group.A1.shape[2]))]
        B += [(group.B, x, u), (group.B1, x, inputs[group.parents, None] + np.arange(group.B1.shape[2]))]
        Q.append((group.Q, x, x))
        R.append((group.R, u, u))
        noise.append((group.noise, x, x))
    n, k = int(states[-1]), int(inputs[-1])
    shapes = (n, n), (n, k), (n, n), (k, k), (n, n)
    return Model(states, inputs, *map(scatter, shapes, (A, B, Q, R, noise)))
