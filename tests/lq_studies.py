"""LQ studies for the tests: the paper's, and random ones together with their dense matrices."""

import tomllib
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

import coseed
from coseed.config.overrides import merged
from coseed.presets import preset_text
from tests.paper import System


def apart():
    """The local engine, on which each agent computes for itself as it does on Ray."""
    return {"engine": "local", "agents_per_actor": 1}


def papers_study(changes=None, horizon=300, replicas=4):
    """The paper's plant and prior as one short arm on the local engine, with dotted keys changed."""
    tables = tomllib.loads(preset_text("ts-marl"))
    del tables["arms"]
    tables |= {"horizon": horizon, "replicas": replicas, "runtime": apart()}
    return merged(tables, changes or {})


def network_study(delay=0):
    """A chain of three systems, of which the first two are unknown."""
    A, links = [[0.9, 0, 0], [0.5, 0.8, 0], [0, 0.5, 0.7]], [[1, 2, delay], [2, 3, 0]]
    system = {"A": A, "B": np.eye(3).tolist(), "states": [1] * 3, "inputs": [1] * 3, "unknown": [1, 2], "links": links}
    return {"kind": "lq", "horizon": 20, "replicas": 2, "system": system, "runtime": apart()}


def run_one(study, changes=None):
    (arm,) = coseed.run(study, set=changes)
    return arm


def digest(study, changes=None):
    return run_one(study, changes).summary["digest"]


def job_of(study):
    """The job that runs all replicas of a study's first arm."""
    loaded = coseed.load(study)
    spec = loaded.arms[0].spec
    return loaded.family.prepare(spec, loaded.context).job(range(spec.replicas))


def definite(rng, size):
    M = rng.normal(size=(size, size))
    return M @ M.T / size + 0.3 * np.eye(size)


def _slices(sizes):
    bounds = np.cumsum([0, *sizes])
    return [slice(int(first), int(stop)) for first, stop in pairwise(bounds)]


def _weight(rng, blocks, cross):
    """Positive definite, with cross terms between "none" of the systems, the "first" and each, or "all"."""
    size = blocks[-1].stop
    if cross == "all":
        return definite(rng, size)
    M = block_diag(*(definite(rng, block.stop - block.start) for block in blocks))
    if cross == "first" and len(blocks) > 1:
        first = blocks[0].stop
        terms = rng.normal(size=(first, size - first))
        M[:first, first:] = 0.25 * terms / np.linalg.norm(terms, 2)
        M[first:, :first] = M[:first, first:].T
    return M


def random_system(seed, sizes, cross="none"):
    """`sizes` has the (states, inputs) of each system."""
    rng = np.random.default_rng(seed)
    xs, us = (_slices(part) for part in zip(*sizes, strict=True))
    A, B = np.zeros((xs[-1].stop,) * 2), np.zeros((xs[-1].stop, us[-1].stop))
    for x, u, (n, k) in zip(xs, us, sizes, strict=True):
        A[x, xs[0]], B[x, us[0]] = (0.4 * rng.normal(size=(n, width)) for width in sizes[0])
        own = rng.normal(size=(n, n))
        A[x, x] = own * rng.uniform(0.3, 1.05) / abs(np.linalg.eigvals(own)).max()
        B[x, u] = np.eye(n, k) + 0.3 * rng.normal(size=(n, k))
    return System(A, B, _weight(rng, xs, cross), _weight(rng, us, cross), _weight(rng, xs, "none"), xs, us)


def study_of(system, horizon=200, replicas=2):
    A, B, Q, R, W, xs, us = vars(system).values()
    tables = [{"A": A[x, x], "B": B[x, u], "noise": W[x, x]} for x, u in zip(xs, us, strict=True)]
    known = [table | {"A1": A[x, xs[0]], "B1": B[x, us[0]]} for table, x in zip(tables[1:], xs[1:], strict=True)]
    return {
        "kind": "lq",
        "horizon": horizon,
        "replicas": replicas,
        "unknown": tables[0],
        "known": known,
        "cost": {"Q": Q, "R": R},
        "learner": {"name": "ts-marl"},
        "runtime": apart(),
    }


def stable_study(seed, horizon=5000):
    """1 to 4 states in units from 1e-3 to 1e5, with time constants of 3 to 300 steps, and a set-point that takes 20 to
    80% of each input's range. It starts at rest, with the inputs off."""
    rng = np.random.default_rng(seed)
    d = int(rng.integers(1, 5))
    m, basis = int(rng.integers(1, min(d, 2) + 1)), np.eye(d) + 0.4 * rng.normal(size=(d, d))
    A = basis * (1 - 10 ** rng.uniform(-2.5, -0.5, d)) @ np.linalg.inv(basis)
    B = rng.normal(size=(d, m)) * 10 ** rng.uniform(0.3, 1.3)
    rest = 1000 * rng.normal(size=d)
    goal = rest + np.linalg.solve(np.eye(d) - A, B @ rng.uniform(0.2, 0.8, m))
    x, u = 10 ** rng.uniform(-3, 5, d), 10 ** rng.uniform(-3, 5, m)
    unknown = {
        "A": x[:, None] * A / x,
        "B": x[:, None] * B / u,
        "Q": np.diag(x**-2),
        "R": np.diag(10 ** rng.uniform(-1, 1.5) / u**2),
        "noise": np.diag(x**2),
        "offset": x * (rest - A @ rest),
        "x0": x * rest,
        "setpoint": x * goal,
        "input_limits": [0, u],
    }
    return {"kind": "lq", "horizon": horizon, "replicas": 50, "runtime": apart(), "unknown": unknown}
