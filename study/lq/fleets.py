"""One [[known]] table as stacks of matrices, one entry a system."""

import numpy as np

from coseed.lq.models import sampled
from coseed.lq.shapes import dynamics, shaped, symmetric
from coseed.lq.spec import MAX_SIZE, Known, RandomFleet
from coseed.runtime.arrays import Floats
from coseed.runtime.errors import InputError
from coseed.runtime.keys import derive_keys
from coseed.runtime.memory import require_memory

MAX_ENTRIES = 100_000_000  # of all matrices of a fleet
_ENTRY_BYTES = 120  # at the peak of assembling and solving it


def _check_size(key: str, count: int, n: int, k: int, columns: int) -> None:
    if (entries := count * ((n + k) ** 2 + n * columns)) > MAX_ENTRIES:
        raise InputError(
            f"{key}.count: {count:,} systems of this size have more than {MAX_ENTRIES:,} entries. Use fewer."
        )
    require_memory(_ENTRY_BYTES * entries, f"{key}.count: {count:,} systems of this size", "Use fewer.")


def _draw(key: str, fleet: RandomFleet, count: int, d: int, m: int) -> dict[str, Floats]:
    """A is upper triangular, with uniform eigenvalues. B is uniform, and A1 and B1 are normal."""
    from coseed.runtime.draws import fill_normals, fill_uniforms

    n, k = fleet.states, fleet.inputs
    _check_size(key, count, n, k, d + m)
    (words,) = derive_keys(fleet.seed, [0], "fleet")
    shapes = {"diagonal": (n, 1), "B": (n, k), "above": (n, n), "A1": (n, d), "B1": (n, m)}
    drawn = {name: np.empty((count, *shape)) for name, shape in shapes.items()}
    for address, (name, values) in enumerate(drawn.items()):
        (fill_uniforms if name in ("diagonal", "B") else fill_normals)(values.reshape(-1), words, address, 0, 0)
    diagonal = fleet.A[0] + (fleet.A[1] - fleet.A[0]) * drawn["diagonal"]
    return {
        "A": diagonal * np.eye(n) + np.triu(drawn["above"], 1) * (0.2 / n),
        "B": fleet.B[0] + (fleet.B[1] - fleet.B[0]) * drawn["B"],
        "A1": fleet.coupling * drawn["A1"],
        "B1": fleet.coupling * drawn["B1"],
    }


def build_fleet(key: str, known: Known, d: int, m: int) -> dict[str, Floats]:
    """A, B, A1, B1, Q, R, noise and x0, for system 1 with d states and m inputs."""
    given = {"A1": np.array(0.0), "B1": np.array(0.0)}
    if known.random:
        given |= _draw(key, known.random, known.count or 1, d, m)
    given |= {name: M for name in ("A", "B", "A1", "B1") if (M := getattr(known, name)) is not None}
    A, B = dynamics(key, given["A"], given["B"], MAX_SIZE, stack=True)
    _, n, k = B.shape
    x0 = known.x0[..., None] if known.x0.ndim == 2 and known.x0.shape[1] == n else known.x0
    if n == 1 and x0.ndim == 1:  # one for each scalar system
        x0 = x0[:, None, None]
    stacks = {
        "A": A,
        "B": B,
        "A1": shaped(f"{key}.A1", given["A1"], n, d, "its own states by system 1's", stack=True),
        "B1": shaped(f"{key}.B1", given["B1"], n, m, "its own states by agent 1's inputs", stack=True),
        "Q": symmetric(f"{key}.Q", known.Q, n, "like A", definite=False, stack=True),
        "R": symmetric(f"{key}.R", known.R, k, "for the columns of B", definite=True, stack=True),
        "noise": symmetric(f"{key}.noise", known.noise, n, "like A", definite=False, stack=True),
        "x0": shaped(f"{key}.x0", x0, n, 1, "one number a state", stack=True),
    }
    count = max(map(len, stacks.values())) if known.count is None else known.count
    _check_size(key, count, n, k, d + m)
    for name, stack in stacks.items():
        if len(stack) not in (1, count):
            raise InputError(
                f"{key}.{name}: it has entries for {len(stack)} systems, but the fleet has {count}. "
                "Give one matrix for all, or one for each, and make count agree."
            )
    if known.sample_time is not None:  # x1 is held through the step, as the inputs are
        inputs = [stacks[name] for name in ("B", "A1", "B1")]
        distinct = max(map(len, inputs))
        joined = np.concatenate([np.broadcast_to(M, (distinct, *M.shape[1:])) for M in inputs], axis=2)
        stacks["A"], joined = sampled(key, A, joined, known.sample_time)
        stacks["B"], stacks["A1"], stacks["B1"] = np.split(joined, [k, k + d], axis=2)
    return {name: np.broadcast_to(stack, (count, *stack.shape[1:])) for name, stack in stacks.items()}
