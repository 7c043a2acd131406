"""Networks for the tests: a platoon, and the six whose optimum was found by brute force."""

import json
from pathlib import Path

import numpy as np

from coseed.config.overrides import merged
from tests.lq_studies import apart

CASES = json.loads((Path(__file__).parent / "plant/lq/network/cases.json").read_text())


def network_study(system, changes=None, horizon=60, replicas=2):
    study = {"kind": "lq", "horizon": horizon, "replicas": replicas, "runtime": apart()}
    return merged(study | {"system": dict(system)}, changes or {})


def case(name):
    """As [system], with every system unknown."""
    found = CASES[name]
    system = {key: found[key] for key in ("A", "B", "Q", "R", "states", "inputs", "links")}
    return system | {"noise": found["W"], "unknown": list(range(1, len(found["states"]) + 1))}


def platoon(masses=(1.0, 2.0, 0.7), delay=0):
    """Each vehicle has its gap and its speed, and sees the one ahead."""
    count = len(masses)
    A = np.kron(np.eye(count), [[1, -0.5], [0, 0.95]]) + np.kron(np.eye(count, k=-1), [[0, 0.5], [0, 0]])
    B = np.kron(np.diag(0.5 / np.array(masses)), [[0], [1]])
    sizes = {"states": [2] * count, "inputs": [1] * count, "unknown": list(range(1, count + 1))}
    return {"A": A, "B": B, "noise": 0.04, "links": [[n, n + 1, delay] for n in range(1, count)], **sizes}
