import numpy as np
import pytest
from matplotlib.colors import to_hex

import coseed
from coseed.reporting.drawing import COLORS
from coseed.switching.report import figures

SHORT = {"replicas": 1, "episodes": 300, "learner.replan_growth": 0.3}


@pytest.fixture(scope="module")
def swept():
    changes = SHORT | {"sweep": {"switch_cost": [0.1, 2], "teams.agents.1.cost": [0.2, 1]}}
    results = coseed.run("switching", engine="local", set=changes, arms=["declared"])
    return results, {chart.name: chart.figure for chart in figures(results, results.arms)}


def test_the_path_has_the_colour_of_its_controller(swept):
    results, charts = swept
    for axes, controllers in zip(charts["road"].axes, results.arms[0]["kept_controllers"][0, 0], strict=True):
        (path,) = axes.collections
        assert list(map(to_hex, path.get_colors())) == [COLORS[agent] for agent in controllers.ravel()]
        assert set(controllers.ravel()) == {0, 1}
        cells = np.asarray(axes.images[0].get_array())
        assert all(cells[int(row), int(lane)].max() < 0.9 for _, (lane, row) in path.get_segments()), "off the road"


def test_the_grid_of_costs_holds_what_solve_gives(swept):
    arm = swept[0].arms[0]
    fees = {"teams.agents.1.cost": arm["grid_control_costs"][3], "switch_cost": arm["grid_switch_costs"][1]}
    (team,) = coseed.solve("switching", set=fees)["teams"]
    shares, switches = (axes.images[0].get_array() for axes in swept[1]["optimal-by-costs"].axes)
    assert (shares[1, 3], switches[1, 3]) == pytest.approx((team["control_share"]["human"], team["switches"]))
    assert np.all(np.diff(shares, axis=1) <= 1e-12) and np.all(np.diff(switches, axis=0) <= 1e-12)


def test_a_sweep_of_the_costs_shows_what_was_learned(swept):
    lines = swept[1]["learned-by-control-cost"].axes[0].lines
    shares = np.reshape([arm.summary.human.share for arm in swept[0]], (2, 2))  # by switch cost, then control cost
    assert [line.get_xydata().tolist() for line in lines] == [[[0.2, cheap], [1, dear]] for cheap, dear in shares]
    assert [np.diff(line.get_ydata()) < 0 for line in swept[1]["learned-by-switch-cost"].axes[1].lines] == [True] * 2


def test_a_swept_cost_that_is_not_the_humans_gets_lines_of_its_own():
    changes = SHORT | {"episodes": 5, "sweep": {"teams.agents.0.cost": [0, 0.1], "teams.agents.1.cost": [0.2, 1]}}
    results = coseed.run("switching", engine="local", set=changes, arms=["declared"])
    lines = results.figures()["learned-by-control-cost"].figure.axes[0].lines
    assert [list(line.get_xdata()) for line in lines] == [[0.2, 1], [0.2, 1]]


@pytest.mark.parametrize("episodes", [1, 300])
def test_the_summary_of_an_agent_alone(episodes):
    (arm,) = coseed.run("switching", engine="local", set=SHORT | {"episodes": episodes}, arms=["human"])
    assert (arm.summary["human"]["share"], arm.summary["human"]["switches"]) == (1, 1)
    assert arm.summary["last_cost"] == pytest.approx(7.14460989)


def test_a_report_of_a_lone_agent_with_an_awkward_name(tmp_path):
    teams = [{"agents": [{"name": r"$\oops <b>$", "policy": "machine"}]}]
    study = {"kind": "switching", "episodes": 1, "replicas": 1, "environment": {"name": "lane"}, "teams": teams}
    coseed.run(study, engine="local", out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "early and late in learning" in page
    assert "oops <b>" not in page
