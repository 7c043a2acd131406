"""A [system] table: the whole system's matrices, checked against the structure of equations (1) and (2)."""

import numpy as np

from coseed.errors import InputError
from coseed.lq.build_plant.shapes import QUICK_ENTRIES, Sizes, Weight, dynamics, shaped
from coseed.lq.models import sampled
from coseed.lq.spec import MAX_SIZE, WholeSystem
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.plant.lq.optimal.assumptions import MAX_DENSE

_ROUNDING = 1e-13  # what a discretization leaves where a zero belongs


def _owners(key: str, sizes: list[int], total: int, what: str) -> Ints:
    """The system, from 0, of each state or input."""
    if sum(sizes) != total:
        raise InputError(f"system.{key}: the sizes add up to {sum(sizes)}, but {what}. Give each system's number.")
    if max(sizes) > MAX_SIZE:
        raise InputError(f"system.{key}: a system has {max(sizes)}, and the limit is {MAX_SIZE}. Reduce the model.")
    return np.repeat(np.arange(len(sizes)), sizes)


def _is_rounding(M: Floats, units: Floats, axis: int | None = None) -> Mask:
    """The entries that are negligible beside the largest, with each in its unit. An entry without a unit is not."""
    sizes = abs(M) / units
    return np.asarray(sizes <= _ROUNDING * np.nan_to_num(sizes).max(axis, keepdims=True))


def _check_zeros(name: str, M: Floats, allowed: Mask, rows: Ints, columns: Ints, cause: str, rule: str) -> None:
    for i, j in np.argwhere(~allowed & (M != 0))[:1]:
        raise InputError(
            f"system.{name}: entry [{i + 1}, {j + 1}] is {M[i, j]:g}, so {cause.format(columns[j] + 1, rows[i] + 1)}. "
            f"{rule} Make it 0, or merge or reorder the systems in states and inputs."
        )


class JointPlantSpec:
    """The table with its shapes and sizes checked. `states` and `inputs` are the bounds of the systems' blocks."""

    def __init__(self, table: WholeSystem) -> None:
        assert table.A is not None and table.B is not None
        self._A, self._B = dynamics("system", table.A, table.B, MAX_DENSE)
        self._sample_time = table.sample_time
        n, k = self._B.shape
        if len(table.states) != len(table.inputs):
            raise InputError(
                f"system.inputs: it lists {len(table.inputs)} systems, and states {len(table.states)}. Make them agree."
            )
        self._x = _owners("states", table.states, n, f"A has {n} rows")
        self._u = _owners("inputs", table.inputs, k, f"B has {k} columns")
        self.states, self.inputs = np.cumsum([0, *table.states]), np.cumsum([0, *table.inputs])
        self.sizes = Sizes(table.states[0], table.inputs[0], len(table.states), n, k)
        self.noise = Weight("system.noise", table.noise, n, "like A", definite=False)
        self._Q = Weight("system.Q", table.Q, n, "like A", definite=False)
        self._R = Weight("system.R", table.R, k, "for the columns of B", definite=True)
        self.x0 = shaped("system.x0", table.x0.squeeze(), n, 1, "one number a state").ravel()
        if n * max(n, k) <= QUICK_ENTRIES:
            self._structure(self.noise.matrix())

    def _structure(self, noise: Floats) -> tuple[Mask, Mask, Mask]:
        """Where A, B and the noise may have entries. They must have none elsewhere."""
        x, u = self._x, self._u
        own = x[:, None] == x
        by_state, by_input = own | (x == 0), (x[:, None] == u) | (u == 0)
        # A state's unit is its noise or, if it has none, the size at which it costs 1.
        variances, costs = np.diag(noise), np.diag(self._Q.corner(len(x)))
        unit = np.sqrt(np.where(variances > 0, variances, 1 / np.where(costs > 0, costs, np.nan)))
        in_A = by_state | _is_rounding(self._A, unit[:, None] / unit)
        in_B = by_input | _is_rounding(self._B, unit[:, None], axis=0)
        in_noise = own | _is_rounding(noise, unit[:, None] * unit)
        rule, apart = "Only system 1 may act on another.", "Their noises must be independent."
        _check_zeros("A", self._A, in_A, x, x, "the state of system {} moves system {}", rule)
        _check_zeros("B", self._B, in_B, x, u, "the input of agent {} moves system {}", rule)
        _check_zeros("noise", noise, in_noise, x, x, "systems {} and {} share noise", apart)
        return by_state, by_input, own

    def matrices(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """A, B, Q, R and the noise's covariance, in discrete time."""
        noise = self.noise.matrix()
        by_state, by_input, own = self._structure(noise)
        Q, R = self._Q.matrix(), self._R.matrix()
        A, B = sampled("system", self._A * by_state, self._B * by_input, self._sample_time)
        return np.where(by_state, A, 0.0), np.where(by_input, B, 0.0), Q, R, np.where(own, noise, 0.0)
