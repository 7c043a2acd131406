"""Refusing work that cannot fit in memory, before it starts."""

import resource
from contextlib import suppress
from itertools import product
from pathlib import Path

from coseed.runtime.errors import InputError

PROCESS_BYTES = 120 * 2**20  # an actor or a worker with its kernels loaded, without pages that it shares
_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For cgroups v2 and v1: the tree, the files of the cap and of the use, and the prefix of the totals in memory.stat.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def _cgroup_rooms() -> list[int]:
    """What is left under each cap on this process: a container's, or a batch job's further down the tree."""
    groups, rooms = {Path()}, []
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            groups |= {group, *group.parents}
    for group, (tree, cap, use, prefix) in product(groups, _CGROUP_FILES):
        folder = _CGROUPS / tree / group
        with suppress(OSError, ValueError):  # no such group, or "max"
            rooms.append(int((folder / cap).read_text()))
            stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            # Cached files count as used, but give way.
            cached = sum(int(stat.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
            rooms[-1] -= max(0, int((folder / use).read_text()) - cached)
    return rooms


def available_memory() -> int:
    """The bytes that this process and its children can still take, within a container's or a shell's limit."""
    import psutil

    rooms = [psutil.virtual_memory().available, *_cgroup_rooms()]
    for limit, use in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        if (cap := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            rooms.append(cap - getattr(psutil.Process().memory_info(), use, 0))  # only Linux reports the data
    return max(0, int(min(rooms)))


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
