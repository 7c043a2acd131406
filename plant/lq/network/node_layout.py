"""The nodes of a network: the parts into which its state splits by who has seen the noise behind it.

A *stage* is one system's noise of one age. Its key says how many more steps each agent must wait for it, and its
members are those who have it. Stages with equal keys are one *node*. Each node passes to the next, whose waits are one
less, until a *last* node, which passes to itself (Lamperski and Lessard, 2015).

A *variable* is an input or a state. All inputs are numbered first.
"""

from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from coseed.errors import InputError
from coseed.numerics.arrays import Ints, Mask
from coseed.numerics.sparse import Rows, rows_of
from coseed.plant.lq.network.model import Network

MAX_SYSTEMS = 2_000
MAX_STAGES = 100_000
MAX_WAITS = 20_000_000  # in the keys of all stages
MAX_GAINS = 125_000_000  # numbers in the whole law, which then takes 1 GB
MAX_WORK = 10**12  # multiplications, or about a minute; a Riccati equation of size n takes some 100 n³


class Nodes(NamedTuple):
    """Each node comes after its `next`, and those that lead to it follow it at once.

    A node has the `variables[starts[node] : starts[node + 1]]`, in order, and `spots` has their places in its last
    node. It `depends` on the unknown systems of that. `effects` has a row for each variable, with the states that it
    moves, and `origins` has the parameter in each entry, or -1. `weights` is the cost of the variables.
    """

    next: Ints
    inputs: Ints
    states: Ints
    starts: Ints
    variables: Ints
    spots: Ints
    depends: Mask
    effects: Rows
    origins: Ints
    weights: Rows


class Layout(NamedTuple):
    """System j's noise of age k is in the node `stages[firsts[j] + k]`. `owners` has each variable's system.

    `whole` is the last node of which all are members. It is added if it is missing, and -1 if that is too much work.
    """

    nodes: Nodes
    firsts: Ints
    stages: Ints
    owners: Ints
    whole: int

    def variables(self, node: int) -> Ints:
        return self.nodes.variables[self.nodes.starts[node] : self.nodes.starts[node + 1]]

    def place(self, system: int) -> int:
        """Where a system's states begin among those of the node that its noise enters."""
        node = self.stages[self.firsts[system]]
        return int(self.owners[self.variables(node)[self.nodes.inputs[node] :]].searchsorted(system))


def bounds_of(sizes: Ints) -> Ints:
    """Where parts of these sizes begin, followed by the size of all."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def gain_sizes(states: Ints, inputs: Ints, following: Ints) -> Ints:
    """The numbers in each node's K and closed loop."""
    return states * (inputs + states[following])


def _limit(what: str, size: float, most: int) -> None:
    if size > most:
        raise InputError(
            f"system.links: the optimal team on this graph needs {size:,.0f} {what}, and the limit is {most:,}. "
            "Use fewer systems or shorter delays."
        )


def _keys(network: Network) -> tuple[NDArray[np.int32], Ints, Ints]:
    """The nodes' keys, in which -1 stands for never; where each system's stages begin; and each stage's node."""
    systems = network.graph.systems
    _limit("systems planned together", systems, MAX_SYSTEMS)
    least = network.graph.least_delays()
    least[np.isinf(least)] = -1
    ages = least.max(axis=1) + 1
    _limit("stages (one for each age of each system's noise)", ages.sum(), min(MAX_STAGES, MAX_WAITS // systems))
    firsts = bounds_of(ages.astype(np.int64))
    source = np.repeat(np.arange(systems), np.diff(firsts))
    keys = least.astype(np.int32)[source]
    keys -= np.clip(keys, 0, (np.arange(len(source)) - firsts[source]).astype(np.int32)[:, None])
    earliest: dict[bytes, int] = {}
    like = [earliest.setdefault(key.tobytes(), stage) for stage, key in enumerate(keys)]
    order = list(dict.fromkeys(chain(*sorted(like[first:stop][::-1] for first, stop in pairwise(firsts)))))
    numbers = np.empty(len(like), np.int64)
    numbers[order] = range(len(order))
    return keys[order], firsts, numbers[like]


def _effects(network: Network) -> tuple[Rows, Ints]:
    """[B A] transposed, with an entry for each parameter, and which parameter each entry is."""
    n, m = network.model.B.shape
    known, (rows, columns) = sparse.hstack([network.model.A, network.model.B], format="coo"), network.places
    known.eliminate_zeros()
    causes, moved = (np.r_[known.col, columns] + m) % (n + m), np.r_[known.row, rows] + m
    values, origins = np.r_[known.data, np.zeros(len(rows))], np.r_[np.full(known.nnz, -1), : len(rows)]
    order = np.lexsort((moved, causes))
    starts = bounds_of(np.bincount(causes, minlength=n + m))
    return Rows(starts.astype(np.uint32), moved[order].astype(np.uint32), values[order]), origins[order]


def lay_out(network: Network) -> Layout:
    """Raises InputError if the nodes are too many or too large."""
    model, (keys, firsts, stages) = network.model, _keys(network)
    sizes = np.diff(model.inputs), np.diff(model.states)
    owners = np.repeat(np.tile(np.arange(model.systems), 2), np.concatenate(sizes))
    members = np.vstack([keys == 0, np.ones(model.systems, bool)])
    following, last = np.arange(len(members)), np.arange(len(members))
    following[stages[:-1]] = stages[1:]
    ends = stages[firsts[1:] - 1]
    following[ends], last[stages] = ends, np.repeat(ends, np.diff(firsts))
    inputs, states = (np.einsum("ij,j->i", members, size) for size in sizes)
    work = np.where(following == np.arange(len(members)), 100.0, 1.0) * np.maximum(inputs, states) ** 3.0
    _limit("multiplications to solve", work[:-1].sum(), MAX_WORK)
    _limit("gains", gain_sizes(states, inputs, following)[:-1].sum(), MAX_GAINS)
    _limit("sums kept over its delays", (np.diff(firsts).max() + 1) * (inputs + states)[ends].sum(), MAX_GAINS)

    whole = int(members.all(axis=1).argmax())
    if whole == len(keys) and work.sum() > MAX_WORK:
        whole = -1
    count = max(len(keys), whole + 1)
    node, variables = np.nonzero(members[:count, owners])
    starts = bounds_of((inputs + states)[:count])
    spots = np.searchsorted(node * len(owners) + variables, last[node] * len(owners) + variables) - starts[last[node]]
    depends = np.ascontiguousarray(members[:, [hidden.system for hidden in network.unknown]][last[:count]])
    shapes = following[:count], inputs[:count], states[:count], starts, variables.copy(), spots
    nodes = Nodes(*shapes, depends, *_effects(network), rows_of(sparse.block_diag([model.R, model.Q])))
    return Layout(nodes, firsts, stages, owners, whole)
