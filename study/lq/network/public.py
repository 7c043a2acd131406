"""What a user's own agent is told of a network."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from coseed.agents.lq.config import Log
from coseed.agents.lq.user.config import PublicModel
from coseed.lq.network.scenario import NetworkScenario
from coseed.numerics.arrays import Ints
from coseed.numerics.riccati.solve import solve_riccati
from coseed.numerics.sparse import rows_of
from coseed.plant.lq.model import Model, Sparse, gather, scatter


def _local_gains(model: Model, is_known: Ints) -> Sparse:
    """A system of a network may have none, since others may be what steers it, or what makes it matter."""
    gains = []
    for members, x, u in model.by_size():
        x, u = x[is_known[members] > 0], u[is_known[members] > 0]
        if len(x):
            blocks = gather(model.A, x, x), gather(model.B, x, u), gather(model.Q, x, x), gather(model.R, u, u)
            found = solve_riccati(*blocks)
            gains.append((np.where(found.solved[:, None, None], found.K, 0.0), u, x))
    return scatter(model.B.shape[::-1], gains)


def public_model(scenario: NetworkScenario) -> PublicModel:
    network, signals, model = scenario.network, scenario.signals, scenario.network.model
    is_known = np.ones(model.systems, np.int64)
    is_known[[hidden.system for hidden in network.unknown]] = 0
    setpoint = drive = model.A[:, :0]
    if signals:
        setpoint = signals.setpoint
        drive = sparse.csr_array(sparse.diags_array(1.0 * np.repeat(is_known, np.diff(model.states))) @ signals.drive)
        drive.eliminate_zeros()
    matrices = model.A, model.B, model.Q, model.R, model.noise, _local_gains(model, is_known), setpoint, drive
    A, B, Q, R, noise, gains, goals, drives = map(rows_of, matrices)
    names, links = signals.names if signals else [], network.graph.links + np.array([1, 1, 0])
    return PublicModel(
        model.states, model.inputs, scenario.limits, names, A, B, Q, R, noise, gains, goals, drives, links
    )


def seen_logs(logs: Sequence[Log], model: Model, systems: Ints) -> tuple[Log, ...]:
    """With NaN for all but these systems."""
    is_seen = np.isin(np.arange(model.systems), systems)
    x, u = (np.repeat(is_seen, np.diff(bounds)) for bounds in (model.states, model.inputs))
    return tuple(Log(np.where(x, log.x, np.nan), np.where(u, log.u, np.nan), log.disturbance) for log in logs)
