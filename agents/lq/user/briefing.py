"""What a user's own agent is built from: public knowledge, and its own seeded randomness."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from coseed.agents.lq.config import Log
from coseed.agents.lq.user.config import UserAgentConfig
from coseed.agents.lq.user.known_system import KnownSystem, dense, known_system, place_of
from coseed.agents.lq.user.randomness import AgentRandomness
from coseed.agents.lq.user.views import View
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.sparse import Rows


class Briefing:
    """What a user's agent knows at the start: the public model, the prior, and its own seeded randomness.

    It never holds an unknown system's A and B, the study's seed or the plant's noise. Every array is the agent's own
    copy, and what the agent changes in its briefing is saved in checkpoints.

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

    __slots__ = ("__dict__", "_config", "_randomness", "_row", "_view")  # which keeps these out of checkpoints

    def __init__(self, config: UserAgentConfig, randomness: AgentRandomness, row: int | None, view: View) -> None:
        self._view = view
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
        """The prior mean of system 1's [A B], of shape (d, d + m). If system 1 is known, the prior is exact."""
        if first := self._config.unknown.get(1):
            return first.prior.mean[:, : self.d + self.m].copy()
        return np.hstack(self.coupling(1, 1))

    @cached_property
    def prior_cov(self) -> Floats:
        """The prior covariance of the columns of [A B], of shape (d + m, d + m)."""
        first, p = self._config.unknown.get(1), self.d + self.m
        return first.prior.cov[:p, :p].copy() if first else np.zeros((p, p))

    @cached_property
    def prior_std(self) -> Floats | None:
        """The study's `prior_std`, of shape (d, d + m), or None. With it, `prior_cov` is its average over the rows."""
        std = self.system(1).prior_std
        return None if std is None else std[:, : self.d + self.m].copy()

    @property
    def data(self) -> list[Log]:
        """The logs of `learner.data`, in a list that may be empty. Each access makes a new copy.

        On a network they are of the whole plant, with NaN for the systems that this agent does not see.
        """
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
        return dict(zip(self._config.model.signal_names[1:], self._ours(self._view.inbox.signals).T[1:], strict=True))

    def setpoint(self, agent: int | None = None) -> Floats:
        """The newest set-point of a system. For a batched agent, it has a row for each replica.

        Parameters
        ----------
        agent
            The system's number, from 1. The default is this agent's.
        """
        return self._from_signals(self._config.model.setpoint, agent)

    def drive(self, agent: int | None = None) -> Floats:
        """What a known system's offset and disturbance now add to its next state. It is zero for an unknown one.

        Parameters
        ----------
        agent
            As in `setpoint`.
        """
        return self._from_signals(self._config.model.drive, agent)

    def _from_signals(self, M: Rows, agent: int | None) -> Floats:
        states = self.own.states if agent is None else self.system(agent).states
        signals = self._ours(self._view.inbox.signals)
        terms: Floats = dense(M, states, slice(0, signals.shape[-1])) * signals[..., None, :]
        return np.asarray(terms.sum(axis=-1))

    def _ours(self, rows: Floats) -> Floats:
        return np.array(rows if self._row is None else rows[self._row])

    @property
    def unknown(self) -> list[int]:
        """The numbers of the unknown systems."""
        return list(self._config.unknown)

    @property
    def links(self) -> Ints:
        """The links, as rows of source, target and delay."""
        links, others = self._config.model.links, np.arange(2, self.agents + 1)
        return np.column_stack([np.ones_like(others), others, 0 * others]) if links is None else links.copy()

    @property
    def sees(self) -> dict[int, int]:
        """The systems that this agent sees, each with its delay in steps."""
        return dict(self._config.sees)

    def _delay(self, system: int) -> int:
        if system not in self._config.sees:
            raise LookupError(f"agent {self.agent} does not see system {system}. Name one of briefing.sees.")
        return self._config.sees[system]

    def seen_at(self, system: int) -> int | Ints:
        """The step of a system's newest `state`, or 0 if none has arrived. A batched agent gets one for each replica.

        Parameters
        ----------
        system
            The number of a system that this agent `sees`.
        """
        steps = np.maximum(self._view.arrived_at() - self._delay(system), 0)
        return steps if self._row is None else int(steps[self._row])

    def state(self, system: int) -> Floats:
        """A system's newest state that has arrived, or zeros. For a batched agent, it has a row for each replica.

        Parameters
        ----------
        system
            As in `seen_at`.
        """
        self._delay(system)
        return self._ours(self._view.state(system))

    def input(self, system: int) -> Floats | None:
        """The applied input that came with that state. It is of the same step or, at a delay of 0, of the one before.

        The agent's own is its last one, within its limits. Another's is None under ``learner.input = "inferred"``.

        Parameters
        ----------
        system
            As in `seen_at`.
        """
        self._delay(system)
        if system == self.agent:
            return np.clip(self._ours(self._view.chosen) if self.applied is None else self.applied, *self.input_limits)
        return self._ours(self._view.input(system)) if self._config.input_is_observed else None

    @cached_property
    def initial_gain(self) -> Floats | None:
        """The study's ``learner.initial_gain``, of shape (m, d), or None. The agent decides what to do with it."""
        return self.system(1).initial_gain

    @cached_property
    def initial_input(self) -> Floats | None:
        """The study's ``learner.initial_input``, of shape (m,), or None."""
        return self.system(1).initial_input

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
        return known_system(self._config, number)

    def coupling(self, target: int, source: int) -> tuple[Floats, Floats]:
        """The blocks of A and B by which one system's state and input drive a known system.

        Parameters
        ----------
        target, source
            The numbers of the system that is driven, and of the one that drives it.
        """
        if target in self._config.unknown:
            raise LookupError(f"system {target} is unknown. briefing.system({target}) has its columns and its prior.")
        model = self._config.model
        rows, (x, u) = place_of(model, target)[0], place_of(model, source)
        return dense(model.A, rows, x), dense(model.B, rows, u)

    def whole_system(self, theta: ArrayLike | Mapping[int, ArrayLike]) -> tuple[Floats, Floats, Floats, Floats]:
        """The dense matrices of all systems together. They grow with the square of the number of systems.

        Parameters
        ----------
        theta
            The [A B] to assume for system 1, of shape (d, d + m). On a network, it is a dict from each unknown system's
            number to a matrix like its `prior_mean`.

        Returns
        -------
        A, B, Q, R
            For x' = Ax + Bu + w at the cost x'Qx + u'Ru.
        """
        model, unknown, n = self._config.model, self._config.unknown, self.total_states
        thetas = theta if isinstance(theta, Mapping) else {1: theta}
        if thetas.keys() != unknown.keys():
            raise ValueError(f"theta must be a dict with a matrix for each unknown system: {self.unknown}.")
        x, u = slice(0, n), slice(0, self.total_inputs)
        whole = np.hstack([dense(model.A, x, x), dense(model.B, x, u)])
        for number, hidden in unknown.items():
            if (shape := np.shape(thetas[number])) != hidden.prior.mean.shape:
                like = "[A B]" if model.links is None else f"system {number}'s prior_mean"
                raise ValueError(f"theta has shape {shape}, but must have {hidden.prior.mean.shape}, like {like}.")
            whole[place_of(model, number)[0], hidden.columns] = thetas[number]
        return whole[:, :n].copy(), whole[:, n:].copy(), dense(model.Q, x, x), dense(model.R, u, u)


def config_of(briefing: Briefing) -> UserAgentConfig:
    """For a host that passes it on. Users' objects get only copies."""
    return briefing._config
