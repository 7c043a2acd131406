"""A seeded sample of benchmarks/stress.py, which asserts for itself. Staged kills are in test_recovery.py."""

import pytest

from benchmarks.stress import kill_trial


@pytest.mark.parametrize(("victim", "moment", "seed"), [("driver", "checkpoint", 2), ("agent", "start-up", 0)])
def test_a_kill_at_a_random_moment_changes_nothing_and_leaves_nothing(victim, moment, seed):
    assert kill_trial(victim, moment, seed, strikes=1)["kills"] == 1
