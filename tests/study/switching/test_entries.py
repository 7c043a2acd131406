"""Tables with a header or labels are read by name, or refused."""

import io

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import coseed

P = np.array([[[0.7, 0.3, 0], [1, 0, 0]], [[0, 0.6, 0.4], [0.9, 0.1, 0]], [[0, 0, 1], [0.8, 0, 0.2]]])
COSTS = np.array([[-5.0, -3], [-2, 0], [4, 1]])
BY_STATE = np.array([[0.5], [3], [12]])
FIVE = (
    "idstatefrom,idaction,idstateto,probability,reward\n0,0,0,0.7,8\n0,0,1,0.3,-2\n0,1,0,1,3\n1,0,1,0.6,2\n"
    "1,0,2,0.4,2\n1,1,0,0.9,0\n1,1,1,0.1,0\n2,0,2,1,-4\n2,1,0,0.8,-1\n2,1,2,0.2,-1\n"
)


def expected(costs, policy=0.5):
    """Backward induction from state 0."""
    values = np.zeros(3)
    for _ in range(8):
        values = (policy * (costs + P @ values)).sum(axis=1)
    return pytest.approx(values[0], rel=1e-12)


def study(policy="uniform", **environment):
    environment = {"transitions": P, "costs": COSTS, "horizon": 8} | environment
    teams = [{"agents": [{"name": "one", "policy": policy}]}]
    return {"kind": "switching", "episodes": 1, "replicas": 1, "environment": environment, "teams": teams}


def cost(**keys):
    return coseed.solve(study(**keys))["optimal_cost"]


@pytest.fixture(params=["file", "pandas"])
def given(request, tmp_path_factory):
    def given(text):
        if request.param == "pandas":
            return pd.read_csv(io.StringIO(text.removeprefix("# ")))
        path = tmp_path_factory.mktemp("entries") / "table.csv"
        path.write_text(text)
        return str(path)

    return given


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("state,action,reward\n0,0,5\n0,1,3\n1,0,2\n2,0,-4\n2,1,-1\n", COSTS),
        ("# r,a,s\n5,0,0\n3,1,0\n2,0,1\n-4,0,2\n-1,1,2\n", COSTS),
        ("action,state,value\n1,0,4\n0,1,1\n1,1,6\n", [[0, 4], [1, 6], [0, 0]]),
        (",Action,State,Cost (EUR)\n7,1,0,4\n3,0,1,1\n5,0,1,2\n", [[0, 4], [3, 0], [0, 0]]),
        ("State (s),Profit (EUR)\n2,-12\n0,-0.5\n1,-3\n", BY_STATE),
        ("state,Cost (p per action)\n0,0.5\n1,3\n2,12\n", BY_STATE),
        ("state,cost\n0,0.5\n1,3\n2,12\n", BY_STATE),
        ("reward,s\n-12,2\n-0.5,0\n-3,1\n", BY_STATE),
    ],
)
def test_costs_are_read_by_name(text, right, given):
    assert cost(costs={"entries": given(text)}) == expected(right)
    assert cost(costs=given(text)) == expected(right)


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("reward\n-0.5\n-3\n-12\n", BY_STATE),
        ("state,a1,a0\n2,1,4\n0,-3,-5\n1,0,-2\n", COSTS),
        ("l,r\n0,5\n1,3\n2,4\n", [[0, 5], [1, 3], [2, 4]]),
    ],
)
def test_dense_costs_follow_their_labels(text, right, given):
    assert cost(costs=given(text)) == expected(right)


def test_one_table_gives_transitions_and_rewards(given):
    table = {"entries": given(FIVE)}
    assert cost(transitions=table, costs=table) == expected(COSTS)
    with pytest.raises(coseed.InputError, match="would go unused"):
        cost(transitions=table)


@pytest.mark.parametrize("successor", ["s2", "sp", "s_next", "Next state"])
def test_names_of_the_successor(successor, given):
    rows = "".join(f"{to},{state},{action},{p}\n" for (state, action, to), p in np.ndenumerate(P))
    assert cost(transitions={"entries": given(f"{successor},s,a,p\n{rows}")}) == expected(COSTS)


def test_a_state_may_be_called_s_2():
    assert cost(transitions=pd.DataFrame(P.reshape(6, 3), columns=["s_0", "s_1", "s_2"])) == expected(COSTS)


@pytest.mark.parametrize(
    "heading",
    ["Cost (reward)", "Reward [loss in EUR]", "Cost (negated)", "Value (reward)", "Value (gain)", "-reward", "-cost"],
)
def test_a_heading_of_doubtful_sign_is_refused(heading, given):
    for costs in ({"entries": given(f"state,action,{heading}\n0,0,5\n")}, given(f"{heading}\n1\n2\n3\n")):
        with pytest.raises(coseed.InputError, match=r"^environment\.costs: .*two ways"):
            cost(costs=costs)


@pytest.mark.parametrize("header", ["reward wait,reward mend", "wait (profit),mend (profit)"])
def test_rewards_for_each_action_are_not_taken_for_costs(header, given):
    with pytest.raises(coseed.InputError, match="give costs, which are minus the rewards"):
        cost(costs=given(f"{header}\n5,3\n2,0\n-4,-1\n"))


@pytest.mark.parametrize(
    ("text", "cause"), [("0,5\n3,0\n12,0\n", "decimal comma"), ("0,0.5\n1,3.0\n2,12.0\n", "the numbers of its rows")]
)
def test_a_cost_for_each_state_is_not_taken_for_two_actions(text, cause, tmp_path):
    (tmp_path / "costs.csv").write_text(text)
    with pytest.raises(coseed.InputError, match=cause):
        cost(costs=tmp_path / "costs.csv")


def test_a_start_may_have_decimal_commas(tmp_path):
    (tmp_path / "start.csv").write_text("1,0\n0,0\n0,0\n")
    assert cost(start=tmp_path / "start.csv") == expected(COSTS)


def test_policies_are_read_by_name(given):
    right = expected(COSTS, np.array([[1, 0], [0, 1], [0, 1]]))
    assert cost(policy=given("action,state\n1,2\n0,0\n1,1\n")) == right
    assert cost(policy={"entries": given("p,action,state\n1,0,0\n1,1,1\n1,1,2\n")}) == right
    assert (
        cost(policy=pd.Series(1.0, pd.MultiIndex.from_tuples([(0, 0), (1, 1), (1, 2)], names=["a", "s"]), name="p"))
        == right
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("state,action,cost,discount\n0,0,5,0.9\n", "column 'discount' has no meaning"),
        ("state,action,gain\n0,0,5\n", "column 'gain' has no meaning"),
        ("state,action,cost,reward\n0,0,5,1\n", "'cost' and 'reward' both give the cost"),
        ("state,action,next_state,cost\n0,0,1,5\n", "depend on the successor"),
        ("state,action,next_state,p,cost\n0,0,1,0.3,5\n", "sum to 0.3"),
        ("action,cost\n0,5\n1,2\n", "gives the state"),
        ("state,cost\n0,1\n1,2\n1,3\n", "comes twice"),
        ("state,cost\n0,1\n1,2\n5,3\n", "leave numbers out"),
        ("state,action,cost\nworn,0,5\ngood,1,5\n", "Number the states"),
    ],
)
def test_a_doubtful_table_is_refused(text, cause, given):
    with pytest.raises(coseed.InputError, match=f"^environment.costs: .*{cause}"):
        cost(costs={"entries": given(text)})


def test_tables_agree_in_their_names():
    states, actions = ["good", "worn", "broken"], ["wait", "mend"]
    moves = pd.DataFrame(P.reshape(6, 3), np.repeat(states, 2), states)
    costs = pd.DataFrame(COSTS, states, actions)
    assert cost(transitions=moves, costs=costs[::-1], start=pd.Series([0, 0, 1], states[::-1])) == expected(COSTS)
    with pytest.raises(coseed.InputError, match="do not run by state"):
        cost(transitions=moves[::-1])
    with pytest.raises(coseed.InputError, match=r"policy: it names mend, wait, but environment.costs names wait"):
        cost(costs=costs, policy=pd.DataFrame(0.5, states, actions[::-1]))


def test_costs_of_switching_follow_each_teams_agents():
    agents = [{"name": name, "policy": "uniform"} for name in ("human", "machine")]
    fees = pd.DataFrame([[0, 1], [2, 0]], ["human", "machine"], ["human", "machine"])
    spec = (
        coseed.load(study() | {"switch_cost": fees, "teams": [{"agents": agents}, {"agents": agents[::-1]}]})
        .arms[0]
        .spec
    )
    assert [team.switch_cost.tolist() for team in spec.teams] == [[[0, 1], [2, 0]], [[0, 2], [1, 0]]]


def test_sparse_transitions_with_three_axes_or_in_a_list():
    assert cost(transitions=sparse.coo_array(P)) == expected(COSTS)
    each = [sparse.csr_array(P[:, action]) for action in range(2)]
    with pytest.raises(coseed.InputError, match=r"list of sparse matrices.*hstack\(them\).reshape\(-1, states\)"):
        cost(transitions=each)
    assert cost(transitions=sparse.hstack(each).reshape(-1, 3)) == expected(COSTS)


def test_a_mask_is_not_taken_for_terminal_states(given):
    for mask in ([False, False, True], given("state,terminal\n0,0\n1,0\n2,1\n")):
        with pytest.raises(coseed.InputError, match="terminal has a 0 or 1 for each state"):
            cost(terminal=mask)


def test_a_loaded_study_takes_other_costs_of_switching():
    names = ["human", "machine"]
    team = {"agents": [{"name": name, "policy": "uniform"} for name in names]}
    fees = pd.DataFrame([[0, 1], [2, 0]], names, names)
    loaded = coseed.load(study() | {"switch_cost": fees.iloc[::-1, ::-1], "teams": [team]})
    for changes, right in (({"seed": 1}, fees), ({"switch_cost": 3 * fees}, 3 * fees)):
        np.testing.assert_array_equal(coseed.load(loaded, changes).arms[0].spec.teams[0].switch_cost, right)


def test_a_loaded_study_keeps_the_state_that_an_environment_adds_to_its_start():
    lake = {"gymnasium": gymnasium.make("FrozenLake-v1"), "start": pd.Series(np.eye(16)[1]), "horizon": 8}
    loaded = coseed.load(coseed.load(study() | {"environment": lake}), {"seed": 1})
    np.testing.assert_array_equal(loaded.arms[0].spec.environment.start, np.eye(17)[1])
