"""What a user's own agent is built from: public knowledge, and its own seeded randomness."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from coseed.agents.lq.config import Log, Prior
from coseed.agents.lq.horizon import watching_horizon
from coseed.agents.lq.user.randomness import AgentRandomness
from coseed.numerics.arrays import Floats, Ints, Mask, Words
from coseed.numerics.sparse import Rows
from coseed.runtime.sampler import SamplerMode


@dataclass(frozen=True)
class PublicModel:
    """What everybody knows of the whole system x' = Ax + Bu + w, at the cost x'Qx + u'Ru.

    The matrices are compressed sparse rows. An agent reads them through `Briefing.system` and `Briefing.whole_system`.

    Attributes
    ----------
    states, inputs
        Where each system's part of x and of u begins, followed by the length of x and of u.
    input_limits
        A row of lows and a row of highs for u.
    signal_names
        The keys of the signals v, which are sent with x1.
    A, B
        The dynamics. System 1's rows are unknown, and are zero here.
    Q, R
        The weights of the cost.
    noise
        The covariance of w.
    local_gain
        The block diagonal of each known system's own optimal gain, for u = Kx. System 1's block is zero.
    setpoint, drive
        From the signals to the set-point, and to what offsets and disturbances add to the known systems' next states.
    """

    states: Ints
    inputs: Ints
    input_limits: Floats
    signal_names: list[str]
    A: Rows
    B: Rows
    Q: Rows
    R: Rows
    noise: Rows
    local_gain: Rows
    setpoint: Rows
    drive: Rows


@watching_horizon
@dataclass(frozen=True)
class UserAgentConfig:
    """All that the host of a user's agent is built from. `agent` counts from 1, and `keys` has a row a replica."""

    kind: type
    options: Mapping[str, object]
    model: PublicModel
    prior: Prior
    agent: int
    horizon: int
    replicas: range
    keys: Words
    sampler: SamplerMode
    reports: bool
    logs: tuple[Log, ...] = ()
    initial_gain: Floats | None = None
    initial_input: Floats | None = None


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
    """What is known of one system, x' = Ax + Bu + A1 x1 + B1 u1 + w, as dense arrays.

    Attributes
    ----------
    states, inputs
        Its place in the whole system's x and u.
    A, B
        Its own dynamics. They are None for system 1, whose dynamics are unknown.
    A1, B1
        How system 1's state and input drive it. They are None for system 1.
    Q, R
        Its diagonal blocks of the cost's weights.
    noise
        The covariance of its w.
    local_gain
        The gain that would be optimal for it alone, for u = Kx. It is zero for system 1.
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
    """What a user's agent knows at the start: the public model, the prior, and its own seeded randomness.

    It never holds system 1's true A and B, the study's seed or the plant's noise. Every array is the agent's own copy,
    and what the agent changes in its briefing is saved in checkpoints.

    Attributes
    ----------
    agent
        This agent's number, from 1. It runs the system of that number.
    agents
        The number of agents.
    d, m
        The numbers of system 1's states and inputs.
    total_states, total_inputs
        The numbers of states and inputs of all systems together.
    replicas
        For a batched agent, the number of rows that its arrays have. It is None for a plain agent.
    applied
        In a live run, the input that the plant applied for this agent in the step before, which is not its answer if
        that was late or clipped. It is None in the first step, and in other runs.
    """

    applied: Floats | None = None

    __slots__ = (
        "__dict__",
        "_config",
        "_randomness",
        "_row",
        "_signals",
    )  # which keeps the host's own out of checkpoints

    def __init__(self, config: UserAgentConfig, randomness: AgentRandomness, row: int | None, signals: Floats) -> None:
        self._signals = signals if row is None else signals[row]
        self._config, self._randomness, self._row, model = config, randomness, row, config.model
        self.agent, self.agents = config.agent, len(model.states) - 1
        self.d, self.m = int(model.states[1]), int(model.inputs[1])
        self.total_states, self.total_inputs = int(model.states[-1]), int(model.inputs[-1])
        self.replicas = len(config.replicas) if row is None else None

    @cached_property
    def horizon(self) -> int:
        """The number of steps. If an agent reads it, `extend` has to run that agent from its first step."""
        return self._config.horizon

    @cached_property
    def prior_mean(self) -> Floats:
        """The prior mean of system 1's [A B], of shape (d, d + m)."""
        return self._config.prior.mean.copy()

    @cached_property
    def prior_cov(self) -> Floats:
        """The prior covariance of the columns of [A B], of shape (d + m, d + m)."""
        return self._config.prior.cov.copy()

    @cached_property
    def prior_std(self) -> Floats | None:
        """The study's `prior_std`, of shape (d, d + m), or None. With it, `prior_cov` is its average over the rows."""
        std = self._config.prior.std
        return None if std is None else std.copy()

    @property
    def data(self) -> list[Log]:
        """The logs of `learner.data`, in a list that may be empty. Each access makes a new copy."""
        return [Log(*(part.copy() for part in log)) for log in self._config.logs]

    @property
    def input_limits(self) -> Floats:
        """A row of lows and a row of highs for this agent's inputs. The plant clips to them. They may be infinite."""
        model = self._config.model
        return model.input_limits[:, model.inputs[self.agent - 1] : model.inputs[self.agent]].copy()

    @property
    def signals(self) -> dict[str, Floats]:
        """The newest value of each disturbance, set-point and known offset that changes, by its key in the study.

        A key such as "unknown.disturbance" ends in the column's number, from 0, if there are several. Signals that
        are equal are listed once. For a batched agent, each value has an entry for each replica.
        """
        return dict(zip(self._config.model.signal_names[1:], self._signals.T[1:].copy(), strict=True))

    def setpoint(self, agent: int | None = None) -> Floats:
        """The newest set-point of a system. For a batched agent, it has a row for each replica.

        Parameters
        ----------
        agent
            The system's number, from 1. The default is this agent's.
        """
        return self._from_signals(self._config.model.setpoint, agent)

    def drive(self, agent: int | None = None) -> Floats:
        """What a known system's offset and disturbance now add to its next state. System 1's is hidden, and zero here.

        Parameters
        ----------
        agent
            As in `setpoint`.
        """
        return self._from_signals(self._config.model.drive, agent)

    def _from_signals(self, M: Rows, agent: int | None) -> Floats:
        states = self.own.states if agent is None else self.system(agent).states
        terms: Floats = _dense(M, states, slice(0, self._signals.shape[-1])) * self._signals[..., None, :]
        return np.asarray(terms.sum(axis=-1))

    @cached_property
    def initial_gain(self) -> Floats | None:
        """The study's ``learner.initial_gain``, of shape (m, d), or None. The agent decides what to do with it."""
        return None if self._config.initial_gain is None else self._config.initial_gain.copy()

    @cached_property
    def initial_input(self) -> Floats | None:
        """The study's ``learner.initial_input``, of shape (m,), or None."""
        return None if self._config.initial_input is None else self._config.initial_input.copy()

    @cached_property
    def own(self) -> KnownSystem:
        """The system that this agent runs."""
        return self.system(self.agent)

    @cached_property
    def rng(self) -> np.random.Generator:
        """A plain agent's generator. Agents with a common seed get the same numbers from it.

        Under the sampler ``keyed`` it starts afresh in every step, so an extra draw shifts only the rest of that step.
        Under ``stream`` it shifts every later draw. The children of ``rng.spawn`` ignore the sampler and the faults,
        and end the batch's checkpoints, so prefer ``np.random.default_rng(rng.integers(2**63))``.
        """
        if self._row is None:
            raise TypeError("a batched agent has no single rng. Draw with briefing.normals(count).")
        return self._randomness.generator(self._row)

    def normals(self, count: int, mask: Mask | None = None) -> Floats:
        """Draw standard normal numbers for a batched agent. Agents with a common seed get the same ones.

        Parameters
        ----------
        count
            How many numbers each replica gets.
        mask
            True for the replicas that draw; by default all do. Pass it when only some need a draw, or else one
            replica's numbers would depend on the others.

        Returns
        -------
        ndarray
            Of shape (replicas, count), with zeros outside the mask.
        """
        if self._row is not None:
            raise TypeError("normals is for batched agents. Draw from briefing.rng.")
        return self._randomness.normals(count, mask)

    def system(self, number: int) -> KnownSystem:
        """What is known of one system.

        Parameters
        ----------
        number
            The system's number, from 1 to `agents`.
        """
        if not 1 <= number <= self.agents:
            raise IndexError(f"there is no system {number}. Name one from 1 to {self.agents}.")
        model, x1, u1 = self._config.model, slice(0, self.d), slice(0, self.m)
        x, u = (slice(*bounds[number - 1 : number + 1].tolist()) for bounds in (model.states, model.inputs))
        places = ((model.A, x), (model.B, u), (model.A, x1), (model.B, u1))
        A, B, A1, B1 = (None if number == 1 else _dense(M, x, columns) for M, columns in places)
        weights = _dense(model.Q, x, x), _dense(model.R, u, u), _dense(model.noise, x, x)
        return KnownSystem(x, u, A, B, A1, B1, *weights, _dense(model.local_gain, u, x))

    def whole_system(self, theta: ArrayLike) -> tuple[Floats, Floats, Floats, Floats]:
        """The dense matrices of all systems together. They grow with the square of the number of systems.

        Parameters
        ----------
        theta
            The [A B] to assume for system 1, of shape (d, d + m).

        Returns
        -------
        A, B, Q, R
            For x' = Ax + Bu + w at the cost x'Qx + u'Ru.
        """
        model, d, m = self._config.model, self.d, self.m
        if np.shape(theta) != (d, d + m):
            raise ValueError(f"theta has shape {np.shape(theta)}, but must have ({d}, {d + m}), like [A B].")
        x, u = slice(0, self.total_states), slice(0, self.total_inputs)
        A, B = _dense(model.A, x, x), _dense(model.B, x, u)
        A[:d, :d], B[:d, :m] = np.hsplit(np.asarray(theta), [d])
        return A, B, _dense(model.Q, x, x), _dense(model.R, u, u)


def public_model(briefing: Briefing) -> PublicModel:
    """For a host that passes it on. Users' objects get only copies."""
    return briefing._config.model
