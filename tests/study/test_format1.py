"""Folders of format 1, which every later version must open. format1/make.py made them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import coseed

FIXTURES = Path(__file__).parent / "format1"


@pytest.mark.filterwarnings("ignore:since the run began")
@pytest.mark.parametrize("kind", ["lq", "switching"])
def test_an_old_checkpoint_leads_to_the_old_results(kind, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("coseed.reporting.page.write_report", lambda *_: None)
    folder, shares = shutil.copytree(FIXTURES / f"{kind}-interrupted", tmp_path / "run"), []
    resumed = coseed.resume(folder, progress=shares.append)
    assert shares[0] > 0.3, "the batch started over"
    assert not caplog.records
    for now, then in zip(resumed, coseed.open_results(FIXTURES / f"{kind}-finished"), strict=True):
        np.testing.assert_allclose(now["regret"], then["regret"], rtol=1e-6, atol=1e-9)
        assert now.summary["regret"]["mean"] == pytest.approx(then.summary["regret"]["mean"])


def test_an_old_run_gets_a_report(tmp_path):
    page = coseed.report(shutil.copytree(FIXTURES / "lq-finished", tmp_path / "run"))
    assert "independent" in page.read_text()
