"""From a spec's matrices to a checked and solved system."""

import pickle
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import TYPE_CHECKING

import numpy as np

from coseed.family import Context
from coseed.lq.fleets import build_fleet
from coseed.lq.models import sampled
from coseed.lq.shapes import dynamics, shaped, symmetric
from coseed.lq.spec import MAX_KNOWN_SYSTEMS, MAX_SIZE, FamilySpec, WholeSystem
from coseed.lq.whole import read_whole
from coseed.runtime.arrays import Floats
from coseed.runtime.errors import InputError

if TYPE_CHECKING:
    from coseed.plant.lq.solution import Optimum, Problem


@dataclass(frozen=True)
class System:
    """`optimum` holds the true parameter. `noise` is system 1's covariance, and `x0` the whole first state."""

    problem: "Problem"
    optimum: "Optimum"
    noise: Floats
    x0: Floats


def build_system(spec: FamilySpec, context: Context) -> System:
    """Arms with the same matrices share one system."""
    tables = spec.model_dump(include={"unknown", "known", "cost", "system"}, exclude={spec.plant_key: {"draw"}})
    key = ("system", blake2b(pickle.dumps(tables)).digest())  # only ever hashed
    return context.once(key, lambda: _from_blocks(spec) if spec.system is None else _from_whole(spec.system))


def _from_whole(table: WholeSystem) -> System:
    states, inputs, A, B, Q, R, noise, x0 = read_whole(table)
    from scipy import sparse

    from coseed.plant.lq.model import Model
    from coseed.plant.lq.solution import Problem

    d, m = states[1], inputs[1]
    theta = np.hstack([A[:d, :d], B[:d, :m]])
    A[:d] = B[:d] = 0
    model = Model(states, inputs, *map(sparse.csr_array, (A, B, Q, R, noise)))
    problem = Problem(model, theta, lambda system: f"system (system {system + 1})")
    return System(problem, problem.optimum(theta), noise[:d, :d].copy(), x0)


def _from_blocks(spec: FamilySpec) -> System:
    unknown = spec.unknown
    assert unknown is not None and unknown.A is not None and unknown.B is not None
    A, B = sampled("unknown", *dynamics("unknown", unknown.A, unknown.B, MAX_SIZE), unknown.sample_time)
    d, m = B.shape
    Q = symmetric("unknown.Q", unknown.Q, d, "like A", definite=False)
    R = symmetric("unknown.R", unknown.R, m, "for the columns of B", definite=True)
    noise = symmetric("unknown.noise", unknown.noise, d, "like A", definite=False)
    x0 = [shaped("unknown.x0", unknown.x0.squeeze(), d, 1, "one number a state").ravel()]
    if sum(known.count or 1 for known in spec.known) > MAX_KNOWN_SYSTEMS:
        raise InputError(f"known: there are more than {MAX_KNOWN_SYSTEMS:,} systems. Lower the counts.")
    fleets = [build_fleet(f"known.{index}", known, d, m) for index, known in enumerate(spec.known)]
    x0 += [fleet.pop("x0").ravel() for fleet in fleets]
    inputs = m + sum(len(fleet["B"]) * fleet["B"].shape[2] for fleet in fleets)
    sizes = {"Q": sum(map(len, x0)), "R": inputs}
    whole = {name: M for name, M in spec.cost if M is not None}
    for name, M in whole.items():
        if M.size > 1:
            whole[name] = symmetric(f"cost.{name}", M, sizes[name], "for the whole system", definite=name == "R")
        else:
            symmetric(f"cost.{name}", M.reshape(()), 1, "", definite=name == "R")

    # Only now, so that a wrong shape is refused without waiting for these.
    from scipy import sparse

    from coseed.plant.lq.model import KnownSystems, assemble
    from coseed.plant.lq.solution import Problem

    model = assemble(Q, R, noise, [KnownSystems(**fleet) for fleet in fleets if len(fleet["A"])])
    for name, M in whole.items():
        weight = sparse.csr_array(M if M.size > 1 else M.item() * sparse.eye_array(sizes[name]))
        model = replace(model, **{name: weight})
    firsts = np.cumsum([1, *(len(fleet["A"]) for fleet in fleets)])

    def key_of(system: int) -> str:
        table = np.searchsorted(firsts, system, "right") - 1
        return f"known.{table} (system {system + 1})" if system else "unknown"

    theta = np.hstack([A, B])
    problem = Problem(model, theta, key_of)
    return System(problem, problem.optimum(theta), noise, np.concatenate(x0))
