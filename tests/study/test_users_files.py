"""Whatever removes or replaces files in a results folder leaves the user's own alone."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import coseed
from coseed import InputError
from coseed.reporting.drawing import Chart
from coseed.reporting.ownership import report_files
from coseed.storage.layout import MANIFEST
from tests.lq_studies import papers_study

STUDY = papers_study({"runtime.batch": 2, "runtime.checkpoint_every": 1e-9, "arms": {"a": {}, "b": {"seed": 1}}}, 12)
SMALLER = papers_study(horizon=5)
MINE = [
    *("arms/2024_my_analysis.npz", "arms/007.npz", "partial/notes.txt", "partial/000-1.npz", "inputs.npz"),
    *(
        "figures/sweep.png",
        "figures/road.pdf",
        "figures/heat-map.png",
        "figures/mine.png",
        ".thesis.unfinished",
        "partial/.draft.2.unfinished",
        "partial/old/000-0.npz",
    ),
]


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def add(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text("mine")


def stop(share):
    if share >= 7 / 8:
        raise KeyboardInterrupt


@pytest.fixture(scope="module", autouse=True)
def one_quick_figure():
    """Drawing takes longer than all the rest, and is tested elsewhere."""
    from matplotlib.figure import Figure

    def draw(results, arms):
        return [Chart(name, "", "", Figure((1, 1))) for name in ("regret", "arms")[: len(results)]]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("coseed.reporting.page.draw", draw)
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return coseed.run(STUDY, out=tmp_path_factory.mktemp("finished")).path


@pytest.fixture(params=["listed", "without a manifest"])
def out(request, finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "out")
    if request.param != "listed":
        (folder / MANIFEST).unlink()
    return folder


@pytest.fixture
def interrupted(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        coseed.run(STUDY, out=tmp_path / "out", progress=stop)
    return tmp_path / "out"


def test_overwrite_removes_all_that_the_run_wrote_and_nothing_else(out, tmp_path):
    add(out, MINE)
    copies = ["figures/fig3_for_paper.pdf", "figures/regret-old.pdf"]
    for name in copies:
        shutil.copy(out / "figures/regret.pdf", out / name)
    mine = {name: data for name, data in contents(out).items() if name in MINE + copies}
    coseed.run(SMALLER, out=out, overwrite=True)
    fresh = contents(coseed.run(SMALLER, out=tmp_path / "fresh").path)
    assert contents(out).keys() == fresh.keys() | mine.keys()
    assert mine.items() <= contents(out).items()
    coseed.resume(out)
    coseed.report(out)
    assert mine.items() <= contents(out).items()


@pytest.mark.parametrize("go_on", [coseed.resume, lambda out: coseed.run(SMALLER, out=out, overwrite=True)])
@pytest.mark.parametrize("listed", [True, False])
def test_an_unfinished_run_goes_on_or_is_replaced_around_the_users_files(interrupted, go_on, listed):
    if not listed:
        (interrupted / MANIFEST).unlink()
    add(interrupted, [*MINE, "partial/.001-2.checkpoint.123.unfinished"])
    go_on(interrupted)
    left = contents(interrupted)
    assert {name for name, data in left.items() if data == b"mine"} == set(MINE)
    assert {name for name in left if name.startswith("partial/")} <= set(MINE)


@pytest.mark.parametrize("name", ["summary.csv", "curves.csv", "figures/regret.pdf"])
def test_an_edited_file_is_refused_before_anything_is_lost(out, name):
    (out / name).write_bytes((out / name).read_bytes() + b"my remarks")
    later = (out / "report.html").stat().st_mtime + 60
    os.utime(out / name, (later, later))
    before = contents(out)
    for replace in (lambda: coseed.run(SMALLER, out=out, overwrite=True), lambda: coseed.report(out)):
        with pytest.raises(InputError, match=f"{name}: .* would be replaced. Move"):
            replace()
    assert contents(out) == before
    (out / name).rename(out / "kept")
    assert len(coseed.run(SMALLER, out=out, overwrite=True)) == 1


@pytest.mark.parametrize(
    ("names", "delay"),
    [
        (["report.html"], 10),
        (["report.html", "summary.csv", "curves.csv", "figures/regret.pdf"], 86_400),
        (["summary.csv"], 0),
        (["curves.csv"], 0),
    ],
)
def test_an_edit_within_a_file_is_refused_whatever_else_was_edited(out, names, delay):
    for name in names:
        then = (file := out / name).stat().st_mtime + delay
        file.write_bytes(file.read_bytes().replace(b"1", b"2"))
        os.utime(file, (then, then))
    for name in names:
        for replace in (lambda: coseed.run(SMALLER, out=out, overwrite=True), lambda: coseed.report(out)):
            before = contents(out)
            with pytest.raises(InputError, match="would be replaced"):
                replace()
            assert contents(out) == before
        (out / name).unlink()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lost", ["arms/001.npz", "results.json"])
def test_resume_replaces_the_csv_files_whose_source_was_lost(out, lost):
    (out / lost).unlink()
    (out / "figures/regret.png").unlink()
    coseed.resume(out)
    assert (out / "figures/regret.png").is_file()


def test_an_edited_csv_file_is_kept_when_its_source_was_lost(out):
    (out / "arms/001.npz").unlink()
    add(out, ["curves.csv"])
    os.utime(out / "curves.csv", (later := (out / "report.html").stat().st_mtime + 60, later))
    with pytest.warns(UserWarning, match=r"results are saved.*curves\.csv: .* would be replaced"):
        coseed.resume(out)
    assert (out / "curves.csv").read_text() == "mine"


def test_an_edited_arm_is_kept_if_its_name_is_not_needed(finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out")
    np.savez(out / "arms/001.npz", mine=1)
    coseed.run(SMALLER, out=out, overwrite=True)
    coseed.resume(out)
    assert list(np.load(out / "arms/001.npz")) == ["mine"]


@pytest.mark.parametrize("name", ["inputs.npz", "arms/002.npz", "partial/002-0.checkpoint", "figures/sweep.png"])
def test_a_name_that_the_new_run_needs_is_refused_before_anything_is_lost(out, name):
    add(out, [name])
    before, known = contents(out), [{"A": 0.5 * np.eye(21), "B": np.ones((21, 1))}]
    larger = {key: value for key, value in SMALLER.items() if key != "cost"} | {"known": known}
    with pytest.raises(InputError, match=f"{name}: coseed did not write it"):
        coseed.run(larger | {"sweep": {"seed": [0, 1, 2]}}, out=out, overwrite=True)
    assert contents(out) == before


@pytest.mark.parametrize("name", ["arms/001.npz", "results.json"])
def test_resume_takes_no_file_of_the_users_for_damaged_work(interrupted, name):
    add(interrupted, [name])
    before = contents(interrupted)
    with pytest.raises(InputError, match=f"{name}: coseed did not write it"):
        coseed.resume(interrupted)
    assert contents(interrupted) == before


def test_a_run_that_ends_beside_a_page_of_the_users_keeps_both(interrupted):
    add(interrupted, ["report.html"])
    with pytest.warns(UserWarning, match="results are saved.*report.html: coseed did not write it"):
        assert len(coseed.resume(interrupted)) == 2
    assert (interrupted / "report.html").read_text() == "mine"


def test_links_are_the_users_and_so_is_what_they_lead_to(out, tmp_path):
    paper = (out / "figures").rename(tmp_path / "paper")
    add(paper, ["sketch.pdf", "000-1.npz"])
    for name in ("figures", "partial"):
        (out / name).symlink_to(paper)
    (out / "arms/001.npz").rename(paper / "moved.npz")
    (out / "arms/001.npz").symlink_to(paper / "moved.npz")
    with pytest.raises(InputError, match=r"001\.npz: coseed did not write it"):
        coseed.run(STUDY, out=out, overwrite=True)
    coseed.run(SMALLER, out=out, overwrite=True)
    assert contents(paper).keys() == {"sketch.pdf", "000-1.npz", "moved.npz", "regret.png", "regret.pdf"}
    assert all((out / name).is_symlink() for name in ("figures", "partial", "arms/001.npz"))


def test_a_line_that_a_crash_cut_short_hides_no_later_file(interrupted):
    with (interrupted / MANIFEST).open("a") as file:
        file.write("0" * 64 + "  arms/0")
    coseed.resume(interrupted)
    assert len(coseed.run(STUDY, out=interrupted, overwrite=True)) == 2


@pytest.mark.parametrize("name", ["lq-finished", "switching-interrupted"])
def test_a_folder_of_format_1_is_replaced_too(name, tmp_path):
    out = shutil.copytree(Path(__file__).parent / "format1" / name, tmp_path / "out")
    add(out, ["inputs.npz", "partial/notes.txt"])
    study = coseed.run(SMALLER, out=out, overwrite=True).study
    ours = {MANIFEST, "study.json", "results.json", "arms/000.npz", "states/000-0.checkpoint"}
    assert contents(out).keys() - set(report_files(study)) == ours | {"inputs.npz", "partial/notes.txt"}


def test_results_have_a_length_and_know_their_arms(finished):
    results = coseed.open_results(finished)
    assert (len(results), "a" in results, results["b"] in results, "c" in results) == (2, True, True, False)
    assert ("regret" in results["a"], "c" in results["a"]) == (True, False)
    assert "default" in coseed.run(SMALLER)
