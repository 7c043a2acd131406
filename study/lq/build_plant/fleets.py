"""One [[known]] table: its shapes, which are checked at once, and its stacks of matrices, which are made later."""

import numpy as np

from coseed.errors import InputError
from coseed.lq.build_plant.shapes import dynamics, shaped, weights
from coseed.lq.models import sampled
from coseed.lq.system_spec import MAX_SIZE, Known, RandomFleet
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.keys import derive_keys

MAX_ENTRIES = 100_000_000  # of all matrices of a fleet
_DEFAULT_RANGE = (0.5, 1.05)  # of the eigenvalues of a random A


def _draw(fleet: RandomFleet, eigenvalues: tuple[float, float], count: int, d: int, m: int) -> dict[str, Floats]:
    """A is upper triangular, with uniform eigenvalues. B is uniform, and A1 and B1 are normal."""
    from coseed.numerics.draws import fill_normals, fill_uniforms

    n, k = fleet.states, fleet.inputs
    (words,) = derive_keys(fleet.seed, [0], "fleet")
    shapes = {"diagonal": (n, 1), "B": (n, k), "above": (n, n), "A1": (n, d), "B1": (n, m)}
    drawn = {name: np.empty((count, *shape)) for name, shape in shapes.items()}
    for address, (name, values) in enumerate(drawn.items()):
        (fill_uniforms if name in ("diagonal", "B") else fill_normals)(values.reshape(-1), words, address, 0, 0)
    diagonal = eigenvalues[0] + (eigenvalues[1] - eigenvalues[0]) * drawn["diagonal"]
    return {
        "A": diagonal * np.eye(n) + np.triu(drawn["above"], 1) * (0.2 / n),
        "B": fleet.B[0] + (fleet.B[1] - fleet.B[0]) * drawn["B"],
        "A1": fleet.coupling * drawn["A1"],
        "B1": fleet.coupling * drawn["B1"],
    }


class Fleet:
    """`count` systems of `states` states and `inputs` inputs each, after systems of the `earlier` sizes.

    A row of `earlier` has a count, and the states and inputs of each of those systems. `parents` counts from 0.
    """

    def __init__(self, key: str, known: Known, earlier: Ints) -> None:
        first, ends = int(earlier[:, 0].sum()), np.cumsum(earlier[:, 0])
        named = np.atleast_1d(first if known.parent == "previous" else known.parent) - 1
        self._refuse_later(key, named, first)
        d, m = earlier[np.searchsorted(ends, named[0] if len(named) else 0, "right"), 1:].tolist()
        self.key, self._known, self._d, self._m = key, known, d, m
        given = {name: M for name in ("A", "B", "A1", "B1") if (M := getattr(known, name)) is not None}
        self._drawn = [name for name in ("A", "B", "A1", "B1") if known.random and name not in given]
        given = self._stand_ins() | given
        A, B = dynamics(key, given["A"], given["B"], MAX_SIZE, stack=True)
        n, k = self.states, self.inputs = B.shape[1:]
        x0 = known.x0[..., None] if known.x0.ndim == 2 and known.x0.shape[1] == n else known.x0
        if n == 1 and x0.ndim == 1:  # one for each scalar system
            x0 = x0[:, None, None]
        self._stacks = {
            "A": A,
            "B": B,
            "A1": shaped(f"{key}.A1", given["A1"], n, d, "its own states by its parent's", stack=True),
            "B1": shaped(f"{key}.B1", given["B1"], n, m, "its own states by its parent's inputs", stack=True),
            "x0": shaped(f"{key}.x0", x0, n, 1, "one number a state", stack=True),
        }
        self._weights = dict(zip(("Q", "R", "noise"), weights(key, known, n, k, stack=True), strict=True))
        lengths = {name: len(stack) for name, stack in self._stacks.items()}
        lengths |= {name: weight.count for name, weight in self._weights.items()}
        lengths |= {"parent": len(named)} if isinstance(known.parent, list) else {}
        self.count = max(lengths.values()) if known.count is None else known.count
        self.entries = self.count * ((n + k) ** 2 + n * (d + m))
        self._check_count(lengths)
        self.parents = named + np.arange(self.count) if known.parent == "previous" else named[: self.count]
        sizes = np.vstack([earlier[:, 1:], (n, k)])[np.searchsorted(ends, self.parents, "right")]
        if len(unlike := self.parents[(sizes != (d, m)).any(axis=1)]):
            raise InputError(
                f"{key}.parent: systems {self.parents[0] + 1} and {unlike[0] + 1} differ in size, so one A1 and B1 "
                "cannot take both. Give their children a table each."
            )

    @staticmethod
    def _refuse_later(key: str, parents: Ints, first: int) -> None:
        if len(late := np.flatnonzero(parents >= first + np.arange(len(parents)))):
            raise InputError(
                f"{key}.parent: system {first + late[0] + 1} cannot follow system {parents[late[0]] + 1}, which does "
                "not come before it. Reorder the systems, or give the plant as [system]."
            )

    def _stand_ins(self) -> dict[str, Floats]:
        """Zeros for the matrices that may be left out. Those that will be drawn have their shapes, and no memory."""
        zero, random = np.array(0.0), self._known.random
        if random is None:
            return {"A1": zero, "B1": zero}
        columns = {"A": random.states, "B": random.inputs, "A1": self._d, "B1": self._m}
        return {name: np.broadcast_to(zero, (self._known.count or 1, random.states, n)) for name, n in columns.items()}

    def _check_count(self, lengths: dict[str, int]) -> None:
        if self.entries > MAX_ENTRIES:
            raise InputError(
                f"{self.key}.count: {self.count:,} systems of this size have more than {MAX_ENTRIES:,} entries. "
                "Use fewer."
            )
        for name, length in lengths.items():
            if length not in (1, self.count):
                raise InputError(
                    f"{self.key}.{name}: it has entries for {length} systems, but the fleet has {self.count}. "
                    "Give one matrix for all, or one for each, and make count agree."
                )

    @property
    def stable_range(self) -> tuple[float, float] | None:
        """What may replace the default range of a random A: few inputs cannot hold many unstable modes that lie
        close together. None if the user chose A or its range, or if there is only one mode."""
        random = self._known.random
        if random is None or random.A is not None or "A" not in self._drawn or self.states == 1 or not self.count:
            return None
        return (0.5, 0.95) if self._known.sample_time is None else (-0.7, -0.05)

    def _unsampled(self, stable: bool) -> dict[str, Floats]:
        known = self._known
        if not (known.random and self._drawn):
            return self._stacks
        eigenvalues = (self.stable_range if stable else known.random.A) or _DEFAULT_RANGE
        drawn = _draw(known.random, eigenvalues, known.count or 1, self._d, self._m)
        return self._stacks | {name: drawn[name] for name in self._drawn}

    def hold(self, stable: bool) -> Floats:
        """For each system, the matrix by which sampling multiplies what is held through a step."""
        _, held = sampled(self.key, self._unsampled(stable)["A"], np.eye(self.states), self._known.sample_time)
        return np.broadcast_to(held, (self.count, self.states, self.states))

    def stacks(self, stable: bool) -> dict[str, Floats]:
        """A, B, A1, B1, Q, R, noise and x0, with one entry a system. `stable` draws A from `stable_range`."""
        known, k, d = self._known, self.inputs, self._d
        stacks = self._unsampled(stable) | {name: weight.matrix() for name, weight in self._weights.items()}
        if known.sample_time is not None:  # the parent's state is held through the step, as the inputs are
            inputs = [stacks[name] for name in ("B", "A1", "B1")]
            distinct = max(map(len, inputs))
            joined = np.concatenate([np.broadcast_to(M, (distinct, *M.shape[1:])) for M in inputs], axis=2)
            stacks["A"], joined = sampled(self.key, stacks["A"], joined, known.sample_time)
            stacks["B"], stacks["A1"], stacks["B1"] = np.split(joined, [k, k + d], axis=2)
        return {name: np.broadcast_to(stack, (self.count, *stack.shape[1:])) for name, stack in stacks.items()}
