"""The embedded Ray, each time in a process of its own."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import coseed
from coseed.runtime import InputError, ray_session, run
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
import os, re, signal, subprocess, sys, psutil
from contextlib import redirect_stderr, redirect_stdout
import ray  # before coseed could set anything
import coseed
from coseed.runtime import Settings, run
from tests.runtime.toys import expected_total, toy_job

def listening():
    return {each.laddr.ip.removeprefix("::ffff:") for each in psutil.net_connections() if each.status == "LISTEN"}

class Tee:  # all that some stand-ins for the standard streams have
    def __init__(self): self.text = ""
    def write(self, text): self.text += text
    def flush(self): pass

def last_words():
    for stream in (sys.stdout, sys.stderr):
        print("an agent's last words", file=stream, flush=True)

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
with redirect_stdout(Tee()) as out, redirect_stderr(Tee()) as err:
    assert run(toy_job(agent={20: last_words})).result["total"] == expected_total()
print("heard:", ["an agent's last words" in stream.text for stream in (out, err)])
assert not ray.is_initialized() and not listening()
assert signal.getsignal(signal.SIGTERM) == before[1]
assert not [name for name in os.environ.keys() - before[0].keys() if re.search("AUTH|THREADS|TMPDIR", name)]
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
    assert command.output.endswith("heard: [True, True]\n")
    assert not (tmp_path / ".ray").exists()


CHANGED_RAY = """
import ray, coseed
from ray._private import node, ray_constants
from pytest import MonkeyPatch

for change in [
    lambda patch: patch.delattr(ray_constants, "ENABLE_RAY_CLUSTER"),
    lambda patch: patch.delattr(node.Node, "start_api_server"),
    lambda patch: patch.delattr(node.Node, "start_monitor"),
    lambda patch: patch.delattr(ray._raylet, "Config"),
    lambda patch: patch.delattr(ray._raylet, "AuthenticationTokenLoader"),
    lambda patch: patch.setattr(ray.util, "get_node_ip_address", lambda: "10.78.0.1"),  # the names no longer work
]:
    with MonkeyPatch.context() as patch:
        change(patch)
        try:
            with coseed.ray_session():
                print("started")
        except coseed.RunError as error:
            print(error)
"""


def test_a_ray_that_may_not_stay_private_is_not_started(tmp_path):
    require_namespaces()
    script = [*ISOLATED, *traced(tmp_path / "trace"), sys.executable, "-c", CHANGED_RAY]
    with Command(script, {"HOME": str(tmp_path)}) as command:
        assert command.finish() == 0, command.errors
    assert [line.startswith("coseed cannot keep Ray") for line in command.output.splitlines()] == [True] * 6
    assert "listen(" not in (tmp_path / "trace").read_text()


def test_only_one_file_knows_private_names_of_ray():
    private = re.compile(r"\bray\._|from ray import _|_raylet|__ray_|__RAY_|\b_(temp_dir|actor_id|skip_env_hook)\b")
    files = Path(coseed.__file__).parent.rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text())] == ["compat.py"]


KEPT_ACTORS = """
import gc, os, signal, threading, time, coseed, ray
from coseed.runtime import AgentError, Settings, run
from tests.runtime.toys import expected_total, toy_job

def pids(job):
    outcome = run(job, Settings(max_restarts=0))
    assert outcome.result["total"] == expected_total()
    return {int(name.rpartition(":")[2]) for name in outcome.processes}

def collect():
    while ray.is_initialized():
        time.sleep(0.001)
    time.sleep(0.005)
    gc.collect()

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

    # Ray aborts the process if another thread frees this reference during the shutdown.
    gc.disable()
    cycle = [ray.put(1)]
    cycle.append(cycle)
    del cycle
    threading.Thread(target=collect, daemon=True).start()
"""


def test_kept_actors_serve_the_next_run_unless_they_died_or_failed_and_garbage_does_not_break_the_shutdown():
    with Command([sys.executable, "-c", KEPT_ACTORS], cwd=ROOT) as command:
        assert (command.finish(), command.output) == (0, "done\n"), command.errors
        assert not command.leftovers(0)
    with pytest.raises(InputError, match="keep_actors"), ray_session("127.0.0.1:1", keep_actors=True):
        pass


SMALL = ["run", "ts-marl", "--arm=common", "--set=replicas=2", "--set=runtime.agents_per_actor=3"]
ENDLESS = [*SMALL, "--set=horizon=1000000", "--set=runtime.checkpoint_every=0.5"]


def assert_ends_in_order(command, number, out):
    command.signal_all(number)
    assert command.finish() == 128 + number, command.errors
    assert not command.leftovers(0)
    assert command.errors.endswith(f"Interrupted.\nFinished work is kept. To go on: coseed resume {out}\n")
    assert "GCS" not in command.errors  # by which Ray's driver says that it has waited for a dead head


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_every_process_while_ray_starts_ends_the_run_in_order(tmp_path, number):
    def ray_is_starting():
        return any(log for folder in command.ray_folders() for log in folder.glob("ray/*/logs/gcs*"))

    with Command([*COSEED, *ENDLESS, "--out", tmp_path]) as command:
        wait_until(lambda: ray_is_starting() or not command.running, pause=0.002)
        assert_ends_in_order(command, number, tmp_path)


@pytest.mark.slow
def test_two_runs_at_once_do_not_disturb_each_other_and_a_signal_ends_the_stepping_one_in_order(tmp_path):
    (alone,) = coseed.run("ts-marl", arms="common", engine="local", set={"horizon": 50, "replicas": 2})
    short = [*SMALL, "--set=horizon=50", "--json", "--out", tmp_path / ("結果 é" + "x" * 200)]
    out = tmp_path / "endless"

    def last_checkpoint():
        return [file.stat().st_mtime_ns for file in out.glob("partial/*.checkpoint")]

    with Command([*COSEED, *ENDLESS, "--out", out]) as endless, Command([*COSEED, *short]) as other:
        assert other.finish() == 0, other.errors
        (arm,) = json.loads(other.output)["arms"]
        assert (arm["digest"], arm["restarts"]) == (alone.summary["digest"], 0)
        assert not other.leftovers(0)
        before = last_checkpoint()
        wait_until(lambda: last_checkpoint() != before or not endless.running)
        assert "restarts from" not in endless.errors_so_far()
        assert_ends_in_order(endless, signal.SIGTERM, out)


def test_an_agent_can_terminate_a_process_that_it_has_started(ray):
    def start_and_terminate():
        with subprocess.Popen(["sleep", "20"]) as child:
            child.terminate()
            assert child.wait() == -signal.SIGTERM

    assert run(toy_job(agent={1: start_and_terminate})).result["total"] == expected_total()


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


SMALL_DISK = """
import os, subprocess
from contextlib import contextmanager, suppress
from functools import partial
import numpy as np
from coseed.runtime import Job, RunError, ray_session, run
from coseed.runtime.engines.ray import session

class Heavy:
    def __init__(self, load): self.result = lambda: load() if callable(load) else load
    def observe(self): return None
    def step(self, answers): pass

@contextmanager
def on_a_small_disk(watched_folder=session.watched_folder):
    with watched_folder() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "small", folder], check=True)
        yield folder
        subprocess.run(["umount", "--lazy", folder], check=True)

session.watched_folder = on_a_small_disk
session._OBJECT_STORE_BYTES = 75 * 2**20  # Ray's least
os.environ["RAY_local_fs_capacity_threshold"] = "1e-9"  # by which any disk is nearly full
os.environ["RAY_oom_grace_period_s"] = "0"
make = partial(np.arange, 10 * 2**20)
with ray_session(keep_actors=True):
    assert np.array_equal(run(Job(partial(Heavy, make()), [])).result, make())
    for load in (np.arange(26 * 2**20), partial(np.arange, 26 * 2**20)):  # in the factory, and in the result
        try:
            run(Job(partial(Heavy, load), []))
        except RunError as error:
            print(repr(error))
"""


@pytest.mark.slow
def test_a_factory_and_a_result_may_be_larger_than_the_object_store_and_a_full_disk_is_explained():
    require_namespaces()
    script = [*ISOLATED, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, "-c", SMALL_DISK]
    with Command(script) as command:
        assert command.finish() == 0, command.errors
    assert ["Free some space in /tmp" in line for line in command.output.splitlines()] == [True] * 2, command.output
