"""A user's simulator in a live run, where it may be a machine: it is started once, and always stopped."""

import threading
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from coseed.errors import FAILURES
from coseed.numerics.arrays import Floats
from coseed.plant.lq.external.instances import TITLE, Blueprint, Simulator, SimulatorError, failure
from coseed.plant.lq.signals import Disturbances

_stopping = threading.RLock()  # whoever asks for a stop that is under way waits for its end


class Rig:
    """The `Machinery` of a live job, and the one instance that its `blueprint` makes."""

    def __init__(self, simulator: Blueprint) -> None:
        self._simulator, self._is_used = simulator, False
        self._instance: Simulator | None = None

    @property
    def blueprint(self) -> Blueprint:
        return self._simulator._replace(kind=self._start, options={})

    def _start(self) -> Self:
        if self._is_used:
            raise SimulatorError("it has been started before, and a live plant is never started twice.")
        self._is_used, self._instance = True, self._simulator.kind(**deepcopy(self._simulator.options))
        return self

    def _running(self) -> Simulator:
        if self._instance is None:
            raise SimulatorError("it has been stopped.")
        return self._instance

    def reset(self, rng: np.random.Generator) -> ArrayLike:
        return self._running().reset(rng)

    def step(self, *given: Floats) -> ArrayLike:
        return self._running().step(*given)

    def apply(self, u: Floats, step: int) -> None:
        try:
            _call(self._instance, "apply", u)
        except FAILURES as error:
            raise failure(TITLE, f"in apply() at step {step}") from error

    def stop(self) -> None:
        with _stopping:
            instance, self._instance = self._instance, None
            try:
                try:
                    _call(instance, "stop")
                finally:
                    _call(instance, "close")
            except FAILURES as error:
                raise failure(TITLE, "while being stopped, so it may still be running") from error

    def recover(self) -> None:
        """A new instance is built for its `stop()` alone, and is never reset."""
        if hasattr(self._simulator.kind, "stop"):
            try:
                self._start()
            except FAILURES as error:
                raise failure(TITLE, "while being built again for its stop(), so it may still be running") from error
            self.stop()


def _call(instance: object, name: str, *arguments: Floats) -> None:
    method: Callable[..., object] | None = getattr(instance, name, None)
    if callable(method):
        method(*arguments)


class _Measured:
    def __init__(self, states: Floats) -> None:
        self._states: Iterator[Floats] = iter(states)

    def reset(self, rng: np.random.Generator) -> ArrayLike:
        return next(self._states)

    def step(self, u: Floats) -> ArrayLike:
        return next(self._states)


def measured(states: Floats) -> Blueprint:
    """What stands for a rig in a replay: it gives these states in turn."""
    return Blueprint(_Measured, {"states": states}, states.shape[1], Disturbances([], []))
