"""A continuous model from python-control as the plant: a cart that drags two damped loads."""

import control
import numpy as np

import coseed

A = [[0, 1, 0, 0], [0, -0.2, 0, 0], [1, 0, -1, 0], [0, 1, 0, -2]]
B = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
model = control.ss(A, B, np.eye(4), 0)

study = {
    "kind": "lq",
    "horizon": 2_000,
    "replicas": 20,
    "system": {"model": model, "sample_time": 0.5, "states": [2, 1, 1], "inputs": [1, 1, 1], "x0": [5, 0, 0, 0]},
}

solution = coseed.solve(study)
print(f"cost a step: {solution['optimal_cost']:.3f}, or {solution['centralized_cost']:.3f} if all states were shared")
(arm,) = coseed.run(study, engine="local")
print(f"median excess cost of learning: {arm.summary['excess']['median']:,.0f}")
