"""Switching studies through the same entry points as any other study."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import coseed
from coseed.runtime.user_code.shipping import ship
from coseed.switching import SwitchingPolicy, learned_policy, optimal_policy, switching_env
from tests.switching_problems import dense_laws, random_problem

WORLD, TEAM = random_problem(3, states=8)


class Wobbly:
    def __init__(self, actions=3):
        self.actions = actions

    def act(self, state, rng):
        return rng.integers(self.actions) if rng.random() < 0.3 else state % self.actions

    def probabilities(self, state):
        return 0.3 / self.actions + 0.7 * (np.arange(self.actions) == state % self.actions)


class Mortal(Wobbly):
    """Its process dies in its 40th call, once. The process that checks the study is spared."""

    def __init__(self, grave, spared):
        super().__init__()
        self.grave, self.spared, self.calls = Path(grave), spared, 0

    def act(self, state, rng):
        self.calls += 1
        if self.calls == 40 and os.getpid() != self.spared and not self.grave.exists():
            self.grave.touch()
            os._exit(1)
        return super().act(state, rng)


def small(**changes):
    first = {"name": "a", "policy": TEAM.policies[0], "same": True}
    costs = WORLD.costs * (np.arange(8) != 7)[:, None]
    environment = {"transitions": dense_laws(WORLD), "costs": costs, "horizon": 4, "terminal": 7}
    teams = [
        {"agents": [first, {"name": "b", "policy": TEAM.policies[1], "cost": 0.05}]},
        {"agents": [{"name": "wobbly", "policy": Wobbly}, first, {"name": "c", "policy": "uniform"}]},
    ]
    keys = {"environment": environment, "teams": teams, "switch_cost": 0.02}
    return {"kind": "switching", "episodes": 60, "replicas": 3} | keys | changes


def digests(study, engine="local", **options):
    return [arm.summary["digest"] for arm in coseed.run(study, engine=engine, **options)]


def test_solve_gives_the_presets_exact_costs():
    solution = coseed.solve("switching")
    assert solution["optimal_cost"] == pytest.approx(4.14058275, abs=1e-8)
    assert solution["teams"][0]["alone"] == pytest.approx({"machine": 9.40556881, "human": 7.14460989}, abs=1e-8)
    assert solution["without_fees"]["no-car"]["optimal_cost"] == pytest.approx(0.8867, abs=5e-5)
    teams = coseed.solve("switching-teams")["teams"]
    assert len(teams) == 10
    assert np.all(np.diff([team["alone"]["human"] for team in teams]) > 0)
    json.dumps(teams, allow_nan=False)


def test_a_matrix_of_switch_costs_is_over_previous_and_next():
    def machine_share(matrix):
        return coseed.solve("switching", set={"switch_cost": matrix})["teams"][0]["control_share"]["machine"]

    assert machine_share([[0, 1000], [0, 0]]) == 1
    assert 0 < machine_share([[0, 0], [1000, 0]]) < 0.9
    assert machine_share([[0, 0.1], [0.1, 0]]) == machine_share(0.1)


def test_ray_gives_the_local_digest_with_a_process_for_each_member(reused_actors):
    study = small(sweep={"learner.name": ["ucrl2-mc", "ucrl2", "psrl-mc"]})
    expected, results = digests(study), coseed.run(study, engine="ray")
    assert [arm.summary["digest"] for arm in results] == expected
    assert {arm.summary["processes"] for arm in results} == {1 + 2 + 5}
    assert len(set(expected)) == 3
    by_calls = {"runtime.transport": "ray", "runtime.agents_per_actor": 4, "episodes": 5}
    assert digests(small(), "ray", set=by_calls) == digests(small(episodes=5))


def test_a_run_recovers_from_the_death_of_a_driver(reused_actors, tmp_path):
    study = small(runtime={"agents_per_actor": 4, "checkpoint_every": 0.005})
    options = {"grave": str(tmp_path / "grave"), "spared": os.getpid()}
    mortal = {"teams.1.agents.0": {"policy": Mortal, "options": options}}
    (arm,) = coseed.run(study, engine="ray", set=mortal)
    assert arm.summary["restarts"] == 1
    assert [arm.summary["digest"]] == digests(study)


def test_the_digest_depends_on_the_seed_but_not_on_the_batch():
    assert digests(small()) == digests(small(runtime={"batch": 2})) != digests(small(seed=1))


def test_an_interrupted_run_resumes_from_its_checkpoint(tmp_path, blank_report):
    study = small(runtime={"checkpoint_every": 1e-9}, episodes=20)
    study["teams"][1]["agents"][0]["policy"] = "uniform"

    def interrupt(share):
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        coseed.run(study, engine="local", out=tmp_path, progress=interrupt)
    shares = []
    (resumed,), (whole,) = coseed.resume(tmp_path, progress=shares.append), coseed.run(study, engine="local")
    assert min(shares) >= 0.5
    assert resumed.summary["digest"] == whole.summary["digest"]
    assert np.array_equal(resumed["regret"], whole["regret"])


@pytest.mark.parametrize("name", ["ucrl2-mc", "ucrl2", "psrl-mc"])
def test_no_process_is_sent_what_it_may_not_know(name):
    study = coseed.load(small(learner={"name": name}), {"teams.0.agents.0.known": True})
    job = study.family.prepare(study.arms[0].spec, study.context).job(range(1))
    world, first, second = job.plant.args[0], *job.plant.args[1][0].policies
    secrets = {"law": world.transitions.probabilities, "luck": job.plant.args[2][0], "a": first, "b": second}

    def told(factory):
        return {name for name, secret in secrets.items() if secret.tobytes() in ship(factory)}

    assert told(job.plant) == set(secrets)
    assert [told(factory) for factory in job.agents] == [{"a"}, {"a"}, {"b"}, set(), set(), {"a"}, set()]


def test_on_the_lane_task_the_default_learns_and_declarations_help():
    results = coseed.run("switching", engine="local", set={"replicas": 1, "episodes": 6000})
    regret = {arm.name: arm["regret"][0] for arm in results}
    assert regret["human"][-1] == pytest.approx(6000 * (7.14460989 - 4.14058275))
    assert 4 * regret["declared"][-1] < regret["ucrl2-mc"][-1] < regret["human"][-1] / 6
    assert all(results[name]["last_cost"][0, 0] < 4.5 for name in ("ucrl2-mc", "ucrl2", "psrl-mc"))
    assert [mark.partition(":")[0] for mark in results["declared"].summary["marks"]] == ["known", "laws", "alike"]


def test_sharing_lowers_the_regret_of_many_teams():
    changes = {"replicas": 1, "episodes": 500, "learner.replan_growth": 0.2, "sweep.learner.share": [True, False]}
    shared, apart = coseed.run("switching-teams", engine="local", set=changes, arms=["ucrl2-mc"])
    assert shared["regret"][0, -1] < 0.7 * apart["regret"][0, -1]
    np.testing.assert_allclose(shared["team_regret"].sum(axis=1), shared["regret"])


def test_the_optimal_policy_has_no_regret_and_is_what_the_results_hold(tmp_path, blank_report):
    study = small(learner={"name": "optimal"})
    coseed.run(study, engine="local", out=tmp_path / "run")
    (arm,) = coseed.open_results(tmp_path / "run")
    assert not arm["regret"].any()
    for team, names in enumerate([("a", "b"), ("wobbly", "a", "c")]):
        learned_policy(arm, 2, team).save(tmp_path / "policy.npz")
        loaded = SwitchingPolicy.load(tmp_path / "policy.npz")
        assert loaded.agents == names
        assert np.array_equal(loaded.choices, optimal_policy(study, team).choices)
    with pytest.raises(coseed.InputError, match="no replica 3"):
        learned_policy(arm, 3)


def test_a_study_gives_a_pettingzoo_environment():
    assert switching_env(small(), team=1).possible_agents == ["switcher_0", "driver_0", "driver_1", "driver_2"]
    with pytest.raises(coseed.InputError, match="kind"):
        switching_env("ts-marl")


def test_a_class_acts_as_its_probabilities_say():
    study = small(learner={"name": "alone", "agent": "wobbly"}, episodes=400, replicas=10)
    study["teams"] = study["teams"][1:]
    (arm,) = coseed.run(study, engine="local")
    means = arm["cost"][:, 0, -1] / 400
    assert abs(means.mean() - arm["last_cost"][0, 0]) < 4 * means.std() / np.sqrt(10)


class Reverser:
    def __init__(self, actions):
        actions.reverse()
        self.actions = actions

    def act(self, state, rng):
        return self.actions[0]


def test_a_driver_that_changes_its_options_changes_its_own_copy():
    def run(actions):
        study = small(learner={"name": "alone", "agent": "wobbly"}, episodes=20, replicas=2)
        study["teams"] = study["teams"][1:]
        changes = {"teams.agents.0": {"policy": Reverser, "options": {"actions": actions}}, "runtime.batch": 1}
        (arm,) = coseed.run(study, engine="local", set=changes)
        assert arm.spec["teams"][0]["agents"][0]["options"] == {"actions": actions}
        return arm.summary["digest"]

    assert run([0, 2]) == run([2])


def test_a_bad_key_is_refused_without_loading_the_heavy_libraries():
    code = (
        "import sys, coseed\n"
        "try: coseed.load('switching', {'learner.radius': 1})\n"
        "except coseed.InputError as error: print(error, {'numba', 'ray', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "Did you mean 'radii'?" in printed
    assert printed.endswith("set()\n")
