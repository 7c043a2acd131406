"""The memory of agents that are separate objects. It needs no model, so it can be checked before one is built."""

from coseed.runtime.memory import require_memory

_OBJECT_BYTES = 20_000


def require_seats(seats: int, planned: int) -> None:
    """`planned` is the number of states, or of inputs, that each plans for."""
    require_memory(
        seats * (_OBJECT_BYTES + 8 * 14 * (planned + 7) ** 2),
        f"runtime.agents_per_actor: {seats:,} separate agents",
        "Raise it: agents that share an actor and a seed share their work.",
    )
