"""What Ray knows of its nodes, and whether they answer and hold the driver's coseed."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from coseed.errors import InputError
from coseed.runtime.engines.ray.placement import Node

_RUN_BY_ACTORS = ("coseed.numerics.", "coseed.runtime.", "coseed.plant.", "coseed.agents.")
_BUILT_IN = ("CPU", "GPU", "memory", "object_store_memory", "node:", "accelerator_type:")


def live_nodes() -> list[Node]:
    nodes = []
    for node in ray.nodes():
        if node["Alive"]:
            resources = node["Resources"]
            names = [node[key] for key in ("NodeName", "NodeManagerAddress", "NodeManagerHostname", "NodeID")]
            names += [name for name in resources if not name.startswith(_BUILT_IN)]
            nodes.append(Node(node["NodeID"], tuple(names), resources.get("CPU", 0), resources.get("memory", 0)))
    return nodes


def on(node: Node) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node.id, soft=False)


@cache
def _checksummer() -> Callable[[Sequence[str]], dict[str, int | None]]:
    # A local function travels by value, so it runs on a node that has no coseed at all.
    def checksums(modules: Sequence[str]) -> dict[str, int | None]:
        import zlib
        from contextlib import suppress
        from importlib.util import find_spec
        from pathlib import Path

        found: dict[str, int | None] = dict.fromkeys(modules)
        for module in modules:
            with suppress(ImportError, OSError):
                if (spec := find_spec(module)) and spec.origin:
                    found[module] = zlib.crc32(Path(spec.origin).read_bytes())
        return found

    return checksums


def probe_nodes(nodes: Iterable[Node], wait: Callable[["ray.ObjectRef[dict[str, int | None]]"], None]) -> set[Node]:
    """The nodes that are lost. Ray lists a dead node as alive for many seconds, so each is asked in person.

    `wait` returns once a call has ended. Refuses a node whose coseed differs from this one.
    """
    loaded = [name for name in list(sys.modules) if name.partition(".")[0] == "coseed"]
    modules = [name for name in loaded if name.startswith(_RUN_BY_ACTORS)]
    task = ray.remote(num_cpus=0, max_retries=10)(_checksummer())
    calls = {node: task.options(scheduling_strategy=on(node)).remote(modules) for node in set(nodes)}
    ours, lost = _checksummer()(modules), set()
    for node, call in calls.items():
        wait(call)
        try:
            theirs = ray.get(call)
        except ray.exceptions.RayError:
            lost.add(node)
            continue
        if odd := [module for module in modules if theirs[module] != ours[module]]:
            has = f"another coseed than the driver ({odd[0]} differs)" if any(theirs.values()) else "no coseed"
            raise InputError(f"runtime.address: node {node.names[0]} has {has}. Install the same one on every node.")
    return lost
