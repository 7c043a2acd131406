"""A seeded sample of tests/kills.py, which asserts for itself. Staged kills are in test_recovery.py."""

import pytest

from tests.kills import kill_trial


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "moment", "seed", "restarts"), [("driver", "checkpoint", 1, 0), ("agent", "start-up", 1, 1)]
)
def test_a_kill_at_a_random_moment_changes_nothing_and_leaves_nothing(victim, moment, seed, restarts):
    facts = kill_trial(victim, moment, seed, strikes=1, horizon=1_000)
    assert (facts["kills"], facts["restarts"]) == (1, restarts)
