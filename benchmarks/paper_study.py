"""The paper's study against a plain NumPy script. Usage: python -m benchmarks.paper_study [SECTION...]"""

from benchmarks.measuring import command, compare, duration, in_turns, main, one_core, overhead, timed  # isort: skip

import tempfile
import timeit

import numpy as np
from scipy.linalg import solve_discrete_are

import coseed
from coseed.numerics.riccati.solve import solve_riccati
from tests import paper

REPLICAS, HORIZON = 50, 10_000


def plain_script(system, horizon, replica, mean, cov, delta):
    """One replica of the transcription in tests/paper.py, under a common seed, with NumPy's own generator."""
    noise, states = np.random.default_rng([replica, 0]), len(system.A)

    def sampler():
        generator = np.random.default_rng([replica, 1])
        return lambda step, attempt, shape: generator.standard_normal(shape)

    samplers = [sampler() for _ in system.xs]
    paper.simulate(
        system, horizon, lambda t: noise.standard_normal(states), samplers, mean, cov * np.eye(len(mean.T)), delta
    )


def stepping(changes, arm="common"):
    return coseed.run("ts-marl", arms=[arm], set=changes)[arm].summary["seconds"]


def study():
    """Each of five rounds runs a fifth of the script's replicas, and the whole arm in each of our ways."""
    replicas, system, local = iter(range(REPLICAS)), paper.papers_system(), {"runtime.engine": "local"}

    def script():
        with one_core():
            fifth = [next(replicas) for _ in range(REPLICAS // 5)]
            return 5 * timed(lambda: [plain_script(system, HORIZON, r, np.ones((3, 6)), 1, 0.99) for r in fifth])

    def on_one_core(changes):
        with one_core():
            return stepping(changes)

    with coseed.ray_session():
        plain, *ours = in_turns(
            script,
            lambda: on_one_core(local),
            lambda: on_one_core(local | {"runtime.agents_per_actor": 1}),
            lambda: stepping({}),
        )
    for work, seconds in zip(
        ["local, one core", "local, each agent on its own", "ray, four processes"], ours, strict=True
    ):
        compare(work, seconds, plain, "the plain script")


def transports():
    with coseed.ray_session():
        sockets, calls = in_turns(
            lambda: stepping({"replicas": 1}) / HORIZON,
            lambda: stepping({"replicas": 1, "horizon": 1000, "runtime.transport": "ray"}) / 1000,
        )
    compare("a step of one replica on ray", sockets, calls, 'transport = "ray"')


def riccati():
    system = paper.papers_system()
    matrices = system.A, system.B, system.Q, system.R

    def each(solve, problems, calls):
        return lambda: timeit.timeit(solve, number=calls) / calls / problems

    one, many = ([np.tile(M, (count, 1, 1)) for M in matrices] for count in (1, 1000))
    solve_riccati(*one)
    theirs, *ours = in_turns(
        each(lambda: solve_discrete_are(*matrices), 1, 200),
        each(lambda: solve_riccati(*one), 1, 5000),
        each(lambda: solve_riccati(*many), 1000, 10),
        rounds=15,
    )
    for work, seconds in zip(["one call from Python", "each of a stack"], ours, strict=True):
        compare(f"5 x 5 Riccati solve and stability check, {work}", seconds, theirs, "SciPy, without the check")


def recording():
    def preset(changes):
        return lambda: sum(arm.summary["seconds"] for arm in coseed.run("ts-marl", set=changes))

    with coseed.ray_session():
        for engine in ("local", "ray"):
            on, off = ({"runtime.engine": engine, "record.disagreement": record} for record in (True, False))
            overhead(f"the preset on {engine}", *in_turns(preset(on), preset(off)), "without measuring disagreement")


def start_up():
    small = ["run", "ts-marl", "--set", "horizon=1000", "--set", "replicas=10"]
    commands = {
        "coseed --help": lambda: command("--help"),
        "the refusal of a bad key": lambda: command("run", "ts-marl", "--set", "horizn=5", status=2),
        "coseed solve ts-marl": lambda: command("solve", "ts-marl"),
        "a small local run with its report": lambda: command(*small, "--engine", "local"),
        "the same on ray": lambda: command(*small),
        "coseed run ts-marl": lambda: command("run", "ts-marl"),
    }
    warm = dict(zip(commands, in_turns(*commands.values(), rounds=3), strict=True))
    with tempfile.TemporaryDirectory() as cache:
        warm["compiling, on a first run"] = command(*small, NUMBA_CACHE_DIR=cache) - warm["the same on ray"]
    for name, seconds in warm.items():
        print(f"{name}: {duration(seconds)}")


if __name__ == "__main__":
    main(study, transports, riccati, recording, start_up)
