"""What a user's own agent is built from: public knowledge, and its own seeded randomness."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coseed.agents.lq.user.randomness import AgentRandomness
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.sparse import Rows


@dataclass(frozen=True)
class PublicModel:
    """`Model` without SciPy. System 1's rows of A and B are zero; `local_gain` is diag(0, K~)."""

    states: Ints
    inputs: Ints
    A: Rows
    B: Rows
    Q: Rows
    R: Rows
    noise: Rows
    local_gain: Rows


def _dense(M: Rows, rows: slice, columns: slice) -> Floats:
    starts = M.starts[rows.start : rows.stop + 1].astype(np.int64)
    row = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    column, values = M.columns[starts[0] : starts[-1]].astype(np.int64), M.values[starts[0] : starts[-1]]
    inside = (columns.start <= column) & (column < columns.stop)
    block = np.zeros((len(starts) - 1, columns.stop - columns.start))
    block[row[inside], column[inside] - columns.start] = values[inside]
    return block


@dataclass(frozen=True)
class KnownSystem:
    """x' = Ax + Bu + A1 x1 + B1 u1 + w. System 1 has None for the four, which are unknown or do not apply.

    `states` and `inputs` are its place in the whole system's x and u. `local_gain` is (14); zero for system 1.
    """

    states: slice
    inputs: slice
    A: Floats | None
    B: Floats | None
    A1: Floats | None
    B1: Floats | None
    Q: Floats
    R: Floats
    noise: Floats
    local_gain: Floats


class Briefing:
    """Every array is the agent's own copy, made when it is first asked for.

    `agent` is this agent's number, from 1, of `agents`. System 1 has `d` states and `m` inputs, and the whole
    system `total_states` and `total_inputs`. A batched agent has `replicas` rows; a plain one has None there.
    """

    def __init__(
        self,
        model: PublicModel,
        prior: tuple[Floats, Floats],
        agent: int,
        horizon: int,
        randomness: AgentRandomness,
        row: int | None,
    ) -> None:
        self._model, self._prior, self._randomness, self._row = model, prior, randomness, row
        self.agent, self.agents, self.horizon = agent, len(model.states) - 1, horizon
        self.d, self.m = int(model.states[1]), int(model.inputs[1])
        self.total_states, self.total_inputs = int(model.states[-1]), int(model.inputs[-1])
        self.replicas = len(randomness.sampler.cursors) if row is None else None

    @cached_property
    def prior_mean(self) -> Floats:
        """Of system 1's [A B]."""
        return self._prior[0].copy()

    @cached_property
    def prior_cov(self) -> Floats:
        """Of the columns of [A B]."""
        return self._prior[1].copy()

    @cached_property
    def own(self) -> KnownSystem:
        """The system that this agent runs."""
        return self.system(self.agent)

    @cached_property
    def rng(self) -> np.random.Generator:
        """Agents with a common seed get the same numbers from it."""
        if self._row is None:
            raise TypeError("a batched agent has no single rng. Draw with briefing.normals(count).")
        return self._randomness.generator(self._row)

    def normals(self, count: int, mask: Mask | None = None) -> Floats:
        """For a batched agent: `count` standard normals for each replica, and zeros outside the mask."""
        if self._row is not None:
            raise TypeError("normals is for batched agents. Draw from briefing.rng.")
        return self._randomness.normals(count, mask)

    def system(self, number: int) -> KnownSystem:
        """The blocks of one system, counted from 1."""
        if not 1 <= number <= self.agents:
            raise IndexError(f"there is no system {number}. Name one from 1 to {self.agents}.")
        model, x1, u1 = self._model, slice(0, self.d), slice(0, self.m)
        x, u = (slice(*bounds[number - 1 : number + 1].tolist()) for bounds in (model.states, model.inputs))
        places = ((model.A, x), (model.B, u), (model.A, x1), (model.B, u1))
        A, B, A1, B1 = (None if number == 1 else _dense(M, x, columns) for M, columns in places)
        weights = _dense(model.Q, x, x), _dense(model.R, u, u), _dense(model.noise, x, x)
        return KnownSystem(x, u, A, B, A1, B1, *weights, _dense(model.local_gain, u, x))

    def whole_system(self, theta: Any) -> tuple[Floats, Floats, Floats, Floats]:
        """Dense A, B, Q and R of all systems together, if system 1's [A B] were `theta`. They grow as N squared."""
        model, d, m = self._model, self.d, self.m
        if np.shape(theta) != (d, d + m):
            raise ValueError(f"theta has shape {np.shape(theta)}, but must have ({d}, {d + m}), like [A B].")
        x, u = slice(0, self.total_states), slice(0, self.total_inputs)
        A, B = _dense(model.A, x, x), _dense(model.B, x, u)
        A[:d, :d], B[:d, :m] = np.hsplit(np.asarray(theta), [d])
        return A, B, _dense(model.Q, x, x), _dense(model.R, u, u)


def changeable_part(briefing: Briefing) -> dict[str, Any]:
    """All that its agent may have changed or added, for a checkpoint."""
    given = ("_model", "_prior", "_randomness", "_row")
    return {name: value for name, value in vars(briefing).items() if name not in given}
