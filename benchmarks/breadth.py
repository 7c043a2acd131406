"""Studies that nothing was tuned to, through the Python API and the command line, on both engines.

Usage: python -m benchmarks.breadth [SECTION...]. Each line is a row of a table in docs/measurements.md.
"""

from benchmarks.measuring import command, duration, in_turns, main, row, timed  # isort: skip

import json
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from scipy import sparse

import coseed
from benchmarks.paper_study import plain_script
from benchmarks.switching import random_task
from coseed.agents.lq.learners.catalog import LEARNERS
from coseed.agents.switching.switcher import Schedule
from tests import paper
from tests.lq_studies import papers_study, random_system, study_of

HORIZON = 2000
ENGINES = ("local", "ray")
SYSTEMS = {
    "System 1 of size 1": ([(1, 1), (1, 1), (1, 1)], 50),
    "System 1 of size 10": ([(10, 10), (1, 1), (1, 1)], 50),
    "System 1 of size 40": ([(40, 40), (1, 1), (1, 1)], 10),
    "Six known systems of mixed sizes": ([(3, 2), (1, 1), (2, 1), (6, 3), (1, 2), (4, 4), (10, 2)], 50),
}


def as_toml(value, folder):
    """Arrays go to files, as a user's large matrices would."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(part, folder)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(as_toml(part, folder) for part in value) + "]"
    if isinstance(value, np.ndarray):
        np.save(file := folder / f"{len(list(folder.iterdir()))}.npy", value)
        return json.dumps(file.name)
    return json.dumps(value)


def every_way(study, *bounds, rounds=3):
    """The medians of `bounds`, and for each engine of the stepping, of `coseed.run` and of the command."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "study.toml")
        file.write_text("".join(f"{key} = {as_toml(part, file.parent)}\n" for key, part in study.items()))

        def call(engine):
            arms = []
            whole = timed(lambda: arms.extend(coseed.run(file, engine=engine)))
            return sum(arm.summary["seconds"] for arm in arms), whole

        calls = [partial(call, engine) for engine in ENGINES]
        commands = [partial(command, "run", str(file), "--engine", engine) for engine in ENGINES]
        *found, local, ray, local_command, ray_command = in_turns(*bounds, *calls, *commands, rounds=rounds)
    return *found, np.array([*local, local_command, *ray, ray_command])


def against_the_script(name, study, system, *prior):
    """The script is timed on one replica a round, and that is multiplied by their number."""
    replicas = count()
    script, ours = every_way(
        study, lambda: study["replicas"] * timed(lambda: plain_script(system, HORIZON, next(replicas), *prior))
    )
    row(name, duration(script), *(f"{script / seconds:.3g}x" for seconds in ours))


def sizes():
    for name, (blocks, replicas) in SYSTEMS.items():
        system = random_system(0, blocks)
        x, u = system.xs[0], system.us[0]
        mean = np.hstack([system.A[x, x], system.B[x, u]])
        study = study_of(system, HORIZON, replicas)
        cov = 0.1 / x.stop  # under a wider prior the script's covariance loses definiteness
        study["learner"] |= {"prior_mean": mean, "prior_cov": cov}
        against_the_script(f"{name}, {replicas} replicas", study, system, mean, cov, 1.0)
    for replicas in (1, 5000):
        study, prior = papers_study(horizon=HORIZON, replicas=replicas), (np.ones((3, 6)), 1, 0.99)
        against_the_script(f"The paper's plant, replicas = {replicas:,}", study, paper.papers_system(), *prior)


def features():
    """One arm of the paper's study with each fault and each learner, over its time as it is."""
    changes = {
        f"`{kind}`": {"faults": [{"kind": kind, "agent": 2, "rate": 0.01, "steps": 3 if kind == "delay" else 1}]}
        for kind in ("skip", "reseed", "restart", "roundoff", "drop", "delay")
    }
    changes |= {"A beacon every episode": {"learner.beacon": 1}, "Plants from the prior": {"unknown.draw": "prior"}}
    changes |= {f"`{name}`": {"learner.name": name} for name in LEARNERS if name != "ts-marl"}
    (base,) = every_way(papers_study({}, 10_000, 50), rounds=5)
    row("TS-MARL without faults", *map(duration, base))
    for name, change in changes.items():
        (seconds,) = every_way(papers_study(change, 10_000, 50))
        row(name, *(f"{ratio:.2f}" for ratio in seconds / base))


def known_model_plan(task):
    """Backward induction in SciPy's sparse matrices, for the known model: a plan without the optimism."""
    world, agents = task["environment"], task["teams"][0]["agents"]
    (state, action, successor, chance), (states, actions) = world["transitions"]["entries"].T, world["costs"].shape
    laws = sparse.csr_array((chance, ((state * actions + action).astype(int), successor.astype(int))))
    policies = np.array([agent["policy"] for agent in agents])
    fees = np.array([agent["cost"] for agent in agents]) + task["switch_cost"] * (1 - np.eye(len(agents)))

    def plan():
        values = np.zeros((len(agents), states))
        for _ in range(world["horizon"]):
            onward = np.array([laws @ value for value in values]).reshape(policies.shape)
            values = (fees[..., None] + np.einsum("dsa,dsa->ds", policies, world["costs"] + onward)).min(axis=1)
        return values

    return plan


def switching():
    """Over the time of two sparse passes for each of the run's plans: one to make it, and one to score it."""
    task = random_task(10_000, 4, 2)
    plan, plans, episode = known_model_plan(task), 0, 0
    optimal = coseed.solve(task)["optimal_cost"]
    np.testing.assert_allclose(plan()[0] @ task["environment"]["start"], optimal)
    while episode < task["episodes"]:
        plans, episode = plans + 1, Schedule(growth=0.02).after(episode)
    bound, ours = every_way(task, lambda: 2 * plans * task["replicas"] * in_turns(partial(timed, plan), rounds=50)[0])
    row("10,000 states", duration(bound), *(f"{ratio:.2f}" for ratio in ours / bound))


def report():
    """A sweep of 1,000 arms. The bound is the time to read its arrays."""
    axes = {"learner.prior_cov": np.geomspace(0.01, 10, 25), "unknown.R": np.geomspace(0.5, 5, 40)}
    with tempfile.TemporaryDirectory() as out:
        coseed.run(papers_study({}, 200, 20) | {"sweep": axes}, out=out)
        seconds = in_turns(
            lambda: timed(lambda: [dict(np.load(file)) for file in Path(out).glob("arms/*.npz")]),
            lambda: timed(lambda: coseed.report(out)),
            lambda: command("report", out),
            rounds=3,
        )
    row(*map(duration, seconds))


if __name__ == "__main__":
    with coseed.ray_session(keep_actors=True):
        main(sizes, features, switching, report)
