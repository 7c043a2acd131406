"""What surrounds a network's run: its limits, its sweeps, its figures, its environment and its export."""

import json
import warnings
from copy import deepcopy

import numpy as np
import pytest
from matplotlib.collections import EllipseCollection
from typer.testing import CliRunner

import coseed
from coseed.cli import app
from coseed.lq.network.figures import graph_figures, model_figures
from coseed.lq.network.graph_picture import MOST_DRAWN, Picture
from tests.lq_studies import run_one
from tests.networks import network_study, platoon

pytestmark = pytest.mark.filterwarnings("ignore:learner.messages")
ROOMS = {"A": [[0.9, 0.05, 0], [0.05, 0.8, 0.05], [0, 0.05, 0.9]], "B": np.eye(3), "R": 1e-9, "setpoint": [20, 20, 20]}
ROOMS |= {"states": [1] * 3, "inputs": [1] * 3}


def warnings_of(study):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run_one(study)
    return [str(warning.message) for warning in caught]


def test_a_set_point_beyond_the_limits_is_refused_with_the_input_that_it_needs():
    with pytest.raises(coseed.InputError, match=r"input 1 of system 2 must be 2, but input_limits allow 0 to 1\.5"):
        coseed.solve(network_study(ROOMS | {"input_limits": [0, 1.5]}))  # since 20 = 0.9 * 20 + u
    coseed.solve(network_study(ROOMS | {"input_limits": [0, 2.01]}))


def test_a_set_back_and_opposed_inputs_are_warned_of():
    back = [{"at": 1, "value": [20, 20, 20]}, {"at": 30, "value": [20, 20, 5]}]
    with pytest.warns(UserWarning, match="from step 30, input 1 of system 3 must be -0.5, .* stay off"):
        coseed.solve(network_study(ROOMS | {"setpoint": back, "input_limits": [0, 5]}))
    opposed = {"B": np.column_stack([[-1, 0, 0], np.eye(3)]), "inputs": [2, 1, 1], "input_limits": [0, 5]}
    with pytest.warns(UserWarning, match="system 1 will settle short of it, .* a network's inputs"):
        coseed.solve(network_study(ROOMS | opposed))


def test_solve_lists_a_sweep_over_links(tmp_path):
    (study := tmp_path / "pair.toml").write_text(
        'kind = "lq"\nhorizon = 10\nreplicas = 1\n[system]\nA = [[0.9, 0.3], [0.3, 0.9]]\nB = [[1, 0], [0, 1]]\n'
        'states = [1, 1]\ninputs = [1, 1]\n[sweep]\n"system.links" = [[[1, 2, 1], [2, 1, 1]], [[1, 2, 0], [2, 1, 0]]]\n'
    )
    late, prompt = json.loads(CliRunner().invoke(app, ["solve", str(study), "--all", "--json"]).stdout)["arms"]
    central = sum((a**2 + np.sqrt(a**4 + 4)) / 2 for a in (1.2, 0.6))  # the scalar Riccati equations of A's modes
    assert late["optimal_cost"] > 1.001 * central
    assert prompt["optimal_cost"] == pytest.approx(central) == late["centralized_cost"]
    *_, first, second = CliRunner().invoke(app, ["solve", str(study), "--all"]).stdout.splitlines()
    assert float(first.split()[-1]) == pytest.approx(late["optimal_cost"] - central)
    assert second.split() == ["system.links=#2", f"{central:.8g}", f"{central:.8g}", "0"]
    assert CliRunner().invoke(app, ["solve", str(study), "--all", "--arm", "x"]).exit_code == 2


class Damper(coseed.PlainAgent):
    def act(self, step, x1, x):
        return 0.2 * x[0] - x[1] + 0.1 * x1[1]


def test_the_environment_follows_the_links_and_has_the_studys_noise():
    study = network_study(platoon(delay=1), {"learner.name": Damper, "record.trace": [0]}, horizon=12, replicas=1)
    arm, env = run_one(study), coseed.pettingzoo_env(study)
    x, u = (np.vstack([np.zeros((2, arm[name].shape[2])), arm[name][0]]) for name in ("trace_x", "trace_u"))
    seen, _ = env.reset()
    for t in range(2, 14):
        assert all(env.observation_space(agent).contains(row) for agent, row in seen.items())
        np.testing.assert_array_equal(seen["agent_1"], [*x[t, :2], u[t - 1, 0]])
        last = [*x[t - 2, :2], *x[t - 1, 2:4], *x[t, 4:], u[t - 2, 0], *u[t - 1, 1:]]
        np.testing.assert_array_equal(seen["agent_3"], last)
        seen, *_, infos = (env := deepcopy(env)).step(dict(zip(env.agents, u[t], strict=True)))
    assert infos["agent_1"] == {"regret": pytest.approx(arm["regret"][0, -1])}


@pytest.fixture(scope="module")
def parted():
    study = network_study(platoon([1.0] * 4) | {"unknown": [1]}, {"learner.name": "ts-marl"}, horizon=80, replicas=3)
    return coseed.run(study | {"arms": {"sound": {}, "struck": {"faults": [{"kind": "reseed", "agent": 3, "at": 9}]}}})


def discs(axes):
    return next(each for each in axes.collections if isinstance(each, EllipseCollection))


def test_the_report_draws_the_graph_and_the_harm_downstream_of_a_fault(parted):
    graph, spread = graph_figures(list(parted))
    (axes,) = graph.figure.axes
    points, arrows = discs(axes).get_offsets(), axes.collections[0]
    assert (np.diff(points[:, 0]) > 0.9).all() and len(arrows.U) == 3 and (arrows.U > 0).all()
    assert (discs(axes).get_facecolor()[:, 2] < 1).tolist() == [True, False, False, False]
    dissent, harm = (discs(each).get_facecolor()[:, 2] for each in spread.figure.axes[:2])
    assert (dissent < dissent[0]).tolist() == [False, False, True, False]
    assert (harm < harm[0]).tolist() == [False, False, True, True]
    assert "beyond that of sound" in spread.figure.axes[1].get_title("left") + spread.figure.axes[1].get_title()


def test_the_report_has_the_models_errors_and_no_figure_of_a_star(parted):
    (chart,), arm = model_figures(list(parted)), parted["sound"]
    error = np.median(np.linalg.norm(arm["unknown_model"] - arm["unknown_truth"], axis=1))
    assert chart.figure.axes[0].lines[0].get_ydata() == pytest.approx([error])
    names = [chart.name for chart in parted.family.figures(parted, list(parted))]
    assert names == ["graph", "spread", "disagreement", "models", "states"]


def test_a_large_graph_is_cut_around_its_centre():
    links = np.array([[n, n + 1, 0] for n in range(1, 2000)])
    assert Picture(2000, links, 1000).systems.tolist() == list(range(1000 - MOST_DRAWN // 2, 1000 + MOST_DRAWN // 2))


def test_export_says_that_the_plant_is_a_network(parted):
    with pytest.raises(coseed.InputError, match="its plant is a network"):
        parted["sound"].controller()


@pytest.mark.parametrize(("row", "column", "truth"), [(2, 1, 0.5), (5, 5, 0.95), (3, 7, 0.25)])
def test_an_entry_that_the_prior_fixes_wrongly_is_named_by_its_place_in_the_whole_plant(row, column, truth):
    mean = np.hstack([platoon()["A"], platoon()["B"]])
    study = network_study(platoon(), {"learner.prior_mean": mean, "learner.prior_std": 0}, horizon=2)
    assert not [warning for warning in warnings_of(study) if "prior_std" in warning]
    study["learner"]["prior_mean"][row, column] = 0.7
    fixed = f"it fixes entry [{row + 1}, {column + 1}] of [A B] at 0.7, but the plant's is {truth} in discrete time."
    assert fixed in " ".join(warnings_of(study))


def test_an_initial_gain_that_is_unsafe_for_any_unknown_system_is_warned_of():
    def said(K):
        return " ".join(warnings_of(network_study(ROOMS | {"unknown": [2, 3]}, {"learner.initial_gain": K}, horizon=2)))

    assert "initial_gain" not in said(0.05)
    assert "does not stabilize system 3, as A + BK has the spectral radius 1.05. Negate it" in said(0.15)
    assert "does not stabilize system 2, as A + BK has the spectral radius 1.2." in said(np.diag([0, -2, 0]))


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("prior_mean", "must be 2 x 3, like .A B. of system 1 alone, or else like the whole plant's, which is 6 x 9"),
        ("initial_gain", "must be 1 x 2, for system 1 alone, or else 3 x 6 for the whole plant"),
    ],
)
def test_a_wrong_shape_is_refused_with_both_right_ones(key, message):
    with pytest.raises(coseed.InputError, match=message):
        run_one(network_study(platoon(), {f"learner.{key}": np.ones((6, 6))}))


def test_solve_says_what_the_missing_links_cost_in_spite_of_limits(tmp_path):
    free = coseed.solve(network_study(ROOMS | {"R": 1}))
    assert free.missing_links_cost == pytest.approx(free.optimal_cost - free.centralized_cost, rel=1e-6)
    limited = coseed.solve(network_study(ROOMS | {"R": 1, "input_limits": [0, 5]}))
    assert limited.optimal_cost is None and limited.missing_links_cost == free.missing_links_cost > 0
    *_, last = CliRunner().invoke(app, ["solve", "building", "--all"]).stdout.splitlines()
    assert last.split()[1:3] == ["-", "-"] and float(last.split()[3]) > 0


@pytest.mark.parametrize(
    ("links", "remedy"),
    [
        ([], r"Add the links \[1, 2, 1\], \[2, 3, 1\], or ones of delay 0"),
        ([[2, 1, 0], [3, 2, 0]], "would do if they were turned round"),
        ([[1, 2, 0], [2, 3]], r"system.links: link 2 is not \[source, target, delay\]"),
        ([1, 2, 0], r"system.links: link 1 is not \[source, target, delay\]"),
    ],
)
def test_wrong_links_are_refused_with_the_whole_remedy(links, remedy):
    with pytest.raises(coseed.InputError, match=remedy):
        coseed.solve(network_study(platoon() | {"links": links}))


@pytest.mark.parametrize(("count", "cause"), [(5_000, "5,001 systems are in a row"), (100_000, "has 100,001 systems")])
def test_a_chain_that_is_too_long_is_refused(count, cause):
    follower = {"A": 0.5, "B": 1, "A1": 0.1, "count": count, "parent": "previous"}
    with pytest.raises(coseed.InputError, match=cause):
        coseed.solve({"kind": "lq", "horizon": 9, "replicas": 1, "unknown": {"A": 0.5, "B": 1}, "known": [follower]})
