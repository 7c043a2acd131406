"""An initial gain, and a plant that changes, on plants in physical units that nothing was tuned on.

Usage: python -m benchmarks.real_plants.adapt [SECTION...]
"""

from benchmarks.measuring import in_turns, main, row  # isort: skip

from time import process_time

import numpy as np
from scipy.linalg import expm, solve_discrete_are

import coseed

OFF = {"detect_changes": False}
LEARNERS = ("recommended", "ts-marl", "ts-min-episode", "certainty-equivalence", "optimistic")


def sampled(A, B, seconds, usual_x, usual_u, noise):
    """Under a zero-order hold, with Bryson's weights for these usual sizes, and noise of these standard deviations."""
    d, m = np.shape(B)
    both = expm(np.vstack([np.hstack([A, B]), np.zeros((m, d + m))]) * seconds)
    Q, R, W = np.diag(np.power(usual_x, -2.0)), np.diag(np.power(usual_u, -2.0)), np.diag(np.square(noise))
    return {"A": both[:d, :d], "B": both[:d, d:], "Q": Q, "R": R, "noise": W}


PLANTS = {
    "DC motor": sampled([[-10, 1], [-0.02, -2]], [[0], [2]], 0.05, [0.1, 2], [12], [0.01, 0.05]),
    "Two tanks": sampled([[-0.02, 0], [0.02, -0.015]], [[2.0], [0]], 5, [0.05, 0.02], [1e-3], [2e-3, 1e-3]),
    "Two ovens": sampled([[-3e-3, 1e-3], [1e-3, -2e-3]], np.diag([2e-4, 1e-4]), 30, [1, 1], [300, 300], [0.2, 0.2]),
    "Satellite": sampled([[0, 1], [0, 0]], [[0], [1 / 40]], 1, [0.01, 0.01], [0.2], [0, 2e-4]),
    "Magnetic levitation": sampled([[0, 1], [1960, 0]], [[0], [-25]], 2e-3, [1e-3, 0.05], [0.3], [1e-5, 1e-3]),
    "Pendulum on a cart": sampled(
        [[0, 1, 0, 0], [0, -0.18, 2.67, 0], [0, 0, 0, 1], [0, -0.45, 31.2, 0]],
        [[0], [1.82], [0], [4.55]],
        0.05,
        [0.2, 1, 0.1, 1],
        [5],
        [1e-3, 0.01, 1e-3, 0.02],
    ),
}


class Fixed(coseed.Learner):
    min_episode = 2**62

    def __init__(self, knowledge, gain):
        super().__init__(knowledge)
        self.fixed = gain

    def gain(self, episode):
        return self.fixed


def sluggish_gain(plant):
    """The optimal gain if inputs cost 100 times as much."""
    A, B, R = plant["A"], plant["B"], 100 * plant["R"]
    P = solve_discrete_are(A, B, plant["Q"], R)
    return -np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)


def run(plant, horizon, replicas, changes=(), **learner):
    study = {"kind": "lq", "horizon": horizon, "replicas": replicas, "unknown": plant, "learner": learner}
    (arm,) = coseed.run(study | {"changes": list(changes)}, engine="local")
    return arm


def late_excess(arm):
    """The median over the last half or so of the run."""
    return np.median(arm["excess"][:, -1] - arm["excess"][:, np.searchsorted(arm["steps"], arm["steps"][-1] / 2)])


def initial_gain():
    """The largest ratio of a state's peak to that under the gain alone, and the late excess over the gain's own."""
    row("Plant", *LEARNERS)
    for name, plant in PLANTS.items():
        gain = sluggish_gain(plant)
        alone, cells = run(plant, 10_000, 50, name=Fixed, options={"gain": gain}), []
        for learner in LEARNERS:
            arm = run(plant, 10_000, 50, name=learner, initial_gain=gain)
            cells.append(
                f"{np.max(arm['peak_x1'] / alone['peak_x1']):.1f}, {late_excess(arm) / late_excess(alone):.2%}"
            )
        row(name, *cells)


def cost_from(step, arm):
    """The median cost above the yardstick."""
    return np.median(arm["regret"][:, -1] - arm["regret"][:, np.searchsorted(arm["steps"], step) - 1])


def jumps(horizon=10_000, replicas=50):
    """The cost above the yardstick after a jump at half time, without the detector over that with it.

    In brackets is that without the detector over that of a learner which has had the new plant since its second step.
    """
    row("Plant", "B doubles", "B halves")
    for name, plant in PLANTS.items():
        cells, half = [], horizon // 2
        for factor in (2, 0.5):
            stale, detected, settled = (
                cost_from(half, run(plant, horizon, replicas, [{"at": at, "B": factor * plant["B"]}], options=options))
                for at, options in ((half, OFF), (half, {}), (2, OFF))
            )
            cells.append(f"{stale / detected:.3g}x ({stale / settled:.3g}x)")
        row(name, *cells)


def late_jumps():
    jumps(100_000, 20)


def no_jump():
    """The false alarms of 200 replicas, and the mean and the largest excess over those without the detector."""
    for name, plant in PLANTS.items():
        off, on = (run(plant, 10_000, 200, options={"detect_changes": detects}) for detects in (False, True))
        ratios = (f"{of(on['excess'][:, -1]) / of(off['excess'][:, -1]):.3f}" for of in (np.mean, np.max))
        row(name, str(on["alarms"].sum()), *ratios)


def time():
    """CPU time on the pendulum, over that of the default learner without the detector."""
    plant = PLANTS["Pendulum on a cart"]

    def measure(replicas, **learner):
        started = process_time()
        run(plant, 10_000, replicas, **learner)
        return process_time() - started

    row("Replicas", "Detector", "Detector and initial gain")
    for replicas in (1, 50):
        cases = {"options": {"detect_changes": False}}, {}, {"initial_gain": sluggish_gain(plant)}
        off, *others = in_turns(*(lambda case=case, count=replicas: measure(count, **case) for case in cases), rounds=9)
        row(str(replicas), *(f"{seconds / off:.2f}" for seconds in others))


if __name__ == "__main__":
    main(initial_gain, jumps, late_jumps, no_jump, time)
