"""Studies near a real cap on memory: what is let in runs to its end, and what would fit is not turned away."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

import coseed
from coseed.runtime import RunError, Settings, run
from tests.runtime.toys import toy_job

MIB = 2**20
FLEET = {"sweep": {}, "horizon": 2, "runtime.engine": "local", "runtime.agents_per_actor": 1}
# Caps the address space at just what the last check asks for, and prints the share of it that the run takes.
AT_THE_LIMIT = """
import gc, json, resource, sys, psutil
import coseed
from coseed.lq import footprint

def cap(needs, overhead=None):
    global start, asked
    if overhead is None:  # a lower bound, from before the plant is solved
        return
    start, asked = psutil.Process().memory_info().vms, int(sum(need.bytes for need in needs) + overhead)
    resource.setrlimit(resource.RLIMIT_AS, (start + asked, start + asked))

footprint.require_together = cap
gc.disable()
coseed.run("scaling", set=json.loads(sys.argv[1]))
peak = next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("VmPeak"))
print((peak - start) / asked)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    "changes",
    [
        {"known.count": 100, "replicas": 2, "runtime.batch": 1, "learner.name": "recommended"},
        {"known.count": 40, "replicas": 60, "runtime.batch": 60, "seeds.mode": "independent"},
    ],
    ids=["two batches of large agents", "many replicas"],
)
def test_a_run_fits_in_the_memory_that_it_asks_for_and_takes_a_good_part(changes):
    changes = FLEET | {"runtime.checkpoint_every": 1e-9} | changes
    coseed.run("scaling", set=changes | {"known.count": 2, "replicas": 1})  # compiles
    share = subprocess.check_output([sys.executable, "-c", AT_THE_LIMIT, json.dumps(changes)])
    assert 0.4 < float(share) <= 1


def test_1300_known_systems_under_a_cap_are_refused_before_they_start(tmp_path):
    options = ["--set=known.count=1300", "--set=horizon=2", "--set=runtime.agents_per_actor=1", "--engine=local"]
    command = ["sh", "-c", 'ulimit -v 1500000 && exec "$@"', "sh", sys.executable, "-m", "coseed", "run", "scaling"]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    ended = subprocess.run([*command, *options], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert ended.returncode == 2, ended.stderr
    assert ended.stderr.startswith("error: runtime.agents_per_actor: 1,301 separate agents")


@pytest.mark.slow
def test_a_batch_shrinks_to_fit_unless_it_was_asked_for(monkeypatch):
    changes = FLEET | {"known.count": 20, "replicas": 400, "horizon": 1}
    roomy = coseed.run("scaling", set=changes)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=300 * MIB))
    tight = coseed.run("scaling", set=changes)
    assert tight.study["arms"][0]["batch"] < roomy.study["arms"][0]["batch"]
    assert tight.arms[0].summary["digest"] == roomy.arms[0].summary["digest"]
    with pytest.raises(coseed.InputError, match=r"^runtime\.batch: 400 replicas at once, with the rest"):
        coseed.run("scaling", set=changes | {"runtime.batch": 400})


@pytest.mark.parametrize("member", ["agent", "plant"])
@pytest.mark.parametrize("engine", ["local", "ray"])
def test_an_allocation_that_fails_is_explained_without_a_traceback(ray, member, engine):
    with pytest.raises(RunError, match=r"ran out of memory.* runtime\.batch") as raised:
        run(toy_job(**{member: {3: lambda: bytearray(2**60)}}), Settings(engine=engine))
    assert "Traceback" not in str(raised.value)
