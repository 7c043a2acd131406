"""How an arm runs the paper's plant: with which signals and changes, and what it is scored against."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.lq.build_plant.changes import true_parameter
from coseed.lq.build_plant.priors import true_optima
from coseed.lq.build_plant.reach import StarReach
from coseed.lq.build_plant.scenario import Scenario
from coseed.lq.build_plant.signals import build_signals
from coseed.lq.build_plant.systems import Star
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array, product
from coseed.numerics.schedule import Schedule
from coseed.numerics.sparse import rows_of
from coseed.plant.lq.dynamics import TrueSystem
from coseed.plant.lq.optimal.solution import Optimum
from coseed.plant.lq.optimal.steady_state import SteadyStates
from coseed.plant.lq.scoring import ScoringModel


class StarScenario(Scenario):
    """`steady_states` is None in a plain study."""

    system: Star

    def __init__(self, spec: LinearSpec, system: Star, context: Context) -> None:
        super().__init__(spec, system)
        model, places, given = system.model, self._places, system.theta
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
            self._add_simulator(signals, context)
            if self.has_limits and spec.has_model and not spec.draws_plants:
                reach = StarReach(places, model, signals, self.limits, self.steady_states)
                self.warnings += reach.check(self.theta, spec.changes, spec.horizon)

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
    def steady_state(self) -> Floats:
        """From the signals to the whole best steady (x, u), for system 1 as it is at first."""
        assert self.steady_states is not None
        return product(self.steady_states.response, self.steady_states.target(self.theta.values[0]))

    def _usual_cost(self, cost: float, x0: Floats) -> float:
        coordinates, d = self.system.problem.coordinates, self.system.model.d
        planned = np.concatenate([x0[:d], (coordinates.V * x0[d:]).sum(axis=1)])
        cost += self.system.optimum.cost + np.sum(x0 * (coordinates.P0 @ x0))
        return float(cost + np.sum(np.outer(planned, planned) * self.system.optimum.P))

    def truth(self, replicas: range) -> tuple[TrueSystem, ScoringModel]:
        optima = true_optima(self._spec, self.system, self._spec.seed, replicas)
        return self.true_system(optima), self.scoring_model(optima, self._spec.is_centralized)

    def truths(self, optima: list[Optimum]) -> Schedule:
        """`theta` for the replicas that have these optima: one for all, or one for each."""
        values = np.repeat(self.theta.values[:, None], len(optima), axis=1)
        if not self._spec.changes:
            values[..., : optima[0].theta.shape[1]] = [optimum.theta for optimum in optima]
        return Schedule(self.theta.steps, values)

    def true_system(self, optima: list[Optimum]) -> TrueSystem:
        return TrueSystem(self.truths(optima), self._known, self.system.model.noise_factor)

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
