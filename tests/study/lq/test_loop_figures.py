"""The course of states and inputs, and the closed loop's poles."""

import control
import numpy as np
import pytest

import coseed
from coseed.lq.loop_figures import loop_figures
from coseed.reporting.drawing import style
from tests.lq_studies import papers_study, run_one


def charts_of(arms):
    with style():
        return {chart.name: chart for chart in loop_figures(list(arms))}


@pytest.mark.parametrize(("horizon", "diverge_at"), [(1, None), (101, None), (1234, None), (300, 20)])
def test_the_course_is_the_trace_in_spans(horizon, diverge_at):
    study = papers_study({"diverge_at": diverge_at, "record.agents": [3]}, horizon, replicas=2)
    arm, traced = run_one(study), run_one(study, {"record.trace": [0]})
    assert bool(arm.diverged_at[0]) == bool(diverge_at)
    assert arm.course_of.tolist() == [[1, kind, i] for kind in (0, 1) for i in range(3)] + [[3, 0, 0], [3, 1, 0]]
    assert (len(arm.course_steps), arm.course_steps[-1]) == (min(horizon, 400), horizon)
    values = np.hstack([traced.trace_x[0], traced.trace_u[0]])[:, [0, 1, 2, 5, 6, 7, 4, 9]]
    spans = np.split(values, arm.course_steps[:-1])
    for name in ("min", "mean", "max"):
        expected = np.transpose([getattr(span, name)(axis=0) for span in spans])
        np.testing.assert_allclose(arm[f"course_{name}"], expected, rtol=1e-12)


def test_a_large_plant_is_followed_in_part():
    unknown, known = {"A": np.eye(20) / 2, "B": np.eye(20, 6)}, [{"A": 0.5, "B": 1, "count": 30}]
    arm = run_one(papers_study(horizon=3, replicas=1) | {"unknown": unknown, "known": known, "learner": {}})
    assert arm.course_of.tolist() == [[1, 0, i] for i in range(8)] + [[1, 1, i] for i in range(4)]
    assert "12 of the plant's 86" in charts_of([arm])["states"].caption


def test_states_are_drawn_in_seconds_and_names_stay_text():
    names = {"unknown.state_names": [r"$\frac$", "_b", "<c>"], "step_seconds": 60}
    results = coseed.run(papers_study(names, horizon=150, replicas=1))
    chart = charts_of(results)["states"]
    first = chart.figure.axes[0]
    assert first.get_title("left") == r"\$\frac\$"
    np.testing.assert_array_equal(
        first.lines[0].get_xydata().T, [60 * np.arange(100), results.arms[0].course_mean[0, :100]]
    )
    assert chart.figure.axes[-1].get_xlabel() == "time, s"
    assert chart.render("png")
    assert first.yaxis.get_major_formatter()(101_325.5) == "101,325.5"


def test_the_poles_are_those_of_the_exported_controller_on_the_true_plant():
    arm = run_one(papers_study(replicas=1))
    plant = control.ss(arm.theta[0, :, :3], arm.theta[0, :, 3:], np.eye(3), 0, True)
    plane = charts_of([arm])["poles"].figure.axes[0]
    drawn = plane.lines[1].get_xydata() @ [1, 1j]
    np.testing.assert_allclose(np.poly(drawn), np.poly(plant.feedback(arm.controller(), sign=1).poles()), atol=1e-9)
    assert "true plant" in plane.get_title("left")


def test_set_points_and_limits_are_drawn_and_the_poles_follow_a_change():
    schedule = [{"at": 1, "value": 2}, {"at": 51, "value": 1}]
    unknown = {"A": 0.8, "B": 1, "setpoint": schedule, "input_limits": [-np.inf, 4]}
    tables = {"unknown": unknown, "known": [{"A": 0.5, "B": 1}], "learner": {}, "changes": [{"at": 30, "B": 2}]}
    arm = run_one(papers_study(horizon=60, replicas=1) | tables)
    charts = charts_of([arm])
    state, actuator, *others = charts["states"].figure.axes
    assert state.lines[0].get_ydata().tolist() == [2] * 50 + [1] * 10
    assert ({*actuator.lines[0].get_ydata()}, len(actuator.lines)) == ({4}, 2)
    assert [len(axes.lines) for axes in others] == [1, 1]
    assert [text.get_text() for text in charts["states"].figure.legends[0].texts][1:] == ["set-point", "limit"]
    assert pytest.approx(0.8 + 2 * arm.gain[0, 0, 0]) in charts["poles"].figure.axes[0].lines[1].get_xdata().tolist()


class Drifting:
    def reset(self, rng):
        self.rng, self.x = rng, np.zeros(1)
        return self.x

    def step(self, u):
        self.x = np.tanh(self.x) + u + self.rng.normal(size=1)
        return self.x


def test_a_simulator_s_poles_are_on_the_learned_model():
    tables = {"unknown": {"states": 1, "inputs": 1}, "known": [], "learner": {}, "simulator": {"python": Drifting}}
    arm = run_one(papers_study(horizon=50, replicas=1) | tables)
    plane = charts_of([arm])["poles"].figure.axes[0]
    assert "learned model" in plane.get_title("left")
    assert plane.lines[1].get_xdata() == pytest.approx(arm.model[0] @ [1, arm.gain.item()])
