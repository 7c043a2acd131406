"""Solving the nodes. With a and b the parts of A and B that lead from a node r to the next one, s:

    K = -(R + b'P_s b)^-1 b'P_s a,    C = a + bK,    P_r = Q + K'RK + C'P_s C.

That is a Riccati equation for a last node, and one step back for any other.
"""

import math
from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import bind, inline_kernel, kernel, pinned, short_loops
from coseed.numerics.linalg import add_multiple, assign, copy_into, equal, transpose_into
from coseed.numerics.riccati.accuracy import VECTORS
from coseed.numerics.riccati.refinement import SLOTS
from coseed.numerics.riccati.solve import solve_into, workspace
from coseed.numerics.simd import WIDTH, load, multiply_add, store, whole_lanes, zeros
from coseed.numerics.sparse import Rows
from coseed.plant.lq.network.node_layout import Nodes, bounds_of, gain_sizes

_OWN = 5  # matrices before the Riccati solver's workspace


class Solutions(NamedTuple):
    """The nodes' solutions, with a row for each replica. A node that has none keeps the one before.

    A node is solved as many steps after a change as it `waits`, which is just when it first needs the new gains, and
    while the next node still has the same version. `history` is a ring of the parameters, by the step of the change.
    `values` holds each P, and `gains` each [K' C'], in the node's span. An empty span keeps nothing.
    """

    changed_at: Ints
    history: Floats
    solved_for: Ints
    values: Floats
    gains: Floats
    waits: Ints
    value_spans: Ints
    gain_spans: Ints


class _Scratch(NamedTuple):
    """Room for one node: its matrices, each variable's place in it or -1, and its own effects and weights."""

    room: Floats
    settings: Floats
    places: Ints
    effects: Rows
    weights: Rows


@inline_kernel
def _padded(columns: int) -> int:
    return -(-columns // WIDTH) * WIDTH


@kernel
def _select(out: Rows, M: Rows, rows: Ints, columns: Ints, origins: Ints, parameters: Floats, places: Ints) -> None:
    """out = M[rows, columns], with the parameters in the entries that have an origin."""
    short_loops()
    for j in range(len(columns)):
        places[columns[j]] = j
    count = 0
    for i in range(len(rows)):
        for entry in range(M.starts[rows[i]], M.starts[rows[i] + 1]):
            if places[M.columns[entry]] >= 0:
                given = len(origins) and origins[entry] >= 0
                out.columns[count] = places[M.columns[entry]]
                out.values[count] = parameters[origins[entry]] if given else M.values[entry]
                count += 1
        out.starts[i + 1] = count
    for j in range(len(columns)):
        places[columns[j]] = -1


@kernel
def _sparse_product(out: Floats, F: Rows, M: Floats, columns: int, upper: bool) -> None:
    """out = F M, in its first columns, or only in their upper triangle."""
    short_loops()
    for i in range(len(out)):
        row, first, stop = out[i], F.starts[i], F.starts[i + 1]
        for column in range(i - i % WIDTH if upper else 0, columns, 2 * WIDTH):
            left = right = zeros()
            for entry in range(first, stop):
                factor, other = F.values[entry], M[F.columns[entry]]
                left = multiply_add(left, factor, load(other, column))
                right = multiply_add(right, factor, load(other, column + WIDTH))
            store(row, column, left)
            store(row, column + WIDTH, right)


@kernel
def _eliminate(H: Floats, size: int, pivots: int) -> bool:
    """The first steps of Cholesky's method, on the upper triangle. H has spare rows, since four share each load."""
    short_loops()
    for i in range(size):
        row, first = H[i], i - i % 4
        for column in range(i - i % WIDTH, size if i == first else 0, WIDTH):
            t0 = t1 = t2 = t3 = zeros()
            for k in range(np.uint64(min(i, pivots))):
                above, factors = load(H[k], column), H[k][i:]
                t0, t1 = multiply_add(t0, factors[0], above), multiply_add(t1, factors[1], above)
                t2, t3 = multiply_add(t2, factors[2], above), multiply_add(t3, factors[3], above)
            for k, total in enumerate((t0, t1, t2, t3)):
                store(H[i + k], column, multiply_add(load(H[i + k], column), -1.0, total))
        for k in range(first, min(i, pivots)):
            add_multiple(row, -H[k, i], H[k])
        if not abs(row[i]) < np.inf or (i < pivots and row[i] <= 0):
            return False
        if i < pivots:
            assign(row, 1 / math.sqrt(row[i]), row)
    return True


@kernel
def _step_back(P: Floats, K: Floats, with_gain: bool, ahead: Floats, scratch: _Scratch, room: Floats) -> bool:
    """Eliminate the inputs from H, the cost of all variables. No pivot is chosen, and so units do not matter."""
    short_loops()
    n, m, side = len(P), len(K), _padded(max(len(P) + len(K), len(ahead)))
    block = room[: 2 * side * side].reshape(2, side, side)
    H, half, weights = block[0][: m + n], block[1][: len(ahead)], scratch.weights
    _sparse_product(H, scratch.effects, ahead, len(ahead), False)
    transpose_into(half, H)
    _sparse_product(H, scratch.effects, half, m + n, True)
    for i in range(m + n):
        for entry in range(weights.starts[i], weights.starts[i + 1]):
            H[i, weights.columns[entry]] += weights.values[entry]
    if not _eliminate(block[0], m + n, m):
        return False
    for i in range(n):
        for j in range(i, n):
            P[i, j] = P[j, i] = H[m + i, m + j]
    for i in range(m - 1 if with_gain else -1, -1, -1):
        assign(K[i], 1.0, H[i][m : m + n])
        for k in range(i + 1, m):
            add_multiple(K[i], H[i, k], K[k])
        assign(K[i], -1 / H[i, i], K[i])
    return True


@kernel
def _settle(P: Floats, K: Floats, scratch: _Scratch, room: Floats) -> bool:
    """Solve a last node's Riccati equation."""
    short_loops()
    n, m, effects, weights = len(P), len(K), scratch.effects, scratch.weights
    rows, width, count = max(n, m, VECTORS), P.shape[1], _OWN + SLOTS + 1
    used = room[: count * rows * width]
    assign(used, 1.0, used[:0])
    block = used.reshape(count, rows, width)
    A, B, Q, R, closed = block[0][:n], block[1][:n], block[2][:n], block[3][:m], block[4][:n]
    copy_into(block[-1][:VECTORS], scratch.settings)
    for i in range(m + n):
        effect, weight, first = (B, R, 0) if i < m else (A, Q, m)
        for entry in range(effects.starts[i], effects.starts[i + 1]):
            effect[effects.columns[entry], i - first] = effects.values[entry]
        for entry in range(weights.starts[i], weights.starts[i + 1]):
            weight[i - first, weights.columns[entry] - first] = weights.values[entry]
    return bool(solve_into(P, K, closed, A, B, Q, R, block[_OWN:]))


@kernel
def _write_gains(out: Floats, K: Floats, effects: Rows) -> None:
    """out = [K' C']"""
    short_loops()
    m = len(K)
    for j in range(len(out)):
        closed = out[j][m:]
        assign(closed, 1.0, closed[:0])
        for entry in range(effects.starts[m + j], effects.starts[m + j + 1]):
            closed[effects.columns[entry]] = effects.values[entry]
        for i in range(m):
            out[j, i] = gain = K[i, j]
            for entry in range(effects.starts[i], effects.starts[i + 1]):
                closed[effects.columns[entry]] += effects.values[entry] * gain


@kernel
def _solve_node(
    value: Floats, gains: Floats, ahead: Floats, node: int, parameters: Floats, nodes: Nodes, scratch: _Scratch
) -> bool:
    short_loops()
    after, n, m = nodes.next[node], nodes.states[node], nodes.inputs[node]
    own, reached = nodes.variables[nodes.starts[node] : nodes.starts[node + 1]], nodes.states[after]
    moved = nodes.variables[nodes.starts[after + 1] - reached : nodes.starts[after + 1]]
    _select(scratch.effects, nodes.effects, own, moved, nodes.origins, parameters, scratch.places)
    _select(scratch.weights, nodes.weights, own, own, nodes.origins[:0], parameters, scratch.places)
    width = _padded(max(n, m))
    used, room = scratch.room[: (n + m) * width], scratch.room[(n + m) * width :]
    assign(used, 1.0, used[:0])
    both = used.reshape(n + m, width)
    P, K = both[:n], both[n:]
    if after == node:
        solved = _settle(P, K, scratch, room)
    else:
        solved = _step_back(P, K, len(gains) > 0, ahead.reshape(reached, reached), scratch, room)
    if solved and len(value):
        copy_into(value.reshape(n, n), P)
    if solved and len(gains):
        _write_gains(gains.reshape(n, m + reached), K, scratch.effects)
    return bool(solved)


@kernel
def _solve_due(step: int, order: Ints, found: Solutions, nodes: Nodes, scratch: _Scratch) -> None:
    """Solve the last nodes whose systems changed at this step, and the others that are a version behind the next."""
    short_loops()
    changed_at, history, solved_for, values, gains, waits, value_spans, gain_spans = found
    for node in order:
        time, after = step - waits[node], nodes.next[node]
        slot, ahead = time % history.shape[1], slice(value_spans[after, 0], value_spans[after, 1])
        value, gain = slice(value_spans[node, 0], value_spans[node, 1]), slice(gain_spans[node, 0], gain_spans[node, 1])
        for replica in range(len(history) if time > 0 else 0):
            due = time == 1 if after == node else solved_for[replica, after] == time
            for system in range(changed_at.shape[1] if after == node else 0):
                due |= changed_at[replica, system] == time and nodes.depends[node, system]
            if not due:
                continue
            parameters, P, G, twin = history[replica][slot:], values[replica], gains[replica], replica - 1
            if replica and solved_for[twin, node] == time and equal(parameters[:1], history[twin][slot:]):
                assign(P[value], 1.0, values[twin][value])
                assign(G[gain], 1.0, gains[twin][gain])
            elif not _solve_node(P[value], G[gain], P[ahead], node, parameters[0], nodes, scratch):
                continue
            solved_for[replica, node] = time


def spans(sizes: Ints) -> Ints:
    """A row with the start and the end of each part, if they stand side by side."""
    bounds = bounds_of(sizes)
    return np.column_stack([bounds[:-1], bounds[1:]])


def gain_spans(nodes: Nodes, chosen: Ints) -> Ints:
    """Spans that keep the gains of the chosen nodes."""
    return spans(gain_sizes(nodes.states, nodes.inputs, nodes.next) * np.isin(np.arange(len(nodes.next)), chosen))


def stacked_spans(nodes: Nodes) -> Ints:
    """Spans that keep each P only while the nodes that lead to it are solved, if all are solved in order."""
    starts, sizes = [0] * len(nodes.next), (nodes.states**2).tolist()
    for node, after in enumerate(nodes.next.tolist()):
        starts[node] = 0 if after == node else starts[after] + sizes[after]
    return np.column_stack([starts, np.add(starts, sizes)])


def room_size(nodes: Nodes, chosen: Ints) -> int:
    """The numbers that the largest of the chosen nodes needs while it is solved."""
    n, m, after = nodes.states[chosen], nodes.inputs[chosen], nodes.next[chosen]
    last, sizes = after == chosen, np.maximum(n + m, nodes.states[after])
    sides = np.where(last, np.maximum(np.maximum(n, m), VECTORS), sizes) + WIDTH
    return int((np.where(last, _OWN + SLOTS + 3, 3) * sides**2).max(initial=0))


class NodeSolver:
    """Solves some of the `chosen` nodes at a time, in place in `found`."""

    def __init__(self, nodes: Nodes, chosen: Ints, found: Solutions) -> None:
        size = int(np.maximum(nodes.states, nodes.inputs)[chosen].max(initial=1))
        settings = workspace(1, 1)[-1, :VECTORS, :1].repeat(size + WIDTH, axis=1)
        effects, weights = (Rows(*map(np.zeros_like, M)) for M in (nodes.effects, nodes.weights))
        room, places = whole_lanes(room_size(nodes, chosen)), np.full(len(effects.starts), -1)
        self._fixed = pinned(found), pinned(nodes), pinned(_Scratch(room, settings, places, effects, weights))
        self._solve = bind(_solve_due, 1, chosen, *self._fixed)

    def __call__(self, step: int, order: Ints) -> None:
        self._solve(step, order, *self._fixed)


def solutions_for(nodes: Nodes, parameters: Floats, with_gains: Ints) -> Solutions:
    """Room to solve nodes once and in order, at step 1."""
    values, gains, count = stacked_spans(nodes), gain_spans(nodes, with_gains), len(nodes.next)
    history, nothing = np.array(parameters, float, ndmin=3), np.zeros((1, 0), np.int64)
    held = np.zeros((1, values.max())), np.zeros((1, gains.max()))
    return Solutions(nothing, history, np.zeros((1, count), np.int64), *held, np.zeros(count, np.int64), values, gains)
