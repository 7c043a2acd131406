"""Killing a run's processes at random moments, and checking what it promises afterwards.

How long a moment lasts depends on the machine. So the driver is paused for each strike, which counts only if the
run's folder then shows the moment that was meant. A run that outpaces its strike is repeated with an earlier one.
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import psutil

import coseed
from tests.processes import Command, loopback_cluster, titled, wait_until

ARMS = ["common", "independent"]
SHORT = {"horizon": 10_000, "replicas": 4, "runtime.batch": 2, "runtime.checkpoint_every": 0.05}
_HEALING = {"learner.heal": "message", "faults": [{"kind": "restart", "agent": 2, "rate": 0.001}]}
_CHAIN = {"known.1.parent": 2, "known.1.A1": 0.5, "known.1.B1": 0.5, "arms.independent.learner.input": "observed"}
STUDIES = {"paper": {}, "healing": _HEALING, "network": _HEALING | _CHAIN}
VICTIMS = ("agent", "plant", "driver", "node", "interrupt")
MOMENTS = ("start-up", "stepping", "checkpoint", "final write")
_TITLES = {"agent": "ray::AgentActor", "plant": "ray::PlantActor", "node": "ray::PlantActor"}
_LONGEST_DELAY = 2.5  # seconds from a moment's beginning
_ATTEMPTS = 20
# The command line on a slow disk. On a fast one, a file is in place before anybody has seen it being written.
_SLOW_COSEED = """
import os, runpy, time
fsync = os.fsync
os.fsync = lambda descriptor: (time.sleep(0.02), fsync(descriptor))
runpy.run_module("coseed", run_name="__main__")
"""


def run_arguments(out, changes, arms=ARMS):
    tomls = {key: json.dumps(value, separators=(", ", " = ")) for key, value in changes.items()}
    options = [f"--set={key}={value}" for key, value in tomls.items()] + [f"--arm={arm}" for arm in arms]
    return ["run", "ts-marl", "--json", "--out", out, *options]


def digests(summary):
    return [arm["digest"] for arm in summary["arms"]]


@cache
def undisturbed(horizon=SHORT["horizon"], study="paper"):
    changes = SHORT | STUDIES[study] | {"horizon": horizon, "runtime.batch": 4}
    return digests(coseed.run("ts-marl", engine="local", arms=ARMS, set=changes).summary)


def moment_of(out):
    """What the folder of a run's first command shows it to be doing; None before its start and after its end."""
    if (out / "report.html").exists() or not (out / "study.json").exists():
        return None
    partial, arms = ([file.name for file in out.glob(f"{folder}/*")] for folder in ("partial", "arms"))
    if len(arms) == len(ARMS) or any(name.endswith(".unfinished") for name in arms):
        return "final write"
    if any(".checkpoint." in name for name in partial):
        return "checkpoint"
    return "stepping" if partial or arms else "start-up"


def _actors(victim):
    return titled(psutil.Process().children(recursive=True), _TITLES[victim])


def _stored(out):
    return {file: file.stat().st_mtime_ns for file in out.glob("arms/*.npz")}


def _replenish(cluster):
    while len(cluster.worker_nodes) < 2:
        cluster.add_node()


class _Killer:
    def __init__(self, out, cluster, rng):
        self._out, self._cluster, self._rng = out, cluster, rng
        self._doomed = set()  # actors from before a strike, which the driver may be ending itself
        self.kills = 0

    def _targets(self, victim):
        return [actor for actor in _actors(victim) if actor not in self._doomed]

    def _strike(self, victim, command):
        """Whether there was somebody to kill."""
        if victim == "driver":
            command.process.kill()
        elif victim == "interrupt":
            number = self._rng.choice([signal.SIGINT, signal.SIGTERM])
            if number == signal.SIGINT:  # as a terminal does
                os.killpg(command.process.pid, number)
            else:
                command.signal_all(number)
        else:
            if not (targets := self._targets(victim)):
                return False
            self._doomed.update(targets)
            actor = self._rng.choice(targets)
            try:
                if victim == "node":
                    nodes = {node.all_processes["raylet"][0].process.pid: node for node in self._cluster.worker_nodes}
                    self._cluster.remove_node(nodes[actor.ppid()], allow_graceful=False)
                    _replenish(self._cluster)
                else:
                    actor.kill()
            except (psutil.NoSuchProcess, KeyError):
                return False
        return True

    def _strike_when(self, due, delay, victim, command):
        """Strike at the first chance at least `delay` seconds after the victim exists and `due` first holds."""

        def await_due():
            wait_until(lambda: not command.running or due(), pause=0.002)

        if victim in _TITLES:
            wait_until(lambda: not command.running or self._targets(victim))
        await_due()
        time.sleep(delay)
        while command.running:
            with command.paused():
                if command.running and due() and self._strike(victim, command):
                    self.kills += 1
                    return
            await_due()

    def disturb(self, arguments, env, victim, strikes):
        """Run coseed, and strike for each (due, delay) in turn while it lasts. Returns its status."""
        out, finished, before = self._out, _stored(self._out), self.kills
        with Command([sys.executable, "-c", _SLOW_COSEED, *arguments], env) as command:
            for due, delay in strikes:
                self._strike_when(due, delay, victim, command)
            status = command.finish()
            assert not command.leftovers(30 if victim == "driver" else 0), command.errors
        endings = {"driver": [-signal.SIGKILL], "interrupt": [130, 143]} if self.kills > before else {}
        assert status in endings.get(victim, [0]), (status, command.errors)
        ours = [line for line in command.errors.splitlines() if "(raylet" not in line]  # Ray relays its nodes' logs
        assert not any("Traceback" in line for line in ours), command.errors
        assert finished.items() <= _stored(out).items(), "finished work was lost or done again"
        assert not (out / "results.json").exists() or len(_stored(out)) == len(ARMS), "it reads as finished"
        return status


def _attempt(victim, moment, delay, strikes, cluster, rng, horizon, study):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        changes, env = SHORT | STUDIES[study] | {"horizon": horizon, "runtime.agents_per_actor": 2}, {}
        if cluster:
            _replenish(cluster)
            changes |= {"runtime.address": cluster.address, "runtime.placement": rng.choice(["together", "spread"])}
            env = {"RAY_AUTH_TOKEN": os.environ["RAY_AUTH_TOKEN"]}
        killer = _Killer(out, cluster, rng)
        first = [(lambda: moment_of(out) == moment, delay)]
        later = [(lambda: moment_of(out), rng.uniform(0, _LONGEST_DELAY)) for _ in range(strikes - 1)]
        status = killer.disturb(run_arguments(out, changes), env, victim, first + later * (victim in _TITLES))
        while status:
            status = killer.disturb(["resume", out], env, "driver", [later.pop()] if later else [])
        results = coseed.open_results(out)
        assert digests(results.summary) == undisturbed(horizon, study)
        assert (out / "report.html").exists()
        assert not [*out.rglob("*.unfinished"), *out.glob("partial")]
        wait_until(lambda: not _actors("agent") and not _actors("plant"), 30)
        return {"kills": killer.kills, "restarts": sum(int(arm["restarts"]) for arm in results)}


def kill_trial(victim, moment, seed, cluster=None, strikes=3, horizon=SHORT["horizon"], study="paper"):
    """Kill at that moment, and again while the run recovers or resumes, and check every promise."""
    rng = random.Random(seed)
    # Actors outlive the writing of the first arm only.
    delay = 0 if moment == "final write" and victim in _TITLES else _LONGEST_DELAY * horizon / SHORT["horizon"]
    for missed in range(_ATTEMPTS):
        delay = rng.uniform(0, delay)
        if (facts := _attempt(victim, moment, delay, strikes, cluster, rng, horizon, study))["kills"]:
            return {"victim": victim, "moment": moment, "delay": round(delay, 2), "missed": missed} | facts
    raise AssertionError(f"no strike at the {victim} fell in the {moment} of {_ATTEMPTS} runs")


def kills(first, stop):
    """Any 20 trials in a row hold every victim at every moment. A third of them, and each of a node, use a cluster."""
    studies = [[*STUDIES][trial % 7 % len(STUDIES)] for trial in range(stop)]
    for study in STUDIES:
        undisturbed(SHORT["horizon"], study)
    plans = [(trial, VICTIMS[trial % 5], MOMENTS[trial % 4]) for trial in range(first, stop)]
    attached = [plan for plan in plans if plan[1] == "node" or plan[0] % 3 == 0]
    for trial, victim, moment in (plan for plan in plans if plan not in attached):
        yield {"trial": trial, "cluster": False} | kill_trial(victim, moment, trial, study=studies[trial])
    if attached:
        with loopback_cluster() as cluster:
            for trial, victim, moment in attached:
                facts = kill_trial(victim, moment, trial, cluster, study=studies[trial])
                yield {"trial": trial, "cluster": True} | facts
