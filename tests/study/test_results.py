"""The summary of real runs, and the folder that holds them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import coseed
from coseed.analysis.results import tables_of
from coseed.reporting import csv_files, page
from coseed.storage.files import read_arrays, write_arrays
from tests.lq_studies import papers_study, run_one

SKIP = {"seeds.sampler": "stream", "faults": [{"kind": "skip", "agent": 3, "at": 1}]}
ARMS = {
    "clean": {"record.trace": [0]},
    "skip": SKIP,
    "mended": SKIP | {"learner.beacon": 4},
    "fragile": {"diverge_at": 60},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return coseed.run(papers_study({"arms": ARMS}, horizon=200, replicas=12), out=tmp_path_factory.mktemp("run"))


def test_the_summary_says_who_broke_the_agreement_and_for_how_long(results):
    clean, skip, mended = (results[name].summary["disagreement"] for name in ("clean", "skip", "mended"))
    assert (clean["first_step"], clean["at_fault"], clean["share_of_steps"]) == (None, [], 0)
    assert skip["at_fault"] == [{"agent": 3, "replicas": 12}]
    assert skip["first_step"] == {"min": 1, "median": 1, "max": 1}
    assert (skip["agreed_again"], skip["steps_to_agree"]["min"], skip["at_end"]) == (0, None, 12)
    assert (mended["agreed_again"], mended["at_end"]) == (12, 0)
    assert mended["steps_to_agree"]["max"] == results["mended"]["disagreeing_steps"].max()
    assert 0 < mended["share_of_steps"] < 0.1 < skip["share_of_steps"] == 1


def test_the_beacon_is_marked_and_its_bytes_are_counted(results):
    arm = results["mended"]
    assert [mark.split(":")[0] for mark in arm.summary["marks"]] == ["beacon"]
    assert arm.summary["traffic"]["beacons"] == np.mean(arm["episodes"][:, 0, -1] // 4)
    assert arm.summary["traffic"]["beacon_bytes"] > 8 * 18 * arm.summary["traffic"]["beacons"]
    assert results["skip"].summary["traffic"]["beacon_bytes"] == 0


def test_diverged_replicas_stay_in_the_summary(results):
    entry, finals = results["fragile"].summary, results["fragile"]["regret"][:, -1]
    assert 0 < entry["diverged"] == np.isinf(finals).sum() < 6
    assert (entry["regret"]["mean"], entry["growth"]["exponent"]) == (None, None)
    assert entry["regret"]["median"] == pytest.approx(np.median(finals))
    assert entry["regret"]["mean_finite"] == pytest.approx(finals[np.isfinite(finals)].mean())
    assert f"{entry['diverged']} replica" in results.compare("fragile", "clean")["verdict"]


def test_exhausted_sampling_is_counted():
    arm = run_one(papers_study({"learner.attempts": 1, "learner.support": "oracle"}))
    assert arm.summary["exhausted"]["episodes"] == arm["exhausted"][:, :, -1].sum() > 0


def test_a_folder_opens_with_and_without_coseed(results):
    opened = coseed.open_results(results.path)
    assert opened.summary == results.summary == json.loads((results.path / "results.json").read_text())
    curves = pd.read_csv(results.path / "curves.csv")
    summary = pd.read_csv(results.path / "summary.csv", index_col="name")
    for index, arm in enumerate(opened):
        with np.load(results.path / "arms" / f"{index:03d}.npz") as stored:
            np.testing.assert_array_equal(stored["excess"], arm["excess"])
        table = curves[curves.arm == arm.name].pivot(index="replica", columns="step", values="regret")
        np.testing.assert_array_equal(table.columns, arm["steps"])
        np.testing.assert_allclose(table, arm["regret"], rtol=1e-8)
        assert summary.loc[arm.name, "excess.median"] == pytest.approx(arm.summary["excess"]["median"])
    assert summary.loc["skip", "disagreement.at_fault.agent"] == 3
    assert summary.loc["skip", "versus.verdict"] == results.compare("skip", "clean")["verdict"]


@pytest.mark.parametrize(("most", "points"), [(500, 10), (5, 1)])
def test_a_large_study_keeps_every_replica_and_the_last_step(results, monkeypatch, tmp_path, most, points):
    monkeypatch.setattr(csv_files, "MOST_CURVE_ROWS", most)
    with (tmp_path / "curves.csv").open("wb") as file:
        csv_files.write_curves(results, file)
    steps = pd.read_csv(tmp_path / "curves.csv").groupby(["arm", "replica"]).step
    assert (steps.ngroups, set(steps.nunique()), set(steps.max())) == (48, {points}, {200})


@pytest.mark.parametrize("again", ["report", "resume"])
def test_a_failed_report_loses_nothing(tmp_path, monkeypatch, again):
    class Unimportable(coseed.Learner):
        pass

    monkeypatch.setattr(page, "draw", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="results are saved"):
        results = coseed.run(papers_study({"learner.name": Unimportable}, horizon=10), out=tmp_path)
    assert not (tmp_path / "report.html").exists()
    assert coseed.open_results(tmp_path).summary == results.summary
    monkeypatch.setattr(page, "draw", lambda *_: [])
    getattr(coseed, again)(tmp_path)
    assert (tmp_path / "report.html").is_file()


def test_overwriting_spares_the_users_files_and_is_noticed_by_earlier_results(results, tmp_path, blank_report):
    out = shutil.copytree(results.path, tmp_path / "out")
    earlier, mine = coseed.open_results(out), [out / "figures/mine.png", out / "arms/fit.npz"]
    for file in mine:
        file.write_text("mine")
    coseed.run(papers_study(horizon=10), out=out, overwrite=True)
    coseed.resume(out)
    assert [file.read_text() for file in mine] == ["mine", "mine"]
    assert [file.name for file in sorted(out.glob("arms/*"))] == ["000.npz", "fit.npz"]
    assert len(list(results.path.glob("figures/disagreement.*"))) == 2
    assert not list(out.glob("figures/disagreement.*"))
    with pytest.raises(coseed.InputError, match="another run has replaced"):
        earlier["clean"]["regret"]


def test_any_damage_to_an_archive_is_named_or_harmless(tmp_path):
    file, values = tmp_path / "arm.npz", np.arange(3.0)
    write_arrays(file, {"values": values})
    whole, refused = file.read_bytes(), 0
    np.testing.assert_array_equal(read_arrays(file, ["values"])["values"], values)
    for place in range(len(whole)):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            np.testing.assert_array_equal(read_arrays(file, ["values"])["values"], values)
        except coseed.InputError as error:
            assert str(error).startswith(f"{file}: the file is missing or damaged")
            refused += 1
    assert values.nbytes < refused < len(whole), "the data are checked, and a field such as the date is not"


def test_close_points_of_a_sweep_are_told_apart():
    def grid(deltas):
        changes = {"arms": {"a": {}, "b": {"learner.attempts": 9}}, "sweep": {"learner.delta": deltas}}
        return tables_of(coseed.run(papers_study(changes, horizon=5))).changes()

    assert list(grid([0.9999999, 1.0])[0]) == ["arm", "delta=0.9999999", "delta=1"]
    assert grid([0.999, 1 - 2.0**-50, 1.0]) == []
