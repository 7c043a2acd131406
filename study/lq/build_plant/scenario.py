"""How an arm runs its solved plant, be it a star or a network."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import sparse

from coseed.agents.lq.sync.low_bits import near
from coseed.config.context import Context
from coseed.lq.build_plant.changes import past_horizon
from coseed.lq.build_plant.limits import input_limits
from coseed.lq.build_plant.simulators import Simulation, simulation_of
from coseed.lq.build_plant.systems import System
from coseed.lq.build_plant.tables import places_of
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array, product
from coseed.numerics.schedule import Schedule
from coseed.numerics.sparse import Rows, rows_of
from coseed.plant.lq.dynamics import Conditions, TrueSystem
from coseed.plant.lq.scoring import ScoringModel
from coseed.plant.lq.signals import Signals

_RUNAWAY = 1e12  # times the optimal cost
_LARGEST = 1e100  # so that no square overflows


class Scenario(ABC):
    """An arm's plant in operation.

    Attributes
    ----------
    system
        The solved plant.
    simulation
        The user's simulator, if one runs the plant.
    signals
        None in a plain study, which has no set-point, offset or disturbance.
    measured
        The matrix from the learned signals to system 1's disturbances, or None in a plain study.
    limits
        A row of lows and a row of highs for the whole input. They may be infinite.
    theta
        The given system 1's own [A B] over the run. In a star, its gains on the learned signals follow.
    warnings
        What the user should know of the plant before the run.
    """

    def __init__(self, spec: LinearSpec, system: System) -> None:
        self._spec, self.system, self._places = spec, system, places_of(spec, system.plant_spec)
        self.limits = input_limits(self._places, int(system.model.inputs[-1]))
        self.warnings = [*system.warnings, *past_horizon(self._places, spec.changes, spec.horizon)]
        self.simulation: Simulation | None = None
        self.theta = Schedule.constant(system.theta)
        self.signals: Signals | None = None
        self.measured: Floats | None = None

    def _add_simulator(self, signals: Signals, context: Context) -> None:
        if self._spec.simulator:
            self.simulation = simulation_of(self._spec, self.system, signals, context)
            self.limits = self.simulation.narrowed(self.limits)

    @abstractmethod
    def truth(self, replicas: range) -> tuple[TrueSystem, ScoringModel]:
        """What moves these replicas, unless a simulator does, and what they are scored against."""

    @cached_property
    @abstractmethod
    def steady_state(self) -> Floats:
        """From the signals to the whole best steady (x, u) without limits, for the plant as it is at first."""

    @abstractmethod
    def _usual_cost(self, cost: float, x0: Floats) -> float:
        """That `cost`, plus what the optimal team pays for a step's noise and for the way home from `x0`."""

    @cached_property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.limits).any())

    @cached_property
    def is_exact(self) -> bool:
        """Whether the team that is told the model is the optimal one."""
        varies = self.theta.varies or (self.signals and self.signals.schedule.varies)
        return not (self.has_limits or varies or self.simulation)

    @cached_property
    def public_x0(self) -> Floats:
        """What all agents take the first state to be. Among set-points, zero is no better a guess than any other."""
        return as_float_array(self.system.x0) if self.signals else np.zeros(len(self.system.x0))

    def _runaway(self) -> Floats:
        """The largest size of each state, then of each input. By default, that at which it alone costs `_RUNAWAY` times
        what the optimal team pays for a step's noise and for the first state, counted from the steady state."""
        model = self.system.model
        if self._spec.diverge_at is not None:
            return np.repeat([self._spec.diverge_at, np.inf], model.B.shape)
        weights = np.concatenate([model.Q.diagonal(), model.R.diagonal()])
        x0, cost, steady = self.system.x0, 0.0, np.zeros(len(weights))
        if self.signals:
            steady = product(abs(self.steady_state), abs(self.signals.schedule.values).max(axis=0)[:, None])[:, 0]
            cost += np.sum(weights * steady**2) / _RUNAWAY**0.5
            x0 = x0 - product(self.steady_state, self.signals.schedule.values[:1].T)[: len(x0), 0]
        cost = self._usual_cost(cost, x0)
        if self.simulation:  # which does not say where it starts, and that may be far out in units of the noise
            cost *= _RUNAWAY
        limits = np.full(len(weights), _LARGEST)
        priced = (weights > 0) & (cost > 0)
        limits[priced] = np.minimum(_LARGEST, np.sqrt(_RUNAWAY * cost / weights[priced]))
        return limits

    @cached_property
    def conditions(self) -> Conditions:
        signals = self.signals.schedule if self.signals else Schedule.constant(np.zeros(0))
        reached = near(self.limits) if self._spec.heal == "input" else self.limits
        limits = np.vstack([self.limits, reached]) if self.has_limits else np.empty((0, 0))
        return Conditions(as_float_array(self.system.x0), self._runaway(), limits, signals)

    @cached_property
    def _known(self) -> Rows:
        model = self.system.model
        return rows_of(sparse.hstack([model.A, model.B, self.signals.drive])) if self.signals else model.dynamics
