"""Runs everything in examples/."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import coseed
from coseed.runtime import Settings, run

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"


def excess(arm):
    return arm.summary["excess"]["median"]


def pendulums_stand_on_both_engines(names):
    angles = names["outcome"].result["angles"]
    assert abs(angles).max() < 0.02
    assert len(names["outcome"].processes) == 4
    np.testing.assert_array_equal(run(names["job"], Settings(engine="local")).result["angles"], angles)


def the_team_beats_selfish_agents(names):
    assert 5 * excess(names["results"]["team"]) < excess(names["results"]["selfish"])


def the_switcher_learns(names):
    optimal, learned = names["team"]["optimal_cost"], names["arm"]["last_cost"].mean()
    assert 0 <= learned - optimal < (min(names["team"]["alone"].values()) - optimal) / 5


CHECKS = {
    "switching_driver.py": the_switcher_learns,
    "switching_frozenlake.py": the_switcher_learns,
    "pendulums.py": pendulums_stand_on_both_engines,
    "batched_agent.py": the_team_beats_selfish_agents,
}
MODULES = {"my_agent.py", "two_tanks.py"}  # run by a study file


@pytest.mark.parametrize("name", sorted({path.name for path in EXAMPLES.glob("*.py")} - MODULES))
def test_script(name, reused_actors, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(EXAMPLES / name), run_name="example")
    printed = capsys.readouterr().out
    assert printed
    assert not re.search(r"\b(nan|inf)\b", printed)
    if name in CHECKS:
        CHECKS[name](names)


@pytest.mark.slow
def test_my_agent_learns():
    (arm,) = coseed.run(EXAMPLES / "my_agent.toml", engine="local", arms=["mine"])
    assert arm.summary["diverged"] == arm.summary["disagreed"] == 0
    half = arm["excess"][:, np.searchsorted(arm["steps"], arm["steps"][-1] // 2)]
    assert np.median(arm["excess"][:, -1] - half) < 0.1 * np.median(half)


def test_the_two_tanks_are_held_as_well_as_by_the_yardstick():
    (arm,) = coseed.run(EXAMPLES / "two_tanks.toml", engine="local", set={"replicas": 5})
    half = np.searchsorted(arm["steps"], arm["steps"][-1] // 2)
    ours, theirs = (arm[name][:, -1] - arm[name][:, half] for name in ("cost", "yardstick_cost"))
    assert np.median(ours / theirs) < 1.05
    assert abs(arm["trace_x"][0, -500:].mean(axis=0) - 1).max() < 0.005


@pytest.mark.slow
def test_notebook(reused_actors):
    names = {"__name__": "__main__"}
    for cell in json.loads((EXAMPLES / "tour.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["apart"].summary["processes"] == 4
    assert names["apart"].summary["digest"] == names["results"]["mine"].summary["digest"]
    assert excess(names["results"]["ts-marl"]) < excess(names["results"]["mine"])
