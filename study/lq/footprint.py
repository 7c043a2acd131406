"""How much memory an arm needs, so that one that cannot fit is refused before it starts."""

from coseed.lq.spec import FamilySpec
from coseed.plant.lq.model import Model
from coseed.plant.lq.reduction import Coordinates
from coseed.runtime.memory import require_memory

_MOST_REPLICAS = 500  # beyond this a round's fixed cost no longer shows
_BATCH_BYTES = 64 * 2**20
_POINTS = 200
_OBJECT_BYTES = 20_000
_USER_BYTES = 4_000  # of a user's small agent in one replica, with its briefing and its generator


def _replica_bytes(model: Model, coordinates: Coordinates, seats: int, objects: int) -> int:
    """`objects` counts the seats that hold a user's plain or batched agent."""
    states, inputs = coordinates.planning.B.shape
    p = model.d + model.m
    return objects * _USER_BYTES + 8 * int(
        6 * (model.states[-1] + model.inputs[-1]) + (seats + 2) * (states * inputs + 4 * p * p)
    )


def largest_batch(model: Model, coordinates: Coordinates, seats: int, objects: int) -> int:
    return max(1, min(_MOST_REPLICAS, _BATCH_BYTES // _replica_bytes(model, coordinates, seats, objects)))


def check_footprint(
    spec: FamilySpec, model: Model, coordinates: Coordinates, seats: int, objects: int, watched: int
) -> None:
    curves = 2 + 8 * watched * spec.record.disagreement
    require_memory(
        3 * 8 * spec.replicas * (_POINTS * curves + model.d * (model.d + model.m)),
        f"replicas: the curves of {spec.replicas:,} replicas",
        "Use fewer, or fewer record.agents.",
    )
    traced = len(spec.record.trace) * spec.horizon * 8 * int(model.states[-1] + model.inputs[-1] + 2 + watched)
    require_memory(4 * traced, "record.trace: the traces", "Trace fewer replicas or steps.", limit=6 * 2**30)
    if spec.runtime.address is None:
        require_memory(
            seats * (_OBJECT_BYTES + 8 * 14 * (max(coordinates.planning.B.shape) + 7) ** 2),
            f"runtime.agents_per_actor: {seats:,} separate agents",
            "Raise it: agents that share an actor and a seed share their work.",
        )
        batch = min(spec.replicas, spec.runtime.batch or 1)
        require_memory(
            batch * _replica_bytes(model, coordinates, seats, objects),
            f"runtime.batch: {batch:,} replicas at once",
            "Lower it.",
        )
