"""Naming a class of one's own in a study, with its options, and resuming such a study."""

import numpy as np
import pytest

import coseed
from tests.lq_studies import digest, papers_study, run_one

STUDY = """
kind = "lq"
horizon = 20
replicas = 2
runtime = { engine = "local", batch = 1 }
unknown = { A = 0.9, B = 1 }
learner = { name = "rig_agents:Fixed", options = { K = { matrix = "K.csv" }, scales = [1, 2] } }
"""
MODULE = """
import coseed

class Fixed(coseed.PlainAgent):
    def __init__(self, briefing, K, scales):
        self.K = SIGN * K.reshape(1, 1) / scales[1]

    def act(self, step, x1, x):
        return self.K @ x

SIGN = {sign}
"""


class Damper(coseed.PlainAgent):
    def __init__(self, briefing, strength=0.5):
        self.strength = strength

    def act(self, step, x1, x):
        return -self.strength * x


class Needy(Damper):
    def __init__(self, briefing, strength):
        super().__init__(briefing, strength)


class OtherArguments(coseed.PlainAgent):
    def act(self, observation):
        return 0


class NoBriefing:
    def act(self, step, x1, x):
        return 0


class Unrestartable(coseed.BatchedAgent):
    def act(self, step, x1, x):
        return -0.5 * x


class Sampling(coseed.Learner):
    def model_batch(self, posterior, sampler, replicas, step, attempt):
        return posterior.sample(replicas, sampler, step, attempt)


@pytest.fixture
def rig(tmp_path):
    def write(name, sign=-1):
        folder = tmp_path / name
        folder.mkdir()
        (folder / "rig_agents.py").write_text(MODULE.format(sign=sign))
        (folder / "K.csv").write_text("1")
        (folder / "study.toml").write_text(STUDY)
        return folder / "study.toml"

    return write


def test_each_study_gets_the_module_beside_it(rig):
    first, second = rig("first"), rig("second", sign=1)
    damped = digest(first)
    assert damped != digest(second)
    assert damped == digest(first)


def test_a_module_beside_the_study_reaches_rays_processes(rig, ray):
    study = rig("rig")
    assert digest(study, {"runtime.engine": "ray"}) == digest(study)


def test_a_stopped_run_resumes_with_its_class_and_options(rig, tmp_path, blank_report):
    def stop(share):
        if share > 0.6:
            raise KeyboardInterrupt

    study = rig("rig")
    whole = digest(study)
    with pytest.raises(KeyboardInterrupt):
        coseed.run(study, out=tmp_path / "out", progress=stop, set={"runtime.checkpoint_every": 1e-9})
    (study.parent / "K.csv").unlink()
    assert coseed.resume(tmp_path / "out").arms[0].summary["digest"] == whole


def test_classes_and_options_can_be_swept_and_given_to_some_agents():
    study = papers_study({"learner.name": Damper}, horizon=10)
    results = coseed.run(study | {"sweep": {"learner.name": [Damper, Unrestartable, Sampling, "ts-marl"]}})
    plain, batched, hooked, built_in = (arm.summary["digest"] for arm in results)
    assert results.arms[0].name == "learner.name=Damper"
    assert plain == batched != hooked == built_in
    agents = [{"agent": 2, "options": {"strength": 0.25}}, {"agent": 3, "name": Damper}]
    arm = run_one(study, {"learner.options.strength": 0.75, "agents": agents, "record.trace": [0]})
    np.testing.assert_array_equal(arm["trace_u"], -arm["trace_x"] * [0.75, 0.75, 0.75, 0.25, 0.5])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learner": {"name": Damper, "options": {"strenght": 1}}}, "learner.options.strenght: .*mean 'strength'"),
        ({"learner.options": {"probing_": 1}}, "learner.options.probing_: ts-marl has no such option"),
        ({"agents": [{"agent": 2, "name": Damper, "options": {"k": 1}}]}, "agents.0.options.k: Damper has no such"),
        ({"learner.name": Needy}, "learner.options.strength: Needy requires"),
        ({"learner": {"name": Damper, "options": {"strength": len}}}, "learner.options.strength: .*cannot be stored"),
        ({"learner.name": "tsmarl"}, "Did you mean 'ts-marl'"),
        ({"learner.name": "no_such_module:Agent"}, "learner.name: cannot import no_such_module .*or install it"),
        ({"learner.name": "fractions:Fractoin"}, "Did you mean 'Fraction'"),
        ({"learner.name": "math:pi"}, "is a float"),
        ({"learner.name": "__main__:FromANotebook"}, "Call coseed.resume where"),
        ({"learner.name": Damper(None)}, "it is a Damper. Give a name"),
        ({"learner.name": dict}, "has no method act"),
        ({"learner.name": OtherArguments}, r"Write it as act\(self, step, x1, x\)"),
        ({"learner.name": NoBriefing}, r"Give it __init__\(self, briefing"),
        ({"learner.name": Unrestartable, "faults": [{"kind": "restart", "agent": 1, "at": 2}]}, "faults.0.kind: "),
    ],
)
def test_a_bad_class_or_option_is_refused(changes, message):
    with pytest.raises(coseed.InputError, match=message):
        coseed.run(papers_study(changes))


@pytest.mark.parametrize(
    "changes",
    [
        {"unknown.noise": 0},
        {"learner.prior_cov": np.eye(2)},
        {"learner.prior_mean": np.eye(2)},
        {"learner.name": "recommended", "learner.options": {"caution": -1}},
        {"faults": [{"kind": "drop", "agent": 9, "at": 1}]},
    ],
)
def test_solve_refuses_what_run_refuses_in_the_same_words(changes):
    with pytest.raises(coseed.InputError) as by_run:
        coseed.run(papers_study(changes))
    with pytest.raises(coseed.InputError) as by_solve:
        coseed.solve(papers_study(changes))
    assert str(by_solve.value) == str(by_run.value)


def test_the_refusal_of_a_plant_without_noise_says_how_to_solve_it():
    study = papers_study({"unknown.noise": 0})
    with pytest.raises(coseed.InputError, match='name = "optimal"'):
        coseed.solve(study)
    cost = coseed.solve(study, set={"learner.name": "optimal"})["optimal_cost"]
    assert 0 < cost < coseed.solve(papers_study())["optimal_cost"]
