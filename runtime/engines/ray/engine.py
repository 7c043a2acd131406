"""The `ray` engine as the scheduler sees it. Ray itself is imported only once a run has passed the checks."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from coseed.errors import InputError
from coseed.runtime.engines.base import ProcessGroup, Workload
from coseed.runtime.engines.ray.session import is_connected, ray_session, require_ray
from coseed.runtime.system.memory import RAY_BYTES, available_memory, require_room


def _is_embedded(workload: Workload) -> bool:
    return workload.settings.address is None and not is_connected()


def check(workload: Workload) -> None:
    """Starts no Ray, though it attaches to a cluster."""
    require_ray()
    if not _is_embedded(workload):
        with process_groups(workload, threading.Event()):
            return
    if not isinstance(workload.settings.placement, str):
        raise InputError("runtime.placement: it names nodes, but there is no cluster. Give one with --address.")
    require_room(workload.groups_asked, 1 + workload.actors, available_memory() - RAY_BYTES)


@contextmanager
def process_groups(workload: Workload, stopping: threading.Event) -> Iterator[Sequence[ProcessGroup]]:
    if _is_embedded(workload):
        check(workload)
    with ray_session(workload.settings.address):
        from coseed.runtime.engines.ray.groups import ray_groups
        from coseed.runtime.engines.ray.live_group import LiveRayGroup

        yield ray_groups(LiveRayGroup, workload, stopping)
