"""From a study's matrices to its plant, in two steps: a `PlantSpec` checks shapes and sizes, which is quick, and
`build_system` assembles and solves it. The solvers are imported only in the second.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.formatting import counted
from coseed.lq.build_plant.fleets import Fleet
from coseed.lq.build_plant.shapes import QUICK_ENTRIES, Sizes, Weight, dynamics, shaped, weights
from coseed.lq.models import sampled
from coseed.lq.spec import MAX_KNOWN_SYSTEMS, MAX_SIZE, LinearSpec, Unknown, WholeSystem
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.plant.lq.optimal.assumptions import MAX_DENSE, UnsolvableError, irreducible
from coseed.runtime.system.memory import require_memory

if TYPE_CHECKING:
    from coseed.plant.lq.model import Model, Sparse
    from coseed.plant.lq.optimal.solution import Optimum, Problem

_FLEET_ENTRY_BYTES = 120  # of a number in a known system's matrices, at the peak of assembling and solving them
_DENSE_ENTRY_BYTES = 56  # of a number in a weight for the whole system, at the peak of checking it
_SCENARIO_KEYS = {"setpoint", "offset", "disturbance", "input_limits"}
_ROUNDING = 1e-13  # what a discretization leaves where a zero belongs


@dataclass(frozen=True)
class System:
    """A solved plant. `optimum` holds the true parameter, and `x0` is the whole first state."""

    plant_spec: "PlantSpec"
    problem: "Problem"
    optimum: "Optimum"
    x0: Floats
    warnings: list[str]
    stable: tuple[Fleet, ...]  # the fleets that had to be drawn so

    def hold(self) -> "Sparse":
        """The matrix by which sampling multiplies what is held through a step, such as an offset."""
        from coseed.plant.lq.model import scatter

        stacks, first = list[tuple[Floats, Ints, Ints]](), 0
        for stack in (
            self.plant_spec.hold()[None],
            *(each.hold(each in self.stable) for each in self.plant_spec.fleets),
        ):
            x = first + np.arange(stack[..., 0].size).reshape(stack.shape[:2])
            stacks, first = [*stacks, (stack, x, x)], first + x.size
        return scatter((first, first), stacks)


def plant_spec_of(spec: LinearSpec, context: Context) -> "PlantSpec":
    """The plant with its shapes and sizes checked. Arms with the same matrices share one."""
    others: dict[str, Any] = {spec.plant_key: _SCENARIO_KEYS | {"draw"}, "known": {"__all__": _SCENARIO_KEYS}}
    tables = spec.model_dump(include={"unknown", "known", "cost", "system"}, exclude=others)
    if spec.system is None:
        return context.once_by(tables, BlockPlantSpec, spec)
    return context.once_by(tables, JointPlantSpec, spec.system)


def build_system(spec: LinearSpec, context: Context) -> System:
    """The solved plant, which arms with the same matrices share."""
    try:
        return context.once(_solve, plant_spec_of(spec, context))
    except UnsolvableError as error:
        if getattr(spec, spec.plant_key).sample_time is not None:
            raise
        raise UnsolvableError(f"{error} A is taken to be discrete, unless sample_time is given.") from None


def _solve(plant_spec: "PlantSpec") -> System:
    """Random systems of the default range are drawn stable if they cannot be solved: the largest, or else all.

    A stored run does not say which range it had, so `resume` relies on this order.
    """
    free = [fleet for fleet in plant_spec.fleets if fleet.stable_range]
    most = max((fleet.states for fleet in free), default=0)
    *tries, last = dict.fromkeys([(), tuple(fleet for fleet in free if fleet.states == most), tuple(free)])
    for stable in tries:
        with suppress(UnsolvableError):
            return _solve_with(plant_spec, stable)
    return _solve_with(plant_spec, last)


def _solve_with(plant_spec: "PlantSpec", stable: tuple[Fleet, ...]) -> System:
    model, theta, x0 = plant_spec.assemble(stable)
    from coseed.plant.lq.optimal.solution import Problem

    problem = Problem(model, theta, plant_spec.key_of)
    warnings = [
        f"{fleet.key}.random: with the default range, {counted(fleet.count, 'system')} of {fleet.states} states "
        f"cannot be stabilized in double precision, so A = {list(fleet.stable_range or ())} is used. "
        "Set random.A to choose the range."
        for fleet in stable
    ]
    return System(plant_spec, problem, problem.optimum(theta), x0, warnings, stable)


def _couples(M: Floats, bounds: Ints) -> bool:
    """Whether M's symmetric part has an entry between two of the blocks that have these bounds."""
    return any((M[first:stop, stop:] != -M[stop:, first:stop].T).any() for first, stop in pairwise(bounds))


def _given_or_stand_in(unknown: Unknown) -> tuple[Floats, Floats]:
    """A and B. Without them, a stable system that no input moves lets the rest be solved, and is told to nobody."""
    if unknown.A is not None and unknown.B is not None:
        return unknown.A, unknown.B
    assert unknown.states and unknown.inputs
    pole = -1 / unknown.sample_time if unknown.sample_time else 0.0
    return pole * np.eye(unknown.states), np.zeros((unknown.states, unknown.inputs))


class BlockPlantSpec:
    """A plant that is given as [unknown], [[known]] and [cost].

    A, B, Q, R, `noise` and `x0` are system 1's. `cost` has those of the whole system's Q and R that are given.
    """

    def __init__(self, spec: LinearSpec) -> None:
        unknown = spec.unknown
        assert unknown is not None
        self.A, self.B = dynamics("unknown", *_given_or_stand_in(unknown), MAX_SIZE)
        self.sample_time = unknown.sample_time
        d, m = self.B.shape
        self.Q, self.R, self.noise = weights("unknown", unknown, d, m)
        self.x0 = shaped("unknown.x0", unknown.x0.squeeze(), d, 1, "one number a state").ravel()
        self.fleets = fleets = [Fleet(f"known.{index}", known, d, m) for index, known in enumerate(spec.known)]
        if (systems := sum(fleet.count for fleet in fleets)) > MAX_KNOWN_SYSTEMS:
            raise InputError(f"known: there are more than {MAX_KNOWN_SYSTEMS:,} systems. Lower the counts.")
        states = d + sum(fleet.count * fleet.states for fleet in fleets)
        inputs = m + sum(fleet.count * fleet.inputs for fleet in fleets)
        self.sizes = Sizes(d, m, 1 + systems, states, inputs)
        self._matrices = {name: M for name, M in spec.cost if M is not None and M.size > 1}
        self.cost: dict[str, Weight] = {}
        for name, M, size in (("Q", spec.cost.Q, states), ("R", spec.cost.R, inputs)):
            if M is not None:
                given = M if M.size > 1 else M.reshape(())
                self.cost[name] = Weight(f"cost.{name}", given, size, "for the whole system", definite=name == "R")
        if max(states, inputs) > MAX_DENSE and self._is_coupled():
            raise irreducible()
        self._check_memory()

    def _is_coupled(self) -> bool:
        fleets, counts = self.fleets, [fleet.count for fleet in self.fleets]
        for name, M in self._matrices.items():
            sizes = np.repeat([fleet.states if name == "Q" else fleet.inputs for fleet in fleets], counts)
            if _couples(M, np.cumsum([self.sizes.d if name == "Q" else self.sizes.m, *sizes])):
                return True
        return False

    def _check_memory(self) -> None:
        systems, tables = self.sizes.systems - 1, len(self.fleets)
        what = f"known: {systems:,} systems in {tables:,} tables"
        if tables == 1:
            what = f"known.0.count: {systems:,} systems of this size"
        require_memory(_FLEET_ENTRY_BYTES * sum(fleet.entries for fleet in self.fleets), what, "Use fewer.")
        for name, M in self._matrices.items():
            what = f"cost.{name}: its {M.size:,} entries"
            require_memory(_DENSE_ENTRY_BYTES * M.size, what, "Give each system its own block.")

    def assemble(self, stable: tuple[Fleet, ...]) -> tuple["Model", Floats, Floats]:
        """The public model, system 1's [A B], and the first state. The `stable` fleets are drawn so."""
        self._check_memory()  # again, since other arms have taken their share
        theta = np.hstack(sampled("unknown", self.A, self.B, self.sample_time))
        Q, R, noise = (weight.matrix() for weight in (self.Q, self.R, self.noise))
        cost = {name: weight.matrix() if weight.number is None else weight.number for name, weight in self.cost.items()}
        fleets = [fleet.stacks(fleet in stable) for fleet in self.fleets]
        x0 = np.concatenate([self.x0, *(fleet.pop("x0").ravel() for fleet in fleets)])

        # Only now, so that a wrong matrix is refused without waiting for these.
        from scipy import sparse

        from coseed.plant.lq.model import KnownSystems, assemble

        model = assemble(Q, R, noise, [KnownSystems(**fleet) for fleet in fleets if len(fleet["A"])])
        for name, M in cost.items():
            weight = sparse.csr_array(M if np.ndim(M) else M * sparse.eye_array(self.cost[name].size))
            model = replace(model, **{name: weight})
        return model, theta, x0

    def given_dynamics(self) -> tuple[Floats, Floats]:
        """System 1's A and B, before any sampling."""
        return self.A, self.B

    def hold(self) -> Floats:
        """As `System.hold`, for the states that belong to no fleet."""
        return sampled("unknown", self.A, np.eye(len(self.A)), self.sample_time)[1]

    def key_of(self, system: int) -> str:
        """How a message names a system, which is counted from 0."""
        table = np.searchsorted(np.cumsum([1, *(fleet.count for fleet in self.fleets)]), system, "right") - 1
        return f"known.{table} (system {system + 1})" if system else "unknown"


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
    if (wrong := ~allowed & (M != 0)).any():
        i, j = np.argwhere(wrong)[0]
        raise InputError(
            f"system.{name}: entry [{i + 1}, {j + 1}] is {M[i, j]:g}, so {cause.format(columns[j] + 1, rows[i] + 1)}. "
            f"{rule} Make it 0, or merge or reorder the systems in states and inputs."
        )


class JointPlantSpec:
    """A plant that is given whole as [system], and must have the structure of equations (1) and (2).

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

    def assemble(self, stable: tuple[Fleet, ...]) -> tuple["Model", Floats, Floats]:
        """The public model, system 1's [A B], and the first state."""
        noise, d, m = self.noise.matrix(), self.sizes.d, self.sizes.m
        by_state, by_input, own = self._structure(noise)
        Q, R = self._Q.matrix(), self._R.matrix()
        A, B = sampled("system", self._A * by_state, self._B * by_input, self._sample_time)
        A, B, noise = np.where(by_state, A, 0.0), np.where(by_input, B, 0.0), np.where(own, noise, 0.0)
        theta = np.hstack([A[:d, :d], B[:d, :m]])
        A[:d] = B[:d] = 0
        from scipy import sparse

        from coseed.plant.lq.model import Model

        model = Model(self.states, self.inputs, *map(sparse.csr_array, (A, B, Q, R, noise)))
        return model, theta, self.x0

    def given_dynamics(self) -> tuple[Floats, Floats]:
        """System 1's A and B, before any sampling."""
        return self._A[: self.sizes.d, : self.sizes.d], self._B[: self.sizes.d, : self.sizes.m]

    def hold(self) -> Floats:
        """As `System.hold`."""
        by_state = self._structure(self.noise.matrix())[0]
        return sampled("system", self._A * by_state, np.eye(len(self._A)), self._sample_time)[1] * by_state

    def key_of(self, system: int) -> str:
        """How a message names a system, which is counted from 0."""
        return f"system (system {system + 1})"


PlantSpec = BlockPlantSpec | JointPlantSpec
