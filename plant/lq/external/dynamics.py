"""The dynamics that a user's simulator gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Words
from coseed.plant.lq.dynamics import Conditions, Dynamics
from coseed.plant.lq.external.instances import TITLE, Blueprint, Instances


class SimulatedDynamics(Dynamics):
    """Each of these `replicas` has an instance of the simulator, which is given the inputs once they are clipped."""

    def __init__(
        self,
        blueprint: Blueprint,
        conditions: Conditions,
        d: int,
        m: int,
        replicas: Sequence[int],
        noise_keys: Words,
        title: str = TITLE,
    ) -> None:
        super().__init__(conditions, len(replicas), d, m)
        self._instances = Instances(blueprint, replicas, noise_keys, title)
        self._actuate, self._settle = self.halves()
        self.x[...] = self._instances.first

    def advance(self, step: int, slot: int) -> bool:
        self._actuate(slot)
        self.next_x[...] = self._instances.step(self.u, self.v, step)
        if diverged := self._settle(step):
            self._instances.stop(np.flatnonzero(self.diverged_at).tolist())
        return diverged

    def result(self) -> dict[str, NDArray[np.generic]]:
        self._instances.close()  # now, since an actor is killed without notice
        return super().result()

    def state(self) -> dict[str, Any] | None:
        own, instances = super().state(), self._instances.state(np.flatnonzero(self.diverged_at == 0).tolist())
        return None if own is None or instances is None else own | {"instances": instances}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._instances.restore(state["instances"])
        self._instances.stop(np.flatnonzero(self.diverged_at).tolist())
