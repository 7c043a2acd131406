"""What a log of 2,000 steps is worth, on plants that nothing was tuned to, and the time that `prior_std` takes.

Usage: python -m benchmarks.real_plants.warm_start [logs] [entries]. Each plant has five logs, and each log 20 replicas.
"""

from benchmarks.measuring import in_turns, main, row  # isort: skip

from functools import partial
from time import process_time

import numpy as np
from scipy.linalg import solve_discrete_are

import coseed
from benchmarks.random_plants import random_study
from tests.lq_studies import random_system, study_of

SEEDS = range(7000, 7020)
STEPS, LOGS, REPLICAS = 2000, 5, 20
HORIZONS = (1000, 10_000)


def excited_log(plant, rng):
    """Under a gain that is not the optimal one, with white noise on each input that moves x as much as w does."""
    A, B, w = plant["A"], plant["B"], plant["noise"]
    d, m = B.shape
    P = solve_discrete_are(A, B, np.eye(d), 10 * np.eye(m))
    K = -np.linalg.solve(10 * np.eye(m) + B.T @ P @ B, B.T @ P @ A)
    size = np.sqrt(w * d / np.sum(B * B, axis=0))
    x, u = np.zeros((STEPS + 1, d)), size * rng.normal(size=(STEPS, m))
    for t in range(STEPS):
        u[t] += K @ x[t]
        x[t + 1] = A @ x[t] + B @ u[t] + np.sqrt(w) * rng.normal(size=d)
    return {"x": x, "u": u}


def median_excess(study, changes):
    arms = [next(iter(coseed.run(study, set={"seed": seed, **change}))) for seed, change in enumerate(changes)]
    return np.median(np.concatenate([arm["excess"][:, -1] for arm in arms]))


def gain_from_log(seed, horizon):
    runtime, rng = {"engine": "local", "agents_per_actor": 3}, np.random.default_rng(seed)
    study = random_study(seed) | {"horizon": horizon, "replicas": REPLICAS, "runtime": runtime}
    logs = [{"learner.data": excited_log(study["unknown"], rng)} for _ in range(LOGS)]
    return median_excess(study, [{}] * LOGS) / median_excess(study, logs)


def logs():
    row("Horizon", "Least", "Median", "Most", "Plants with 10x or more")
    for horizon in HORIZONS:
        ratios = np.array([gain_from_log(seed, horizon) for seed in SEEDS])
        shown = (f"{ratio:.3g}x" for ratio in np.quantile(ratios, [0, 0.5, 1]))
        row(f"{horizon:,}", *shown, f"{np.sum(ratios >= 10)} of {len(ratios)}")


def cpu_seconds(study, changes):
    started = process_time()
    coseed.run(study, set=changes)
    return process_time() - started


def entries():
    """The CPU time with `prior_std`, over that without."""
    for sizes, noise in (((3, 3), "independent"), ((10, 5), "independent"), ((10, 5), "correlated")):
        study = study_of(random_system(0, [sizes, (1, 1)]), 5000, 20) | {"learner": {}}
        study["unknown"] |= {"noise": 1} if noise == "independent" else {}
        runs = (partial(cpu_seconds, study, changes) for changes in ({}, {"learner.prior_std": 1}))
        without, with_it = in_turns(*runs, rounds=3)
        row(f"{sizes[0]} states, {sizes[1]} inputs, {noise} noise", f"{with_it / without:.2g}x")


if __name__ == "__main__":
    main(logs, entries)
