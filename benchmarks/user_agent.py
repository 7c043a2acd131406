"""What coseed adds to a user's agent. Usage: python benchmarks/user_agent.py

The bare loop makes the same calls on recorded states, with no plant, no checks and nothing measured. coseed's
time is the stepping time on `local`, plant included. Both are the best of several alternating rounds.
"""

import runpy
import time
from pathlib import Path

import numpy as np

import coseed

STEPS, REPLICAS, ROUNDS = 400, 50, 7
EXAMPLES = Path(__file__).parent.parent / "examples"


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


class BatchedNoisy(coseed.BatchedAgent):
    def act(self, step, x1, x):
        return -0.5 * x + 0.1 * self.briefing.normals(x.shape[1])


def study(kind):
    changes = {"horizon": STEPS, "replicas": REPLICAS, "learner.name": kind, "runtime.engine": "local"}
    return coseed.load("ts-marl", changes).select(["common"])


def bare_seconds(kind, trace):
    loaded = study(kind)
    spec = loaded.arms[0].spec
    factories = spec.prepare(loaded.context).job(range(REPLICAS)).agents
    teams = [factory().agents for factory in factories]
    states, inputs = (np.ascontiguousarray(trace[name].swapaxes(0, 1)) for name in ("trace_x", "trace_u"))
    own, learns = [slice(0, 3), slice(3, 4), slice(4, 5)], "learn" in vars(kind)
    started = time.perf_counter()
    for step in range(1, STEPS + 1):
        for agents, part in zip(teams, own, strict=True):
            x1, x = states[step - 1, :, :3], states[step - 1, :, part]
            if learns and step > 1:
                for agent, a, b, c in zip(agents, states[step - 2, :, :3], inputs[step - 2, :, :3], x1, strict=True):
                    agent.learn(step - 1, a, b, c)
            for agent, a, b in zip(agents, x1, x, strict=True):
                agent.act(step, a, b)
    return time.perf_counter() - started


def seconds(kind):
    return coseed.run(study(kind)).arms[0].summary["seconds"]


def main():
    microseconds = 1e6 / (STEPS * REPLICAS * 3)
    print(f"{'agent':14}{'bare loop':>12}{'coseed':>10}{'ratio':>8}   (microseconds an agent, replica and step)")
    for kind in (runpy.run_path(str(EXAMPLES / "my_agent.py"))["MyAgent"], Noisy, Linear):
        (trace,) = coseed.run(study(kind), set={"record.trace": list(range(REPLICAS))})
        bare, ours = np.min([(bare_seconds(kind, trace), seconds(kind)) for _ in range(ROUNDS)], axis=0) * microseconds
        print(f"{kind.__name__:14}{bare:12.2f}{ours:10.2f}{ours / bare:8.2f}")
    print(f"{'BatchedNoisy':26}{min(seconds(BatchedNoisy) for _ in range(ROUNDS)) * microseconds:10.2f}")


if __name__ == "__main__":
    main()
