"""A plant that is given whole, as [system]."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from coseed.errors import InputError
from coseed.lq.build_plant.fleets import Fleet
from coseed.lq.build_plant.shapes import QUICK_ENTRIES, Sizes, dynamics, shaped, weights
from coseed.lq.models import sampled
from coseed.lq.system_spec import MAX_SIZE, WholeSystem
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.plant.lq.optimal.assumptions import MAX_DENSE

if TYPE_CHECKING:
    from coseed.plant.lq.model import Model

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


class JointPlantSpec:
    """A plant that is given whole as [system].

    `states` and `inputs` are the bounds of the systems' blocks.
    """

    fleets: tuple[Fleet, ...] = ()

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
        self._Q, self._R, self.noise = weights("system", table, n, k)
        self.x0 = shaped("system.x0", table.x0.squeeze(), n, 1, "one number a state").ravel()
        self._table = table
        if n * max(n, k) <= QUICK_ENTRIES:
            self._independent_noise()

    @cached_property
    def _units(self) -> Floats:
        """A state's unit is its noise or, if it has none, the size at which it costs 1."""
        variances, costs = np.diag(self.noise.corner(len(self._x))), np.diag(self._Q.corner(len(self._x)))
        return np.sqrt(np.where(variances > 0, variances, 1 / np.where(costs > 0, costs, np.nan)))

    def _independent_noise(self) -> Floats:
        noise, own = self.noise.matrix(), self._x[:, None] == self._x
        if (wrong := ~own & ~_is_rounding(noise, self._units[:, None] * self._units) & (noise != 0)).any():
            i, j = np.argwhere(wrong)[0]
            raise InputError(
                f"system.noise: entry [{i + 1}, {j + 1}] is {noise[i, j]:g}, so systems {self._x[j] + 1} and "
                f"{self._x[i] + 1} share noise. Their noises must be independent. Make it 0, or merge or reorder the "
                "systems in states and inputs."
            )
        return np.where(own, noise, 0.0)

    @cached_property
    def _in_star(self) -> Mask:
        """The entries of [A B] by which a system acts on itself, or system 1 on any."""
        sources = np.concatenate([self._x, self._u])
        return np.asarray((self._x[:, None] == sources) | (sources == 0))

    def _beyond_star(self, A: Floats, B: Floats) -> Mask:
        """The other entries, unless they hold no more than a discretization's rounding."""
        unit, M = self._units, np.hstack([A, B])
        is_rounding = np.hstack([_is_rounding(A, unit[:, None] / unit), _is_rounding(B, unit[:, None], axis=0)])
        return np.asarray(~self._in_star & ~is_rounding & (M != 0))

    @cached_property
    def _given(self) -> tuple[Floats, Floats, bool]:
        """A and B without that rounding, and whether they couple the systems as a star does."""
        beyond = self._beyond_star(self._A, self._B)
        A, B = np.hsplit(np.hstack([self._A, self._B]) * (self._in_star | beyond), [len(self._A)])
        return A, B, not beyond.any()

    @cached_property
    def _sampled(self) -> Floats:
        """The discrete [A B]."""
        A, B, is_star = self._given
        A, B = sampled("system", A, B, self._sample_time)
        return np.where(self._in_star if is_star else self._in_star | self._beyond_star(A, B), np.hstack([A, B]), 0.0)

    @cached_property
    def is_star(self) -> bool:
        star, links = {(1, target, 0) for target in range(2, self.sizes.systems + 1)}, self._table.links
        return self._table.unknown == [1] and (links is None or {*links} == star) and self._given[2]

    def couplings(self) -> Ints:
        """A row (source, target) for each system that acts on another within a step, counted from 0."""
        rows, columns = self._sampled.nonzero()
        pairs = np.column_stack([np.concatenate([self._x, self._u])[columns], self._x[rows]])
        return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)

    def assemble(self, stable: tuple[Fleet, ...]) -> tuple["Model", Floats, Floats]:
        """The model without system 1's own block of [A B], that block, and the first state."""
        noise, d, m = self._independent_noise(), self.sizes.d, self.sizes.m
        Q, R = self._Q.matrix(), self._R.matrix()
        A, B = np.hsplit(self._sampled.copy(), [len(Q)])
        theta = np.hstack([A[:d, :d], B[:d, :m]])
        A[:d, :d] = B[:d, :m] = 0
        from scipy import sparse

        from coseed.plant.lq.model import Model

        model = Model(self.states, self.inputs, *map(sparse.csr_array, (A, B, Q, R, noise)))
        return model, theta, self.x0

    def given_dynamics(self) -> tuple[Floats, Floats]:
        """System 1's A and B, before any sampling."""
        return self._A[: self.sizes.d, : self.sizes.d], self._B[: self.sizes.d, : self.sizes.m]

    def hold(self) -> Floats:
        """As `System.hold`."""
        A, _, is_star = self._given
        return sampled("system", A, np.eye(len(A)), self._sample_time)[1] * (self._in_star[:, : len(A)] | (not is_star))

    def key_of(self, system: int) -> str:
        """How a message names a system, which is counted from 0."""
        return f"system (system {system + 1})"
