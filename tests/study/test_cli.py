"""The commands, as a user runs them."""

import json
import subprocess
import sys

import pytest

import coseed

SMALL = ["--set", "horizon=50", "--set", "replicas=3", "--set", "record.disagreement=false", "--engine", "local"]
# Exits with 99 if the command has loaded one of the modules named in its first argument.
WITHOUT = """
import atexit, os, sys
unwanted = set(sys.argv.pop(1).split())
atexit.register(lambda: unwanted & set(sys.modules) and os._exit(99))
from coseed.cli import main
main()
"""


@pytest.fixture
def command(tmp_path):
    def run(*arguments, without=""):
        line = [sys.executable, "-c", WITHOUT, without, *arguments]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_a_preset_is_a_file_to_edit_solve_and_run(command, tmp_path):
    assert "ts-marl" in command("presets").stdout
    (tmp_path / "my.toml").write_text(command("presets", "ts-marl").stdout)
    assert "optimal cost: 0.669113877339063" in command("solve", "my.toml").stdout
    assert strict_json(command("solve", "my.toml", "--json").stdout) == coseed.solve("ts-marl")

    table = command("run", "my.toml", *SMALL, without="ray")
    assert (table.returncode, table.stderr) == (0, "")
    assert "independent-observed" in table.stdout

    again = command("run", "my.toml", *SMALL, "--arm", "common", "--set", "diverge_at=3", "--json")
    (arm,) = strict_json(again.stdout)["arms"]
    assert arm.keys() >= {"name", "optimal_cost", "diverged", "disagreed", "digest", "seconds", "processes"}
    assert arm["regret"].keys() >= {"mean", "median", "ci95", "mean_finite"}
    assert (arm["diverged"], arm["excess"]["mean"]) == (3, None)
    assert [len(coseed.open_results(tmp_path / "results" / name).arms) for name in ("my", "my-2")] == [3, 1]


@pytest.mark.parametrize(
    ("arguments", "message", "without"),
    [
        (["run", "ts-marl", "--set", "learner.prior=1"], "learner.prior: unknown key", "ray numba scipy matplotlib"),
        (["run", "ts-marl", "--set", "unknown.R=-1"], "unknown.R: it is not positive definite", "ray numba"),
        (["run", "ts-marl", "--set", "known.0.B=0"], "not stabilizable", "ray"),
        (["run", "ts-marl", "--engine", "fast"], "runtime.engine", "ray"),
        (["run", "ts-marl", "--arm", "comon"], "Did you mean 'common'", "ray"),
        (["solve", "missing.toml", "--json"], "missing.toml: there is no such file", "ray"),
        (["presets", "none"], "no such preset", "ray"),
        (["resume", "."], "not a results folder", "ray"),
    ],
    ids=str,
)
def test_bad_input_gives_status_2_and_one_line_before_ray_starts(command, tmp_path, arguments, message, without):
    refused = command(*arguments, without=without)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)
    assert message in refused.stderr
    assert list(tmp_path.iterdir()) == []


def test_help_loads_nothing_heavy(command):
    shown = command("--help", without="ray numba numpy scipy matplotlib pydantic")
    assert shown.returncode == 0
    assert all(name in shown.stdout for name in ("run", "solve", "resume", "presets"))
