"""The page, the figures and the terminal's table."""

import base64
import csv
import io
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text
from typer.testing import CliRunner

import coseed
from coseed.cli import app
from coseed.cli.terminal import print_results
from tests.lq_studies import papers_study

NAMES = ["<script>alert(1)</script>", '=SUM(A1),"100%"', r"$\frac{$ [red]x", "_hidden", "bell\a\x1b[2J 漢"]
APART = {"seeds.mode": "independent"}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    study = papers_study(horizon=60, replicas=12) | {"arms": dict.fromkeys(NAMES, APART)}
    return coseed.run(study, out=tmp_path_factory.mktemp("named"))


@pytest.fixture(scope="module")
def swept():
    sweep = {"unknown.R": [1, 2, 4, 8], "learner.prior_cov": [0.01, 0.1, 1, 10]}
    return coseed.run(papers_study(horizon=30, replicas=7) | {"arms": {"a": {}, "b": APART}, "sweep": sweep})


def test_the_page_stands_alone_and_shows_the_figures_beside_it(named):
    page = Page(named.path / "report.html")
    assert all(link.startswith(("#", "data:image/png;base64,")) for link in page.links)
    shown = {base64.b64decode(link.partition(",")[2]) for link in page.links if link.startswith("data:")}
    pictures = list((named.path / "figures").glob("*.png"))
    names = {"arms", "regret", "growth", "disagreement", "distances", "learning", "states", "poles"}
    assert {path.stem for path in pictures} == names
    assert shown == {path.read_bytes() for path in pictures}
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in pictures)


def test_names_stay_text_in_the_page_and_the_spreadsheets(named):
    page = Page(named.path / "report.html")
    assert "script" not in page.tags
    assert {*NAMES[:4], r"bell\x07\x1b[2J 漢"} <= set(page.texts)
    for name in ("summary.csv", "curves.csv"):
        rows = list(csv.reader(io.StringIO((named.path / name).read_text(encoding="utf-8"))))
        assert "'" + NAMES[1] in {row[0] for row in rows}
        assert not any(cell.startswith("=") for row in rows for cell in row)
        assert len(set(map(len, rows))) == 1


def test_names_stay_text_in_figures_whatever_the_users_settings(named):
    with matplotlib.rc_context({"text.usetex": True}):
        chart = named.figures()["regret"]
        assert chart._repr_png_() == (named.path / "figures" / "regret.png").read_bytes()
        assert matplotlib.rcParams["text.usetex"]
    assert len(chart.figure.legends[0].texts) == len(NAMES)
    assert not any(matplotlib.cbook.is_math_text(each.get_text()) for each in chart.figure.findobj(Text))


@pytest.mark.parametrize("width", [80, 100])
def test_the_table_fits_and_names_stay_text(named, swept, capsys, monkeypatch, width):
    for name, value in {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "dumb", "COLUMNS": str(width)}.items():
        monkeypatch.setenv(name, value)
    print_results(named)
    print_results(swept)
    lines = capsys.readouterr().out.splitlines()
    assert all(line.isprintable() and (len(line) <= width or str(named.path) in line) for line in lines)
    assert any("[red]x" in line for line in lines)
    assert any(line.startswith("and 2 more arms") for line in lines)


def test_the_regret_figure_shows_the_summarys_numbers(named):
    medians, bounds, worst = named.figures([NAMES[0]])["regret"].figure.axes
    regret, excess = (named.arms[0].summary[measure] for measure in ("regret", "excess"))
    for axes, end in ((medians, regret["median"]), (bounds, excess["mean_at_least"]), (worst, excess["worst"])):
        assert axes.lines[0].get_ydata()[-1] == pytest.approx(end)
    steps, heights = medians.collections[0].get_paths()[0].vertices.T
    assert sorted(set(heights[steps == 60])) == pytest.approx(regret["median_ci95"])
    assert not bounds.collections and not worst.collections


def test_a_sweep_gets_lines_and_a_heat_map_of_its_medians(swept):
    charts = swept.figures()
    medians = np.array([arm.summary["excess"]["median"] for arm in swept])
    np.testing.assert_allclose(charts["heat-map"].figure.axes[0].collections[0].get_array(), medians.reshape(8, 4))
    lines = [line.get_ydata() for line in charts["sweep"].figure.axes[0].lines]
    np.testing.assert_allclose(lines, medians.reshape(2, 4, 4).transpose(0, 2, 1).reshape(8, 4))
    assert len(charts["regret"].figure.axes[0].lines) == 6


def test_the_timeline_shows_the_agent_that_broke_away_and_when():
    fault = {"faults": [{"kind": "restart", "agent": 3, "at": 41}]}
    chart = coseed.run(papers_study(fault, horizon=100)).figures()["disagreement"]
    shares = chart.figure.axes[0].collections[0].get_array()
    assert not shares[:2].any() and not shares[2, :40].any() and (shares[2, 40:] == 1).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "changes",
    [
        {"replicas": 1, "horizon": 1},
        {"diverge_at": 0.01, "sweep": {"unknown.R": [1, 2], "seeds.mode": ["common", "independent"]}},
        {"learner.name": "optimal", "record.disagreement": False},
        {"arms": {"a": APART, "b": {"horizon": 9}, "c": {"learner.name": "centralized"}, "d": {"diverge_at": 4}}},
    ],
)
def test_odd_studies_get_a_report_without_a_warning(tmp_path, capsys, changes):
    results = coseed.run(papers_study(horizon=30, replicas=6), set=changes, out=tmp_path)
    print_results(results)
    for text in (capsys.readouterr().out, "".join(Page(tmp_path / "report.html").texts)):
        assert all(mark in text for arm in results for mark in arm.summary["marks"])
        assert ("Listed apart" in text) == ("arms" in changes)
        assert "nan" not in text.split()


@pytest.mark.slow
def test_the_command_draws_the_report_again(named, tmp_path):
    def command(*arguments):
        return CliRunner().invoke(app, ["report", *map(str, arguments)])

    before = (named.path / "report.html").read_bytes()
    (named.path / "report.html").unlink()
    assert command(named.path).exit_code == 0
    assert (named.path / "report.html").read_bytes() == before
    for arguments, words in (
        ([named.path, "--arm", "_hiden"], "Did you mean '_hidden'"),
        ([tmp_path], "not a results"),
    ):
        refusal = command(*arguments)
        assert refusal.exit_code == 2 and words in refusal.output


@pytest.mark.slow
def test_a_run_on_ray_gives_the_same_figures(ray, named):
    study = papers_study(horizon=60, replicas=12) | {"arms": dict.fromkeys(NAMES, APART)}
    chart = coseed.run(study, engine="ray").figures()["regret"]
    assert chart.render("pdf") == (named.path / "figures/regret.pdf").read_bytes()


@pytest.fixture(scope="module")
def far_apart():
    """The same run in three units of cost, and the optimal team, whose excess cost is zero."""
    arms = {str(unit): {"unknown.Q": unit, "unknown.R": unit} for unit in (1e-14, 1e-11, 1e-8)}
    arms["told"] = arms["1e-11"] | {"learner.name": "optimal"}
    study = {"kind": "lq", "horizon": 200, "replicas": 12, "unknown": {"A": 1.01, "B": 1}, "arms": arms}
    return study | {"learner": {"name": "ts-marl", "prior_cov": 1}, "runtime": {"engine": "local"}}


def places(axes, points):
    """As shares of the axes' width and height."""
    return (axes.transData + axes.transAxes.inverted()).transform(points)


def assert_apart(shares):
    assert min(shares) >= 0 and max(shares) <= 1 and np.diff(np.sort(shares)).min() > 0.03


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [3, 4])
def test_every_arm_shows_when_they_are_orders_of_magnitude_apart(far_apart, count):
    charts = coseed.run(far_apart).figures(list(far_apart["arms"])[:count])
    for axes in [*charts["regret"].figure.axes, *charts["growth"].figure.axes]:
        assert_apart(places(axes, [line.get_xydata()[-1] for line in axes.lines])[:, 1])
        low, high = axes.get_ylim()
        assert 3 <= sum(low <= tick <= high for tick in axes.get_yticks()) <= 14
    (listing,) = charts["arms"].figure.axes
    assert_apart(places(listing, listing.lines[0].get_xydata())[:, 0])


@pytest.mark.filterwarnings("error")
def test_a_sweep_shows_every_point_beside_a_zero(far_apart):
    arms, sweep = {"learning": {}, "told": {"learner.name": "optimal"}}, {"unknown.noise": [1e-18, 1e-15, 1e-12]}
    charts = coseed.run(far_apart | {"arms": arms, "sweep": sweep}, set={"learner.prior_cov": 1e24}).figures()
    (axes,), cells = charts["sweep"].figure.axes, charts["heat-map"].figure.axes[0].collections[0]
    learning, told = (line.get_xydata() for line in axes.lines)
    assert_apart(places(axes, learning)[:, 0])
    assert_apart(places(axes, [*learning, told[0]])[:, 1])
    assert_apart(cells.norm([0, *learning[:, 1]]))
    assert all(chart.render("png") for chart in (charts["sweep"], charts["heat-map"]))


def test_arms_of_like_size_keep_linear_scales():
    charts = coseed.run("ts-marl", engine="local", set={"horizon": 1_000, "runtime.agents_per_actor": 3}).figures()
    assert charts["regret"].figure.axes[0].get_yscale() == "linear"


def test_the_error_is_drawn_only_for_those_who_learn(far_apart):
    results = coseed.run(far_apart, arms=["1e-11", "told"])
    error = results.figures()["learning"].figure.axes[0]
    (line,) = error.lines
    np.testing.assert_allclose(line.get_ydata(), np.median(results["1e-11"]["estimation_error"][:, 0], axis=0))
    assert "own units" in error.get_title("left")
    assert "learning" not in results.figures(["told"])


def test_diverged_replicas_do_not_lower_the_count_of_episodes(far_apart):
    results = coseed.run(far_apart, arms=["1e-11"], set={"diverge_at": 8})
    (arm,), (line,) = results, results.figures()["learning"].figure.axes[1].lines
    running = arm["diverged_at"] == 0
    assert 0 < running.sum() < 12
    assert line.get_ydata()[-1] == pytest.approx(arm["episodes"][running, 0, -1].mean())
