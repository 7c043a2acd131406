"""Runs in processes that differ from a terminal's: odd streams, `uv run`, an open cluster, Windows."""

import shutil
import subprocess
import sys

import pytest

import coseed
from coseed.runtime.engines.ray import session
from tests.processes import COSEED, ROOT, Command

ODD_STREAMS = """
import sys, threading
from contextlib import redirect_stderr, redirect_stdout
from coseed.runtime import run
from tests.runtime.toys import expected_total, toy_job

class Tee:
    def __init__(self): self.text = ""
    def write(self, text): self.text += text
    def flush(self): pass

def chatter():
    for stream in (sys.stdout, sys.stderr) * 3:
        print("an agent's words", file=stream, flush=True)

threading.excepthook = lambda report: print(report, file=sys.__stdout__)
closed = open("/dev/null", "w")
closed.close()
out, err = eval(sys.argv[1])
with redirect_stdout(out), redirect_stderr(err):
    assert run(toy_job(agent={1: chatter})).result["total"] == expected_total()
print(["an agent's words" in stream.text for stream in (out, err) if isinstance(stream, Tee)])
"""


@pytest.mark.parametrize(("streams", "heard"), [("Tee(), Tee()", [True, True]), ("None, closed", [])])
def test_ray_runs_whatever_stands_for_the_standard_streams(streams, heard):
    with Command([sys.executable, "-c", ODD_STREAMS, streams], cwd=ROOT) as command:
        assert (command.finish(), command.output) == (0, f"{heard}\n"), command.errors


def test_the_command_and_its_workers_run_with_the_standard_descriptors_closed(tmp_path):
    small = ["--engine=local", "--arm=common", "--set=horizon=5", "--set=replicas=2", "--set=runtime.teams=2"]
    closing = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    with Command([*closing, *COSEED, "run", "ts-marl", *small, "--json", "--out", tmp_path]) as command:
        assert command.finish() == 0
    assert coseed.open_results(tmp_path)["common"].summary["restarts"] == 0


RAY_FIRST = """
import ray
from ray._private.runtime_env.uv_runtime_env_hook import _get_uv_run_cmdline
import coseed
from coseed.runtime import run
from tests.runtime.toys import expected_total, toy_job

assert _get_uv_run_cmdline()
with coseed.ray_session():
    assert not ray.get_runtime_context().runtime_env
    assert run(toy_job()).result["total"] == expected_total()
"""


def test_ray_may_be_imported_first_under_uv_run(tmp_path):
    """Ray knows `uv run` by an ancestor's command line, which a shell of that name gives as well."""
    (tmp_path / "uv").symlink_to(shutil.which("sh"))
    (tmp_path / "run").write_text(f'"{sys.executable}" "$@" || exit 1')
    (tmp_path / "script.py").write_text(RAY_FIRST)
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "mine"\nversion = "0"\n')
    hook = "ray._private.runtime_env.uv_runtime_env_hook.hook"
    env = {"PYTHONPATH": str(ROOT), "RAY_RUNTIME_ENV_HOOK": hook}
    with Command([tmp_path / "uv", "run", "script.py"], env, cwd=tmp_path) as command:
        assert command.finish() == 0, command.errors


READ_AT_IMPORT = """
import os
read, get = set(), os._Environ.__getitem__
os._Environ.__getitem__ = lambda self, name: read.add(name) or get(self, name)
import ray
print(*read)
"""


def test_no_setting_depends_on_a_variable_that_ray_reads_at_import():
    read = set(subprocess.check_output([sys.executable, "-c", READ_AT_IMPORT], text=True).split())
    ours = {name for name in [*session._EMBEDDED, "RAY_USAGE_STATS_ENABLED"] if name.startswith("RAY_")}
    assert read & ours == {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"}  # for Ray's other processes; here, ENABLE_RAY_CLUSTER


OPEN_CLUSTER = """
import os
from tests.processes import loopback_cluster
from coseed.runtime import InputError, ray_session

with loopback_cluster(tokens=False) as cluster:
    os.environ["RAY_AUTH_MODE"] = "token"
    for forget in ("RAY_AUTH_TOKEN", "RAY_AUTH_MODE"):
        try:
            with ray_session(cluster.address):
                pass
        except InputError as error:
            print(error)
        del os.environ[forget]
    os.environ["RAY_AUTH_MODE"] = "disabled"
    with ray_session(cluster.address):
        print("attached")
"""


def test_a_cluster_without_authentication_is_refused_with_the_setting_that_attaches(tmp_path):
    with Command([sys.executable, "-c", OPEN_CLUSTER], {"HOME": str(tmp_path)}, cwd=ROOT) as command:
        assert command.finish() == 0, command.errors
    with_token, without, attached = command.output.splitlines()
    assert "no authentication" in with_token and "RAY_AUTH_MODE=disabled" in with_token
    assert (without, attached) == (with_token, "attached")


@pytest.mark.parametrize("windows", ["sys.platform = 'win32'", "sys.modules.update(fcntl=None, resource=None)"])
def test_windows_gets_one_sentence_that_points_to_wsl(tmp_path, windows):
    def errors(*arguments):
        ended = subprocess.run(
            [sys.executable, *arguments], env={"PYTHONPATH": tmp_path}, capture_output=True, text=True
        )
        assert ended.returncode == 1
        return ended.stderr.splitlines()

    (tmp_path / "sitecustomize.py").write_text(f"import sys; {windows}")
    (sentence,) = errors("-m", "coseed", "run", "ts-marl")
    assert "WSL" in sentence
    assert errors(shutil.which("coseed", path=f"{sys.prefix}/bin"), "--help") == [sentence]
    assert errors("-c", "import coseed.runtime")[-1] == f"ImportError: {sentence}"
