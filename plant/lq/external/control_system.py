"""An input/output system of python-control as a simulator. Its states are the plant's, and its outputs are not used."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
from scipy.integrate import ODEintWarning, odeint

from coseed.numerics.arrays import Floats
from coseed.plant.lq.external.instances import SimulatorError

_TOLERANCES = {"rtol": 1e-8, "atol": 1e-12, "mxstep": 100_000}
_ESCAPE = 1e6  # the growth within a step from which a solver that gives up has met a state that runs away


class ControlSimulator:
    """A subclass holds the `system`. A step takes the time `period`, during which a continuous one's input is held."""

    system: ClassVar[Any]

    def __init__(self, x0: Floats, period: float, params: Mapping[str, object]) -> None:
        self._system = deepcopy(self.system)  # which keeps the parameters of its last call
        self._x, self._period, self._params, self._steps = x0, period, params, 0
        self._next = self._integrated if self._system.isctime(strict=True) else self._dynamics

    def reset(self, rng: np.random.Generator) -> Floats:
        return self._x

    def step(self, u: Floats, disturbance: Floats | None = None) -> Floats:
        u = u if disturbance is None else np.append(u, disturbance)
        self._x = self._next(self._steps * self._period, self._x, u)
        self._steps += 1
        return self._x

    def _dynamics(self, time: float, x: Floats, u: Floats) -> Floats:
        result: Floats = self._system.dynamics(time, x, u, self._params or None)
        return result

    def _integrated(self, time: float, x: Floats, u: Floats) -> Floats:
        """By LSODA, which suits stiff systems too."""
        end = time + self._period
        with warnings.catch_warnings(action="ignore", category=ODEintWarning):
            path, report = odeint(
                self._dynamics, x, [time, end], (u,), tcrit=[end], tfirst=True, full_output=True, **_TOLERANCES
            )
        reached: Floats = path[-1]
        if "successful" in report["message"]:
            return reached
        if not abs(reached).max() <= _ESCAPE * max(1.0, abs(x).max()):
            return np.full(len(x), np.nan)
        raise SimulatorError(
            f"the solver gave up at time {report['tcur'][-1]:g}, near x = {reached.tolist()}. "
            "Smooth what jumps there, or give a discrete system."
        )

    def state(self) -> tuple[int, Floats]:
        return self._steps, self._x

    def restore(self, state: tuple[int, Floats]) -> None:
        self._steps, self._x = state
