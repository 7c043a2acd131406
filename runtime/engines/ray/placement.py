"""Which node each process of a group goes to. Knows nothing of Ray."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from coseed.errors import InputError
from coseed.runtime.job import Placement
from coseed.runtime.system.memory import PROCESS_BYTES, require_room


@dataclass(frozen=True)
class Node:
    """A node of a cluster. `names` are all that a study may call it: the first is for messages."""

    id: str
    names: tuple[str, ...]
    cores: float
    memory: float

    @property
    def capacity(self) -> int:
        """How many processes its memory holds."""
        return int(self.memory // PROCESS_BYTES)


def _pinned(nodes: Sequence[Node], name: str) -> list[Node]:
    if named := [node for node in nodes if name in node.names]:
        return named
    known = ", ".join(sorted({node.names[0] for node in nodes})[:20])
    raise InputError(f"runtime.placement: no live node is called {name!r}. The cluster has: {known}.")


def usable(nodes: Sequence[Node], placement: Placement) -> list[Node]:
    """The nodes that may hold a process. One that offers no cores, as heads often do, must be named."""
    if isinstance(placement, str):
        return [node for node in nodes if node.cores] or list(nodes)
    return list(dict.fromkeys(node for name in placement for node in _pinned(nodes, name)))


def group_count(nodes: Sequence[Node], placement: Placement, size: int, asked: int | None, jobs: int) -> int:
    """As many groups of `size` processes as were asked for, or else as have cores to themselves.

    The members of a group mostly wait for each other, so a node too small for one still takes one.
    """
    nodes = usable(nodes, placement)
    if placement == "together":
        by_cores = sum(max(1, int(node.cores) // size) for node in nodes)
    else:
        by_cores = sum(int(node.cores) for node in nodes) // size
    capacity = sum(node.capacity for node in nodes)
    count = min(asked or max(1, min(by_cores, capacity // size)), jobs)
    require_room(count, size, capacity * PROCESS_BYTES)
    return count


class NodeLoad:
    """The processes that the groups of one run hold on each node."""

    def __init__(self) -> None:
        self._load: Counter[str] = Counter()
        self._lock = threading.Lock()

    def take(self, nodes: Sequence[Node], placement: Placement, size: int) -> list[Node]:
        """A node for the plant, and one for each process of agents."""
        load, chosen = self._load, list[Node]()

        def emptiest(candidates: Sequence[Node], arriving: int) -> Node:
            def strain(node: Node) -> tuple[bool, bool, float]:
                after = load[node.id] + arriving
                return load[node.id] >= node.capacity, after > node.capacity, after / max(node.cores, 1)

            return min(candidates, key=strain)

        with self._lock:
            nodes = usable(nodes, placement)
            for place in range(size):
                if not isinstance(placement, str):
                    names = placement[1:] or placement
                    node = emptiest(_pinned(nodes, names[(place - 1) % len(names)] if place else placement[0]), 1)
                elif placement == "spread":  # every node gets one before any gets another
                    used = chosen[place - place % len(nodes) :]
                    node = emptiest([node for node in nodes if node not in used], 1)
                elif chosen and load[chosen[-1].id] < chosen[-1].capacity:
                    node = chosen[-1]
                else:
                    node = emptiest(nodes, size - place)
                chosen.append(node)
                load[node.id] += 1
        return chosen

    def give_back(self, nodes: Sequence[Node]) -> None:
        with self._lock:
            self._load.subtract(node.id for node in nodes)
