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
from coseed.lq.build_plant.joint import JointPlantSpec
from coseed.lq.build_plant.shapes import Sizes, Weight, dynamics, shaped, weights
from coseed.lq.models import sampled
from coseed.lq.spec import LinearSpec
from coseed.lq.system_spec import MAX_KNOWN_SYSTEMS, MAX_SIZE, Unknown
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.optimal.assumptions import MAX_DENSE, UnsolvableError, irreducible
from coseed.runtime.system.memory import require_memory

if TYPE_CHECKING:
    from coseed.plant.lq.model import Model, Sparse
    from coseed.plant.lq.optimal.solution import Optimum, Problem

_FLEET_ENTRY_BYTES = 120  # of a number in a known system's matrices, at the peak of assembling and solving them
_DENSE_ENTRY_BYTES = 56  # of a number in a weight for the whole system, at the peak of checking it
_SCENARIO_KEYS = {"setpoint", "offset", "disturbance", "input_limits"}


@dataclass(frozen=True)
class System:
    """A plant. `theta` is system 1's own block of [A B], `model` has the rest, and `x0` is the whole first state."""

    plant_spec: "PlantSpec"
    model: "Model"
    theta: Floats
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


@dataclass(frozen=True)
class Star(System):
    """The paper's plant, solved: only system 1 is unknown, acts on others and is seen by them."""

    problem: "Problem"
    optimum: "Optimum"


def plant_spec_of(spec: LinearSpec, context: Context) -> "PlantSpec":
    """The plant with its shapes and sizes checked. Arms with the same matrices share one."""
    others: dict[str, Any] = {spec.plant_key: _SCENARIO_KEYS | {"draw"}, "known": {"__all__": _SCENARIO_KEYS}}
    tables = spec.model_dump(include={"unknown", "known", "cost", "system"}, exclude=others)
    if spec.system is None:
        return context.once_by(tables, BlockPlantSpec, spec)
    return context.once_by(tables, JointPlantSpec, spec.system)


def build_system(spec: LinearSpec, context: Context) -> Star:
    """The solved star, which arms with the same matrices share."""
    try:
        return context.once(_solve, plant_spec_of(spec, context))
    except UnsolvableError as error:
        if getattr(spec, spec.plant_key).sample_time is not None:
            raise
        raise UnsolvableError(f"{error} A is taken to be discrete, unless sample_time is given.") from None


def _solve(plant_spec: "PlantSpec") -> Star:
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


def _solve_with(plant_spec: "PlantSpec", stable: tuple[Fleet, ...]) -> Star:
    model, theta, x0 = plant_spec.assemble(stable)
    from coseed.plant.lq.optimal.solution import Problem

    problem = Problem(model, theta, plant_spec.key_of)
    warnings = [
        f"{fleet.key}.random: with the default range, {counted(fleet.count, 'system')} of {fleet.states} states "
        f"cannot be stabilized in double precision, so A = {list(fleet.stable_range or ())} is used. "
        "Set random.A to choose the range."
        for fleet in stable
    ]
    return Star(plant_spec, model, theta, x0, warnings, stable, problem, problem.optimum(theta))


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
        self.fleets = fleets = list[Fleet]()
        earlier = np.tile([1, d, m], (1 + len(spec.known), 1))
        for index, known in enumerate(spec.known):
            fleets.append(fleet := Fleet(f"known.{index}", known, earlier[: index + 1]))
            earlier[index + 1] = fleet.count, fleet.states, fleet.inputs
        self.is_star = not any(fleet.parents.any() for fleet in fleets if fleet.count)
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

        known = zip(self.fleets, fleets, strict=True)
        model = assemble(Q, R, noise, [KnownSystems(**M, parents=fleet.parents) for fleet, M in known if fleet.count])
        for name, M in cost.items():
            weight = sparse.csr_array(M if np.ndim(M) else M * sparse.eye_array(self.cost[name].size))
            model = replace(model, **{name: weight})
        return model, theta, x0

    def couplings(self) -> Ints:
        """A row (source, target) for each system that acts on another, counted from 0."""
        parents = np.concatenate([np.broadcast_to(fleet.parents, fleet.count) for fleet in self.fleets])
        return np.column_stack([parents, 1 + np.arange(len(parents))])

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


PlantSpec = BlockPlantSpec | JointPlantSpec
