"""Users' own tables and classes, and what is refused."""

import numpy as np
import pytest
from scipy import io, sparse

import coseed
from tests.switching_problems import dense_laws, random_problem

WORLD, TEAM = random_problem(3, states=4, actions=2)
LAWS = dense_laws(WORLD)
STUDY = """
kind = "switching"
episodes = 20
replicas = 1
switch_cost = 0.01

[environment]
transitions = "P.npy"
costs = "costs.csv"
horizon = 3

[[teams]]
agents = [{ name = "a", policy = "a.csv" }, { name = "b", policy = [0, 1, 1, 0] }]
"""
DRIVERS = """
import itertools

class Fixed:
    def act(self, state, rng):
        return [0, 1, 1, 0][state]

class Coin:
    def __init__(self, heads):
        self.heads = heads

    def act(self, state, rng):
        return int(rng.random() < self.heads)

class OffTheMap:
    def act(self, state, rng):
        return state

class Greedy:
    def probabilities(self, state):
        return [1, state]

class TwoFaced(Fixed):
    def probabilities(self, state):
        return [1, 0]

class Parent:
    def act(self, state, rng):
        return int(rng.spawn(1)[0].random() < 1e-9)

class Restless:
    turns = itertools.count()

    def act(self, state, rng):
        return next(self.turns) % 2
"""


def entries(table):
    return np.column_stack([*np.nonzero(table), table[np.nonzero(table)]])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, stacked = tmp_path_factory.mktemp("tables"), LAWS.reshape(-1, 4)
    tables = {"P": stacked, "entries": entries(LAWS), "costs": WORLD.costs, "a": TEAM.policies[0]}
    for name, table in (tables | {"a-entries": entries(TEAM.policies[0]), "leaky": stacked * 0.9}).items():
        np.savetxt(folder / f"{name}.csv", table, delimiter=",")
    for name, header, table in [
        ("shuffled", "Next state,probability,state,action", entries(LAWS)[:, [2, 3, 0, 1]]),
        ("pandas", "0,1,2,3", entries(LAWS)),
        ("shuffled-costs", "action,state,cost", entries(WORLD.costs)[:, [1, 0, 2]]),
        ("pandas-costs", "0,1,2", entries(WORLD.costs)),
    ]:
        np.savetxt(folder / f"{name}.csv", table, delimiter=",", header=header, comments="")
    np.save(folder / "P.npy", LAWS)
    np.savez(folder / "all.npz", P=LAWS, a=TEAM.policies[0])
    sparse.save_npz(folder / "sparse.npz", sparse.csr_array(stacked))
    io.savemat(folder / "all.mat", {"P": LAWS, "sparse": sparse.csc_array(stacked), "b": [0, 1, 1, 0]})
    (folder / "lake_drivers.py").write_text(DRIVERS)
    (folder / "study.toml").write_text(STUDY)
    return folder / "study.toml"


@pytest.fixture(scope="module")
def plain(study):
    (arm,) = coseed.run(study, engine="local")
    return arm


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("environment.transitions", "P.csv"),
        ("environment.transitions", {"entries": "entries.csv"}),
        ("environment.transitions", {"entries": "shuffled.csv"}),
        ("environment.transitions", {"entries": "pandas.csv"}),
        ("environment.costs", {"entries": "shuffled-costs.csv"}),
        ("environment.transitions", "all.npz:P"),
        ("environment.transitions", "sparse.npz"),
        ("environment.transitions", "all.mat:P"),
        ("environment.transitions", "all.mat:sparse"),
        ("environment.transitions", sparse.csr_array(LAWS.reshape(-1, 4))),
        ("environment.costs", sparse.csr_array(WORLD.costs)),
        ("teams.agents.0.policy", {"entries": "a-entries.csv"}),
        ("teams.agents.0.policy", "all.npz:a"),
        ("teams.agents.1.policy", "all.mat:b"),
        ("teams.agents.1.policy", "lake_drivers:Fixed"),
    ],
)
def test_every_form_of_a_table_gives_the_same_run(study, plain, key, value):
    (other,) = coseed.run(study, engine="local", set={key: value})
    assert other.summary["digest"] == plain.summary["digest"]
    assert other.summary["optimal_cost"] == pytest.approx(plain.summary["optimal_cost"], abs=1e-12)


def test_a_class_that_only_acts_is_estimated_and_says_so(study):
    coin = {"teams.agents.1": {"policy": "lake_drivers:Coin", "options": {"heads": 0.25}, "samples": 4000}}
    (estimated,) = coseed.solve(study, set=coin)["teams"]
    (exact,) = coseed.solve(study, set={"teams.agents.1.policy": [[0.75, 0.25]] * 4})["teams"]
    assert (estimated["exact"], exact["exact"]) == (False, True)
    assert estimated["alone"]["b"] == pytest.approx(exact["alone"]["b"], abs=0.05)
    with pytest.warns(UserWarning, match="estimated from 4,000 calls"):
        coseed.run(study, engine="local", set=coin)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"environment.transitions": "leaky.csv"}, r"state 0, action 0 \(row 0\) sum to 0.9, not 1.* 7 more"),
        ({"environment.transitions": {"rows": "entries.csv"}}, "environment.transitions: .*entries"),
        ({"environment.transitions": sparse.eye_array(5, 4)}, r"shape \(5, 4\)"),
        ({"environment.transitions": "missing.npz"}, "missing.npz"),
        ({"environment.costs": "P.csv"}, r"environment.costs has shape \(8, 4\)"),
        ({"environment.costs": {"entries": "pandas-costs.csv"}}, "may be pandas' column numbers"),
        ({"environment.costs": None}, "environment.costs: this key is required"),
        ({"environment.name": "lane"}, "exactly one of"),
        ({"environment.traffic": "heavy"}, "environment.traffic: this key does not go"),
        ({"environment.laws": True}, "environment.laws: only the lane task"),
        ({"environment.laws": [0, 0, 0, 0]}, "environment.laws: .* different transition"),
        ({"teams.agents.1.alike": [0, 0, 1, 1]}, "teams.0.agents.1.alike: states 0 and 1"),
        ({"teams.agents.1.policy": "costs.csv"}, r"teams.0.agents.1.policy: state \d \(row \d\) has the negative"),
        ({"teams.agents.1.policy": "machine"}, "lane task only"),
        ({"teams.agents.1.policy": "human"}, "no driver 'human'"),
        ({"teams.agents.1.policy": "lake_drivers:Missing"}, "lake_drivers has no class or function 'Missing'"),
        ({"teams.agents.1.policy": "collections:Counter"}, "is no driver"),
        ({"teams.agents.1.policy": "lake_drivers:Coin"}, "while being built: TypeError"),
        ({"teams.agents.1.policy": "lake_drivers:OffTheMap"}, "act returned 2 in state 2"),
        ({"teams.agents.1.policy": "lake_drivers:Greedy"}, "state 1 .* sum to 2"),
        ({"teams.agents.1.policy": "lake_drivers:Restless"}, "randomness from rng"),
        ({"teams.agents.1.policy": "lake_drivers:Parent"}, "cannot spawn"),
        ({"teams.agents.1.policy": "lake_drivers:TwoFaced"}, "in state 1: .* Make the two agree"),
        ({"environment.transitions": "entries.csv"}, "looks like rows of"),
        ({"environment.transitions": {"entries": [[1, 1, 1, 1]]}}, "count from 0"),
        ({"environment.costs": [0, 0, 1e308, 0]}, "environment.costs: row 2"),
        ({"switch_cost": 1e308}, "switch_cost: it is beyond"),
        ({"teams.agents.1.name": "a"}, "teams.0.agents.1.name: 'a' comes twice"),
        ({"teams.agents.1.sigma": 1}, "teams.0.agents.1.sigma"),
        ({"switch_cost": [[0, 1, 2]]}, r"switch_cost: it has shape \(1, 3\)"),
        ({"learner.name": "alone"}, "learner.agent: .*a, b"),
        ({"episodes": 10**8, "teams.count": 10}, "episodes: .* the limit is 2,000,000,000"),
    ],
)
def test_bad_studies_are_refused(study, changes, message):
    with pytest.raises(coseed.InputError, match=message):
        coseed.run(study, engine="local", set=changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"teams.agents.1.same": True}, "'human' has same = true, but another policy in team 1"),
        ({"teams.count": 3}, r"give \[3, 10\] teams"),
        ({"teams.agents.1.sigma": -1}, "teams.0.agents.1.sigma"),
        (
            {"teams.agents": [{"name": str(n), "policy": "uniform"} for n in range(9)], "environment.horizon": 10**4},
            "choices",
        ),
        ({"replicas": 10**6, "environment.horizon": 1000}, "replicas: .* GiB"),
    ],
)
def test_bad_lane_studies_are_refused(changes, message):
    with pytest.raises(coseed.InputError, match=message):
        coseed.run("switching-teams", engine="local", set=changes)
