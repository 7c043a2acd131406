"""Watching a run, and reading its folder before it has finished."""

import sys

import numpy as np
import pytest

import coseed
from coseed.cli.progress import progress_bar
from tests.study.test_extend import NETWORK_NOTE, STUDIES
from tests.study.test_format1 import FIXTURES
from tests.study.test_resume import STUDY, digests, interrupt

pytestmark = pytest.mark.filterwarnings(NETWORK_NOTE)


@pytest.mark.parametrize("name", STUDIES)
def test_the_running_figures_are_points_of_the_final_curves(name):
    seen = []
    (arm,) = coseed.run(STUDIES[name](), set={"runtime.checkpoint_every": 1e-9}, watch=seen.append)
    *running, last = (each for each in seen if each.measured)
    assert len({(each.finished, each.step) for each in running}) == 2 * 20
    assert (last.finished, last.measured, last.step) == (3, 3, 20)
    for each in [*running, last]:
        first = each.finished % 3
        totals = arm[each.measure][first : first + each.measured, each.step - 1]
        assert (each.median, each.worst) == pytest.approx((np.median(totals), totals.max()))


def test_a_terminal_shows_the_figures_and_names_stay_text(monkeypatch, capsys):
    for name, value in {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress_bar("my") as (progress, watch):
        figures = {"measured": 2, "step": 9, "measure": "excess", "median": 12.5, "worst": None, "diverged": 1}
        watch(coseed.Standing(arm="[red]independent-observed", replicas=4, steps=20, finished=2, **figures))
        progress(0.5)
    assert "[red]independent-observed 2/4 9 excess 12.5 ∞ 1/2" in " ".join(capsys.readouterr().err.split())


def test_a_run_that_is_still_going_is_read_and_drawn(tmp_path, monkeypatch):
    whole, seen = coseed.run(STUDY), {}

    def look(share):
        if share >= 7 / 8 and not seen:
            with pytest.warns(
                UserWarning, match="not finished 1 of its 2 arms.* 2 of 4 replicas finished.* step 9 of 20"
            ):
                seen["results"], seen["page"] = coseed.open_results(tmp_path), coseed.report(tmp_path).read_text()
            assert (tmp_path / "figures/under-way.png").exists() and not (tmp_path / "summary.csv").exists()
            monkeypatch.setattr("coseed.reporting.page.write_report", lambda results, folder: None)

    assert digests(coseed.run(STUDY, out=tmp_path, progress=look)) == digests(whole)
    assert not list(tmp_path.glob("*.html")) and not (tmp_path / "figures").exists()
    assert "independent: 2 of 4 replicas finished" in seen["page"]
    results, expected = seen["results"], whole["independent"]["excess"]
    assert results["common"].summary.digest == whole["common"].summary.digest
    assert [each.arm for each in results.missing] == ["independent"]
    np.testing.assert_array_equal(results["independent"]["excess"], expected[:2])
    np.testing.assert_array_equal(results.under_way["independent"]["excess"], expected[2:, :9])


@pytest.mark.filterwarnings("ignore:.*has not finished")
def test_a_run_without_a_finished_replica_says_so(tmp_path):
    results = coseed.open_results(
        interrupt(STUDIES["switching"](), tmp_path, 0.1, set={"runtime.checkpoint_every": 1e-9})
    )
    assert not results.arms and "unfinished, with no result yet" in repr(results) + results._repr_html_()
    assert "psrl-mc: 0 of 3 replicas finished. 2 replicas reached episode" in coseed.report(tmp_path).read_text()
    with pytest.raises(KeyError, match="has no finished replica yet"):
        results["psrl-mc"]
    with pytest.raises(coseed.InputError, match="no replica has finished yet"):
        coseed.compare(results, results)


def test_an_interrupted_folder_of_format_1_shows_its_finished_arms():
    with pytest.warns(UserWarning, match="independent: 1 of 2 replicas finished"):
        results = coseed.open_results(FIXTURES / "lq-interrupted")
    assert digests(results) == digests(coseed.open_results(FIXTURES / "lq-finished"))[:1]
