import numpy as np
import pytest

from coseed.plant.switching import lane
from coseed.plant.switching.exact import SwitchingMDP
from coseed.plant.switching.lane_states import state_number
from coseed.plant.switching.policy import SwitchingPolicy
from coseed.runtime import InputError
from tests.switching_problems import lane_team


@pytest.fixture(scope="module")
def policy():
    return SwitchingPolicy(("machine", "Zoë"), SwitchingMDP(lane.environment(), lane_team()).optimal_policy())


def test_a_loaded_policy_says_who_should_have_control(policy, tmp_path):
    policy.save(tmp_path / "policy")
    loaded = SwitchingPolicy.load(tmp_path / "policy")
    assert np.array_equal(loaded.choices, policy.choices)
    assert loaded.controller(state_number("heavy", "road", ["car", "road", "car"])) == "Zoë"
    assert loaded.controller(state_number("no-car", "road", ["road"] * 3), 3, "Zoë") == "machine"


@pytest.mark.parametrize(
    ("question", "message"),
    [((-1,), "no state -1"), ((0, 10, "Zoë"), "no step 10"), ((0, 1), "previous"), ((0, 1, "x"), "no agent")],
)
def test_a_question_outside_the_policy_is_refused(policy, question, message):
    with pytest.raises(InputError, match=message):
        policy.controller(*question)


def test_other_files_are_refused(policy, tmp_path):
    (tmp_path / "text").write_text("no archive")
    np.save(tmp_path / "array.npy", policy.choices)
    np.savez(tmp_path / "pickled.npz", agents=np.array([{}, {}]), choices=policy.choices)
    np.savez(tmp_path / "misfit.npz", agents=["a", "b"], choices=policy.choices + 1)
    for path in [*tmp_path.iterdir(), tmp_path / "missing"]:
        with pytest.raises(InputError, match=path.name):
            SwitchingPolicy.load(path)
