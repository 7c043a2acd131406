"""Refusing work that cannot fit in memory, before it starts."""

import resource
from contextlib import suppress
from pathlib import Path

from coseed.runtime.errors import InputError

PROCESS_BYTES = 120 * 2**20  # an actor or a worker with its kernels loaded, without pages that it shares


def _cgroup_limits() -> list[Path]:
    """The files that may cap this process's memory: a container's, or a batch job's further down the tree."""
    root = Path("/sys/fs/cgroup")
    files = [root / "memory.max", root / "memory/memory.limit_in_bytes"]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            files += [file.parent / folder / file.name for file in files[:2] for folder in (group, *group.parents)]
    return files


def available_memory() -> int:
    """The bytes that this process and its children can still take, within a container's or a shell's limit."""
    import psutil

    limits = [psutil.virtual_memory().available, resource.getrlimit(resource.RLIMIT_AS)[0]]
    for file in _cgroup_limits():
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return int(min(limit for limit in limits if limit >= 0))


def _refusal(needed: float, room: float, what: str, remedy: str) -> InputError:
    return InputError(
        f"{what} need about {needed / 2**30:,.1f} GiB of memory, "
        f"and there is room for {max(room, 0) / 2**30:,.1f}. {remedy}"
    )


def require_memory(needed: float, what: str, remedy: str, limit: float = float("inf")) -> None:
    if needed > 2**27 and needed > (room := min(limit, available_memory())):
        raise _refusal(needed, room, what, remedy)


def require_room(teams: int, size: int, room: float) -> None:
    """Refuse `teams` teams of `size` processes each, if `room` bytes cannot hold them."""
    seats = int(room // PROCESS_BYTES)
    if size > seats:
        what = f"runtime.agents_per_actor: the {size:,} processes of a team"
        factor = -(-(size - 1) // max(1, seats - 1))
        remedy = f"Make it at least {factor:,} times as large, so that agents share processes, or add nodes."
        raise _refusal(size * PROCESS_BYTES, room, what, remedy if seats > 1 else "Use --engine local.")
    if teams * size > seats:
        what = f"runtime.teams: the {teams * size:,} processes of {teams:,} teams"
        raise _refusal(teams * size * PROCESS_BYTES, room, what, f"Set it to {seats // size:,} or fewer.")
