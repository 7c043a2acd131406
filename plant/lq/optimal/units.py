"""A problem in other units of its states and inputs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array, cholesky, invert
from coseed.plant.lq.model import Model, Sparse, gather, scatter
from coseed.plant.lq.optimal.regulators import LocalRegulators

FLATTEST = 1e-12  # the least cost-to-go that a direction is taken to have, against its states'


def inverse(factors: Floats) -> Floats:
    """The reciprocals, where zero stays zero."""
    return np.divide(1, factors, out=np.zeros(factors.shape), where=factors != 0)


def spread(sizes: Floats) -> float:
    """The ratio of the largest to the smallest that is not zero."""
    return float(sizes.max(initial=0) / sizes[sizes > 0].min(initial=np.inf))


def quasi_random(count: int) -> Floats:
    """Numbers between -1 and 1 that have no pattern in common with a model, and the same bits everywhere."""
    index = np.arange(1.0, count + 1)
    numbers: Floats = 2 * (index * (index * 0.6180339887498949 % 1) % 1) - 1
    return numbers


class Units(NamedTuple):
    """A change of units.

    The new state is `x` times the old one, and the old one `per_x` times the new. Likewise for the input.
    """

    x: Sparse
    per_x: Sparse
    u: Sparse
    per_u: Sparse

    def model(self, model: Model) -> Model:
        x, per_x, _, per_u = self
        A, B, noise = x @ model.A @ per_x, x @ model.B @ per_u, x @ model.noise @ x.T
        Q, R = sparse.csr_array(per_x.T @ model.Q @ per_x), sparse.csr_array(per_u.T @ model.R @ per_u)
        return replace(model, A=A, B=B, Q=Q, R=R, noise=noise)

    def theta(self, theta: Floats) -> Floats:
        d, m = len(theta), theta.shape[1] - len(theta)
        return as_float_array(self.x[:d, :d] @ theta @ sparse.block_diag([self.per_x[:d, :d], self.per_u[:m, :m]]))


def _diagonals(factors: Floats) -> tuple[Sparse, Sparse]:
    return sparse.diags_array(factors, format="csr"), sparse.diags_array(1 / factors, format="csr")


def balanced_units(model: Model, local: LocalRegulators) -> Units:
    """Units in which each known system has the cost-to-go I, so that its own closed loop shrinks every state.

    States that the cost never sees are dropped. System 1 keeps its units, so that its parameter stays the same.
    """
    first = np.arange(model.d)[None]
    forth = [(np.eye(model.d)[None], first, first)]
    back = forth.copy()
    for _, x, _ in model.by_size(first=1):
        rows, columns = local.state_units[x][:, :, None], local.state_units[x][:, None, :]
        root = cholesky(rows * gather(local.P, x, x) * columns + FLATTEST * np.eye(x.shape[1])).mT
        forth.append((root * inverse(columns), x, x))
        back.append((rows * invert(root), x, x))
    return Units(scatter(local.P.shape, forth), scatter(local.P.shape, back), *_diagonals(local.input_sizes))


def perturbed_units(model: Model) -> Units:
    """Nearly the given units, in which every number is rounded otherwise."""
    x, u = np.split(1 + quasi_random(sum(model.B.shape)) / 8, [model.states[-1]])
    return Units(*_diagonals(x), *_diagonals(u))
