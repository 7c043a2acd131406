"""The Slurm script, head.sh and ray-node.sh on two hosts, where a wrongly advertised address would show."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import coseed
from tests.namespaces import ISOLATED, endpoints, require_namespaces, traced
from tests.processes import ROOT, Command

# Ray finds its own address by pointing a UDP socket at these, which sends nothing.
ROUTE_LOOKUPS = {("8.8.8.8", 53), ("2001:4860:4860::8888", 53)}
SMALL = {"horizon": 50, "replicas": 2, "runtime.agents_per_actor": 2}


@pytest.mark.slow
def test_a_users_agent_runs_across_two_hosts_that_contact_only_each_other(tmp_path):
    require_namespaces()
    studies, trace = tmp_path / "studies", tmp_path / "trace"
    studies.mkdir()
    for name in ("my_agent.py", "my_agent.toml"):
        shutil.copy(ROOT / "examples" / name, studies)
    (expected,) = coseed.run(ROOT / "examples/my_agent.toml", engine="local", arms=["mine"], set=SMALL)
    options = [f"--set={key}={value}" for key, value in (SMALL | {"runtime.placement": "spread"}).items()]
    script = [ROOT / "tests/deploy/two_hosts.sh", ROOT / "deploy", studies, "my_agent.toml", "out", "--arm=mine"]
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "RAY_TMPDIR": short}
        with Command([*ISOLATED, *traced(trace), *script, "--json", *options], env) as command:
            assert command.finish() == 0, command.errors  # strace ends only once every process has
    assert json.loads(command.output)["arms"][0]["digest"] == expected.summary["digest"]
    (arm,) = coseed.open_results(studies / "out")
    assert {name.partition(":")[0] for name in arm["processes"]} == {"near", "far"}
    contacted = endpoints(trace, "connect") - ROUTE_LOOKUPS | endpoints(trace, "sendto|sendmsg|sendmmsg")
    assert {address for address, _ in contacted} - {"127.0.0.1", "::1"} == {"10.77.0.1", "10.77.0.2"}
