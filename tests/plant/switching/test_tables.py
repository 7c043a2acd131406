import numpy as np
import pytest

from coseed.plant.switching import lane, tables
from coseed.plant.switching.tables import Entries
from coseed.runtime import InputError
from tests.switching_problems import dense_laws

LAWS = np.array([[[0.5, 0.5, 0], [0, 0, 1]], [[0, 0.25, 0.75], [0, 0, 1]], [[1, 0, 0], [0, 1, 0]]])
COSTS = np.array([[1.0, 2], [0, 0], [3, 0]])
WORLD = tables.environment(LAWS, COSTS, 5)


def entries(table):
    return Entries(np.column_stack([*np.nonzero(table), table[np.nonzero(table)]]))


def with_row(row):
    laws = LAWS.copy()
    laws[1, 0] = row
    return laws


@pytest.mark.parametrize("laws", [LAWS.tolist(), LAWS.reshape(6, 3), entries(LAWS)])
@pytest.mark.parametrize("costs", [COSTS, entries(COSTS)])
def test_dense_and_sparse_tables_give_the_same_environment(laws, costs):
    world = tables.environment(laws, costs, 5)
    assert np.array_equal(dense_laws(world), LAWS)
    assert np.array_equal(world.costs, COSTS)


def test_vectors_stand_for_costs_of_states_and_for_fixed_actions():
    world = tables.environment(LAWS, [[1], [2], [3]], 5, start=[0, 0.5, 0.5])
    assert world.costs.tolist() == [[1, 1], [2, 2], [3, 3]]
    assert tables.policy([1, 0, 1], world, "policy").tolist() == [[0, 1], [1, 0], [0, 1]]


def test_a_terminal_state_needs_no_rows():
    world = tables.environment(with_row(0), COSTS, 5, terminal=[1])
    assert tables.policy(Entries([[0, 1, 1], [2, 0, 1]]), world, "policy").sum() == 3


@pytest.mark.parametrize("row", [[0.333] * 3, [0.1667, 0.1667, 0.6667], np.float32([0.1, 0.2, 0.7]), [1, -1e-17, 0]])
def test_rounding_is_forgiven_and_removed(row):
    laws = dense_laws(tables.environment(with_row(row), COSTS, 5))
    assert laws[1, 0].sum() == pytest.approx(1, abs=1e-15)
    assert laws.min() == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": with_row([0.5, 0.4, 0])}, r"state 1, action 0 \(row 2\) sum to 0.9,"),
        ({"transitions": with_row([0.999, 0, 0])}, "sum to 0.999,"),
        ({"transitions": with_row([0.33312345, 0.333, 0.333])}, "sum to 0.99912345,"),
        ({"transitions": with_row([1.2, -0.2, 0])}, r"state 1, action 0 \(row 2\) has the negative .* -0.2"),
        ({"transitions": with_row([np.nan, 1, 0])}, "row 1 holds a value that is not finite"),
        ({"transitions": entries(with_row(0))}, "state 1, action 0 sum to 0,"),
        ({"transitions": Entries([[0, 0, 0, 1], [0.5, 0, 0, 1]])}, "row 1 has the state 0.5"),
        ({"transitions": Entries([[0, 0, 1]])}, r"rows of \(state, action, successor, probability\)"),
        ({"transitions": Entries([[0, 5000, 9_000_000, 1]])}, "the limit is"),
        ({"transitions": LAWS.transpose(1, 0, 2)}, r"shape \(2, 3, 3\). Give \(states, actions, states\)"),
        ({"transitions": [[1], [0.5, 0.5]]}, "rows of equal length"),
        ({"transitions": 1}, r"shape \(\)"),
        ({"costs": COSTS.T}, r"environment.costs has shape \(2, 3\), but .* 3 states and 2 actions"),
        ({"costs": Entries([[3, 0, 1]])}, "row 0 has the state 3. Give a whole number from 0 to 2"),
        ({"start": 3}, "environment.start"),
        ({"start": [0.5, 0.5]}, "3 probabilities"),
        ({"start": [0.5, 0.5, 0.5]}, "sum to 1.5"),
        ({"terminal": [-1]}, "environment.terminal"),
    ],
)
def test_bad_environments_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        tables.environment(**{"transitions": LAWS, "costs": COSTS, "horizon": 5} | change)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([[1, 0], [0.6, 0.6], [0, 1]], r"the key: .* state 1 \(row 1\) sum to 1.2"),
        ([[1, 0], [1, 0], [-1, 2]], r"state 2 \(row 2\) has the negative"),
        ([[1, 0], [1, 0]], r"shape \(2, 2\)"),
        ([0, 2, 0], "row 1 has the action 2"),
    ],
)
def test_bad_policies_are_refused(policy, message):
    with pytest.raises(InputError, match=message):
        tables.policy(policy, WORLD, "the key")


def test_declarations_are_numbered_and_must_be_true():
    assert tables.declared_laws([[7, 2], [8, 2], [9, 10]], WORLD, "key").tolist() == [[1, 0], [2, 0], [3, 4]]
    with pytest.raises(InputError, match=r"\(0, 1\) and \(2, 1\) have the same label"):
        tables.declared_laws([[7, 2], [8, 2], [9, 2]], WORLD, "key")
    policy = tables.policy([1, 0, 1], WORLD, "key")
    assert tables.declared_views([5, 3, 5], policy, WORLD, "key").tolist() == [1, 0, 1]
    with pytest.raises(InputError, match="states 0 and 1 have the same label"):
        tables.declared_views([5, 5, 3], policy, WORLD, "key")


def test_the_lane_drivers_own_declarations_are_true():
    road = lane.environment()
    assert tables.declared_views(lane.noisy_views(), lane.noisy_driver(1.3), road, "key").max() == 95
    assert tables.declared_views(lane.machine_views(), lane.machine_driver(), road, "key").max() == 287
