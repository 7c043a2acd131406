"""What coseed adds to a user's agent. Usage: python -m benchmarks.user_agent

The bare loop makes the same calls on recorded states, with no plant, no checks and nothing measured. coseed runs
the paper's plant on `local`. Both times are CPU time, with the building of the agents, as the best of several
alternating rounds.
"""

from benchmarks.measuring import main, one_core  # isort: skip

import time
from unittest import mock

import numpy as np

import coseed
from coseed.execution.vetting import Vetting
from coseed.runtime import Settings, run

STEPS, REPLICAS, ROUNDS = 500, 50, 5


class Linear(coseed.PlainAgent):
    """As little as an agent can do."""

    def __init__(self, briefing):
        self.K = -0.5 * np.eye(len(briefing.own.R))

    def act(self, step, x1, x):
        return self.K @ x


class Noisy(coseed.PlainAgent):
    """Pays for keyed randomness and a measured gain in every step."""

    def __init__(self, briefing):
        self.gain, self.rng = -0.5 * np.eye(len(briefing.own.R)), briefing.rng

    def act(self, step, x1, x):
        return self.gain @ x + 0.1 * self.rng.standard_normal(len(x))


class LeastSquares(Noisy):
    """Also updates an estimate, as any learner must."""

    def __init__(self, briefing):
        super().__init__(briefing)
        self.mean, self.cov = briefing.prior_mean, briefing.prior_cov

    def learn(self, step, x1, u1, next_x1):
        z = np.concatenate([x1, u1])
        direction = self.cov @ z
        weight = direction / (1 + z @ direction)
        self.mean += np.outer(next_x1 - self.mean @ z, weight)
        self.cov -= np.outer(direction, weight)


class BatchedNoisy(coseed.BatchedAgent):
    def act(self, step, x1, x):
        return -0.5 * x + 0.1 * self.briefing.normals(x.shape[1])


def study(kind):
    changes = {"horizon": STEPS, "replicas": REPLICAS, "learner.name": kind, "runtime.engine": "local"}
    return coseed.load("ts-marl", changes).select(["common"])


def job_of(kind):
    loaded = study(kind)
    return loaded.family.prepare(loaded.arms[0].spec, loaded.context).job(range(REPLICAS))


def bare_seconds(kind, trace):
    job = job_of(kind)
    states, inputs = (np.ascontiguousarray(trace[name].swapaxes(0, 1)) for name in ("trace_x", "trace_u"))
    own, learns = [slice(0, 3), slice(3, 4), slice(4, 5)], "learn" in vars(kind)
    started = time.thread_time()
    teams = [factory().agents for factory in job.agents]
    for step in range(1, STEPS + 1):
        for agents, part in zip(teams, own, strict=True):
            x1, x = states[step - 1, :, :3], states[step - 1, :, part]
            if learns and step > 1:
                for agent, a, b, c in zip(agents, states[step - 2, :, :3], inputs[step - 2, :, :3], x1, strict=True):
                    agent.learn(step - 1, a, b, c)
            for agent, a, b in zip(agents, x1, x, strict=True):
                agent.act(step, a, b)
    return time.thread_time() - started


def seconds(kind):
    job = job_of(kind)
    started = time.thread_time()
    run(job, Settings(engine="local"))
    return time.thread_time() - started


@one_core()
def calls():
    microseconds = 1e6 / (STEPS * REPLICAS * 3)
    print(f"{'agent':14}{'bare loop':>12}{'coseed':>10}{'ratio':>8}   (microseconds an agent, replica and step)")
    for kind in (LeastSquares, Noisy, Linear):
        (trace,) = coseed.run(study(kind), set={"record.trace": list(range(REPLICAS))})
        bare, ours = np.min([(bare_seconds(kind, trace), seconds(kind)) for _ in range(ROUNDS)], axis=0) * microseconds
        print(f"{kind.__name__:14}{bare:12.2f}{ours:10.2f}{ours / bare:8.2f}")
    print(f"{'BatchedNoisy':26}{min(seconds(BatchedNoisy) for _ in range(ROUNDS)) * microseconds:10.2f}")


@one_core()
def checks():
    """Whole runs with and without the checks that precede them."""

    def whole_run(kind, changes, first_checks):
        with mock.patch.object(Vetting, "_first_checks", first_checks):
            started = time.thread_time()
            coseed.run(study(kind), set=changes)
            return time.thread_time() - started

    print(f"{'agent':14}{'steps':>7}{'replicas':>10}{'unchecked':>11}{'added':>8}   (seconds)")
    for kind in (LeastSquares, Noisy, Linear, BatchedNoisy):
        for replicas in (REPLICAS, 20 * REPLICAS):
            ways, changes = (lambda _: [], Vetting._first_checks), {"replicas": replicas}
            bare, checked = np.min([[whole_run(kind, changes, way) for way in ways] for _ in range(2)], axis=0)
            print(f"{kind.__name__:14}{STEPS:7}{replicas:10}{bare:11.3f}{checked - bare:8.3f}")


if __name__ == "__main__":
    main(calls, checks)
