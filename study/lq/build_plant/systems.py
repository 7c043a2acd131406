"""From a spec's matrices to a system, in two steps: the quick checks, and then assembling and solving it."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from coseed.config.context import Context
from coseed.formatting import counted
from coseed.lq.build_plant.blocks import Blocks
from coseed.lq.build_plant.fleets import Fleet
from coseed.lq.build_plant.joint import JointPlantSpec
from coseed.lq.models import sampled
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.plant.lq.optimal.assumptions import UnsolvableError

if TYPE_CHECKING:
    from coseed.plant.lq.optimal.solution import Optimum, Problem

PlantSpec = Blocks | JointPlantSpec


@dataclass(frozen=True)
class System:
    """`optimum` holds the true parameter, and `x0` is the whole first state."""

    plant_spec: PlantSpec
    problem: "Problem"
    optimum: "Optimum"
    x0: Floats
    warnings: tuple[str, ...] = ()


def plant_spec_of(spec: LinearSpec, context: Context) -> PlantSpec:
    """The plant with its shapes and sizes checked. Arms with the same matrices share one."""
    tables = spec.model_dump(include={"unknown", "known", "cost", "system"}, exclude={spec.plant_key: {"draw"}})
    if spec.system is None:
        return context.once_by(tables, Blocks, spec)
    return context.once_by(tables, JointPlantSpec, spec.system)


def build_system(spec: LinearSpec, context: Context) -> System:
    plant_spec = plant_spec_of(spec, context)
    try:
        if isinstance(plant_spec, JointPlantSpec):
            return context.once(_from_whole, plant_spec)
        return context.once(_from_blocks, plant_spec)
    except UnsolvableError as error:
        raise UnsolvableError(f"{error}{_if_continuous(spec, str(error))}") from None


def _if_continuous(spec: LinearSpec, message: str) -> str:
    """A likely cause, if the A that the message blames has no positive trace, as is rare in discrete time."""
    tables = {spec.plant_key: getattr(spec, spec.plant_key)} | {f"known.{n}": one for n, one in enumerate(spec.known)}
    table = tables.get(re.split("[ :]", message)[0])
    if table is None or table.A is None or table.sample_time is not None:
        return ""
    if (np.atleast_2d(table.A).trace(axis1=-2, axis2=-1) > 0).all():
        return ""
    return " A was taken to be discrete. If the model is continuous, give sample_time."


def _from_whole(whole: JointPlantSpec) -> System:
    A, B, Q, R, noise = whole.matrices()
    from scipy import sparse

    from coseed.plant.lq.model import Model
    from coseed.plant.lq.optimal.solution import Problem

    d, m = whole.sizes.d, whole.sizes.m
    theta = np.hstack([A[:d, :d], B[:d, :m]])
    A[:d] = B[:d] = 0
    model = Model(whole.states, whole.inputs, *map(sparse.csr_array, (A, B, Q, R, noise)))
    problem = Problem(model, theta, lambda system: f"system (system {system + 1})")
    return System(whole, problem, problem.optimum(theta), whole.x0)


def _from_blocks(blocks: Blocks) -> System:
    """Random systems of the default range are drawn stable if they cannot be solved: the largest, or else all."""
    blocks.check_memory()  # again, since other arms have taken their share
    free = [fleet for fleet in blocks.fleets if fleet.stable_range]
    most = max((fleet.states for fleet in free), default=0)
    *tries, last = dict.fromkeys([(), tuple(fleet for fleet in free if fleet.states == most), tuple(free)])
    for stable in tries:
        with suppress(UnsolvableError):
            return _solve(blocks, stable)
    return _solve(blocks, last)


def _solve(blocks: Blocks, stable: tuple[Fleet, ...]) -> System:
    theta = np.hstack(sampled("unknown", blocks.A, blocks.B, blocks.sample_time))
    own = [weight.matrix() for weight in (blocks.Q, blocks.R, blocks.noise)]
    cost = {name: weight.matrix() if weight.number is None else weight.number for name, weight in blocks.cost.items()}
    fleets = [fleet.stacks(fleet in stable) for fleet in blocks.fleets]
    x0 = np.concatenate([blocks.x0, *(fleet.pop("x0").ravel() for fleet in fleets)])

    # Only now, so that a wrong matrix is refused without waiting for these.
    from scipy import sparse

    from coseed.plant.lq.model import KnownSystems, assemble
    from coseed.plant.lq.optimal.solution import Problem

    model = assemble(own[0], own[1], own[2], [KnownSystems(**fleet) for fleet in fleets if len(fleet["A"])])
    for name, M in cost.items():
        weight = sparse.csr_array(M if np.ndim(M) else M * sparse.eye_array(blocks.cost[name].size))
        model = replace(model, **{name: weight})
    firsts = np.cumsum([1, *(fleet.count for fleet in blocks.fleets)])

    def key_of(system: int) -> str:
        table = np.searchsorted(firsts, system, "right") - 1
        return f"known.{table} (system {system + 1})" if system else "unknown"

    problem = Problem(model, theta, key_of)
    warnings = tuple(
        f"{fleet.key}.random: with the default range, {counted(fleet.count, 'system')} of {fleet.states} states "
        f"cannot be stabilized in double precision, so A = {list(fleet.stable_range or ())} is used. "
        "Set random.A to choose the range."
        for fleet in stable
    )
    return System(blocks, problem, problem.optimum(theta), x0, warnings)
