"""Several real Ray nodes on loopback. cluster_scenes.py stages what is judged here."""

import json
import sys

import pytest

from tests.processes import ROOT, Command
from tests.runtime.toys import expected_total

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    file = tmp_path_factory.mktemp("cluster") / "scenes.json"
    with Command([sys.executable, "-m", "tests.runtime.cluster_scenes", file], cwd=ROOT) as command:
        assert command.finish() == 0, command.errors
        assert not command.leftovers(0)
    return json.loads(file.read_text())


def test_teams_run_side_by_side_each_on_a_node_of_its_own(scenes):
    assert sorted(team["nodes"] for team in scenes["side by side"]) == [["a", "a"], ["b", "b"], ["c", "c"]]
    assert {team["total"] for team in scenes["side by side"]} == {expected_total()}


def test_a_team_can_be_spread_or_pinned(scenes):
    assert sorted(scenes["spread"]["nodes"]) == ["a", "b", "c"]
    assert scenes["pinned"]["nodes"] == ["c", "a", "a"]
    assert scenes["spread"]["total"] == scenes["pinned"]["total"] == expected_total(agents=2)


def test_a_lost_node_costs_one_restart_from_the_checkpoint_and_is_not_chosen_again(scenes):
    scene = scenes["lost node"]
    assert (scene["total"], scene["restarts"]) == (expected_total(), 1)
    assert scene["began"] in (10, 11)
    assert scene["lost"] not in scene["nodes"]


@pytest.mark.parametrize(
    ("scene", "start", "cause"),
    [
        ("wrong token", "InputError: runtime.address", "missing or wrong. Put the cluster's in RAY_AUTH_TOKEN"),
        ("tokens off", "InputError: runtime.address", "RAY_AUTH_MODE turns tokens off"),
        ("unknown node", "InputError: runtime.placement", "a, b, c"),
        ("lost pin", "RunError: a node was lost", "runtime.placement"),
        (
            "other coseed",
            "InputError: runtime.address",
            "node old has another coseed than the driver (coseed.runtime.wire.codec",
        ),
    ],
)
def test_refusals(scenes, scene, start, cause):
    assert scenes[scene].startswith(start)
    assert cause in scenes[scene]
