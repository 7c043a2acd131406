"""Bounded stress runs on loopback. Each prints one JSON line a trial, and fails at the first broken promise.

The studies are the paper's, that with faults and healing, and that as a network. `memory` takes one by its number.

python -m benchmarks.stress repeats 0 50    # short `ray` studies beside busy processes: no hang, one digest
python -m benchmarks.stress kills 0 70      # up to three kills a trial: the same digest, nothing lost or left
python -m benchmarks.stress memory 2        # 10^6 steps: the memory of every process, Ray's included
python -m benchmarks.stress growth          # ten times the replicas, arms, N and state size
python -m benchmarks.stress combinations 0 200    # features at random: one result on both engines, or a refusal
"""

import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil

import coseed
from tests.combinations import trial
from tests.kills import ARMS, SHORT, STUDIES, digests, kills, run_arguments, undisturbed
from tests.processes import COSEED, Command, wait_until


def _finish(command):
    status = command.finish()
    assert status == 0, (status, command.errors)
    assert not command.leftovers(0)
    return json.loads(command.output)


def repeats(first, stop, horizon=500):
    with ExitStack() as stack:
        for _ in range(os.cpu_count()):
            stack.enter_context(Command([sys.executable, "-c", "import os\nwhile os.getppid() > 1: pass"]))
        for number in range(first, stop):
            study = [*STUDIES][number % len(STUDIES)]
            call = f"coseed.run('ts-marl', arms={ARMS}, set={SHORT | STUDIES[study] | {'horizon': horizon}})"
            script, expected = f"import coseed, json; print(json.dumps({call}.summary))", undisturbed(horizon, study)
            started = time.monotonic()
            with Command([sys.executable, "-c", script]) as command:
                assert digests(_finish(command)) == expected
            yield {
                "trial": number,
                "seconds": round(time.monotonic() - started, 1),
                "load": round(os.getloadavg()[0], 1),
            }


def combinations(first, stop):
    with coseed.ray_session(keep_actors=True):
        for seed in range(first, stop):
            yield {"seed": seed, "refusal": trial(seed)}


def _role(process):
    words = process.cmdline()
    return words[0].split(".")[0] if words[0].startswith("ray::") else _program(words)


def _program(words):
    scripts = [Path(word).name for word in words[:4] if word.endswith(".py")]
    return scripts[0] if scripts else "driver" if "-m" in words else Path(words[0]).name


def memory(study=0, steps=1_000_000):
    """Each process's own memory in MiB, in the second and in the last fifth of the stepping time."""
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        changes = {"horizon": steps, "replicas": 2, "runtime.checkpoint_every": 1} | [*STUDIES.values()][study]
        with Command(COSEED + run_arguments(out, changes, ARMS[:1])) as command:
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
    runs = {run.__name__: run for run in (repeats, kills, memory, growth, combinations)}
    if len(sys.argv) < 2 or sys.argv[1] not in runs:
        sys.exit(__doc__)
    for line in runs[sys.argv[1]](*map(int, sys.argv[2:])):
        print(json.dumps(line), flush=True)
