"""Folders of format 1, which every later version must open. format1/make.py made them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import coseed

FIXTURES = Path(__file__).parent / "format1"


def assert_resumed_as_then(fixtures, kind, tmp_path, caplog):
    folder, shares = shutil.copytree(fixtures / f"{kind}-interrupted", tmp_path / "run"), []
    resumed = coseed.resume(folder, progress=shares.append)
    assert shares[0] > 0.3, "the batch started over"
    assert not caplog.records
    for now, then in zip(resumed, coseed.open_results(fixtures / f"{kind}-finished"), strict=True):
        assert now.summary.digest == then.summary.digest
        np.testing.assert_allclose(now["regret"], then["regret"], rtol=1e-12, atol=0)
        assert now.summary["regret"]["mean"] == pytest.approx(then.summary["regret"]["mean"])


@pytest.mark.filterwarnings("ignore:since the run began")
@pytest.mark.parametrize("kind", ["lq", "own", "published"])
def test_an_old_checkpoint_leads_to_the_old_results(kind, tmp_path, caplog, blank_report, monkeypatch):
    monkeypatch.chdir(FIXTURES)
    assert_resumed_as_then(FIXTURES, kind, tmp_path, caplog)


@pytest.mark.filterwarnings("ignore:since the run began")
def test_an_old_run_of_the_default_switcher_is_run_again(tmp_path, blank_report):
    folder, shares = shutil.copytree(FIXTURES / "switching-interrupted", tmp_path / "run"), []
    with pytest.warns(UserWarning, match="'ucrl2-mc'.*mended"):
        (resumed,) = coseed.resume(folder, progress=shares.append)
    assert shares[0] < 0.1, "the old batches were kept"
    (fresh,), (old,) = coseed.run(resumed.spec), coseed.open_results(FIXTURES / "switching-finished")
    assert resumed.summary["digest"] == fresh.summary["digest"]
    assert resumed["regret"].shape == old["regret"].shape
    np.testing.assert_array_equal(resumed["regret"], fresh["regret"])


@pytest.mark.filterwarnings("ignore:since the run began")
def test_a_mended_learner_runs_its_unfinished_arm_again_and_only_once(tmp_path, monkeypatch, blank_report):
    monkeypatch.setattr("coseed.lq.experiment.revision_of", lambda kind: 1)
    folder, shares = shutil.copytree(FIXTURES / "lq-interrupted", tmp_path / "run"), []
    finished = (folder / "arms/000.npz").read_bytes()

    def stop(share):
        shares.append(share)
        if share > 0.8:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="'independent'.*mended"), pytest.raises(KeyboardInterrupt):
        coseed.resume(folder, progress=stop)
    assert shares[0] == 1 / 80, "two batches of 40 steps, from the first"
    shares.clear()
    results = coseed.resume(folder, progress=shares.append)
    assert ["mended" in str(arm.summary["warnings"]) for arm in results] == [False, True]
    assert shares[0] > 0.5
    for comparison in (*results.summary["comparisons"], coseed.open_results(folder).compare("common", "independent")):
        assert comparison["verdict"].startswith("not comparable")
    assert (folder / "arms/000.npz").read_bytes() == finished
