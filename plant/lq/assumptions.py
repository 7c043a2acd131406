"""Saying which part of Assumption 1 fails, once a Riccati equation has turned out to have no solution."""

import numpy as np

from coseed.runtime.arrays import Floats
from coseed.runtime.errors import InputError


def _weakest_mode(A: Floats, B: Floats) -> tuple[float, complex, Floats]:
    """Among A's modes that are not stable, the one that B moves least: how much, its eigenvalue and direction."""
    scaled = B / (np.linalg.norm(B) or 1)
    weakest = (np.inf, 0j, np.zeros(len(A)))
    for eigenvalue in np.unique(np.linalg.eigvals(A).round(14)):
        if abs(eigenvalue) >= 1 - 1e-9:  # the Popov-Belevitch-Hautus test
            shifted = (A - eigenvalue * np.eye(len(A))) / np.linalg.norm(A)
            directions, strengths, _ = np.linalg.svd(np.hstack([shifted, scaled]), full_matrices=False)
            if strengths[-1] < weakest[0]:
                direction = directions[:, -1]
                weakest = (
                    strengths[-1],
                    eigenvalue,
                    direction / direction[np.argmax(abs(direction).round(9))],
                )
    return weakest


def _describe(eigenvalue: complex, direction: Floats) -> str:
    value, vector = np.real_if_close(eigenvalue), np.real_if_close(direction.round(3)) + 0
    shown = f", direction [{', '.join(f'{entry:.3g}' for entry in vector)}]" if len(vector) <= 12 else ""
    return f"the mode with eigenvalue {value.item():.6g}{shown}"


def violation(key: str, A: Floats, B: Floats, Q: Floats) -> InputError:
    """The error for a system, called `key` in the study, whose Riccati equation could not be solved."""
    moved, *unmoved = _weakest_mode(A, B)
    seen, *unseen = _weakest_mode(A.T, Q)
    if moved < 1e-7:
        return InputError(
            f"{key}: (A, B) is not stabilizable: no input moves {_describe(*unmoved)}. "  # type: ignore[arg-type]
            "Add an input to B that reaches it, or make it stable in A."
        )
    if seen < 1e-7:
        return InputError(
            f"{key}: (A, Q) is not detectable: the cost does not see {_describe(*unseen)}. "  # type: ignore[arg-type]
            "Give it some weight in Q."
        )
    return InputError(
        f"{key}: the Riccati equation has no stabilizing solution in double precision: the system is nearly "
        "unstabilizable or badly scaled. Check A and B, and rescale the states to similar sizes."
    )
