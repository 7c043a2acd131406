"""Random studies for comparing learners, over a wide range of sizes, weights and noise levels."""

import numpy as np


def random_study(seed: int) -> dict:
    """2 to 5 states, an open-loop radius from 0.7 to 1.3, Q from 0.001 to 10, and noise from 0.01 to 1."""
    rng = np.random.default_rng(seed)
    states = int(rng.integers(2, 6))
    inputs = int(rng.integers(1, states + 1))
    A = rng.normal(size=(states, states))
    A *= rng.uniform(0.7, 1.3) / abs(np.linalg.eigvals(A)).max()
    scales = {"Q": 10 ** rng.uniform(-3, 1), "noise": 10 ** rng.uniform(-2, 0)}
    return {
        "kind": "lq",
        "horizon": 10_000,
        "unknown": {"A": A, "B": rng.normal(size=(states, inputs)), **scales},
        "known": [{"count": 2, "random": {"seed": seed}, **scales}],
    }
