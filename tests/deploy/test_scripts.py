"""How the scripts start and end, with stand-ins for `srun` and `ray`. slurm_trial.py has the real ones."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.namespaces import ISOLATED, require_namespaces
from tests.processes import ROOT, Command

DEPLOY = ROOT / "deploy"
DEBIAN_HOST = """
ip link set lo up && ip link add out type veth && ip address add 10.78.0.1/24 dev out && hostname near &&
echo 127.0.1.1 near >hosts && mount --bind hosts /etc/hosts && exec "$@"
"""
SRUN = (
    'while [ "${1#--}" != "$1" ]; do shift; done; SLURM_LAUNCH_NODE_IPADDR=10.78.0.1 "$@"; [ "$1" = env ] || sleep 999'
)
# A head that never comes up, and a worker that fails at once.
RAY = 'echo "ray $*" >&2; [ "$3" = --head ] && exec sleep 999'


def failure(folder, script, variables, **programs):
    require_namespaces()
    for name, text in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    env = {"PATH": f"{folder}:{Path(sys.executable).parent}:{os.environ['PATH']}", "XDG_CACHE_HOME": str(folder)}
    with Command([*ISOLATED, "sh", "-c", DEBIAN_HOST, "sh", *script], env | variables, cwd=folder) as command:
        assert command.finish() == 1, command.errors
    return command.errors


def job_failure(folder, srun, **variables):
    job = {"COSEED_DEPLOY": str(DEPLOY), "SLURM_JOB_NUM_NODES": "3", "SLURMD_NODENAME": "near"}
    return failure(folder, [DEPLOY / "slurm.sbatch", "ts-marl", "out"], job | variables, srun=srun, ray=RAY)


def test_the_job_outlives_a_worker_keeps_its_log_and_takes_all_memory():
    options = re.findall(r"^#SBATCH (\S+)", (DEPLOY / "slurm.sbatch").read_text(), re.M)
    assert {"--no-kill", "--requeue", "--open-mode=append", "--mem=0"} <= set(options)


def test_a_worker_is_handed_the_address_that_it_sees_and_its_failure_to_start_ends_the_job(tmp_path):
    errors = job_failure(tmp_path, SRUN)
    assert "ray start --block --address 10.78.0.1:6379" in errors
    assert "error: a worker ended, or could not be started" in errors


@pytest.mark.parametrize(
    "variables", [{}, {"HEAD_IP": "10.78.0.1"}], ids=["asking for the address", "starting workers"]
)
def test_the_job_ends_when_srun_fails(tmp_path, variables):
    errors = job_failure(tmp_path, "echo srun: no nodes >&2; exit 1", **variables)
    assert "srun: no nodes" in errors
    assert "Traceback" not in errors


def test_a_head_whose_name_stands_for_loopback_takes_its_outward_address(tmp_path):
    script = [DEPLOY / "head.sh", "1", "ts-marl", "out"]
    errors = failure(tmp_path, script, {"RAY_AUTH_TOKEN": "secret"}, ray='echo "$*"')
    assert "--node-ip-address 10.78.0.1 " in errors
    assert "error: the head ended" in errors
