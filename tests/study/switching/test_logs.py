"""Policies, costs and warm starts from logs, against the true tables that the logs were drawn from."""

import json
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import coseed
from coseed.cli import app
from coseed.errors import InputError
from coseed.plant.switching import lane
from coseed.plant.switching.exact import SwitchingMDP
from coseed.switching import SwitchingPolicy, optimal_policy
from tests.switching_logs import COLUMNS, in_true_states, log_study, random_log, tables_study
from tests.switching_problems import lane_team, random_problem

CLEAN = """\
episode,step,state,agent,action,cost,next_state
1,0,dock,auto,go,0.5,"aisle, north"
1,1,"aisle, north",auto,go,4,dock
1,2,dock,human,wait,1.5,dock
2,0,dock,human,go,0.5,"aisle, north"
2,1,"aisle, north",human,turn,1,shelf #2
10,0,dock,auto,go,0.5,"aisle, north"
10,1,"aisle, north",auto,go,4,dock
10,2,dock,auto,go,0.5,"aisle, north"
"""


def study_of(log, *others, **environment):
    agents = [{"name": "auto"}, {"name": "human", "cost": 0.25}, *others]
    return {"kind": "switching", "environment": {"log": log} | environment, "teams": [{"agents": agents}]}


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return "log.csv"

    return write


def one_step_log(*groups):
    """Episodes of one step, from (how many, state, agent, cost). The cost is also the action."""
    rows = [(state, agent, cost, cost, "end") for count, state, agent, cost in groups for _ in range(count)]
    return pd.DataFrame([(episode, 0, *row) for episode, row in enumerate(rows)], columns=COLUMNS)


def test_a_small_log_gives_the_policy_and_the_costs_worked_out_by_hand(written, tmp_path):
    study = study_of(written(CLEAN))
    solution = coseed.solve(study)
    assert solution.log == {"episodes": 3, "steps": 8, "terminal": ["shelf #2"], "cut_short": 0}
    (team,) = solution.teams
    # The human waits or goes, for 1.25 on average, and after going ends the task for 1.25.
    assert team.alone == pytest.approx({"auto": 5, "human": 1.25 + 0.5 * 1.25 + 0.5 * (1.25 + 1.25)})
    assert team.interval == [None, None]
    assert team.optimal_cost == team.alone["human"]  # so few steps are no reason to switch

    log = pd.read_csv("log.csv")
    study = study_of(pd.concat(log.assign(episode=log.episode + 20 * copy) for copy in range(30)))
    (team,) = coseed.solve(study).teams
    assert team.optimal_cost == pytest.approx(0.5 + 1.25)
    assert team.drives_in == {"auto": ["dock"], "human": ["aisle, north"]}
    optimal_policy(study).save(tmp_path / "policy")
    policy = SwitchingPolicy.load(tmp_path / "policy")
    assert [policy.controller("dock"), policy.controller("aisle, north", 1, "auto")] == ["auto", "human"]
    assert policy.controller("never seen", 1, "auto") in policy.agents


def test_the_command_prints_a_log_s_text_as_text(written, tmp_path):
    written(CLEAN.replace("dock", "do\x1bck"))
    agents = 'agents = [{ name = "auto" }, { name = "human" }]'
    (tmp_path / "a.toml").write_text(f'kind = "switching"\n[environment]\nlog = "log.csv"\n[[teams]]\n{agents}')
    printed = CliRunner().invoke(app, ["solve", "a.toml"]).output
    assert "more data" in printed and "\x1b" not in printed
    assert json.loads(CliRunner().invoke(app, ["solve", "a.toml", "--json"]).output)["horizon"] == 3


def test_the_command_prints_the_digits_that_the_log_supports_and_no_gain_that_is_rounding(written, tmp_path):
    groups = [(50, "a", "auto", 20), (50, "a", "auto", 22), (100, "a", "human", 9)]
    written(one_step_log(*groups, (100, "b", "auto", 3), (100, "b", "human", 14)).assign(terminated=1).to_csv())
    agents = 'agents = [{ name = "auto" }, { name = "human" }, { name = "guest" }]'
    (tmp_path / "a.toml").write_text(f'kind = "switching"\n[environment]\nlog = "log.csv"\n[[teams]]\n{agents}')
    printed = " ".join(CliRunner().invoke(app, ["solve", "a.toml"]).output.split())
    assert re.search(r"this policy 6\.00 5\.\d\d to 6\.\d\d auto alone 12\.00 .* guest alone - - This", printed)
    assert "human drives 50% of the steps, and is the usual driver in 'a' guest is not in the log" in printed
    assert "No state stands out" in printed


def test_a_last_step_needs_no_next_state(written):
    log = pd.read_csv(written(CLEAN)).assign(terminated=lambda log: log.action == "turn")
    blank = coseed.solve(study_of(written(log.replace("shelf #2", None).to_csv())))
    assert blank.teams[0].alone == pytest.approx(coseed.solve(study_of(log)).teams[0].alone)


def test_a_horizon_shorter_than_the_log_s_episodes_keeps_its_terminal_states(written):
    assert coseed.solve(study_of(written(CLEAN), horizon=2)).log.terminal == ["shelf #2"]


FORMS = {
    "with its index": lambda log: log.to_csv(),
    "in German": lambda log: "\ufeffsep=;\r\n" + log.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n"),
    "titled": lambda log: "Each state, agent and action\n\n" + log.to_csv(sep="\t", index=False) + "\t\t\t\n# end\n",
    "sorted otherwise": lambda log: log.iloc[::-1, ::-1].to_csv(index=False),
    "appended to": lambda log: log[:3].to_csv(index=False) + log[3:].to_csv(index=False),
    "from step 1": lambda log: log.assign(step=log.step + 1.0, note="a\nb").to_csv(index=False),
    "rewards": lambda log: log.assign(Reward=-log.cost).drop(columns="cost").to_csv(index=False),
    "headed in words": lambda log: log.rename(columns={"next_state": "Next state", "cost": "Cost (€)"}).to_csv(),
    "terminated": lambda log: log.assign(terminated=log.action == "turn"),
    "indexed": lambda log: log.astype({"state": "category"}).set_index(["episode", "step"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_as_programs_save_it_gives_the_clean_result(form, written):
    clean = coseed.solve(study_of(written(CLEAN)))
    log = FORMS[form](pd.read_csv("log.csv"))
    assert coseed.solve(study_of(written(log) if isinstance(log, str) else log)) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("next_state", "after", "line 1: there is no column next_state. Add it, or rename one of after"),
        ("action,", "reward,", "line 1: the columns 'reward' and 'cost' both give the cost"),
        ("2,0,dock,human", "2,0,dock,humna", "line 5: there is no agent 'humna'. Did you mean 'human'"),
        ("1,2,dock", "1,2,yard", "line 4: step 2 of episode '1' begins in the state 'yard', but .* line 3"),
        ("1,2,dock", "1,3,dock", "line 4: step 3 of episode '1' comes where step 2 is due"),
        ("2,0,dock", "3,0,dock", "line 6: step 1 of episode '2' comes where step 0 is due"),
        ("10,0,dock", "2,0,dock", "line 7: step 0 of episode '2' is also in line 5"),
        ("wait", "#N/A", "line 4: it has no value for 'action'"),
        ("1.5", "high", "line 4, column 6: 'high' is not a finite number"),
        ("1.5", "1,5", "line 4 has 8 entries, but the header has 7"),
        (",turn,1,shelf #2", "", "line 6, column 6: the cell is empty"),
    ],
)
def test_a_wrong_log_is_refused_with_its_line(old, new, message, written):
    with pytest.raises(InputError, match=f"environment.log: log.csv: {message}"):
        coseed.solve(study_of(written(CLEAN.replace(old, new, 1))))


def test_an_accent_is_one_letter_however_it_is_stored(written):
    assert coseed.solve(study_of(written(CLEAN.replace("dock", "do\u0308ck", 1).replace("dock", "döck")))).states == 3


def test_what_a_log_cannot_do_is_refused(written):
    study = study_of(written(CLEAN))
    with pytest.raises(InputError, match="a log cannot be run"):
        coseed.run(study, engine="local")
    with pytest.raises(InputError, match="Give only its name and its cost"):
        coseed.solve(study, set={"teams.0.agents.0.policy": "uniform"})
    with pytest.raises(InputError, match=r"give it as learner\.data"):
        coseed.solve(study, set={"environment.name": "lane"})
    with pytest.raises(InputError, match="row 5: it has no value for 'next_state'"):
        coseed.solve(study_of(pd.read_csv("log.csv").replace("shelf #2", None)))


def test_a_log_s_own_time_limit_makes_no_state_terminal(written):
    log = written(CLEAN + '11,0,dock,auto,go,0,dock\n11,1,dock,auto,go,0,dock\n11,2,dock,auto,go,0,"yard"\n')
    assert coseed.solve(study_of(log, horizon=9)).log == {
        "episodes": 4,
        "steps": 11,
        "terminal": ["shelf #2"],
        "cut_short": 3,
    }


def test_a_lucky_agent_who_was_hardly_seen_gets_no_control_and_is_the_one_to_watch():
    known = [(60, "a", "auto", 2), (60, "a", "human", 0)]
    thin = [(30, "b", "auto", 0), (30, "b", "auto", 2), (2, "b", "human", 0), (60, "c", "auto", 1)]
    log = one_step_log(*known, *thin)
    larger = study_of(log, {"name": "absent", "cost": -1})
    policy, (team,) = optimal_policy(larger), coseed.solve(study_of(log)).teams
    assert [policy.controller(state) for state in "abc"] == ["human", "auto", "auto"]
    assert (team.more_data[0].agent, team.more_data[1].agent) == ("human", "human")
    assert {doubt.state: doubt.steps for doubt in team.more_data[:2]} == {"b": 2, "c": 0}
    assert coseed.solve(larger).teams[0].alone["absent"] is None
    low, high = team.alone_intervals["human"]  # who may cost anything from 0 to 2 in c
    assert low < 0.25 and high > 0.25 + 2 * 60 / 242


def test_a_thin_log_of_the_lane_task_closes_most_of_the_gap():
    world, team = lane.environment(10), lane_team()
    exact, log = SwitchingMDP(world, team), random_log(world, team, 400, seed=1)
    assert log.state.nunique() < 0.7 * world.states
    cost = exact.cost(in_true_states(optimal_policy(log_study(log, world, team)), world))
    assert (7.14460989 - cost) / (7.14460989 - 4.14058275) > 0.85


def test_intervals_hold_the_true_costs_and_are_no_wider_than_their_errors_ask():
    world, team = random_problem(3, states=8, terminal=[7])
    exact, scores = SwitchingMDP(world, team), []
    for seed in range(15):
        study = coseed.load(log_study(random_log(world, team, 200, seed, noise=0.3), world, team))
        (found,) = coseed.solve(study).teams
        policies = in_true_states(optimal_policy(study), world), exact.alone(0), exact.alone(1)
        for policy, (low, high) in zip(policies, [found.interval, *found.alone_intervals.values()], strict=True):
            truth = exact.cost(policy) / (1 - world.start[7])  # an episode without a step is in no log
            scores.append((2 * truth - low - high) / (high - low))
    assert np.mean(np.abs(scores) < 1) > 0.88
    assert 0.3 < np.std(scores) < 0.65


def test_failed_tries_in_a_thin_log_do_not_throw_the_estimate_off():
    """A try at a bay works with the chance 0.5, whoever makes it, so three bays cost 6 on average."""
    estimates = []
    for seed in range(4):
        rng, rows = np.random.default_rng(seed), []
        for episode in range(12):
            path = np.repeat(10 * np.arange(3) + rng.integers(3, size=3), rng.geometric(0.5, 3)).tolist()
            steps = enumerate(pairwise([*path, "end"]))
            for step, (state, after) in steps:
                agent = rng.choice(["auto", "human"])
                rows.append((episode, step, state, agent, agent, 1, after))
        (team,) = coseed.solve(study_of(pd.DataFrame(rows, columns=COLUMNS), horizon=30)).teams
        estimates.append(team.alone["auto"])
        assert 0 <= team.alone_intervals["auto"][0] <= estimates[-1]
    assert np.mean(estimates) == pytest.approx(6, abs=2.5)


def test_a_log_warm_starts_every_replica_and_is_stored_with_the_run(tmp_path, blank_report):
    world, team = random_problem(5)
    log = random_log(world, team, 2000, seed=0)
    study = tables_study(world, team) | {"arms": {"cold": {}, "warm": {"learner": {"data": log}}}}
    cold, warm = coseed.run(study, engine="local", out=tmp_path / "out")
    assert warm["regret"][:, -1].max() < 0.1 * cold["regret"][:, -1].min()
    assert warm.summary.marks == ["data: switchers start from a log"]
    (tmp_path / "out" / "arms" / "001.npz").unlink()
    np.testing.assert_array_equal(coseed.resume(tmp_path / "out")["warm"]["hash"], warm["hash"])
    with pytest.raises(InputError, match=r"learner.data: row \d+: there is no state '6'. Give a number from 0 to 5"):
        coseed.run(study, engine="local", set={"learner.data": log.replace({"state": 5, "next_state": 5}, 6)})


def first_steps(study):
    study = coseed.load({"kind": "switching", "episodes": 1, "replicas": 1} | study)
    return study.family.prepare(study.arms[0].spec, study.context).job(range(1)).agents[0]().config.log


def test_a_warm_start_speaks_a_gymnasium_environment_s_own_states_and_counts_steps_in_a_row():
    teams = [{"agents": [{"name": "auto", "policy": "uniform"}]}]
    cards = pd.DataFrame([(0, 0, (14, 2, 1), "auto", 0, -1.0, (14, 2, 1), True)], columns=[*COLUMNS, "terminated"])
    game = {"gymnasium": "Blackjack-v1", "horizon": 9}
    steps = first_steps({"environment": game, "teams": teams, "learner": {"data": cards}})
    assert np.ravel(steps[1:6]).tolist() == [np.ravel_multi_index((14, 2, 1), (32, 11, 2)), 0, 0, 32 * 11 * 2, -1]

    path, agents = [0, 0, 0, 0, 1, 5], ["human", "human", "auto", "human", "human"]
    walk = pd.DataFrame([(0, t, path[t], agents[t], 0, 0, path[t + 1]) for t in range(5)], columns=COLUMNS)
    teams[0]["agents"].append({"name": "human", "policy": "uniform", "changes": [{"after": 1, "policy": [0] * 16}]})
    steps = first_steps({"environment": {"gymnasium": "FrozenLake-v1"}, "teams": teams, "learner": {"data": walk}})
    assert steps.controller.tolist() == [2, 3, 0, 2, 3]
    assert steps.successor.tolist() == [0, 0, 0, 1, 16]  # the hole is the table's added state
