"""slurm.sbatch under a real Slurm. Run it by name, as root: pytest tests/deploy/slurm_trial.py

It takes a few minutes, and needs Debian's munge, slurmctld, slurmd and slurm-client. Its daemons run only inside its
own namespaces.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import coseed
from tests.namespaces import ISOLATED, require_namespaces
from tests.processes import ROOT, Command, wait_until

STUDY = """
kind = "lq"
horizon = 120
replicas = 2
unknown = { A = 0.5, B = 1 }
known = [{ A = 0.5, B = 1, A1 = 0.2 }]
learner.name = "gated:Gated"
runtime = { placement = "spread", teams = 1, checkpoint_every = 1e-9 }
"""
AGENT = """
import os, pathlib, time
import coseed

class Gated(coseed.PlainAgent):
    def __init__(self, briefing):
        pass

    def act(self, step, x1, x):
        while step == 110 and os.path.exists({gate!r}):  # beyond the trial, which has no checkpoints
            pathlib.Path({gate!r} + ".reached").touch()
            time.sleep(0.1)
        return -0.3 * x1
"""
# Ray gives up a silent node in seconds, not in a minute.
IMPATIENT = {"RAY_health_check_period_ms": "1000", "RAY_health_check_timeout_ms": "3000"}


class Slurm:
    def __init__(self, folder, first_process):
        self.folder, self._first = folder, first_process
        self.gate, self.log = folder / "gate", folder / "slurm-1.out"
        (folder / "study.toml").write_text(STUDY)
        (folder / "gated.py").write_text(AGENT.format(gate=str(self.gate)))
        (folder / "bin").mkdir()
        self.digest = coseed.run(folder / "study.toml", engine="local").arms[0].summary["digest"]

    def __call__(self, *command):
        env = IMPATIENT | {
            "PATH": f"{self.folder}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(Path.home()),
            "SLURM_CONF": str(self.folder / "slurm.conf"),
            "COSEED_DEPLOY": str(ROOT / "deploy"),
            "RAY_TMPDIR": "/run/ray",
        }
        inside = ["nsenter", f"--target={self._first}", "--net", "--mount", "--pid", "--uts", f"--wd={self.folder}"]
        return subprocess.check_output([*inside, *map(str, command)], env=env, text=True)

    def submit(self, nodes):
        self("sbatch", f"--nodes={nodes}", ROOT / "deploy/slurm.sbatch", "study.toml", "out")

    def submit_and_hold(self, nodes):
        self.gate.touch()
        self.submit(nodes)
        wait_until(self.gate.with_suffix(".reached").exists, 120)

    def job(self):
        return dict(re.findall(r"(\w+)=(\S*)", self("scontrol", "show", "job", "1")))

    def ending(self):
        wait_until(lambda: self.job()["JobState"] in ("COMPLETED", "FAILED", "NODE_FAIL"), 120, pause=0.5)
        return self.job()["JobState"], int(self.job()["Restarts"])

    def arm(self):
        (arm,) = coseed.open_results(self.folder / "out")
        assert arm.summary["digest"] == self.digest
        return arm


@pytest.fixture
def slurm(tmp_path):
    require_namespaces()
    if not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch"))):
        pytest.skip("this needs Debian's munge, slurmctld, slurmd and slurm-client")
    with Command([*ISOLATED, ROOT / "tests/deploy/slurm_cluster.sh", tmp_path]) as command:
        wait_until(lambda: (tmp_path / "ready").exists() or not command.running, 60)
        assert command.running, (command.finish(), command.errors)
        cluster = Slurm(tmp_path, psutil.Process(command.process.pid).children()[0].pid)
        yield cluster
        print(cluster.log.read_text())


def test_a_clean_run_uses_every_node_and_all_its_memory(slurm):
    slurm.submit(3)
    assert slurm.ending() == ("COMPLETED", 0)
    assert {name.partition(":")[0] for name in slurm.arm()["processes"]} == {"n1", "n2", "n3"}
    assert "mem=12000M" in slurm.job()["TRES"]


def test_a_job_may_have_one_node(slurm):
    slurm.submit(1)
    assert slurm.ending() == ("COMPLETED", 0)
    assert slurm.arm().summary["restarts"] == 0


@pytest.mark.parametrize("nodes", [2, 3])
def test_a_lost_worker_costs_a_restart_of_its_team_and_not_the_job(slurm, nodes):
    slurm.submit_and_hold(nodes)
    slurm("sh", "-c", "kill -KILL $(cat n2.pid)")
    slurm("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=power")
    slurm.gate.unlink()
    assert slurm.ending() == ("COMPLETED", 0)
    assert slurm.arm().summary["restarts"] == 1
    assert "restarts from its last checkpoint" in slurm.log.read_text()


def test_a_requeued_job_resumes_and_keeps_its_log(slurm):
    slurm.submit_and_hold(2)
    assert list(slurm.folder.glob("out/partial/*.checkpoint"))
    began = (slurm.folder / "out/study.json").stat().st_mtime_ns
    slurm("scontrol", "requeue", "1")
    wait_until(lambda: slurm.job()["JobState"] == "PENDING", 120, pause=0.5)
    slurm.gate.unlink()
    assert slurm.ending() == ("COMPLETED", 1)
    assert slurm.arm().summary["restarts"] == 0
    assert (slurm.folder / "out/study.json").stat().st_mtime_ns == began
    assert "DUE TO JOB REQUEUE" in slurm.log.read_text()


@pytest.mark.parametrize(
    ("program", "script", "cause"),
    [
        ("srun", 'exec {real} --gres=gpu:1 "$@"', "srun: error"),
        ("ray", '[ "$SLURMD_NODENAME" != n3 ] && exec {real} "$@"', "error: a worker ended"),
    ],
)
def test_the_job_fails_once_srun_or_one_worker_has_failed_to_start(slurm, program, script, cause):
    real = slurm("which", program).strip()
    (slurm.folder / "bin" / program).write_text(f"#!/bin/sh\n{script.format(real=real)}\n")
    (slurm.folder / "bin" / program).chmod(0o755)
    slurm.submit(3)
    assert slurm.ending() == ("FAILED", 0)
    assert cause in slurm.log.read_text()
