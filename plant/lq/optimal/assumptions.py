"""Saying why a system cannot be solved: which part of Assumption 1 fails, or that it is too large."""

import numpy as np

from coseed.errors import InputError
from coseed.numerics.arrays import Floats

MAX_DENSE = 2_000  # states, or inputs, of a system that is not reduced
_MOST_TESTED = 12  # modes; each test is a singular value decomposition
_LARGEST_TESTED = 1e150  # entry; the norms of larger ones overflow
_MOST_NAMED = 4  # states
_SWEEPS = 200
_TINY = 1e-200


class UnsolvableError(InputError):
    """A Riccati equation has no stabilizing solution."""


def irreducible(cause: str = "cost: known systems have cross terms with each other") -> InputError:
    """The error for a system that has no reduction and is too large without one."""
    return InputError(f"{cause}, which limits the whole system to {MAX_DENSE:,} states and inputs. Use fewer systems.")


def ill_conditioned() -> UnsolvableError:
    """The error for a system whose reduction is inaccurate."""
    return UnsolvableError(
        "known: the reduction of these systems loses too many digits in double precision, and without it the whole "
        f"system is limited to {MAX_DENSE:,} states and inputs. They are nearly unstabilizable, or their weights are "
        "badly scaled against system 1's. Use fewer systems, or bring the weights closer together."
    )


def _suspects(A: Floats, B: Floats) -> list[complex]:
    """The eigenvalues that are not stable, those first whose left eigenvector B misses or that come twice."""
    values, vectors = np.linalg.eig(A.T)
    gaps = abs(values[:, None] - values) + np.diag(np.full(len(A), np.inf))
    missed = abs(vectors.T @ B) / (abs(vectors.T) @ abs(B) + _TINY)
    reach = np.minimum(missed.max(axis=1), gaps.min(axis=1) / (abs(values).max() + _TINY))
    ordered = values[np.argsort(reach, kind="stable")].round(14).tolist()
    return list(dict.fromkeys(value for value in ordered if abs(value) >= 1 - 1e-9 and value.imag >= 0))


def _equilibrium(sizes: Floats) -> tuple[Floats, Floats]:
    """Factors for the rows and the columns of a matrix of sizes that even out their sums, and so its units."""
    rows = np.ones(len(sizes))
    for _ in range(_SWEEPS):
        columns = 1 / (rows @ sizes + _TINY)
        rows = 1 / (sizes @ columns)
        rows = np.maximum(rows / rows.max(), 1e-100)
    return rows, 1 / (rows @ sizes + _TINY)


def unmoved_mode(A: Floats, B: Floats) -> str | None:
    """Describes a mode that is not stable and that B does not move, by the Popov-Belevitch-Hautus test."""
    if not max(abs(A).max(), abs(B).max()) < _LARGEST_TESTED:
        return None
    identity = np.eye(len(A))
    rows, columns = _equilibrium(np.hstack([abs(A) + identity, abs(B)]))
    for eigenvalue in _suspects(A, B)[:_MOST_TESTED]:
        pencil = rows[:, None] * np.hstack([A - eigenvalue * identity, B]) * columns
        directions, strengths, _ = np.linalg.svd(pencil, full_matrices=False)
        if strengths[-1] < 1e-7:
            value = eigenvalue if eigenvalue.imag else eigenvalue.real
            return f"the mode with eigenvalue {value:.6g}, {_whereabouts(directions[:, -1], rows)}"
    return None


def _whereabouts(direction: Floats, units: Floats) -> str:
    """The states, from 1, that make up a direction, which `units` turn into the given ones."""
    order = np.argsort(-abs(direction).round(9), kind="stable")
    direction = direction / direction[order[0]]
    count = np.count_nonzero(abs(direction) >= 0.01)
    named = np.sort(order[: min(count, _MOST_NAMED)])
    if count == 1:
        return f"which is state {named[0] + 1}"
    states = f"{', '.join(map(str, named[:-1] + 1))} and {named[-1] + 1}"
    if count > _MOST_NAMED:
        return f"which spreads over {count} states and is largest in {states}"
    shares = (direction.round(9) * units / units[order[0]])[named]
    weights = " : ".join(f"{share if share.imag else share.real:.3g}" for share in shares)
    return f"which combines states {states} as {weights}"


def broken_assumption(key: str, A: Floats, B: Floats, Q: Floats) -> UnsolvableError | None:
    """The error for a system, called `key` in the study, if it plainly breaks Assumption 1."""
    if mode := unmoved_mode(A, B):
        return UnsolvableError(
            f"{key}: (A, B) is not stabilizable: no input moves {mode}. "
            "Add an input to B that reaches it, or make it stable in A."
        )
    if mode := unmoved_mode(A.T, Q):
        return UnsolvableError(
            f"{key}: (A, Q) is not detectable: the cost does not see {mode}. Give it some weight in Q."
        )
    return None


def unsolvable(key: str) -> UnsolvableError:
    """The error for a system that has no accurate solution, though no broken assumption was found."""
    return UnsolvableError(
        f"{key}: the Riccati equation has no stabilizing solution that double precision can give to eight digits: the "
        "system is nearly unstabilizable, or its weights are badly scaled. Check A and B, and bring Q and R closer."
    )


def violation(key: str, A: Floats, B: Floats, Q: Floats) -> UnsolvableError:
    """The error for a system whose Riccati equation could not be solved."""
    return broken_assumption(key, A, B, Q) or unsolvable(key)
