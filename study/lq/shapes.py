"""Giving a study's matrices their shapes, and checking those that must be symmetric and definite."""

import numpy as np

from coseed.runtime.arrays import Floats
from coseed.runtime.errors import InputError

_ASYMMETRY = 1e-4  # of an entry's natural scale: what rounding to five digits can cause
_ROUNDING = 1e-12


def size_of(M: Floats) -> str:
    return " x ".join(map(str, M.shape)) if M.ndim > 1 else f"a list of {M.size}" if M.ndim else "a number"


def _remedy(M: Floats, rows: int, columns: int) -> str:
    if M.shape == (columns, rows):
        return "Transpose it."
    if M.shape == (rows,) == (columns,):
        return "Write it as rows, also if it is diagonal: [[1, 0], [0, 2]]."
    if M.ndim == 3 and (M.shape[:2] == (rows, columns) or M.shape[0] == M.shape[1]):
        return "A fleet's systems run along the first axis: in MATLAB, save permute(M, [3 1 2])."
    if M.ndim == 2 and len(M) == rows + 1 and np.array_equal(M[0], np.arange(M.shape[1])):
        return "If its first row is pandas' column numbers, save it with header=False."
    if M.ndim == 2 and M.shape[1] == columns + 1 and np.array_equal(M[:, 0] - M[0, 0], np.arange(len(M))):
        return "If its first column numbers the rows, remove it."
    return "Mend its rows and columns."


def shaped(key: str, M: Floats, rows: int, columns: int, why: str, stack: bool = False) -> Floats:
    """M as rows x columns or, with `stack`, as a stack of such. A flat list may be a row or a column; 0 is any size."""
    if M.ndim == 0 and M == 0:
        M = np.zeros((rows, columns))
    elif M.ndim < 2 and M.size == rows * columns and 1 in (rows, columns):
        M = M.reshape(rows, columns)
    if M.shape[-2:] != (rows, columns) or M.ndim > 2 + stack:
        remedy = _remedy(M, rows, columns)
        raise InputError(f"{key}: it is {size_of(M)}, but must be {rows} x {columns}, {why}. {remedy}")
    return M[None] if stack and M.ndim == 2 else M


def dynamics(key: str, A: Floats, B: Floats, most: int, stack: bool = False) -> tuple[Floats, Floats]:
    """A and B, whose sizes set those of the system's other matrices."""
    states = A.shape[-2] if A.ndim > 1 else 1
    if A.ndim == 1 and A.size > 1:
        fleet = f" A fleet of scalar systems has the shape {A.size} x 1 x 1." if stack else ""
        raise InputError(
            f"{key}.A: it is {size_of(A)}, but must be square. Write it as rows, like [[1, 0], [0, 1]].{fleet}"
        )
    inputs = B.shape[-1] if B.ndim > 1 else B.size if states == 1 else 1
    if max(states, inputs) > most:
        raise InputError(
            f"{key}: it has {states} states and {inputs} inputs, and the limit for each is {most}. Reduce the model."
        )
    if A.ndim == 2 and A.shape == (states, states - 1) and np.array_equal(A[0], np.arange(states - 1)):
        states -= 1  # so that the message can name the row that is too many
    A = shaped(f"{key}.A", A, states, states, "since it is square", stack)
    if B.ndim == 2 and len(B) != states == inputs:
        inputs = len(B)
    return A, shaped(f"{key}.B", B, states, inputs, "with a row for each state and a column for each input", stack)


def symmetric(key: str, M: Floats, size: int, why: str, definite: bool, stack: bool = False) -> Floats:
    """A positive semidefinite or definite matrix. A number means that multiple of I."""
    M = shaped(key, M.item() * np.eye(size) if M.size == 1 and M.ndim < 2 else M, size, size, why, stack)
    matrices = M.reshape(-1, size, size)
    root = np.sqrt(abs(np.diagonal(matrices, axis1=1, axis2=2)))
    scale = root[:, :, None] * root[:, None, :]

    def refuse(index: int, cause: str) -> InputError:
        return InputError(f"{key}{f' (entry {index} of the fleet)' if len(matrices) > 1 else ''}: {cause}")

    noise = _ROUNDING * abs(matrices).max(axis=(1, 2), keepdims=True)
    for index, i, j in np.argwhere(abs(matrices - matrices.mT) > _ASYMMETRY * scale + noise)[:1]:
        entries = f"[{i + 1}, {j + 1}] is {matrices[index, i, j]:g} and [{j + 1}, {i + 1}] is {matrices[index, j, i]:g}"
        raise refuse(index, f"it is not symmetric: entry {entries}. Make them equal.")
    matrices = (matrices + matrices.mT) / 2
    # With a unit diagonal, the test does not depend on the units of the states.
    unit = np.where(root > 0, root, root.max(axis=1, keepdims=True, initial=1e-150))
    lowest = np.linalg.eigvalsh(matrices / (unit[:, :, None] * unit[:, None, :]))[:, 0]
    for index in np.flatnonzero(lowest <= _ROUNDING if definite else lowest < -_ROUNDING * size)[:1]:
        kind, eigenvalue = "definite" if definite else "semidefinite", np.linalg.eigvalsh(matrices[index])[0]
        raise refuse(
            index,
            f"it is not positive {kind}: its smallest eigenvalue is {eigenvalue:.6g}. "
            "Raise its diagonal, or lower the rest.",
        )
    return matrices.reshape(M.shape)
