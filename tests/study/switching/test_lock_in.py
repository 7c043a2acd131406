"""The default radii never leave a replica with a worse agent."""

import numpy as np
import pytest

import coseed
from tests.switching_traps import HELD_OUT, MORE_TRAPS, TRAPS, locked

QUICK = {"learner.replan_growth": 0.1, "runtime.teams": 1}


@pytest.mark.slow
def test_none_of_a_thousand_replicas_keeps_the_autopilot():
    count, regrets = locked(TRAPS["One state, errors of 50% and 30%"], 1000, 20_000, {"runtime.teams": 1})
    assert count == 0
    assert regrets.max() < 0.05 * (0.5 - 0.3) * 20_000


@pytest.mark.parametrize("learner", ["ucrl2-mc", "ucrl2"])
@pytest.mark.parametrize("trap", TRAPS)
def test_no_replica_stays_in_a_trap(trap, learner):
    assert locked(TRAPS[trap], 60, 6000, QUICK | {"learner.name": learner})[0] == 0


@pytest.mark.parametrize("task", MORE_TRAPS | HELD_OUT)
def test_nor_in_other_small_tasks(task):
    assert locked((MORE_TRAPS | HELD_OUT)[task], 30, 6000, QUICK)[0] == 0


def test_the_last_policy_does_not_explore():
    (arm,) = coseed.run(TRAPS["Three unknown agents"] | {"replicas": 100, "episodes": 4000}, engine="local", set=QUICK)
    np.testing.assert_allclose(arm["last_cost"], arm["team_optimal_cost"], rtol=1e-12)
    assert (arm["regret"][:, -1] > arm["regret"][:, arm["steps"] <= 3000][:, -1] + 1).any(), "nor did those before it"


def test_the_traps_catch_narrow_radii():
    assert locked(TRAPS["Bad luck in the transitions"], 60, 2000, QUICK | {"learner.multiplier": 0.01})[0] > 5


@pytest.mark.parametrize(("unit", "shift"), [(1e-6, 0), (1e6, 0), (1, 1000), (1e3, -1e6)])
def test_the_units_of_costs_do_not_matter(unit, shift):
    task = TRAPS["Fees, over three steps"]
    changes = {
        "environment.costs": unit * np.array([[0, 1]]) + shift,
        "teams.agents.1.cost": unit * 0.05,
        "switch_cost": unit * 0.3,
    }
    plain, other = (locked(task, 40, 500, QUICK | keys)[1] for keys in ({}, changes))
    assert plain.any()
    np.testing.assert_allclose(other / unit, plain, rtol=1e-6, atol=1e-6)


@pytest.mark.slow
def test_on_the_lane_task_regret_is_a_third_of_the_published_radiis():
    (arm,) = coseed.run("switching", engine="local", arms=["ucrl2-mc"], set={"runtime.teams": 1})
    assert 3 * arm["regret"][:, -1].mean() < 10_656  # on these seeds, by `python -m benchmarks.switching radii`
