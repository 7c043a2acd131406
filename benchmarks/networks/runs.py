"""Whole runs on networks: long chains and large trees, learning five vehicles, and the presets.

Usage: python -m benchmarks.networks.runs [large] [learning] [presets]
"""

from benchmarks.measuring import command, duration, main, table  # isort: skip

import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter

import numpy as np

import coseed

MASSES, DRAGS = np.array([0.8, 1.6, 0.625, 2, 1.25]), np.array([0.97, 0.9, 0.98, 0.88, 0.94])
FOLLOWING = np.array([[0, 0.5], [0, 0]])
PACKED = {"engine": "local", "agents_per_actor": 10**6}


def vehicle(mass, drag):
    """Its states are its gap and its speed."""
    return np.array([[1, -0.5], [0, drag]]), np.array([[0], [0.5 / mass]])


def _run_tree(count, children):
    rng = np.random.default_rng(count)
    A, B = map(np.array, zip(*map(vehicle, rng.uniform(0.6, 2, count), rng.uniform(0.88, 0.98, count)), strict=True))
    parents = 1 + np.arange(count - 1) // children
    known = {"A": A[1:], "B": B[1:], "A1": FOLLOWING, "noise": 0.04, "parent": parents.tolist()}
    study = {"kind": "lq", "horizon": 10_000, "replicas": 1, "runtime": PACKED, "known": [known]}
    started = perf_counter()
    (arm,) = coseed.run(study | {"unknown": {"A": A[0], "B": B[0], "noise": 0.04}})
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return duration(perf_counter() - started), f"{memory:.0f} MiB", f"{arm.summary.excess.median:.0f}"


def large():
    """Each run has a process of its own, whose peak memory is measured."""
    rows = []
    for shape, count, children in ("Chain", 250, 1), ("Chain", 1000, 1), ("Tree", 2000, 2), ("Tree", 10_000, 2):
        with ProcessPoolExecutor(1) as pool:
            rows.append([f"{shape} of {count:,}", *pool.submit(_run_tree, count, children).result()])
    table(["Vehicles", "10,000 steps", "Peak memory", "Excess cost"], rows)


def _platoon(masses, drags):
    count, A, B = len(masses), *zip(*map(vehicle, masses, drags), strict=True)
    own = np.eye(count)[:, None, :, None]
    A, B = ((own * np.array(M)[:, :, None]).reshape(2 * count, -1) for M in (A, B))
    return A + np.kron(np.eye(count, k=-1), FOLLOWING), B


def learning():
    """All five are unknown. The datasheet has every mass at 1, and a standard deviation of 0.2."""
    warnings.simplefilter("ignore")
    (A, B), rows = _platoon(MASSES, DRAGS), []
    system = {"A": A, "B": B, "noise": 0.04, "states": [2] * 5, "inputs": [1] * 5, "unknown": [1, 2, 3, 4, 5]}
    datasheet = {"prior_mean": np.hstack(_platoon([1] * 5, [0.95] * 5)), "prior_cov": 0.04}
    for name, prior in {"Default": {}, "Datasheet": datasheet}.items():
        study = {"kind": "lq", "horizon": 8000, "replicas": 100, "runtime": PACKED, "system": system, "learner": prior}
        arms = {name: {"learner": {"name": name}} for name in ("recommended", "ts-marl", "certainty-equivalence")}
        cells = [f"{a.summary.excess.median:,.0f} ({a.summary.diverged})" for a in coseed.run(study | {"arms": arms})]
        (long,) = coseed.run(study | {"horizon": 128_000, "replicas": 20})
        first = np.searchsorted(long["steps"], 8000)
        growth = np.log(long["excess"][:, -1] / long["excess"][:, first]) / np.log(128_000 / long["steps"][first])
        rows.append([name, *cells, f"{np.median(growth):.2f}"])
    table(["Prior", *(f"`{name}` (diverged)" for name in arms), "Exponent to 128,000"], rows)


def presets():
    table(["Preset", "`coseed run`"], [[name, duration(command("run", name))] for name in ("platoon", "building")])


if __name__ == "__main__":
    main(large, learning, presets)
