"""The embedded Ray, each time in a process of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
import venv
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import coseed
from coseed.runtime import InputError, RunError, ray_session, run
from coseed.runtime.engines.ray.attaching import check_reachable
from tests.namespaces import ISOLATED, endpoints, require_namespaces, traced
from tests.processes import COSEED, ROOT, Command, wait_until
from tests.runtime.toys import expected_total, toy_job

# An interface that leads nowhere, so that Ray has an outward address to prefer.
OUTWARD = """
ip link set lo up && ip link add out type veth peer name void && ip address add 10.78.0.1/24 dev out &&
ip link set out up && ip link set void up && ip route add default dev out && exec "$@"
"""
TWO_SESSIONS = """
import os, signal, subprocess, psutil
import ray  # before coseed could set anything
import coseed
from coseed.runtime import Settings, run
from tests.runtime.toys import expected_total, toy_job

def listening():
    return {each.laddr.ip.removeprefix("::ffff:") for each in psutil.net_connections() if each.status == "LISTEN"}

before = dict(os.environ), signal.getsignal(signal.SIGTERM)
with coseed.ray_session():
    assert run(toy_job()).result["total"] == expected_total()
    assert ray.is_initialized() and listening() == {"127.0.0.1"}, listening()
    mine = subprocess.Popen(["sleep", "200"])
    try:
        run(toy_job(), Settings(address="127.0.0.1:1"))
    except coseed.InputError as error:
        print(error)
assert mine.poll() is None, "a process of the user's was ended"
mine.kill()
assert run(toy_job(agent={20: lambda: print("an agent's last words")})).result["total"] == expected_total()
assert not ray.is_initialized() and not listening()
assert signal.getsignal(signal.SIGTERM) == before[1]
assert not [name for name in os.environ.keys() - before[0].keys() if "AUTH" in name or "THREADS" in name]
"""


def test_the_embedded_ray_listens_on_loopback_only_and_contacts_nothing_else(tmp_path):
    require_namespaces()
    trace = tmp_path / "trace"
    script = [*ISOLATED, "sh", "-c", OUTWARD, "sh", *traced(trace), sys.executable, "-c", TWO_SESSIONS]
    with Command(script, {"HOME": str(tmp_path), "RAY_ADDRESS": "10.78.0.2:6379"}, cwd=ROOT) as command:
        assert command.finish() == 0, command.errors
    for calls in ("bind", "connect|sendto|sendmsg|sendmmsg"):
        assert {address for address, _ in endpoints(trace, calls)} - {"::1"} == {"127.0.0.1"}, calls
    assert "connected to another Ray" in command.output
    assert "an agent's last words" in command.output
    assert not (tmp_path / ".ray").exists()


GARBAGE_AT_SHUTDOWN = """
import gc, threading, time, coseed

def collect():
    while ray.is_initialized():
        time.sleep(0.001)
    time.sleep(0.005)
    gc.collect()

gc.disable()
with coseed.ray_session():
    import ray
    cycle = [ray.put(1)]
    cycle.append(cycle)
    del cycle
    threading.Thread(target=collect, daemon=True).start()
"""


def test_another_thread_may_collect_garbage_while_ray_shuts_down():
    with Command([sys.executable, "-c", GARBAGE_AT_SHUTDOWN]) as command:
        assert command.finish() == 0, command.errors


KEPT_ACTORS = """
import os, signal, coseed
from coseed.runtime import AgentError, Settings, run
from tests.runtime.toys import expected_total, toy_job

def pids(job):
    outcome = run(job, Settings(max_restarts=0))
    assert outcome.result["total"] == expected_total()
    return {int(name.rpartition(":")[2]) for name in outcome.processes}

with coseed.ray_session(keep_actors=True):
    first = pids(toy_job())
    assert pids(toy_job()) == first
    os.kill(min(first), signal.SIGKILL)
    mended = pids(toy_job())
    assert mended & first == {max(first)}
    try:
        run(toy_job(agent={5: lambda: 1 / 0}))
    except AgentError:
        assert not pids(toy_job()) & mended
        print("done")
"""


def test_kept_actors_serve_the_next_run_unless_they_died_or_their_run_failed():
    with Command([sys.executable, "-c", KEPT_ACTORS], cwd=ROOT) as command:
        assert (command.finish(), command.output) == (0, "done\n"), command.errors
        assert not command.leftovers(0)
    with pytest.raises(InputError, match="keep_actors"), ray_session("127.0.0.1:1", keep_actors=True):
        pass


def ray_is_starting(command, out):
    return any(log for ray in command.ray_folders() for log in ray.glob("ray/*/logs/gcs*"))


def a_team_is_stepping(command, out):
    return any(out.glob("partial/*.checkpoint"))


@pytest.mark.parametrize(
    ("number", "moment"),
    [(signal.SIGTERM, ray_is_starting), (signal.SIGHUP, ray_is_starting), (signal.SIGTERM, a_team_is_stepping)],
)
def test_a_signal_to_every_process_of_the_job_ends_the_run_in_order(tmp_path, number, moment):
    endless = ["--arm=common", "--set=horizon=1000000", "--set=replicas=2", "--set=runtime.checkpoint_every=0.01"]
    with Command([*COSEED, "run", "ts-marl", *endless, "--out", tmp_path]) as command:
        wait_until(lambda: moment(command, tmp_path) or not command.running, pause=0.002)
        command.signal_all(number)
        assert command.finish() == 128 + number, command.errors
        assert not command.leftovers(0)
    assert command.errors.endswith(f"Interrupted.\nFinished work is kept. To go on: coseed resume {tmp_path}\n")
    assert "GCS" not in command.errors  # by which Ray's driver says that it has waited for a dead head


def test_an_agent_can_terminate_a_process_that_it_has_started(ray):
    def start_and_terminate():
        with subprocess.Popen(["sleep", "20"]) as child:
            child.terminate()
            assert child.wait() == -signal.SIGTERM

    assert run(toy_job(agent={1: start_and_terminate})).result["total"] == expected_total()


BESIDE_THE_SCRIPT = """
from coseed.runtime import run
from tests.runtime.toys import expected_total, toy_job
assert run(toy_job()).result["total"] == expected_total()
"""


def test_coseed_may_lie_beside_the_script_without_being_installed(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (packages,) = tmp_path.glob("bare/lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))  # whose own .pth files are not read
    (tmp_path / "coseed").symlink_to(os.path.dirname(coseed.__file__))
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    (tmp_path / "script.py").write_text(BESIDE_THE_SCRIPT)
    with Command([tmp_path / "bare/bin/python", "script.py"], cwd=tmp_path) as command:
        assert command.finish() == 0, command.errors


@pytest.mark.slow
def test_two_runs_at_once_do_not_disturb_each_other(tmp_path):
    options = [*COSEED, "run", "ts-marl", "--json", "--arm=common", "--set=horizon=50", "--set=replicas=2", "--out"]
    alone = coseed.run("ts-marl", arms="common", engine="local", set={"horizon": 50, "replicas": 2})["common"]
    with Command([*options, tmp_path / "one"]) as one, Command([*options, tmp_path / ("結果 é" + "x" * 200)]) as other:
        for command in (one, other):
            assert command.finish() == 0, command.errors
            (arm,) = json.loads(command.output)["arms"]
            assert (arm["digest"], arm["restarts"]) == (alone.summary["digest"], 0)
            assert not command.leftovers(0)


STUCK_STUDY = """
kind = "lq"
horizon = 5
replicas = 2
unknown = { A = 0.5, B = 1 }
learner.name = "stuck:Stuck"
"""
STUCK_AGENT = """
import pathlib, time
import coseed

class Stuck(coseed.PlainAgent):
    def __init__(self, briefing):
        pass

    def act(self, step, x1, x):
        print("what an agent prints")
        pathlib.Path({flag!r}).touch()
        time.sleep(3600)
"""


@pytest.mark.parametrize(
    ("options", "number", "status"),
    [
        ([], signal.SIGINT, 130),
        (["--engine=local", "--set=runtime.teams=2"], signal.SIGTERM, 143),
        (["--engine=local", "--set=runtime.teams=2"], signal.SIGKILL, -9),
    ],
)
def test_a_signal_leaves_no_process_behind_even_while_an_agent_is_stuck(tmp_path, options, number, status):
    (tmp_path / "study.toml").write_text(STUCK_STUDY)
    (tmp_path / "stuck.py").write_text(STUCK_AGENT.format(flag=str(tmp_path / "flag")))
    with Command([*COSEED, "run", "study.toml", "--out", "out", "--json", *options], cwd=tmp_path) as command:
        wait_until(lambda: (tmp_path / "flag").exists() or not command.running)
        assert len(command.family()) > 2
        os.killpg(command.process.pid, number)
        assert command.finish() == status, command.errors
        assert not command.leftovers(30 if number == signal.SIGKILL else 0)
    assert not command.output
    if number != signal.SIGKILL:
        assert command.errors.endswith("Interrupted.\nFinished work is kept. To go on: coseed resume out\n")


@pytest.mark.parametrize("address", ["local", "127.0.0.1", "ray://127.0.0.1:10001", "127.0.0.1:99999", ":6379", ""])
def test_an_address_must_be_a_host_and_a_port(address):
    with pytest.raises(InputError, match=r"runtime\.address: .*not HOST:PORT"):
        check_reachable(address)


def test_a_port_that_is_not_rays_is_refused():
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request).start()
        with pytest.raises(InputError, match="no Ray head"):
            check_reachable(f"127.0.0.1:{server.server_port}")


def test_a_closed_port_is_refused_and_leaves_no_folder(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with Command([*COSEED, "run", "ts-marl", "--address", address], cwd=tmp_path) as command:
            assert command.finish() == 2
    assert f"runtime.address: {address}: nothing answers there" in command.errors
    assert not list(tmp_path.iterdir())


LARGE = """
from functools import partial
import numpy as np
from coseed.runtime import Job, run
from coseed.runtime.engines.ray import session

class Heavy:
    def __init__(self, load): self.result = lambda: load
    def observe(self): return None
    def step(self, answers): pass

session._OBJECT_STORE_BYTES = 75 * 2**20  # Ray's least
load = np.arange(10 * 2**20)
assert np.array_equal(run(Job(partial(Heavy, load), [])).result, load)
"""


def test_a_factory_and_a_result_may_be_larger_than_the_object_store(monkeypatch):
    monkeypatch.setenv("RAY_local_fs_capacity_threshold", "1e-9")  # by which any disk is nearly full
    with Command([sys.executable, "-c", LARGE]) as command:
        assert command.finish() == 0, command.errors


def test_a_full_disk_under_the_object_store_is_explained(ray):
    from ray.exceptions import OutOfDiskError

    with pytest.raises(RunError, match="Free some space in /tmp"), ray_session():
        raise OutOfDiskError("Local disk is full")
