"""Set-points and limits on random stable plants, and the time that the features of real plants take."""

from functools import partial

import numpy as np

import coseed
from benchmarks.measuring import in_turns, main, one_core, overhead, table, timed
from tests.lq_studies import stable_study

HORIZON = 5000


def late_cost():
    """The cost of the run's second half, above the yardstick's."""
    rows = []
    for seed in range(300, 330):  # the learner was developed on seeds below 300
        (arm,) = coseed.run(stable_study(seed, HORIZON))
        half = np.searchsorted(arm.steps, HORIZON // 2)
        ours, told = (cost[:, -1] - cost[:, half] for cost in (arm.cost, arm.yardstick_cost))
        above = 100 * (ours / told - 1)
        shown = (
            np.median(above),
            100 * (ours.mean() / told.mean() - 1),
            above.max(),
            arm.saturated.mean() / HORIZON * 100,
        )
        rows.append([str(seed), " x ".join(map(str, arm.theta.shape[1:])), *(f"{each:.2f}%" for each in shown)])
    table(["Seed", "[A B]", "Median", "Mean", "Worst replica", "Saturated"], rows)


def time():
    steps = np.arange(HORIZON)
    plain = {
        "kind": "lq",
        "horizon": HORIZON,
        "runtime": {"engine": "local"},
        "known": [{"A": 0.9, "B": 1, "count": 2}],
    }
    plain["unknown"] = {"A": [[0.9, 0.1], [0, 0.95]], "B": [0, 1]}
    rng, x = np.random.default_rng(0), np.zeros((2001, 2))
    u, weather = rng.normal(size=(2, 2000))
    for t in range(2000):
        x[t + 1] = plain["unknown"]["A"] @ x[t] + [0, u[t] + 0.1 * weather[t] + 0.1] + rng.normal(size=2)
    everything = {
        "unknown.setpoint": [{"at": 1, "value": [5, 5]}, {"at": 2000, "value": [10, 10]}],
        "unknown.offset": [0, 0.1],
        "unknown.disturbance": {"gain": [0, 0.1], "signal": np.sin(steps / 100)},
        "unknown.input_limits": [-2, 2],
        "changes": [{"at": 2500, "B": [0, 2]}],
        "learner.data": {"x": x, "u": u, "disturbance": weather},
        "learner.initial_gain": [[0, -0.2]],
        "learner.prior_mean": [[0.9, 0.1, 0], [0, 0, 0]],
        "learner.prior_std": [[0, 0, 0], [1, 1, 1]],
    }
    for replicas in (1, 100):
        runs = (partial(coseed.run, plain | {"replicas": replicas}, set=changes) for changes in (everything, None))
        with one_core():
            ours, base = in_turns(*(partial(timed, run) for run in runs))
        overhead(f"{replicas} replicas with every feature", ours, base, "with none")


if __name__ == "__main__":
    main(late_cost, time)
