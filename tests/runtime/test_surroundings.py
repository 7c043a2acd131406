"""Runs in processes that differ from a terminal's: odd streams, `uv run`, no Ray, an open cluster, Windows."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.version import Version

import coseed
from coseed.runtime.engines.ray import session
from tests.processes import ROOT, Command

ODD_SCRIPT = """
import sys, threading
from contextlib import redirect_stderr, redirect_stdout
import ray  # before coseed could set anything
from ray._private.runtime_env.uv_runtime_env_hook import _get_uv_run_cmdline
import coseed
from coseed.runtime import run
from tests.runtime.toys import expected_total, toy_job

def chatter():
    for stream in (sys.stdout, sys.stderr) * 3:
        print("an agent's words", file=stream, flush=True)

assert _get_uv_run_cmdline() and coseed.__file__.startswith(sys.argv[1])
threading.excepthook = lambda report: print(report, file=sys.__stdout__)
closed = open("/dev/null", "w")
closed.close()
with redirect_stdout(None), redirect_stderr(closed), coseed.ray_session():
    assert not ray.get_runtime_context().runtime_env
    assert run(toy_job(agent={1: chatter})).result["total"] == expected_total()
"""


def test_ray_runs_under_uv_run_without_standard_streams_and_with_coseed_only_beside_the_script(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (packages,) = tmp_path.glob("bare/lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))  # whose own .pth files are not read
    (tmp_path / "coseed").symlink_to(os.path.dirname(coseed.__file__))
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    (tmp_path / "script.py").write_text(ODD_SCRIPT)
    # Ray knows `uv run` by an ancestor's command line, which a shell of that name gives as well.
    (tmp_path / "uv").symlink_to(shutil.which("sh"))
    (tmp_path / "run").write_text(f'"{tmp_path}/bare/bin/python" "$@" || exit 1')
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "mine"\nversion = "0"\n')
    hook = {"RAY_RUNTIME_ENV_HOOK": "ray._private.runtime_env.uv_runtime_env_hook.hook"}
    with Command([tmp_path / "uv", "run", "script.py", tmp_path], hook, cwd=tmp_path) as command:
        assert (command.finish(), command.output) == (0, ""), command.errors


@pytest.fixture(scope="module")
def without_ray(tmp_path_factory):
    """The interpreter of an environment that has all of this one's packages but Ray."""
    venv.create(folder := tmp_path_factory.mktemp("venv"), symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if package.name.partition("-")[0] != "ray":
            (packages / package.name).symlink_to(package)
    return ["env", "-u", "PYTHONPATH", folder / "bin/python"]  # that may hold another Ray


def test_local_workers_and_the_report_need_neither_ray_nor_standard_descriptors(tmp_path, without_ray):
    small = ["--engine=local", "--arm=common", "--set=horizon=5", "--set=replicas=2", "--set=runtime.teams=2"]
    closing = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    arguments = ["-m", "coseed", "run", "ts-marl", *small, "--json", "--out", tmp_path]
    with Command([*closing, *without_ray, *arguments]) as command:
        assert command.finish() == 0
    assert coseed.open_results(tmp_path)["common"].summary["restarts"] == 0
    assert (tmp_path / "report.html").exists()


NO_RAY = """
import sys, coseed, coseed.switching
from tests.intervals import LOCK_IN

for module in (coseed, coseed.runtime, coseed.switching):
    for name in module.__all__:
        getattr(module, name)
assert coseed.solve("ts-marl")["optimal_cost"] > 0
study = LOCK_IN | {"episodes": 3, "replicas": 2}
coseed.switching.optimal_policy(study)
coseed.run(study, engine="local", arms=["default"], out=sys.argv[1])
assert coseed.report(sys.argv[1]).exists()
try:
    with coseed.ray_session():
        pass
except coseed.InputError as error:
    print(error)
"""


def test_without_ray_everything_else_works_and_asking_for_it_gets_one_sentence(tmp_path, without_ray):
    with Command([*without_ray, "-c", NO_RAY, tmp_path / "out"], cwd=ROOT) as script:
        assert script.finish() == 0, script.errors
    with Command([*without_ray, "-m", "coseed", "run", "ts-marl", "--out", tmp_path / "refused"]) as command:
        assert command.finish() == 2
    (sentence,) = script.output.splitlines()
    assert "Ray is not installed" in sentence and "--engine local" in sentence
    assert command.errors == f"error: {sentence}\n"
    assert not (tmp_path / "refused").exists()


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


PUBLIC_NAMES_ONLY = """
import pkgutil, sys
from coseed.runtime import Settings, run
from coseed.runtime.engines.ray import compat
from tests.runtime.toys import expected_total, toy_job

compat.resolve_name = lambda name: pkgutil.resolve_name(name.replace("ray._", "ray._moved_"))
assert run(toy_job(agents=0), Settings(address=sys.argv[1])).result["total"] == expected_total(agents=0)
print("attached")
"""
OPEN_CLUSTER = """
import os, subprocess, sys
from tests.processes import loopback_cluster
from coseed.runtime import InputError, ray_session

with loopback_cluster(tokens=False) as cluster:
    os.environ["RAY_AUTH_MODE"] = "token"
    for forget in ("RAY_AUTH_TOKEN", "RAY_AUTH_MODE"):
        try:
            with ray_session(cluster.address):
                print("attached")
        except InputError as error:
            print(error)
        del os.environ[forget]
    os.environ["RAY_AUTH_MODE"] = "disabled"
    with ray_session(cluster.address):
        print("attached", flush=True)
    subprocess.run([sys.executable, "-c", sys.argv[1], cluster.address], check=True)
"""


def test_an_open_cluster_is_refused_with_the_setting_that_attaches_and_attaching_needs_no_private_name(tmp_path):
    with Command([sys.executable, "-c", OPEN_CLUSTER, PUBLIC_NAMES_ONLY], {"HOME": str(tmp_path)}, cwd=ROOT) as command:
        assert command.finish() == 0, command.errors
    with_token, without, *attached = command.output.splitlines()
    assert "no authentication" in without and "RAY_AUTH_MODE=disabled" in without
    ignores_tokens = Version(version("ray")) < Version("2.61")  # an older open cluster may let a token's holder in
    assert with_token == without or (ignores_tokens and with_token == "attached")
    assert attached == ["attached"] * 2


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
