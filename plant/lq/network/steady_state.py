"""A network's steady state of least cost. It may depend on every system, so it is solved for all at once."""

import numpy as np
from scipy import sparse

from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array
from coseed.plant.lq.network.model import Network
from coseed.plant.lq.optimal.targets import solve_target
from coseed.plant.lq.signals import Signals

MAX_STEADY = 600  # states and inputs; every new model costs their cube


class NetworkSteadyStates:
    """All that public knowledge says of it. `cost` is a form in (x, u, v), and there are `signals` entries in v."""

    def __init__(self, network: Network, signals: Signals) -> None:
        model, self._places, self.signals = network.model, network.model_places, len(signals.names)
        n, width = model.B.shape[0], sum(model.B.shape)
        miss = sparse.hstack([sparse.eye_array(width), sparse.eye_array(width, n) @ -signals.setpoint])
        self.cost = as_float_array((miss.T @ sparse.block_diag([model.Q, model.R]) @ miss).toarray())
        self._known = as_float_array(sparse.hstack([model.A, model.B, signals.drive]).toarray())
        self._known[np.unique(self._places[0])] = 0.0

    def target(self, models: Floats) -> Floats | None:
        """The matrix by which the row v gives the steady (x, u), or None if these models have no steady state."""
        theta, target = self._known.copy(), np.empty((self.signals, len(self.cost) - self.signals))
        theta[*self._places] = models
        return target if solve_target(target, theta, self.cost) else None
