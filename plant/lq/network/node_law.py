"""The optimal law on the nodes. A stage holds z, its part of the state, and each step does

    z_entry(j)[j] += x_j - (the sum of all z[j]),    u = the sum of all Kz,    z_next += Cz.

The noise is never rebuilt as x' - Ax - Bu, whose rounding errors would grow with the open loop. A group runs each stage
as late as it must wait for it. One system's stages reach any given time from the oldest to the youngest, whatever the
group. So they are summed in that order, and then the systems in theirs, which gives every group the same bits.
"""

from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.jit import bind, kernel, pinned, short_loops
from coseed.numerics.linalg import add_multiple, assign, vecmat
from coseed.plant.lq.network.graph import View
from coseed.plant.lq.network.model import Network
from coseed.plant.lq.network.node_gains import (
    NodeSolver,
    Solutions,
    gain_spans,
    room_size,
    solutions_for,
    spans,
    stacked_spans,
)
from coseed.plant.lq.network.node_layout import Layout, Nodes, bounds_of


class _Wiring(NamedTuple):
    """What a group runs. Systems are counted among those that it sees, and `order` has the latest first.

    A system has the `stages[firsts[system] : firsts[system + 1]]`, each with its part of z from `parts[stage]`, and
    its noise enters z at `entries[system]`. Its stages add up their inputs and next states in its `shares` of a row of
    sums. A seen variable is the total of that row's `terms[term_starts[variable] : term_starts[variable + 1]]`.
    """

    order: Ints
    lags: Ints
    inputs: Ints
    states: Ints
    firsts: Ints
    stages: Ints
    parts: Ints
    entries: Ints
    shares: Ints
    term_starts: Ints
    terms: Ints


class _Running(NamedTuple):
    """Each replica's z, ring of sums by time, and gains. Gains that depend on no unknown system are `common`."""

    z: Floats
    sums: Floats
    gains: Floats
    gain_spans: Ints
    common: Floats
    common_spans: Ints
    moved: Floats


@kernel
def _total(sums: Floats, variable: int, wiring: _Wiring) -> float:
    short_loops()
    total = 0.0
    for term in range(wiring.term_starts[variable], wiring.term_starts[variable + 1]):
        total += sums[wiring.terms[term]]
    return total


@kernel
def _apply(step: int, states: Floats, inputs: Floats, run: _Running, wiring: _Wiring, nodes: Nodes) -> None:
    short_loops()
    depth, parts = run.sums.shape[1], wiring.parts
    for replica in range(len(states)):
        z, sums = run.z[replica], run.sums[replica]
        assign(sums[step % depth], 1.0, z[:0])
        for system in wiring.order:
            lag, first, stop = wiring.lags[system], wiring.firsts[system], wiring.firsts[system + 1]
            entry, predicted = wiring.entries[system] - wiring.states[system], sums[(step - lag - 1) % depth]
            for i in range(wiring.states[system], wiring.states[system + 1]):
                if step > lag and not np.isnan(states[replica, i]):
                    z[entry + i] += states[replica, i] - _total(predicted, wiring.inputs[-1] + i, wiring)
            older = stop - first - lag - 1  # these make way, and then the new noise catches up with the present
            for turn in range(stop - first):
                stage = stop - 1 - turn if turn < older else first + turn - older
                node, time = wiring.stages[stage], step - max(first + lag - stage, 0)
                after, m, part = nodes.next[node], nodes.inputs[node], z[parts[stage] : parts[stage + 1]]
                gains = run.gains[replica][run.gain_spans[node, 0] : run.gain_spans[node, 1]]
                if not len(gains):
                    gains = run.common[run.common_spans[node, 0] : run.common_spans[node, 1]]
                moved = run.moved[: m + nodes.states[after]]
                vecmat(moved, part, gains.reshape(len(part), len(moved)))
                assign(part, 1.0, part[:0])
                add_multiple(z[parts[min(stage + 1, stop - 1)] :][: len(moved) - m], 1.0, moved[m:])
                share, of_next = sums[time % depth][wiring.shares[system] :], nodes.starts[after + 1] - len(moved)
                for i in range(len(moved)):
                    share[nodes.spots[i + (nodes.starts[node] if i < m else of_next)]] += moved[i]
        for system in range(len(wiring.lags)):
            planned = sums[(step - wiring.lags[system]) % depth]
            for i in range(wiring.inputs[system], wiring.inputs[system + 1]):
                inputs[replica, i] = _total(planned, i, wiring)


class Workload:
    """The nodes that a group runs, and the room that they need."""

    def __init__(self, network: Network, layout: Layout, seen: View) -> None:
        self.network, self.layout = network, layout
        nodes, (systems, lags) = layout.nodes, seen
        counts = np.diff(layout.firsts)[systems]
        firsts = bounds_of(counts)
        ages = np.arange(firsts[-1]) - np.repeat(firsts[:-1], counts)
        stages = layout.stages[np.repeat(layout.firsts[systems], counts) + ages]
        parts, lasts = bounds_of(nodes.states[stages]), stages[firsts[1:] - 1]
        summed = np.concatenate([layout.variables(node) for node in lasts])
        visible = np.flatnonzero(np.isin(layout.owners, systems))
        terms = np.flatnonzero(np.isin(summed, visible))
        self.wiring = _Wiring(
            np.argsort(-lags, kind="stable"),
            lags,
            bounds_of(np.diff(network.model.inputs)[systems]),
            bounds_of(np.diff(network.model.states)[systems]),
            firsts,
            stages,
            parts,
            parts[firsts[:-1]] + np.array([layout.place(system) for system in systems], np.int64),
            bounds_of(np.diff(nodes.starts)[lasts]),
            bounds_of(np.bincount(summed, minlength=len(layout.owners))[visible]),
            terms[np.argsort(summed[terms], kind="stable")],
        )
        self.waits = np.zeros(len(nodes.next), np.int64)
        self.waits[stages] = np.maximum(np.repeat(lags, counts) - ages, 0)
        used = np.unique(stages)
        learnt = nodes.depends[used].any(axis=1)
        self.common, own = used[~learnt], used[learnt]
        self.own = own[np.argsort(-self.waits[own], kind="stable")]
        led_to = np.bincount(nodes.next[own[nodes.next[own] != own]], minlength=len(nodes.next)) > 0
        self.value_spans = spans(nodes.states**2 * led_to)
        self.gain_spans = gain_spans(nodes, own)
        self.shapes = {
            "parameters": (network.bounds[-1],),
            "changed_at": (len(network.unknown),),
            "history": (lags.max() + 1, network.bounds[-1]),
            "solved_for": (len(nodes.next),),
            "values": (self.value_spans.max(),),
            "gains": (self.gain_spans.max(),),
            "z": (parts[-1],),
            "sums": (lags.max() + 2, len(summed)),
        }

    def bytes(self) -> tuple[int, int]:
        """The memory that the law takes: once, and for each replica."""
        nodes = self.layout.nodes
        room = max(room_size(nodes, self.common) + stacked_spans(nodes).max(), room_size(nodes, self.own))
        once = room + gain_spans(nodes, self.common).max() + sum(map(len, self.wiring)) + 2 * len(nodes.variables)
        return 8 * int(once), 8 * sum(int(np.prod(shape)) for shape in self.shapes.values())


class NodeLaw:
    """A `TeamLaw`. `adopt` only takes note, and `apply` solves each node when its time has come."""

    def __init__(self, work: Workload, replicas: int) -> None:
        nodes, bounds = work.layout.nodes, work.network.bounds
        self.kept = kept = {
            name: np.zeros((replicas, *shape), np.int64 if name in ("changed_at", "solved_for") else float)
            for name, shape in work.shapes.items()
        }
        self._order, self._owners = work.own, np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        common = solutions_for(nodes, np.zeros(bounds[-1]), work.common)
        NodeSolver(nodes, work.common, common)(1, work.common)
        held = kept["changed_at"], kept["history"], kept["solved_for"], kept["values"], kept["gains"]
        self._solve = NodeSolver(nodes, work.own, Solutions(*held, work.waits, work.value_spans, work.gain_spans))
        gains = kept["gains"], work.gain_spans, common.gains[0], common.gain_spans
        running = _Running(kept["z"], kept["sums"], *gains, np.zeros(len(work.layout.owners)))
        self._fixed = pinned(running), pinned(work.wiring), pinned(nodes)
        strided = np.empty((2, 4))[:, ::2]  # so that callers may pass views
        self._apply = bind(_apply, 1, strided, strided, *self._fixed)

    def adopt(self, step: int, parameters: Floats, changed: Mask) -> None:
        changed, history = changed | (step == 1), self.kept["history"]
        np.copyto(self.kept["parameters"], parameters, where=changed[:, self._owners])
        np.copyto(self.kept["changed_at"], step, where=changed)
        history[:, step % history.shape[1]] = self.kept["parameters"]

    def apply(self, step: int, states: Floats, inputs: Floats) -> None:
        self._solve(step, self._order)
        self._apply(step, states, inputs, *self._fixed)
