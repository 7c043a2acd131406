"""What coseed adds to a simulator, and how well the example learns. Usage: python -m benchmarks.real_plants.simulators

The base is a bare loop that builds the same instances and calls their `step` on the recorded inputs, plus the time that
the agents take. With a yardstick there are twice as many instances. `steps` is the job alone, and `whole run` is
`coseed.run` with its checks and rehearsals. All are CPU times on `local`, as the best of several alternating rounds.
"""

from benchmarks.measuring import main, one_core, table  # isort: skip

import tempfile
import time
from pathlib import Path
from unittest import mock

import control
import numpy as np

import coseed
from coseed.plant.lq.external.instances import Instances
from coseed.runtime import Settings, run
from coseed.runtime.wire.host import Host
from examples.two_tanks import TwoTanks
from tests.fmus import build

STEPS, ROUNDS = 1000, 3
EXAMPLE = Path(__file__).parents[2] / "examples" / "two_tanks.toml"
A, B = np.array([[1, 0.1], [-0.1, 0.95]]), np.array([[0], [0.1]])


class Linear:
    """As little as a simulator can do."""

    def reset(self, rng):
        self.rng, self.x = rng, np.zeros(2)
        return self.x

    def step(self, u):
        self.x = A @ self.x + B @ u + 0.1 * self.rng.standard_normal(2)
        return self.x


def angles(observation):
    return np.arctan2(observation[1], observation[0]), observation[2]


def cases(folder):
    bare, model = {"states": 2, "inputs": 1, "noise": 0.01}, {"A": A, "B": B, "noise": 0.01}
    tanks = {"states": 2, "inputs": 1, "setpoint": [1, 1], "input_limits": [0, 4e-3], "R": 10, "noise": 2.5e-5}
    swing = control.nlsys(lambda t, x, u, _: x + 0.1 * np.array([x[1], u[0] - np.sin(x[0]) - x[1]]), states=2, dt=0.1)
    cart = build.cart(folder / "cart.fmu", build.cart_library(folder))
    fmu = {"file": cart, "states": ["cart.x"], "inputs": ["push"], "step": 0.1, "seed": "seed"}
    yield "linear class", {"python": Linear}, bare
    yield "linear class, with a yardstick", {"python": Linear}, model
    yield "two tanks", {"python": TwoTanks}, tanks
    yield "python-control, discrete", {"control": {"system": swing}}, bare | {"x0": [1, 0]}
    yield "Pendulum-v1", {"gymnasium": "Pendulum-v1", "to_state": angles}, bare
    yield "FMU in C", {"fmu": fmu}, bare


def cpu(work):
    started = time.thread_time()
    work()
    return time.thread_time() - started


def agents_and_blueprints(job):
    """The seconds that the agents take in this job, and what each of its batches of instances is made from."""
    seconds, answer = [], Host.answer

    def timed(*arguments):
        started = time.thread_time()
        answers = answer(*arguments)
        seconds.append(time.thread_time() - started)
        return answers

    building = mock.patch.object(Instances, "__init__", autospec=True, side_effect=Instances.__init__)
    with building as made, mock.patch.object(Host, "answer", timed):
        run(job, Settings(engine="local"))
    return sum(seconds), [call.args[1] for call in made.call_args_list]


def bare_loop(blueprints, inputs):
    for kind, options, _ in blueprints:
        instances = [kind(**options) for _ in inputs]
        for replica, instance in enumerate(instances):
            instance.reset(np.random.default_rng(replica))
        for step in range(STEPS):
            for instance, u in zip(instances, inputs[:, step], strict=True):
                instance.step(u)


def times(replicas, simulator, unknown):
    tables = {"kind": "lq", "horizon": STEPS, "replicas": replicas, "runtime": {"engine": "local"}}
    study = coseed.load(tables | {"simulator": simulator, "unknown": unknown})
    (traced,) = coseed.run(study, set={"record.trace": list(range(replicas))})
    assert not traced.summary["diverged"]
    job = study.family.prepare(study.arms[0].spec, study.context).job(range(replicas))

    def one_round():
        agents, blueprints = agents_and_blueprints(job)
        bare = cpu(lambda: bare_loop(blueprints, traced["trace_u"]))
        return bare, agents, cpu(lambda: run(job, Settings(engine="local"))), cpu(lambda: coseed.run(study))

    bare, agents, steps, whole = np.min([one_round() for _ in range(ROUNDS)], axis=0) * 1e6 / (STEPS * replicas)
    return f"{bare:.2f}", f"{agents:.2f}", f"{steps / (bare + agents):.2f}x", f"{whole / (bare + agents):.2f}x"


@one_core()
def overhead():
    with tempfile.TemporaryDirectory() as folder:
        every = list(cases(Path(folder)))
        sized = [*((50, case) for case in every), (500, every[0])]
        rows = [(name, str(replicas), *times(replicas, *tables)) for replicas, (name, *tables) in sized]
    table(["simulator", "replicas", "bare loop, µs", "agents, µs", "steps", "whole run"], rows)


def two_tanks():
    (arm,) = coseed.run(EXAMPLE, engine="local", set={"replicas": 100})
    half = np.searchsorted(arm["steps"], arm["steps"][-1] // 2)
    ours, theirs = (arm[name][:, -1] - arm[name][:, half] for name in ("cost", "yardstick_cost"))
    ratios = np.percentile(ours / theirs, [50, 100])
    print(f"cost of the second half over the yardstick's: median {ratios[0]:.3f}, worst {ratios[1]:.3f}")
    print(f"diverged: {arm.summary['diverged']}; highest level: {arm.summary['peak_state']:.2f} m")


if __name__ == "__main__":
    main(overhead, two_tanks)
