"""The actors of an embedded Ray are forks of one process, and must not be able to tell."""

import json
import sys

import pytest

from coseed.runtime.engines.ray.compat import can_fork_workers
from tests.processes import ROOT, Command

SCRIPT = """
import json, os, random, subprocess, psutil
import numpy as np
import coseed
from coseed.runtime import Job, Round, run

class Asking:
    answers = None
    def observe(self): return None if self.answers else Round(1, None, {0: None, 1: None})
    def step(self, answers): self.answers = list(answers.values())
    def result(self): return self.answers

class Telling:
    def act(self, observation):
        status = subprocess.run(["sh", "-c", "exit 3"]).returncode
        return {"parent": os.getppid(), "code": id(len), "draws": (random.random(), np.random.rand()), "status": status}

with coseed.ray_session():
    (server,) = (child for child in psutil.Process().children() if "--serve" in child.cmdline())
    forked = run(Job(Asking, [Telling] * 2)).result
    server.kill()
    plain = [run(Job(Asking, [Telling] * 2)).result for _ in range(2)][-1]
print(json.dumps([server.pid, forked, plain]))
"""


def test_forks_share_their_code_but_no_random_numbers_and_a_lost_server_is_done_without():
    if not can_fork_workers():
        pytest.skip("only Linux with Ray 2.61 or later has the fork server")
    with Command([sys.executable, "-c", SCRIPT], cwd=ROOT) as command:
        assert (command.finish(), command.errors) == (0, "")
        assert command.leftovers() == []
    server, (first, second), plain = json.loads(command.output)
    assert first["parent"] == second["parent"] == server and first["code"] == second["code"]
    assert len({*first["draws"], *second["draws"]}) == 4
    assert [agent["status"] for agent in (first, second, *plain)] == [3] * 4
    assert server not in [agent["parent"] for agent in plain]
