"""Refusing work that cannot fit in memory, before it starts."""

import resource
from contextlib import suppress
from pathlib import Path

from coseed.runtime.errors import InputError


def available_memory() -> int:
    """The bytes that this process and its children can still take, within a container's or a shell's limit."""
    import psutil

    limits = [psutil.virtual_memory().available, resource.getrlimit(resource.RLIMIT_AS)[0]]
    for file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return int(min(limit for limit in limits if limit >= 0))


def require_memory(needed: float, what: str, remedy: str, limit: float = float("inf")) -> None:
    if needed > 2**27 and needed > (room := min(limit, available_memory())):
        raise InputError(
            f"{what} need about {needed / 2**30:,.1f} GiB of memory, "
            f"and there is room for {room / 2**30:,.1f}. {remedy}"
        )
