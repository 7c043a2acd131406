"""Refusing work that cannot fit in memory, before it starts.

The room is the memory that is free, within the caps of a container, a batch job and `ulimit`. Against it count a fixed
size for each process and for Ray, and the needs that a family states. What users' own code allocates is not known.
On a cluster, only the processes are counted.
"""

import resource
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

from coseed.errors import InputError
from coseed.runtime.job import Settings

PROCESS_BYTES = 120 * 2**20  # an actor or a worker with its kernels loaded, without pages that it shares
RAY_BYTES = 300 * 2**20
_LATER_BYTES = 192 * 2**20  # the kernels and libraries that the driver has yet to load, to run and to report
_TRIFLE_BYTES = 2**25  # not worth a look at the machine
_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For cgroups v2 and v1: the tree, the files of the cap and of the use, and the prefix of the totals in memory.stat.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


class Need(NamedTuple):
    """An amount of memory. `what` names the key and, in the plural, the things that take it."""

    bytes: float
    what: str
    remedy: str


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
        f"{what} need about {needed / 2**30:,.2f} GiB of memory, "
        f"and there is room for {max(room, 0) / 2**30:,.2f}. {remedy}"
    )


def require_memory(needed: float, what: str, remedy: str, limit: float = float("inf")) -> None:
    if needed > _TRIFLE_BYTES and needed > (room := min(limit, available_memory())):
        raise _refusal(needed, room, what, remedy)


def overhead(settings: Settings) -> int:
    """The least that a run on this machine takes beside its plants, agents and results."""
    groups = settings.teams or 1
    if settings.engine == "ray":
        return _LATER_BYTES + RAY_BYTES + 2 * groups * PROCESS_BYTES
    return _LATER_BYTES + (groups > 1) * groups * PROCESS_BYTES


def require_together(needs: Sequence[Need], overhead: int = 0) -> None:
    """Refuse needs that do not fit all at once, in the name of the largest."""
    if (total := sum(need.bytes for need in needs)) > _TRIFLE_BYTES:
        _, what, remedy = max(needs)
        require_memory(total + overhead, f"{what}, with the rest of the run,", remedy)


def require_room(groups: int, size: int, room: float) -> None:
    """Refuse `groups` groups of `size` processes each, if `room` bytes cannot hold them."""
    capacity = int(room // PROCESS_BYTES)
    if size > capacity:
        what = f"runtime.agents_per_actor: the {size:,} processes of a team"
        factor = -(-(size - 1) // max(1, capacity - 1))
        remedy = f"Make it at least {factor:,} times as large, so that agents share processes, or add nodes."
        raise _refusal(size * PROCESS_BYTES, room, what, remedy if capacity > 1 else "Use --engine local.")
    if groups * size > capacity:
        what = f"runtime.teams: the {groups * size:,} processes of {groups:,} teams"
        raise _refusal(groups * size * PROCESS_BYTES, room, what, f"Set it to {capacity // size:,} or fewer.")
