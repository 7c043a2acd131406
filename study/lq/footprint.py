"""How much memory an arm needs, so that one that cannot fit is refused before it starts."""

from collections.abc import Mapping, Sequence

from coseed.lq.seats import require_seats
from coseed.lq.spec import FamilySpec
from coseed.plant.lq.model import Model
from coseed.plant.lq.reduction import Coordinates
from coseed.runtime.memory import require_memory

_MOST_REPLICAS = 500  # beyond this a round's fixed cost no longer shows
_BATCH_BYTES = 64 * 2**20
_POINTS = 200
_QUEUED_BYTES = 400  # of an observation on its way, without its numbers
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


def _curve_bytes(spec: FamilySpec, model: Model, watched: int) -> int:
    curves = 2 + 8 * watched * spec.record.disagreement
    return 8 * spec.replicas * (min(_POINTS, spec.horizon) * curves + model.d * (model.d + model.m))


def _trace_bytes(spec: FamilySpec, model: Model, watched: int) -> int:
    return len(spec.record.trace) * spec.horizon * 8 * int(model.states[-1] + model.inputs[-1] + 2 + watched)


def result_bytes(spec: FamilySpec, model: Model, watched: int) -> int:
    return _curve_bytes(spec, model, watched) + _trace_bytes(spec, model, watched) + 24 * model.systems


def check_delays(spec: FamilySpec, model: Model, faults: Mapping[int, Sequence[int]], batch: int) -> None:
    """A late observation holds up those behind it, so a link queues one for each step of its longest delay."""
    steps = [min(fault.steps, spec.horizon) * (fault.kind == "delay") for fault in spec.faults]
    queued = sum(max(steps[index] for index in indices) for indices in faults.values())
    require_memory(
        queued * (_QUEUED_BYTES + 8 * batch * (model.d + model.m + 2)),
        f"faults: {queued:,} delayed observations",
        "Delay fewer agents, or by fewer steps.",
    )


def check_footprint(
    spec: FamilySpec, model: Model, coordinates: Coordinates, seats: int, objects: int, watched: int
) -> None:
    require_memory(
        3 * _curve_bytes(spec, model, watched),
        f"replicas: the curves of {spec.replicas:,} replicas",
        "Use fewer, or fewer record.agents.",
    )
    traced = _trace_bytes(spec, model, watched)
    require_memory(4 * traced, "record.trace: the traces", "Trace fewer replicas or steps.", limit=6 * 2**30)
    if spec.runtime.address is None:
        require_seats(seats, max(coordinates.planning.B.shape))
        batch = min(spec.replicas, spec.runtime.batch or 1)
        require_memory(
            batch * _replica_bytes(model, coordinates, seats, objects),
            f"runtime.batch: {batch:,} replicas at once",
            "Lower it.",
        )
