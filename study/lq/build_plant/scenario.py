"""How an arm runs its solved plant: with which signals, limits and changes, and what it is scored against."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.lq.build_plant.changes import true_parameter
from coseed.lq.build_plant.limits import check_reach, input_limits
from coseed.lq.build_plant.signals import build_signals
from coseed.lq.build_plant.simulators import Simulation, simulation_of
from coseed.lq.build_plant.systems import System
from coseed.lq.build_plant.tables import places_of
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array, product
from coseed.numerics.schedule import Schedule
from coseed.numerics.sparse import Rows, rows_of
from coseed.plant.lq.dynamics import Conditions, TrueSystem
from coseed.plant.lq.optimal.solution import Optimum
from coseed.plant.lq.optimal.steady_state import SteadyStates
from coseed.plant.lq.scoring import ScoringModel
from coseed.plant.lq.signals import Signals

_RUNAWAY = 1e12  # times the optimal cost
_LARGEST = 1e100  # so that no square overflows


class Scenario:
    """An arm's plant in operation.

    Attributes
    ----------
    system
        The solved plant.
    simulation
        The user's simulator, if one runs the plant.
    signals, steady_states
        Both are None in a plain study, which has no set-point, offset or disturbance.
    measured
        The matrix from the learned signals to system 1's disturbances, or None in a plain study.
    limits
        A row of lows and a row of highs for the whole input. They may be infinite.
    theta
        The given system 1's [A B] over the run, followed by its gains on the learned signals.
    """

    def __init__(self, spec: LinearSpec, system: System, context: Context) -> None:
        self._spec, self.system, model = spec, system, system.problem.model
        places, given = places_of(spec, system.plant_spec), system.optimum.theta
        self.limits = input_limits(places, int(model.inputs[-1]))
        self.simulation: Simulation | None = None
        self.theta = Schedule.constant(given)
        self.signals: Signals | None = None
        self.measured: Floats | None = None
        self.steady_states: SteadyStates | None = None
        if spec.has_signals or spec.changes:
            signals, drive = build_signals(places, model.d, spec.horizon)
            A, B = system.plant_spec.given_dynamics()
            theta = true_parameter(A, B, drive, spec.changes, places[0].table.sample_time, spec.horizon)
            width = given.shape[1] + signals.learned * spec.has_signals
            self.theta = Schedule(theta.steps, theta.values[:, :, :width].copy())
            self._check_changes()
        if spec.has_signals:
            is_known = sparse.diags_array(1.0 * (np.arange(model.states[-1]) >= model.d))
            self.signals = signals = replace(signals, drive=is_known @ system.hold() @ signals.drive)
            self.steady_states, self.measured = SteadyStates(model, signals), drive.measured
            if spec.simulator:
                self.simulation = simulation_of(spec, system, signals, context)
                self.limits = self.simulation.narrowed(self.limits)
            if self.has_limits and spec.has_model and not spec.draws_plants:
                steady_input = self.steady_state[model.states[-1] :]
                check_reach(places, model, given[:, model.d :], signals, steady_input, self.limits, spec.horizon)

    def _check_changes(self) -> None:
        spec = self._spec
        if not self.theta.varies:
            return
        key = "changes" if spec.changes else f"{spec.plant_key}.offset"
        if spec.changes and (spec.draws_plants or spec.learner.support == "oracle"):
            other = 'draw = "prior"' if spec.draws_plants else 'learner.support = "oracle"'
            raise InputError(f"changes: {other} is for a system 1 that stays as it is. Remove one of them.")
        if spec.system and spec.system.sample_time and len(spec.system.states) > 1:
            raise InputError(
                f"{key}: sampling [system] would carry a change of system 1 into the known systems. "
                "Give the plant as [unknown] and [[known]], or sample it yourself."
            )

    @cached_property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.limits).any())

    @cached_property
    def is_exact(self) -> bool:
        """Whether the team that is told the model is the optimal one."""
        varies = self.theta.varies or (self.signals and self.signals.schedule.varies)
        return not (self.has_limits or varies or self.simulation)

    @cached_property
    def steady_state(self) -> Floats:
        """From the signals to the whole best steady (x, u), for system 1 as it is at first."""
        assert self.steady_states is not None
        return product(self.steady_states.response, self.steady_states.target(self.theta.values[0]))

    @cached_property
    def public_x0(self) -> Floats:
        """What all agents take the first state to be. Among set-points, zero is no better a guess than any other."""
        return as_float_array(self.system.x0) if self.signals else np.zeros(len(self.system.x0))

    def _runaway(self) -> Floats:
        """The largest size of each state, then of each input. By default, that at which it alone costs `_RUNAWAY` times
        what the optimal team pays for a step's noise and for the first state, counted from the steady state."""
        system, problem, model = self.system, self.system.problem, self.system.problem.model
        if self._spec.diverge_at is not None:
            return np.repeat([self._spec.diverge_at, np.inf], model.B.shape)
        weights = np.concatenate([model.Q.diagonal(), model.R.diagonal()])
        x0, cost, steady = system.x0, system.optimum.cost, np.zeros(len(weights))
        if self.signals:
            steady = product(abs(self.steady_state), abs(self.signals.schedule.values).max(axis=0)[:, None])[:, 0]
            cost += np.sum(weights * steady**2) / _RUNAWAY**0.5
            x0 = x0 - product(self.steady_state, self.signals.schedule.values[:1].T)[: len(x0), 0]
        planned = np.concatenate([x0[: model.d], (problem.coordinates.V * x0[model.d :]).sum(axis=1)])
        cost += np.sum(x0 * (problem.coordinates.P0 @ x0))
        cost += np.sum(np.outer(planned, planned) * system.optimum.P)
        if self.simulation:  # which does not say where it starts, and that may be far out in units of the noise
            cost *= _RUNAWAY
        limits = np.full(len(weights), _LARGEST)
        priced = (weights > 0) & (cost > 0)
        limits[priced] = np.minimum(_LARGEST, np.sqrt(_RUNAWAY * cost / weights[priced]))
        return limits

    @cached_property
    def conditions(self) -> Conditions:
        signals = self.signals.schedule if self.signals else Schedule.constant(np.zeros(0))
        limits = self.limits if self.has_limits else np.empty((0, 0))
        return Conditions(as_float_array(self.system.x0), self._runaway(), limits, signals)

    @cached_property
    def _known(self) -> Rows:
        model = self.system.problem.model
        return rows_of(sparse.hstack([model.A, model.B, self.signals.drive])) if self.signals else model.dynamics

    def truths(self, optima: list[Optimum]) -> Schedule:
        """`theta` for the replicas that have these optima: one for all, or one for each."""
        values = np.repeat(self.theta.values[:, None], len(optima), axis=1)
        if not self._spec.changes:
            values[..., : optima[0].theta.shape[1]] = [optimum.theta for optimum in optima]
        return Schedule(self.theta.steps, values)

    def true_system(self, optima: list[Optimum]) -> TrueSystem:
        return TrueSystem(self.truths(optima), self._known, self.system.problem.model.noise_factor)

    def scoring_model(self, optima: list[Optimum], centralized: bool) -> ScoringModel:
        model = self.system.problem.scoring_model(optima if self.is_exact else [], centralized)
        if self.signals is None or self.steady_states is None:
            return model
        model = model._replace(setpoint=rows_of(self.signals.setpoint), public_x0=self.public_x0)
        if not self.is_exact:
            return model
        v, thetas = self.signals.schedule.values[0], self.truths(optima).values[0]
        misses, costs = zip(*(self.steady_states.least_cost(theta, v) for theta in thetas), strict=True)
        return model._replace(optimal_cost=model.optimal_cost + costs, miss=as_float_array(misses))
