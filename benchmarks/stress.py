"""Bounded stress runs on loopback. Each prints one JSON line a trial, and fails at the first broken promise.

python -m benchmarks.stress repeats 0 50    # short `ray` studies beside busy processes: no hang, one digest
python -m benchmarks.stress kills 0 70      # up to three kills a trial: the same digest, nothing lost or left
python -m benchmarks.stress memory          # 10^6 steps: the memory of every process, Ray's included
python -m benchmarks.stress growth          # ten times the replicas, arms, N and state size
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil

import coseed
from benchmarks.watching import COSEED, Command, loopback_cluster, titled, wait_until

ARMS = ["common", "independent"]
SHORT = {"horizon": 2_000, "replicas": 4, "runtime.batch": 2, "runtime.checkpoint_every": 0.05}
VICTIMS = ("agent", "plant", "driver", "node", "interrupt")
MOMENTS = ("start-up", "stepping", "checkpoint", "final write")
_TITLES = {"agent": "ray::AgentActor", "plant": "ray::PlantActor"}


def _run_command(out, changes, arms=ARMS):
    options = [f"--set={key}={value}" for key, value in changes.items()] + [f"--arm={arm}" for arm in arms]
    return [*COSEED, "run", "ts-marl", "--json", "--out", out, *options]


def _digests(summary):
    return [arm["digest"] for arm in summary["arms"]]


@cache
def undisturbed():
    return _digests(coseed.run("ts-marl", engine="local", arms=ARMS, set=SHORT | {"runtime.batch": 4}).summary)


def _finish(command):
    status = command.finish()
    assert status == 0, (status, command.errors)
    assert not command.leftovers(0)
    return json.loads(command.output)


def repeats(first, stop, busy=None):
    script = f"import coseed, json; print(json.dumps(coseed.run('ts-marl', arms={ARMS}, set={SHORT}).summary))"
    expected = undisturbed()
    with ExitStack() as stack:
        for _ in range(os.cpu_count() if busy is None else busy):
            stack.enter_context(Command([sys.executable, "-c", "import os\nwhile os.getppid() > 1: pass"]))
        for trial in range(first, stop):
            started = time.monotonic()
            with Command([sys.executable, "-c", script]) as command:
                assert _digests(_finish(command)) == expected
            yield {
                "trial": trial,
                "seconds": round(time.monotonic() - started, 1),
                "load": round(os.getloadavg()[0], 1),
            }


def _await_moment(moment, command, out, rng):
    def seen(pattern):
        wait_until(lambda: not command.running or any(out.glob(pattern)), pause=0.0005)

    if moment == "any":
        time.sleep(rng.uniform(0.5, 8))
    elif moment == "start-up":
        seen("study.json")
        time.sleep(rng.uniform(0, 3))
    elif moment == "stepping":
        seen(f"partial/00{rng.randrange(2)}-*")
        time.sleep(rng.uniform(0, 0.3))
    elif moment == "checkpoint":
        seen(f"partial/00{rng.randrange(2)}-*")
        seen("partial/.*.checkpoint.*")  # the file that is being written
    else:
        seen("arms/*001.npz*")
        time.sleep(rng.choice([0, rng.uniform(0, 0.1), rng.uniform(0, 1)]))


def _strike(victim, command, cluster, rng):
    """Whether there was still somebody to kill."""
    if victim == "driver":
        command.process.kill()
    elif victim == "interrupt":  # as a terminal, and as a batch system
        with suppress(ProcessLookupError):
            os.killpg(command.process.pid, rng.choice([signal.SIGINT, signal.SIGTERM]))
    else:

        def actors():
            ours = psutil.Process().children(recursive=True)
            return titled(ours, _TITLES.get(victim, _TITLES["plant"])) or not command.running

        if (found := wait_until(actors)) is True:
            return False
        try:
            actor = rng.choice(found)
            if victim == "node":
                nodes = {node.all_processes["raylet"][0].process.pid: node for node in cluster.worker_nodes}
                cluster.remove_node(nodes[actor.ppid()], allow_graceful=False)
            else:
                actor.kill()
        except (psutil.NoSuchProcess, KeyError):
            return False
    return True


def _stored(out):
    return {file: file.stat().st_mtime_ns for file in out.glob("arms/*.npz")}


def _kill_during(arguments, env, out, victim, moment, strikes, cluster, rng):
    """Run a command and strike at that moment, then at random ones. Returns its status and the kills."""
    finished, kills = _stored(out), 0
    with Command(arguments, env) as command:
        for strike in range(strikes):
            _await_moment("any" if strike else moment, command, out, rng)
            kills += command.running and _strike(victim, command, cluster, rng)
            if victim == "node" and strike < strikes - 1:
                _replenish(cluster)
        ends_driver = kills and victim in ("driver", "interrupt")
        too_late = ends_driver and (out / "report.html").exists()  # then any status will do
        status = command.finish()
        assert not command.leftovers(30 if victim == "driver" else 0), command.errors
    expected = {"driver": [-signal.SIGKILL], "interrupt": [130, 143]}[victim] if ends_driver else [0]
    assert too_late or status in expected, (status, command.errors)
    ours = [line for line in command.errors.splitlines() if "(raylet" not in line]  # Ray relays its nodes' logs
    assert too_late or not any("Traceback" in line for line in ours), command.errors
    assert finished.items() <= _stored(out).items(), "finished work was lost or done again"
    assert not (out / "results.json").exists() or len(_stored(out)) == len(ARMS), "it reads as finished"
    return status, kills


def _replenish(cluster):
    while len(cluster.worker_nodes) < 2:
        cluster.add_node()


def kill_trial(victim, moment, seed, cluster=None, strikes=3):
    """Kill at that moment, and again while the run recovers or resumes, and check every promise."""
    rng, expected = random.Random(seed), undisturbed()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        changes, env = SHORT | {"runtime.agents_per_actor": 2}, {}
        if cluster:
            _replenish(cluster)
            changes |= {"runtime.address": cluster.address, "runtime.placement": rng.choice(["together", "spread"])}
            env = {"RAY_AUTH_TOKEN": os.environ["RAY_AUTH_TOKEN"]}
        at_first = 1 if victim in ("driver", "interrupt") else strikes
        status, kills = _kill_during(_run_command(out, changes), env, out, victim, moment, at_first, cluster, rng)
        while status:
            again = int(kills < strikes)
            status, more = _kill_during([*COSEED, "resume", out], env, out, "driver", "any", again, cluster, rng)
            kills += more
        results = coseed.open_results(out)
        assert _digests(results.summary) == expected
        assert (out / "report.html").exists()
        assert not [*out.rglob("*.unfinished"), *out.glob("partial")]
        for title in _TITLES.values():
            wait_until(lambda title=title: not titled(psutil.Process().children(recursive=True), title), 30)
        restarts = sum(int(arm["restarts"]) for arm in results)
    return {"victim": victim, "moment": moment, "kills": kills, "restarts": restarts}


def kills(first, stop):
    """Any 20 trials in a row hold every victim at every moment. A third of them, and each of a node, use a cluster."""
    undisturbed()
    plans = [(trial, VICTIMS[trial % 5], MOMENTS[trial % 4]) for trial in range(first, stop)]
    attached = [plan for plan in plans if plan[1] == "node" or plan[0] % 3 == 0]
    for trial, victim, moment in (plan for plan in plans if plan not in attached):
        yield {"trial": trial, "cluster": False} | kill_trial(victim, moment, trial)
    if attached:
        with loopback_cluster() as cluster:
            for trial, victim, moment in attached:
                yield {"trial": trial, "cluster": True} | kill_trial(victim, moment, trial, cluster)


def _role(process):
    words = process.cmdline()
    return words[0].split(".")[0] if words[0].startswith("ray::") else _program(words)


def _program(words):
    scripts = [Path(word).name for word in words[:4] if word.endswith(".py")]
    return scripts[0] if scripts else "driver" if "-m" in words else Path(words[0]).name


def memory(steps=1_000_000):
    """Each process's own memory in MiB, in the second and in the last fifth of the stepping time."""
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        changes = {"horizon": steps, "replicas": 2, "runtime.checkpoint_every": 1}
        with Command(_run_command(out, changes, ARMS[:1])) as command:
            wait_until(lambda: any(out.glob("partial/*.checkpoint")) or not command.running)
            watched = {process: _role(process) for process in command.family()}
            with suppress(psutil.NoSuchProcess):
                while command.running and not (out / "arms").exists():
                    for process in watched:
                        held = process.memory_info()  # without mapped files, whose share depends on other programs
                        samples[process].append((held.rss - held.shared) / 2**20)
                    time.sleep(1)
            seconds = _finish(command)["arms"][0]["seconds"]
    for process, sizes in samples.items():
        _, early, _, _, late = (float(np.median(part)) for part in np.array_split(sizes, 5))
        yield {"process": watched[process], "early": round(early, 1), "late": round(late, 1), "seconds": round(seconds)}
        assert late < early + 3


def growth():
    """Seconds and peak MiB of `coseed.run` on `local`, with warm kernels."""

    def study(replicas=50, arms=3, known=10, states=3):
        return {
            "kind": "lq",
            "horizon": 2_000,
            "replicas": replicas,
            "unknown": {"A": (0.5 * np.eye(states)).tolist(), "B": np.eye(states).tolist(), "Q": 1, "R": 1},
            "known": [{"A": 0.9, "B": 1, "A1": [[1] * states], "B1": [[1] * states], "Q": 1, "R": 1, "count": known}],
            "sweep": {"seed": list(range(arms))},
            "runtime": {"engine": "local"},
        }

    script = (
        "import coseed, json, resource, sys, time; study = json.loads(sys.argv[1]);"
        "coseed.run(study | {'horizon': 1, 'replicas': 2, 'sweep': {}}); started = time.perf_counter();"
        "coseed.run(study); seconds = time.perf_counter() - started;"
        "print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))"
    )
    small = {"arms": 1, "replicas": 5}
    for change in ({}, {"replicas": 500}, {"arms": 30}, {"known": 100}, small, small | {"states": 30}):
        with Command([sys.executable, "-c", script, json.dumps(study(**change))]) as command:
            seconds, peak = _finish(command)
        yield {"change": change, "seconds": round(seconds, 2), "peak MiB": round(peak)}


if __name__ == "__main__":
    runs = {run.__name__: run for run in (repeats, kills, memory, growth)}
    if len(sys.argv) < 2 or sys.argv[1] not in runs:
        sys.exit(__doc__)
    for line in runs[sys.argv[1]](*map(int, sys.argv[2:])):
        print(json.dumps(line), flush=True)
