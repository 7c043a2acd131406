import pytest

from coseed.errors import InputError
from coseed.runtime.engines.ray.placement import Node, NodeLoad, group_count
from coseed.runtime.system.memory import PROCESS_BYTES, require_room


def node(name, cores, capacity=100, group="any"):
    return Node(name, (name, group), cores, capacity * PROCESS_BYTES)


def take(load, nodes, placement, size):
    return "".join(chosen.id for chosen in load.take(nodes, placement, size))


def test_teams_sit_together_and_fill_nodes_by_their_cores():
    nodes, load = [node("h", 0), node("a", 4), node("b", 8)], NodeLoad()
    assert group_count(nodes, "together", 4, None, 100) == 3
    assert sorted(take(load, nodes, "together", 4) for _ in range(3)) == ["aaaa", "bbbb", "bbbb"]
    load.give_back([nodes[1]] * 4)
    assert take(load, nodes, "together", 4) == "aaaa"


def test_a_team_leaves_its_node_only_when_the_memory_is_used_up():
    assert take(NodeLoad(), [node("a", 64, capacity=3), node("b", 1, capacity=5)], "together", 5) == "bbbbb"
    assert take(NodeLoad(), [node("a", 64, capacity=3), node("b", 1, capacity=4)], "together", 5) == "aaabb"


def test_spread_uses_every_node_before_any_twice():
    assert take(NodeLoad(), [node("h", 0), node("a", 64), node("b", 2), node("c", 1)], "spread", 7) == "abcabca"


def test_pins_name_the_plants_node_and_then_the_agents_in_turn():
    nodes = [node("h", 0), node("a", 1, group="lab"), node("b", 1, group="lab")]
    assert take(NodeLoad(), nodes, ["h", "b", "a"], 5) == "hbaba"
    assert take(NodeLoad(), nodes, ["b"], 3) == "bbb"
    assert take(NodeLoad(), nodes, ["h", "lab"], 3) == "hab"
    with pytest.raises(InputError, match=r"runtime\.placement: no live node is called 'c'.*a, b, h"):
        group_count(nodes, ["a", "c"], 3, None, 1)


@pytest.mark.parametrize(
    ("cores", "capacity", "asked", "jobs", "count"),
    [(2, 100, None, 9, 1), (16, 100, None, 9, 4), (16, 100, None, 2, 2), (16, 9, None, 9, 2), (2, 100, 5, 9, 5)],
)
def test_the_number_of_teams_on_one_machine(cores, capacity, asked, jobs, count):
    assert group_count([node("a", cores, capacity)], "together", 4, asked, jobs) == count


def test_a_refusal_gives_a_setting_that_fits():
    require_room(2, 5, 10 * PROCESS_BYTES)
    with pytest.raises(InputError, match=r"runtime\.teams: .* Set it to 2 or fewer"):
        require_room(3, 5, 10 * PROCESS_BYTES)
    with pytest.raises(InputError, match=r"runtime\.agents_per_actor: .* at least 12 times"):
        require_room(1, 101, 10 * PROCESS_BYTES)
