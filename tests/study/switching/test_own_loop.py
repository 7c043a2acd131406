"""`Switcher` in a loop of the user's own."""

import json
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import coseed
from coseed.agents.switching.switcher import LearningSwitcher
from coseed.errors import InputError
from coseed.plant.switching.exact import SwitchingMDP
from coseed.switching import Switcher
from tests.switching_logs import random_log, tables_study
from tests.switching_problems import dense_laws, random_problem
from tests.test_manual import blocks

WORLD, TEAM = random_problem(5)
FEES = dict(zip(TEAM.names, TEAM.control_costs, strict=True))
EXACT, LAWS = SwitchingMDP(WORLD, TEAM), dense_laws(WORLD)


def new(**keys):
    return Switcher(6, 3, FEES, 4, switch_cost=TEAM.switch_costs, **keys)


def drive(switcher, steps, seed=0, state=None):
    """The steps taken, as the arguments of `observe`. Costs are noisy."""
    rng, taken = np.random.default_rng(seed), []
    for _ in range(steps):
        state, episodes = rng.choice(6, p=WORLD.start) if state is None else state, switcher.episodes
        agent = switcher.choose(state)
        action = rng.choice(3, p=TEAM.policies[TEAM.names.index(agent), state])
        cost, following = WORLD.costs[state, action] + rng.normal(0, 0.1), rng.choice(6, p=LAWS[state, action])
        taken.append((state, agent, action, cost, following))
        switcher.observe(*taken[-1])
        state = following if switcher.episodes == episodes else None
    return taken


def gap_left(switcher):
    best = EXACT.cost(EXACT.optimal_policy())
    return (EXACT.cost(switcher.policy.choices) - best) / (min(EXACT.cost(EXACT.alone(a)) for a in (0, 1)) - best)


@pytest.mark.parametrize("learner", ["ucrl2-mc", "psrl-mc"])
def test_it_makes_the_choices_of_a_study_s_switcher_given_the_same_steps(learner, monkeypatch):
    world, team = random_problem(2, terminal=[5])
    world.costs[5], world.start[:], blocks, act = 0, [0.2] * 5 + [0], [], LearningSwitcher.act
    study = tables_study(world, team) | {"episodes": 130, "replicas": 1, "learner": {"name": learner}}
    changes = {"environment.terminal": 5, "teams.0.agents.0.known": True}
    with monkeypatch.context() as patch:
        patch.setattr(
            LearningSwitcher, "act", lambda self, seen: blocks.append(np.array(seen.own[1:5])) or act(self, seen)
        )
        coseed.run(study, engine="local", set=changes)
    told = {"costs": world.costs[:5], "known": {"a": team.policies[0, :5]}, "learner": {"name": learner}}
    switcher = Switcher(
        5, 3, dict(zip("ab", team.control_costs, strict=True)), 4, switch_cost=team.switch_costs, **told
    )
    steps = np.hstack(blocks).T
    for state, agent, action, successor in steps:
        assert switcher.choose(state) == "ab"[agent]
        switcher.observe(state, "ab"[agent], action, world.costs[state, action], successor, terminated=successor == 5)
    assert switcher.episodes > 120 and 0.1 < steps[:, 1].mean() < 0.9


def test_it_learns_without_any_table_and_at_once_from_a_log():
    switcher = new()
    assert gap_left(switcher) > 0.9
    drive(switcher, 2000)
    assert gap_left(switcher) < 0.1
    assert gap_left(new(learner={"data": random_log(WORLD, TEAM, 1000, seed=0)})) < 0.1


@pytest.mark.parametrize("learner", [{"replan_every": 7}, {"name": "psrl-mc"}])
def test_a_switcher_that_is_loaded_in_mid_episode_goes_on_as_the_saved_one(learner, tmp_path):
    first, other = new(learner=learner | {"data": random_log(WORLD, TEAM, 3, seed=0)}, seed=4), new()
    drive(other, 20, seed=2)
    first.learn_from(other.counts(), "other")
    state = drive(first, 42)[-1][-1]
    first.save(tmp_path / "switcher")
    second = Switcher.load(tmp_path / "switcher")
    second.learn_from(other.counts(), "other")
    third = pickle.loads(pickle.dumps(first))
    assert drive(first, 200, 1, state) == drive(second, 200, 1, state) == drive(third, 200, 1, state)
    for name, switcher in {"first": first, "second": second}.items():
        switcher.save(tmp_path / name)
    saved = (tmp_path / "first").read_bytes()
    assert saved == (tmp_path / "second").read_bytes()
    for damaged in (saved[:-1], saved[:-1] + b"\x7f", b"", b"state,agent"):
        (tmp_path / "first").write_bytes(damaged)
        with pytest.raises(InputError, match="is not a file that"):
            Switcher.load(tmp_path / "first")


def test_a_switcher_saved_without_a_detector_keeps_its_counts_and_notices_a_change():
    """The file has 100 episodes, in which the machine erred every other time and the human never."""
    switcher = Switcher.load(Path(__file__).with_name("version2.switcher"))
    for episode in range(30):
        assert episode > 5 or switcher.choose(0) == "human"
        switcher.observe(0, "machine", episode % 2, episode % 2, 0)
        switcher.observe(0, "human", int(episode > 4), int(episode > 4), 0)
    assert (switcher.episodes, switcher.choose(0)) == (130, "machine")


def test_shared_counts_name_nobody_count_once_and_teach_the_environment():
    teller, told = new(), {"known": dict(zip(TEAM.names, TEAM.policies, strict=True))}
    steps = drive(teller, 400)
    early = teller.counts()
    steps += drive(teller, 1600, seed=1)
    counts = json.loads(json.dumps(teller.counts()))
    assert {tuple(row[:3]): row[3] for row in counts["steps"]} == Counter((s, a, t) for s, _, a, _, t in steps)
    hearer = new(**told)
    assert gap_left(hearer) > 0.9
    for heard in (early, counts, counts, early):
        hearer.learn_from(heard, "north")
    assert gap_left(hearer) < 0.1
    assert hearer._learner.transitions.visits.sum() == 2000
    assert hearer.counts()["steps"] == []
    with pytest.raises(InputError, match="of other states or actions"):
        Switcher(7, 3, FEES, 4).learn_from(counts, "north")
    with pytest.raises(InputError, match="damaged"):
        hearer.learn_from(counts | {"steps": [[0, 0, 7, 1, 0, 0]]}, "north")


def test_states_may_have_names_and_a_refused_step_changes_nothing():
    switcher = Switcher(["dock", (1, 2)], ["go", "wait"], ["auto", "human"], 5)
    switcher.observe("dock", "human", "go", 1, np.array([1, 2]))
    before = switcher.counts()
    for step, message in {
        ("dock", "auto", "go", 1, "dock"): r"the one before led to '\(1, 2\)'",
        ((1, 2), "humna", "go", 1, "dock"): "Did you mean 'human'",
        ((1, 2), "auto", "go", 1, "yard"): "there is no state 'yard'",
        ((1, 2), "auto", "go", np.nan, "dock"): "not a finite number",
    }.items():
        with pytest.raises(InputError, match=message):
            switcher.observe(*step)
    with pytest.raises(InputError, match="not a finite number"):
        switcher.observe((1, 2), "auto", "go", np.ones(1), "dock")
    with pytest.raises(InputError, match="there is no state 'yard'"):
        switcher.policy.controller("yard")
    assert switcher.counts() == before
    assert switcher.choose((1, 2)) == switcher.policy.controller((1, 2), 1, "human")
    switcher.observe((1, 2), "auto", "go", 1, None, terminated=True)
    switcher.end_episode()
    assert switcher.episodes == 1


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"states": 0}, "states: 0 is not allowed"),
        ({"actions": [1, 1.0]}, "actions: '1' comes twice"),
        ({"agents": "ab"}, "agents: give a list"),
        ({"switch_cost": [1, 2]}, "switch_cost: give a number"),
        ({"costs": np.ones((3, 6))}, "costs has shape"),
        ({"known": {"a": np.ones((6, 3))}}, "known.a: the probabilities of state 0"),
        ({"known": {"c": [0] * 6}}, "known: there is no agent 'c'"),
        ({"learner": {"name": "optimal"}}, "learner: this one does not learn"),
        ({"learner": {"radi": "theory"}}, "Did you mean 'radii'"),
    ],
)
def test_wrong_arguments_are_refused(wrong, message):
    with pytest.raises(InputError, match=message):
        Switcher(**{"states": 6, "actions": 3, "agents": FEES, "horizon": 4} | wrong)


def test_dataframes_are_read_by_their_labels():
    states, actions, agents = ["dock", "aisle"], ["go", "turn"], ["auto", "human"]
    tables = {  # in the order of a pivot table: the aisle's row comes first
        "costs": pd.DataFrame({"turn": [1, 9], "go": [9, 1]}, ["aisle", "dock"]),
        "known": {name: pd.DataFrame({"turn": p, "go": 1 - p}, ["aisle", "dock"]) for p, name in enumerate(agents)},
        "switch_cost": pd.DataFrame({"human": [0, 1], "auto": [99, 0]}, ["human", "auto"]),
    }
    policy = Switcher(states, actions, agents, 1, **tables).policy
    assert [policy.controller(state) for state in states] == ["auto", "human"]  # 1 against 9 + 1, and 9 against 1 + 1
    with pytest.raises(InputError, match="costs: its rows lack shelf"):
        Switcher([*states, "shelf"], actions, agents, 1, costs=tables["costs"])


def test_a_misspelt_state_is_sought_among_all():
    with pytest.raises(InputError, match="Did you mean 'charger'"):
        Switcher([*(f"bay {bay}" for bay in range(30)), "charger"], 2, FEES, 4).choose("chargr")


def test_the_manual_s_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, code, saved in blocks("switching-logs.md"):
        if language == "python":
            exec(code, names := {})
        else:
            (tmp_path / (saved or "episodes.csv")).write_text(code)
    assert names["switcher"].counts()["steps"] == [[0, 0, 1, 1, 0.5, 0.25]]
