"""Summaries, comparisons, tables and figures of arms without an exact optimum, alone and beside exact ones."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import coseed
from coseed.cli.terminal import print_results
from coseed.reporting import csv_files
from coseed.reporting.page import _page
from tests.made_up import TOLD, arrays, results_of

pytestmark = pytest.mark.filterwarnings("error")
THEIRS = np.random.default_rng(0).uniform(900, 1_100, 12)
ABOVE = np.linspace(-30, 80, 12)
FIRST = np.arange(12)
PEAKS = {
    "peak_input": np.where(FIRST == 5, 1.3e6, 22e3),
    "peak_state": 20.0 + FIRST,
    "peak_u1": np.column_stack([FIRST, 50.0 - FIRST]),
    "peak_x1": 20.0 + FIRST[:, None],
    "system_inputs": np.array([2]),
}
LIMITS = {"saturated": np.full(12, 6), "saturated_u1": np.tile([6, 3], (12, 1))}
ARMS = {
    "free": lambda: arrays(THEIRS + 20, optimal=900, **PEAKS),
    "limited": lambda: arrays(THEIRS + 200 + ABOVE, yardstick=THEIRS + 200, **PEAKS, **LIMITS),
    "wiser": lambda: arrays(THEIRS + 150 + ABOVE, yardstick=THEIRS + 200, **PEAKS, **LIMITS),
    "tight": lambda: arrays(
        2 * THEIRS - 90, yardstick=2 * THEIRS, **PEAKS, **LIMITS
    ),  # the least regret, the most cost
    "blind": lambda: arrays(np.where(FIRST < 2, [np.inf, 1e5] * 6, THEIRS), **PEAKS, **LIMITS),
}


def study(*names):
    return results_of({name: ARMS[name]() for name in names})


@pytest.fixture(scope="module")
def mixed():
    return study(*ARMS)


def words(chart):
    return " ".join([chart.title, chart.caption, *(each.get_text() for each in chart.figure.findobj(Text))])


def texts(results, capsys):
    print_results(results)
    return capsys.readouterr().out, results._repr_html_(), _page(results, results.arms, [], {})


def test_an_arm_has_only_the_measures_that_mean_something(mixed):
    free, limited, blind = (mixed[name].summary for name in ("free", "limited", "blind"))
    assert [arm.measures for arm in mixed][::2] == [["regret", "cost", "excess"], ["regret", "cost"], ["cost"]]
    assert (free.yardstick, free.optimal_cost, free.saturation) == (None, 30, None)
    assert (limited.yardstick, limited.optimal_cost, limited.excess, limited.growth) == (TOLD, None, None, None)
    assert (limited.regret.median, limited.regret.mean_at_least) == (pytest.approx(25), None)
    assert limited.regret.median_ci95 == pytest.approx([-10, 60])  # the third from each end
    assert 0 < limited.cost.mean_at_least < limited.cost.mean == pytest.approx(THEIRS.mean() + 225)
    assert (blind.yardstick, blind.regret, blind.excess, blind.growth) == (None,) * 4
    assert (limited.ruined.replicas, blind.ruined.replicas, blind.diverged) == (0, 2, 1)
    assert len({frozenset(arm.summary) for arm in mixed}) == 1
    json.dumps(mixed.summary, allow_nan=False)


def test_peaks_are_the_largest_and_saturation_counts_the_steps_that_ran(mixed):
    limited = mixed["limited"].summary
    assert (limited.peak_input, limited.peak_state, limited.peak_u1, limited.peak_x1) == (1.3e6, 31, [11, 50], [31])
    assert (limited.saturation, limited.saturation_u1) == (0.2, [0.2, 0.1])
    assert mixed["blind"].summary.saturation == pytest.approx(72 / (11 * 30 + 15))


@pytest.mark.parametrize(
    ("arm", "reference", "start", "has_regret"),
    [
        ("limited", "free", "typically higher", False),
        ("tight", "limited", "typically higher", False),
        ("wiser", "limited", "typically lower", True),
        ("blind", "tight", "no clear difference; 1 replica diverged", False),
    ],
)
def test_arms_are_compared_by_cost_and_by_regret_only_against_one_reference(mixed, arm, reference, start, has_regret):
    found = mixed.compare(arm, reference)
    assert (found.by, found.excess, found.regret is not None) == ("cost", None, has_regret)
    assert found.verdict.startswith(start)
    difference = mixed[arm].cost[:, -1] - mixed[reference].cost[:, -1]
    assert found.cost.difference.median == pytest.approx(np.median(difference))
    if has_regret:
        assert (found.regret.difference.median, found.regret.ratio.median) == (pytest.approx(-50), None)


def test_a_yardstick_that_diverged_is_said_to_and_is_no_reference(capsys):
    lost = np.where(FIRST < 8, np.inf, THEIRS)
    costs = {"a": np.where(FIRST == 0, np.inf, THEIRS), "b": 2 * THEIRS}
    results = results_of({name: arrays(cost, yardstick=lost) for name, cost in costs.items()})
    (found,) = results.summary.comparisons
    assert (results["a"].summary.yardstick_diverged, found.regret, found.higher) == (8, None, 11)
    (row,) = (line.split() for line in texts(results, capsys)[0].splitlines() if line.startswith("b "))
    assert (row[1], row[-1]) == ("-", "8"), "the median is minus infinity, which must not read as infinity"
    assert "Median regret" not in words(results.figures()["regret"])


@pytest.mark.parametrize("names", [("limited", "wiser", "tight"), ("blind",)])
def test_tables_name_the_yardstick_and_call_nothing_optimal(names, capsys):
    for text in texts(study(*names), capsys):
        assert (TOLD in text) == (len(names) > 1) and "1.3e6" in text and "of steps" in text
        assert not any(word in text.lower() for word in ("optim", "excess", "exponent", "none<", " nan"))


@pytest.mark.parametrize("width", [60, 80, 100])
def test_a_mixed_study_has_a_table_for_each_reference_and_fits(mixed, width, monkeypatch, capsys):
    for name, value in {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "dumb", "COLUMNS": str(width)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("LINES", "50")
    shown = texts(mixed, capsys)[0]
    places = [shown.index(part) for part in ("\nfree", TOLD, "\ntight", "no model", "\nblind", "comparisons of cost")]
    assert places == sorted(places)
    assert max(map(len, shown.splitlines())) <= width and "…" not in shown and shown.count("1.3e6") == 5


def test_the_page_lists_system_ones_peaks_and_saturation_entry_by_entry():
    results = study("free", "limited")
    ((_, _, rows),) = results.family.page_additions(results).tables
    assert [[cell.value for cell in row.values()] for row in rows[2:]] == [
        ["free", "u1[1]", "50", "-"],
        ["limited", "x1", "31", "-"],
        ["limited", "u1[0]", "11", "20%"],
        ["limited", "u1[1]", "50", "10%"],
    ]


def test_the_spreadsheets_leave_empty_what_an_arm_lacks(mixed):
    def sheet(write):
        write(mixed, file := io.BytesIO())
        return pd.read_csv(io.BytesIO(file.getvalue()), index_col=0)

    summary, last = sheet(csv_files.write_summary), sheet(csv_files.write_curves).query("step == 30")
    assert list(summary["yardstick"].fillna("")) == ["", TOLD, TOLD, TOLD, ""]
    assert list(summary.loc["limited", ["peak_u1.2", "saturation_u1.1"]]) == [50, 0.2]
    for arm in mixed:
        for measure in ("regret", "cost", "excess"):
            expected = arm[measure][:, -1] if measure in arm else np.nan
            np.testing.assert_allclose(last.loc[arm.name, measure], expected, rtol=1e-8)
            assert pd.isna(summary.loc[arm.name, f"{measure}.median"]) == (measure not in arm)


@pytest.mark.parametrize(("second", "measure"), [("wiser", "regret"), ("tight", "cost"), ("free", "cost")])
def test_a_sweep_is_drawn_by_regret_only_if_it_has_one_yardstick(second, measure):
    pair = [ARMS["limited"](), ARMS[second]()]
    results = results_of({"a": pair, "b": pair[::-1]}, {"unknown.R": [1, 2]})
    charts, medians = results.figures(), [np.median(arm[measure][:, -1]) for arm in results]
    np.testing.assert_allclose(np.ravel(charts["heat-map"].figure.axes[0].collections[0].get_array()), medians)
    for name, drawn in (("sweep", slice(None)), ("regret", -1)):
        lines = charts[name].figure.axes[0].lines
        np.testing.assert_allclose(np.ravel([line.get_ydata()[drawn] for line in lines]), medians)
    for chart in map(charts.get, ("sweep", "heat-map", "regret", "growth")):
        assert f"Median {measure}" in words(chart) and "optim" not in words(chart)
        assert (TOLD in words(chart)) == (measure == "regret")


def test_a_real_run_with_limits_calls_nothing_optimal(capsys):
    arms = {"learning": {}, "informed": {"learner.name": "optimal"}, "central": {"learner.name": "centralized"}}
    plant = {"A": 0.9, "B": 1, "input_limits": [-0.5, 0.5]}
    results = coseed.run({"kind": "lq", "horizon": 40, "replicas": 6, "unknown": plant, "arms": arms}, engine="local")
    informed = results["informed"].summary
    assert (informed.regret.worst, informed.peak_input) == (0, 0.5) and 0 < informed.saturation < 1
    assert results.summary.comparisons[0].regret.difference.median < 0
    figures = " ".join(map(words, results.figures().values()))
    for text in (*texts(results, capsys), results.latex(), figures):
        assert TOLD in text and "optim" not in text.lower()


def test_an_old_folder_has_the_cost_that_its_regret_implies_and_no_peaks(tmp_path, capsys):
    folder = shutil.copytree(Path(__file__).parent / "format1" / "lq-finished", tmp_path / "run")
    results = coseed.open_results(folder)
    for arm in results:
        cost = arm.regret + arm.summary.optimal_cost * arm.steps
        np.testing.assert_allclose(arm.read(["cost"])["cost"], cost)
        assert arm.summary.cost.median == pytest.approx(np.median(cost[:, -1]))
        assert (arm.summary.peak_input, arm.summary.peak_state, arm.summary.yardstick) == (None,) * 3
    assert results.summary.comparisons[0].by == "excess" and "peak" not in texts(results, capsys)[0]
