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
