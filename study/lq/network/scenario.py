"""How an arm runs a network: with which signals, and what it is scored against."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.lq.build_plant.reach import NetworkReach
from coseed.lq.build_plant.scenario import Scenario
from coseed.lq.build_plant.signals import build_signals
from coseed.lq.network.system import NetworkSystem, entries
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import product
from coseed.numerics.schedule import Schedule
from coseed.numerics.sparse import Rows, rows_of
from coseed.plant.lq.dynamics import TrueSystem
from coseed.plant.lq.network.information import audiences
from coseed.plant.lq.network.steady_state import MAX_STEADY, NetworkSteadyStates
from coseed.plant.lq.scoring import ScoringModel


class NetworkScenario(Scenario):
    """`true_models` are the unknown systems' rows, as `network` lays them out. `signals.drive` has those rows too."""

    system: NetworkSystem

    def __init__(self, spec: LinearSpec, system: NetworkSystem, context: Context) -> None:
        super().__init__(spec, system)
        self.network, self.steady_states, whole = system.network, None, system.dynamics
        if spec.has_signals:
            if (size := whole.shape[1]) > MAX_STEADY:
                raise InputError(
                    f"{spec.plant_key}: this network has {size:,} states and inputs, and with set-points, offsets, "
                    f"disturbances or a simulator the limit is {MAX_STEADY}. Count from the operating point instead."
                )
            signals, drive = build_signals(self._places, system.model.d, spec.horizon)
            if (drive.offset.values != drive.offset.values[0]).any():
                raise InputError(f"{spec.plant_key}.offset: on a network, system 1's is constant. Use a disturbance.")
            gains = sparse.csr_array(system.hold() @ signals.drive)
            learned = max(signals.learned, 1 + gains[np.unique(self.network.places[0])].nonzero()[1].max(initial=0))
            self.signals = signals = replace(signals, drive=gains, learned=learned)
            self.measured = np.pad(drive.measured, ((0, 0), (0, learned - drive.measured.shape[1])))
            self.network, whole = replace(self.network, learned=learned), sparse.hstack([whole, gains], "csr")
            self.steady_states = NetworkSteadyStates(self.network, signals)
            self._add_simulator(signals, context)
        self.true_models = entries(whole, self.network.model_places)
        self.audiences = audiences(self.network, spec.has_signals)
        if self.signals and self.has_limits and spec.has_model:
            inputs = self.steady_state[system.model.states[-1] :]
            reach = NetworkReach(self._places, system.model, self.signals, self.limits, system.dynamics, inputs)
            self.warnings += reach.check(self.theta, (), spec.horizon)

    @cached_property
    def steady_state(self) -> Floats:
        assert self.steady_states is not None
        if (target := self.steady_states.target(self.true_models)) is None:
            raise InputError(f"{self._spec.plant_key}: the network has no single best steady state. Weigh every state.")
        return target.T

    @cached_property
    def first_steady(self) -> tuple[Floats, float]:
        """The best steady (x, u) at step 1, and its cost."""
        model = self.system.model
        if self.signals is None:
            return np.zeros(sum(model.B.shape)), 0.0
        v = self.signals.schedule.values[0]
        steady = product(self.steady_state, v[:, None])[:, 0]
        miss = steady - np.pad(self.signals.setpoint @ v, (0, model.B.shape[1]))
        return steady, float(np.sum(miss * (sparse.block_diag([model.Q, model.R]) @ miss)))

    @property
    def optimal_cost(self) -> float:
        """J, if the scenario `is_exact`."""
        return self.system.optimum.cost + self.first_steady[1]

    def _usual_cost(self, cost: float, x0: Floats) -> float:
        optimum = self.system.optimum
        weight = sparse.csr_array(optimum.P) if optimum.P.size else self.system.model.Q
        return float(cost + optimum.cost + np.sum(x0 * (weight @ x0)))

    @cached_property
    def cost(self) -> Rows:
        """On (x, u). The plant adds it up, and a twin gives the excess cost."""
        return rows_of(sparse.block_diag([self.system.model.Q, self.system.model.R]))

    def truth(self, replicas: range) -> tuple[TrueSystem, ScoringModel]:
        model, theta = self.system.model, Schedule.constant(self.system.theta[None])
        none, empty, cube = rows_of(sparse.csr_array((0, 0))), np.empty((0, 0)), np.empty((0, 0, 0))
        given = self.cost, rows_of(self.signals.setpoint) if self.signals else none, self.public_x0
        scoring = ScoringModel(*given, none, none, none, empty, empty, empty, cube, cube, np.zeros(1), empty)
        return TrueSystem(theta, self._known, model.noise_factor), scoring
