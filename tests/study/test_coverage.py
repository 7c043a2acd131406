"""Every printed interval holds on real runs, and verdicts are seldom false: benchmarks/coverage.py in small."""

import pytest

from tests.intervals import LOCK_IN, PACKED, coverage, false_verdicts, population

LIMITED = {"kind": "lq", "unknown": {"A": 0.9, "B": 1, "input_limits": [-1, 1]}, "arms": {"default": {}}}
STUDIES = {
    "yardstick": (LIMITED, {"replicas": 300, "horizon": 200, "arms.other.learner.name": "ts-marl"}, []),
    "lq": ("ts-marl", PACKED | {"replicas": 300, "horizon": 500}, ["common", "independent"]),
    "switching": (LOCK_IN, {"replicas": 100, "episodes": 500}, []),
}


@pytest.fixture(scope="module", params=STUDIES)
def arms(request):
    return population(*STUDIES[request.param])


@pytest.mark.parametrize("replicas", [2, 5, 10, 50])
def test_every_interval_that_is_given_holds(arms, replicas):
    found = coverage(*arms, replicas, trials=200)
    assert ("Median" in found, "Share ruined" in found) == (replicas > 5,) * 2
    assert "Lower bound on the mean" in found
    assert {kind: held for kind, held in found.items() if held < 0.9} == {}


@pytest.mark.parametrize(("replicas", "count"), [(10, 2), (50, 8)])
def test_at_most_one_study_of_equal_arms_in_twenty_has_a_false_verdict(arms, replicas, count):
    assert false_verdicts(arms[1], replicas, count, trials=200) <= 0.05
