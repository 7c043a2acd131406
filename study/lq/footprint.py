"""How much memory an LQ arm needs, so that one that cannot fit is refused before it starts.

An agent plans on a model whose size is known only once the plant is solved. Until then, system 1 stands for it.
These are rough counts. Once the plant is solved, weighing.py measures.
"""

from collections.abc import Mapping, Sequence

from coseed.lq.build_plant.shapes import Sizes
from coseed.lq.spec import LinearSpec
from coseed.runtime.system.memory import Need, require_memory, require_together

_MOST_REPLICAS = 500  # beyond this a round's fixed cost no longer shows
_BATCH_BYTES = 64 * 2**20
_POINTS = 200
_FLEET_ENTRY_BYTES = 120  # at the peak of assembling and solving it
_DENSE_ENTRY_BYTES = 56  # of a weight for the whole system, at the peak of checking it
_PLANT_COPIES = 20  # of a replica's state and input: on their way, and waiting to be scored
_SEAT_BYTES = 20_000
_QUEUED_BYTES = 400  # of an observation on its way, without its numbers
_USER_BYTES = 4_000  # of a user's small agent in one replica, with its briefing and its generator


def check_fleets(counts: Sequence[int], entries: int) -> None:
    """`counts` has the systems of each [[known]] table, and `entries` counts the numbers in all their matrices."""
    what = f"known: {sum(counts):,} systems in {len(counts):,} tables"
    if len(counts) == 1:
        what = f"known.0.count: {counts[0]:,} systems of this size"
    require_memory(_FLEET_ENTRY_BYTES * entries, what, "Use fewer.")


def check_whole_weight(key: str, entries: int) -> None:
    require_memory(_DENSE_ENTRY_BYTES * entries, f"{key}: its {entries:,} entries", "Give each system its own block.")


def replica_bytes(sizes: Sizes, planned: tuple[int, ...], seats: int, objects: int) -> int:
    """`planned` is the planning model's states and inputs. `objects` counts the seats of plain or batched agents."""
    (states, inputs), p = planned, sizes.d + sizes.m
    plant = _PLANT_COPIES * (sizes.states + sizes.inputs)
    return objects * _USER_BYTES + 8 * (plant + (seats + 2) * (states * inputs + 4 * p * p))


def largest_batch(sizes: Sizes, planned: tuple[int, ...], seats: int, objects: int) -> int:
    return max(1, min(_MOST_REPLICAS, _BATCH_BYTES // replica_bytes(sizes, planned, seats, objects)))


def seat_bytes(planned: tuple[int, ...]) -> int:
    return _SEAT_BYTES + 8 * 14 * (max(planned) + 7) ** 2


def agents_need(seats: int, each: int) -> Need:
    return Need(
        seats * each,
        f"runtime.agents_per_actor: {seats:,} separate agents",
        "Raise it: agents that share an actor and a seed share their work. Agents with a seed or a fault of their own "
        "cannot, so use fewer of those, or a cluster.",
    )


def batch_need(batch: int, each: int) -> Need:
    return Need(batch * each, f"runtime.batch: {batch:,} replicas at once", "Lower it.")


def delays_need(spec: LinearSpec, sizes: Sizes, faults: Mapping[int, Sequence[int]], batch: int) -> Need:
    """A late observation holds up those behind it, so a link queues one for each step of its longest delay."""
    steps = [min(fault.steps, spec.horizon) * (fault.kind == "delay") for fault in spec.faults]
    queued = sum(max(steps[index] for index in indices) for indices in faults.values())
    return Need(
        queued * (_QUEUED_BYTES + 8 * batch * (sizes.d + sizes.m + 2)),
        f"faults: {queued:,} delayed observations",
        "Delay fewer agents, or by fewer steps.",
    )


def check_least(
    spec: LinearSpec, sizes: Sizes, seats: int, objects: int = 0, faults: Mapping[int, Sequence[int]] | None = None
) -> None:
    """The least that a team can need, whatever its plant's solution."""
    if spec.runtime.address is None:
        planned, batch = (sizes.d, sizes.m), min(spec.replicas, spec.runtime.batch or 1)
        replicas = batch_need(batch, replica_bytes(sizes, planned, seats, objects))
        delays = delays_need(spec, sizes, faults or {}, batch)
        require_together([agents_need(seats, seat_bytes(planned)), replicas, delays])


def _result_bytes(spec: LinearSpec, sizes: Sizes, watched: int) -> tuple[int, int]:
    """Of the arm's curves, and of its traces."""
    each = min(_POINTS, spec.horizon) * (2 + 8 * watched * spec.record.disagreement) + sizes.d * (sizes.d + sizes.m)
    traces = 8 * len(spec.record.trace) * spec.horizon * (sizes.states + sizes.inputs + 2 + watched)
    return 8 * spec.replicas * each, traces


def result_needs(spec: LinearSpec, sizes: Sizes, watched: int) -> tuple[Need, Need]:
    """The arm's arrays must fit a few times over while they are joined and summarised."""
    curves, traces = _result_bytes(spec, sizes, watched)
    return (
        Need(3 * curves, f"replicas: the curves of {spec.replicas:,} replicas", "Use fewer, or fewer record.agents."),
        Need(4 * traces, "record.trace: the traces", "Trace fewer replicas or steps."),
    )


def checked_result_bytes(spec: LinearSpec, sizes: Sizes, watched: int) -> int:
    curves, traces = result_needs(spec, sizes, watched)
    require_memory(*curves)
    require_memory(*traces, limit=6 * 2**30)
    return sum(_result_bytes(spec, sizes, watched)) + 24 * sizes.systems
