"""From a value of the unknown parameter to the team's gain: equations (10) and (13), and the support's test.

Agents plan on the state (x1, s) and the input (u1, c). s summarises the estimates of the known systems, and
c corrects their own laws: a known system's input is K~ x + its columns of c L. On the dense path s holds the
estimates themselves and L is the identity, which is the paper's law (12) written in another order.
"""

from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import bind, kernel, pinned
from coseed.numerics.linalg import add_into, add_multiple, as_float_array, assign, copy_into, equal, multiply, product
from coseed.numerics.riccati.doubling import radius_below
from coseed.numerics.riccati.solve import Regulators, solve_into, solve_riccati, workspace
from coseed.numerics.simd import whole_lanes


class PlanningModel(NamedTuple):
    """A Riccati problem whose rows for system 1 are still to be filled in. Public knowledge.

    Its input is counted from `offset` times the state, which rids the cost of a cross term.
    `movable` has a row for each mode that a sample can move; it is empty where the others do not matter.
    `left_out` is the part of each state's cost-to-go that the problem's P does not hold. `tolerance` holds one
    number: the relative error that an unrefined solution may have.
    """

    A: Floats
    B: Floats
    Q: Floats
    R: Floats
    offset: Floats
    movable: Floats
    movable_transposed: Floats
    left_out: Floats
    tolerance: Floats


class Scratch(NamedTuple):
    """Room in which a planning model is filled in and solved. The matrices have spare columns."""

    A: Floats
    B: Floats
    P: Floats
    K: Floats
    closed: Floats
    work: Floats

    @staticmethod
    def of(model: PlanningModel) -> "Scratch":
        n, m = model.B.shape
        A, B, P, K, closed = whole_lanes(5, max(n, m), max(n, m))
        A[:n, :n], B[:n, :m] = model.A, model.B
        return Scratch(A[:n], B[:n], P[:n], K[:m], closed[:n], workspace(n, m, model.left_out, model.tolerance))


@kernel
def fill_in(theta: Floats, model: PlanningModel, scratch: Scratch) -> None:
    """Write the rows of system 1, whose [A B] is `theta`."""
    d = len(theta)
    for i in range(d):
        assign(scratch.A[i], 1.0, theta[i][:d])
        assign(scratch.B[i], 1.0, theta[i][d:])
        for j in range(theta.shape[1] - d):
            add_multiple(scratch.A[i], theta[i, d + j], model.offset[j])


@kernel
def _in_support(model: PlanningModel, delta: float, scratch: Scratch) -> bool:
    closed, modes = scratch.closed, len(model.movable)
    if modes:
        half, closed = scratch.work[2][:modes], scratch.work[3][:modes]
        multiply(half, model.movable, scratch.closed)
        multiply(closed, half, model.movable_transposed)
    return radius_below(closed, delta, scratch.work)


def regulator(model: PlanningModel, theta: Floats, delta: float = 1.0) -> Regulators:
    """The solution for one [A B] of system 1, with the bits that an agent finds. Its gains include the offset.

    It counts as solved only if its closed loop has a spectral radius below `delta`.
    """
    (n, m), scratch = model.B.shape, Scratch.of(model)
    fill_in(as_float_array(theta), model, scratch)
    A, B = scratch.A[:, :n], scratch.B[:, :m]
    stacks = solve_riccati(A[None], B[None], model.Q[None], model.R[None], scratch.work)
    found = Regulators(*(stack[0] for stack in stacks))
    if delta < 1:
        scratch.closed[:, :n] = product(B, found.K) + A
        found = found._replace(solved=found.solved & _in_support(model, float(delta), scratch))
    return found._replace(K=found.K + model.offset, refined_K=found.refined_K + model.offset)


@kernel
def _plan_each(
    gains: Floats,
    samples: Floats,
    values: Floats,
    replicas: Ints,
    thetas: Floats,
    truths: Floats,
    delta: float,
    model: PlanningModel,
    scratch: Scratch,
) -> int:
    rejected, accepted = 0, False
    A, B, P, K, closed, work = scratch
    for i in range(len(replicas)):
        replica = replicas[i]
        if i == 0 or len(truths) > 1 or not equal(thetas[i], thetas[i - 1]):  # a told team has one model for all
            fill_in(thetas[i], model, scratch)
            accepted = solve_into(P, K, closed, A, B, model.Q, model.R, work)
            if accepted and len(truths):
                fill_in(truths[min(replica, len(truths) - 1)], model, scratch)
                multiply(closed, B, K)
                add_into(closed, A)
            accepted = accepted and _in_support(model, delta, scratch)
        if accepted:
            copy_into(samples[replica], thetas[i])
            if len(values):
                copy_into(values[replica], P)
            for row in range(len(K)):
                for column in range(len(A)):
                    gains[replica, column, row] = K[row, column] + model.offset[row, column]
        else:
            replicas[rejected] = replica
            rejected += 1
    return rejected


class Planner:
    """Holds, for each replica, the last accepted parameter [A B] of system 1 and its gain.

    A parameter is accepted if its closed loop has a spectral radius below `delta`; given `truths`, if that holds of
    the true system instead.

    Attributes
    ----------
    model
        The team's Riccati problem, without system 1's [A B].
    samples
        Each replica's accepted [A B].
    gains
        Each replica's gain, transposed: the input (u1, c) is the row (x1, s) times it.
    values
        Empty, unless it is given a matrix for each replica. It then gets each accepted parameter's cost-to-go P.
    """

    def __init__(
        self,
        model: PlanningModel,
        shape: tuple[int, int],
        replicas: int,
        delta: float = 1.0,
        truths: Floats | None = None,
    ) -> None:
        n, m = model.B.shape
        self.model = model
        self.gains = np.zeros((replicas, n, m))
        self.samples = np.zeros((replicas, *shape))
        self.values = np.zeros((0, n, n))

        truths = self.samples[:0] if truths is None else as_float_array(truths)
        self._fixed = (truths, float(delta), pinned(model), pinned(Scratch.of(model)))
        nobody = np.empty(0, np.int64)
        self._plan = bind(_plan_each, self.gains, self.samples, self.values, nobody, self.samples, *self._fixed)

    def adopt(self, replicas: Ints, thetas: Floats) -> Ints:
        """Try an [A B] of `thetas` for each of `replicas`. Returns the rejected replicas, in the same array."""
        return replicas[: self._plan(self.gains, self.samples, self.values, replicas, thetas, *self._fixed)]
