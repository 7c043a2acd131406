"""Runs on a head and three real nodes, and prints what happened for test_cluster.py to judge.

It is a process of its own because a process can be connected to one Ray only.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

from coseed.runtime import InputError, RunError, Settings, ray_session, run
from coseed.runtime.scheduler import Task, run_tasks
from tests.processes import loopback_cluster, on_python_path, wait_until
from tests.runtime.toys import toy_job


def refusal(action):
    try:
        action()
    except (InputError, RunError) as error:
        return f"{type(error).__name__}: {error}"


def play(cluster, folder):
    def add(name, cores=2, **variables):
        with mock.patch.dict(os.environ, variables, TOY_NODE=name):
            return cluster.add_node(num_cpus=cores, node_name=name)

    def settings(**changes):
        return Settings(address=cluster.address, checkpoint_every=1e-9, **changes)

    def meet(me):
        """Returns only once all three teams are running at the same time."""
        (folder / f"team {me}").touch()
        wait_until(lambda: len(list(folder.glob("team *"))) == 3)

    def lose_a_node(placement):
        where, note = {}, Path(tempfile.mkdtemp(dir=folder), "node")

        def on_step(step):
            if step == 10 and not where:
                where["lost"] = note.read_text()
                cluster.remove_node(nodes[where["lost"]], allow_graceful=False)

        tell = {
            10: lambda: note.exists() or note.write_text(os.environ["TOY_NODE"]),
            11: lambda: wait_until(lambda: os.environ["TOY_NODE"] != note.read_text()),
        }
        job, outcomes = toy_job(agent=tell), {}
        run_tasks([Task(lambda: job, on_step)], settings(placement=placement), 1, outcomes.__setitem__)
        return outcomes[0].result | where | {"restarts": outcomes[0].restarts}

    nodes = {name: add(name) for name in "abc"}
    with mock.patch.dict(os.environ, RAY_AUTH_TOKEN="0" * 64):
        yield "wrong token", refusal(lambda: run(toy_job(), settings()))
    with mock.patch.dict(os.environ, RAY_AUTH_MODE="disabled"):
        yield "tokens off", refusal(lambda: run(toy_job(), settings()))
    with ray_session(cluster.address):
        outcomes = {}
        tasks = [Task(lambda me=me: toy_job(plant={1: lambda: meet(me)})) for me in range(3)]
        run_tasks(tasks, settings(), 1, outcomes.__setitem__)
        yield "side by side", [outcome.result for outcome in outcomes.values()]
        yield "spread", run(toy_job(agents=2), settings(placement="spread")).result
        yield "pinned", run(toy_job(agents=2), settings(placement=("c", "a"), transport="ray")).result
        yield "unknown node", refusal(lambda: run(toy_job(), settings(placement=("z",))))
        yield "lost node", (lost := lose_a_node("together"))
        yield "lost pin", refusal(lambda: lose_a_node((lost["nodes"][0],)))

        shutil.copytree(Path(sys.modules["coseed"].__file__).parent, folder / "coseed")
        with (folder / "coseed/runtime/wire/codec.py").open("a") as file:
            file.write("# another version\n")
        add("old", **on_python_path(folder))
        yield "other coseed", refusal(lambda: run(toy_job(), settings()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, loopback_cluster() as running:
        Path(sys.argv[1]).write_text(json.dumps(dict(play(running, Path(scratch)))))
