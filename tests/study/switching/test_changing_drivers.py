"""Drivers who change at an episode, who tire, or who have a memory."""

from functools import cache

import numpy as np
import pytest

import coseed
from coseed.switching import SwitchingPolicy, learned_policy, optimal_policy
from tests.switching_problems import dense_laws, random_problem
from tests.switching_traps import one_state

MACHINE = {"policy": [[0.6, 0.4]]}


def human(rate, **keys):
    return {"policy": [[1 - rate, rate]]} | keys


def run(task, episodes, replicas=2, **keys):
    return coseed.run(task | {"episodes": episodes, "replicas": replicas} | keys, engine="local")


def test_regret_is_against_the_best_policy_for_the_driver_as_they_are():
    task = one_state(MACHINE, human(0.1, changes=[human(0.9, episode=130)]))
    arms = {name: {"learner": {"name": "alone", "agent": name}} for name in "01"} | {
        "best": {"learner.name": "optimal"}
    }
    machine, person, best = run(task, 400, 20, arms=arms)
    assert machine["regret"][:, -1] == pytest.approx(130 * 0.3)
    assert person["regret"][:, -1] == pytest.approx(270 * 0.5)
    assert not best["regret"].any()
    assert (best["control"][:, 0, -1] == [270, 130]).all()
    assert person["total_cost"][:, -1].mean() == pytest.approx(130 * 0.1 + 270 * 0.9, abs=5)
    (team,) = coseed.solve(task | {"episodes": 400, "replicas": 1})["teams"]
    assert (team["optimal_cost"], team["changes"][0]["optimal_cost"]) == pytest.approx((0.1, 0.4))


def tiring_task(seed):
    """Both agents tire, the first in two stages. Also the optimal cost, by a recursion of its own."""
    world, team = random_problem(seed, states=4, horizon=6, terminal=[3])
    rng, laws = np.random.default_rng(seed), dense_laws(world)
    tired = [{after: rng.dirichlet(np.full(3, 0.3), 4) for after in afters} for afters in ([1, 3], [2])]

    @cache
    def value(step, state, previous, in_a_row):
        if step == 6 or state == 3:
            return 0.0
        costs = []
        for agent in range(2):
            driven = in_a_row if agent == previous else 0
            policy = [team.policies[agent], *(p for after, p in tired[agent].items() if driven >= after)][-1]
            onward = world.costs[state] + laws[state] @ [value(step + 1, to, agent, driven + 1) for to in range(4)]
            costs.append(team.switch_costs[previous, agent] + policy[state] @ onward)
        return min(costs)

    agents = [
        {"name": name, "policy": policy, "changes": [{"after": after, "policy": p} for after, p in stages.items()]}
        for name, policy, stages in zip("ab", team.policies, tired, strict=True)
    ]
    costs = world.costs * ~world.terminal[:, None]
    environment = {"transitions": laws, "costs": costs, "horizon": 6, "start": world.start, "terminal": [3]}
    study = {"kind": "switching", "episodes": 3000, "replicas": 4, "switch_cost": team.switch_costs}
    best = world.start @ [value(0, state, 0, 0) for state in range(4)]
    return study | {"environment": environment, "teams": [{"agents": agents}]}, best


@pytest.mark.parametrize("seed", range(2))
def test_the_optimum_for_drivers_who_tire_is_exact_and_is_what_they_incur(seed):
    study, best = tiring_task(seed)
    assert coseed.solve(study)["optimal_cost"] == pytest.approx(best, abs=1e-12)
    (arm,) = coseed.run(study, engine="local", set={"learner.name": "optimal"})
    assert arm["total_cost"][:, -1].mean() / 3000 == pytest.approx(best, abs=0.04)


def test_the_learner_rests_a_driver_who_tires(tmp_path):
    task = one_state(MACHINE, human(0.05, changes=[human(0.95, after=2)]), horizon=5) | {"episodes": 600, "replicas": 2}
    (arm,) = run(task, 600, learner={"replan_growth": 0.1})
    assert arm["last_cost"] == pytest.approx(4 * 0.05 + 0.4)
    assert arm.summary.has_mark("tiring")
    learned_policy(arm).save(tmp_path / "policy.npz")
    for policy in SwitchingPolicy.load(tmp_path / "policy.npz"), optimal_policy(task):
        assert [policy.controller(0), policy.controller(0, 1, "1", 1), policy.controller(0, 2, "1", 2)] == list("110")
        with pytest.raises(coseed.InputError, match="in_a_row"):
            policy.controller(0, 2, "1")
    (best,) = run(task, 10, learner={"name": "optimal"})
    assert (best["control"][:, 0, -1].tolist(), best["switches"][:, 0, -1].tolist()) == ([[10, 40]] * 2, [30] * 2)


class Worn:
    """Errs once it has driven `limit` steps of an episode, and always from episode 7."""

    def __init__(self, limit):
        self.limit = limit

    def reset(self, episode):
        self.driven = self.limit * (episode >= 7)

    def act(self, state, rng):
        self.driven += 1
        return int(self.driven > self.limit)


def late(state, step):
    return int(step >= 4)


def test_a_driver_with_a_memory_is_scored_by_cost_beside_arms_with_regret(tmp_path):
    arms = {
        "table": {},
        "worn": {"teams.agents.0.policy": Worn, "teams.agents.0.options": {"limit": 3}},
        "late": {"teams.agents.0.policy": late},
    }
    study = one_state(human(0), horizon=5) | {"episodes": 10, "replicas": 3, "arms": arms}
    with pytest.warns(match="scored by the cost"):
        coseed.run(study, engine="local", out=tmp_path)
    table, worn, by_step = results = coseed.open_results(tmp_path)
    assert [arm.summary.total_cost.median for arm in results] == [0, 7 * 2 + 3 * 5, 10]
    assert ("regret" in table, "regret" in worn, by_step.summary.regret) == (True, False, None)
    assert {each.by for each in results.summary.comparisons} == {"total_cost"}


def test_a_run_resumes_after_a_change(tmp_path, blank_report):
    changes = [human(0.5, after=1), human(0.9, episode=40)]
    study = one_state(MACHINE, human(0.1, changes=changes), horizon=3) | {"episodes": 120, "replicas": 2}
    study["learner"] = {"replan_every": 25}
    (whole,) = coseed.run(study, engine="local")

    def interrupt(share):
        if share > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        coseed.run(study, engine="local", out=tmp_path, progress=interrupt, set={"runtime.checkpoint_every": 1e-9})
    (resumed,) = coseed.resume(tmp_path)
    assert resumed.summary.digest == whole.summary.digest
    assert np.array_equal(resumed["regret"], whole["regret"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"changes": [human(0.5)]}, "changes.0: it would apply from the start"),
        ({"changes": [human(0.5, after=3)]}, "changes.0.after: an episode has only 3 steps"),
        ({"changes": [human(0.5, episode=5), human(0.9, episode=2)]}, "changes.0: a later change always overrides"),
        ({"changes": [human(0.5, episode=5)], "known": True}, "known: .*never learned again"),
        ({"changes": [{"policy": [[1, 1]], "episode": 5}]}, "changes.0.policy: .*sum to 2"),
        ({"policy": late, "known": True}, "late has a memory"),
        ({"policy": late}, "no exact optimum.*memory"),
    ],
)
def test_what_cannot_hold_is_refused(keys, message):
    with pytest.raises(coseed.InputError, match=message):
        coseed.solve(one_state(human(0.1) | keys, horizon=3) | {"episodes": 10, "replicas": 1})
