"""Folders of format 2, which every later version must open. format2/make.py made them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import coseed
from tests.study import test_format1
from tests.study.test_extend import digests

FIXTURES = Path(__file__).parent / "format2"
pytestmark = [pytest.mark.filterwarnings("ignore:since the run began"), pytest.mark.usefixtures("blank_report")]


@pytest.mark.parametrize("kind", ["lq", "own", "published"])
def test_an_old_checkpoint_leads_to_the_old_results(kind, tmp_path, caplog, monkeypatch):
    monkeypatch.chdir(test_format1.FIXTURES)  # where hoarder.py is
    test_format1.assert_resumed_as_then(FIXTURES, kind, tmp_path, caplog)


def test_an_interrupted_folder_shows_its_finished_work():
    with pytest.warns(UserWarning, match="independent: 1 of 2 replicas finished. 1 replica reached step"):
        results = coseed.open_results(FIXTURES / "lq-interrupted")
    finished = coseed.open_results(FIXTURES / "lq-finished")
    assert digests(results)[0] == digests(finished)[0]
    np.testing.assert_array_equal(results["independent"]["regret"], finished["independent"]["regret"][:1])


@pytest.mark.filterwarnings("error:.*is run again")
def test_a_finished_folder_goes_on_from_its_last_states(tmp_path):
    longer = coseed.extend(shutil.copytree(FIXTURES / "lq-finished", tmp_path / "run"), set={"horizon": 50})
    assert digests(longer) == [digests(coseed.run(arm.spec))[0] for arm in longer]
    assert [arm.summary.steps for arm in longer] == [50, 50]


def test_the_record_of_a_live_run_is_replayed():
    assert coseed.open_results(FIXTURES / "live-finished").arms[0].summary.late == 8
    assert coseed.replay(FIXTURES / "live-finished").matches
