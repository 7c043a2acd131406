"""Giving a study's matrices their shapes, and checking those that must be symmetric and definite."""

from typing import NamedTuple

import numpy as np

from coseed.errors import InputError
from coseed.formatting import counted
from coseed.lq.system_spec import DynamicsSpec
from coseed.numerics.arrays import Floats

_ASYMMETRY = 1e-4  # of an entry's natural scale: what rounding to five digits can cause
_ROUNDING = 1e-12
_LARGEST_DIAGONALIZED = 500  # rows; a factorization is many times as fast, but gives no eigenvalue to show
QUICK_ENTRIES = 10_000  # up to here, the values of a matrix are checked along with its shape


class Sizes(NamedTuple):
    """A plant's sizes. System 1 has d states and m inputs, and the other numbers are of the whole plant."""

    d: int
    m: int
    systems: int
    states: int
    inputs: int


def _size_of(M: Floats) -> str:
    return " x ".join(map(str, M.shape)) if M.ndim > 1 else f"a list of {M.size}" if M.ndim else "a number"


def _remedy(M: Floats, rows: int, columns: int) -> str:
    if M.shape == (columns, rows):
        return "Transpose it."
    if M.shape == (rows,) == (columns,):
        return "Write it as rows, also if it is diagonal: [[1, 0], [0, 2]]."
    if M.ndim == 3 and (M.shape[:2] == (rows, columns) or M.shape[0] == M.shape[1]):
        return "A fleet's systems run along the first axis: in MATLAB, save permute(M, [3 1 2])."
    if M.shape == (rows + 1, columns):
        return "Remove a row. If the first is pandas' column numbers, save it with header=False."
    if M.shape == (rows, columns + 1):
        return "Remove a column. In a file, the first may number the rows, or a comma may be a decimal mark."
    return "Mend its rows and columns."


def shaped(key: str, M: Floats, rows: int, columns: int, why: str, stack: bool = False) -> Floats:
    """M as rows x columns or, with `stack`, as a stack of such. A flat list may be a row or a column; 0 is any size."""
    if M.ndim == 0 and M == 0:
        M = np.zeros((rows, columns))
    elif M.ndim < 2 and M.size == rows * columns and 1 in (rows, columns):
        M = M.reshape(rows, columns)
    if M.shape[-2:] != (rows, columns) or M.ndim > 2 + stack:
        remedy = _remedy(M, rows, columns)
        raise InputError(f"{key}: it is {_size_of(M)}, but must be {rows} x {columns}, {why}. {remedy}")
    return M[None] if stack and M.ndim == 2 else M


def dynamics(key: str, A: Floats, B: Floats, most: int, stack: bool = False) -> tuple[Floats, Floats]:
    """A and B, whose sizes set those of the system's other matrices."""
    states = A.shape[-2] if A.ndim > 1 else 1
    if A.ndim == 1 and A.size > 1:
        fleet = f" A fleet of scalar systems has the shape {A.size} x 1 x 1." if stack else ""
        raise InputError(
            f"{key}.A: it is {_size_of(A)}, but must be square. Write it as rows, like [[1, 0], [0, 1]].{fleet}"
        )
    inputs = B.shape[-1] if B.ndim > 1 else B.size if states == 1 else 1
    if max(states, inputs) > most:
        raise InputError(
            f"{key}: it has {counted(states, 'state')} and {counted(inputs, 'input')}, and the limit for each is "
            f"{most}. Reduce the model."
        )
    if A.shape == (states, states - 1):
        states -= 1  # so that the message can name the row that is too many
    A = shaped(f"{key}.A", A, states, states, "since it is square", stack)
    if B.ndim == 2 and len(B) != states == inputs:
        inputs = len(B)
    return A, shaped(f"{key}.B", B, states, inputs, "with a row for each state and a column for each input", stack)


def _has_factor(M: Floats) -> bool:
    try:
        np.linalg.cholesky(M)
    except np.linalg.LinAlgError:
        return False
    return True


def _symmetric(key: str, M: Floats, definite: bool) -> Floats:
    """The symmetric part of a matrix or a stack, which must be positive semidefinite or definite.

    Each entry is judged against its own two diagonal entries, so that no verdict depends on units.
    """
    size, kind = M.shape[-1], "definite" if definite else "semidefinite"
    matrices = M.reshape(-1, size, size)
    diagonal = np.diagonal(matrices, axis1=1, axis2=2)
    root = np.sqrt(abs(diagonal))
    scale = root[:, :, None] * root[:, None, :]

    def refuse(index: int, cause: str) -> InputError:
        return InputError(f"{key}{f' (entry {index} of the fleet)' if len(matrices) > 1 else ''}: it is not {cause}")

    def entry(index: int, i: int, j: int) -> str:
        return f"[{i + 1}, {j + 1}] is {matrices[index, i, j]:g}"

    if len(wrong := np.argwhere(abs(matrices - matrices.mT) > _ASYMMETRY * scale)):
        index, i, j = wrong[0]
        raise refuse(index, f"symmetric: entry {entry(index, i, j)} and {entry(index, j, i)}. Make them equal.")
    matrices = (matrices + matrices.mT) / 2
    remedy = "Raise its diagonal, or lower the rest."
    if len(wrong := np.argwhere(diagonal <= 0 if definite else diagonal < 0)):
        index, i = wrong[0]
        raise refuse(index, f"positive {kind}: entry {entry(index, i, i)}. Raise it.")
    if len(wrong := np.argwhere(abs(matrices) > 2 * scale)):  # as is any entry beside a zero on the diagonal
        index, i, j = wrong[0]
        entries = f"{entry(index, i, j)}, while {entry(index, i, i)} and {entry(index, j, j)}"
        raise refuse(index, f"positive {kind}: entry {entries}. {remedy}")
    scaled = matrices / np.where(scale > 0, scale, 1)
    floor = _ROUNDING if definite else -_ROUNDING * size
    if size > _LARGEST_DIAGONALIZED:
        scaled[:, range(size), range(size)] -= floor
        if not _has_factor(scaled):
            raise refuse(0, f"positive {kind}. {remedy}")
    else:
        smallest = np.linalg.eigvalsh(scaled)[:, 0]
        if smallest[worst := int(smallest.argmin())] <= floor:
            cause = f"scaled to a unit diagonal, its smallest eigenvalue is {smallest[worst]:.6g}"
            raise refuse(worst, f"positive {kind}: {cause}. {remedy}")
    return matrices.reshape(M.shape)


class Weight:
    """A positive semidefinite or definite matrix, or with `stack` a stack of `count` such. It may be given as a
    `number`, which means that multiple of I. A large one's values are checked only when `matrix` is called."""

    def __init__(self, key: str, M: Floats, size: int, why: str, definite: bool, stack: bool = False) -> None:
        self._key, self.size, self._definite, self._stack = key, size, definite, stack
        self.number: float | None = M.item() if M.size == 1 and M.ndim < 2 else None
        self._M = shaped(key, M, size, size, why, stack) if self.number is None else M.reshape(1, 1)
        self.count = len(self._M) if stack else 1
        if self._M.size <= QUICK_ENTRIES:
            self._M = _symmetric(key, self._M, definite)

    def matrix(self) -> Floats:
        if self.number is not None:
            M = self.number * np.eye(self.size)
            return M[None] if self._stack else M
        return self._M if self._M.size <= QUICK_ENTRIES else _symmetric(self._key, self._M, self._definite)

    def corner(self, size: int) -> Floats:
        """The first rows and columns of `matrix`, without its cost."""
        if self.number is not None:
            return self.number * np.eye(size)
        return (self._M[:size, :size] + self._M[:size, :size].T) / 2


def weights(key: str, table: DynamicsSpec, states: int, inputs: int, stack: bool = False) -> tuple[Weight, ...]:
    """A table's Q, R and noise."""
    Q = Weight(f"{key}.Q", table.Q, states, "like A", definite=False, stack=stack)
    R = Weight(f"{key}.R", table.R, inputs, "for the columns of B", definite=True, stack=stack)
    return Q, R, Weight(f"{key}.noise", table.noise, states, "like A", definite=False, stack=stack)
