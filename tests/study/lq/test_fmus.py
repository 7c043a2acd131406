"""Real FMUs of FMI 2 and 3 as simulators."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import coseed
from coseed import AgentError, InputError, RunError
from tests.fmus import build
from tests.processes import wait_until
from tests.simulated import STEPS, generator, run, steps_after_resume, study
from tests.study.test_resume import digests, interrupt

pytestmark = [pytest.mark.usefixtures("blank_report"), pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")]
ONCE = ("<CoSimulation", '<CoSimulation canBeInstantiatedOnlyOncePerProcess="true"')


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build.cart_library(tmp_path_factory.mktemp("library"))


@pytest.fixture(scope="module")
def carts(library):
    files = {2: build.python_cart(library.parent), 3: build.cart(library.with_name("cart.fmu"), library)}
    names = {2: {"states": ["position", "speed"], "inputs": ["force"]}, 3: {"states": ["cart.x"], "inputs": ["push"]}}
    return {fmi: {"file": files[fmi], "step": 0.1, "seed": "seed", **names[fmi]} for fmi in files}


@pytest.mark.parametrize("fmi", [2, 3])
def test_an_fmu_follows_its_equations_and_resumes_from_its_serialized_state(carts, fmi, tmp_path):
    tables = study({"fmu": carts[fmi], "options": {"damping": 0.3}}, model=True)
    assert steps_after_resume(tables, tmp_path / "out") == STEPS // 2 + 1
    (arm,) = coseed.open_results(tmp_path / "out")
    for replica in range(3):
        seed, position, speed = int(generator(replica).integers(1, 2**31)), 1, 0
        for x, (force,) in zip(arm["trace_x"][replica], arm["trace_u"][replica], strict=True):
            np.testing.assert_allclose(x, [position, speed], rtol=1e-12)
            seed = (seed * 1664525 + 1013904223) % 2**32
            push = force - position - 0.3 * speed + seed / 2**32 - 0.5
            position, speed = position + 0.1 * speed, speed + 0.1 * push


def test_an_fmu_gets_the_disturbances_in_the_inputs_that_are_named(carts):
    wind, fmu = np.sin(np.arange(STEPS)), carts[2] | {"seed": None}
    windy = {"unknown.disturbance": {"signal": wind, "gain": [0, 0.1]}}
    arm = run({"fmu": fmu | {"disturbances": ["wind"]}}, windy, model=True)
    x, u = arm["trace_x"][1], arm["trace_u"][1, :, 0]
    np.testing.assert_allclose(np.diff(x[:, 1]), 0.1 * (u + wind - x @ [1, 0.5])[:-1], atol=1e-12)
    for names, message in ([], "they come to 0, but the study has 1"), (["force"], "'force' is among fmu.inputs"):
        with pytest.raises(InputError, match=f"fmu.disturbances: {message}"):
            run({"fmu": fmu | {"disturbances": names}}, windy, model=True)


def test_bounds_of_inputs_are_limits_and_arrays_and_single_precision_mix(carts):
    simulator = {"fmu": carts[3] | {"states": ["speed", "cart.x"]}, "options": {"cart.x": [5, 6]}}
    arm = run(simulator, {"unknown.states": 3, "unknown.R": 1e-3})
    x = arm["trace_x"]
    assert (arm["trace_u"].min(), arm["trace_u"].max()) == (-0.5, 0.25)
    assert x[0, 0].tolist() == [6, 5, 6]
    np.testing.assert_array_equal(x[..., 0], x[..., 2].astype(np.float32))


def test_an_fmu_that_cannot_serialize_starts_again_and_a_changed_file_is_refused(carts, library, tmp_path):
    file = build.cart(tmp_path / "plain.fmu", library, [('canSerializeFMUState="true"', "")])
    tables = study({"fmu": carts[3] | {"file": file}}, {"runtime.checkpoint_every": 1e-9})
    assert steps_after_resume(tables, tmp_path / "out") == STEPS
    interrupt(tables, tmp_path / "again", 0.5)
    build.cart(file, library)
    with pytest.raises(InputError, match=r"plain\.fmu: it was changed after the run began"):
        coseed.resume(tmp_path / "again")


def test_an_fmu_with_globals_is_stopped_unless_it_says_so(carts, tmp_path):
    library = build.cart_library(tmp_path, "-DGLOBAL")
    with pytest.raises(AgentError, match=r"simulator was stopped.*canBeInstantiatedOnlyOncePerProcess"):
        run({"fmu": carts[3] | {"file": build.cart(tmp_path / "silent.fmu", library)}})
    honest = run({"fmu": carts[3] | {"file": build.cart(tmp_path / "honest.fmu", library, [ONCE])}})
    assert honest.summary["digest"] == run({"fmu": carts[3]}).summary["digest"]


@pytest.mark.parametrize(
    ("option", "message"),
    [("breaks_at", "step 4: fmi3DoStep failed .* The FMU says: The axle broke.$"), ("ends_at", "step 4: .*has ended")],
)
def test_a_failure_comes_with_the_fmus_own_words(carts, option, message, capfd):
    with pytest.raises(RunError, match=message):
        run({"fmu": carts[3], "options": {option: 0.25}})
    assert not capfd.readouterr().out


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"fmu.inputs": ["force"]},
            "inputs: cart.fmu has no 'force'. Its nearest real inputs include: motor.force",
        ),
        ({"fmu.states": ["cart.X"]}, r"fmu.states: cart.fmu has no 'cart.X'. .* include: cart.x\b"),
        ({"fmu.inputs": ["damping"]}, "'damping' is no real input of cart.fmu. .* motor.force, push"),
        ({"fmu.inputs": ["push", "motor.force"]}, "names one variable twice"),
        ({"fmu.states": ["speed"]}, "they come to 1, but the study has 2"),
        ({"fmu.seed": "damping"}, "'damping' is no integer parameter"),
        ({"fmu.step": None}, "simulator.fmu.step: "),
        ({"fmu.file": "nowhere.fmu"}, "No such file"),
        ({"fmu.file": __file__}, "is not an FMU"),
        ({"options.dampign": 1}, "simulator.options.dampign: .* include: damping"),
        ({"options.damping": "low"}, "'low' does not fit"),
        ({"options.seed": 1}, "each replica sets it"),
    ],
)
def test_refusals(carts, changes, message):
    with pytest.raises(InputError, match=message):
        run({"fmu": carts[3]}, {f"simulator.{key}": value for key, value in changes.items()})


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"edits": [("CoSimulation", "ModelExchange")]}, "no solver of its own"), ({"platform": "vax"}, "no binary for")],
)
def test_an_fmu_that_cannot_run_here_is_refused(carts, library, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        run({"fmu": carts[3] | {"file": build.cart(tmp_path / "other.fmu", library, **keys)}})


RIG = """
import gymnasium

class Tank:
    def reset(self, rng):
        self.rng = rng
        return [0, 1]

    def step(self, u):
        from valves import opening
        return opening(u) + self.rng.normal(size=2)

class Swing(gymnasium.envs.registration.load_env_creator("gymnasium.envs.classic_control:PendulumEnv")):
    pass

def lower(observation):
    return observation[1:]

if "Swing-v0" not in gymnasium.registry:
    gymnasium.register("Swing-v0", "rig:Swing")
"""


def folders():
    return set(Path(tempfile.gettempdir()).glob("coseed-files-*"))


def test_simulators_reach_rays_actors_give_the_same_bits_and_leave_no_folder(
    reused_actors, carts, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rig.py").write_text(RIG)
    (tmp_path / "valves.py").write_text("def opening(u): return u**3")
    simulators = [{"fmu": cart} for cart in carts.values()]
    simulators += [{"python": "rig:Tank"}, {"gymnasium": "rig:Swing-v0", "to_state": "rig:lower"}]
    tables = study(None, {"unknown.input_limits": [-1, 1]}) | {"sweep": {"simulator": simulators}}
    before, seen = folders(), set()
    apart = digests(coseed.run(tables, engine="ray", progress=lambda share: seen.update(folders())))
    assert seen - before
    wait_until(lambda: not folders() & seen - before, 10)
    assert digests(coseed.run(tables)) == apart
    assert folders() <= before
