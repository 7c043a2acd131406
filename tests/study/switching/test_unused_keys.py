import numpy as np
import pytest

import coseed

STUDY = {
    "kind": "switching",
    "episodes": 5,
    "replicas": 1,
    "environment": {"transitions": [[[0, 1]], [[0, 1]]], "costs": [1, 2], "horizon": 3},
    "teams": [{"agents": [{"name": "one", "policy": "uniform"}]}],
}


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"learner.agent": "one"}, "learner.agent"),
        ({"learner.delta": 0.01}, "learner.delta"),
        ({"learner": {"name": "psrl-mc", "radii": "theory"}}, "learner.radii"),
        ({"arms.a.learner.multiplier": 2, "arms.b.learner": {"name": "psrl-mc", "multiplier": 3}}, "multiplier"),
        ({"learner": {"name": "optimal", "replan_every": 5}}, "learner.replan_every"),
        ({"teams.agents.0.samples": 10}, "teams.0.agents.0.samples"),
    ],
)
def test_a_key_that_no_arm_uses_is_refused(changes, key):
    with pytest.raises(coseed.InputError, match=f"{key}: no arm would use"):
        coseed.load(STUDY, changes)


def test_an_arm_may_inherit_a_key_that_another_uses():
    study = coseed.load("switching", {"learner.radii": "theory", "learner.delta": 0.01})
    assert {arm.spec.learner.name for arm in study.arms} > {"psrl-mc", "alone"}


@pytest.mark.parametrize("none", [[], (), np.flatnonzero([0, 0])])
def test_there_may_be_no_terminal_state(none):
    assert coseed.solve(STUDY, set={"environment.terminal": none})["optimal_cost"] == 1 + 2 + 2


@pytest.mark.parametrize("costs", [[1, 2], [[0], [-10]], {"entries": [[1, 0, 100]]}])
def test_a_cost_in_a_terminal_state_is_refused(costs):
    with pytest.raises(coseed.InputError, match=r"environment.costs: state 1 is terminal"):
        coseed.solve(STUDY | {"environment": STUDY["environment"] | {"terminal": [1], "costs": costs}})


@pytest.mark.parametrize("costs", [[3, 0], [3, 3]])
def test_a_terminal_state_may_cost_nothing_or_what_every_state_does(costs):
    assert coseed.solve(STUDY, set={"environment.terminal": [1], "environment.costs": costs})["optimal_cost"] == 3


def test_a_stored_run_with_unused_input_is_still_resumed(tmp_path, monkeypatch, blank_report):
    def interrupt(share):
        raise KeyboardInterrupt

    changes = {"environment.terminal": [1], "learner.delta": 0.01}
    with monkeypatch.context() as earlier_version, pytest.raises(KeyboardInterrupt):
        earlier_version.setattr("coseed.switching.checks.refuse_unused", lambda *_: None)
        coseed.run(STUDY, engine="local", set=changes, out=tmp_path, progress=interrupt)
    (arm,) = coseed.resume(tmp_path, set={"runtime.deadline": 600})
    assert arm.summary["optimal_cost"] == 1
