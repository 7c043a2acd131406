"""A study runs its own modules, as their files are now, on every engine."""

import os
import py_compile
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest

import coseed
from coseed import InputError

STUDY = """
kind = "lq"
horizon = 4
replicas = 2
unknown = { A = 0.5, B = 1 }
learner = { name = "agent:Agent" }
record = { trace = [0] }
runtime = { engine = "local", batch = 1 }
"""
AGENT = """
import coseed
{top}

class Agent(coseed.PlainAgent):
    def act(self, step, x1, x):
        {inside}
        return {value}
"""
# How the agent gets at its input, and the file that holds it.
WAYS = {
    "itself": ("PUSH = 0", "pass", "PUSH", "agent.py"),
    "at the top": ("from params import PUSH", "pass", "PUSH", "params.py"),
    "inside act": ("", "import params", "params.PUSH", "params.py"),
    "from a package": ("", "from kit import PUSH", "PUSH", "kit/values.py"),
    "from a bare folder": ("", "from bare.deep import values", "values.PUSH", "bare/deep/values.py"),
    "by a computed name": ("import importlib", "p = importlib.import_module('par' + 'ams')", "p.PUSH", "params.py"),
    "along its own path": (
        "import os, sys; sys.path.insert(0, os.path.dirname(__file__) + '/lib'); import extra",
        "pass",
        "extra.PUSH",
        "lib/extra.py",
    ),
}
ENGINES = {"local": {}, "workers": {"runtime.teams": 2}, "ray": {"runtime.engine": "ray", "runtime.teams": 1}}


def write(folder, way, push):
    """Every version of a file has the same size and time, and the first leaves a .pyc."""
    top, inside, value, holder = WAYS[way]
    files = {holder: "PUSH = 0", "agent.py": AGENT.format(top=top, inside=inside, value=value), "study.toml": STUDY}
    for name, text in (files | {"kit/__init__.py": "from .values import PUSH"}).items():
        file, is_new = folder / name, not (folder / name).exists()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text.replace("PUSH = 0", f"PUSH = {push}"))
        os.utime(file, (1e9, 1e9))
        if is_new and file.suffix == ".py":
            py_compile.compile(file)
    return folder / "study.toml"


def pushed(study, changes=None):
    (arm,) = coseed.run(study, set=changes)
    return np.unique(arm["trace_u"]).item()


def stop(share):
    raise KeyboardInterrupt


@pytest.fixture
def imports(tmp_path, monkeypatch):
    """Imports as the user's script would."""
    monkeypatch.syspath_prepend(tmp_path / "a")
    yield import_module
    for name in ("agent", "params"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("way", "engine"), [*((way, engine) for way in WAYS for engine in ("local", "ray")), ("inside act", "workers")]
)
def test_each_study_runs_its_own_current_modules_and_leaves_none(way, engine, tmp_path, request):
    if engine == "ray":
        request.getfixturevalue("reused_actors")
    path, changes = list(sys.path), ENGINES[engine]
    first = coseed.load(write(tmp_path / "a", way, 1))
    assert pushed(first, changes) == 1
    if engine != "workers":  # which are new in each run
        assert pushed(write(tmp_path / "b", way, 2), changes) == 2
        write(tmp_path / "a", way, 3)
        assert pushed(first, changes) == 3
    assert sys.path == path
    assert not {"agent", "params", "kit", "bare", "extra"} & set(sys.modules)


@pytest.mark.parametrize("way", WAYS)
def test_resume_refuses_an_edit_however_the_module_is_imported(way, tmp_path, blank_report):
    with pytest.raises(KeyboardInterrupt):
        coseed.run(write(tmp_path, way, 1), out=tmp_path / "out", progress=stop)
    write(tmp_path, way, 2)
    with pytest.raises(InputError, match=f"{WAYS[way][3]}: it was changed"):
        coseed.resume(tmp_path / "out")
    write(tmp_path, way, 1)
    assert (coseed.resume(tmp_path / "out")["default"]["trace_u"] == 1).all()


READERS = {
    "on import": ("PUSH = np.loadtxt(FILE)", "PUSH"),
    "in act": ("", "float(FILE.read_text())"),
}


def write_reader(folder, top, inside, value):
    folder.mkdir()
    top = f"import pathlib, numpy as np\nFILE = pathlib.Path(__file__).with_name('push.txt')\n{top}"
    files = {"agent.py": AGENT.format(top=top, inside=inside, value=value), "study.toml": STUDY, "push.txt": "1"}
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / "study.toml"


@pytest.mark.parametrize(("way", "engine"), [("on import", "local"), ("in act", "local"), ("in act", "ray")])
def test_resume_refuses_an_edit_to_a_file_that_the_code_reads(
    way, engine, tmp_path, monkeypatch, reused_actors, blank_report
):
    top, value = READERS[way]
    with pytest.raises(KeyboardInterrupt):
        coseed.run(write_reader(tmp_path / "a", top, "", value), set=ENGINES[engine], out=tmp_path / "o", progress=stop)
    monkeypatch.chdir(moved := (tmp_path / "a").rename(tmp_path / "b"))
    (moved / "push.txt").write_text("2")
    with pytest.raises(InputError, match=r"b/push\.txt: it was changed"):
        coseed.resume(tmp_path / "o")
    (moved / "push.txt").write_text("1")
    results = coseed.resume(tmp_path / "o")
    assert (results["default"]["trace_u"] == 1).all()
    assert list(results.study["data"]) == ["push.txt"]


def test_a_file_that_the_code_also_writes_does_not_stop_a_resume(tmp_path, blank_report):
    study = write_reader(tmp_path / "a", "FILE.read_text()", "FILE.write_text(FILE.read_text() + '1')", "1")
    with pytest.raises(KeyboardInterrupt):
        coseed.run(study, out=tmp_path / "out", progress=stop)
    assert (coseed.resume(tmp_path / "out")["default"]["trace_u"] == 1).all()


def test_an_edit_during_a_run_does_not_reach_it(tmp_path):
    study = write(tmp_path, "inside act", 1)
    (tmp_path / "agent.py").write_text(
        AGENT.format(top="", inside="open(__file__.replace('agent', 'params'), 'w').close()", value="push()")
        + "def push():\n    import params\n    return params.PUSH"
    )
    assert pushed(study) == 1


def test_the_scripts_own_modules_are_neither_run_nor_disturbed(tmp_path, imports):
    study = write(tmp_path / "a", "at the top", 1)
    mine = {name: imports(name) for name in ("agent", "params")}
    assert pushed(write(tmp_path / "b", "at the top", 2)) == 2
    write(tmp_path / "a", "at the top", 3)
    with pytest.warns(UserWarning, match=r"params\.py: PUSH differs.* runs the file"):
        assert pushed(study) == 3
    assert {name: sys.modules[name] for name in mine} == mine
    assert mine["params"].PUSH == 1


def test_a_class_that_is_passed_runs_as_it_is_and_is_not_resumed_as_another(tmp_path, imports):
    study = write(tmp_path / "a", "itself", 1)
    passed = {"learner.name": imports("agent").Agent}
    assert pushed(study, passed) == 1
    write(tmp_path / "a", "itself", 2)
    with pytest.warns(UserWarning, match=r"agent\.py: PUSH differs"):
        assert pushed(study, passed) == 1
        with pytest.raises(KeyboardInterrupt):
            coseed.run(study, set=passed, out=tmp_path / "out", progress=stop)
        with pytest.raises(InputError, match=r"agent\.py: it was changed"):
            coseed.resume(tmp_path / "out")


@pytest.mark.parametrize("passed", [False, True])
def test_a_function_that_is_pickled_by_its_name_reaches_the_actors(tmp_path, imports, reused_actors, passed):
    study = write(tmp_path / "a", "itself", 1)
    top = "import functools, random\n@functools.cache\ndef push(): return 4"
    (tmp_path / "a/agent.py").write_text(AGENT.format(top=top, inside="pass", value="push()"))
    assert pushed(study, ENGINES["ray"] | ({"learner.name": imports("agent").Agent} if passed else {})) == 4


def test_a_module_from_elsewhere_on_the_path_is_current_too(tmp_path, imports):
    (tmp_path / "study.toml").write_text(STUDY)
    for push in (1, 2):
        write(tmp_path / "a", "at the top", push)
        assert pushed(tmp_path / "study.toml") == push


def test_a_driver_is_tabulated_anew_after_an_edit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment = {"transitions": np.ones((1, 2, 1)), "costs": [[1, 5]], "horizon": 1}
    team = {"agents": [{"name": "mine", "policy": "driver:Driver"}]}
    study = coseed.load(
        {"kind": "switching", "episodes": 1, "replicas": 1, "environment": environment, "teams": [team]}
    )
    for action, cost in enumerate([1, 5]):
        (tmp_path / "driver.py").write_text(f"class Driver:\n def act(self, state, rng): return {action}")
        assert coseed.solve(study)["optimal_cost"] == cost


SCRIPT = """
import coseed, params

def pushed(changes):
    print(coseed.run("study.toml", set=changes)["default"]["trace_u"].max())

class Mine(coseed.PlainAgent):
    def act(self, step, x1, x):
        import late
        return late.PUSH

params.PUSH = 7
pushed({})
for push in (8, 9):
    open("late.py", "w").write(f"PUSH = {push}")
    pushed({"learner.name": Mine})
"""


def test_a_script_may_set_a_variable_of_an_unedited_module_and_pass_a_class_of_its_own(tmp_path):
    write(tmp_path, "at the top", 1)
    (tmp_path / "script.py").write_text(SCRIPT)
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path).split() == [b"7.0", b"8.0", b"9.0"]
