"""Agents that are programs: what they are told, what they may answer, and how they end."""

import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import coseed
from coseed.errors import AgentError, InputError, would_recur
from coseed.runtime import Settings, programs, run
from coseed.runtime.wire.codec import decode
from tests.processes import ROOT, Command, wait_until

PUPPET = [sys.executable, str(Path(__file__).with_name("puppet.py"))]
PAGE = (ROOT / "docs/reference/protocol.md").read_text(encoding="utf-8")
SCALAR = {"kind": "lq", "horizon": 3, "replicas": 1, "unknown": {"A": 0.5, "B": 1, "x0": 1}}
KINDS = ("drop", "delay", "restart", "skip", "reseed", "roundoff")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """Studies that are dicts start their programs here, so that any that are left can be found."""
    monkeypatch.chdir(tmp_path)


def left_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(folder) and process != psutil.Process() and "puppet" in str(process.cmdline()):
                found.append(process)
    return found


def puppet(study=SCALAR, deadline=60, **options):
    learner = {**study.get("learner", {}), "command": PUPPET, "options": options}
    return study | {"learner": learner, "runtime": {"engine": "local", "deadline": deadline}}


def once(study, engine="local", **settings):
    """The one batch alone, without the checks that start further copies."""
    study = coseed.load(study)
    spec = study.arms[0].spec
    job = study.family.prepare(spec, study.context).job(range(spec.replicas))
    return run(job, Settings(engine=engine, **settings)).result


def frames(file):
    data = Path(file).read_bytes()
    while data:
        end = 4 + int.from_bytes(data[:4], "little")
        yield data[:end]
        data = data[end:]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = shutil.copytree(ROOT / "examples/programs", tmp_path_factory.mktemp("examples") / "with space")
    subprocess.run(["cc", "-Wall", "-Werror", "-ffp-contract=off", "-o", "pi", "pi.c"], cwd=folder, check=True)
    return folder


def test_the_c_agent_has_the_bits_of_its_twin_under_every_fault(examples):
    setpoint = [{"at": 1, "value": [1, 2]}, {"at": 20, "value": [0, -1]}]
    known = {"A": [[0.9, 0], [0, 0.5]], "B": [[1, 0], [0, 1]], "setpoint": setpoint, "input_limits": [-1, 1]}
    faults = [{"kind": kind, "agent": [1, 2], "rate": 0.1} for kind in KINDS]
    changes = {"agents": [], "known": [known], "horizon": 40, "replicas": 5, "seeds.sampler": "stream"}
    study = coseed.load(examples / "study.toml", changes | {"faults": faults, "runtime.engine": "local"})
    (c,) = coseed.run(study, arms=["c"], set={"runtime.batch": 3})
    (twin,) = coseed.run(study, arms=["python"])
    assert c.summary["digest"] == twin.summary["digest"]
    assert c.spec.learner.name == "program"
    assert not np.array_equal(once(coseed.load(study, {"faults": []}))["hash"], c["hash"])


def test_the_javascript_agent_learns_the_model(examples):
    faults = [{"kind": "restart", "agent": 1, "at": 5}, {"kind": "delay", "agent": 1, "rate": 0.1}]
    changes = {"horizon": 300, "replicas": 4, "faults": faults, "agents.options.probing": 8}
    (arm,) = coseed.run(examples / "study.toml", arms=["c"], engine="local", set=changes)
    np.testing.assert_allclose(arm["model"], np.tile([1.01, 0.5], (4, 1, 1)), atol=0.12)
    a, b = arm["model"][:, 0].T
    p = np.array([max(np.roots([b * b, 1 - a * a - b * b, -1])) for a, b in arm["model"][:, 0]])
    np.testing.assert_allclose(arm["gain"][:, 0, 0], -a * b * p / (1 + b * b * p))


def listed_bytes(block):
    return bytes.fromhex("".join(line.split("  ")[0] for line in block.splitlines()))


def test_the_page_shows_the_true_bytes():
    request, answer = map(listed_bytes, re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL))
    study = SCALAR | {"horizon": 1, "record": {"trace": [0]}}
    result = once(puppet(study, log="log", step=f"os.write(1, {answer!r}); sys.stdin.read(); sys.exit()"))
    assert list(frames("log"))[1] == request
    assert result["trace_u"].item() == -0.5


def test_a_program_is_told_what_the_page_lists_and_no_more():
    unknown = {"A": 0.123456, "B": 0.654321, "x0": 1}
    setpoint = [{"at": 1, "value": 3}, {"at": 3, "value": 4}]
    known = {"A": 0.9, "B": [[1, 2]], "A1": 0.25, "offset": 0.5, "setpoint": setpoint, "input_limits": [-7, 8]}
    agent = {"agent": 2, "command": PUPPET, "options": {"log": "log", "K": np.eye(2)}}
    study = SCALAR | {"horizon": 4, "unknown": unknown, "known": [known], "agents": [agent], "record": {"trace": [0]}}
    study |= {"learner": {"prior_mean": 0.75}, "faults": [{"kind": "delay", "agent": 2, "at": 2}]}
    result = once(puppet(study, step="answer['u'] = [request['step'] / 8]"))
    start, *steps = (decode(frame[4:]) for frame in frames("log"))
    for request in (start, steps[0]):
        table = PAGE.split(f"## `{request['type']}`\n")[1].split("\n## ")[0]
        assert {"type", *re.findall(r"`(\w+)`", "".join(re.findall(r"\n\|[^|]*", table)))} == request.keys()
    assert not any(np.float64(unknown[key]).tobytes() in Path("log").read_bytes() for key in "AB")
    assert start["whole"]["A"].tolist() == [[1, 0, 0.25], [1, 1, 0.9]]
    assert (start["whole"]["inputs"], start["own"]["inputs"], start["own"]["B"].tolist()) == ((1, 2), 2, [[1, 2]])
    assert start["input_limits"].tolist() == [[-7, -7], [8, 8]]
    assert start["prior_mean"].tolist() == [[0.75, 0.75]]
    assert start["options"]["K"].tolist() == [[1, 0], [0, 1]]
    assert [(step["setpoint"].item(), step["drive"].item()) for step in steps] == [(3, 0.5)] * 2 + [(4, 0.5)] * 2
    _, j, values = start["whole"]["setpoint"].T
    assert values @ np.hstack([1, *map(steps[3]["signals"].get, start["signals"])])[j.astype(int)] == 4
    assert [[move["step"] for move in step["moves"]] for step in steps] == [[], [], [1, 2], [3]]
    x, u, move = result["trace_x"][0], result["trace_u"][0], steps[2]["moves"][1]
    assert [step["x"].item() for step in steps] == x[[0, 0, 2, 3], 1].tolist()
    assert [move[key].item() for key in ("x1", "u1", "next_x1")] == [x[1, 0], u[1, 0], x[2, 0]]


def test_programs_disagree_if_their_seeds_do():
    study = SCALAR | {"known": [{"A": 0.5, "B": 1}], "seeds": {"mode": "common"}}
    study = puppet(study, start="answer |= {'normals': 2, 'gain': None}", step="answer['gain'] = request['normals']")
    arms = coseed.run(study | {"sweep": {"seeds.mode": ["common", "independent"]}})
    assert [arm.summary["disagreed"] for arm in arms] == [0, 1]


def test_frames_may_be_larger_than_a_pipe():
    study = {**SCALAR, "replicas": 20_000, "horizon": 2}
    assert len(once(puppet(study, step="answer['u'] = request['x']"))["hash"]) == 20_000


@pytest.mark.parametrize(
    ("request_type", "deed", "message"),
    [
        ("step", "sys.exit(3)", "at step 1: .* exited with status 3"),
        ("step", "os.kill(os.getpid(), 9)", r"was ended by signal 9 \(Killed"),
        ("step", "os.close(1); time.sleep(300)", "closed its standard output"),
        ("step", "os.write(1, b'\\x20\\0\\0\\0\\x81'); sys.exit()", "exited with status 0"),
        ("start", "print('Hello, world', flush=True)", "while being built: .* wrote b'Hello, world.*standard error"),
        ("step", "os.write(1, b'1\\n')", r"wrote b'1\\n"),
        ("step", "os.write(1, b'\\1\\0\\0\\0\\x80done')", "wrote b'done.* after its answer"),
        ("step", "answer = b'\\x81\\xc1'", "sent a frame that is not a message"),
        ("step", "answer['u'] = [[1, 2]]", r"u = the shape \(1, 2\). It must be real numbers of shape \(1, 1\)"),
        ("step", "answer['gain'] = [[1], 2]", "answered with gain = "),
        ("step", "answer['model'] = [1]", r"model = the shape \(1,\)"),
        ("step", "answer['step'] = 1", "at step 2: .* with the step 1, but was sent the step 2"),
        ("step", "del answer['u']", "without the key 'u'"),
        ("step", "answer['gian'] = 1", "the unknown key 'gian'"),
        ("step", "answer = {'error': 'no sensor'}", "reported an error: no sensor"),
        ("start", "answer = {'version': 2, 'new': 1}", "with the version 2, but was sent the version 1"),
        ("start", "answer['normals'] = -1", "asked for -1 normals"),
        ("restart", "pass", "answered the request 'restart' with nil"),
    ],
)
def test_a_faulty_program_is_explained_and_leaves_nothing(request_type, deed, message, tmp_path, monkeypatch):
    if "sleep" in deed:
        monkeypatch.setattr(programs, "GRACE_SECONDS", 0.2)
    faults = [{"kind": "restart", "agent": 1, "at": 2}] * (request_type == "restart")
    deeds = {request_type: f"leave_children() if {'close' not in deed} else 0; os.write(2, b'last words'); {deed}"}
    with pytest.raises(AgentError, match=f"(?s)agent 1 failed.*{message}.*ends with:\n(last words)+$"):
        once(puppet(SCALAR | {"faults": faults}, **deeds))
    wait_until(lambda: not left_in(tmp_path), 5)  # the supervisor itself may still be on its way out


def test_a_program_that_hangs_is_waited_for_once(capfd):
    with pytest.raises(AgentError, match=r"(?s)gave no answer within 1.8 s.*flush.*ends with:\nthinking$") as caught:
        coseed.run(puppet(deadline=2, step="os.write(2, b'thinking'); time.sleep(300)"))
    assert capfd.readouterr().err == "thinking"
    assert not would_recur(caught.value)


def test_the_other_programs_end_in_order_when_one_fails(tmp_path):
    study = SCALAR | {"known": [{"A": 0.5, "B": 1}], "agents": [{"agent": 2, "options": {"step": "1 / 0"}}]}
    with pytest.raises(AgentError, match="ZeroDivisionError") as kept:
        once(puppet(study, start="leave_children()", end="open('ended', 'w')"))
    assert kept.tb and Path("ended").exists()
    wait_until(lambda: not left_in(tmp_path), 5)


@pytest.mark.parametrize(("engine", "transport"), [("local", "socket"), ("ray", "socket"), ("ray", "ray")])
def test_a_program_has_ended_in_order_when_its_run_returns(engine, transport, reused_actors):
    study = puppet(save="answer = {'state': 1}", end="time.sleep(0.2); open('ended', 'w')")
    once(study, engine=engine, transport=transport, checkpoint_every=1e-9)
    assert Path("ended").exists()


def test_nothing_outlives_a_driver_that_is_killed(tmp_path):
    deed = "leave_children(); open('stuck', 'w'); time.sleep(300)"
    request = {"type": "start", "replicas": 1, "own": {"inputs": 1}, "options": {"start": deed}}
    script = "from coseed.runtime import programs as p; p.GRACE_SECONDS = 0.1; "
    script += f"p.Program(p.Command({PUPPET!r}, '.', {{}}, 300)).ask({request!r})"
    with Command([sys.executable, "-c", script]) as driver:
        wait_until(Path("stuck").exists)
        assert len(left_in(tmp_path)) == 5  # the driver, the supervisor, the program and its two children
        driver.process.kill()
        wait_until(lambda: not left_in(tmp_path), 20)


def test_a_program_that_mixes_its_rows_is_stopped():
    with pytest.raises(AgentError, match=r"puppet\.py` acts differently for one replica in two different batches"):
        coseed.run(puppet(step="answer['u'] = list(range(rows))"))


def interrupt(share):
    if share > 0.5:
        raise KeyboardInterrupt


def test_resume_goes_on_from_a_checkpoint_of_the_same_program(examples, blank_report):
    changes = {"agents": [], "known.count": 1, "horizon": 20, "runtime.engine": "local"}
    folder = shutil.copytree(examples, "copy")
    study = coseed.load(Path(folder, "study.toml"), changes)
    with pytest.raises(KeyboardInterrupt):
        coseed.run(study, arms=["c"], out="out", set={"runtime.checkpoint_every": 1e-9}, progress=interrupt)
    assert list(Path("out").rglob("*.checkpoint"))
    built = Path("copy/pi").read_bytes()
    Path("copy/pi").write_bytes(built + b" ")
    with pytest.raises(InputError, match="copy/pi: it was changed after the run began"):
        coseed.resume("out")
    Path("copy/pi").write_bytes(built)
    np.testing.assert_array_equal(coseed.resume("out").arms[0]["hash"], once(study)["hash"])


def test_a_script_that_is_edited_during_the_run_is_refused():
    shutil.copy(PUPPET[1], "puppet.py")
    study = puppet(start="open('puppet.py', 'a').write('#')")
    with pytest.raises(AgentError, match=r"puppet\.py on .* is not as the run found it"):
        coseed.run(study, set={"learner.command": [sys.executable, "puppet.py"]})


def test_another_node_needs_the_files_but_not_the_folder(tmp_path):
    command = programs.Command(PUPPET, str(tmp_path / "elsewhere"), {}, 60)
    assert programs.Program(command).ask({"type": "unheard of"}) is None
    with pytest.raises(AgentError, match=r"needs .*gains\.csv, which .* lacks\. Put it on every node"):
        programs.Program(command._replace(files={str(tmp_path / "gains.csv"): "0"}))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"command": "./agent --fast"}, "command: it is not a list"),
        ({"command": ["./agent --fast"]}, "list each word apart"),
        ({"command": ["./agent", True]}, "command.1: True cannot be a word"),
        ({"command": ["./missing"]}, "there is no program .*missing. Build it"),
        ({"command": ["no-such-program"]}, "on the PATH. Install it"),
        ({"command": ["agent"]}, 'write "./agent"'),
        ({"command": ["./agent.js"]}, "is not executable. Name its interpreter"),
        ({"command": ["./agent"], "name": "recommended"}, "the name 'recommended' is given too"),
        ({"name": "program"}, 'command: the name "program" needs it'),
    ],
)
def test_a_bad_command_is_refused(table, message):
    Path("agent").touch(0o755)
    Path("agent.js").touch(0o644)
    for study in (SCALAR | {"learner": table}, SCALAR | {"agents": [{"agent": 1, **table}]}):
        with pytest.raises(InputError, match=message):
            coseed.run(study, engine="local")


def test_no_shell_reads_a_command():
    Path("script").write_text("touch ran")
    Path("script").chmod(0o755)
    with pytest.raises(AgentError, match=r"could not be started on .*Exec format error"):
        once(SCALAR | {"learner": {"command": [Path("script")]}})
    study = puppet(start="answer = {'error': repr(sys.argv[1:])}")
    with pytest.raises(AgentError, match=re.escape("['$HOME > *', '0.5']")):
        once(coseed.load(study, {"learner.command": [*PUPPET, "$HOME > *", 0.5]}))


def test_reading_a_folder_runs_no_command_and_imports_no_module(monkeypatch):
    Path("theirs.py").write_text(
        "open('ran', 'w').close()\nclass Agent:\n def __init__(s, b): pass\n def act(s, step, x1, x): return 0\n"
    )
    study = SCALAR | {"known": [{"A": 0.5, "B": 1}], "agents": [{"agent": 2, "name": "theirs:Agent"}]}
    with monkeypatch.context() as patch:  # so that the page is drawn only once
        patch.setattr("coseed.runs._reported", lambda results, folder: results)
        coseed.run(puppet(study, start="open('started', 'w')"), out="out")
    Path("ran").unlink()
    Path("started").unlink()
    results = coseed.open_results("out")
    assert repr(results) and results.arms[0].spec.learner.command == PUPPET
    assert coseed.report("out").stat().st_size
    coseed.resume("out")  # of a finished run
    assert not Path("ran").exists() and not Path("started").exists()
