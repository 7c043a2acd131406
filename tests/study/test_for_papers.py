"""The LaTeX table, and the figures for a paper's column."""

import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text
from typer.testing import CliRunner

import coseed
from coseed.cli import app
from coseed.cli.terminal import print_results
from coseed.reporting import page
from coseed.reporting.latex import escaped
from tests.lq_studies import papers_study
from tests.made_up import TOLD, arrays, results_of

COSTS = np.linspace(1e6, 2.1e6, 12)


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("50% & a_b #1 $x$", r"50\% \& a\_b \#1 \$x\$"),
        (r"\input{a}^^5c~", r"\textbackslash{}input\{a\}\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
        ("a---b<|!`", r"a-{}-{}-b\textless{}\textbar{}!\textasciigrave{}"),
        ("é °C λΩ", r"\'{e} °C $\lambda$$\Omega$"),
        ("漢\n", r"\textbackslash{}u6f22\textbackslash{}n"),
    ],
)
def test_a_users_text_stays_text(text, latex):
    assert escaped(text) == latex


def test_the_table_has_the_summarys_numbers_and_names_the_yardstick():
    arms = {"[a]_1": arrays(COSTS, yardstick=COSTS + 2.5), "free": arrays(COSTS, optimal=1e6)}
    results = results_of(arms)
    exact, other = results.latex().split(r"\begin{table*}")[1:]
    assert "{free}" in exact and "excess" in exact and TOLD not in exact
    assert TOLD in other and "optim" not in other and "excess" not in other
    (row,) = (line for line in other.splitlines() if line.startswith(r"{[a]\_1} & "))
    numbers = [formula.replace(r"{\cdot}10^{6}", "e6") for formula in re.findall(r"\$(.*?)\$", row)]
    assert numbers == ["-2.5", "-2.5", "-2.5", "1.55e6", "1.2e6", "1.9e6", "2.1e6"]
    assert "{free}" not in results.latex(["[a]_1"])


def test_a_long_table_is_split_and_loses_no_row():
    latex = results_of({f"arm{index}": arrays(COSTS) for index in range(20)}).latex()
    assert re.findall(r"^\{arm(\d+)\}", latex, re.MULTILINE) == list(map(str, range(20)))
    assert latex.count(r"\begin{table*}") == latex.count(r"\bottomrule") == 2


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_every_figure_fits_a_column_and_can_be_read_there():
    arms = {"common": {}, "independent seeds, and a long name that costs $5": {"seeds.mode": "independent"}}
    results = coseed.run(papers_study({"arms": arms}, horizon=20, replicas=6) | {"sweep": {"unknown.R": [1, 2]}})
    charts = results.figures(column=True)
    assert {"regret", "sweep", "heat-map", "disagreement", "learning"} < set(charts)
    for name, chart in charts.items():
        pdf, figure = chart.render("pdf"), chart.figure
        assert re.search(rb"/MediaBox \[ 0 0 244.8 ", pdf) and b"/FontFile2" in pdf and b"/Type3" not in pdf
        assert min(each.get_fontsize() for each in figure.findobj(Text) if each.get_text()) >= 7
        box = figure.get_tightbbox()
        assert min(box.x0, box.y0, 3.4 - box.x1, figure.get_figheight() - box.y1) > -0.02, name
        assert all(axes.get_position().width > 0.35 for axes in figure.axes), name


@pytest.mark.parametrize("has_manifest", [True, False])
def test_the_new_files_are_written_when_due_and_overwritten_unless_edited(tmp_path, monkeypatch, has_manifest):
    draw, study = page.draw, papers_study({"record.disagreement": False}, horizon=5)
    monkeypatch.setattr(page, "draw", lambda *given, **named: draw(*given, **named)[1:2])
    results = coseed.run(study, out=tmp_path)
    table, narrow = tmp_path / "summary.tex", tmp_path / "figures/growth-column.pdf"
    assert table.read_text() == results.latex() and not narrow.exists()
    assert CliRunner().invoke(app, ["report", str(tmp_path), "--column"]).exit_code == 0
    assert b"/MediaBox [ 0 0 244.8 " in narrow.read_bytes()
    monkeypatch.setattr(page, "draw", lambda *_: [])
    for edited in (False, True):
        if not has_manifest:
            (tmp_path / ".coseed-files").unlink()
        if edited:
            table.write_text(table.read_text() + "% mine")
            with pytest.raises(coseed.InputError, match=r"summary\.tex"):
                coseed.run(study, out=tmp_path, overwrite=True)
        else:
            again = coseed.run(study, set={"horizon": 6}, out=tmp_path, overwrite=True)
            assert table.read_text() == again.latex() != results.latex() and not narrow.exists()
    assert table.read_text().endswith("% mine")


def test_an_old_folder_gets_the_table():
    assert "median" in coseed.open_results(Path(__file__).parent / "format1" / "switching-finished").latex()


def test_columns_that_would_not_fit_a_page_go_into_a_second_float():
    def headings(name):
        peaks = {f"peak_{key}": COSTS for key in ("input", "state")} | {"peak_x1": COSTS[:, None]}
        limited = arrays(COSTS, yardstick=COSTS * 1.5, saturated=np.full(12, 7), **peaks)
        return [part.split(r"\midrule")[0] for part in results_of({name: limited}).latex().split(r"\toprule")[1:]]

    (whole,), (left, right) = headings("a"), headings("a name of twenty letters")
    assert "saturated" in right and left.count("&") + right.count("&") == whole.count("&")


def test_every_table_says_what_the_places_in_a_sweep_stand_for(capsys):
    schedules = [[{"at": 1, "value": 21}, {"at": 9, "value": 18.5}], 20]
    sweep = {"unknown.setpoint": schedules, "learner": [{"delta": 0.9}, {"name": "ts-marl"}]}
    results = results_of({"a": [arrays(COSTS)] * 4}, sweep)
    assert results.arms[1].name == "a unknown.setpoint=#1 learner=#2"
    print_results(results)
    lines = ["setpoint=#1: [{at = 1, value = 21}, {at = 9, value = 18.5}]", "learner=#2: {name = ts-marl, delta = 1}"]
    for text in capsys.readouterr().out, results._repr_html_(), page._page(results, results.arms, [], {}):
        assert all(line in text for line in lines)
    assert all(escaped(line) in results.latex() for line in lines)
    assert escaped(lines[0]) not in results.latex(["a unknown.setpoint=20 learner=#1"])
