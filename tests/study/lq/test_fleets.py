"""Random systems of the default range can be solved at any size."""

import warnings

import pytest

import coseed
from tests.lq_studies import digest, run_one

BASE = {"kind": "lq", "horizon": 5, "replicas": 1, "unknown": {"A": 1, "B": 1}, "runtime": {"engine": "local"}}


def cost(*known):
    return coseed.solve(BASE | {"known": list(known)})["optimal_cost"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("random", "count"), [({"states": 60}, 5), ({"states": 200}, 1), ({"states": 25, "seed": 21}, 3)]
)
def test_a_draw_that_cannot_be_solved_gives_way_to_stable_systems(random, count):
    with pytest.raises(coseed.InputError, match=r"nearly unstabilizable|not stabilizable"):
        cost({"random": random | {"A": [0.5, 1.05]}, "count": count})
    with pytest.warns(UserWarning, match=r"^known\.0\.random: .*A = \[0\.5, 0\.95\]"):
        found = cost({"random": random, "count": count})
    assert found == cost({"random": random | {"A": [0.5, 0.95]}, "count": count})


def test_a_draw_that_can_be_solved_is_kept():
    def study(**random):
        return BASE | {"known": [{"random": {"states": 20} | random, "count": 2}]}

    with warnings.catch_warnings(action="error"):
        assert digest(study()) == digest(study(A=[0.5, 1.05])) != digest(study(A=[0.5, 0.95]))


def test_only_the_table_of_the_largest_systems_is_drawn_again_and_the_results_say_so():
    known = [{"random": {"states": 2}}, {"random": {"states": 30}, "sample_time": 0.1}]
    with pytest.warns(UserWarning):
        (warning,) = run_one(BASE | {"known": known}).summary["warnings"]
    assert warning.startswith("known.1.random: ")


def test_a_fault_of_system_1_is_still_reported():
    with pytest.raises(coseed.InputError, match=r"^unknown: .*not stabilizable"):
        coseed.solve(BASE | {"unknown": {"A": 2, "B": 0}, "known": [{"random": {"states": 60}, "count": 5}]})
