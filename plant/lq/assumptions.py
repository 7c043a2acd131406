"""Saying why a system cannot be solved: which part of Assumption 1 fails, or that it is too large."""

import numpy as np

from coseed.runtime.arrays import Floats
from coseed.runtime.errors import InputError

MAX_DENSE = 2_000  # states, or inputs, of a system that is not reduced
_MOST_TESTED = 12  # modes; each test is a singular value decomposition
_LARGEST_TESTED = 1e150  # entry; the norms of larger ones overflow
_MOST_NAMED = 4  # states


class UnsolvableError(InputError):
    """A Riccati equation has no stabilizing solution."""


def irreducible(cause: str = "cost: known systems have cross terms with each other") -> InputError:
    return InputError(f"{cause}, which limits the whole system to {MAX_DENSE:,} states and inputs. Use fewer systems.")


def _suspects(A: Floats, B: Floats) -> list[complex]:
    """The eigenvalues that are not stable, those first whose left eigenvector B misses or that come twice."""
    values, vectors = np.linalg.eig(A.T)
    gaps = abs(values[:, None] - values) + np.diag(np.full(len(A), np.inf))
    reach = np.minimum(np.linalg.norm(vectors.T @ B, axis=1), gaps.min(axis=1) / (np.linalg.norm(A) or 1))
    ordered = values[np.argsort(reach, kind="stable")].round(14).tolist()
    return list(dict.fromkeys(value for value in ordered if abs(value) >= 1 - 1e-9 and value.imag >= 0))


def _unmoved_mode(A: Floats, B: Floats) -> str | None:
    """Describes a mode that is not stable and that B does not move, by the Popov-Belevitch-Hautus test."""
    if not max(abs(A).max(), abs(B).max()) < _LARGEST_TESTED:
        return None
    scaled = B / (np.linalg.norm(B) or 1)
    for eigenvalue in _suspects(A, scaled)[:_MOST_TESTED]:
        shifted = (A - eigenvalue * np.eye(len(A))) / np.linalg.norm(A)
        directions, strengths, _ = np.linalg.svd(np.hstack([shifted, scaled]), full_matrices=False)
        if strengths[-1] < 1e-7:
            value = eigenvalue if eigenvalue.imag else eigenvalue.real
            return f"the mode with eigenvalue {value:.6g}, {_whereabouts(directions[:, -1])}"
    return None


def _whereabouts(direction: Floats) -> str:
    """The states, from 1, that make up a direction."""
    order = np.argsort(-abs(direction).round(9), kind="stable")
    direction = (direction / direction[order[0]]).round(3)
    count = np.count_nonzero(abs(direction) >= 0.01)
    named = np.sort(order[: min(count, _MOST_NAMED)])
    if count == 1:
        return f"which is state {named[0] + 1}"
    states = f"{', '.join(map(str, named[:-1] + 1))} and {named[-1] + 1}"
    if count > _MOST_NAMED:
        return f"which spreads over {count} states and is largest in {states}"
    weights = " : ".join(f"{np.real_if_close(weight).item():.3g}" for weight in direction[named])
    return f"which combines states {states} as {weights}"


def violation(key: str, A: Floats, B: Floats, Q: Floats) -> UnsolvableError:
    """The error for a system, called `key` in the study, whose Riccati equation could not be solved."""
    if mode := _unmoved_mode(A, B):
        return UnsolvableError(
            f"{key}: (A, B) is not stabilizable: no input moves {mode}. "
            "Add an input to B that reaches it, or make it stable in A."
        )
    if mode := _unmoved_mode(A.T, Q):
        return UnsolvableError(
            f"{key}: (A, Q) is not detectable: the cost does not see {mode}. Give it some weight in Q."
        )
    return UnsolvableError(
        f"{key}: the Riccati equation has no stabilizing solution in double precision: the system is nearly "
        "unstabilizable or badly scaled. Check A and B, and rescale the states to similar sizes."
    )
