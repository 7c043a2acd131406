"""The exact planner on platoons of two-state vehicles, in CPU time.

Usage: python -m benchmarks.networks.solve [--against FILE] [--growth]

FILE is another solver, with optimal_cost(A, B, Q, R, W, states, inputs, links), whose links count systems from 1.
"""

from benchmarks.measuring import duration, in_turns, table  # isort: skip

import argparse
import runpy
import tracemalloc
from functools import cache, partial
from time import process_time

import numpy as np
from scipy import sparse
from scipy.linalg import solve, solve_discrete_are
from scipy.sparse.csgraph import dijkstra

from coseed.errors import InputError
from coseed.plant.lq.model import Model
from coseed.plant.lq.network.graph import Graph
from coseed.plant.lq.network.model import Hidden, Network
from coseed.plant.lq.network.nodes import NodePlan

SHAPES = {
    "Chain": lambda count: [(i - 1, i, 0) for i in range(1, count)],
    "Binary tree": lambda count: [((i - 1) // 2, i, 0) for i in range(1, count)],
    "Two-way ring, delay 1": lambda count: [((i + side) % count, i, 1) for i in range(count) for side in (-1, 1)],
}
SECONDS = 0.2  # of a step


def platoon(shape, count):
    """A, B, Q, R, the noise and the links. A vehicle's states are its gap to those that it follows, and its speed."""
    links, masses = SHAPES[shape](count), np.random.default_rng(0).uniform(0.6, 2, count)
    kept, followed = (0.95, 2) if "ring" in shape else (1, 1)  # no input moves the sum of a ring's gaps, so they fade
    A, B = np.kron(np.eye(count), [[kept, -SECONDS], [0, 0.98]]), np.kron(np.diag(1 / masses), [[0], [SECONDS]])
    for source, target, _ in links:
        A[2 * target, 2 * source + 1] = SECONDS / followed
    return A, B, np.eye(2 * count), np.eye(count), 0.04 * np.eye(2 * count), links


def network_of(A, B, Q, R, noise, links):
    """The network whose first vehicle is unknown, and that vehicle's parameters."""
    count, known = len(R), np.hstack([A, B])
    columns = np.union1d([0, 1], np.flatnonzero(known[:2].any(axis=0)))
    parameters, known[:2] = known[:2, columns].ravel(), 0
    matrices = map(sparse.csr_array, (*np.hsplit(known, [2 * count]), Q, R, noise))
    model = Model(2 * np.arange(count + 1), np.arange(count + 1), *matrices)
    return Network(model, Graph(count, np.array(links)), [Hidden(0, np.arange(2), columns)]), parameters


def with_coseed(network, parameters):
    return NodePlan(network).optimum(parameters).cost


def with_scipy(A, B, Q, R, noise, links):
    sources, targets, delays = np.array(links, np.int32).T
    least = dijkstra(sparse.csr_array((delays.astype(float), (sources, targets)), R.shape))

    @cache
    def cost_to_go(key):
        waits = np.array(key)
        x, u, moved = np.repeat(waits == 0, 2), waits == 0, np.repeat(waits <= 1, 2)
        a, b, q, r = A[np.ix_(moved, x)], B[np.ix_(moved, u)], Q[np.ix_(x, x)], R[np.ix_(u, u)]
        if np.array_equal(x, moved):
            return solve_discrete_are(a, b, q, r)
        ahead = cost_to_go(tuple(np.maximum(waits - 1, 0).tolist()))
        slope = b.T @ ahead
        cross = slope @ a
        return q + a.T @ ahead @ a - cross.T @ solve(r + slope @ b, cross, assume_a="pos")

    cost = 0.0
    for system, waits in enumerate(least):
        own, place = slice(2 * system, 2 * system + 2), 2 * np.count_nonzero(waits[:system] == 0)
        cost += np.sum(cost_to_go(tuple(waits.tolist()))[place : place + 2, place : place + 2] * noise[own, own])
    return cost


def timed(work, *arguments):
    started = process_time()
    answer = work(*arguments)
    return process_time() - started, answer


def side_by_side(others, count=63):
    for shape in SHAPES:
        given = platoon(shape, count)
        measures = [partial(timed, with_coseed, *network_of(*given)), *(partial(timed, it, *given) for it in others)]
        (ours, cost), *theirs = in_turns(*measures, rounds=3)
        assert all(abs(other / cost - 1) < 1e-9 for _, other in theirs), (cost, theirs)
        yield shape, duration(ours), *(f"{duration(seconds)} ({seconds / ours:.1f}x)" for seconds, _ in theirs)


def growth():
    """The law is that of all agents in one group, for one replica."""
    for shape, counts in zip(SHAPES, ((31, 63, 127, 400), (63, 127, 255, 1023), (15, 31, 63, 127)), strict=True):
        for count in counts:
            network, parameters = network_of(*platoon(shape, count))
            started = process_time()
            try:
                plan = NodePlan(network)
            except InputError:
                yield shape, str(count), f"refused in {duration(process_time() - started)}", "", "", ""
                continue
            plan.optimum(parameters)
            seconds = process_time() - started
            tracemalloc.start()
            plan.optimum(parameters)
            sizes = tracemalloc.get_traced_memory()[1], sum(plan.law_bytes(range(count)))
            tracemalloc.stop()
            law, x, u = plan.law(range(count), 1), np.ones((1, 2 * count)), np.empty((1, count))
            law.adopt(1, parameters[None], np.ones((1, 1), bool))
            step = np.median([timed(law.apply, t, x, u)[0] for t in range(1, 21)])
            yield shape, str(count), duration(seconds), *(f"{size / 1e6:.3g} MB" for size in sizes), duration(step)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--against", metavar="FILE")
    parser.add_argument("--growth", action="store_true")
    options, solvers = parser.parse_args(), {"SciPy": with_scipy}
    if options.against:
        optimal_cost = runpy.run_path(options.against)["optimal_cost"]
        solvers[options.against] = lambda A, B, Q, R, noise, links: optimal_cost(
            A, B, Q, R, noise, [2] * len(R), [1] * len(R), np.add(links, [1, 1, 0]).tolist()
        )
    with_coseed(*network_of(*platoon("Chain", 2)))
    if options.growth:
        table(["Graph", "Vehicles", "Solving", "Its memory", "The law's memory", "A step"], growth())
    else:
        table(["Graph of 63", "coseed", *solvers], side_by_side(solvers.values()))
